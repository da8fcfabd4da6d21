"""The root finders of `scipy.optimize`."""

import operator
from typing import Any

import numpy as np
from scipy import optimize

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import has_effects, held, stand_in_for_solvers
from anfir.library.emit.slopes import derivative_order
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.optimize.brent import bracketed_root
from anfir.library.scipy.optimize.implicit import (
    joint_root,
    like,
    minimiser,
    separate_roots,
    slack_of,
)
from anfir.library.scipy.optimize.results import (
    Details,
    Result,
    RootResult,
    any_acts,
    any_solution,
    float_solution,
    number_solution,
    part_of,
    second_of,
    solution_of,
    solved,
    vector_solution,
)

_XTOL, _RTOL = 2e-12, 4 * float(np.finfo(float).eps)


@definition()
def as_tuple(args: Any) -> Any:
    return args if isinstance(args, tuple) else (args,)


@definition()
def _slack_in_bracket(root: Any, xtol: Any, rtol: Any) -> Any:
    """A bracket also closes on a jump, which is told from a root by its long Newton step."""
    return 1e3 * (xtol + rtol * abs(root)) + 1e-8 * abs(root)


@definition()
def _in_bracket(routine: Any, f: Any, a: Any, b: Any, options: Any) -> Any:
    extra = as_tuple(options["args"])
    acts = has_effects(f, float(a), *extra)
    if not derivative_order():
        return solved(acts, routine, (f, a, b), options)
    outcome, root, _ = solution_of(float_solution, acts, routine, (f, a, b), options)
    slack = _slack_in_bracket(root, options["xtol"], options["rtol"])
    root = separate_roots(lambda x: float(f(x, *extra)), root, slack)
    if options["full_output"]:
        return root, RootResult(second_of(outcome), root, {"root": root})
    return root


@definition()
def brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    extra = as_tuple(args)
    # What such a function keeps of the iterations has no derivative, which Python's call shows.
    if fixed(full_output, "`full_output`") or (
        derivative_order() and has_effects(f, float(a), *extra)
    ):
        options = {"maxiter": maxiter, "full_output": full_output, "disp": disp}
        return _bracketing(optimize.brentq, f, a, b, args, xtol, rtol, **options)
    if operator.index(maxiter) < 0 or xtol <= 0 or rtol < _RTOL:
        raise ValueError("`maxiter`, `xtol` or `rtol` is too small")

    def function(x: float) -> Any:
        return float(f(x, *extra))

    problem = function, float(a), float(b), xtol, rtol, maxiter
    root, has_converged = (
        held(bracketed_root, *problem) if derivative_order() else bracketed_root(*problem)
    )
    if disp and not has_converged:
        raise RuntimeError(f"Failed to converge after {maxiter} iterations.")
    if not derivative_order():
        return root
    return separate_roots(function, root, stop_gradient(_slack_in_bracket(root, xtol, rtol)))


@definition()
def _bracketing(
    routine: Any,
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    *,
    full_output: Any = False,
    **more: Any,
) -> Any:
    is_full = fixed(full_output, "`full_output`")
    return _in_bracket(
        routine, f, a, b, dict(args=args, xtol=xtol, rtol=rtol, full_output=is_full, **more)
    )


@definition()
def bisect(f: Any, *args: Any, **options: Any) -> Any:
    return _bracketing(optimize.bisect, f, *args, **options)


@definition()
def brenth(f: Any, *args: Any, **options: Any) -> Any:
    return _bracketing(optimize.brenth, f, *args, **options)


@definition()
def ridder(f: Any, *args: Any, **options: Any) -> Any:
    return _bracketing(optimize.ridder, f, *args, **options)


@definition()
def toms748(f: Any, a: Any, b: Any, args: Any = (), **options: Any) -> Any:
    return _bracketing(optimize.toms748, f, a, b, args, **options)


@definition()
def _as_start(x0: Any) -> Any:
    """An example of what a solver passes to the function."""
    return np.asarray(x0)[()] * 1.0


@definition()
def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = 1.48e-8,
    maxiter: Any = 50,
    **more: Any,
) -> Any:
    options = dict(fprime=fprime, args=args, tol=tol, maxiter=maxiter, **more)
    acts = any_acts(func, options, _as_start(x0), *args)
    if not derivative_order():
        return solved(acts, optimize.newton, (func, x0), options)
    solve = vector_solution if np.ndim(x0) else number_solution
    outcome, root, has_converged = solution_of(solve, acts, optimize.newton, (func, x0), options)
    # With an array, or without `disp`, a failure is not reported.
    is_sure = has_converged and np.ndim(x0) == 0 and more.get("disp", True)
    slack = slack_of(root, is_sure) + stop_gradient(tol)
    root = separate_roots(lambda x: func(x, *args), root, slack)
    if not fixed(more.get("full_output", False), "`full_output`"):
        return root
    if np.ndim(x0):
        refuse("`full_output` for an array is not supported")
    return root, RootResult(second_of(outcome), root, {"root": root})


