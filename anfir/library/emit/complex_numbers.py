"""Python's own `complex`, which raises where NumPy gives NaN or inf.

The definitions here work on pairs `(re, im)` of NumPy's floats, whose arithmetic never raises.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import COMPLEX, FLOAT
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.releases import complaint
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import (
    Array,
    Known,
    Number,
    Record,
    Value,
    is_complex_value,
    is_numeric,
    is_python_number,
    lift,
    python_number,
    python_type,
    tuple_of,
)
from anfir.ops import complex_formulas as formulas
from anfir.ops.complex_formulas import MOST_MULTIPLIED, Pair
from anfir.ops.formula_values import on_nodes

_OF_ZERO, _BY_ZERO = complaint(pow, 0j, -1), complaint(operator.truediv, 1j, 0j)
# From 3.14 on, arithmetic follows C: a real operand is not made complex first, and a product or
# quotient that is infinite or 0 does not come out as NaN.
KEEPS_REALS = sys.version_info >= (3, 14)


def _compile_formula(formula: Callable[..., Any], /, *operands: Value) -> Value:
    def nodes(x: Value) -> Any:
        return tuple(map(nodes, x.items)) if isinstance(x, Record) else number_node(x)

    def values(x: Any) -> Value:
        return Number(x, python=False) if isinstance(x, Node) else tuple_of(map(values, x))

    return values(on_nodes(formula, *map(nodes, operands)))


for _name, _formula in vars(formulas).items():
    if getattr(_formula, "__module__", None) == formulas.__name__ and not _name.startswith("_"):
        rule(_formula)(functools.partial(_compile_formula, _formula))


@definition()
def multiply(z: Pair, w: Pair) -> Pair:
    product = formulas.multiply(z, w)
    if KEEPS_REALS and formulas.is_lost(product):
        return formulas.multiply_infinities(z, w)
    return product


@definition()
def _require_divisor(w: Pair) -> None:
    if formulas.is_zero(w):
        raise ZeroDivisionError(_BY_ZERO)


@definition()
def divide(z: Pair, w: Pair) -> Pair:
    _require_divisor(w)
    re, im, denominator = formulas.smith(z, w)
    quotient = re / denominator, im / denominator
    if KEEPS_REALS and formulas.is_lost(quotient):
        if formulas.isinf(z) and formulas.isfinite(w):
            re, im = formulas.multiply(formulas.direction(z), formulas.conjugate(w))
            return math.inf * re, math.inf * im
        if formulas.isinf(w) and formulas.isfinite(z):
            re, im = formulas.multiply(z, formulas.conjugate(formulas.direction(w)))
            return 0.0 * re, 0.0 * im
    return quotient


@definition()
def add(z: Pair, w: Pair) -> Pair:
    return z[0] + w[0], z[1] + w[1]


@definition()
def subtract(z: Pair, w: Pair) -> Pair:
    return z[0] - w[0], z[1] - w[1]


# In these, `x` is a real number. Its second part is not used.


@definition()
def add_real(z: Pair, x: Pair) -> Pair:
    return z[0] + x[0], z[1]


@definition()
def real_add(x: Pair, z: Pair) -> Pair:
    return add_real(z, x)


@definition()
def subtract_real(z: Pair, x: Pair) -> Pair:
    return z[0] - x[0], z[1]


@definition()
def real_subtract(x: Pair, z: Pair) -> Pair:
    return x[0] - z[0], -z[1]


@definition()
def multiply_real(z: Pair, x: Pair) -> Pair:
    return z[0] * x[0], z[1] * x[0]


@definition()
def real_multiply(x: Pair, z: Pair) -> Pair:
    return multiply_real(z, x)


@definition()
def divide_real(z: Pair, x: Pair) -> Pair:
    _require_divisor(x)
    return z[0] / x[0], z[1] / x[0]


@definition()
def real_divide(x: Pair, z: Pair) -> Pair:
    _require_divisor(z)
    quotient = formulas.real_over(x[0], z)
    if formulas.is_lost(quotient) and np.isfinite(x[0]) and formulas.isinf(z):
        re, im = formulas.direction(z)
        return 0.0 * (x[0] * re), 0.0 * (-x[0] * im)
    return quotient


@definition()
def absolute(z: Pair) -> Any:
    size = formulas.absolute(z)
    if np.isinf(size) & formulas.isfinite(z):
        raise OverflowError("absolute value too large")
    return size


@definition()
def _in_range(z: Pair) -> Pair:
    if formulas.isinf(z):
        raise OverflowError("complex exponentiation")
    return z


@definition()
def whole_power(z: Pair, n: Any) -> Pair:
    result = formulas.one(z)
    for bit in (1, 2, 4, 8, 16, 32, 64):
        if abs(n) >= bit:
            result, z = multiply(result, z) if abs(n) // bit % 2 == 1 else result, multiply(z, z)
    if n < 0:
        if formulas.is_zero(result):
            raise ZeroDivisionError(_OF_ZERO)
        result = divide(formulas.one(z), result)
    return _in_range(result)


@definition()
def power(z: Pair, w: Pair) -> Pair:
    if w[1] == 0 and w[0] == np.floor(w[0]) and abs(w[0]) <= MOST_MULTIPLIED:
        return formulas.with_slope(whole_power(z, w[0]), z, w)
    if formulas.is_zero(z):
        if w[1] != 0 or w[0] < 0:
            raise ZeroDivisionError(_OF_ZERO)
        return formulas.zero_to_the(z, w), formulas.zero_to_the(z, w)
    size, angle = formulas.absolute(z), formulas.angle(z)
    length, phase = size ** w[0], angle * w[0]
    if w[1] != 0:
        length, phase = length / np.exp(angle * w[1]), phase + w[1] * np.log(size)
    elif formulas.isfinite(z):  # a zero changes nothing here, but has a derivative
        length, phase = length / np.exp(angle * w[1]), phase - (0 - w[1] * np.log(size))
    if np.isinf(phase):  # Python takes the C library's domain error for this one
        raise ZeroDivisionError(_OF_ZERO)
    return _in_range((length * np.cos(phase), length * np.sin(phase)))


@definition()
def _equals_real(z: complex, x: float) -> bool:
    return z.imag == 0 and z.real == x  # exact, even for an int that no float holds


def parts(z: Value) -> tuple[Value, Value]:
    """Of a complex number, as numbers of its own kind."""
    re, im = (part(number_node(z)) for part in (ops.real, ops.imag))
    if is_python_number(z):
        return python_number(re), python_number(im)
    return Number(re, python=False), Number(im, python=False)


def pair_of(function: Callable[..., Any], value: Value) -> Record:
    """What `function` makes of its argument."""
    if not is_numeric(value) or (isinstance(value, Array) and value.ndim):
        mismatch(function, value)
    if isinstance(value, Known):
        node = ops.constant(ask(complex, value.value))
    else:
        node = ops.get(value.node) if isinstance(value, Array) else number_node(value)
    if node.numeric.dtype.kind != "c":
        return tuple_of([Number(ops.cast(node, FLOAT.dtype), python=False), lift(np.float64(0))])
    whole = ops.cast(node, COMPLEX.dtype)
    return tuple_of(Number(part(whole), python=False) for part in (ops.real, ops.imag))


def from_pair(result: Value) -> Value:
    """A Python number, from a pair or from one of NumPy's."""
    if isinstance(result, Record):
        return python_number(ops.make_complex(*map(number_node, result.items)))
    return python_number(number_node(result))


