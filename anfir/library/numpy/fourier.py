"""`np.fft`, and what `scipy.fft` shares with it."""

import importlib
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import part_dtype
from anfir.library.abstract.examples import ask
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call, known, refuse_unless, require
from anfir.library.abstract.values import NONE, Array, Known, Record, Value, is_numeric, lift
from anfir.library.emit import arrays, orders
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.contraction import stand_in
from anfir.ops.fourier import FROM_HALF, TO_HALF, Plan

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = ["fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"]


def default_axes(name: str) -> Value:
    return lift((-2, -1)) if name.endswith("2") else NONE


def samples_of(name: str) -> list[str]:
    operand = "matrix" if name.startswith(TO_HALF) else "waves"
    if name in ONE_AXIS:
        return [f"f({operand}, 5, 0, 'ortho')", "f(matrix, 3, norm='forward')", "f(stack)"]
    return [f"f({operand}, (2, 5), (0, 1), 'ortho')", "f(stack)"]


def _is_single(value: Value) -> bool:
    return value.ndim == 0 if isinstance(value, Array) else value == NONE or is_numeric(value)


def _items(value: Value) -> Sequence[Value]:
    items = None if _is_single(value) else call(tuple, value)
    return items.items if isinstance(items, Record) else [value]


def _small(lengths: Value) -> Any:
    """Lengths of the same form, for a trial."""
    small = tuple(None if length == NONE else 2 for length in _items(lengths))
    return small[0] if _is_single(lengths) else small


def _length(step: str, given: Value, extent: Node, may_be_whole: bool) -> Node:
    if given == NONE:
        length = ops.multiply(ops.subtract(extent, 1), 2) if step in FROM_HALF else extent
    else:
        length = index_node(given)
        if may_be_whole:
            length = ops.select(ops.equal(length, -1), extent, length)
    require(ops.greater(length, 0), ValueError, "invalid number of data points ({})", length)
    return length


def _threads(workers: Value) -> Node | None:
    if workers == NONE:
        return None
    count = index_node(workers)
    is_valid = ops.bitwise_and(
        ops.not_equal(count, 0), ops.greater_equal(count, -(os.cpu_count() or 1))
    )
    require(is_valid, ValueError, "workers value out of range; got {}", count)
    return count


def _order_after(array: Array, steps: Sequence[tuple[int, Node]]) -> arrays.MemoryOrder:
    """NumPy resizes one axis at a time, each time into an array like the last."""
    (axis, size), *later = steps
    sizes = ops.shape(array.node)
    sizes[axis] = size
    order = orders.of_resized(array, sizes)
    if not later:
        return order
    small = [ops.minimum(size, 2) for size in sizes]
    return _order_after(arrays.uninitialised(np.dtype(bool), small, order), later)


def transform(
    module: str,
    name: str,
    x: Value,
    lengths: Value,
    axes: Value,
    norm: Value,
    workers: Value = NONE,
    type_: int | None = None,
) -> Value:
    """The call of a function of `module`. `lengths` and `axes` are numbers, sequences or None."""
    function, array = getattr(importlib.import_module(module), name), arrays.as_array(x)
    named: Any = known(axes if _is_single(axes) else call(tuple, axes), "an axis")
    scaling: Any = known(norm, "`norm`")
    options = _small(lengths), named, scaling
    dtype = ask(function, stand_in(array), *([] if type_ is None else [type_]), *options).dtype
    if named is None:
        named = range(-array.ndim if lengths == NONE else -len(_items(lengths)), 0)
    chosen = tuple(int(axis) % array.ndim - array.ndim for axis in np.atleast_1d(named))
    if not chosen:
        raise Unsupported("a transform over no axes is not supported")
    plan = Plan(module, name.replace("2", "n"), chosen, scaling, type_)
    given = [NONE] * len(chosen) if lengths == NONE else _items(lengths)
    extents, counts, sizes = ops.shape(array.node), {}, {}
    may_grow = any(
        x != NONE and orders.may_be_short(extents[k]) for x, k in zip(given, chosen, strict=True)
    )
    for step, k in plan.steps():
        if step in FROM_HALF and module == "numpy.fft":  # NumPy's result is then undefined
            cause = "`irfft` of no frequencies is not supported"
            refuse_unless(
                ops.bitwise_or(ops.greater(extents[chosen[k]], 0), given[k] == NONE), cause
            )
        elif step in FROM_HALF and name in MANY_AXES and given[k] == NONE:  # SciPy makes it 1 point
            refuse_unless(ops.not_equal(extents[chosen[k]], 1), "one frequency needs a length `s`")
        counts[k] = count = _length(step, given[k], extents[chosen[k]], plan.name.endswith("n"))
        if type_ == 1 and step.endswith("dct"):
            refuse_unless(ops.greater(count, 1), "a cosine transform of type 1 needs two points")
        sizes[chosen[k]] = ops.add(ops.floor_divide(count, 2), 1) if step in TO_HALF else count
    whole = [sizes.get(axis - array.ndim, extent) for axis, extent in enumerate(extents)]
    arrays.require_addressable(whole, dtype)
    operand = arrays.contents(array, array.dtype if array.dtype.kind == "c" else part_dtype(dtype))
    more = *(counts[k] for k in range(len(chosen))), *map(sizes.get, chosen)
    node = ops.fft(operand, tuple(plan), False, dtype, _threads(workers), *more)
    if may_grow and module == "numpy.fft" and name != "hfft":  # the others resize a copy
        steps = [(chosen[k], sizes[chosen[k]]) for _, k in plan.steps()]
        return arrays.allocate(node, _order_after(array, steps))
    any_type = [] if type_ is None else [2]  # unlike type 1, it takes a miniature of one point
    return arrays.allocate(
        node, orders.of_result(function, array, *any_type, *options, gaps_matter=True)
    )


def _rule_for(name: str) -> Callable[..., Value]:
    usual = default_axes(name)

    def over_one(a: Value, n: Value = NONE, axis: Value = Known(-1), norm: Value = NONE) -> Value:
        return transform("numpy.fft", name, a, n, axis, norm)

    def over_many(a: Value, s: Value = NONE, axes: Value = usual, norm: Value = NONE) -> Value:
        return transform("numpy.fft", name, a, s, axes, norm)

    return over_one if name in ONE_AXIS else over_many


for _name in (*ONE_AXIS, *MANY_AXES):
    rule(getattr(np.fft, _name), samples=samples_of(_name))(_rule_for(_name))


@definition()
def _shifted(x: Any, axes: Any, direction: int) -> Any:
    values = np.asarray(x)
    chosen = (
        (axes,) if isinstance(axes, int) else tuple(range(values.ndim) if axes is None else axes)
    )
    refuse_if(len(chosen) == 0, "a shift over no axes is not supported")
    for axis in chosen:
        values = np.roll(values, direction * (values.shape[axis] // 2), axis)
    return values


@definition(np.fft.fftshift)
def _fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@definition(np.fft.ifftshift)
def _ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


@definition(np.fft.fftfreq)
def _fftfreq(n: int, d: float = 1.0) -> Any:
    if not isinstance(n, (int, np.integer)) or n < 0:
        raise ValueError("n should be an integer that is not negative")
    return ((np.arange(n) + n // 2) % n - n // 2) * (1.0 / (n * d))


@definition(np.fft.rfftfreq)
def _rfftfreq(n: int, d: float = 1.0) -> Any:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return np.arange(n // 2 + 1) * (1.0 / (n * d))
