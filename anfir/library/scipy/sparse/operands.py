"""Recognises sparse matrices, whether compiled code or Python has them, and makes them operands."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from anfir.calling.replay.profile import Other, Scalar
from anfir.errors import Unsupported
from anfir.library.abstract.asking import usually_gives
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import Held, Known, Number, Record, Value, is_record, tuple_of
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.scipy.sparse import dense, records, tables
from anfir.library.scipy.sparse.runtime import matrices
from anfir.library.scipy.sparse.runtime.matrices import Operand
from anfir.library.scipy.sparse.twins import as_stored, for_each, is_sequence, items_of

FORMATS = ("csr", "csc", "coo", "dia", "bsr", "lil", "dok")
CLASSES = {getattr(sparse, f"{x}_{family}") for x in FORMATS for family in ("array", "matrix")}

usually_gives(Other(matrices.Snapshot))(matrices.snapshot)
usually_gives(Scalar(np.float64))(matrices.sample)
usually_gives(Scalar(int))(matrices.extent)


def class_like(cls: type, format_: str) -> Any:
    return getattr(sparse, f"{format_}_{'array' if issubclass(cls, sparse.sparray) else 'matrix'}")


def is_held(value: Value) -> bool:
    return isinstance(value, Held) and value.cls in CLASSES


def is_sparse(value: Value) -> bool:
    return is_held(value) or is_record(value, records.Sparse, tables.Table)


def holds(value: Value, test: Callable[[Value], bool]) -> bool:
    return any(holds(x, test) for x in items_of(value)) if is_sequence(value) else test(value)


def constant(matrix: Value, label: str = "") -> Value:
    """A matrix that Python holds, for a product or a solve, which need no twin of it."""
    assert isinstance(matrix, Held) and matrix.cls is not None
    cls, ask = matrix.cls, current.stage.ask_python

    def with_copy(found: Sequence[Value]) -> Value:
        (real,) = found
        if isinstance(real, Known):
            raise Unsupported("a sparse matrix of this rank or dtype is not supported")
        shape = tuple_of(ask(matrices.extent, [real, Known(k)], f"{label} {k}") for k in (0, 1))
        return without_unions(
            [ask(matrices.sample, [real], label)],
            lambda sample: Record(Operand, (real, real, sample[0], shape, Known(cls))),
        )

    return without_unions([ask(matrices.snapshot, [matrix], label)], with_copy)


def _with_twin(found: Sequence[Value]) -> Value:
    assert isinstance(found[0], Record)
    real, _, sample, *rest = found[0].items
    assert isinstance(sample, Number)
    pattern, entries = as_stored(real, sample.dtype)
    return Record(Operand, (real, pattern, call(operator.add, entries, sample), *rest))


@intrinsic
def as_operand(value: Value) -> Value:
    """With each sparse matrix in it as an `Operand`, and each `np.matrix` as an array."""
    if is_record(value, records.Sparse):
        return call(records.now, value)
    if is_record(value, tables.Table):
        return call(tables.now, value)
    if is_held(value):
        return without_unions([constant(value)], _with_twin)
    if is_sequence(value) and holds(value, lambda x: is_sparse(x) or dense.is_matrix(x)):
        return for_each(as_operand, value)
    return dense.as_array(value)


@intrinsic
def as_factor(value: Value) -> Value:
    """`as_operand`, for a product with a dense array or a solve."""
    return constant(value) if is_held(value) else as_operand(value)