# For two complex numbers, then for a real one on the left, and on the right.
_ARITHMETIC = {
    operator.add: (add, real_add, add_real),
    operator.sub: (subtract, real_subtract, subtract_real),
    operator.mul: (multiply, real_multiply, multiply_real),
    operator.truediv: (divide, real_divide, divide_real),
}


def binary(operation: Callable[..., Any], a: Value, b: Value) -> Value:
    """Of two Python numbers, of which at least one is complex."""
    are_complex = is_complex_value(a), is_complex_value(b)
    if operation in (operator.eq, operator.ne):
        if all(are_complex):
            same = python_number(ops.equal(number_node(a), number_node(b)))
        else:
            same = call(_equals_real, *((a, b) if are_complex[0] else (b, a)))
        return same if operation is operator.eq else call(operator.not_, same)
    if operation is not operator.pow and operation not in _ARITHMETIC:
        mismatch(operation, a, b)
    z, w = pair_of(operation, a), pair_of(operation, b)
    if operation is not operator.pow:
        choice = 0 if all(are_complex) or not KEEPS_REALS else 1 + are_complex[0]
        return from_pair(call(_ARITHMETIC[operation][choice], z, w))
    exponent = b.real if isinstance(b, Known) and not are_complex[1] else math.inf
    if abs(exponent) < MOST_MULTIPLIED and exponent == int(exponent):
        return from_pair(call(whole_power, z, int(exponent)))
    return from_pair(call(power, z, w))


def unary(operation: Callable[..., Any], z: Value) -> Value:
    ask(operation, example(z))
    if operation in (operator.pos, operator.neg):
        return z if operation is operator.pos else python_number(ops.negative(number_node(z)))
    return from_pair(call(absolute, pair_of(operation, z)))


@rule(complex)
def _complex(real: Value = Known(0.0), imag: Value | None = None) -> Value:
    if isinstance(real, Known) and imag is None:
        return lift(ask(complex, real.value))
    a, b = pair_of(complex, real).items
    if imag is None:
        return from_pair(tuple_of([a, b]))
    if is_complex_value(imag) and not issubclass(python_type(imag), complex):
        imag = call(float, imag)  # as Python takes it
    c, d = pair_of(complex, imag).items
    # Only the parts that exist are added, so the sign of a zero survives.
    re = call(np.subtract, a, d) if is_complex_value(imag) else a
    return from_pair(tuple_of([re, call(np.add, c, b) if is_complex_value(real) else c]))


@rule(complex.conjugate)
def _conjugate(z: Value, /) -> Value:
    return from_pair(call(formulas.conjugate, pair_of(complex.conjugate, z)))
