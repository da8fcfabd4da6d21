"""`choice` and `permutation`. They draw positions, so the data and its gradient stay native."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.library.abstract.control import branch
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import (
    NONE,
    TRUE,
    Array,
    Growing,
    Known,
    Number,
    Record,
    Value,
    python_type,
)
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.creation import given_sizes
from anfir.library.numpy.draws import Named, Sampler, is_single, sample, scratch


def chosen(sampler: Sampler, args: Sequence[Value], kwargs: Named) -> Value | None:
    """None for a call that is left to NumPy as it is."""
    named = sampler.bind(args, kwargs) if sampler.name in ("choice", "permutation") else None
    if not named or named.get("axis", Known(0)) != Known(0):
        return None
    population, size = named.pop(next(iter(named))), named.get("size", NONE)
    if is_single(population) and python_type(population) in (int, np.int64):
        return _weighted(sampler, population, named)
    is_rows = isinstance(population, Growing) and is_single(
        current.stage.facts.item_kind(population.site)
    )
    data = population if is_rows else _vector(population)
    if data is None or (isinstance(size, Record) and not size.items):  # `()` gives a 0-d array
        return None
    count = call(len, data)
    if (positions := _weighted(sampler, count, named)) is None:
        is_one = size == NONE and sampler.name == "choice"
        like = 0 if is_one else np.zeros([1] * (1 if size == NONE else len(given_sizes(size))), int)
        positions = sample(sampler, [count], named, like)
    if is_rows and not isinstance(positions, Array):  # without copying the list
        return Number(number_node(call(operator.getitem, data, positions)), python=False)
    return call(operator.getitem, arrays.as_array(data), positions)


def _vector(value: Value) -> Array | None:
    is_sequence = isinstance(value, Record) and value.form in (tuple, list)
    if isinstance(value, Record) and is_sequence and all(map(is_single, value.items)):
        return arrays.as_array(value)
    return value if isinstance(value, Array) and value.ndim == 1 else None


def _weighted(sampler: Sampler, count: Value, named: Named) -> Value | None:
    """One position, by the probabilities `p`."""
    is_one = named.get("size") == NONE and named["replace"] == TRUE
    p = _vector(named["p"]) if is_one and _inverts_sums(sampler.kind) else None
    if p is None or p.dtype != np.float64:
        return None
    branch(
        number_node(call(_are_probabilities, count, p)),
        lambda: NONE,
        lambda: python_call(_rehearse, [sampler.kind, count, p], like=None),
    )
    return call(_position_of, sample(sampler.sibling("random"), [], {}, like=0.0), p)


def _rehearse(kind: type, count: int, p: Any) -> None:
    scratch(kind).choice(count, p=p)


@definition()
def _are_probabilities(count: int, p: Any) -> Any:
    """Stricter than NumPy, which is asked about the rest."""
    total, are_signs_right = 0.0, True
    for x in p:
        total += float(x)
        are_signs_right &= bool(x >= 0)
    return len(p) == count and are_signs_right and abs(total - 1) < 1e-9


@definition()
def _position_of(uniform: float, p: Any) -> int:
    total = below = 0.0
    for x in p:
        total += float(x)
    for k in range(len(p) - 1):
        below += float(p[k])
        if below / total > uniform:
            return k
    return len(p) - 1


@functools.cache
def _inverts_sums(kind: type) -> bool:
    """Whether this release of NumPy chooses as `_position_of` does."""
    ours, theirs, p = kind(np.random.PCG64(0)), kind(np.random.PCG64(0)), [0.3, 0.0, 0.5, 0.2]
    return all(_position_of(ours.random(), p) == theirs.choice(4, p=p) for _ in range(32))
