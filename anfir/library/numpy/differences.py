"""Differences between neighbours, and the derivatives and integrals estimated from them."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.abstract.releases import UNWRAP_CONVERTS_FIRST
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.axes import along
from anfir.library.numpy.intrinsics import (
    all_axes,
    inexact,
    laid_out_as,
    model_of,
    one_axis,
    operand,
    refuse,
    swapped,
)


@definition()
def _border(value: Any, a: Any, axis: int) -> Any:
    """In a tuple, which is empty for None."""
    if value is None:
        return ()
    given = np.asarray(value)
    if given.ndim:
        return (given,)
    return (np.broadcast_to(given, (*a.shape[:axis], 1, *a.shape[axis + 1 :])),)


@definition(np.diff, samples=["f(matrix, 2)", "f(vector, prepend=number, append=other)"])
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise ValueError("order must be non-negative")
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = one_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        a = np.concatenate((*_border(prepend, a, axis), a, *_border(append, a, axis)), axis)
    a = _first_difference(a, axis)
    for _ in range(1, n):
        a = _first_difference(a, axis)
    return a


@definition()
def _first_difference(a: Any, axis: int) -> Any:
    later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(None, -1))]
    return later != earlier if a.dtype.kind == "b" else later - earlier


@definition()
def _extension(given: Any, dtype: Any) -> Any:
    if given is None:
        return np.empty(0, dtype)
    values = np.asarray(given)
    if not np.can_cast(values.dtype, dtype, "same_kind"):
        raise TypeError("the dtype of `to_begin` and `to_end` must suit that of the array")
    return values.flatten().astype(dtype)


@definition(np.ediff1d, samples=["f(matrix)", "f(vector, to_end=other, to_begin=number)"])
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = np.ravel(ary)
    steps = flat[1:] - flat[:-1]
    if to_begin is None and to_end is None:
        return steps
    return np.concatenate((_extension(to_begin, flat.dtype), steps, _extension(to_end, flat.dtype)))


@definition()
def _even_slopes(f: Any, h: Any, edge_order: int, out: Any) -> None:
    out[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * h)
    if edge_order == 1:
        out[..., 0] = (f[..., 1] - f[..., 0]) / h
        out[..., -1] = (f[..., -1] - f[..., -2]) / h
    else:
        out[..., 0] = -1.5 / h * f[..., 0] + 2.0 / h * f[..., 1] - 0.5 / h * f[..., 2]
        out[..., -1] = 0.5 / h * f[..., -3] - 2.0 / h * f[..., -2] + 1.5 / h * f[..., -1]


@definition()
def _parabola_slope(f: Any, before: Any, after: Any, place: int) -> Any:
    """At the first, middle or last of three neighbours `f`, which are these steps apart.

    Each value has a weight, as in NumPy, so that inf and NaN spread in the same way.
    """
    span = before + after
    if place == 0:
        weights = -(before + span), span, -before
    elif place == 1:
        weights = -after, after - before, before
    else:
        weights = after, -span, after + span
    first, middle = weights[0] / (before * span) * f[0], weights[1] / (before * after) * f[1]
    return first + middle + weights[2] / (after * span) * f[2]


@definition()
def _uneven_slopes(f: Any, steps: Any, edge_order: int, out: Any) -> None:
    inner = f[..., :-2], f[..., 1:-1], f[..., 2:]
    out[..., 1:-1] = _parabola_slope(inner, steps[:-1], steps[1:], 1)
    if edge_order == 1:
        out[..., 0] = (f[..., 1] - f[..., 0]) / steps[0]
        out[..., -1] = (f[..., -1] - f[..., -2]) / steps[-1]
    else:
        out[..., 0] = _parabola_slope((f[..., 0], f[..., 1], f[..., 2]), steps[0], steps[1], 0)
        last = f[..., -3], f[..., -2], f[..., -1]
        out[..., -1] = _parabola_slope(last, steps[-2], steps[-1], 2)


@definition()
def _slopes(f: Any, spacing: Any, axis: int, edge_order: int) -> Any:
    if np.ndim(spacing) > 1:
        raise ValueError("distances must be either scalars or 1d")
    if f.shape[axis] < edge_order + 1:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    out = np.empty_like(f)
    if np.ndim(spacing) == 0:
        _even_slopes(swapped(f, axis, -1), spacing, edge_order, swapped(out, axis, -1))
        return out
    if len(spacing) != f.shape[axis]:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    steps = np.diff(inexact(spacing))
    _uneven_slopes(swapped(f, axis, -1), steps, edge_order, swapped(out, axis, -1))
    if np.all(steps == steps[0]):  # NumPy then takes the other formula, which skips the middle
        even = np.empty_like(f)
        _even_slopes(swapped(f, axis, -1), steps[0], edge_order, swapped(even, axis, -1))
        out[...] = differentiated_as(even, out)
    return out


@definition()
def _slopes_along(f: Any, spacings: Any, axes: Any, edge_order: int) -> Any:
    if len(axes) == 0:
        return ()
    first = _slopes(f, spacings[0], axes[0], edge_order)
    return (first, *_slopes_along(f, spacings[1:], axes[1:], edge_order))


@definition(np.gradient, samples=["f(matrix, number)", "f(vector, rising, edge_order=2)"])
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = np.asarray(f)
    if f.dtype.kind == "b":
        refuse("`gradient` of bools is not supported")
    axes = all_axes(axis, f.ndim)
    if len(varargs) == 0:
        varargs = (1.0,) * len(axes)
    elif len(varargs) == 1 and np.ndim(varargs[0]) == 0:
        varargs = varargs * len(axes)
    elif len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = _slopes_along(inexact(f), varargs, axes, edge_order)
    return slopes[0] if len(axes) == 1 else slopes


@definition(np.trapezoid, samples=["f(matrix, rising, axis=0)", "f(vector, dx=number)"])
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if y.ndim == 0:
        refuse("`trapezoid` of a single number is not supported")
    own = one_axis(axis, y.ndim)
    if x is None:
        widths = operand(dx)
    elif np.ndim(x) == 1:
        widths = np.diff(x)[(slice(None),) + (None,) * (y.ndim - 1 - own)]
    else:
        widths = np.diff(x, axis=axis)
    heights = y[along(own, slice(1, None))] + y[along(own, slice(None, -1))]
    return (widths * heights / 2.0).sum(axis)


@definition(np.unwrap, samples=["f(9 * matrix)", "f(matrix, axis=0, period=1.0)"])
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    p = np.asarray(p)
    dtype = np.result_type(p, period)
    steps = np.diff(p.astype(dtype) if UNWRAP_CONVERTS_FIRST else p, axis=axis)
    if dtype.kind not in "fc":
        refuse("`unwrap` of ints with an int period is not supported")
    half = period / 2
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(np.abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    model = model_of(np.unwrap, p, axis=axis)
    out, rest = laid_out_as(model, p.astype(dtype)), along(one_axis(axis, p.ndim), slice(1, None))
    out[rest] = p[rest] + jumps.cumsum(axis)
    return out
