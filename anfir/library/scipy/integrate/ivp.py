"""`solve_ivp`. The explicit methods run natively, and the others in SciPy."""

import inspect
import warnings
from typing import Any

import numpy as np
from scipy import integrate
from scipy.integrate._ivp.common import select_initial_step

from anfir.calling.replay.callbacks import natively
from anfir.calling.replay.profile import Other, Parts, Scalar
from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import has_effects, held, solver, stand_in_for_solvers
from anfir.library.emit.slopes import derivative_order, differentiated_as
from anfir.library.scipy.integrate import tableaus
from anfir.library.scipy.integrate.events import moving_times, watch
from anfir.library.scipy.integrate.explicit import ENDED_BY_EVENT, FAILED, Run, integrate_explicitly
from anfir.library.scipy.integrate.implicit import twin_for
from anfir.library.scipy.integrate.pieces import at_times
from anfir.library.scipy.integrate.solutions import Dense, Solution
from anfir.library.scipy.integrate.twins import explicit_twin
from anfir.library.scipy.optimize.results import Outcome, any_acts, called, floats

# An older SciPy chooses its first step otherwise.
_STARTS_AS_WE_DO = "max_step" in inspect.signature(select_initial_step).parameters
_NATIVE_OPTIONS = ("rtol", "atol", "max_step", "first_step")
_LEAST_RTOL = 100 * float(np.finfo(float).eps)


