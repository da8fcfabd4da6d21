"""`reshape` and `ravel`, which give a view where the strides allow one and else a copy."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import static_shape
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import call, known, prefer_known, require
from anfir.library.abstract.values import NONE, Array, Certainty, Known, Value, tuple_of
from anfir.library.emit import arrays, orders
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.creation import given_sizes, order_letter


def _completed(sizes: list[Node], total: Node) -> list[Node]:
    """The extents, with a negative one worked out from the others."""
    message = f"cannot reshape array of size {{}} into shape {arrays.shape_text(len(sizes))}"
    unknown = [ops.less(size, 0) for size in sizes]
    count, rest, valid = ops.constant(0), ops.constant(1), ops.constant(True)
    for size, is_unknown in zip(sizes, unknown, strict=True):
        factor = ops.select(is_unknown, 1, size)
        count = ops.select(is_unknown, ops.add(count, 1), count)
        valid = ops.bitwise_and(valid, ops.invert(ops.multiply_overflows(rest, factor)))
        rest = ops.multiply(rest, factor)
    require(ops.less_equal(count, 1), ValueError, "can only specify one unknown dimension")
    divides = ops.bitwise_and(ops.not_equal(rest, 0), ops.equal(ops.remainder(total, rest), 0))
    fits = ops.select(ops.equal(count, 0), ops.equal(rest, total), divides)
    require(ops.bitwise_and(valid, fits), ValueError, message, total, *sizes)
    missing = ops.floor_divide(total, rest)
    return [ops.select(flag, missing, size) for size, flag in zip(sizes, unknown, strict=True)]


def _runs(array: Array) -> list[list[int]]:
    """The axes, cut wherever the next one does not follow in memory. A view cannot join runs."""
    order = [axis for axis in array.order if array.type.shape[axis] != 1]
    runs: list[list[int]] = []
    for axis in sorted(order):
        if runs and order.index(axis) == order.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _view_orders(array: Array, sizes: Sequence[Node]) -> Iterator[tuple[Node, tuple[int, ...]]]:
    """For each way to share the new axes among the runs: whether it fits, and the view's order."""
    runs = _runs(array)
    in_memory = sorted(range(len(runs)), key=lambda k: array.order.index(runs[k][0]))
    lengths = [arrays.product([ops.size(array.node, axis) for axis in run]) for run in runs]
    for cuts in itertools.combinations(range(1, len(sizes)), len(runs) - 1):
        shares = [range(*ends) for ends in itertools.pairwise((0, *cuts, len(sizes)))]
        given = (arrays.product([sizes[axis] for axis in share]) for share in shares)
        fits = arrays.all_of(list(map(arrays.same_size, lengths, given)))
        yield fits, tuple(axis for k in in_memory for axis in shares[k])


def _view_or_copy(array: Array, sizes: Sequence[Node], is_view: Node) -> Value:
    c_order, runs = arrays.c_order(len(sizes)), _runs(array)
    has_order = sum(ops.constant_or(size) != 1 for size in sizes) > 1
    is_known = array.certainty is Certainty.KNOWN

    def copy() -> Node:
        return arrays.allocate(arrays.contents(array)).node

    def view(order: tuple[int, ...], certainty: Certainty = array.certainty) -> Value:
        return Array(ops.regroup(array.node, *sizes), order, array.writeable, True, certainty)

    def view_or_copy(certainty: Certainty) -> Value:
        if array.writeable:
            source = ops.branch(is_view, lambda: [array.node], lambda: [copy()])[0]
            return Array(ops.regroup(source, *sizes), c_order, is_view=True, certainty=certainty)
        return branch(
            is_view,
            lambda: view(c_order, certainty),
            lambda: Array(ops.regroup(copy(), *sizes), c_order),
        )

    def first_of(choices: Sequence[tuple[Node, tuple[int, ...]]]) -> Value:
        if not choices:  # only an extent of 1 lets a view join runs
            may_be_one = any(map(orders.may_be_unit, ops.shape(array.node)))
            return view_or_copy(Certainty.LIKELY if may_be_one else Certainty.KNOWN)
        (fits, order), *others = choices
        if ops.constant_or(fits) is not False and any(len(run) > 1 for run in runs):
            fits = ops.bitwise_and(fits, is_view)
        return branch(fits, lambda: view(order), lambda: first_of(others))

    if not has_order or len(runs) < 2:
        return view_or_copy(
            array.certainty if has_order else min(array.certainty, Certainty.MAY_REPEAT)
        )
    return (
        first_of(list(_view_orders(array, sizes))) if is_known else view_or_copy(Certainty.LIKELY)
    )


