"""`quad` and its relatives. See Note [Under the integral sign]."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate, special

from anfir.calling.replay.callbacks import natively
from anfir.calling.replay.profile import Parts, describe
from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.asking import rarely
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import (
    aside,
    has_effects,
    solver,
    stand_in_for_solvers,
    sums_of_inputs,
)
from anfir.library.emit.slopes import derivative_order, differentiated_as
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.integrate.quad_rules import Doubt, Rule, Unknown, rule_for
from anfir.library.scipy.twins import constants_from

_TOLERANCE = 1.49e-8
_VALUE_AND_ERROR = describe((0.0, 0.0))
_RULE = describe(tuple(Rule()), set(map(id, Rule())))
_NONE, _BY_LIMITS, _BY_WHAT_DECIDES, _ALL = map(int, Doubt)
_EFFECTS = "the derivative of this integral needs an integrand without effects"


@definition()
def _summed(f: Any, ends: Any, rule: Any, value: Any) -> Any:
    """`value`, with the derivatives of the rule's sum."""
    nodes, weights, anchors, motion, growth, kinks, tolerance, doubt = stop_gradient(rule)
    moves = np.zeros(len(ends) + len(kinks) // 3)
    moves[: len(ends)] = differentiated_as(0.0, ends)
    if derivative_order() > 1 and rarely(len(kinks) > 0):
        for k in range(len(kinks)):
            if k % 3 < 2:
                height = differentiated_as(0.0, _projected(aside(f, float(kinks[k]))))
                moves[len(ends) + k // 3] += (1 - 2 * (k % 3)) * height / kinks[k - k % 3 + 2]
    total = np.zeros_like(stop_gradient(value))[()] + 0.0 * tolerance
    for k in range(len(nodes)):
        x, weight = nodes[k], weights[k]
        for side in 2 * k, 2 * k + 1:
            x, weight = (
                x + motion[side] * moves[anchors[side]],
                weight + growth[side] * moves[anchors[side]],
            )
        total = total + weight * np.asarray(aside(f, float(x))).reshape(np.shape(value))
    if not abs(_projected(total - value)) <= tolerance:
        doubt = _ALL
    if rarely(doubt != _NONE):
        of_all, of_deciding = sums_of_inputs(f, 0.5)
        of_all += np.sum(moves)
        unknown = of_all if doubt == _ALL else np.sum(moves) if doubt == _BY_LIMITS else of_deciding
        # The second factor makes NaN of the mixed and higher derivatives too.
        growing = np.exp(differentiated_as(0.0, of_all))
        total = total + differentiated_as(0.0, np.nan * unknown) * growing
    if not np.iscomplexobj(value):
        total = total.real
    if isinstance(value, np.ndarray | np.generic):
        return differentiated_as(value, total.astype(value.dtype))
    return type(value)(differentiated_as(value, total))


@definition()
def _projected(y: Any) -> Any:
    """A real number that shows whatever an array or a complex number does."""
    if np.ndim(y):
        y = np.sum(np.ravel(y) * (1.5 + np.sin(np.arange(np.size(y)) ** 2)))
    return y.real + 0.7 * y.imag if np.iscomplexobj(y) else y


@definition()
def _ends(a: Any, b: Any, points: Any) -> Any:
    limits = np.array([a, b], np.float64)
    return limits if points is None else np.concatenate((limits, np.asarray(points, np.float64)))


@definition()
def _weighted(x: float, f: Any, args: Any, weight: Any, wvar: Any, a: Any, b: Any) -> Any:
    """An integrand without a weight, whose integral is that of `f` with it."""
    if weight is None:
        return f(x, *args)
    low, high = min(a, b), max(a, b)
    if weight == "cauchy":
        if not low < wvar < high:
            return f(x, *args) / (x - wvar)
        level = math.log((high - wvar) / (wvar - low)) / (high - low)
        return (f(x, *args) - f(wvar, *args)) / (x - wvar) + f(wvar, *args) * level
    if weight in ("cos", "sin"):
        wave = math.cos(wvar * x) if weight == "cos" else math.sin(wvar * x)
        if high - low < math.inf:
            return f(x, *args) * wave
        # A taper that is smooth over many periods changes the integral by less than rounding.
        phase = abs(wvar * (x - (low if high == math.inf else high)))
        return f(x, *args) * wave * math.erfc(phase / 12 - 6) / 2 if phase < 144 else 0.0
    factor = (x - low) ** wvar[0] * (high - x) ** wvar[1]
    if weight in ("alg-log", "alg-loga"):
        factor *= math.log(x - low)
    if weight in ("alg-log", "alg-logb"):
        factor *= math.log(high - x)
    return f(x, *args) * factor


@solver(_VALUE_AND_ERROR)
def _quad(_: bool, f: Any, *others: Any) -> Any:
    return integrate.quad(natively(f), *others)


@solver(Parts(tuple, (_VALUE_AND_ERROR, _RULE)))
def _quad_with_rule(has_effects: bool, order: int, f: Any, ends: Any, *others: Any) -> Any:
    a, b, args, _, epsabs, epsrel, limit, _, weight, wvar, *_, is_complex = others
    compiled, seen = natively(f), dict[float, Any]()

    def recorded(x: float, *args: Any) -> Any:
        seen[x] = value = compiled(x, *args)
        return value

    def recalled(x: float, *args: Any) -> Any:
        if has_effects and x not in seen:
            raise Unknown
        return seen[x] if x in seen else recorded(x, *args)

    def changed(x: float) -> Any:
        return _projected(_weighted(x, recalled, args, weight, wvar, a, b))

    result = integrate.quad(recorded, *others)
    if weight is None and not is_complex:
        _, rule = rule_for(lambda x: recalled(x, *args), ends, order, (epsabs, epsrel, limit))
    else:
        _, rule = rule_for(changed, ends, order, may_refine=weight != "cauchy")
    return result, tuple(rule._replace(tolerance=float(rule.tolerance + 10 * abs(result[1]))))


@definition()
def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
    limit: Any = 50,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: Any = 50,
    limlst: Any = 50,
    complex_func: Any = False,
) -> Any:
    extra = args if isinstance(args, tuple) else (args,)
    options = full_output, epsabs, epsrel, limit, points, weight, wvar, wopts, maxp1, limlst
    acts = has_effects(func, float(a), *extra)
    if not derivative_order():
        return _quad(acts, func, a, b, extra, *options, complex_func)
    if acts and (weight is not None or complex_func):
        refuse(_EFFECTS)
    ends = _ends(a, b, points if weight is None else [wvar] if weight == "cauchy" else None)
    order = derivative_order()
    result, rule = _quad_with_rule(acts, order, func, ends, a, b, extra, *options, complex_func)
    value = _summed(lambda x: _weighted(x, func, extra, weight, wvar, a, b), ends, rule, result[0])
    return (value, *result[1:])


@solver()
def _quad_vec(_: bool, order: int, f: Any, ends: Any, args: Any, *others: Any) -> Any:
    compiled = natively(f)
    result = integrate.quad_vec(compiled, *others, args=args)
    if not order:
        return result
    rule = rule_for(lambda x: _projected(compiled(x, *args)), ends, order)[1]
    tolerance = rule.tolerance + 10 * np.size(result[0]) * result[1]
    return result, tuple(rule._replace(tolerance=float(tolerance)))


@definition()
def quad_vec(
    f: Any,
    a: Any,
    b: Any,
    epsabs: Any = 1e-200,
    epsrel: Any = 1e-8,
    norm: Any = "2",
    cache_size: Any = 1e8,
    limit: Any = 10000,
    workers: Any = 1,
    points: Any = None,
    quadrature: Any = None,
    full_output: Any = False,
    *,
    args: Any = (),
) -> Any:
    if not isinstance(args, tuple) or not isinstance(workers, int) or fixed(workers, "it") != 1:
        refuse("`quad_vec` needs a tuple as `args`, and one worker")
    options = epsabs, epsrel, norm, cache_size, limit, 1, points, quadrature, full_output
    acts, ends = has_effects(f, float(a), *args), _ends(a, b, points)
    if not derivative_order():
        return _quad_vec(acts, 0, f, ends, args, a, b, *options)
    if acts:
        refuse(_EFFECTS)
    result, rule = _quad_vec(False, derivative_order(), f, ends, args, a, b, *options)
    return (_summed(lambda x: f(x, *args), ends, rule, result[0]), *result[1:])


# A level of a multiple integral is `(limits, count, points)`, the innermost first. With a `count`,
# each limit may be a function of that many outer variables. With None, `limits` is as in `nquad`.


@definition()
def _limits(level: Any, outer: Any) -> Any:
    limits, count, points = level
    if count is None:
        low, high = limits(*outer) if callable(limits) else limits
        return _ends(low, high, points)
    (low, high), given = limits, outer[: len(count)][::-1]
    return _ends(
        low(*given) if callable(low) else low, high(*given) if callable(high) else high, None
    )


def _inner_integral(
    f: Callable[..., float], levels: Sequence[Any], accuracy: Any, *outer: Any
) -> Any:
    if not levels:
        return f(*outer)
    a, b, *points = _limits(levels[-1], outer).tolist()
    inner = functools.partial(_inner_integral, f, levels[:-1], accuracy) if levels[1:] else f
    return integrate.quad(inner, a, b, outer, 1, *accuracy, points=points or None)[0]


@solver(Parts(tuple, (describe(0.0), _RULE)))
def _level_rule(
    _: bool, order: int, f: Any, ends: Any, inner: Any, accuracy: Any, args: Any, depth: int
) -> Any:
    compiled, is_fine = natively(f), not inner and depth < 2
    value, rule = rule_for(
        lambda x: _inner_integral(compiled, inner, accuracy, x, *args),
        ends,
        order,
        accuracy,
        is_fine,
    )
    return value, tuple(rule)


@definition()
def _nested(f: Any, levels: Any, accuracy: Any, outer: Any, depth: int, whole: Any = None) -> Any:
    """`whole` is the value and the error that SciPy has found."""
    if len(levels) == 0:
        return f(*outer)
    ends = aside(_limits, levels[-1], outer)
    value, rule = _level_rule(
        False, derivative_order(), f, ends, levels[:-1], accuracy, outer, depth
    )
    if whole is not None:
        value, rule = whole[0], (*rule[:-2], rule[-2] + 10 * whole[1], rule[-1])
    return _summed(
        lambda x: _nested(f, levels[:-1], accuracy, (x, *outer), depth + 1), ends, rule, value
    )


@solver(_VALUE_AND_ERROR)
def _multiple(_: bool, name: str, f: Any, *others: Any) -> Any:
    return getattr(integrate, name)(natively(f), *others)


@definition()
def _at_a_point(f: Any, levels: Any, outer: Any) -> Any:
    for level in levels[::-1]:
        outer = (float(_limits(level, outer)[0]), *outer)
    return f(*outer)


@definition()
def _over_levels(name: str, f: Any, others: Any, levels: Any, args: Any, accuracy: Any) -> Any:
    acts = has_effects(_at_a_point, f, levels, tuple(args))
    if acts and derivative_order():
        refuse(_EFFECTS)
    result = _multiple(acts, name, f, *others)
    if not derivative_order():
        return result
    return (_nested(f, levels, accuracy, tuple(args), 0, result), *result[1:])


@definition()
def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
) -> Any:
    levels = ((gfun, hfun), "x", None), ((a, b), "", None)
    others = a, b, gfun, hfun, args, epsabs, epsrel
    return _over_levels("dblquad", func, others, levels, args, (epsabs, epsrel, 50))


