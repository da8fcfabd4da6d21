"""Loops whose trips do not depend on each other, and the joining of what they give."""

from collections.abc import Callable, Sequence

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import INT, Numeric, Ref, Rows, Scalar, without_sizes
from anfir.passes.wrappers import call, function_of, types


def for_each_trip(
    count: Node, given: Sequence[Node], trip: Callable[..., object], is_parallel: bool
) -> None:
    """Build a loop whose body is `trip(i, *given)`. Trips must write to disjoint memory."""

    def build(*parameters: Node) -> list[Node]:
        trip(*parameters)
        return []

    function = function_of([INT, *types(given)], build)
    ops.repeat(count, lambda i: call(function, [i, *given], is_parallel))


def slots_for(count: Node, item: Numeric) -> Node:
    """Room for one value from each trip, of whatever shape."""
    if isinstance(item, Scalar):
        return ops.empty(item.dtype, count)
    held = without_sizes(Ref(item.dtype, item.shape))
    rows = ops.rows_new(Rows([held]))

    def add_row(_: Node) -> list[Node]:
        ops.rows_append(rows, ops.undefined(held))
        return []

    ops.repeat(count, add_row)
    return rows


def fill_slot(slots: Node, i: Node, value: Node) -> None:
    if isinstance(slots.type, Rows):
        ops.rows_set(slots, i, 0, ops.new(value))
    elif value.numeric.ndim:
        ops.store(ops.index(slots, 0, i), value)
    else:
        ops.set_(slots, value, i)


def slot(slots: Node, i: Node | int) -> Node:
    return ops.rows_get(slots, i, 0)


def require_shape(array: Node, sizes: Sequence[Node], message: str) -> None:
    """Check at run time that the array's last axes have these sizes."""
    for size, wanted in zip(ops.shape(array)[::-1], sizes[::-1], strict=False):
        ops.check(ops.equal(size, wanted), ValueError, message + ": {} and {}", wanted, size)
