"""The minimisers and least-squares fits of `scipy.optimize`, with bounds but no constraints."""

from typing import Any

import numpy as np
from scipy import optimize

from anfir.calling.replay.profile import Parts
from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.asking import usually_gives
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import aside, has_effects, parameter_count, stand_in_for_solvers
from anfir.library.emit.slopes import derivative_order, differentiated_as
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.optimize.implicit import like, minimiser, slack_of
from anfir.library.scipy.optimize.results import (
    Result,
    any_acts,
    floats,
    number_in,
    number_solution,
    part_of,
    solution_of,
    solved,
    vector_solution,
)
from anfir.library.scipy.optimize.roots import as_tuple, as_vector, first_if

_UNBOUNDED = -np.inf, np.inf


@usually_gives(Parts(tuple, (floats(1), floats(1))))
def _constant_ends(bounds: Any) -> Any:
    if isinstance(bounds, optimize.Bounds):
        return np.array(bounds.lb, float), np.array(bounds.ub, float)
    return tuple(
        np.array([limit if pair[k] is None else pair[k] for pair in bounds], float).ravel()
        for k, limit in enumerate(_UNBOUNDED)
    )


@definition()
def _ends_of_pairs(bounds: Any) -> Any:
    """Of a `(low, high)` for each unknown, or a `Bounds`."""
    if not isinstance(bounds, (tuple, list, np.ndarray)):
        return _constant_ends(bounds)
    low, high = np.full(len(bounds), -np.inf), np.full(len(bounds), np.inf)
    for k, (first, last) in enumerate(bounds):
        if first is not None:
            low[k] = as_vector(first)[0]
        if last is not None:
            high[k] = as_vector(last)[0]
    return low, high


@definition()
def _ends(bounds: Any) -> Any:
    """Of `(low, high)`, or a `Bounds`."""
    low, high = bounds if isinstance(bounds, (tuple, list, np.ndarray)) else _constant_ends(bounds)
    return np.asarray(low, dtype=float), np.asarray(high, dtype=float)


@definition()
def _with_slope(outcome: Any, name: Any, x: Any, function: Any) -> Any:
    """A number of the result that is `function(x)`."""
    return differentiated_as(stop_gradient(number_in(outcome, name)), aside(function, x))


@definition()
def minimize(
    fun: Any, x0: Any, args: Any = (), method: Any = None, jac: Any = None, **more: Any
) -> Any:
    options, extra = dict(args=args, method=method, jac=jac, **more), as_tuple(args)
    acts = any_acts(fun, options, as_vector(x0), *extra)
    if not derivative_order():
        return solved(acts, optimize.minimize, (fun, x0), options)
    if more.get("constraints"):
        refuse("a minimum under constraints has no derivative")
    outcome, best, is_sure = solution_of(
        vector_solution, acts, optimize.minimize, (fun, x0), options
    )

    def cost(x: Any) -> Any:
        return as_vector(first_if(jac, fun(x.copy(), *extra)))[0]

    low, high = _UNBOUNDED if more.get("bounds") is None else _ends_of_pairs(more["bounds"])
    x, at = minimiser(cost, best, low, high, slack_of(best, is_sure))
    return Result(outcome, x, {"x": x, "fun": _with_slope(outcome, "fun", at, cost)})


@definition()
def _scalar_minimiser(cost: Any, best: Any, bounds: Any, has_converged: Any) -> Any:
    low, high = _UNBOUNDED if bounds is None else _ends(bounds)
    slack = slack_of(best, has_converged)
    return like(best, minimiser(lambda x: cost(x[0]), as_vector(best), low, high, slack)[0][0])


@definition()
def minimize_scalar(
    fun: Any, bracket: Any = None, bounds: Any = None, args: Any = (), **more: Any
) -> Any:
    options, extra = dict(bracket=bracket, bounds=bounds, args=args, **more), as_tuple(args)
    acts, routine = any_acts(fun, options, np.float64(1), *extra), optimize.minimize_scalar
    if not derivative_order():
        return solved(acts, routine, (fun,), options)
    outcome, best, has_converged = solution_of(number_solution, acts, routine, (fun,), options)

    def cost(x: Any) -> Any:
        return as_vector(fun(x, *extra))[0]

    x = _scalar_minimiser(cost, best, bounds, has_converged)
    return Result(outcome, x, {"x": x, "fun": _with_slope(outcome, "fun", x, cost)})