@definition()
def first_if(has_more: Any, returned: Any) -> Any:
    """A function may return its derivatives too."""
    return (
        returned[0]
        if not callable(has_more) and fixed(has_more, "this option") is True
        else returned
    )


@definition()
def root_scalar(f: Any, args: Any = (), **more: Any) -> Any:
    options, extra = dict(args=args, **more), as_tuple(args)
    acts = any_acts(f, options, 1.0, *extra)
    if not derivative_order():
        return solved(acts, optimize.root_scalar, (f,), options)
    solve = float_solution if "bracket" in more else number_solution
    outcome, root, has_converged = solution_of(solve, acts, optimize.root_scalar, (f,), options)

    def function(x: Any) -> Any:
        return first_if(more.get("fprime"), f(x, *extra))

    slack = slack_of(root, has_converged)
    if "bracket" in more:
        xtol, rtol = more.get("xtol") or _XTOL, more.get("rtol") or _RTOL
        slack = min(slack, stop_gradient(_slack_in_bracket(root, xtol, rtol)))
    root = separate_roots(function, root, slack)
    return RootResult(outcome, root, {"root": root})


@definition()
def as_vector(x: Any) -> Any:
    return np.asarray(x, dtype=float).ravel()


@definition()
def fsolve(
    func: Any, x0: Any, args: Any = (), fprime: Any = None, full_output: Any = False, **more: Any
) -> Any:
    extra, is_full = as_tuple(args), fixed(full_output, "`full_output`")
    options = dict(args=args, fprime=fprime, full_output=is_full, **more)
    acts = any_acts(func, options, as_vector(x0), *extra)
    if not derivative_order():
        return solved(acts, optimize.fsolve, (func, x0), options)
    outcome, root, is_sure = solution_of(
        vector_solution, acts, optimize.fsolve, (func, x0), options
    )
    # Without `full_output`, a failure is only a warning.
    slack = slack_of(root, is_full and is_sure) + 1e2 * more.get("xtol", 0.0) * np.max(np.abs(root))
    root = joint_root(lambda x: as_vector(func(x, *extra)), root, stop_gradient(slack))
    if not is_full:
        return root
    details = Details(second_of(outcome), root, {})
    return root, details, part_of(outcome, 2, root), part_of(outcome, 3, root)


@definition()
def root(
    fun: Any, x0: Any, args: Any = (), method: Any = "hybr", jac: Any = None, **more: Any
) -> Any:
    options, extra = dict(args=args, method=method, jac=jac, **more), as_tuple(args)
    is_flat = method in ("hybr", "lm")
    acts = any_acts(fun, options, as_vector(x0) if is_flat else _as_start(x0), *extra)
    if not derivative_order():
        return solved(acts, optimize.root, (fun, x0), options)
    outcome, found, has_converged = solution_of(
        vector_solution, acts, optimize.root, (fun, x0), options
    )

    def function(x: Any) -> Any:
        return as_vector(first_if(jac, fun(x.reshape(found.shape), *extra)))

    slack = slack_of(found, has_converged)
    if method == "lm":  # it may have more equations than unknowns
        x = minimiser(lambda x: np.sum(function(x) ** 2), found, -np.inf, np.inf, slack)[0]
    else:
        x = joint_root(function, found.ravel(), slack).reshape(found.shape)
    return Result(outcome, x, {"x": x})


@definition()
def fixed_point(func: Any, x0: Any, args: Any = (), **more: Any) -> Any:
    options = dict(args=args, **more)
    acts = has_effects(func, _as_start(x0), *args)
    if not derivative_order():
        return solved(acts, optimize.fixed_point, (func, x0), options)
    _, found, _ = solution_of(any_solution, acts, optimize.fixed_point, (func, x0), options)

    def function(x: Any) -> Any:
        return as_vector(func(x.reshape(np.shape(found))[()], *args)) - x

    x = joint_root(function, as_vector(found), slack_of(found, True))
    return like(found, x.reshape(np.shape(found)))


stand_in_for_solvers("scipy.optimize", brentq, bisect, brenth, ridder, toms748, newton)
stand_in_for_solvers("scipy.optimize", root_scalar, fsolve, root, fixed_point)
