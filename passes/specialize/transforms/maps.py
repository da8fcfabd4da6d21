"""`vmap`, and what it shares with `shard`: taking arguments apart and putting results together."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from anfir import ops
from anfir.calling.transforms import ByName, Vmap
from anfir.errors import Unsupported
from anfir.ir import Node, TraceVmapOperation
from anfir.ir.types import INT
from anfir.library.abstract.examples import ask
from anfir.library.abstract.kinds import kind_of
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import Raises, call, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Number,
    Record,
    Value,
    a_or_an,
    describe,
    is_record,
    tuple_of,
)
from anfir.library.distributed import DaskArray
from anfir.library.emit import arrays
from anfir.library.emit.indexing import subarray
from anfir.library.emit.lists import require_fixed_length
from anfir.passes import wrappers
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.snapshots import Snapshot
from anfir.passes.specialize.transforms.staged import Call


def moved(array: Array, source: int, target: int) -> Array:
    others = [axis for axis in range(array.ndim) if axis != source]
    return arrays.permuted(array, [*others[:target], source, *others[target:]])


def mapped_array(leaf: Value) -> Array:
    if is_record(leaf, DaskArray):
        raise Unsupported("`vmap` cannot map a Dask array", "use `shard(vmap(f))`")
    if not isinstance(leaf, Array):
        cause = f"only arrays have axes to map, not {a_or_an(describe(leaf))}"
        raise trees.misfit(
            leaf, ValueError(f"{cause}; pass it by position, with None in `in_axes`")
        )
    return leaf


def with_mapped(target: Call, in_axes: Any, change: Callable[[Value, int], Value]) -> Call:
    """The call with `change(leaf, axis)` for each mapped leaf. Keywords map along axis 0."""

    def leaf(value: Value, axis: int | None) -> Value:
        return value if axis is None or value == NONE else change(value, axis)

    args = trees.items(trees.with_leaves(tuple_of(target.args), in_axes, leaf))
    kwargs = {name: trees.with_leaves(value, 0, leaf) for name, value in target.kwargs.items()}
    return attrs.evolve(target, args=args, kwargs=kwargs)


def as_they_are_now(target: Call, in_axes: Any, snapshot: Snapshot) -> Call:
    def taken(value: Value, axis: int | None) -> Value:
        if axis is None:
            return value
        require_fixed_length(value)
        return snapshot.take(value)

    if isinstance(in_axes, ByName):
        raise Raises(ValueError(f"`in_axes` has one entry for each argument: write ({in_axes},)"))
    each = in_axes if isinstance(in_axes, tuple) else [in_axes] * len(target.args)
    if len(each) != len(target.args):
        message = f"`in_axes` has {len(each)} entries, but there are {len(target.args)} arguments"
        raise Raises(ValueError(message))
    return attrs.evolve(target, args=list(map(taken, target.args, each)))


def common_length(lengths: Sequence[Node], name: str) -> Node:
    if not lengths:
        raise Raises(ValueError(f"`{name}` needs an argument that has an axis in `in_axes`"))
    for other in lengths[1:]:
        message = f"`{name}` got axes of different lengths: {{}} and {{}}"
        require(arrays.same_size(lengths[0], other), ValueError, message, lengths[0], other)
    return lengths[0]


class Results:
    """The leaves of what the function returns, as real numbers and arrays."""

    def __init__(self, target: Call, out_axes: Any) -> None:
        self._trees, self._out_axes = target.trees, out_axes
        self.kind: Value = NONE
        self.axes: list[Any] = []

    def flatten(self, returned: Value) -> list[Value]:
        def note(leaf: Value, axis: Any) -> Value:
            if not isinstance(leaf, Known):
                if not isinstance(leaf, Number | Array):
                    raise Unsupported(f"a mapped function cannot return {a_or_an(describe(leaf))}")
                flat.append(leaf)
                self.axes.append(axis)
            return leaf

        flat: list[Value] = []
        self.axes, tree = [], self._trees.of_result(returned)
        self.kind = kind_of(trees.with_leaves(tree, self._out_axes, note))
        return flat

    def rebuild(self, nodes: Iterator[Node], join: Callable[[Node, Value, Any], Value]) -> Value:
        """Rebuild the result, with `join(node, kind, axis)` for each leaf that is no constant."""

        def leaf(kind: Value) -> Value:
            return kind if isinstance(kind, Known) else join(next(nodes), kind, next(axes))

        axes = iter(self.axes)
        return self._trees.like(self.kind, leaf)


def with_first_axis_at(node: Node, kind: Value, axis: int) -> Value:
    position = ask(normalize_axis_index, axis, node.numeric.ndim)
    others = list(range(1, node.numeric.ndim))
    return arrays.allocate(ops.transpose(node, (*others[:position], 0, *others[position:])))


@definition()
def _common_item(stack: Any) -> Any:
    first = np.take(stack, 0, axis=0)
    if not np.all((stack == first) | ((stack != stack) & (first != first))):
        raise ValueError("a result of `vmap` has None in `out_axes`, but differs between items")
    return first


def vmap(outer: Call, options: Vmap) -> Value:
    lengths: list[Node] = []

    def to_the_front(leaf: Value, axis: int) -> Value:
        def move(array: Array) -> Value:
            array = moved(array, ask(normalize_axis_index, axis, array.ndim), 0)
            lengths.append(ops.size(array.node, 0))
            return array

        return move(mapped_array(leaf))

    def one_item(everything: Record) -> Value:
        counter, packed = everything.items
        assert isinstance(counter, Number) and isinstance(packed, Record)
        i = counter.node
        inner = with_mapped(target.unpacked(packed), options.in_axes, lambda x, _: _item(x, i))
        return tuple_of(results.flatten(inner.run()))

    def join(stack: Node, kind: Value, axis: int | None) -> Value:
        whole = with_first_axis_at(stack, kind, axis or 0)
        return call(_common_item, whole) if axis is None else whole

    snapshot, results = Snapshot(), Results(outer, options.out_axes)
    target = as_they_are_now(outer, options.in_axes, snapshot)
    target = with_mapped(target, options.in_axes, to_the_front)
    count = common_length(lengths, "vmap")
    given = tuple_of([Number(ops.constant(0), python=True), target.packed()])
    with target.unchanging(snapshot.sites):
        staged = target.stage(given, one_item, TraceVmapOperation)
    function = wrappers.function_of(
        [INT, *wrappers.types(staged.operands[1:])],
        lambda *nodes: [wrappers.as_value(x) for x in wrappers.call(staged.graph, nodes)],
    )
    stacks = wrappers.applied(ops.vmap, function, count, *staged.operands[1:])
    return results.rebuild(iter(stacks), join)


def _item(leaf: Value, i: Node) -> Value:
    if isinstance(leaf, Array) and leaf.ndim == 1:
        return Number(ops.get(leaf.node, i), python=False)
    return subarray(mapped_array(leaf), 0, i)
