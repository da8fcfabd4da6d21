"""The ODE solvers that run in SciPy, and how their solutions get a twin."""

from typing import Any

import numpy as np
from scipy import integrate

from anfir.calling.replay.callbacks import natively
from anfir.calling.replay.profile import Parts
from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.asking import rarely
from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import held, solver
from anfir.library.emit.slopes import nan_unless
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.integrate import tableaus
from anfir.library.scipy.integrate.explicit import FINISHED, integrate_explicitly
from anfir.library.scipy.integrate.pieces import at_times
from anfir.library.scipy.integrate.twins import LEAST_STEPS, explicit_twin, implicit_twin
from anfir.library.scipy.optimize.results import floats

_EXPLICIT_EFFORT = 20  # times SciPy's evaluations, past which a problem counts as stiff
_LOOSEST = 1e-6  # relative tolerance of a twin


@solver(Parts(tuple, (floats(1), floats(3))))
def _radau_stages(acts: bool, user: Any, problem: Any) -> Any:
    """The edges of a stiff solver's steps, and its solution at the Radau nodes of each."""
    (_, fun, args, is_time_first), (span, y0, (rtol, atol, widest)) = user, problem
    compiled = natively(fun)

    def slope(t: float, y: Any) -> Any:
        return np.asarray(compiled(t, y, *args) if is_time_first else compiled(y, t, *args)).ravel()

    # LSODA's own steps and output are several times quicker than those of `solve_ivp`.
    stepper = integrate.LSODA(slope, span[0], y0.copy(), span[1], None, 0, widest, rtol, atol)
    steps = [(stepper.t, y0)]
    while stepper.status == "running":
        stepper.step()
        steps.append((stepper.t, stepper.y))
    if stepper.status == "finished":
        edges, values = map(np.array, zip(*steps, strict=True))
        grid, times = _with_nodes(edges, values, atol)
        limits = {"tcrit": grid[-1:], "hmax": widest if widest < np.inf else 0.0, "mxstep": 10**5}
        states = integrate.odeint(
            slope, y0, np.r_[grid[0], times], rtol=rtol, atol=atol, tfirst=True, **limits
        )
        return grid, np.array(states[1:].reshape(-1, 3, len(y0)))
    options = {"rtol": rtol, "atol": atol, "max_step": widest, "dense_output": True}
    run = integrate.solve_ivp(slope, span, y0.copy(), "Radau", **options)
    if not run.success:
        return np.array(span, float), np.full((1, 3, len(y0)), np.nan)
    grid, times = _with_nodes(run.t, run.y.T, atol)
    return grid, np.array(run.sol(times).T.reshape(-1, 3, len(y0)), order="C")


def _with_nodes(edges: Any, states: Any, atol: Any) -> tuple[Any, Any]:
    """The edges with the idle steps cut up, and the times of their Radau nodes."""
    is_idle = np.all(1e-3 * atol >= np.abs(np.diff(states, axis=0)), axis=1)
    cuts = np.ceil(np.abs(np.diff(edges) / (edges[-1] - edges[0])) * LEAST_STEPS * is_idle)
    numbers = np.r_[0, np.cumsum(np.maximum(cuts, 1))]
    grid = np.interp(np.arange(numbers[-1] + 1), numbers, edges)
    times = grid[:-1, None] + np.diff(grid)[:, None] * tableaus.RADAU[0]
    times[:, -1] = grid[1:]
    return grid, times.ravel()


@definition()
def _agree(found: Any, states: Any, rtol: Any, atol: Any) -> bool:
    """Whether two solvers have followed one solution, as they may not where it is chaotic."""
    sizes = np.max(np.abs(states), axis=0, initial=0.0)
    return bool(
        np.all(np.abs(found - states) <= 1e3 * atol + min(1e3 * np.max(rtol) + 1e-3, 0.3) * sizes)
    )


@definition()
def twin_for(
    f: Any, user: Any, span: Any, y0: Any, tolerances: Any, output: Any, effort: Any
) -> Any:
    """For a solution from SciPy, which has the `output` of times and states.

    `user` is `(acts, fun, args, is_time_first)`. `effort` counts SciPy's evaluations of it.
    """
    (rtol, atol, widest), (times, states) = stop_gradient(tolerances), output
    tighter = np.minimum(rtol, _LOOSEST)
    limits = tighter, atol * np.min(tighter / rtol), widest

    def explicitly() -> Any:
        most = _EXPLICIT_EFFORT * effort + 10_000
        run = integrate_explicitly(
            f, tableaus.RK45, span, y0.copy(), limits, None, times, False, None, most
        )
        is_good = run.status == FINISHED and len(run.states) == len(states)
        return (
            run.edges,
            run.errors,
            span[0] == span[1] or (is_good and _agree(run.states, states, rtol, atol)),
        )

    edges, errors, is_good = held(explicitly)
    if not rarely(not is_good):
        return explicit_twin(f, tableaus.RK45, span[0], y0, edges, errors)
    if user[0] or y0.dtype.kind == "c":
        refuse("a stiff problem has no derivative if it is complex or its function has effects")
    grid, known = _radau_stages(False, user, (span, y0, limits))
    edges, starts, terms = implicit_twin(f, span[0], y0, stop_gradient(grid), stop_gradient(known))
    is_good = _agree(held(at_times, (edges, starts, terms), times), states, rtol, atol)
    padded = np.zeros((len(terms), len(tableaus.RK45[3]), len(y0)))
    padded[:, :3] = terms
    return edges, nan_unless(is_good, starts), padded
