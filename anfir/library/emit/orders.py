"""The memory order of an array that is made from several others.

An operand's axis of extent 1 has no say in it, and a computed extent may be 1. Rules give the
order that holds if none is. Where the user's code gets the result, it is `settled`: in the calls
for which NumPy has another order, it is copied. That makes it a union, for whose options the code
after it is compiled. So a program has a `BUDGET` for them; past it, or if it is refused
with the unions, it is compiled without any, and only a slice of one item counts as 1.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.ir import CNode, Node
from anfir.ir.memory_order import fits_order, order_of
from anfir.library.abstract.control import branch, pick
from anfir.library.abstract.examples import laid_out
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import Array, Value
from anfir.library.emit import arrays
from anfir.ops.builder import static_size

Order = tuple[int, ...]
Model = Callable[[Sequence[Any]], Any]  # what NumPy makes of examples of the operands
Unit = bool | Node  # whether an extent is 1, or the extent if only the run will tell
BUDGET = 1024  # in questions to NumPy: one for each combination of the extents that may be 1
_COST_OF_AN_OPTION = 40


def broadcast_model(examples: Sequence[Any]) -> Any:
    flags: Any = [["readonly"]] * len(examples) + [["writeonly", "allocate"]]
    return np.nditer([*examples, None], op_flags=flags).operands[-1]


def are_in_c_order(operands: Sequence[Array]) -> bool:
    return all(array.order == arrays.c_order(array.ndim) for array in operands)


def fortran_or_c(array: Array, make: Callable[[Order], Value]) -> Value:
    """NumPy's order "A": Fortran order if `array` is contiguous in that order alone."""
    c_order = arrays.c_order(array.ndim)
    if array.order == c_order:
        return make(c_order)
    is_fortran = ops.bitwise_and(
        ops.is_contiguous(ops.transpose(array.node, c_order[::-1])),
        ops.invert(ops.is_contiguous(array.node)),
    )
    return branch(is_fortran, lambda: make(c_order[::-1]), lambda: make(c_order))


def provisional(result: Value, operands: Sequence[Array], model: Model) -> Value:
    """Mark a new array, which nothing else refers to yet."""
    if isinstance(result, Array):
        copy = functools.partial(_copy, result)
        provisional_as(result, result.order, copy, operands, model)
    return result


def provisional_as(
    result: Value,
    order: Order,
    copy: Callable[[Order], Value],
    operands: Sequence[Array],
    model: Model,
) -> None:
    def settle() -> Value:
        orders = [order]
        position = _position(orders, operands, model)
        return pick(position, [lambda: result, *(functools.partial(copy, o) for o in orders[1:])])

    if len(operands) > 1 and not are_in_c_order(operands):
        current.stage.unsettled = result, settle


def _copy(array: Array, order: Order) -> Value:
    return arrays.allocate(arrays.contents(array), order)


def _is_unit(size: Node) -> Unit:
    fixed = static_size(size)
    if fixed is not None:
        return fixed == 1 if isinstance(fixed, int) else current.stage.is_unit_extent(fixed)
    sources = size.operands if isinstance(size, CNode) and size.prim is ops.broadcast_size else ()
    if not current.stage.facts.follows_units:
        return size in current.stage.single_spans
    return size if False not in map(_is_unit, sources) else False


def _units(array: Array) -> list[Unit]:
    """With one long axis at most, an operand has no say whatever its extent."""
    if sum(size != 1 for size in array.type.shape) < 2:
        return [size == 1 for size in array.type.shape]
    return list(map(_is_unit, ops.shape(array.node)))


def _position(orders: list[Order], operands: Sequence[Array], model: Model) -> Node:
    """Which of the orders is NumPy's in this call. It adds those that are missing."""
    units = list(map(_units, operands))
    open_sizes = list(dict.fromkeys(x for x in itertools.chain(*units) if isinstance(x, Node)))

    def given(answers: Sequence[bool]) -> Node:
        if len(answers) < len(open_sizes):
            is_one = ops.equal(open_sizes[len(answers)], 1)
            return ops.select(is_one, given([*answers, True]), given([*answers, False]))
        known: dict[Unit, bool] = dict(zip(open_sizes, answers, strict=True))
        examples = [
            laid_out([1 if known.get(x, x) else 2 for x in own], array.order, array.dtype)
            for array, own in zip(operands, units, strict=True)
        ]
        with contextlib.suppress(ValueError):  # such extents do not fit together
            made = model(examples)
            if not any(fits_order(made, order) for order in orders):
                orders.append(order_of(made))
            return ops.constant(next(k for k, o in enumerate(orders) if fits_order(made, o)))
        return ops.constant(0)

    _spend(2 ** len(open_sizes) if open_sizes else 0)
    position = given([])
    _spend(_COST_OF_AN_OPTION * (len(orders) - 1) if open_sizes else 0)
    return position


def _spend(cost: int) -> None:
    current.stage.spent_on_orders += cost
    if current.stage.spent_on_orders > BUDGET:
        current.stage.facts.restart_without_open_orders()
