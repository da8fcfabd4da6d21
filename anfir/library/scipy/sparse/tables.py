"""`lil` and `dok` matrices, whose entries a native dict holds while loops fill it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from anfir.library.abstract.interception import Intercepted
from anfir.library.abstract.registry import definition, library_class
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.sparse.runtime import matrices, plans
from anfir.library.scipy.sparse.runtime.matrices import Operand, Real
from anfir.library.scipy.sparse.twins import (
    is_differentiated,
    mapped,
    plan_from,
    real_from,
    vector_from,
)


@library_class(sparse.lil_array)
class Table(Intercepted):
    """Its keys are flat positions. `zero` has its dtype."""

    def __init__(self, cls: Any, shape: Any, zero: Any) -> None:
        self.cls_ = cls
        self.shape_ = shape
        self.zero_ = zero
        self.entries_: dict[int, Any] = {}

    def __iter__(self) -> Iterator[Any]:
        for row in range(self.shape_[0]):
            yield self[row]  # type: ignore[index]

    def __bool__(self) -> bool:
        return refuse("the truth of a sparse matrix is not supported")  # type: ignore[no-any-return]

    @staticmethod
    def rebuild(cls: Any, shape: Any, zero: Any, entries: dict[int, Any]) -> Any:
        keys, values = np.fromiter(entries, np.int64), np.fromiter(entries.values(), zero.dtype)
        return matrices.from_entries(cls, shape, keys, values)


def _real_table(*parts: Any) -> Real:
    return Real(matrices.from_entries(*parts))


@definition()
def empty(cls: Any, shape: Any, zero: Any) -> Table:
    rows, columns = shape
    if rows < 0 or columns < 0:
        raise ValueError("'shape' elements cannot be negative")
    return Table(cls, (int(rows), int(columns)), zero)


@definition()
def now(table: Table) -> Operand:
    count = len(table.entries_)
    keys, values = np.empty(count, np.int64), np.empty(count, table.zero_.dtype)
    for position, (key, value) in enumerate(table.entries_.items()):
        keys[position], values[position] = key, value
    plan = plan_from(plans.at_keys, table.shape_, keys)
    real = real_from(_real_table, table.cls_, table.shape_, keys, values)
    return Operand(real, plan, mapped(plan, values), table.shape_, table.cls_)


@definition()
def from_operand(cls: Any, operand: Operand) -> Table:
    dtype = operand.entries.dtype
    values = vector_from(plans.stored_values, dtype, operand.real, operand.pattern)
    if dtype.kind in "fc":
        values = differentiated_as(values, operand.entries)
    table = Table(cls, operand.shape, dtype.type(0))
    for position, key in enumerate(vector_from(plans.keys_of, np.int64, operand.pattern)):
        table.entries_[int(key)] = values[position]
    return table


@definition()
def _position(index: Any, length: int) -> int:
    if index < -length or index >= length:
        raise IndexError("an index of a sparse matrix is out of range")
    return int(index) + length if index < 0 else int(index)


@definition()
def _key(table: Table, row: Any, column: Any) -> int:
    rows, columns = table.shape_
    return _position(row, rows) * columns + _position(column, columns)  # type: ignore[no-any-return]


@definition()
def get_element(table: Table, row: Any, column: Any) -> Any:
    return table.entries_.get(_key(table, row, column), table.zero_)


@definition()
def _store(table: Table, key: int, value: Any) -> None:
    """A zero is kept only if it has a derivative."""
    if value != 0 or is_differentiated(value) or key in table.entries_:
        table.entries_[key] = table.zero_.dtype.type(value)


@definition()
def set_element(table: Table, row: Any, column: Any, value: Any) -> None:
    _store(table, _key(table, row, column), value)


@definition()
def _positions(index: Any, length: int) -> Any:
    if isinstance(index, slice) or np.asarray(index).dtype.kind == "b":
        return np.arange(length)[index]
    given = np.atleast_1d(np.asarray(index, np.int64))
    if np.any((given < -length) | (given >= length)):
        raise IndexError("an index of a sparse matrix is out of range")
    return np.where(given < 0, given + length, given)


@definition()
def _keys(table: Table, row: Any, column: Any) -> Any:
    """As a matrix. Two arrays of indices go in pairs, and a slice goes with each of the other."""
    rows, columns = _positions(row, table.shape_[0]), _positions(column, table.shape_[1])
    if isinstance(row, slice) or isinstance(column, slice) or np.ndim(column) == 0:
        return rows.reshape(-1, 1) * table.shape_[1] + columns.reshape(1, -1)
    return np.atleast_2d(rows * table.shape_[1] + columns)


@definition()
def is_small_block(table: Table, row: Any, column: Any) -> bool:
    """Whether looking up each element costs less than going through the entries."""
    size = _positions(row, table.shape_[0]).size * _positions(column, table.shape_[1]).size
    return bool(size <= 8 * len(table.entries_) + 4096)


@definition()
def get_block(table: Table, row: Any, column: Any) -> Table:
    keys = _keys(table, row, column)
    block = Table(table.cls_, keys.shape, table.zero_)
    for position, key in enumerate(keys.ravel()):
        if int(key) in table.entries_:
            block.entries_[position] = table.entries_[int(key)]
    return block


@definition()
def to_array(table: Table) -> Any:
    elements = np.zeros(table.shape_[0] * table.shape_[1], table.zero_.dtype)
    for key, value in table.entries_.items():
        elements[key] = value
    return elements.reshape(table.shape_)


@definition()
def set_block(table: Table, row: Any, column: Any, new: Any) -> None:
    keys, given = _keys(table, row, column), np.atleast_2d(new)
    if given.shape[::-1] == keys.shape and 1 in keys.shape:
        values = given.ravel()
    else:
        values = np.broadcast_to(given, keys.shape).ravel()
    for position, key in enumerate(keys.ravel()):
        _store(table, int(key), values[position])


@definition()
def add_array(table: Table, terms: Any) -> Table:
    for key, term in enumerate(np.broadcast_to(terms, table.shape_).ravel()):
        _store(table, key, table.entries_.get(key, table.zero_) + term)
    return table


@definition()
def add_operand(table: Table, terms: Operand, sign: int) -> Table:
    if terms.shape != table.shape_:
        raise ValueError("inconsistent shapes")
    for key, term in from_operand(table.cls_, terms).entries_.items():
        _store(table, key, table.entries_.get(key, table.zero_) + sign * term)
    return table


@definition()
def update(table: Table, function: Any, number: Any) -> Table:
    for key in list(table.entries_):
        _store(table, key, function(table.entries_[key], number))
    return table


@definition()
def set_diagonal(table: Table, values: Any, k: int = 0) -> None:
    rows, columns = table.shape_
    if (k > 0 and k >= columns) or (k < 0 and -k >= rows):
        raise ValueError("k exceeds the matrix's dimensions")
    row, column, given = max(-k, 0), max(k, 0), np.asarray(values)
    length = min(rows - row, columns - column)
    for step, value in enumerate(given[:length] if given.ndim else np.full(length, given)):
        _store(table, (row + step) * columns + column + step, value)
