"""Small typed functions that transforms build around the one that they are given."""

import functools
import itertools
from collections.abc import Callable, Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, has_memory
from anfir.errors import CompileError, compile_error
from anfir.ir import FuncGraph, GraphDebugInfo, Location, Node, clone, free_variables, statements
from anfir.ir.types import FLOAT, Numeric, Ref, Rows, Type, is_complex, value_type
from anfir.ops.attributes import FRAMELESS, PARALLEL
from anfir.ops.control import types_of
from anfir.ops.transforms import value_of
from anfir.passes.closures import close_functions
from anfir.passes.inline import inline_calls


def function_of(types: Sequence[Type], build: Callable[..., Sequence[Node]]) -> FuncGraph:
    """A new graph with parameters of these types, whose results are `build(*parameters)`."""
    graph = FuncGraph(GraphDebugInfo())
    parameters = [graph.add_parameter(type_) for type_ in types]
    with ops.Builder(graph):
        graph.set_results(build(*parameters))
    return graph


def types(nodes: Sequence[Node]) -> list[Type]:
    return [node.type for node in nodes]


def call(function: FuncGraph, arguments: Sequence[Node], is_parallel: bool = False) -> list[Node]:
    builder = ops.current_builder()
    node = builder.call(function, arguments, types_of(function.results))
    node.attrs.update(PARALLEL.on(is_parallel) | FRAMELESS.on())
    return builder.items(node)


def applied(prim: ops.Primitive, *operands: object) -> list[Node]:
    return ops.current_builder().items(prim(*operands))


def as_value(node: Node) -> Node:
    return ops.read(node) if type(node.type) is Ref else node


def as_reference(value: Node, writeable: bool = False) -> Node:
    if value.numeric.ndim:
        return ops.new(value) if writeable else ops.as_ref(value)
    ops.set_(ref := ops.empty(value.numeric.dtype), value)
    return ref


def zeros(type_: Numeric, sizes: Sequence[Node], zero: float = 0.0) -> Node:
    value = complex(zero, zero) if is_complex(type_) else zero
    return ops.broadcast_to(ops.constant(type_.dtype.type(value)), *sizes)


def zeros_as(node: Node) -> Node:
    return zeros(node.numeric, ops.shape(node))


def holds_nan(value: Node) -> Node:
    """A test, by summing, for a NaN. Infinities of both signs also make it true."""
    return ops.isnan(ops.reduce_sum(value, tuple(range(value.numeric.ndim))))


def duplicates(nodes: Sequence[Node]) -> list[Node]:
    return [ops.duplicate(node) if has_memory(node) else node for node in nodes]


def closed(function: FuncGraph) -> tuple[FuncGraph, list[Node]]:
    """A closed deep copy of `function`, and the captured nodes that it takes as extra arguments."""
    copy = clone(function)
    captured = free_variables(copy)[copy]
    close_functions(copy)
    inline_calls(copy)  # so that what it writes is told apart at each call
    return copy, captured


def parts_of(value: Node) -> list[Node]:
    return [ops.real(value), ops.imag(value)] if is_complex(value.type) else [value]


def weighted(
    function: FuncGraph, outputs: Sequence[int], counts: Callable[[Node], Node] | None = None
) -> FuncGraph:
    """`(*arguments, *cotangents) -> float`. Its gradient is the vector-Jacobian product.

    `counts(cotangent)` may say which elements take part.
    """
    count = len(function.parameters)

    def build(*given: Node) -> list[Node]:
        results = call(function, given[:count])
        products = []
        for k, cotangent in zip(outputs, given[count:], strict=True):
            for value, weight in zip(
                parts_of(as_value(results[k])), parts_of(cotangent), strict=True
            ):
                product = ops.multiply(value, weight)
                products.append(ops.select(counts(weight), product, 0) if counts else product)
        sums = (ops.reduce_sum(x, tuple(range(x.numeric.ndim))) for x in products)
        totals = [ops.cast(total, FLOAT.dtype) for total in sums]
        return [functools.reduce(ops.add, totals, ops.constant(0.0))]

    cotangents = [value_of(function.results[k]) for k in outputs]
    return function_of([*types(function.parameters), *cotangents], build)


def pull_back(
    function: FuncGraph,
    wrt: Sequence[int],
    arguments: Sequence[Node],
    cotangents: dict[int, Node],
) -> list[Node]:
    """Run the function, and give the gradients for these cotangents of its results."""
    objective = weighted(function, list(cotangents))
    return applied(ops.j, objective, tuple(wrt), *arguments, *cotangents.values())[1:]


def with_gradients(
    function: FuncGraph, output: int, wrt: Sequence[int], arguments: Sequence[Node]
) -> list[Node]:
    """The function's results, then the gradients of the scalar result at `output`."""

    def objective(*given: Node) -> list[Node]:
        results = call(function, given)
        return [ops.cast(as_value(results[output]), FLOAT.dtype), *results]

    graph = function_of(types(function.parameters), objective)
    return applied(ops.j, graph, tuple(wrt), *arguments)[1:]


def without_length(type_: Numeric) -> Numeric:
    """The type with its first extent unknown, as for a slice along that axis."""
    sizes = None, *type_.shape[1:]
    return Ref(type_.dtype, sizes) if type(type_) is Ref else value_type(type_.dtype, sizes)


def written_parameters(function: FuncGraph) -> list[int]:
    aliases = Aliases(function)
    memories = ((k, aliases[p]) for k, p in enumerate(function.parameters) if has_memory(p))
    return [k for k, memory in memories if memory.written or memory.holds_written]


def unread_lists(function: FuncGraph) -> list[int]:
    """The positions of the lists from which the function reads no item."""
    if not (lists := [k for k, p in enumerate(function.parameters) if isinstance(p.type, Rows)]):
        return []
    aliases = Aliases(function)
    read = {aliases[ops.accessed(x)] for x in statements(function) if x.prim is ops.rows_get}
    return [k for k in lists if aliases[function.parameters[k]] not in read]


def refuse_unless(ok: Node, cause: str, path: Sequence[Location], hint: str = "") -> None:
    text = str(compile_error(cause, path, hint))
    ops.check(ok, CompileError, text.replace("{", "{{").replace("}", "}}"))


def require_separate(arguments: Sequence[Node], written: Sequence[int], at: list[Location]) -> None:
    """Refuse at run time if a written argument overlaps another, since their copies would not."""
    arrays = [k for k, x in enumerate(arguments) if not isinstance(x.type, Rows) and has_memory(x)]
    for a, b in itertools.combinations(arrays, 2):
        if a in written or b in written:
            is_separate = ops.invert(ops.overlaps(arguments[a], arguments[b]))
            cause = "this transform is not defined where arrays that are written share memory"
            refuse_unless(is_separate, cause, at, "pass copies")
