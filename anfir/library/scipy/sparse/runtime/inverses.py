"""What a solver has found. An inverse solves its system, or the transpose, for any right side."""

import contextlib
import functools
import importlib
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from anfir.calling.replay.profile import Private
from anfir.library.scipy.sparse.runtime.matrices import Operand, computed

_TOLERANCE = 1e-10  # of an iterative solve for a derivative, in double precision


def linalg() -> Any:
    """Importing `scipy.sparse` does not import it."""
    return importlib.import_module("scipy.sparse.linalg")


def _nans(b: Any) -> Any:
    return np.full(b.shape, np.nan)


class Factors(Private):
    """Without `lu`, the matrix is singular."""

    def __init__(self, lu: Any, is_of_transpose: bool = False) -> None:
        self.lu, self._modes = lu, "TN" if is_of_transpose else "NT"

    def apply(self, b: Any, is_transposed: bool) -> Any:
        if self.lu is None:
            return _nans(b)
        return self.lu.solve(b, self._modes[1 if is_transposed else 0])

    @functools.cached_property
    def sample(self) -> Any:
        """A number of the factors' dtype, which SuperLU tells in no other way."""
        return self.lu.solve(np.zeros(self.lu.shape[0], np.float32)).dtype.type(0)


def factored(matrix: Operand, /, *args: Any, **kwargs: Any) -> Factors:
    return Factors(linalg().splu(matrix.real.matrix, *args, **kwargs))


def factored_for_spsolve(operand: Operand, dtype: Any, ordering: str | None) -> Factors:
    """Factors the matrix as `spsolve` does, which throws its own factors away."""
    matrix = operand.real.matrix
    if matrix.format not in ("csr", "csc"):
        warnings.warn("spsolve needs a CSC or CSR matrix", sparse.SparseEfficiencyWarning, 1)
        matrix = matrix.tocsc()
    matrix.sum_duplicates()
    matrix, is_by_rows = matrix.astype(dtype, copy=False), matrix.format == "csr"
    try:
        return Factors(linalg().splu(matrix.T if is_by_rows else matrix, ordering), is_by_rows)
    except RuntimeError:
        linalg().spsolve(matrix, np.zeros(matrix.shape[0], dtype), ordering)  # for its warning
        return Factors(None)


_HELD: weakref.WeakValueDictionary[int, Factors] = weakref.WeakValueDictionary()


def held_factors(lu: Any) -> Factors:
    """The log of the call keeps the result alive, and that keeps the id from being reused."""
    if (found := _HELD.get(id(lu))) is None:
        found = _HELD[id(lu)] = Factors(lu)
    return found


def sample_of(factors: Factors) -> Any:
    return factors.sample


def size_of(factors: Factors) -> int:
    return int(factors.lu.shape[0])


class Triangle(Private):
    """SciPy does not say what entries in the other triangle do, so they leave no derivative."""

    def __init__(self, operand: Operand, is_lower: bool, is_unit: bool) -> None:
        self._matrix, self._is_lower, self._is_unit = operand.real.matrix, bool(is_lower), is_unit
        is_constant = np.ndim(operand.entries) == 0
        rows, columns = self._matrix.nonzero() if is_constant else operand.pattern.coordinates
        self._is_triangle = not np.any(rows < columns if is_lower else rows > columns)

    def apply(self, b: Any, is_transposed: bool) -> Any:
        if not b.any():
            return np.zeros_like(b)
        if not self._is_triangle:
            return _nans(b)
        matrix = (self._matrix.T if is_transposed else self._matrix).tocsr()
        options = {"lower": self._is_lower != is_transposed, "unit_diagonal": self._is_unit}
        return linalg().spsolve_triangular(matrix, b, **options)


class Iterated(Private):
    """What an iterative solver has found. A derivative's systems go to the same solver."""

    def __init__(self, solver: Callable[..., Any], /, *args: Any, **options: Any) -> None:
        self.solution, status = computed(solver, *args, **options)
        self.status = int(status)
        self._solver, self._matrix = solver, args[0].real.matrix
        given = options.get("M")
        self._preconditioner = given.real.matrix if isinstance(given, Operand) else given

    def apply(self, b: Any, is_transposed: bool) -> Any:
        if not b.any():
            return np.zeros_like(b)
        if self.status or not np.isfinite(b).all():
            return _nans(b)
        matrix = self._matrix.T if is_transposed else self._matrix
        tolerance = max(_TOLERANCE, 100 * np.finfo(b.dtype).eps)
        scale = np.abs(b).max()  # some solvers take a small residual for a breakdown
        b = b / scale
        x = self._solver(matrix, b, rtol=tolerance, M=self._preconditioner)[0]
        if np.linalg.norm(matrix @ x - b) <= 100 * tolerance * np.linalg.norm(b):
            return scale * x
        return scale * self._directly.apply(b, is_transposed)

    @functools.cached_property
    def _directly(self) -> Factors:
        with contextlib.suppress(RuntimeError):
            return Factors(linalg().splu(self._matrix.tocsc().astype(self.solution.dtype)))
        return Factors(None)


class Eigenpairs(Private):
    def __init__(self, *args: Any, **options: Any) -> None:
        solve = functools.partial(computed, linalg().eigsh, *args, **options)
        if options.get("return_eigenvectors", True):
            self.values, self.vectors = solve()
            return
        # SciPy orders the values otherwise when it gives no vectors.
        self.values, (values, vectors) = solve(), solve(return_eigenvectors=True)
        self.vectors = vectors[:, np.argsort(values)[np.argsort(np.argsort(self.values))]]


def part_of(found: Iterated | Eigenpairs, name: str) -> Any:
    return getattr(found, name)
