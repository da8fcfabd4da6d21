"""The value of `solve_ivp` with an explicit method, wholly in native code."""

import math
from typing import Any, NamedTuple

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.scipy.integrate.events import have_crossed, levels_at, locate
from anfir.library.scipy.integrate.pieces import on_piece, stacked
from anfir.library.scipy.integrate.stepping import end_stage, first_width, run_stages, take_step

FAILED, FINISHED, ENDED_BY_EVENT = -1, 0, 1


class Run(NamedTuple):
    times: Any  # those of the output
    states: Any  # a row for each
    edges: Any  # of the steps
    errors: Any  # of the steps, where 1 is the tolerance
    pieces: Any  # for dense output: each step's first state and terms
    events: Any  # which, when and where
    end: Any
    status: int
    evaluations: int


@definition()
def _terms(f: Any, method: Any, t: Any, y: Any, h: Any, slopes: Any) -> Any:
    if len(slopes) > end_stage(method) + 1:
        run_stages(f, method, t, y, h, slopes, range(end_stage(method) + 1, len(slopes)))
    return method[3] @ slopes


@definition()
def integrate_explicitly(
    f: Any,
    method: Any,
    span: Any,
    y0: Any,
    tolerances: Any,
    first_step: Any = None,
    wanted: Any = None,
    is_dense: bool = False,
    watched: Any = None,
    most_evaluations: float = math.inf,
) -> Run:
    """`wanted` are the times of the output. Without them, it has the end of each step."""
    (t, end), y, slope = (np.float64(span[0]), span[1]), y0, f(span[0], y0)
    evaluations, extra_stages = 1, len(method[0]) - end_stage(method) - 1
    width = np.float64(0.0 if first_step is None else first_step)
    if first_step is None and t != end:
        width = stop_gradient(np.float64(first_width(f, method, span, y, slope, tolerances)))
        evaluations += 1
    states, edges, starts, all_terms = [y], [t], [], []
    errors: list[Any] = []
    found: list[Any] = []
    table, count = np.empty((0 if wanted is None else len(wanted), len(y)), y.dtype), 0
    if watched is not None:
        levels = levels_at(watched, t, y)
        counts = np.zeros(len(levels))
    status, last = FINISHED, t
    while status == FINISHED and not (errors and t == end):
        later, state, error, slopes = (
            t,
            y,
            np.float64(0),
            np.zeros((len(method[0]), len(y)), y.dtype),
        )
        if t != end:
            step, width, error, attempts = take_step(
                f, method, (t, end), y, slope, width, tolerances
            )
            later, state, slope, slopes = step
            evaluations += attempts * end_stage(method)
            if later == t or evaluations > most_evaluations:
                status = FAILED
                break
        h, last = later - t, later
        is_wanted = wanted is not None and count < len(wanted) and (wanted[count] - later) * h <= 0
        needs_terms = is_dense or is_wanted
        if watched is not None:
            before, levels = levels, levels_at(watched, later, state)
            crossed = have_crossed(watched, before, levels)
            needs_terms = needs_terms or bool(crossed.any())
        if needs_terms:
            terms = _terms(f, method, t, y, h, slopes) if h else method[3] @ slopes
            evaluations += extra_stages if h else 0
            piece = t, h if h else np.float64(1), y, terms
            if is_dense:
                starts.append(y)
                all_terms.append(terms)
            if watched is not None and locate(watched, crossed, counts, piece, later, found):
                status, last, state = ENDED_BY_EVENT, found[-1][1], found[-1][2]
            # An empty span has no direction, and SciPy gives it no output.
            while (
                wanted is not None and count < len(wanted) and h and (wanted[count] - last) * h <= 0
            ):
                table[count] = on_piece(piece, wanted[count])
                count += 1
        if wanted is None:
            states.append(state)
        edges.append(later)
        errors.append(error)
        t, y = later, state
    steps = np.array(edges)
    if wanted is None:
        times, table = steps.copy(), stacked(states, y0)
        times[-1] = last
    else:
        times, table = wanted[:count].copy(), table[:count]
    pieces = events = None
    if is_dense:
        pieces = (
            stacked(starts, y0),
            stacked(all_terms, np.empty((len(method[3]), len(y0)), y0.dtype)),
        )
    if watched is not None:
        which = np.array([event[0] for event in found], dtype=np.int64)
        when = np.array([event[1] for event in found], dtype=np.float64)
        events = which, when, stacked([event[2] for event in found], y0)
    return Run(
        times,
        table,
        steps,
        np.array(errors, dtype=float),
        pieces,
        events,
        last,
        status,
        evaluations,
    )
