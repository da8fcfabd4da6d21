"""Where a matrix has entries, the linear maps between arrays of entries, and a cache of both."""

import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from anfir.calling.replay.profile import Private

Shape: TypeAlias = tuple[int, ...]
_CACHE_BYTES = 128 << 20
_OBJECT_BYTES = 4096  # roughly what a plan takes beside its arrays
_FEW_ENTRIES = 2000  # up to here, NumPy is done with a product before SciPy has made the matrix


def times_dense(matrix: Any, x: Any) -> Any:
    """`matrix @ x`. For a vector, the operator's checks take longer than a small product."""
    is_direct = x.ndim == 1 and hasattr(matrix, "_matmul_vector")
    return matrix._matmul_vector(x) if is_direct else matrix @ x


class Plan(Private):
    """A pattern, and the map that gives its entries from those of an operation's operands.

    keys: the flat positions of the entries, in rising order.
    """

    def __init__(self, shape: Shape, keys: Any, mapping: Any = None) -> None:
        self.shape, self.keys, self._mapping = shape, keys, mapping
        self.then: Plan | None = None  # for an operation that takes two plans

    @classmethod
    def adding(cls, shape: Shape, keys: Any, sources: Any, count: int) -> "Plan":
        """Of `count` given entries, each of `sources` is added at its key."""
        distinct, targets = np.unique(keys, return_inverse=True)
        return cls(shape, distinct, _ones_at(targets, sources, (len(distinct), count)))

    @classmethod
    def placing(cls, targets: Any, sources: Any, size: int, count: int) -> "Plan":
        """A map to a plain vector, which has no pattern."""
        return cls((size,), np.zeros(0, np.int64), _ones_at(targets, sources, (size, count)))

    @property
    def nbytes(self) -> int:
        own = 32 * (len(self.keys) + (0 if self._mapping is None else self._mapping.nnz))
        return _OBJECT_BYTES + own + (self.then.nbytes if self.then else 0)

    def apply(self, x: Any, is_transposed: bool) -> Any:
        return times_dense(self._transposed if is_transposed else self._mapping, x)

    @functools.cached_property
    def _transposed(self) -> Any:
        return self._mapping.T

    @functools.cached_property
    def coordinates(self) -> tuple[Any, Any]:
        """A vector counts as one row."""
        return np.divmod(self.keys, max(self.shape[-1], 1))

    @functools.cached_property
    def _compressed(self) -> tuple[Any, Any]:
        rows, columns = self.coordinates
        dtype = np.int32 if max(len(rows), *self.shape) < 2**31 else np.int64
        starts = np.searchsorted(rows, np.arange(math.prod(self.shape[:-1]) + 1))
        return columns.astype(dtype), starts.astype(dtype)

    def filled(self, entries: Any, is_array: bool = True) -> Any:
        cls = sparse.csr_array if is_array else sparse.csr_matrix
        return cls((entries, *self._compressed), shape=self.shape)

    def times(self, entries: Any, x: Any, is_transposed: bool) -> Any:
        if x.ndim == 1 and x.dtype.kind == "f" and len(entries) <= _FEW_ENTRIES:
            targets, sources = self.coordinates[:: -1 if is_transposed else 1]
            return np.bincount(targets, entries * x[sources], self.shape[int(is_transposed)])
        matrix = self.filled(entries)
        return times_dense(matrix.T if is_transposed else matrix, x)

    def outer(self, left: Any, right: Any) -> Any:
        rows, columns = self.coordinates
        left, right = left.take(rows, 0), right.take(columns, 0)
        return left * right if left.ndim == 1 else np.einsum("ij,ij->i", left, right)

    def find(self, keys: Any) -> Any:
        """The position of each key among the entries, or -1."""
        positions = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[positions] == keys, positions, -1)


def _ones_at(rows: Any, columns: Any, shape: Shape) -> Any:
    dtype = np.int32 if max(shape) < 2**31 else np.int64
    return sparse.coo_matrix(
        (np.ones(len(rows)), (rows.astype(dtype), columns.astype(dtype))), shape
    )


def stored_entries(matrix: Any) -> tuple[Any, Any]:
    """The flat positions and the values, with any duplicates, of a sparse or a dense matrix."""
    if not sparse.issparse(matrix):
        values = np.asarray(matrix).ravel()
        return (keys := np.flatnonzero(values)), values[keys]
    triplets = matrix.tocoo()
    return triplets.row.astype(np.int64) * matrix.shape[-1] + triplets.col, triplets.data


class _Cache:
    """Drops what has been used least recently."""

    def __init__(self) -> None:
        self._plans: OrderedDict[Hashable, tuple[Plan, int]] = OrderedDict()
        self._size, self._lock = 0, threading.Lock()

    def get(self, make: Callable[..., Plan], args: tuple[Any, ...]) -> Plan:
        sizes: list[int] = []
        key = make, _key_of(args, sizes)
        with self._lock:
            if found := self._plans.get(key):
                self._plans.move_to_end(key)
                return found[0]
        plan = make(*args)
        with self._lock:
            if key not in self._plans:
                self._plans[key] = plan, (size := plan.nbytes + sum(sizes))
                self._size += size
            while self._size > _CACHE_BYTES:
                self._size -= self._plans.popitem(last=False)[1][1]
        return plan


class _Contents:
    """An array as a key. Its hash reads only a sample, since comparing is faster than hashing."""

    def __init__(self, array: Any) -> None:
        self._parts = array.shape, array.dtype, array.tobytes()
        self._hash = hash((array.shape, array.flat[:: array.size // 256 + 1].tobytes()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Contents) and self._parts == other._parts


def _key_of(found: Any, sizes: list[int]) -> object:
    """`sizes` gets the bytes that the key keeps alive."""
    if isinstance(found, np.ndarray | Plan):
        sizes.append(found.nbytes)
        return _Contents(found) if isinstance(found, np.ndarray) else found
    if isinstance(found, list | tuple):
        return type(found), *(_key_of(item, sizes) for item in found)
    return (
        (slice, found.start, found.stop, found.step)
        if type(found) is slice
        else (type(found), found)
    )


_CACHE = _Cache()


def cached(make: Callable[..., Plan], *structure: Any) -> Plan:
    """An optimiser's calls differ only in their numbers, and so can share plans."""
    return _CACHE.get(make, structure)
