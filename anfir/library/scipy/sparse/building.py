"""Models of the constructors and of the functions that assemble matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from anfir.errors import Unsupported
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Array,
    Known,
    Record,
    Value,
    checked_dtype,
    is_numeric,
    is_record,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.scipy.sparse import records, tables
from anfir.library.scipy.sparse.results import Call, Kind, in_format, predicted
from anfir.library.scipy.sparse.runtime import plans
from anfir.library.scipy.sparse.twins import (
    Twin,
    as_stored,
    entries_of,
    mapped,
    paired,
    plan_from,
    rearranged,
    shape_of,
    tiny,
)

_ZERO = Known(0)


def _dtype(given: Value, default: Any) -> Any:
    wanted: Any = known(given, "a dtype")
    return checked_dtype(np.dtype(default if wanted is None else wanted))


def _constant(dtype: Any) -> Twin:
    return lambda real, shape: as_stored(real, np.dtype(dtype))


def _on_array(op: Call, kind: Kind, data: Value, ndim: int) -> Value:
    """A matrix that stores `data` as it is, and may share it."""
    array = arrays.as_array(call(np.atleast_2d if ndim == 2 else np.asarray, data))

    def twin(real: Value, shape: Value) -> tuple[Value, Value]:
        plan = plan_from(Known(plans.from_data), real, call(np.shape, array))
        return plan, call(mapped, plan, call(np.ravel, array))

    operand = op.operand(kind, twin)
    if isinstance(data, Array) and data.dtype == kind[2]:
        return call(records.new_on_array, operand, array)
    return call(records.new, operand)


def construct(
    op: Call, arg1: Value, shape: Value = NONE, dtype: Value = NONE, copy: Value = FALSE
) -> Value:
    """From anything but a sparse matrix, of which the result may be a view."""
    cls: Any = op.function
    format_, is_array = cls._format, issubclass(cls, sparse.sparray)
    parts = arg1.items if isinstance(arg1, Record) and arg1.form is tuple else ()
    if len(parts) == 2 and all(is_numeric(x) and not isinstance(x, Array) for x in parts):
        own = _dtype(dtype, float)
        if format_ in ("lil", "dok") and shape == NONE:
            if any(np.asarray(tiny(x)).dtype.kind not in "iu" for x in parts):
                raise Unsupported("the shape of a sparse matrix must be ints")
            return call(tables.empty, cls, arg1, own.type(0))
        return call(records.new, op.operand((is_array, 2, own.name), _constant(own)))
    data = arrays.as_array(parts[0] if parts else arg1)
    kind = is_array, 2, _dtype(dtype, data.dtype).name
    if not parts and data.ndim == 2:
        return in_format(op.operand(kind, rearranged(plans.unchanged, data)), Known(format_))
    if (format_, len(parts)) == ("dia", 2):
        return _on_array(op, kind, parts[0], 2)
    is_vector = len(parts) == 2 and is_record(parts[1], tuple) and len(parts[1].items) != 2  # type: ignore[attr-defined]
    if data.ndim == 1 and not is_vector:
        if (format_, len(parts)) in (("coo", 2), ("csr", 3), ("csc", 3)):
            return _on_array(op, kind, parts[0], 1)
        if (format_, len(parts)) in (("csr", 2), ("csc", 2)):
            return call(records.new, op.operand(kind, rearranged(plans.scattered, data, parts[1])))
    raise Unsupported("this way to make a sparse matrix is not supported")


def conversion(
    op: Call, matrix: Value, shape: Value = NONE, dtype: Value = NONE, copy: Value = FALSE
) -> Value:
    """A constructor that is given a sparse matrix. It gives an operand."""
    if len(shape_of(matrix)) != 2 or shape != NONE:
        raise Unsupported("this way to make a sparse matrix is not supported")
    is_array = issubclass(op.function, sparse.sparray)  # type: ignore[arg-type]
    kind = is_array, 2, _dtype(dtype, entries_of(matrix).dtype).name
    return op.operand(kind, rearranged(plans.unchanged, matrix))


def _diagonals(
    op: Call,
    diagonals: Value,
    offsets: Value = _ZERO,
    shape: Value = NONE,
    format: Value = NONE,
    dtype: Value | None = None,
) -> Value:
    example = tiny(diagonals)
    each = example if isinstance(example, list) else [example]
    named = {} if dtype is None else {"dtype": known(dtype, "a dtype")}
    ones = np.ones(1, np.result_type(*(np.asarray(x) for x in each)))
    like = predicted(op.function, [ones], offsets=[0], **named)
    return op.result(rearranged(plans.on_diagonals, diagonals, offsets), like, format)


def _spdiags(
    op: Call, data: Value, diags: Value, m: Value = NONE, n: Value = NONE, format: Value = NONE
) -> Value:
    array = arrays.as_array(data)
    if known(format, "a format") in (None, "dia"):
        return _on_array(op, (False, 2, array.dtype.name), data, 2)
    twin = rearranged(plans.by_function, array, op.function, diags, m, n)
    return op.result(twin, sparse.csr_matrix((1, 1), dtype=array.dtype), format)


def _eye(
    op: Call,
    m: Value,
    n: Value = NONE,
    k: Value = _ZERO,
    dtype: Value = NONE,
    format: Value = NONE,
) -> Value:
    like = predicted(op.function, 1, dtype=_dtype(dtype, float))
    return op.result(_constant(like.dtype), like, format)


def _identity(op: Call, n: Value, dtype: Value = NONE, format: Value = NONE) -> Value:
    return _eye(op, n, dtype=dtype, format=format)


def _blocks(op: Call, blocks: Value, format: Value = NONE, dtype: Value = NONE) -> Value:
    return op.result(rearranged(plans.by_function, blocks, op.function), format_=format)


def _triangle(op: Call, A: Value, k: Value = _ZERO, format: Value = NONE) -> Value:
    like = predicted(op.function, tiny(A))
    return op.result(rearranged(plans.by_function, A, op.function, k), like, format)


def _kron(op: Call, A: Value, B: Value, format: Value = NONE) -> Value:
    return op.result(paired(plans.kronecker_product, A, B), format_=format)


def _kronsum(op: Call, A: Value, B: Value, format: Value = NONE) -> Value:
    return op.result(rearranged(plans.kronecker_sum, tuple_of([A, B])), format_=format)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(["diags", "diags_array"], _diagonals),
    **dict.fromkeys(["eye", "eye_array"], _eye),
    **dict.fromkeys(["bmat", "block_array", "block_diag", "hstack", "vstack"], _blocks),
    **dict.fromkeys(["tril", "triu"], _triangle),
    "spdiags": _spdiags,
    "identity": _identity,
    "kron": _kron,
    "kronsum": _kronsum,
}
