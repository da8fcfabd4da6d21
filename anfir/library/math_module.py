"""The `math` module, which raises where NumPy gives NaN or inf."""

import functools
import math
import operator
from collections.abc import Callable

from anfir import ops
from anfir.ir import Node
from anfir.library.examples import ask, example
from anfir.library.numbers import float_argument, index_node, truncated
from anfir.library.registry import rule
from anfir.library.staging import call, require
from anfir.library.values import Known, Value, python_number, python_type

Domain = Callable[[Node], Node]


def _below(limit: float) -> Domain:
    return lambda x: ops.less(x, limit)


def _at_most(limit: float) -> Domain:
    return lambda x: ops.less_equal(x, limit)


def _beyond_one(x: Node) -> Node:
    return ops.greater(ops.absolute(x), 1)


_OUTSIDE_DOMAIN: dict[Callable[..., float], Domain] = {
    math.sqrt: _below(0),
    math.log: _at_most(0),
    math.log2: _at_most(0),
    math.log10: _at_most(0),
    math.log1p: _at_most(-1),
    math.asin: _beyond_one,
    math.acos: _beyond_one,
    math.sin: ops.isinf,
    math.cos: ops.isinf,
    math.tan: ops.isinf,
}
_MAY_OVERFLOW = (math.exp, math.expm1, math.sinh, math.cosh)
_SAME_NAME = "sqrt exp expm1 log1p log2 log10 sin cos tan sinh cosh tanh isnan isinf isfinite"
_PRIMITIVES: dict[Callable[..., float], ops.Primitive] = {
    **{getattr(math, name): getattr(ops, name) for name in _SAME_NAME.split()},
    math.asin: ops.arcsin,
    math.acos: ops.arccos,
    math.atan: ops.arctan,
    math.fabs: ops.absolute,
}


def _apply(function: Callable[..., float], prim: ops.Primitive, value: Value, /) -> Value:
    if isinstance(value, Known):
        return Known(ask(function, value.value))
    x = float_argument(value)
    if function in _OUTSIDE_DOMAIN:
        require(ops.invert(_OUTSIDE_DOMAIN[function](x)), ValueError, "math domain error")
    result = prim(x)
    if function in _MAY_OVERFLOW:
        fine = ops.bitwise_or(ops.invert(ops.isinf(result)), ops.isinf(x))
        require(fine, OverflowError, "math range error")
    return python_number(result)


def _round(function: Callable[..., int], prim: ops.Primitive, value: Value, /) -> Value:
    if isinstance(value, Known):
        return Known(ask(function, value.value))
    if function is math.trunc:  # the others fall back on `float`
        ask(function, example(value))
    if python_type(value) in (bool, int):
        return python_number(index_node(value))
    return python_number(truncated(prim(float_argument(value))))


for _function, _prim in _PRIMITIVES.items():
    rule(_function)(functools.partial(_apply, _function, _prim))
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


@rule(math.hypot)
def _hypot(x: Value, y: Value, /) -> Value:
    return python_number(ops.hypot(float_argument(x), float_argument(y)))