@definition()
def fminbound(
    func: Any, x1: Any, x2: Any, args: Any = (), xtol: Any = 1e-5, *, disp: Any = 1
) -> Any:
    options = {"args": args, "xtol": xtol, "disp": disp}
    acts = fixed(disp, "`disp`") > 1 or has_effects(func, np.float64(1), *args)
    if not derivative_order():
        return solved(acts, optimize.fminbound, (func, x1, x2), options)
    _, best, _ = solution_of(number_solution, acts, optimize.fminbound, (func, x1, x2), options)
    return _scalar_minimiser(lambda x: as_vector(func(x, *args))[0], best, (x1, x2), True)


@definition()
def _cost(residuals: Any, loss: Any, scale: Any) -> Any:
    z = (residuals / scale) ** 2
    if loss == "soft_l1":
        z = 2 * (np.sqrt(1 + z) - 1)
    elif loss == "huber":
        z = np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1)
    elif loss == "cauchy":
        z = np.log1p(z)
    elif loss == "arctan":
        z = np.arctan(z)
    elif loss != "linear":
        refuse("a fit with this `loss` has no derivative")
    return 0.5 * scale**2 * np.sum(z)


@definition()
def _best_fit(residuals: Any, best: Any, has_converged: Any, options: Any) -> Any:
    """What `minimiser` gives, and the function that gives the cost."""

    def cost(x: Any) -> Any:
        return _cost(residuals(x), options.get("loss", "linear"), options.get("f_scale", 1.0))

    low, high = _ends(options.get("bounds", _UNBOUNDED))
    return minimiser(cost, best, low, high, slack_of(best, has_converged)), cost


@definition()
def least_squares(
    fun: Any,
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = _UNBOUNDED,
    *,
    args: Any = (),
    kwargs: Any = None,
    **others: Any,
) -> Any:
    named, more = {} if kwargs is None else kwargs, dict(jac=jac, bounds=bounds, **others)
    options, routine = dict(args=args, kwargs=named, **more), optimize.least_squares

    def residuals(x: Any) -> Any:
        return as_vector(fun(x, *args, **named))

    acts = len(named) > 0 or any_acts(fun, more, as_vector(x0), *args)
    if not derivative_order():
        return solved(acts, routine, (fun, x0), options)
    outcome, best, has_converged = solution_of(vector_solution, acts, routine, (fun, x0), options)
    (x, at), cost = _best_fit(residuals, best, has_converged, more)
    own = {"x": x, "fun": aside(residuals, x), "cost": _with_slope(outcome, "cost", at, cost)}
    return Result(outcome, x, own)


@definition()
def leastsq(func: Any, x0: Any, args: Any = (), **more: Any) -> Any:
    options, extra = dict(args=args, **more), as_tuple(args)
    acts = any_acts(func, options, as_vector(x0), *extra)
    if not derivative_order():
        return solved(acts, optimize.leastsq, (func, x0), options)
    if fixed(more.get("full_output", False), "`full_output`"):
        refuse("`full_output` is not supported")
    outcome, best, is_sure = solution_of(
        vector_solution, acts, optimize.leastsq, (func, x0), options
    )
    (x, _), _ = _best_fit(lambda x: as_vector(func(x, *extra)), best, is_sure, {})
    return x, part_of(outcome, 1, x)


@definition()
def curve_fit(
    f: Any, xdata: Any, ydata: Any, p0: Any = None, sigma: Any = None, **more: Any
) -> Any:
    options, args = dict(p0=p0, sigma=sigma, **more), (f, xdata, ydata)
    is_data = isinstance(xdata, (tuple, list, np.ndarray))
    points = np.asarray(xdata, dtype=float) if is_data else xdata
    start = [np.float64(1)] * (parameter_count(f) - 1) if p0 is None else as_vector(p0)
    acts = any_acts(f, options, points, *start)
    if not derivative_order():
        return solved(acts, optimize.curve_fit, args, options)
    if fixed(more.get("full_output", False), "`full_output`") or "nan_policy" in more:
        refuse("`full_output` and `nan_policy` are not supported")
    outcome, best, _ = solution_of(vector_solution, acts, optimize.curve_fit, args, options)
    count = len(start)

    def residuals(x: Any) -> Any:
        found = as_vector(f(points, *x[:count]) - np.asarray(ydata, dtype=float))
        if sigma is None:
            return found
        if np.ndim(sigma) == 2:
            return np.linalg.solve(np.linalg.cholesky(np.asarray(sigma)), found)
        return found / as_vector(sigma)

    (x, _), _ = _best_fit(residuals, best, True, more)
    return x, part_of(outcome, 1, x)


stand_in_for_solvers("scipy.optimize", minimize, minimize_scalar, fminbound)
stand_in_for_solvers("scipy.optimize", least_squares, leastsq, curve_fit)
