"""NumPy's element-wise functions. NumPy itself is asked for dtypes and memory order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import BOOL, INT, DType
from anfir.library import arrays
from anfir.library.examples import ask, example, order_of
from anfir.library.numbers import small_power
from anfir.library.registry import rule
from anfir.library.staging import Raises, require
from anfir.library.values import (
    NONE,
    Array,
    Dynamic,
    Value,
    checked_dtype,
    is_python_number,
    python_type,
)
from anfir.ops.base import STANDS_FOR

Compute = Callable[..., Node]
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def _power(x: Node, y: Node) -> Node:
    exponent = ops.constant_or(y)
    if x.numeric.dtype.kind != "f":
        valid = ops.reduce_min(ops.greater_equal(y, 0), arrays.c_order(y.numeric.ndim))
        require(valid, ValueError, "Integers to negative integer powers are not allowed.")
    elif exponent == 0.5 and x.numeric.ndim:  # NumPy takes this short cut too; -inf shows it
        return ops.sqrt(x)
    return small_power(x, exponent) or ops.power(x, y)


def _square(x: Node) -> Node:
    return ops.multiply(x, x)


def _logical(combine: ops.Primitive) -> Compute:
    return lambda *operands: combine(*(ops.cast(operand, BOOL.dtype) for operand in operands))


def _reciprocal(x: Node) -> Node:
    if x.numeric.dtype.kind != "f":
        raise Unsupported("`reciprocal` of ints is not supported")
    return ops.divide(1, x)


# What is not simply the primitive that stands for the ufunc.
_COMPUTATIONS: dict[np.ufunc, Compute] = {
    np.power: _power,
    np.square: _square,
    np.positive: lambda x: x,
    np.fabs: ops.absolute,
    np.reciprocal: _reciprocal,
    np.logical_and: _logical(ops.bitwise_and),
    np.logical_or: _logical(ops.bitwise_or),
    np.logical_xor: _logical(ops.bitwise_xor),
    np.logical_not: _logical(ops.invert),
}


def _promotes_as(value: Value) -> Any:
    if is_python_number(value):
        return BOOL.dtype if python_type(value) is bool else python_type(value)
    assert isinstance(value, Dynamic)
    return value.dtype


def _loop_dtypes(ufunc: np.ufunc, operands: Sequence[Value], out: DType | None) -> list[DType]:
    given = list(map(_promotes_as, operands))
    if ufunc in _COMPARISONS and any(kind is int for kind in given):
        # A Python int of any size can be compared with NumPy's ints.
        given = [INT.dtype if _fits_int64(kind) else kind for kind in given]
    dtypes = list(map(checked_dtype, ask(ufunc.resolve_dtypes, (*given, out))))
    if len(set(dtypes[:-1])) > 1:
        raise Unsupported(f"`{ufunc.__name__}` of {dtypes[0]} and {dtypes[1]} is not supported")
    return dtypes


def _fits_int64(kind: Any) -> bool:
    return isinstance(kind, np.dtype) and np.can_cast(kind, INT.dtype)


def _result_order(operands: Sequence[Value]) -> tuple[int, ...] | None:
    given = [operand for operand in operands if isinstance(operand, Array)]
    if all(array.order == arrays.c_order(array.ndim) for array in given):
        return None
    flags: Any = [["readonly"]] * len(given) + [["writeonly", "allocate"]]
    return order_of(np.nditer([*map(example, given), None], op_flags=flags).operands[-1])


def elementwise(compute: Compute, operands: Sequence[Value], dtypes: Sequence[DType]) -> Value:
    nodes = arrays.broadcast(list(map(arrays.contents, operands, dtypes)))
    order = _result_order(operands)
    if order is None:
        return arrays.result(compute(*nodes))
    # Computing in memory order keeps the inner loop contiguous.
    nodes = [ops.transpose(node, order) if node.numeric.ndim else node for node in nodes]
    return arrays.in_order(ops.new(compute(*nodes)), order)


def apply(ufunc: np.ufunc, /, *operands: Value, out: Value = NONE) -> Value:
    if len(operands) == ufunc.nin + 1 and out == NONE:
        operands, out = operands[:-1], operands[-1]
    if len(operands) != ufunc.nin:
        raise Raises(TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs"))
    values, compute = (
        list(map(arrays.numeric, operands)),
        _COMPUTATIONS.get(ufunc) or STANDS_FOR[ufunc],
    )
    if out == NONE:
        return elementwise(compute, values, _loop_dtypes(ufunc, values, None))
    if not isinstance(out, Array):
        raise Unsupported("`out` must be one array")
    arrays.require_writeable(out, "output array")
    dtypes = _loop_dtypes(ufunc, values, out.dtype)
    node = compute(*arrays.broadcast(list(map(arrays.contents, values, dtypes))))
    if node.numeric.ndim > out.ndim:
        raise Raises(ValueError("non-broadcastable output operand"))
    arrays.overwrite(out.node, ops.cast(node, out.dtype))
    return out


for _ufunc in _COMPUTATIONS:
    rule(_ufunc)(functools.partial(apply, _ufunc))


@rule(np.where)
def _where(condition: Value, x: Value, y: Value, /) -> Value:
    operands = list(map(arrays.numeric, (condition, x, y)))
    dtype = checked_dtype(np.result_type(*map(example, operands[1:])))
    chosen = elementwise(ops.select, operands, (BOOL.dtype, dtype, dtype))
    return chosen if isinstance(chosen, Array) else arrays.allocate(arrays.contents(chosen))
