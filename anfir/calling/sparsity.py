"""Finds a sparse Jacobian from products of it with vectors.

Note [Sparse Jacobians]
-----------------------
Columns that share no row get one *colour*. The product with the sum of their unit vectors holds
all their entries side by side, so a Jacobian costs a forward product for each colour. A few long
rows would need a colour for every column, so those come from reverse products instead.

The pattern is found from products too. The columns start as one group. Each round splits every
group in eight and sees which parts each row depends on, with the groups coloured as columns are.

A pattern holds only for the branches and indices of one call. So each call also takes the product
with a random vector, and compares it with what the entries give. If they differ by more than
rounding, the pattern is found again, and joined with the old one.

The code here is a generator, which yields `(is_forward, seeds)` and is sent their products.
"""

import importlib
import itertools
from collections.abc import Generator
from typing import Any, TypeVar

import numpy as np

BLOCK = 32  # products taken at once: enough for matrix products, and a bound on memory
_PARTS = 8
_MOST_GROWTH = 4  # of a joined pattern over the new one, as when the indices differ in each call
T = TypeVar("T")
Array = Any
Asking = Generator[tuple[bool, Array], Array, T]


def _sparse() -> Any:
    return importlib.import_module("scipy.sparse")


def _pattern(rows: Array, columns: Array, shape: tuple[int, int]) -> Array:
    return _sparse().csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def _colours(pattern: Array) -> Array:
    """For each column, the first colour that none of its rows has yet."""
    by_column, taken = pattern.tocsc(), [0] * pattern.shape[0]  # a bit for each colour
    members, colours = by_column.indices.tolist(), []
    for start, end in itertools.pairwise(by_column.indptr.tolist()):
        used = 0
        for row in members[start:end]:
            used |= taken[row]
        free = ~used & (used + 1)
        for row in members[start:end]:
            taken[row] |= free
        colours.append(free.bit_length() - 1)
    return np.array(colours, np.intp)


def _weights(count: int) -> Array:
    """Unequal, so that entries do not cancel."""
    return np.random.default_rng(count).uniform(1, 2, count).astype(np.float32).astype(float)


def _seeds(numbers: Array, places: Array, weights: Array, size: int) -> list[Array]:
    """Vector `numbers[k]` has `weights[k]` at `places[k]`. They come in blocks."""
    shape = numbers.max(initial=-1) + 1, size
    whole = _sparse().csr_array((weights, (numbers, places)), shape=shape)
    return [whole[k : k + BLOCK] for k in range(0, shape[0], BLOCK)]


def _long_rows(pattern: Array, growth: int) -> Array:
    """Those that are cheaper in reverse. `growth` is how much longer a row may turn out to be."""
    lengths = np.diff(pattern.indptr)
    order = np.argsort(-lengths, kind="stable")
    costs = 4 * np.arange(len(order) + 1) + growth * np.append(lengths[order], 0)
    return order[: np.argmin(costs) if costs[0] > BLOCK * growth else 0]


