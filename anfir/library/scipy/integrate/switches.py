"""Where the right-hand side of an ODE jumps, as in `if t < dose_end` or `if level > brim`.

If the time of a switch depends on a parameter, the solution moves by the jump times the delay. No
step with a constant size shows that. So each switch is located, gets a tiny step of its own, and
is crossed at a time that moves.
"""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import aside, decisions, gradient_of, held
from anfir.library.emit.slopes import derivative_order, differentiated_as
from anfir.library.scipy.integrate.pieces import on_pieces

NO_SWITCH = -1
_HALVINGS = 32
_MOST_IN_A_STEP = 10_000


@definition()
def _first_difference(before: Any, after: Any) -> int:
    for k in range(min(len(before), len(after))):
        if before[k, 0] < after[k, 0] or before[k, 0] > after[k, 0]:
            return k
    return NO_SWITCH


@definition()
def with_switches(f: Any, pieces: Any) -> Any:
    """The edges, with two more around each switch, and for each step the decision that changes."""
    edges = pieces[0]

    def taken_at(t: Any) -> Any:
        return decisions(f, t, on_pieces(pieces, t))

    grid, which, before = [edges[0]], [NO_SWITCH], taken_at(edges[0])
    for end in edges[1:]:
        last, left = taken_at(end), grid[-1]
        for _ in range(_MOST_IN_A_STEP):
            if _first_difference(before, last) == NO_SWITCH:
                break
            right, after = end, last
            for _ in range(_HALVINGS):
                taken = taken_at(middle := (left + right) / 2)
                if _first_difference(before, taken) == NO_SWITCH:
                    left = middle
                else:
                    right, after = middle, taken
            if left != edges[0] and right != edges[-1]:  # at the ends it changes no output
                if left != grid[-1]:
                    grid.append(left)
                    which.append(NO_SWITCH)
                grid.append(right)
                which.append(_first_difference(before, after))
            left, before = right, after
        if grid[-1] != end or len(grid) == 1:
            grid.append(end)
            which.append(NO_SWITCH)
        before = last
    return np.array(grid), np.array(which[1:])


@definition()
def _moved(f: Any, t: Any, y: Any, delay: Any) -> Any:
    """By the midpoint rule. The value of `delay` is 0, so `f` stays on its side of the switch."""
    slope = f(t, y.copy())
    if derivative_order() > 1:
        slope = f(t + delay / 2, y + delay / 2 * slope)
    return y + delay * slope


@definition()
def _delay_per_level(f: Any, level: Any, sides: Any, length: Any) -> Any:
    """NaN where the solution jumps but does not pass: it grazes the switch, or slides along it."""
    (t, y), (later, following) = sides
    before, after = f(t, y.copy()), f(later, following.copy())

    def rate(slope: Any) -> Any:
        return gradient_of(lambda delay: level(t + delay, y + delay * slope))(np.float64(0))

    arriving, leaving = rate(before), rate(after)
    if arriving != 0 and arriving * leaving >= 0:
        return -1 / arriving
    noise = 1e-6 * (np.abs(before) + np.abs(after)) + 1e-9 * np.max(np.abs(y)) / abs(length)
    return np.float64(0 if np.all(np.abs(after - before) <= noise) else np.nan)


@definition()
def across(f: Any, which: int, span: Any, pieces: Any, state: Any) -> Any:
    """`state`, with what it gains as the switch in `span` moves. `pieces` have located it."""
    (t, later), edges = span, pieces[0]
    sides = (t, on_pieces(pieces, t)), (later, on_pieces(pieces, later))

    def level(time: Any, y: Any) -> Any:
        return decisions(f, time, y)[which, 1]

    factor = held(_delay_per_level, f, level, sides, edges[-1] - edges[0])
    start = y = differentiated_as(sides[0][1], state)
    delay = np.float64(0)
    for _ in range(derivative_order()):
        delay = differentiated_as(np.float64(0), delay + factor * level(t + delay, y))
        y = differentiated_as(sides[0][1], aside(_moved, f, t, start, delay))
    y = aside(_moved, f, later + delay, differentiated_as(sides[1][1], y), -delay)
    return differentiated_as(state, y * (np.nan if derivative_order() > 2 else 1.0))
