"""Indices and slices of one axis, with Python's wrapping and clipping."""

from collections import Counter

import numpy as np

from anfir import ops
from anfir.ir import CNode, Node
from anfir.library.abstract.staging import require
from anfir.library.abstract.values import NONE, Known, Number, Record, Value
from anfir.library.emit.extents import is_at_least
from anfir.library.emit.numbers import index_node

_MAX_WIDTH = 64  # of a slice that may be spread into arguments


def position(i: Node, size: Node, message: str) -> Node:
    """`i` counted from the start. In the IndexError's message, `{0}` is `i` and `{1}` the size."""
    wrapped = ops.select(ops.less(i, 0), ops.add(i, size), i)
    inside = ops.bitwise_and(ops.greater_equal(wrapped, 0), ops.less(wrapped, size))
    require(inside, IndexError, message, i, size)
    return wrapped


def _bound(value: Value) -> Node:
    """Unlike an index, a part of a slice may be of any size."""
    largest = 2**63 - 1
    if isinstance(value, Known) and type(value.value) is int:
        return ops.constant(max(-largest, min(value.value, largest)))
    if isinstance(value, Number) and value.dtype == np.uint64:
        value = Number(ops.minimum(value.node, largest), python=False)
    return index_node(value)


def span(key: Record, size: Node) -> tuple[Node, Node, Node]:
    """The start, count and step that a slice selects. With a count of 0 the start is arbitrary."""
    start, stop, given_step = key.items
    step = ops.constant(1) if given_step == NONE else _bound(given_step)
    require(ops.not_equal(step, 0), ValueError, "slice step cannot be zero")
    margins = _margin(start, 1), _margin(stop, -1)
    if ops.constant_or(step) == 1 and margins[0] is not None and margins[1] is not None:
        # One form for x[2:], x[1:-1] and x[:-2], so that their lengths are seen to be equal.
        cut = margins[0] + margins[1]
        count = ops.subtract(size, cut) if cut else size
        count = count if is_at_least(size, cut) else ops.maximum(count, 0)
        return ops.constant(margins[0]), count, step
    if ops.constant_or(step) == -1 and start == stop == NONE:
        return ops.subtract(size, 1), size, step
    if ops.constant_or(step) == 1 and (window := _window(start, stop, size)):
        return *window, step
    forward = ops.greater(step, 0)
    low, high = ops.select(forward, 0, -1), ops.select(forward, size, ops.subtract(size, 1))

    def clipped(bound: Value, default: Node) -> Node:
        if bound == NONE:
            return default
        i = _bound(bound)
        return ops.select(ops.less(i, 0), ops.maximum(ops.add(i, size), low), ops.minimum(i, high))

    first = clipped(start, ops.select(forward, low, high))
    count = steps_between(first, clipped(stop, ops.select(forward, high, low)), step)
    width = _width(start, stop) if ops.constant_or(step) == 1 else 0
    return first, ops.minimum(count, width) if width > 0 else count, step


def _width(start: Value, stop: Value) -> int:
    """The unclipped length of a slice such as `[3 * i : 3 * i + 3]`, or 0 if it is not evident."""
    low, high = (ops.constant(0) if x == NONE else _bound(x) for x in (start, stop))
    if stop == NONE:
        width = -int(ops.constant_or(low, 0))
        return width if width <= _MAX_WIDTH else 0
    terms = Counter[Node | None]()
    _add_terms(terms, high, 1)
    _add_terms(terms, low, -1)
    width = terms.pop(None, 0)
    return width if width <= _MAX_WIDTH and not any(terms.values()) else 0


def _add_terms(terms: Counter[Node | None], node: Node, factor: int, depth: int = 8) -> None:
    """As a sum of multiples of other nodes. None stands for 1."""
    if (fixed := ops.constant_or(node)) is not None:
        terms[None] += factor * int(fixed)
    elif not (isinstance(node, CNode) and depth):
        terms[node] += factor
    elif node.prim in (ops.add, ops.subtract):
        for operand, sign in zip(
            node.operands, (1, 1 if node.prim is ops.add else -1), strict=True
        ):
            _add_terms(terms, operand, sign * factor, depth - 1)
    elif node.prim is ops.multiply and (
        scales := [x for x in node.operands if x.func_graph is None]
    ):
        other = node.operands[node.operands[0] is scales[0]]
        _add_terms(terms, other, factor * int(scales[0].value), depth - 1)
    else:
        terms[node] += factor


def evident_length(length: Node) -> int | None:
    """The length that a slice has unless an end of its axis clips it."""
    if not (isinstance(length, CNode) and length.prim is ops.minimum):
        return None
    width = ops.constant_or(length.operands[1])
    return int(width) if width is not None and 0 < width <= _MAX_WIDTH else None


def _window(start: Value, stop: Value, size: Node) -> tuple[Node, Node] | None:
    """The start and the constant length of a slice at one end, as `[1:4]` and `[-2:]` are."""
    low, high = (0 if bound == NONE else ops.constant_or(_bound(bound)) for bound in (start, stop))
    if low is None or high is None or low >= high:
        return None
    if low >= 0 and is_at_least(size, high):
        return ops.constant(low), ops.constant(high - low)
    if low < 0 and (stop == NONE or high < 0) and is_at_least(size, -low):
        return ops.add(size, low), ops.constant(high - low)
    return None


def _margin(bound: Value, direction: int) -> int | None:
    """How much a constant bound cuts from its own end of the axis."""
    if bound == NONE:
        return 0
    fixed = ops.constant_or(_bound(bound))
    fits = fixed is not None and (fixed >= 0) == (direction > 0) and abs(fixed) < 2**56
    return abs(fixed) if fits else None


def steps_between(start: Node, stop: Node, step: Node) -> Node:
    """`len(range(start, stop, step))`, given that `stop - start` does not overflow."""
    if ops.constant_or(step) == 1:
        return ops.maximum(ops.subtract(stop, start), 0)
    return ops.maximum(ops.negative(ops.floor_divide(ops.subtract(start, stop), step)), 0)
