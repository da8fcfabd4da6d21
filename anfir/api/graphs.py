"""`compile(graph)`: runs typed IR, from any stage, on arguments that are checked against it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.api.functions import Options
from anfir.api.lowering import savers
from anfir.api.plugin_programs import PluginProgram
from anfir.api.plugins import Plugins
from anfir.calling.guards import is_dense
from anfir.calling.interface import Outline, any_overlap
from anfir.compiling import compiling
from anfir.errors import CompileError, compile_error
from anfir.ir import FuncGraph, Node, Parameter, TraceGuard, TraceOpt, statements, verify
from anfir.ir.constants import Named, as_in_text
from anfir.ir.memory_order import repeats_elements
from anfir.ir.types import Numeric, Ref, Scalar, Tensor
from anfir.ops import attributes
from anfir.ops.effects import PUBLISHED
from anfir.passes import Pass, Pipeline, Repeat
from anfir.passes.auto_monad import auto_monad, on_statements
from anfir.passes.editing import substitute
from anfir.passes.pipeline import TYPED
from anfir.passes.specialize import Request

_OF_LAST_PASSES = attributes.BORROW, attributes.REUSE
# What stands for a class of exception that IR text can only name.
_EXCEPTIONS = {"anfir.CompileError": CompileError}


def compile_graph(given: FuncGraph, backend: str, options: Options) -> Callable[..., Any]:
    if backend == "cuda":
        raise ValueError("the back end 'cuda' compiles functions, and not graphs")
    if not attributes.TYPED.of(given):
        raise CompileError("only a typed graph can run: take one from `specialize` or later")
    plugins, graph = Plugins(options.plugins), given.clone()
    build = plugins.backend(backend)
    verify(graph)
    _require_objects(graph)
    with compiling():
        pipeline = _rest_of(plugins.pipeline(Request.for_listing(), backend), graph)
        _pass_arrays_by_reference(graph)
        pipeline.run(graph, [plugins, *savers(options.save_graphs, options.plugins)])
        program = PluginProgram(backend, build, graph)
    outline = Outline.of(graph)

    def run(*arguments: Any) -> tuple[Any, ...]:
        values, token = _checked(graph, outline, arguments), PUBLISHED.set([])
        try:
            return program.evaluate(values)
        finally:
            PUBLISHED.reset(token)

    return run


def _rest_of(pipeline: Pipeline, graph: FuncGraph) -> Pipeline:
    """No pass may follow the last two, which rely on the order of all reads and writes."""
    nodes = statements(graph)
    if any(x.prim is ops.fused or any(key.is_on(x) for key in _OF_LAST_PASSES) for x in nodes):
        return Pipeline(Pass(auto_monad, tidy=True))
    steps = pipeline.steps
    typing = next(k for k, x in enumerate(steps) if not isinstance(x, Repeat) and TYPED in x.gives)
    return Pipeline(*steps[typing + 1 :])


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, Named):
        yield value.name
    elif isinstance(value := as_in_text(value), tuple | list):
        for item in value:
            yield from _names_in(item)


def _require_objects(graph: FuncGraph) -> None:
    for node in statements(graph):
        if (check := ops.Check.of(node)) and isinstance(named := check.error, Named):
            check.error = _EXCEPTIONS.get(named.name, named)
        constants = (ops.constant_or(x) for x in node.operands[node.prim is ops.retry :])
        for name in _names_in(tuple(constants)):
            cause = f"this graph cannot run, since IR text keeps only the name of `{name}`"
            raise compile_error(cause, node.debug_info.call_path)


@on_statements
def _pass_arrays_by_reference(graph: FuncGraph) -> bool:
    """Text that is written by hand may take and give values, which Python does not have."""
    results, order, graph.order = graph.results, graph.order[:-1], []
    loads: dict[Node, Node] = {}
    with ops.Builder(graph), TraceGuard(TraceOpt(graph.debug_info)):
        for k, old in enumerate(graph.parameters):
            if isinstance(old.type, Tensor):
                type_ = Ref(old.type.dtype, old.type.shape)
                graph.parameters[k] = Parameter(graph, type_, old.debug_info)
                loads[old] = ops.load(graph.parameters[k])
        graph.order += order
        graph.set_results([ops.new(x) if isinstance(x.type, Tensor) else x for x in results])
    substitute(graph, loads)
    return True


def _checked(graph: FuncGraph, outline: Outline, arguments: Sequence[Any]) -> list[Any]:
    """Native code trusts its arguments' types, extents and strides."""
    if len(arguments) != len(graph.arguments):
        wanted = ", ".join(f"{x.debug_info.root_name}: {x.type}" for x in graph.arguments)
        raise TypeError(f"the graph takes ({wanted}), but got {len(arguments)} arguments")
    values, sizes = list(arguments), dict[str, int]()
    for k, parameter in enumerate(graph.arguments):
        if isinstance(type_ := parameter.type, Scalar):
            if np.ndim(values[k]) or not np.can_cast(
                np.asarray(values[k]), type_.dtype, "same_kind"
            ):
                raise TypeError(f"argument {k} must be {type_}, not {values[k]!r}")
            values[k] = type_.dtype.type(values[k])
        elif isinstance(type_, Numeric) and (fault := _fault(values[k], type_, sizes)):
            raise TypeError(f"argument {k} must be {type_}, but {fault}")
    for k, order in attributes.DENSE.of(graph).items():
        if not is_dense(values[k], order):
            raise ValueError(f"argument {k} must be contiguous, with its axes in the order {order}")
    for name, limit, size in attributes.CUTS.of(graph):
        if min(sizes[name], limit) != size:
            raise ValueError(f"the extent {name} must be {size}{' or more' * (size == limit)}")
    for k in outline.written:
        if not values[k].flags.writeable or repeats_elements(values[k]):
            raise ValueError(f"argument {k} is written, so it must be writeable")
    if any_overlap(values, outline.separate):
        raise ValueError("an argument that is written must not overlap another")
    return values


def _fault(found: object, type_: Numeric, sizes: dict[str, int]) -> str:
    if type(found) is not np.ndarray or not found.flags.aligned:
        return "is no plain, aligned ndarray"
    described = f"is {found.dtype}{list(found.shape)}"
    if (found.dtype, found.ndim) != (type_.dtype, type_.ndim):
        return described
    for wanted, size in zip(type_.shape, found.shape, strict=True):
        if (sizes.setdefault(wanted, size) if type(wanted) is str else wanted) not in (size, None):
            return described + "".join(f", where {x} is {n}" for x, n in sizes.items())
    return ""
