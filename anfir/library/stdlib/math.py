"""The `math` module, which raises where NumPy gives NaN or inf."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import FLOAT, INT
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.releases import complaint
from anfir.library.abstract.staging import Raises, call, prefer_unrolled, require
from anfir.library.abstract.values import NONE, Known, Value, python_number, python_type, tuple_of
from anfir.library.emit import integers
from anfir.library.emit.numbers import float_argument, index_node, truncated

Compute = Callable[[Node], Node]
Domain = Compute


def _below(limit: float) -> Domain:
    return lambda x: ops.less(x, limit)


def _at_most(limit: float) -> Domain:
    return lambda x: ops.less_equal(x, limit)


def _beyond_one(x: Node) -> Node:
    return ops.greater(ops.absolute(x), 1)


def _is_pole(x: Node) -> Node:
    return ops.bitwise_and(ops.less_equal(x, 0), ops.equal(x, ops.floor(x)))


_OUTSIDE_DOMAIN: dict[Callable[..., float], Domain] = {
    math.sqrt: _below(0),
    math.log: _at_most(0),
    math.log2: _at_most(0),
    math.log10: _at_most(0),
    math.log1p: _at_most(-1),
    math.asin: _beyond_one,
    math.acos: _beyond_one,
    math.acosh: _below(1),
    math.atanh: lambda x: ops.greater_equal(ops.absolute(x), 1),
    math.gamma: _is_pole,
    math.lgamma: lambda x: ops.bitwise_and(_is_pole(x), ops.isfinite(x)),
    math.sin: ops.isinf,
    math.cos: ops.isinf,
    math.tan: ops.isinf,
}
_MAY_OVERFLOW = (math.exp, math.expm1, math.exp2, math.sinh, math.cosh, math.gamma, math.lgamma)
BEYOND_ANY_EXPONENT = 4096
_MOST_FOLDED = 1000  # a larger factorial could take for ever, in code that may never run
_SAME_NAME = """sqrt cbrt exp exp2 expm1 log1p log2 log10 sin cos tan sinh cosh tanh
    erf erfc gamma lgamma isnan isinf isfinite"""
_COMPUTATIONS: dict[Callable[..., float], Compute] = {
    **{getattr(math, name): getattr(ops, name) for name in _SAME_NAME.split()},
    math.asin: ops.arcsin,
    math.acos: ops.arccos,
    math.atan: ops.arctan,
    math.asinh: ops.arcsinh,
    math.acosh: ops.arccosh,
    math.atanh: ops.arctanh,
    math.fabs: ops.absolute,
    math.degrees: lambda x: ops.multiply(x, 180 / math.pi),
    math.radians: lambda x: ops.multiply(x, math.pi / 180),
}


def _require_in_range(result: Node, *operands: Node) -> None:
    excuses = (ops.invert(ops.isinf(result)), *map(ops.isinf, operands))
    require(functools.reduce(ops.bitwise_or, excuses), OverflowError, "math range error")


def _apply(function: Callable[..., float], compute: Compute, value: Value, /) -> Value:
    if isinstance(value, Known):
        return Known(ask(function, value.value))
    x = float_argument(value)
    if function in _OUTSIDE_DOMAIN:
        message = complaint(function, -2.0) or complaint(function, math.inf)
        require(ops.invert(_OUTSIDE_DOMAIN[function](x)), ValueError, message)
    result = compute(x)
    if function in _MAY_OVERFLOW:
        _require_in_range(result, x)
    return python_number(result)


def _round(function: Callable[..., int], prim: ops.Primitive, value: Value, /) -> Value:
    if isinstance(value, Known):
        return Known(ask(function, value.value))
    if function is math.trunc:  # the others fall back on `float`
        ask(function, example(value))
    if python_type(value) in (bool, int):
        return python_number(index_node(value))
    return python_number(truncated(prim(float_argument(value))))


for _function, _compute in _COMPUTATIONS.items():
    rule(_function)(functools.partial(_apply, _function, _compute))
for _rounding, _prim in ((math.floor, ops.floor), (math.ceil, ops.ceil), (math.trunc, ops.trunc)):
    rule(_rounding)(functools.partial(_round, _rounding, _prim))


@rule(math.log)
def _log(x: Value, base: Value | None = None, /) -> Value:
    result = _apply(math.log, ops.log, x)
    return (
        result if base is None else call(operator.truediv, result, _apply(math.log, ops.log, base))
    )


@rule(math.atan2)
def _atan2(y: Value, x: Value, /) -> Value:
    return python_number(ops.arctan2(float_argument(y), float_argument(x)))


@rule(math.copysign)
def _copysign(x: Value, y: Value, /) -> Value:
    return python_number(ops.copysign(float_argument(x), float_argument(y)))


@rule(math.fmod)
def _fmod(a: Value, b: Value, /) -> Value:
    x, y = float_argument(a), float_argument(b)
    result = ops.fmod(x, y)
    given = ops.bitwise_or(ops.isnan(x), ops.isnan(y))
    require(ops.bitwise_or(ops.equal(result, result), given), ValueError, "math domain error")
    return python_number(result)


@rule(math.pow)
def _pow(a: Value, b: Value, /) -> Value:
    x, y = float_argument(a), float_argument(b)
    pole = ops.bitwise_and(ops.equal(x, 0), ops.less(y, 0))
    root = ops.bitwise_and(ops.less(x, 0), ops.not_equal(ops.floor(y), y))
    finite = ops.bitwise_and(ops.isfinite(x), ops.isfinite(y))
    outside = ops.bitwise_and(ops.bitwise_or(pole, root), finite)
    require(ops.invert(outside), ValueError, "math domain error")
    result = ops.power(x, y)
    _require_in_range(result, x, y)
    return python_number(result)


def fractional_part(x: Node) -> Node:
    part = ops.select(ops.isinf(x), 0, ops.subtract(x, ops.trunc(x)))
    # Only a zero needs its sign set, and `copysign` would spoil the derivative at -1.0.
    return ops.select(ops.less(ops.copysign(1, x), 0), ops.negative(ops.subtract(0, part)), part)


@rule(math.modf)
def _modf(value: Value, /) -> Value:
    x = float_argument(value)
    return tuple_of(map(python_number, (fractional_part(x), ops.trunc(x))))


@rule(math.frexp)
def _frexp(value: Value, /) -> Value:
    x = float_argument(value)
    exponent = ops.exponent(x)
    parts = ops.ldexp(x, ops.negative(exponent)), ops.cast(exponent, INT.dtype)
    return tuple_of(map(python_number, parts))


@rule(math.ldexp)
def _ldexp(value: Value, i: Value, /) -> Value:
    x = float_argument(value)
    if python_type(i) not in (bool, int):
        raise Raises(TypeError("Expected an int as second argument to ldexp."))
    n = ops.minimum(ops.maximum(index_node(i), -BEYOND_ANY_EXPONENT), BEYOND_ANY_EXPONENT)
    result = ops.ldexp(x, ops.cast(n, FLOAT.dtype))
    _require_in_range(result, x)
    return python_number(result)


@rule(float.is_integer)
def _is_integer(value: Value, /) -> Value:
    x = float_argument(value)
    return python_number(ops.bitwise_and(ops.isfinite(x), ops.equal(x, ops.floor(x))))


METHODS[float, "is_integer"] = METHODS[np.floating, "is_integer"] = float.is_integer
if hasattr(int, "is_integer"):
    METHODS[int, "is_integer"] = float.is_integer


def _of_ints(function: Callable[..., Any], algorithm: Callable[..., int], *args: Value) -> Value:
    if function is math.perm and args[1:] in ((), (NONE,)):
        function, algorithm, args = math.factorial, integers.factorial, args[:1]
    ask(function, *(1 if python_type(x) is int else example(x) for x in args))
    constants = [x.value for x in args if isinstance(x, Known) and x.real <= _MOST_FOLDED]
    if len(constants) == len(args):
        return Known(ask(function, *constants))
    if function in (math.factorial, math.perm, math.comb, math.lcm):
        prefer_unrolled()
    return call(algorithm, *(python_number(index_node(x)) for x in args))


for _name in ("factorial", "perm", "comb", "gcd", "lcm", "isqrt", "bit_length"):
    _function = getattr(math, _name, int.bit_length)
    rule(_function)(functools.partial(_of_ints, _function, getattr(integers, _name)))
METHODS[int, "bit_length"] = int.bit_length
