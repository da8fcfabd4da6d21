"""A sparse matrix as an object of the program's, which may change. See Note [Sparse matrices].

Its real matrix never changes: an operation in place gives the record another. That would be missed
by whatever shares the matrix's memory, so two things are watched:

- An array that the program has as its `data`. The matrix takes its values from there at each use.
- A count of changes, which a matrix shares with its views. A view that has missed one is refused.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from anfir.library.abstract.interception import Intercepted
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, library_class
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.sparse.runtime import matrices, plans
from anfir.library.scipy.sparse.runtime.matrices import Operand
from anfir.library.scipy.sparse.twins import mapped, plan_from, real_from, truth_from, vector_from

_STALE = "using a sparse matrix after another that shares its memory has changed is not supported"


@library_class(sparse.sparray)
class Sparse(Intercepted):
    def __init__(self, operand: Operand, data: Any, changes: Any) -> None:
        self.operand_ = operand
        self.data_ = data
        self.changes_ = changes
        self.seen_ = changes[0]

    def __iter__(self) -> Iterator[Any]:
        for row in range(self.operand_.shape[0]):
            yield self[row]  # type: ignore[index]

    def __bool__(self) -> bool:
        return refuse("the truth of a sparse matrix is not supported")  # type: ignore[no-any-return]

    @staticmethod
    def rebuild(operand: Operand, data: Any, changes: Any, seen: int) -> Any:
        matrix = operand.real.matrix.copy()
        return matrix if data is None else matrices.on_data(matrix, data)


@definition()
def new(operand: Operand, data: Any = None) -> Sparse:
    return Sparse(operand, data, np.zeros(1, np.int64))


@definition()
def _on_data(operand: Operand, data: Any) -> Operand:
    """With the pattern that goes with `data`."""
    plan = plan_from(plans.from_data, operand.real, data.shape)
    return Operand(operand.real, plan, mapped(plan, data.ravel()), operand.shape, operand.cls)


@definition()
def _apart(operand: Operand) -> Operand:
    """With a real matrix that no call of SciPy gets, so that its data keep their order."""
    real = real_from(matrices.copied, operand.real)
    return Operand(real, operand.pattern, operand.entries, operand.shape, operand.cls)


@definition()
def new_on_array(operand: Operand, data: Any) -> Sparse:
    """For a constructor that may keep its argument, and whose pattern goes with that."""
    return new(operand, data if truth_from(matrices.is_shared, operand.real) else None)


@definition()
def new_view(operand: Operand, base: Sparse) -> Sparse:
    """For an operation that, in some formats, gives the same matrix or shares its memory."""
    is_shared = truth_from(matrices.is_shared, operand.real)
    data = base.data_
    if data is not None and is_shared:
        return Sparse(_on_data(_apart(operand), data), data, base.changes_)
    return Sparse(operand, None, base.changes_ if is_shared else np.zeros(1, np.int64))


@definition()
def now(matrix: Sparse) -> Operand:
    refuse_if(matrix.changes_[0] != matrix.seen_, _STALE)
    operand, data = matrix.operand_, matrix.data_
    if data is None:
        return operand
    real = real_from(matrices.with_data, operand.real, data)
    entries = mapped(operand.pattern, data.ravel())
    return Operand(real, operand.pattern, entries, operand.shape, operand.cls)


@definition()
def _change(matrix: Sparse, operand: Operand, data: Any) -> None:
    matrix.operand_ = operand
    matrix.data_ = data
    matrix.changes_[0] += 1
    matrix.seen_ = matrix.changes_[0]


@definition()
def _stored_data(operand: Operand) -> Any:
    """An entry that SciPy has dropped, or holds in parts, gets NaN for its derivatives."""
    plan = plan_from(plans.to_data, operand.real, operand.pattern)
    lost = mapped(plan_from(plans.next_plan, plan), operand.entries)
    values = vector_from(plans.triplet_values, operand.entries.dtype, operand.real)
    if values.dtype.kind not in "fc":
        return values
    return differentiated_as(values, mapped(plan, operand.entries) + lost * np.nan)


@definition()
def data_of(matrix: Sparse) -> Any:
    data = matrix.data_
    if data is not None:
        return data
    operand = _apart(now(matrix))
    stored = _stored_data(operand)
    _change(matrix, _on_data(operand, stored), stored)
    return stored


@definition()
def set_data(matrix: Sparse, data: Any) -> None:
    _change(matrix, _on_data(_apart(now(matrix)), data), data)


@definition()
def replace(matrix: Sparse, operand: Operand) -> None:
    """After an operation in place. SciPy writes to `data` if no entry has come or gone."""
    data = matrix.data_
    if data is not None and data.ndim == 1:
        stored = _stored_data(operand)
        if len(stored) == len(data):
            data[:] = stored
            _change(matrix, _on_data(operand, data), data)
            return
    _change(matrix, operand, None)
