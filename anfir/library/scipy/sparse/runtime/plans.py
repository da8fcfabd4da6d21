"""Finds the plan of each operation, from the structure of its operands.

The operands' entries are numbered from 1, in the order in which the caller joins their arrays.
A *probe* does to those numbers what the operation does to the entries. Its duplicates are kept.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from anfir.library.scipy.sparse.runtime.matrices import Operand, Real, on_data
from anfir.library.scipy.sparse.runtime.patterns import Plan, Shape, cached, stored_entries


class Dense(NamedTuple):
    array: Any
    is_differentiated: bool


class _Mask(NamedTuple):
    """The elements of a dense operand that are not known to be zero."""

    array: Any


class _Pattern(NamedTuple):
    plan: Plan
    is_array: bool


def _structure(found: Any) -> Any:
    if type(found) is Operand:
        return _Pattern(found.pattern, issubclass(found.cls, sparse.sparray))
    if type(found) is Dense:
        return _Mask(np.asarray((np.asarray(found.array) != 0) | found.is_differentiated))
    return list(map(_structure, found)) if type(found) in (list, tuple) else found


class _Numbering:
    def __init__(self) -> None:
        self.count = 0

    def _next(self, size: int) -> Any:
        self.count += size
        return np.arange(self.count - size + 1.0, self.count + 1.0)

    def of(self, found: Any) -> Any:
        if type(found) is _Pattern:
            return found.plan.filled(self._next(len(found.plan.keys)), found.is_array)
        if type(found) is _Mask:
            return self._next(found.array.size).reshape(found.array.shape) * found.array
        return list(map(self.of, found)) if type(found) is list else found


def _positions(numbers: Any) -> Any:
    return numbers.astype(np.int64) - 1


def _numbered_entries(found: Any) -> tuple[Any, Any]:
    """From a matrix, or from keys and numbers."""
    keys, numbers = found if type(found) is tuple else stored_entries(found)
    return keys[numbers != 0], _positions(numbers[numbers != 0])


def _probed(probe: Callable[..., Any], shape: Shape, operands: Any, *options: Any) -> Plan:
    numbering = _Numbering()
    keys, sources = _numbered_entries(probe(numbering.of(operands), shape, *options))
    return Plan.adding(shape, keys, sources, numbering.count)


def rearranging(probe: Callable[..., Any], shape: Shape, operands: Any, *options: Any) -> Plan:
    return cached(_probed, probe, shape, _structure(operands), *options)


def _paired(pair: Callable[..., Any], shape: Shape, operands: Any) -> Plan:
    numbering = _Numbering()
    keys, left, right = pair(*numbering.of(operands), shape)
    is_kept = (left >= 0) & (right >= 0)
    keys, factors = keys[is_kept], np.concatenate((left[is_kept], right[is_kept]))
    plan = Plan.placing(np.arange(len(factors)), factors, len(factors), numbering.count)
    plan.then = Plan.adding(shape, keys, np.arange(len(keys)), len(keys))
    return plan


def pairing(pair: Callable[..., Any], shape: Shape, operands: Any) -> Plan:
    """Gives the left factor of each term, and then the right ones. The next plan adds the terms."""
    return cached(_paired, pair, shape, _structure(operands))


def next_plan(plan: Plan) -> Plan | None:
    return plan.then


def _spread(pattern: Plan) -> Plan:
    count = len(pattern.keys)
    return Plan.placing(pattern.keys, np.arange(count), math.prod(pattern.shape), count)


def spreading(pattern: Plan) -> Plan:
    """From the entries to all the elements."""
    return cached(_spread, pattern)


def at_keys(shape: Shape, keys: Any) -> Plan:
    return cached(_at_keys, shape, keys)


def _at_keys(shape: Shape, keys: Any) -> Plan:
    return Plan.adding(shape, keys, np.arange(len(keys)), len(keys))


def keys_of(pattern: Plan) -> Any:
    return pattern.keys


# What SciPy stores


def triplet_values(real: Real) -> Any:
    return stored_entries(real.matrix)[1]


def from_triplets(real: Real) -> Plan:
    """From `triplet_values` to the entries."""
    return at_keys(real.matrix.shape, stored_entries(real.matrix)[0])


def from_data(real: Real, shape: Shape) -> Plan:
    """From `data`, which has this shape, to the entries."""
    count = math.prod(shape)
    numbered = on_data(real.matrix, np.arange(1.0, count + 1).reshape(shape))
    return cached(Plan.adding, numbered.shape, *_numbered_entries(numbered), count)


def to_data(real: Real, pattern: Plan) -> Plan:
    """From the entries to `data`. The next plan adds those that have no one element there."""
    return cached(_to_data, pattern, stored_entries(real.matrix)[0])


def _to_data(pattern: Plan, keys: Any) -> Plan:
    sources, count = pattern.find(keys), len(pattern.keys)
    targets = np.flatnonzero(sources >= 0)
    plan = Plan.placing(targets, sources[targets], len(keys), count)
    lost = np.flatnonzero(np.bincount(sources[targets], minlength=count) != 1)
    plan.then = Plan.placing(np.zeros_like(lost), lost, 1, count)
    return plan


def stored_values(real: Real, pattern: Plan) -> Any:
    """SciPy's own values of the entries, which may be rounded otherwise than the twin's."""
    keys, values = stored_entries(real.matrix.tocsr())
    result = np.zeros(len(pattern.keys) + 1, values.dtype)
    np.add.at(result, pattern.find(keys), values)
    return result[:-1]


# Probes. Each takes the numbered operands, the result's shape and the options of its operation.


def unchanged(matrix: Any, shape: Shape) -> Any:
    return matrix


def transposed(matrix: Any, shape: Shape) -> Any:
    return matrix.T


def reshaped(matrix: Any, shape: Shape, order: str) -> Any:
    return matrix.reshape(shape, order=order)


def selected(matrix: Any, shape: Shape, key: Any) -> Any:
    return matrix[key]


def diagonal(matrix: Any, shape: Shape, offset: int) -> Any:
    return matrix.diagonal(offset)


def trace(matrix: Any, shape: Shape, offset: int) -> Any:
    numbers = matrix.diagonal(offset)
    return np.zeros(len(numbers), np.int64), numbers


def summed(matrix: Any, shape: Shape, axis: int | None) -> Any:
    keys, numbers = stored_entries(matrix)
    if axis is None or matrix.ndim == 1:
        return np.zeros_like(keys), numbers
    return np.divmod(keys, max(matrix.shape[1], 1))[1 - axis % 2], numbers


def added(terms: Any, shape: Shape) -> Any:
    each = (stored_entries(x if sparse.issparse(x) else np.broadcast_to(x, shape)) for x in terms)
    return tuple(map(np.concatenate, zip(*each, strict=True)))


def kronecker_sum(operands: Any, shape: Shape) -> Any:
    a, b = map(sparse.coo_array, operands)
    first, second = (sparse.eye_array(x.shape[0]) for x in (b, a))
    return added([sparse.kron(first, a, "coo"), sparse.kron(b, second, "coo")], shape)


def scattered(numbers: Any, shape: Shape, coordinates: Any) -> Any:
    rows, columns = (np.asarray(x, np.int64) for x in coordinates)
    return rows * shape[1] + columns, numbers


def on_diagonals(diagonals: Any, shape: Shape, offsets: Any) -> Any:
    return sparse.diags_array(diagonals, offsets=offsets, shape=shape)


def by_function(operands: Any, shape: Shape, function: Callable[..., Any], *options: Any) -> Any:
    return function(operands, *options)


def _overwritten(matrix: Any, keys: Any, numbers: Any) -> Any:
    """Of equal keys, the last counts."""
    old_keys, old_numbers = stored_entries(matrix)
    every = np.concatenate((old_keys, keys))[::-1]
    distinct, last = np.unique(every, return_index=True)
    return distinct, np.concatenate((old_numbers, numbers))[::-1][last]


def assigned(operands: Any, shape: Shape, key: Any) -> Any:
    matrix, new = operands
    each = [np.broadcast_to(x, shape)[key] for x in np.indices(shape, sparse=True)]
    keys = np.asarray(np.ravel_multi_index(each, shape))
    new = new.toarray() if sparse.issparse(new) else np.asarray(new)
    if new.size != keys.size:
        # SciPy keeps an axis for an integer index, and so stretches a column along it.
        new = np.broadcast_to(new.reshape(new.shape[max(new.ndim - keys.ndim, 0) :]), keys.shape)
    return _overwritten(matrix, keys.ravel(), new.ravel())


def with_diagonal(operands: Any, shape: Shape, offset: int) -> Any:
    matrix, new = operands
    row, column = max(-offset, 0), max(offset, 0)
    length = min(shape[0] - row, shape[1] - column, *np.shape(new))
    steps = np.arange(length)
    keys = (row + steps) * shape[1] + column + steps
    return _overwritten(matrix, keys, new[:length] if np.ndim(new) else np.full(length, new))


def without_diagonal(matrix: Any, shape: Shape) -> Any:
    keys, numbers = stored_entries(matrix)
    return keys, numbers * (keys % (shape[1] + 1) != 0)


# Pairs. Each gives, for every term, its key and the positions of its factors, or -1 for a zero.


def _coordinates(matrix: Any) -> tuple[Any, Any, Any]:
    keys, positions = _numbered_entries(matrix)
    return *np.divmod(keys, max(matrix.shape[-1], 1)), positions


def matrix_product(a: Any, b: Any, shape: Shape) -> Any:
    rows, inner, left = _coordinates(a)
    starts, counts = b.indptr[inner], np.diff(b.indptr)[inner]
    within = np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
    keys = np.repeat(rows, counts) * shape[1] + b.indices[within]
    return keys, np.repeat(left, counts), _positions(b.data[within])


def kronecker_product(a: Any, b: Any, shape: Shape) -> Any:
    (rows, columns, left), (inner_rows, inner_columns, right) = _coordinates(a), _coordinates(b)
    height, width = (1, *b.shape)[-2:]
    corners = rows * height * shape[-1] + columns * width
    keys = np.add.outer(corners, inner_rows * shape[-1] + inner_columns)
    return keys.ravel(), np.repeat(left, len(right)), np.tile(right, len(left))


def elementwise_product(a: Any, b: Any, shape: Shape) -> Any:
    if a.shape != shape and sparse.issparse(b) and b.shape == shape:
        return elementwise_product(b, a, shape)
    keys, left = _numbered_entries(a if a.shape == shape else np.broadcast_to(a.toarray(), shape))
    if sparse.issparse(b) and b.shape == shape:
        others, right = _numbered_entries(b)
        return keys, left, np.append(right, -1)[Plan(shape, others).find(keys)]
    stretched = np.broadcast_to(b.toarray() if sparse.issparse(b) else b, shape)
    return keys, left, _positions(stretched[np.unravel_index(keys, shape)])
