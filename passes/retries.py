"""Lets a derivative that holds a NaN be taken again, as a limit. See Note [Limits].

The outermost transform keeps a copy of itself, which is compiled only if it is ever needed. The
usual path pays for one sum of its results. A `vmap` or `shard` has no such test in its items, where
it would prevent batching: it runs again as a whole, this time with the test in each item.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node, graphs, make_tuple, statements
from anfir.ir.packing import pack, unpack
from anfir.ir.types import (
    INT,
    OBJECT,
    Numeric,
    Ref,
    Rows,
    Tensor,
    Type,
    is_float,
    is_tiny,
    value_type,
    without_sizes,
)
from anfir.ops.transforms import value_of
from anfir.passes.aliases import Aliases
from anfir.passes.autodiff import limits
from anfir.passes.autodiff.poles import AT_POLES
from anfir.passes.wrappers import (
    applied,
    as_reference,
    as_value,
    call,
    function_of,
    types,
    written_parameters,
)

_DERIVATIVES, _MAPS = (ops.j, ops.jvp), (ops.vmap, ops.shard)
_FIRST_ARGUMENT: dict[object, int] = {ops.j: 2, ops.jvp: 3, ops.vmap: 1, ops.shard: 3}


Backend = Callable[[FuncGraph], Callable[..., Sequence[Any]]]  # compiles a typed graph


def plan_retries(function: FuncGraph, backend: Backend) -> None:
    """Before any transform is expanded. The graphs have no monads."""
    for node in _outermost(function):
        is_derivative = any(x.prim in _DERIVATIVES for x in (node, *statements(node.subgraphs[0])))
        if is_derivative and _can_run_again(node.subgraphs[0]):
            node.attrs["retry"] = (_Limits if node.prim in _DERIVATIVES else _Items)(node, backend)


def _outermost(function: FuncGraph) -> list[CNode]:
    transforms = [x for x in statements(function) if isinstance(x.prim, ops.Applies)]
    inner = {graph for node in transforms for own in node.subgraphs for graph in graphs(own)}
    return [x for x in transforms if x.prim in _FIRST_ARGUMENT and x.func_graph not in inner]


def _can_run_again(function: FuncGraph) -> bool:
    """Prints are left out the second time. No other effect could be."""
    has_effects = any(
        node.prim is ops.grad_into or (node.prim is ops.python and "pure" not in node.attrs)
        for node in statements(function)
    )
    if has_effects:
        return False
    # The second run gets copies of lists, so one that it only adds to does no harm.
    aliases, written = Aliases(function), written_parameters(function)
    read = {
        aliases[x]
        for node in statements(function)
        if node.prim not in (None, ops.loop, ops.rows_append, make_tuple)
        for x in node.operands
        if isinstance(x.type, Rows)
    }
    changed = (function.parameters[k] for k in written)
    return all(isinstance(x.type, Rows) and aliases[x] not in read for x in changed)


def with_retry(function: FuncGraph, job: object) -> FuncGraph:
    """`function` is what the job's transform has been expanded to."""
    has_poles = any(x.prim in (*AT_POLES, ops.shard) for x in statements(function))
    if not (has_poles and isinstance(job, _Job)):  # IR text has only the job's name
        return function

    def build(*arguments: Node) -> list[Node]:
        results = call(function, arguments)
        slopes = [results[k] for k in job.slopes]
        # Tiny arrays stay in registers, and large ones must not be copied.
        usual = [x if _is_large_buffer(x) else as_value(x) for x in slopes]
        has_nan: Node = ops.constant(False)
        for value in map(as_value, usual):
            total = ops.reduce_sum(value, tuple(range(value.numeric.ndim)))
            has_nan = ops.bitwise_or(has_nan, ops.isnan(total))

        def again() -> list[Node]:
            found = [*slopes, *(results[k] for k in job.values)]
            better = ops.retry(job, len(found), *map(as_value, (*found, *arguments)))
            items = (_item(better, ops.constant(k), value_of(x)) for k, x in enumerate(slopes))
            return [
                ops.new(x) if type(y.type) is Ref else x for x, y in zip(items, usual, strict=True)
            ]

        for k, chosen in zip(job.slopes, ops.branch(has_nan, again, lambda: usual), strict=True):
            is_rewrapped = type(results[k].type) is Ref and type(chosen.type) is not Ref
            results[k] = as_reference(chosen, writeable=True) if is_rewrapped else chosen
        return results

    return function_of(types(function.parameters), build)


def _is_large_buffer(node: Node) -> bool:
    return type(node.type) is Ref and node.type.ndim > 0 and not is_tiny(value_of(node))


def _item(sequence: Node, position: Node, type_: Type) -> Node:
    layout = "call", operator.getitem, ("leaf",), ("leaf",)
    return ops.current_builder().emit(ops.python, layout, type_, sequence, position, pure=True)


def _boxed_type(type_: Type) -> Type:
    """Of what `retry` is given for an argument, as a compiled graph takes it."""
    if isinstance(type_, Numeric):
        return Ref(type_.dtype, type_.shape) if type_.ndim else value_type(type_.dtype, ())
    return OBJECT


