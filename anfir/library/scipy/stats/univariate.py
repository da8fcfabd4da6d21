"""Derivatives for every family of distributions of one variable.

Note [Twins of distributions]
-----------------------------
    stats.weibull_min.logpdf(x, c, scale=s)

SciPy computes the value. The derivatives are those of a twin, which standardises `x` and calls the
family's own `_logpdf`, compiled from SciPy's source. `formulas.py` replaces the methods that cannot
be compiled, or that treat one value of a shape apart and so would have no slope there.

A distribution function takes its derivatives by the point from the density, so only those by the
shapes need its formula. A quantile takes them from the distribution function, as in Note [Solvers].
Where nothing compiles, SciPy's call stands alone, and a gradient through it is refused.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.examples import example
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import NONE, Array, Known, Value, tuple_of
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import derivative_order, differentiated_as, nan_unless
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.scipy import distributions
from anfir.library.scipy.special import floats
from anfir.library.scipy.stats.formulas import NO_SLOPE_NEAR
from anfir.library.scipy.stats.tail_sums import tail_of_counts, tail_of_line

_LEAST_LOGARITHM = -700.0  # below it, a probability has lost digits to underflow
_AGREEMENT = 1e-8
_GAUSS_POINT = 0.5 - math.sqrt(3) / 6


@intrinsic
def _own(family: Value, name: Value, *args: Value) -> Value:
    """The result of a private method, or None if that cannot be compiled."""
    found = distributions.private_method(example(family), example(name), args)
    return NONE if found is None else found


@intrinsic
def _defines(family: Value, name: Value) -> Value:
    """Whether the family has a formula of its own, and not just the one that all inherit."""
    owner, method = example(family), example(name)
    if (owner.name, method) in distributions.FORMULAS:
        return Known(True)
    bases = stats.rv_continuous, stats.rv_discrete
    return Known(all(getattr(type(owner), method) is not getattr(x, method, None) for x in bases))


@intrinsic
def _is_discrete(family: Value) -> Value:
    return Known(isinstance(example(family), stats.rv_discrete))


@intrinsic
def _is_circular(family: Value) -> Value:
    return Known(example(family) is stats.vonmises)


@intrinsic
def _unsafe_shapes(family: Value, is_moment: Value) -> Value:
    name = example(family).name
    found = NO_SLOPE_NEAR.get(f"{name}.stats") if example(is_moment) else None
    return tuple_of(tuple_of(map(Known, pair)) for pair in found or NO_SLOPE_NEAR.get(name, ()))


def _run(family: Any, name: str, *args: Any) -> Any:
    return np.array(getattr(family, name)(*args), np.float64, order="C")[()]


@intrinsic
def _by_scipy(family: Value, name: Value, *args: Value) -> Value:
    """A public method, of arrays. A gradient that reaches one of them this way is refused."""
    ndim = max((x.ndim for x in args if isinstance(x, Array)), default=0)
    run = functools.partial(_run, example(family), example(name))
    return python_call(run, args, like=np.zeros((1,) * ndim)[()], only_looks=False)


@definition()
def _flat(x: Any, shape: Any) -> Any:
    """As the private methods get their operands: with one axis, whole or of one element."""
    return x.reshape(1) if x.ndim == 0 else np.broadcast_to(x, shape).flatten()


@definition()
def _prepared(family: Any, shapes: Any, extents: Any) -> Any:
    """Shapes that are not valid become NaN, which no formula stumbles over."""
    given: Any = ()
    for shape in shapes:
        given = (*given, _flat(floats(shape), extents))
    is_valid = _own(family, "_argcheck", *given)
    if is_valid is None:
        return given
    checked: Any = ()
    for flat in given:
        checked = (*checked, np.where(is_valid, flat, np.nan))
    return checked


@definition()
def _density(family: Any, as_log: bool, z: Any, shapes: Any) -> Any:
    plain, logarithm = ("_pmf", "_logpmf") if _is_discrete(family) else ("_pdf", "_logpdf")
    found = _own(family, logarithm if as_log else plain, z, *shapes)
    if found is not None or as_log or not _defines(family, logarithm):
        return found
    found = _own(family, logarithm, z, *shapes)
    return None if found is None else np.exp(found)


@definition()
def _from_density(family: Any, name: str, z: Any, shapes: Any) -> Any:
    """The derivatives of `cdf` or `sf` by the shapes, from a sum of densities over one tail.

    They are NaN unless that sum is SciPy's value. No family that needs this moves its support.
    """
    held = stop_gradient(shapes)
    bounds = _own(family, "_get_support", *held)
    if bounds is None:
        return None
    below, above = _by_scipy(family, "cdf", z, *held), _by_scipy(family, "sf", z, *held)
    if _is_discrete(family):
        is_upper = (above < below) & np.isfinite(bounds[1])
        points, weights = tail_of_counts(z, bounds[0], bounds[1], is_upper)
    else:
        is_upper = above < below
        low, high = (-np.pi, np.pi) if _is_circular(family) else bounds
        points, weights = tail_of_line(z, np.where(is_upper, high, low), is_upper)
    spread: Any = ()
    for shape in shapes:
        spread = (*spread, np.broadcast_to(shape[:, None], points.shape).flatten())
    heights = _density(family, False, points.flatten(), spread)
    if heights is None:
        return None
    heights = heights.reshape(points.shape)
    tail = np.sum(np.where(heights > 0, weights * heights, 0.0), axis=1)
    wanted = np.where(is_upper, above, below)
    is_right = np.abs(stop_gradient(tail) - wanted) <= _AGREEMENT * wanted
    return nan_unless(is_right, np.where(is_upper == (name == "sf"), tail, -tail))


@definition()
def _share(family: Any, name: str, z: Any, shapes: Any) -> Any:
    """A twin of `cdf` or `sf` inside the support. Its value means nothing."""
    start, total = stop_gradient(z), np.zeros_like(z)
    if len(shapes):
        found = _own(family, "_" + name, start, *shapes)
        if found is None:
            found = _from_density(family, name, start, shapes)
        total = _by_scipy(family, name, start, *shapes) if found is None else found
    if _is_discrete(family):
        return total
    step = z - start
    # Gauss's rule of one point is right to the second derivative, and that of two to the fourth.
    points = (0.5,) if derivative_order() <= 2 else (_GAUSS_POINT, 1 - _GAUSS_POINT)
    for point in points:
        within = start if derivative_order() == 1 else start + point * step
        height = _density(family, False, within, shapes)
        if height is None:
            return None
        total = total + (1 if name == "cdf" else -1) / len(points) * step * height
    return total if derivative_order() <= 4 else None


@definition()
def _of_density(family: Any, name: str, value: Any, z: Any, shapes: Any, scale: Any) -> Any:
    as_log = name in ("logpdf", "logpmf")
    if _is_discrete(family):
        bounds = _own(family, "_get_support", *shapes)
        if bounds is None:
            return None
        z = stop_gradient(z)
        is_inside = (z >= bounds[0]) & (z <= bounds[1]) & (z == np.floor(z))
    else:
        is_inside = _own(family, "_support_mask", z, *shapes)
        if is_inside is None:
            return None
    is_inside = is_inside & np.isfinite(z)
    found = _density(family, as_log, np.where(is_inside, z, np.nan), shapes)
    if found is None:
        return None
    return np.where(is_inside, found - np.log(scale) if as_log else found / scale, 0.0)


@definition()
def _of_share(family: Any, name: str, value: Any, z: Any, shapes: Any, scale: Any) -> Any:
    bounds = _own(family, "_get_support", *shapes)
    if bounds is None:
        return None
    if _is_discrete(family):
        z = np.floor(stop_gradient(z))
    is_above = (z >= bounds[0]) if _is_discrete(family) else (z > bounds[0])
    is_inside = is_above & (z < bounds[1]) & np.isfinite(z)
    z = np.where(is_inside, z, np.nan)
    as_log = name in ("logcdf", "logsf")
    found = (
        _own(family, "_" + name, z, *shapes) if as_log and _defines(family, "_" + name) else None
    )
    if found is None:
        found = _share(family, "cdf" if name in ("cdf", "logcdf") else "sf", z, shapes)
        if found is None:
            return None
        if as_log:
            inverse = nan_unless(value > _LEAST_LOGARITHM, np.exp(-value))
            found = np.log1p(differentiated_as(0.0, found) * inverse)
    return np.where(is_inside, found, 0.0)


@definition()
def _finished(value: Any, twin: Any, shapes: Any, others: Any, unsafe: Any) -> Any:
    """Where there is no value, or a shape is `unsafe`, all derivatives by every operand are NaN."""
    is_lost, total = np.isnan(value), np.nan
    for shape in shapes:
        for point, radius in unsafe:
            is_lost = is_lost | (np.abs(shape - point) <= radius)
    for operand in (*shapes, *others):
        total = total + floats(operand)
    extents = np.shape(total)
    found = np.where(is_lost, np.exp(total), _whole(twin, extents))
    return np.ascontiguousarray(differentiated_as(value, found)).reshape(extents)[()]


@definition()
def _whole(flat: Any, extents: Any) -> Any:
    return np.broadcast_to(flat, (math.prod(extents),)).reshape(extents)


@definition()
def _of_a_point(twin: Any, family: Any, name: str, x: Any, shapes: Any, placing: Any) -> Any:
    value = _by_scipy(family, name, *stop_gradient((x, *shapes, *placing)))
    extents = np.broadcast_arrays(x, *shapes, *placing)[0].shape
    scale = floats(placing[1] if len(placing) == 2 else 1.0)
    z = np.broadcast_to((floats(x) - placing[0]) / scale, extents).flatten()
    given, flat = _prepared(family, shapes, extents), np.reshape(value, z.shape)
    found = twin(family, name, flat, z, given, _flat(scale, extents))
    if found is None:
        return None
    return _finished(value, found, shapes, (x, *placing), _unsafe_shapes(family, False))


@definition()
def _quantile(family: Any, name: str, q: Any, shapes: Any, placing: Any) -> Any:
    value = _by_scipy(family, name, *stop_gradient((q, *shapes, *placing)))
    extents = np.broadcast_arrays(q, *shapes, *placing)[0].shape
    standard = _by_scipy(family, name, *stop_gradient((q, *shapes)))
    start = np.broadcast_to(standard, extents).flatten()
    given, share = _prepared(family, shapes, extents), _flat(floats(q), extents)
    height = _density(family, False, start, stop_gradient(given))
    if height is None:
        return None
    z, kind = start, "cdf" if name == "ppf" else "sf"
    for _ in (0, 1, 2, 3)[: derivative_order()]:
        reached = _share(family, kind, z, given)
        if reached is None:
            return None
        z = differentiated_as(start, z + (1 if name == "ppf" else -1) * (share - reached) / height)
    found = z * _flat(floats(placing[1]), extents) + _flat(floats(placing[0]), extents)
    return _finished(value, found, shapes, (q, *placing), _unsafe_shapes(family, False))


@intrinsic
def _moments(family: Value, *shapes: Value) -> Value:
    wanted = [Known("mv")] if example(family)._stats_has_moments else []
    return call(_own, family, "_stats", *shapes, *wanted)


@definition()
def _mean_or_variance(family: Any, is_mean: bool, shapes: Any) -> Any:
    moments = _moments(family, *shapes)
    if moments is None:
        return None
    mean = _own(family, "_munp", 1, *shapes) if moments[0] is None else moments[0]
    if is_mean:
        return mean
    if moments[1] is not None:
        return moments[1]
    square = _own(family, "_munp", 2, *shapes)
    return None if square is None or mean is None else square - mean * mean


@definition()
def _summary(family: Any, name: str, shapes: Any, placing: Any) -> Any:
    value = _by_scipy(family, name, *stop_gradient((*shapes, *placing)))
    extents = np.broadcast_arrays(*shapes, *placing)[0].shape
    given = _prepared(family, shapes, extents)
    scale = _flat(floats(placing[1] if len(placing) == 2 else 1.0), extents)
    if name == "entropy":
        found = _own(family, "_entropy", *given)
    else:
        found = _mean_or_variance(family, name == "mean", given)
    if found is None:
        found = _by_scipy(family, "var" if name == "std" else name, *given)
    if name == "entropy":
        found = found + np.log(scale)
    elif name == "mean":
        found = found * scale + _flat(floats(placing[0]), extents)
    else:
        found = found * scale * scale if name == "var" else np.sqrt(found) * scale
    found = nan_unless(np.isfinite(np.ravel(value)), found)
    return _finished(value, found, shapes, placing, _unsafe_shapes(family, True))


@definition()
def _median(family: Any, name: str, shapes: Any, placing: Any) -> Any:
    return _quantile(family, "ppf", np.asarray(0.5), shapes, placing)


@definition()
def _interval(family: Any, name: str, confidence: Any, shapes: Any, placing: Any) -> Any:
    if np.any((confidence < 0) | (confidence > 1)):
        raise ValueError("a confidence must be between 0 and 1")
    low = _quantile(family, "ppf", np.asarray((1.0 - confidence) / 2), shapes, placing)
    high = _quantile(family, "ppf", np.asarray((1.0 + confidence) / 2), shapes, placing)
    return None if low is None else (low, high)


_TWINS: dict[str, tuple[Callable[..., Any], ...]] = {
    **dict.fromkeys(("pdf", "logpdf", "pmf", "logpmf"), (_of_a_point, _of_density)),
    **dict.fromkeys(("cdf", "logcdf", "sf", "logsf"), (_of_a_point, _of_share)),
    **dict.fromkeys(("mean", "var", "std", "entropy"), (_summary,)),
    "ppf": (_quantile,),
    "isf": (_quantile,),
    "median": (_median,),
    "interval": (_interval,),
}


@definition()
def _operand(x: Any) -> Any:
    """The second call waits for a run to show what Python made of a Series."""
    return np.asarray(np.asarray(x))


def _bound(
    family: Any, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> list[Value] | None:
    """The point if there is one, the shapes, and the location and scale; or None for a misfit."""
    first = next(iter(inspect.signature(getattr(family, name)).parameters.values()))
    names = [first.name] if first.kind is first.POSITIONAL_OR_KEYWORD else []
    names += (family.shapes or "").replace(",", " ").split()
    placing = {"loc": Known(0)} | ({"scale": Known(1)} if hasattr(family, "pdf") else {})
    names += placing
    if len(args) > len(names) or not kwargs.keys() <= set(names[len(args) :]):
        return None
    given = {**placing, **dict(zip(names, args, strict=False)), **kwargs}
    return [given[x] for x in names] if len(given) == len(names) else None


def _first_moments(family: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value | None:
    named = dict(kwargs)
    names = {Known("m"): ["mean"], Known("v"): ["var"], Known("mv"): ["mean", "var"]}
    wanted = named.pop("moments", Known("mv"))
    found = (
        [differentiable(family, x, args, named) for x in names.get(wanted, [])]
        if isinstance(wanted, Known)
        else []
    )
    if not found or None in found:
        return None
    return found[0] if len(found) == 1 else tuple_of(filter(None, found))


def differentiable(
    family: Any, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """The call of a method with its derivatives, if it has any."""
    if name == "stats":
        return _first_moments(family, args, kwargs)
    is_discrete = isinstance(family, stats.rv_discrete)
    is_stepwise = is_discrete and _TWINS[name][0] in (_quantile, _median, _interval)
    given = _bound(family, name, args, kwargs)
    if given is None or is_stepwise or family.name in ("levy_stable", "poisson_binom"):
        return None
    operands = [call(_operand, x) for x in given]
    if not all(isinstance(x, Array) and x.dtype.kind in "biuf" for x in operands):
        return None
    placing = len(operands) - (1 if is_discrete else 2)
    shapes = placing - family.numargs
    parts = *operands[:shapes], tuple_of(operands[shapes:placing]), tuple_of(operands[placing:])
    found = call(*_TWINS[name], Known(family), name, *parts)
    return None if found == NONE else found


distributions.TWINS.append(differentiable)
