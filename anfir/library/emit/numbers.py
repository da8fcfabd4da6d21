"""Python's own bool, int and float: they raise where NumPy's wrap or give inf."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import FLOAT, INT, DType
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import definition
from anfir.library.abstract.releases import complaint
from anfir.library.abstract.staging import call, prefer_unrolled, refuse_unless, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Number,
    Opaque,
    Value,
    is_complex_value,
    is_python_number,
    python_number,
)
from anfir.library.abstract.values import python_type as type_of
from anfir.library.emit import complex_numbers, integers
from anfir.ops.limits import TOO_LARGE

_EXACT_IN_FLOAT = 2**53
_COMPARISONS = {
    operator.lt: ops.less,
    operator.le: ops.less_equal,
    operator.gt: ops.greater,
    operator.ge: ops.greater_equal,
    operator.eq: ops.equal,
    operator.ne: ops.not_equal,
}
_CHECKED = {
    operator.add: (ops.add, ops.add_overflows),
    operator.sub: (ops.subtract, ops.subtract_overflows),
    operator.mul: (ops.multiply, ops.multiply_overflows),
}
_DIVISIONS = {
    operator.truediv: ops.divide,
    operator.floordiv: ops.floor_divide,
    operator.mod: ops.remainder,
}
_BITWISE = {
    operator.and_: ops.bitwise_and,
    operator.or_: ops.bitwise_or,
    operator.xor: ops.bitwise_xor,
}


def converted(value: Value, dtype: DType) -> Node:
    """A number in another dtype. A Python int that does not fit raises, as in NumPy."""
    if isinstance(value, Known) and not is_complex_value(value):
        return ops.constant(ask(dtype.type, value.value))
    node = number_node(value)
    if is_python_number(value) and node.type == INT and dtype.kind in "iu" and dtype != INT.dtype:
        limits = np.iinfo(dtype)
        fits = within(node, limits.min, min(limits.max, 2**63 - 1))
        require(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", node)
    return ops.cast(node, dtype)


def within(node: Node, low: float, high: float) -> Node:
    return ops.bitwise_and(ops.greater_equal(node, low), ops.less_equal(node, high))


def index_node(value: Value) -> Node:
    """What `operator.index` accepts, as an int64."""
    if isinstance(value, Array) and value.ndim == 0 and value.dtype.kind in "iu":
        value = Number(ops.get(value.node), python=False)
    if isinstance(value, Number) and value.dtype == np.uint64:
        require(ops.less(value.node, 2**63), OverflowError, TOO_LARGE)
    if isinstance(value, Opaque) or not issubclass(type_of(value), int | np.integer):
        mismatch(operator.index, value)
    return ops.cast(number_node(value), INT.dtype)


def truncated(x: Node) -> Node:
    """`int(x)` of a float."""
    require(ops.equal(x, x), ValueError, "cannot convert float NaN to integer")
    require(ops.isfinite(x), OverflowError, "cannot convert float infinity to integer")
    fits = ops.bitwise_and(ops.greater_equal(x, -(2.0**63)), ops.less(x, 2.0**63))
    require(fits, OverflowError, TOO_LARGE)
    return ops.cast(x, INT.dtype)


def checked(operation: Callable[..., Any], x: Node, y: Node | int) -> Node:
    """`+`, `-` or `*` of ints, which never wraps."""
    compute, overflows = _CHECKED[operation]
    require(ops.invert(overflows(x, y)), OverflowError, TOO_LARGE)
    return compute(x, y)


def binary(operation: Callable[..., Any], a: Value, b: Value) -> Value:
    if isinstance(a, Known) and isinstance(b, Known) and not _is_huge(operation, a.value, b.value):
        return Known(ask(operation, a.value, b.value))
    types = {type_of(a), type_of(b)}
    if complex in types:
        return complex_numbers.binary(operation, a, b)
    if operation is operator.pow:
        return _power(a, b, float in types)
    if operation in _COMPARISONS and types == {int, float}:
        return python_number(_compare_exactly(_COMPARISONS[operation], a, b))
    if operation in _BITWISE and types == {bool}:
        return python_number(_BITWISE[operation](number_node(a), number_node(b)))
    dtype = (FLOAT if float in types else INT).dtype
    x, y = (converted(v, dtype) if float in types else index_node(v) for v in (a, b))
    if operation in _COMPARISONS:
        return python_number(_COMPARISONS[operation](x, y))
    if operation in _DIVISIONS:
        return python_number(_divide(operation, a, b, x, y))
    if operation in _CHECKED:
        is_int = dtype.kind == "i"
        return python_number(checked(operation, x, y) if is_int else _CHECKED[operation][0](x, y))
    if float in types or operation is operator.matmul:
        mismatch(operation, a, b)
    return python_number(
        _BITWISE[operation](x, y) if operation in _BITWISE else _shift(operation, x, y)
    )


def _is_huge(operation: Callable[..., Any], a: object, b: object) -> bool:
    """Folding these could take for ever, in code that may never run."""
    grows = operation in (operator.pow, operator.lshift) and isinstance(a, int)
    return grows and isinstance(b, int) and b > 4096


def _divide(operation: Callable[..., Any], a: Value, b: Value, x: Node, y: Node) -> Node:
    message = complaint(operation, type_of(a)(1), type_of(b)(0))
    require(ops.not_equal(y, 0), ZeroDivisionError, message)
    if x.type == INT and operation is operator.truediv:
        return ops.divide_ints(x, y)
    if x.type == INT and operation is operator.floordiv:
        fits = ops.bitwise_or(ops.not_equal(y, -1), ops.not_equal(x, -(2**63)))
        require(fits, OverflowError, TOO_LARGE)
    return _DIVISIONS[operation](x, y)


def _shift(operation: Callable[..., Any], x: Node, count: Node) -> Node:
    require(ops.greater_equal(count, 0), ValueError, "negative shift count")
    if operation is operator.rshift:
        return ops.right_shift(x, count)
    prefer_unrolled()
    shifted = ops.left_shift(x, count)
    require(ops.equal(ops.right_shift(shifted, count), x), OverflowError, TOO_LARGE)
    return shifted


def _compare_exactly(compare: ops.Primitive, a: Value, b: Value) -> Node:
    """Above 2**53 an int may round to a float that it does not equal."""
    whole, real = (a, b) if type_of(a) is int else (b, a)
    rounded = compare(converted(a, FLOAT.dtype), converted(b, FLOAT.dtype))
    if isinstance(whole, Known) and abs(whole.real) <= _EXACT_IN_FLOAT:
        return rounded
    n, x = number_node(whole), number_node(real)
    lead = ops.select(ops.less(x, 2.0**63), ops.subtract(n, ops.cast(x, INT.dtype)), -1)
    exact = compare(lead, 0) if whole is a else compare(0, lead)
    return ops.select(ops.equal(ops.cast(n, FLOAT.dtype), x), exact, rounded)


def small_power(x: Node, exponent: object) -> Node | None:
    """`x ** exponent` without a call of `pow`, if the exponent allows."""
    if exponent == 1:
        return x
    if exponent not in (2, 3, 4):
        return None
    square = ops.multiply(x, x)
    return square if exponent == 2 else ops.multiply(square, x if exponent == 3 else square)


def _power(a: Value, b: Value, is_float: bool) -> Value:
    if not is_float:
        if not (a == Known(-1) or b == Known(2)):  # signs and squares stay small
            prefer_unrolled()
        return call(_int_power, a, b)
    x, y = converted(a, FLOAT.dtype), converted(b, FLOAT.dtype)
    finite = ops.bitwise_and(ops.isfinite(x), ops.isfinite(y))
    result = small_power(x, ops.constant_or(y))
    if result is None:
        pole = ops.bitwise_and(ops.equal(x, 0), ops.bitwise_and(ops.less(y, 0), finite))
        require(ops.invert(pole), ZeroDivisionError, complaint(pow, 0.0, -1.0))
        if type_of(b) is float:
            root = ops.bitwise_and(ops.less(x, 0), ops.not_equal(ops.floor(y), y))
            refuse_unless(
                ops.invert(ops.bitwise_and(root, finite)),
                "a fractional power of a negative float is complex, which is not supported",
            )
        result = ops.power(x, y)
    overflowed = ops.bitwise_and(ops.isinf(result), finite)
    require(ops.invert(overflowed), OverflowError, complaint(pow, 1e300, 2.0))
    return python_number(result)


@definition()
def _int_power(base: int, exponent: int) -> float:
    if exponent == 2:
        return base * base
    if exponent < 0:
        return float(base) ** exponent
    result = 1
    while exponent > 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent > 0:
            base *= base
    return result


def unary(operation: Callable[..., Any], value: Value) -> Value:
    if isinstance(value, Known):
        return Known(ask(operation, value.value))
    if type_of(value) is complex:
        return complex_numbers.unary(operation, value)
    is_float = type_of(value) is float
    x = converted(value, (FLOAT if is_float else INT).dtype)
    if operation is operator.pos:
        return python_number(x)
    if operation is operator.invert:
        ask(operation, example(value))
        return python_number(ops.invert(x))
    if not is_float:
        require(ops.not_equal(x, -(2**63)), OverflowError, TOO_LARGE)
    return python_number(ops.negative(x) if operation is operator.neg else ops.absolute(x))


def float_argument(value: Value) -> Node:
    """What a function of the `math` module makes of its argument."""
    if isinstance(value, Array) and value.ndim == 0:
        value = Number(ops.get(value.node), python=False)
    if not (isinstance(value, Number) or is_python_number(value)) or type_of(value) is complex:
        mismatch(math.fabs, value)
    return converted(value, FLOAT.dtype)


def modular_power(base: Value, exponent: Value, modulus: Value) -> Value:
    """`pow` with three arguments."""
    if modulus == NONE:
        return call(operator.pow, base, exponent)
    operands = base, exponent, modulus
    if all(isinstance(operand, Known) for operand in operands):
        return Known(ask(pow, *map(example, operands)))
    if any(type_of(operand) not in (bool, int) for operand in operands):
        mismatch(pow, *operands)
    return call(integers.power_modulo, *(python_number(index_node(x)) for x in operands))


def round_digits(number: Value, ndigits: Value) -> Value:
    """`round` with two arguments."""
    if ndigits == NONE:
        return call(round, number)
    if is_complex_value(number):
        mismatch(round, number, ndigits)
    if not is_python_number(number):
        if not isinstance(number, Number) or number.dtype.kind == "b":
            mismatch(round, number, ndigits)
        return call(np.round, number, ndigits)
    digits = index_node(ndigits)
    if type_of(number) is not float:
        return call(integers.rounded, python_number(index_node(number)), python_number(digits))
    x = number_node(number)
    scale = ops.power(ops.constant(10.0), ops.cast(digits, FLOAT.dtype))
    scaled = ops.multiply(x, scale)
    whole = ops.rint(scaled)
    # With an exact scale, the rounded product lies on the right side of any half but itself.
    is_clear = ops.less(ops.absolute(ops.subtract(scaled, whole)), 0.5)
    is_exact = ops.bitwise_and(within(digits, 0, 22), within(scaled, -(2.0**51), 2.0**51))
    (result,) = ops.branch(
        ops.bitwise_and(is_clear, is_exact),
        lambda: [ops.divide(whole, scale)],
        lambda: [ops.round_decimal(x, digits)],
    )
    fits = ops.equal(ops.isinf(result), ops.isinf(x))
    require(fits, OverflowError, "rounded value too large to represent")
    return python_number(result)
