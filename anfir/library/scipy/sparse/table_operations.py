"""Chooses the operations that a table does natively. Any other takes it as an operand."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import Array, Record, Value, is_numeric, is_record
from anfir.library.scipy.sparse import tables
from anfir.library.scipy.sparse.operands import as_operand, is_sparse
from anfir.library.scipy.sparse.operations import is_scalar, tiny_index
from anfir.library.scipy.sparse.results import predicted

_UPDATES = {operator.imul: operator.mul, operator.itruediv: operator.truediv}
_SIGNS = {operator.iadd: 1, operator.isub: -1}


def class_of_table(table: Value) -> Any:
    return known(call(getattr, table, "cls_"), "a class")


def _pair(key: Value) -> tuple[Value, Value] | None:
    """The indices of the rows and of the columns, if each is an int, a slice or an array."""
    parts = key.items if isinstance(key, Record) and key.form is tuple else (key, call(slice, None))
    if len(parts) != 2:
        return None
    for example in map(tiny_index, parts):
        kind = "i" if isinstance(example, slice) else np.asarray(example).dtype.kind
        if not (kind in "iu" or (kind == "b" and np.ndim(example) == 1)):
            return None
    return parts[0], parts[1]


@definition()
def _selected(table: tables.Table, row: Any, column: Any) -> Any:
    if tables.is_small_block(table, row, column):
        return tables.get_block(table, row, column)
    return table.tocsr()[row, column].asformat(table.format)  # type: ignore[attr-defined]


def _get_item(table: Value, key: Value) -> Value | None:
    if (pair := _pair(key)) is None:
        return None
    if all(map(is_scalar, pair)):
        return call(tables.get_element, table, *pair)
    cls = class_of_table(table)
    like = predicted(operator.getitem, cls((1, 1)), tiny_index(key))
    if type(like) is not cls or like.ndim != 2:
        return None
    has_slice = any(is_record(x, slice) for x in pair)
    return call(_selected if has_slice else tables.get_block, table, *pair)


def _as_dense(new: Value) -> Value:
    if is_record(new, tables.Table):
        return call(tables.to_array, new)
    return call(call(getattr, new, "toarray")) if is_sparse(new) else as_operand(new)


def natively(target: Any, args: Sequence[Value]) -> Value | None:
    table, *rest = args
    if target is operator.getitem:
        return _get_item(table, *rest)
    if target is operator.setitem and (pair := _pair(rest[0])):
        if all(map(is_scalar, (*pair, rest[1]))):
            return call(tables.set_element, table, *pair, rest[1])
        return call(tables.set_block, table, *pair, _as_dense(rest[1]))
    if target in _UPDATES and is_scalar(rest[0]):
        return call(tables.update, table, _UPDATES[target], rest[0])
    if target in _SIGNS and is_sparse(rest[0]):
        return call(tables.add_operand, table, call(as_operand, rest[0]), _SIGNS[target])
    # With a dense array, `dok` gives a dense result.
    is_lil = issubclass(class_of_table(table), sparse.lil_array | sparse.lil_matrix)
    if target in _SIGNS and is_lil and isinstance(rest[0], Array) and is_numeric(rest[0]):
        terms = rest[0] if target is operator.iadd else call(operator.neg, rest[0])
        return call(tables.add_array, table, terms) if rest[0].ndim else None
    return None
