"""`odeint`: LSODA gives the value."""

from typing import Any

import numpy as np
from scipy import integrate

from anfir.calling.replay.profile import Other, Parts, Scalar
from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import solver, stand_in_for_solvers
from anfir.library.emit.slopes import derivative_order, differentiated_as
from anfir.library.scipy.integrate.implicit import twin_for
from anfir.library.scipy.integrate.pieces import at_times
from anfir.library.scipy.optimize.results import Details, Outcome, any_acts, called, floats
from anfir.library.scipy.optimize.roots import as_tuple, as_vector

_TOLERANCE = 1.49012e-8  # odeint's default


@solver(floats(2))
def _states(acts: bool, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return called(integrate.odeint, args, options)


@solver()
def _everything(acts: bool, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return called(integrate.odeint, args, options)


@solver(Parts(tuple, (floats(2), Other(Outcome), Scalar(int), Scalar(bool))))
def _with_report(acts: bool, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    states, report = called(integrate.odeint, args, options | {"full_output": True})
    has_failed = report["message"] not in (
        "Integration successful.",
        "Nothing was done; the integration time was 0.",
    )
    return (
        states,
        Outcome(report),
        0 if has_failed else int(report["nfe"].max(initial=0)),
        has_failed,
    )


@definition()
def odeint(func: Any, y0: Any, t: Any, args: Any = (), **more: Any) -> Any:
    options, extra, start = dict(args=args, **more), as_tuple(args), as_vector(y0)
    is_time_first = bool(fixed(more.get("tfirst", False), "`tfirst`"))
    is_full = fixed(more.get("full_output", False), "`full_output`")
    acts = any_acts(func, options, *((0.0, start) if is_time_first else (start, 0.0)), *extra)
    if not derivative_order():
        return (_everything if is_full else _states)(acts, (func, y0, t), options)
    states, report, effort, has_failed = _with_report(acts, (func, y0, t), options)
    times, states = as_vector(t), stop_gradient(states)[:, : len(start)]

    def f(time: Any, y: Any) -> Any:
        found = func(float(time), y, *extra) if is_time_first else func(y, float(time), *extra)
        return as_vector(found)

    rtol, atol, widest = more.get("rtol"), more.get("atol"), more.get("hmax", 0.0)
    tolerances = (
        np.asarray(_TOLERANCE if rtol is None else rtol, dtype=float)[()],
        np.asarray(_TOLERANCE if atol is None else atol, dtype=float)[()],
        float(widest) if widest else np.inf,
    )
    held_times = stop_gradient(times)
    # After a failure, a twin of no length gives the derivatives something to be NaN by.
    span = float(times[0]), float(held_times[0] if has_failed else held_times[-1])
    user, output = (acts, func, extra, is_time_first), (held_times, states)
    pieces = twin_for(f, user, span, start, tolerances, output, effort)
    moving = differentiated_as(states, at_times(pieces, times) * (np.nan if has_failed else 1.0))
    return (moving, Details(report, moving, {})) if is_full else moving


stand_in_for_solvers("scipy.integrate", odeint)