@solver()
def _in_scipy(acts: bool, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    events = options["events"]
    if events is not None:
        events = natively(events) if callable(events) else list(map(natively, events))
    return called(integrate.solve_ivp, args, options | {"events": events})


_COUNTS = Parts(tuple, (Scalar(int),) * 3)
_EVENTS = Parts(tuple, (floats(1), floats(1), floats(2)))


@solver(
    Parts(
        tuple,
        (
            Other(Outcome),
            floats(1),
            floats(2),
            floats(1),
            _EVENTS,
            _COUNTS,
            Scalar(int),
            Scalar(str),
        ),
    )
)
def _taken_from_scipy(acts: bool, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    run, size = _in_scipy(acts, args, options), len(args[2])
    times, states = np.array(run.t, float), np.array(np.reshape(run.y, (size, -1)).T, order="C")
    each = zip(run.t_events or (), run.y_events or (), strict=True)
    events = [(k, t, y) for k, pair in enumerate(each) for t, y in zip(*pair, strict=True)]
    events.sort(key=lambda event: abs(event[1] - args[1][0]))
    which, when = (np.array([event[k] for event in events], float) for k in (0, 1))
    where = np.array([event[2] for event in events], states.dtype).reshape(-1, size).copy()
    edges = np.array(run.sol.ts if run.sol else (), float)
    counts = int(run.nfev), int(run.njev), int(run.nlu)
    return Outcome(run), times, states, edges, (which, when, where), counts, run.status, run.message


@definition()
def _tolerances(options: Any, y0: Any) -> Any:
    rtol = np.asarray(options.get("rtol", 1e-3), dtype=float)[()]
    atol = np.asarray(options.get("atol", 1e-6), dtype=float)[()]
    return np.maximum(rtol, _LEAST_RTOL), atol, float(options.get("max_step", np.inf))


@definition()
def _check(span: Any, y0: Any, wanted: Any, options: Any) -> None:
    (start, end), (_, atol, widest) = span, _tolerances(options, y0)
    if wanted is not None:
        if wanted.ndim != 1 or np.any((wanted < min(span)) | (wanted > max(span))):
            raise ValueError("`t_eval` must be a vector of times within `t_span`")
        if start != end and np.any(np.diff(wanted) * (1 if end > start else -1) <= 0):
            raise ValueError("the times in `t_eval` are not properly sorted")
    if y0.ndim != 1 or not np.isfinite(y0).all():
        raise ValueError("`y0` must be a vector of finite numbers")
    if np.any(options.get("rtol", 1e-3) < _LEAST_RTOL):
        warnings.warn(f"`rtol` is too small, and is raised to {_LEAST_RTOL}", stacklevel=1)
    if widest <= 0 or np.any(atol < 0) or np.shape(atol) not in ((), y0.shape):
        raise ValueError("`max_step` must be positive, and `atol` too, with the shape of `y0`")
    first_step = options.get("first_step")
    if first_step is not None and not 0 < first_step <= abs(end - start):
        raise ValueError("`first_step` must be positive, and within `t_span`")


@definition()
def _is_native(method: Any, options: Any) -> bool:
    is_native = _STARTS_AS_WE_DO and method in ("RK23", "RK45", "DOP853")
    for name in options:
        is_native = is_native and name in _NATIVE_OPTIONS
    return is_native


@definition()
def _with_derivatives(run: Any, twin: Any, span: Any, wanted: Any, watched: Any) -> Any:
    """The times, states and events of a run. After a failure, their derivatives are NaN."""
    trust, end = np.nan if run.status == FAILED else 1.0, np.float64(span[1])
    events = None
    if watched is not None:
        which, when, where = run.events
        when = moving_times(watched[0], twin, which, when)
        events = which, when, differentiated_as(where, trust * at_times(twin, when))
        end = when[-1] if run.status == ENDED_BY_EVENT else end
    if wanted is None:
        times = run.times.copy()
        times[0], times[-1] = span[0], differentiated_as(times[-1], trust * end)
    else:
        times = wanted[: len(run.times)].copy()
    return times, differentiated_as(run.states, trust * at_times(twin, times)), events


@definition()
def _natively(f: Any, method: Any, problem: Any, options: Any) -> Any:
    span, y0, wanted, is_dense, watched = problem
    _check(span, y0, wanted, options)
    tableau = (
        tableaus.RK45
        if method == "RK45"
        else tableaus.RK23
        if method == "RK23"
        else tableaus.DOP853
    )
    tolerances, first_step = _tolerances(options, y0), options.get("first_step")
    given = f, tableau, span, y0, tolerances, first_step, wanted, is_dense, watched
    if not derivative_order():
        return integrate_explicitly(*given), None
    start = y0.copy()
    if has_effects(integrate_explicitly, *given):  # what the function keeps has its derivatives
        run = stop_gradient(integrate_explicitly(*given))
    else:
        run = held(integrate_explicitly, *given)
    return run, explicit_twin(f, tableau, span[0], start, run.edges, run.errors)


@definition()
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    **options: Any,
) -> Any:
    first, last = t_span
    span, extra = (float(first), float(last)), () if args is None else tuple(args)
    start = np.asarray(y0)
    start = np.asarray(start, dtype=complex if start.dtype.kind == "c" else float)
    is_dense, is_vectorized = (
        bool(fixed(dense_output, "`dense_output`")),
        fixed(vectorized, "`vectorized`"),
    )
    wanted = None if t_eval is None else np.asarray(t_eval)
    listed = (events,) if callable(events) else () if events is None else tuple(events)
    watched = watch(listed, extra) if listed else None

    def f(t: Any, y: Any) -> Any:
        found = np.asarray(fun(t, y[:, None] if is_vectorized else y, *extra), dtype=start.dtype)
        return found.ravel() if is_vectorized or found.ndim == 0 else found

    if _is_native(method, options) and (events is None or listed):
        run, twin = _natively(f, method, (span, start, wanted, is_dense, watched), options)
        counts, message, source = (run.evaluations, 0, 0), None, None
        if is_dense:
            source, edges = (run.edges, *run.pieces), run.edges.copy()
            edges[-1] = run.end
    else:
        named = dict(method=method, t_eval=t_eval, dense_output=is_dense, events=events, **options)
        named = dict(vectorized=is_vectorized, args=args, **named)
        acts = any_acts(fun, options, span[0], start[:, None] if is_vectorized else start, *extra)
        for event in listed:
            acts = acts or has_effects(event, span[0], start, *extra)
        if not derivative_order():
            return _in_scipy(acts, (fun, t_span, y0), named)
        source, *parts, counts, status, message = _taken_from_scipy(acts, (fun, span, start), named)
        times, states, edges, (which, when, where) = stop_gradient(tuple(parts))
        end = (
            when[-1]
            if status == ENDED_BY_EVENT
            else times[-1]
            if status == FAILED and len(times)
            else span[1]
        )
        found = which.astype(int), when, where[:, : len(start)]
        run = Run(times, states[:, : len(start)], edges, None, None, found, end, status, 0)
        user, reached = (acts, fun, extra, True), (span[0], stop_gradient(float(end)))
        twin = twin_for(
            f, user, reached, start, _tolerances(options, start), (times, run.states), counts[0]
        )
    times, states, found = run.times, run.states, run.events
    if twin is not None:
        times, states, found = _with_derivatives(run, twin, span, wanted, watched)
    sol = Dense(edges, source, twin) if is_dense else None
    y = states.T if wanted is None else np.ascontiguousarray(states.T)
    return Solution(
        times, y, sol, (len(listed), *found) if listed else None, counts, run.status, message
    )


stand_in_for_solvers("scipy.integrate", solve_ivp)
