"""The twin of an ODE's solution: the same steps again, with their sizes held constant.

See Note [Solvers]. A twin is a polynomial for each step, so it gives the derivatives of the output
at any time, and those of the times of events. Only its first edge moves, with the initial time.

A solver sizes its steps for the solution, and not for the derivatives. Where the solution is at
rest or a low polynomial, its steps say nothing, so the twin cuts them up.
"""

import math
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import aside, checkpointed, decisions, held, jacobian_of
from anfir.library.emit.slopes import derivative_order, differentiated_as
from anfir.library.scipy.integrate import tableaus
from anfir.library.scipy.integrate.pieces import at_times
from anfir.library.scipy.integrate.stepping import end_stage, run_stages
from anfir.library.scipy.integrate.switches import NO_SWITCH, across, with_switches

IDLE_ERROR = 1e-8  # of a step whose size the tolerance has not limited
LEAST_STEPS = 256  # over the whole span, at that error
_MOST_CUTS = 100_000
_MOST_WITHOUT_LAPACK = 24  # rows of a matrix


@definition()
def _fastest_rate(f: Any, t: Any, y: Any) -> Any:
    """An estimate of the Jacobian's largest eigenvalue, by power iteration on differences."""
    size = 1e-7 * (1 + np.max(np.abs(y)))
    base, shift = np.zeros_like(y), np.zeros_like(y)
    before = growth = np.float64(0)
    for k in range(5):
        change = f(t, y + shift) - base
        if k == 0:
            base, shift = change, size * (1 + np.arange(len(y)) / len(y)).astype(y.dtype)
        elif (length := np.max(np.abs(change))) > 0:
            before, growth = growth, length / np.max(np.abs(shift))
            shift = change * (size / length)
    return np.sqrt(before * growth)  # an oscillator's growth alternates


@definition()
def cut_up(f: Any, y: Any, edges: Any, errors: Any) -> Any:
    """The edges, with more of them inside each idle step."""
    widest, grid = abs(edges[-1] - edges[0]) / LEAST_STEPS, [edges[0]]
    is_at_rest = len(errors) > 0 and bool(np.all(errors < IDLE_ERROR))
    if is_at_rest and (rate := _fastest_rate(f, edges[0], y)) > 0:
        widest = max(min(widest, 0.1 / rate), widest * LEAST_STEPS / _MOST_CUTS)
    for k in range(len(errors)):
        width = edges[k + 1] - edges[k]
        count = math.ceil(abs(width) / widest) if errors[k] < IDLE_ERROR and width else 1
        for part in range(1, count):
            grid.append(edges[k] + width * part / count)
        grid.append(edges[k + 1])
    return np.array(grid)


@definition()
def _from(start: Any, grid: Any) -> Any:
    edges = grid.copy()
    edges[0] = start
    return edges


@definition()
def _after_step(f: Any, switches: Any, k: int, y: Any) -> Any:
    """`switches` is None, or the results of `with_switches` and the pieces that it was given."""
    if switches is None:
        return y
    grid, which, pieces = switches
    return y if which[k] == NO_SWITCH else across(f, which[k], (grid[k], grid[k + 1]), pieces, y)


@definition()
def _explicit_pieces(f: Any, method: Any, edges: Any, y0: Any, switches: Any = None) -> Any:
    count, rows, y = len(edges) - 1, len(method[0]), y0.copy()
    states = np.empty((count, len(y)), y.dtype)
    terms = np.empty((count, len(method[3]), len(y)), y.dtype)
    for k in range(count):
        t, h, slopes, following = (
            edges[k],
            edges[k + 1] - edges[k],
            np.zeros((rows, len(y)), y.dtype),
            y,
        )
        for s in range(rows):
            state, _ = run_stages(f, method, t, y, h, slopes, range(s, s + 1))
            if s == end_stage(method):
                following = state
        states[k], terms[k], y = y, method[3] @ slopes, _after_step(f, switches, k, following)
    return edges, states, terms


@definition()
def explicit_twin(f: Any, method: Any, start: Any, y0: Any, edges: Any, errors: Any) -> Any:
    grid = held(cut_up, f, y0, edges, errors)
    switches = None
    if decisions(f, edges[0], y0) is not None:
        pieces = held(_explicit_pieces, f, method, grid, y0)
        switches = *held(with_switches, f, pieces), pieces
        grid = switches[0]
    return aside(_explicit_pieces, f, method, _from(start, grid), y0, switches)


@definition()
def _newton_matrix(f: Any, times: Any, stages: Any, weights: Any) -> Any:
    count, size = stages.shape
    matrix = np.eye(count * size)
    for j in range(count):
        jacobian = jacobian_of(lambda y, t=times[j]: f(t, y.copy()))(stages[j])
        for i in range(count):
            matrix[i * size : (i + 1) * size, j * size : (j + 1) * size] -= weights[i, j] * jacobian
    return _small_inverse(matrix) if len(matrix) <= _MOST_WITHOUT_LAPACK else np.linalg.inv(matrix)


@definition()
def _small_inverse(matrix: Any) -> Any:
    """By Gauss-Jordan elimination with row pivoting, in less time than it takes to call NumPy."""
    size = len(matrix)
    both = np.zeros((size, 2 * size))
    both[:, :size], both[:, size:] = matrix, np.eye(size)
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            best = i if abs(both[i, k]) > abs(both[best, k]) else best
        pivot = both[best] / both[best, k]
        both[best] = both[k]
        for i in range(size):
            both[i] -= both[i, k] * pivot
        both[k] = pivot
    return both[:, size:].copy()


@definition()
def _implicit_step(f: Any, t: Any, h: Any, y: Any, known: Any) -> Any:
    """The stages of a Radau step, whose values are `known`, with their derivatives."""
    nodes, weights, _ = tableaus.RADAU
    times, stages = t + h * nodes, known
    inverse = held(_newton_matrix, f, times, known, h * weights)
    for _ in range(derivative_order()):
        slopes = np.empty(known.shape)
        for j in range(len(nodes)):
            slopes[j] = f(times[j], stages[j].copy())
        residuals = stages - y - h * (weights @ slopes)
        stages = differentiated_as(
            known, stages - (inverse @ residuals.ravel()).reshape(known.shape)
        )
    return stages


@definition()
def _implicit_pieces(f: Any, edges: Any, y0: Any, known: Any, switches: Any = None) -> Any:
    count, y = len(edges) - 1, y0.copy()
    states, terms = np.empty((count, len(y))), np.empty((count, 3, len(y)))
    for k in range(count):
        t, h = edges[k], edges[k + 1] - edges[k]
        # Only the backward pass needs a step's matrix, which is too large to keep.
        stages = checkpointed(_implicit_step)(f, t, h, y, known[k, :, : len(y)].copy())
        states[k], terms[k] = y, tableaus.RADAU[2] @ (stages - y) / h
        y = _after_step(f, switches, k, stages[-1].copy())
    return edges, states, terms


@definition()
def implicit_twin(f: Any, start: Any, y0: Any, grid: Any, known: Any) -> Any:
    """For a stiff problem. `known` has SciPy's solution at the Radau nodes of each step."""
    switches = None
    if decisions(f, grid[0], y0) is not None:
        pieces = held(_implicit_pieces, f, grid, y0, known)
        switches = *held(with_switches, f, pieces), pieces
        grid = switches[0]
        times = grid[:-1, None] + np.diff(grid)[:, None] * tableaus.RADAU[0]
        known = stop_gradient(at_times(pieces, times.ravel()).reshape(len(times), 3, len(y0)))
    return aside(_implicit_pieces, f, _from(start, grid), y0, known, switches)
