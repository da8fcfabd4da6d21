"""Python's own `complex` and `cmath`, which raise where NumPy gives NaN or inf."""

import cmath
import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.ir.types import FLOAT
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import METHODS, PROPERTIES, definition
from anfir.library.abstract.releases import complaint
from anfir.library.abstract.staging import call, refuse_unless
from anfir.library.abstract.values import Known, Record, Value, lift, python_number, tuple_of
from anfir.library.complex import formulas
from anfir.library.complex.formulas import MOST_MULTIPLIED, Pair
from anfir.library.emit.complex_values import (
    is_array,
    is_complex,
    is_operand,
    like,
    parts,
    parts_in,
)
from anfir.library.numpy.complex_calls import complex_rule

_OF_ZERO, _BY_ZERO = complaint(pow, 0j, -1), complaint(operator.truediv, 1j, 0j)
# From 3.14 on, arithmetic follows C: a real operand is not made complex first, and a product or
# quotient that is infinite or 0 does not come out as NaN.
KEEPS_REALS = sys.version_info >= (3, 14)
MIXED = ("add", "subtract", "multiply", "divide")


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
    result = formulas.multiplied(z, abs(n), False, multiply)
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


def _pair(function: Callable[..., Any], value: Value) -> Record:
    if not is_operand(value) or (is_array(value) and example(value).ndim):
        mismatch(function, value)
    return tuple_of(parts_in(value, FLOAT.dtype))


def _from_pair(pair: Value) -> Value:
    return like(0j, parts(pair)) if isinstance(pair, Record) else python_number(number_node(pair))


@complex_rule(complex, always=True)
def _complex(real: Value = Known(0.0), imag: Value | None = None) -> Value:
    if isinstance(real, Known) and imag is None:
        return lift(ask(complex, real.value))
    a, b = _pair(complex, real).items
    if imag is None:
        return like(0j, (a, b))
    c, d = _pair(complex, imag).items
    # Only the parts that exist are added, so the sign of a zero survives.
    re = call(np.subtract, a, d) if is_complex(imag) else a
    return like(0j, (re, call(np.add, c, b) if is_complex(real) else c))


@complex_rule(complex.conjugate, always=True)
def _conjugate(z: Value, /) -> Value:
    return _from_pair(call(formulas.conjugate, _pair(complex.conjugate, z)))


METHODS[complex, "conjugate"] = complex.conjugate
PROPERTIES[complex, "real"], PROPERTIES[complex, "imag"] = np.real, np.imag


@definition()
def _checked(formula: Any, z: Pair) -> Pair:
    if formula is formulas.log and formulas.is_zero(z):
        raise ValueError("math domain error")
    result: Pair = formula(z)
    if formulas.isinf(result):
        raise OverflowError("math range error")
    return result


def _require_finite(function: Callable[..., Any], pair: Value) -> None:
    cause = f"`cmath.{function.__name__}` of inf or NaN is not supported"
    refuse_unless(number_node(call(formulas.isfinite, pair)), cause)


def _function(function: Callable[..., Any], formula: Callable[..., Pair], z: Value, /) -> Value:
    pair = _pair(function, z)
    _require_finite(function, pair)
    return _from_pair(call(_checked, formula, pair))


def _query(function: Callable[..., Any], formula: Callable[..., Any], z: Value, /) -> Value:
    return _from_pair(call(formula, _pair(function, z)))


@definition()
def _phase(z: Pair) -> Any:
    angle = formulas.angle(z)
    if angle == 0 and z[1] != 0 and np.isfinite(z[0]):  # `cmath` reports the underflow
        raise OverflowError("math range error")
    return angle


for _name in ("exp", "sqrt", "sin", "cos"):
    _pair_of_functions = getattr(cmath, _name), getattr(formulas, _name)
    complex_rule(_pair_of_functions[0], always=True)(
        functools.partial(_function, *_pair_of_functions)
    )
for _test, _formula in (
    (cmath.isfinite, formulas.isfinite),
    (cmath.isinf, formulas.isinf),
    (cmath.isnan, formulas.isnan),
    (cmath.phase, _phase),
):
    complex_rule(_test, always=True)(functools.partial(_query, _test, _formula))


@complex_rule(cmath.log, always=True)
def _log(z: Value, base: Value | None = None, /) -> Value:
    if base is None:
        return _function(cmath.log, formulas.log, z)
    _require_finite(cmath.log, pair := _pair(cmath.log, z))
    # With a base, `cmath` reports the pole of the base's logarithm alone.
    return call(_in_base, _from_pair(call(formulas.log, pair)), base)


@definition()
def _in_base(logarithm: complex, base: Any) -> complex:
    if base == 1:
        raise ValueError("math domain error")
    return logarithm / cmath.log(base)


@complex_rule(cmath.polar, always=True)
def _polar(z: Value, /) -> Value:
    return tuple_of(_query(cmath.polar, formula, z) for formula in (absolute, formulas.angle))


@complex_rule(cmath.rect, always=True)
def _rect(r: Value, phi: Value, /) -> Value:
    ask(cmath.rect, example(r), example(phi))
    size, angle = call(float, r), call(float, phi)
    _require_finite(cmath.rect, tuple_of([size, angle]))
    return like(0j, [call(np.multiply, size, call(f, angle)) for f in (math.cos, math.sin)])
