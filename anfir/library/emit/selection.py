"""The elements that index arrays pick, to read, to add to, or to assign."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.library.abstract.staging import require
from anfir.library.abstract.values import Array, Value
from anfir.library.emit import arrays, orders, slices

Combine = Callable[[Node, Node], Node]


_FROM_A_MASK = (0, 0)


def _outside(axis: int) -> str:
    return f"index {{0}} is out of bounds for axis {axis} with size {{1}}"


def position(i: Node, size: Node, axis: int) -> Node:
    return slices.position(i, size, _outside(axis))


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
        # In the result, the picked axes stay in place if their entries stand side by side.
        start = axes[0] if side_by_side else 0
        inner = range(len(self.sizes), len(self.shape))
        self.result_axes = (*inner[:start], *range(len(self.sizes)), *inner[start:])

    def gathered(self) -> Array:
        keys = [part.given or _FROM_A_MASK for part in self.picked]
        order = orders.of_result(_pick, self.source, *keys)
        picked = ops.gather(self.source.node, *map(self._listed, self._checked_indices()))
        picked = picked if self.sizes else ops.squeeze(picked, 0)
        return arrays.permuted(arrays.allocate(picked, order), self.result_axes)

    def _listed(self, node: Node) -> Node:
        """The primitives take arrays of indices, so a 0-d one becomes a list of one."""
        return node if self.sizes else ops.expand_dims(node, 0)

    def _checked_indices(self) -> list[Node]:
        """Counted from the start. A bad one raises before anything is read or written."""
        found = []
        for axis, part in enumerate(self.picked):
            size, given = ops.size(self.source.node, axis), part.indices
            indices = arrays.stretched(given, self.sizes)
            if part.given is not None:  # those of a mask are right
                every_axis = arrays.c_order(len(self.sizes))
                low, high = ops.reduce_min(indices, every_axis), ops.reduce_max(indices, every_axis)
                is_high = ops.greater_equal(high, size)
                is_outside = ops.bitwise_or(is_high, ops.less(low, ops.negative(size)))
                worst, message = ops.select(is_high, high, low), _outside(part.original_axis)
                require(ops.invert(is_outside), IndexError, message, worst, size)
                wrapped = ops.select(ops.less(given, 0), ops.add(given, size), given)
                indices = arrays.stretched(wrapped, self.sizes)
            found.append(indices)
        return found

    def _arranged(self, node: Node) -> Node:
        """A value to write, with the picked axes first."""
        node = arrays.fitted(node, [self.shape[axis] for axis in self.result_axes])
        return ops.transpose(node, ops.inverse_order(self.result_axes))

    def add(self, node: Node) -> None:
        operands = self._arranged(node), *self._checked_indices()
        ops.scatter_add(self.source.node, *map(self._listed, operands))

    def scatter(self, node: Node, combine: Combine | None = None) -> None:
        """Write a value, or `combine(old, value)` once for each time that an element is picked."""
        values, target = arrays.allocate(self._arranged(node)).node, self.source.node
        tables = [ops.new(indices) for indices in self._checked_indices()]

        def visit(*at: Node) -> list[Node]:
            if len(at) < len(self.sizes):
                return ops.repeat(self.sizes[len(at)], functools.partial(visit, *at))
            found, value = [ops.get(table, *at) for table in tables], _read(values, at)
            _write(target, found, combine(_read(target, found), value) if combine else value)
            return []

        visit()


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
