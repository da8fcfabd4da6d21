"""The solution of an ODE between its steps: a polynomial for each step."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition

NESTED_TERMS = 7  # a polynomial of so many terms is DOP853's, whose factors alternate


@definition()
def on_piece(piece: Any, t: Any) -> Any:
    start, width, state, terms = piece
    x = (t - start) / width
    total = terms[-1] * x
    for k in range(len(terms) - 2, -1, -1):
        total = (total + terms[k]) * (1 - x if len(terms) == NESTED_TERMS and k % 2 else x)
    return state + width * total


@definition()
def on_pieces(pieces: Any, t: Any) -> Any:
    """`pieces` is `(edges, states, terms)`. The first and the last piece go on for ever."""
    edges, states, terms = pieces
    low, high = 0, len(states) - 1
    while low < high:
        middle = (low + high) // 2
        is_later = t > edges[middle + 1] if edges[-1] >= edges[0] else t < edges[middle + 1]
        low, high = (middle + 1, high) if is_later else (low, middle)
    width = edges[low + 1] - edges[low]
    return on_piece((edges[low], width if width else np.float64(1), states[low], terms[low]), t)


@definition()
def at_times(pieces: Any, times: Any) -> Any:
    """A row for each time."""
    found = np.empty((len(times), pieces[1].shape[1]), pieces[1].dtype)
    for k in range(len(times)):
        found[k] = on_pieces(pieces, times[k])
    return found


@definition()
def stacked(rows: Any, model: Any) -> Any:
    """A list of arrays like `model`, which may be empty, as one array."""
    whole = np.empty((len(rows), *model.shape), model.dtype)
    for k in range(len(rows)):
        whole[k] = rows[k]
    return whole
