"""The elements that index arrays pick, visited by a loop so that each costs O(1) to reverse."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.library.abstract.values import Array, Value
from anfir.library.emit import arrays, orders, slices

Combine = Callable[[Node, Node], Node]


_FROM_A_MASK = (0, 0)


def position(i: Node, size: Node, axis: int) -> Node:
    return slices.position(i, size, f"index {{0}} is out of bounds for axis {axis} with size {{1}}")


@attrs.frozen
class Picked:
    """An axis of the view that an array of indices selects from."""

    axis: int
    original_axis: int
    indices: Node
    given: Value | None = None  # the array or the int that holds them, unless they come from a mask


class Selection:
    """In `source` and in a buffer of `shape`, the picked axes come first."""

    def __init__(self, view: Array, picked: list[Picked], side_by_side: bool) -> None:
        axes = [part.axis for part in picked]
        others = [axis for axis in range(view.ndim) if axis not in axes]
        self.source = arrays.permuted(view, (*axes, *others))
        message = "shape mismatch: indexing arrays could not be broadcast together with shapes"
        self.sizes = arrays.common_shape([part.indices for part in picked], IndexError, message)
        self.shape = [*self.sizes, *(ops.size(view.node, axis) for axis in others)]
        self.picked = picked
        self.tables = [
            arrays.allocate(arrays.stretched(p.indices, self.sizes)).node for p in picked
        ]
        # In the result, the picked axes stay in place if their entries stand side by side.
        start = axes[0] if side_by_side else 0
        inner = range(len(self.sizes), len(self.shape))
        self.result_axes = (*inner[:start], *range(len(self.sizes)), *inner[start:])

    def gathered(self) -> Array:
        keys = [part.given or _FROM_A_MASK for part in self.picked]
        order = orders.of_result(_pick, self.source, *keys)
        out = arrays.uninitialised(self.source.dtype, self.shape, order)
        self._for_each(lambda at, found: _write(out.node, at, _read(self.source.node, found)), [])
        return arrays.permuted(out, self.result_axes)

    def scatter(self, node: Node, combine: Combine | None = None) -> None:
        """Write a value, or `combine(old, value)` once for each time that an element is picked."""
        node = arrays.fitted(node, [self.shape[axis] for axis in self.result_axes])
        if node.numeric.ndim:
            node = ops.transpose(node, ops.inverse_order(self.result_axes))
        values, target = arrays.allocate(node).node, self.source.node

        def visit(at: list[Node], found: list[Node]) -> None:
            value = _read(values, at)
            _write(target, found, combine(_read(target, found), value) if combine else value)

        self._for_each(lambda at, found: None, [])  # a bad index raises before anything is written
        self._for_each(visit, [])

    def _for_each(self, visit: Callable[[list[Node], list[Node]], object], at: list[Node]) -> None:
        """Call `visit(position in the selection, position in the source)`."""
        if len(at) < len(self.sizes):

            def trip(i: Node) -> list[Node]:
                self._for_each(visit, [*at, i])
                return []

            ops.repeat(self.sizes[len(at)], trip)
            return
        found = [
            position(ops.get(table, *at), ops.size(self.source.node, k), part.original_axis)
            for k, (table, part) in enumerate(zip(self.tables, self.picked, strict=True))
        ]
        visit(at, found)


def _pick(source: Any, *keys: Any) -> Any:
    return source[(*(np.zeros_like(key, int) for key in keys), ...)]


def _part(ref: Node, at: Sequence[Node]) -> Node:
    for i in at:
        ref = ops.index(ref, 0, i)
    return ref


def _read(ref: Node, at: Sequence[Node]) -> Node:
    return ops.get(ref, *at) if len(at) == ref.numeric.ndim else ops.load(_part(ref, at))


def _write(ref: Node, at: Sequence[Node], node: Node) -> None:
    if node.numeric.ndim:
        ops.store(_part(ref, at), node)
    else:
        ops.set_(ref, node, *at)
