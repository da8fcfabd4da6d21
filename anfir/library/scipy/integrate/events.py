"""The events of `solve_ivp`: finding them in a step, and the derivatives of their times."""

from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.scipy.integrate.pieces import on_piece, on_pieces
from anfir.library.scipy.optimize.brent import bracketed_root
from anfir.library.scipy.optimize.implicit import separate_roots

_TOLERANCE = 4 * float(np.finfo(float).eps)


@definition()
def _most_times(event: Any) -> float:
    terminal = getattr(event, "terminal", None)
    if terminal is None or terminal == 0:
        return np.inf
    if int(terminal) != terminal or terminal < 0:
        raise ValueError("the `terminal` attribute of an event must be a bool or a positive int")
    return float(terminal)


@definition()
def watch(events: Any, args: Any) -> Any:
    """`(level, directions, limits)`, where `level(k, t, y)` is the value of event `k`."""

    def level(k: int, t: Any, y: Any) -> float:
        return float(np.asarray(events[k](t, y, *args)).item())

    directions = np.array([float(getattr(event, "direction", 0)) for event in events])
    return level, directions, np.array([_most_times(event) for event in events])


@definition()
def levels_at(watched: Any, t: Any, y: Any) -> Any:
    levels = np.empty(len(watched[1]))
    for k in range(len(levels)):
        levels[k] = watched[0](k, t, y)
    return levels


@definition()
def have_crossed(watched: Any, before: Any, after: Any) -> Any:
    rises, falls = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
    return (rises & (watched[1] >= 0)) | (falls & (watched[1] <= 0))


@definition()
def locate(watched: Any, crossed: Any, counts: Any, piece: Any, later: Any, found: Any) -> Any:
    """Add a step's events to `found`, as `(event, time, state)`. Gives whether one ends the run."""
    level, _, limits = watched
    t, times = piece[0], np.zeros(len(crossed))
    for k in range(len(crossed)):
        if crossed[k]:
            counts[k] += 1
            problem = lambda x, k=k: level(k, x, on_piece(piece, x)), t, later
            times[k], has_converged = bracketed_root(*problem, _TOLERANCE, _TOLERANCE, 100)
            if not has_converged:
                raise RuntimeError("the time of an event has not converged")
    waiting = crossed.copy()
    while waiting.any():
        first = int(np.argmin(np.where(waiting, np.abs(times - t), np.inf)))
        waiting[first], time = False, stop_gradient(times[first])
        found.append((first, time, on_piece(piece, time)))
        if counts[first] >= limits[first]:
            return True
    return False


@definition()
def moving_times(level: Any, pieces: Any, which: Any, times: Any) -> Any:
    """The times of the events `which`, with the derivatives that follow from the twin `pieces`."""
    moving = np.empty(len(times))
    for k in range(len(times)):
        event = which[k]
        moving[k] = separate_roots(
            lambda t, event=event: level(event, t, on_pieces(pieces, t)), times[k], np.inf
        )
    return moving