def _reading(a: Value, letter: str, use: Callable[[Array, str], Value]) -> Value:
    """`use` gets a view whose elements in C order are those of `a` in this order, never "A"."""
    array = arrays.as_array(a)
    if letter == "A":
        return branch(
            orders.is_only_fortran(array),
            lambda: _reading(array, "F", use),
            lambda: _reading(array, "C", use),
        )
    if letter == "F":
        array = arrays.permuted(array, arrays.c_order(array.ndim)[::-1])
    return use(orders.in_order_of_memory(array) if letter == "K" else array, letter)


@rule(np.reshape, samples=["f(matrix, (-1, 2))", "f(stack, (4, 6), order='F')", "f(waves, -1)"])
def _reshape(a: Value, /, shape: Value, order: Value = Known("C"), *, copy: Value = NONE) -> Value:
    array, letter = arrays.as_array(a), order_letter(order, "C", "CFA")
    if (must_copy := known(copy, "`copy`")) is not None:
        ask(np.zeros(1).reshape, 1, copy=must_copy)  # older releases have no such keyword
        if not isinstance(must_copy, bool):
            raise Unsupported("`copy` must be True, False or None")
    if array.ndim > 1 and static_shape(array.type):
        prefer_known(shape)
    sizes = _completed(given_sizes(shape), arrays.product(ops.shape(array.node)))
    if arrays.is_numpy_scalar(a) and not sizes:
        return a

    def reshaped(source: Array, letter: str) -> Value:
        own = sizes[::-1] if letter == "F" else sizes
        if must_copy:
            source = arrays.allocate(arrays.contents(source))
        is_view = ops.can_reshape(source.node, *own)
        if must_copy is False:
            require(is_view, ValueError, "Unable to avoid creating a copy while reshaping.")
        result = _view_or_copy(source, own, is_view)
        return call(np.transpose, result) if letter == "F" else result

    return _reading(array, letter, reshaped)


@rule(np.ndarray.reshape, samples=["f(matrix, -1, 2)", "f(matrix, (4, 3), order='F')"])
def _reshape_method(
    a: Value, first: Value, /, *more: Value, order: Value = Known("C"), copy: Value = NONE
) -> Value:
    return _reshape(a, tuple_of([first, *more]) if more else first, order, copy=copy)


def with_shape(a: Any, shape: Any) -> Any:
    """What `a` is after `a.shape = shape`."""
    view = a.view()
    view.shape = shape
    return view


@rule(with_shape)
def _with_shape(a: Array, shape: Value) -> Value:
    with warnings.catch_warnings(record=True, action="always") as deprecations:
        with_shape(np.zeros(1), 1)
    if deprecations:
        python_call(with_shape, [arrays.allocate(ops.iota(1)), 1], like=np.arange(1))
    sizes = _completed(given_sizes(shape), arrays.product(ops.shape(a.node)))
    is_view = ops.can_reshape(a.node, *sizes)
    require(is_view, AttributeError, "Incompatible shape for in-place modification.")
    return _view_or_copy(a, sizes, ops.constant(True))


@rule(np.ravel, samples=["f(matrix)", "f(stack, 'F')", "f(stack, 'K')", "f(matrix, 'A')"])
def _ravel(a: Value, order: Value = Known("C")) -> Value:
    def flat(array: Array, _: str) -> Value:
        total = arrays.product(ops.shape(array.node))
        return _view_or_copy(array, [total], ops.is_contiguous(array.node))

    return _reading(a, order_letter(order, "C"), flat)


@rule(np.ndarray.flatten)
def _flatten(a: Value, /, order: Value = Known("C")) -> Value:
    def flat(array: Array, _: str) -> Value:
        return arrays.allocate(arrays.flattened(arrays.contents(array)))

    return _reading(a, order_letter(order, "C"), flat)


METHODS[np.ndarray, "ravel"] = np.ravel
for _name in ("reshape", "flatten"):
    METHODS[np.ndarray, _name] = getattr(np.ndarray, _name)