def _search(
    is_forward: bool, places: Array, shape: tuple[int, int], may_leave: bool
) -> Asking[Any]:
    """The pattern in these columns, and the long rows that it leaves out. Reverse transposes it."""
    height, width = shape
    rows, groups, span = np.arange(height), np.zeros(height, np.intp), _PARTS
    while span < len(places):
        span *= _PARTS
    weights, left = _weights(len(places)), [np.empty(0, np.intp)]
    while span > 1 and len(rows):
        pattern = _pattern(rows, groups, (height, -(-len(places) // span)))
        if may_leave and len(long := _long_rows(pattern, _PARTS)):
            left.append(long)
            rows, groups = (x[~np.isin(rows, long)] for x in (rows, groups))
            continue
        colours, span = _colours(pattern), span // _PARTS
        parts = np.arange(len(places)) // span
        numbers = colours[parts // _PARTS] * _PARTS + parts % _PARTS
        depends = np.zeros(((colours.max() + 1) * _PARTS, height), bool)
        for k, block in enumerate(_seeds(numbers, places, weights, width)):
            products = yield is_forward, block.toarray()
            depends[k * BLOCK :][: len(products)] = products != 0
        tried = colours[groups, None] * _PARTS + np.arange(_PARTS)
        entry, part = np.nonzero(depends[tried, rows[:, None]])
        rows, groups = rows[entry], groups[entry] * _PARTS + part
        rows, groups = rows[groups <= parts[-1]], groups[groups <= parts[-1]]
    return rows, places[groups], np.concatenate(left)


def _find(shape: tuple[int, int], has_reverse: bool) -> Asking[Array]:
    rows, columns, long = yield from _search(True, np.arange(shape[1]), shape, has_reverse)
    if len(long):
        more_columns, more_rows, _ = yield from _search(False, long, (shape[1], shape[0]), False)
        rows, columns = np.r_[rows, more_rows], np.r_[columns, more_columns]
    return _pattern(rows, columns, shape)


class _Plan:
    """The products that give the entries of one pattern, and where each entry is in them."""

    def __init__(self, pattern: Array, has_reverse: bool) -> None:
        self.pattern, (height, width) = pattern, pattern.shape
        rows, columns = pattern.nonzero()
        is_long = np.isin(rows, _long_rows(pattern, 1) if has_reverse else [])
        colours = _colours(_pattern(rows[~is_long], columns[~is_long], (height, width)))
        self.probe, everywhere = _weights(width), np.arange(width)
        numbers, weights = np.r_[colours + 1, 0 * everywhere], np.r_[np.ones(width), self.probe]
        blocks = _seeds(numbers, np.r_[everywhere, everywhere], weights, width)
        self.requests = [(True, block.toarray()) for block in blocks]
        self.positions = (colours[columns] + 1) * height + rows
        if is_long.any():
            long, start = np.unique(rows[is_long]), (colours.max() + 2) * height
            colours = _colours(_pattern(columns[is_long], rows[is_long], (width, height)))
            blocks = _seeds(colours[long], long, np.ones(len(long)), height)
            self.requests += [(False, block.toarray()) for block in blocks]
            self.positions[is_long] = (start + colours[rows] * width + columns)[is_long]

    def entries(self) -> Asking[tuple[Array, bool]]:
        """The matrix, and whether it accounts for the product with the probe."""
        parts = []
        for request in self.requests:
            parts.append((yield request).ravel())
        products, pattern = np.concatenate(parts) if parts[1:] else parts[0], self.pattern
        structure = pattern.indices.copy(), pattern.indptr.copy()
        matrix = _sparse().csr_array((products.take(self.positions), *structure), pattern.shape)
        probed, rounding = products[: pattern.shape[0]], 64 * np.finfo(products.dtype).eps
        with np.errstate(all="ignore"):
            gap = np.abs(matrix @ self.probe - probed)
            if len(rows := np.flatnonzero(~(gap <= rounding * np.abs(probed)))):
                sizes = abs(matrix[rows]) @ self.probe  # terms may have cancelled
                return matrix, bool(((gap[rows] <= rounding * sizes) | ~np.isfinite(sizes)).all())
        return matrix, True


class SparseJacobian:
    """One call of the transform in a program. It keeps the plan from one run to the next."""

    _plan: _Plan | None = None

    def __repr__(self) -> str:
        return "sparse_jacobian"

    def __call__(self, height: int, width: int, has_reverse: bool) -> "Run":
        return Run(self._matrix((height, width), has_reverse))

    def _matrix(self, shape: tuple[int, int], has_reverse: bool) -> Asking[Array]:
        if 0 in shape:
            return _sparse().csr_array(shape)
        old = self._plan if self._plan and self._plan.pattern.shape == shape else None
        if old is not None:
            matrix, is_whole = yield from old.entries()
            if is_whole:
                return matrix
        pattern = yield from _find(shape, has_reverse)
        if old is not None and old.pattern.nnz <= _MOST_GROWTH * pattern.nnz:
            pattern = pattern + old.pattern
        plan = self._plan = _Plan(pattern, has_reverse)
        return (yield from plan.entries())[0]


class Run:
    """What compiled code calls to drive the generator."""

    def __init__(self, asking: Asking[Array]) -> None:
        self._asking = asking
        self._matrix: Array = None
        self.send(None)

    def send(self, products: Array) -> None:
        try:
            self._request = self._asking.send(products)
        except StopIteration as end:
            self._matrix = end.value

    def mode(self) -> int:
        """1 for forward products, -1 for reverse ones, and 0 once it is done."""
        return 0 if self._matrix is not None else 1 if self._request[0] else -1

    def seeds(self) -> Array:
        return self._request[1]

    def block(self, row: int, height: int, column: int, width: int, dtype: Any, *_: float) -> Array:
        is_all = (height, width) == self._matrix.shape
        part = self._matrix if is_all else self._matrix[row : row + height, column : column + width]
        return part.astype(dtype, copy=False)
