"""Matrices that are laid out from vectors or blocks."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import STAND_INS, definition
from anfir.library.scipy.linalg.arguments import (
    checked,
    dagger,
    stands_in,
    under_derivatives,
)


@stands_in("f(vector)", "f(vector, line)")
def toeplitz(c: Any, r: Any = None) -> Any:
    column = np.atleast_1d(c)
    row = dagger(column) if r is None else np.atleast_1d(r)
    refuse_if(column.ndim > 1 or row.ndim > 1, "`toeplitz` is supported for vectors")
    diagonals = np.concatenate((column[::-1], row[1:]))
    return diagonals[np.arange(len(column))[::-1, None] + np.arange(len(row))]


@under_derivatives("f(vector)", vectors=["c"], arrays=["c"])
def circulant(c: Any) -> Any:
    column = np.asarray(c)
    places = np.arange(len(column))
    return column[places[:, None] - places]


@under_derivatives("f(vector, line)", vectors=["c", "r"], arrays=["c", "r"])
def hankel(c: Any, r: Any = None) -> Any:
    column = np.asarray(c)
    row = np.zeros_like(column) if r is None else np.asarray(r)
    return np.concatenate((column, row[1:]))[np.arange(len(column))[:, None] + np.arange(len(row))]


@under_derivatives("f(np.array([1, number, 2]))", vectors=["a"])
def companion(a: Any) -> Any:
    coefficients = np.asarray(a)
    if len(coefficients) < 2 or coefficients[0] == 0:
        raise ValueError("`a` needs two coefficients or more, of which the first is not zero")
    first = -coefficients[1:] / coefficients[0]
    matrix = np.eye(len(first), k=-1, dtype=first.dtype)
    matrix[0] = first
    return matrix


@definition(samples=["f(matrix, 2, vector)"])
def block_diag(first: Any, *others: Any) -> Any:
    result = np.atleast_2d(checked(first, False)).copy()
    for other in others:
        block = np.atleast_2d(checked(other, False))
        rows, columns = result.shape
        shape = rows + block.shape[0], columns + block.shape[1]
        larger = np.zeros(shape, np.result_type(result, block))
        larger[:rows, :columns], larger[rows:, columns:] = result, block
        result = larger
    return result


STAND_INS["scipy.linalg", "block_diag"] = block_diag