@definition()
def tplquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
) -> Any:
    levels = ((qfun, rfun), "xy", None), ((gfun, hfun), "x", None), ((a, b), "", None)
    others = a, b, gfun, hfun, qfun, rfun, args, epsabs, epsrel
    return _over_levels("tplquad", func, others, levels, args, (epsabs, epsrel, 50))


@definition()
def nquad(
    func: Any, ranges: Any, args: Any = None, opts: Any = None, full_output: Any = False
) -> Any:
    levels: Any = ()
    epsabs = epsrel = np.inf
    for k, limits in enumerate(tuple(ranges)):
        own = {} if opts is None else opts if isinstance(opts, dict) else opts[k]
        if callable(own) or "weight" in own:
            refuse("these options of `nquad` are not supported")
        levels = (*levels, (limits if callable(limits) else tuple(limits), None, own.get("points")))
        epsabs = min(epsabs, own.get("epsabs", _TOLERANCE))
        epsrel = min(epsrel, own.get("epsrel", _TOLERANCE))
    others, extra = (ranges, args, opts, full_output), () if args is None else args
    return _over_levels("nquad", func, others, levels, extra, (epsabs, epsrel, 200))


@functools.lru_cache(typed=True)
def _gauss_rule(count: int) -> Any:
    return np.array(special.roots_legendre(count))


@definition()
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: Any = 5) -> Any:
    nodes, weights = constants_from(_gauss_rule, 2, n)
    if np.isinf(a) or np.isinf(b):
        raise ValueError("the limits must be finite")
    heights = func((b - a) * (nodes + 1) / 2.0 + a, *args)
    return (b - a) / 2.0 * np.sum(weights * heights, axis=-1), None


stand_in_for_solvers("scipy.integrate", quad, quad_vec, dblquad, tplquad, nquad, fixed_quad)