def _unboxed(node: Node, type_: Type) -> Node:
    if isinstance(type_, Rows):
        return _rows_from(node, type_)
    if type(type_) is Tensor:
        return ops.load(node)
    return as_reference(node) if type(type_) is Ref and not type_.ndim else node


def _rows_from(boxed: Node, type_: Rows) -> Node:
    def field(row: Node, position: int, wanted: Type) -> Node:
        if not isinstance(wanted, Numeric):
            return _unboxed(_item(row, ops.constant(position), OBJECT), wanted)
        value = _item(
            row, ops.constant(position), without_sizes(value_type(wanted.dtype, wanted.shape))
        )
        return as_reference(value, writeable=True) if type(wanted) is Ref else value

    def add_row(i: Node) -> list[Node]:
        row = _item(boxed, i, OBJECT)
        ops.rows_append(rows, *(field(row, k, x) for k, x in enumerate(type_.fields)))
        return []

    rows, builder = ops.rows_new(type_), ops.current_builder()
    ops.repeat(builder.emit(ops.python, ("call", len, ("leaf",)), INT, boxed, pure=True), add_row)
    return rows


class _Job:
    """A transform as it was before expansion. It pickles, for the disk cache."""

    def __init__(self, node: CNode, backend: Backend, slopes: Sequence[int], values: Sequence[int]):
        """The results at `slopes` may be replaced. Those at `values` help to judge that."""
        prim, first = node.prim, _FIRST_ARGUMENT[node.prim]
        assert isinstance(prim, ops.Primitive)
        given = types(node.operands[first:])

        def build(*boxed: Node) -> list[Node]:
            results = applied(prim, *node.operands[:first], *map(_unboxed, boxed, given))
            wanted = [as_value(results[k]) for k in (*slopes, *values)]
            return [ops.new(x) if x.numeric.ndim else x for x in wanted]

        self.slopes, self.values, self._backend = slopes, values, backend
        self._packed = pack(function_of(list(map(_boxed_type, given)), build), at=node.debug_info)
        self._compiled: Callable[..., Sequence[Any]] | None = None

    def _program(self) -> Callable[..., Sequence[Any]]:
        if self._compiled is None:
            graph = unpack(self._packed)
            for inner in graphs(graph):
                inner.order = [node for node in inner.order if node.prim is not ops.print_]
            self._prepare(graph)
            self._compiled = self._backend(graph)
        return self._compiled

    def _prepare(self, graph: FuncGraph) -> None:
        """Edit the copy before it is compiled."""

    def __repr__(self) -> str:
        return "job"


class _Items(_Job):
    """Of a `vmap` or `shard` that takes derivatives."""

    def __init__(self, node: CNode, backend: Backend) -> None:
        floats = [k for k, x in enumerate(node.subgraphs[0].results) if is_float(x.type)]
        super().__init__(node, backend, floats, [])

    def _prepare(self, graph: FuncGraph) -> None:
        (node,) = _outermost(graph)
        plan_retries(node.subgraphs[0], self._backend)

    def __call__(self, results: Sequence[Any], arguments: Sequence[Any]) -> Sequence[Any]:
        return self._program()(*arguments)


class _Limits(_Job):
    """Of a gradient or a `jvp`."""

    def __init__(self, node: CNode, backend: Backend) -> None:
        count, wrt = len(node.subgraphs[0].results), node.operands[1].value
        self._is_gradient = node.prim is ops.j
        values = (0,) if self._is_gradient else node.operands[2].value
        slopes = range(count, count + len(wrt if self._is_gradient else values))
        super().__init__(node, backend, slopes, values)
        self._wrt = [k if self._is_gradient else len(wrt) + k for k in wrt]  # after the tangents

    def __call__(self, results: Sequence[Any], arguments: Sequence[Any]) -> Sequence[Any]:
        slopes, inputs = results[: len(self.slopes)], [arguments[k] for k in self._wrt]
        at = self._sample(results)
        is_defined = np.isfinite(at.values)
        if not (np.isnan(at.slopes) & is_defined).any():
            return slopes
        program = self._program()

        def evaluate(point: Any) -> limits.Sample:
            moved = dict(zip(self._wrt, _split(point, inputs), strict=True))
            return self._sample(program(*(moved.get(k, x) for k, x in enumerate(arguments))))

        point = _flattened(inputs)
        suspects = np.isnan(at.slopes) if self._is_gradient else np.ones(point.size, bool)
        itemsize = min(x.dtype.itemsize for x in (*inputs, *results))
        found = limits.resolved(evaluate, point, suspects, at, itemsize)
        return list(_split(np.where(is_defined & ~np.isnan(found), found, at.slopes), slopes))

    def _sample(self, results: Sequence[Any]) -> limits.Sample:
        count = len(self.slopes)
        return limits.Sample(_flattened(results[count:]), _flattened(results[:count]))


def _flattened(arrays: Sequence[Any]) -> Any:
    return np.concatenate([np.ravel(x) for x in arrays], dtype=np.float64)


def _split(flat: Any, models: Sequence[Any]) -> Iterator[Any]:
    parts = np.split(flat, np.cumsum([x.size for x in models])[:-1])
    return (x.reshape(m.shape).astype(m.dtype)[()] for x, m in zip(parts, models, strict=True))
