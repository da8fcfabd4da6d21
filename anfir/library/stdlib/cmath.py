"""`cmath`, which raises where NumPy gives NaN or inf."""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call, refuse_unless
from anfir.library.abstract.values import (
    Value,
    tuple_of,
)
from anfir.library.emit.complex_numbers import absolute, from_pair, pair_of
from anfir.ops import complex_formulas as formulas
from anfir.ops.complex_formulas import Pair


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
    pair = pair_of(function, z)
    _require_finite(function, pair)
    return from_pair(call(_checked, formula, pair))


def _query(function: Callable[..., Any], formula: Callable[..., Any], z: Value, /) -> Value:
    return from_pair(call(formula, pair_of(function, z)))


@definition()
def _phase(z: Pair) -> Any:
    angle = formulas.angle(z)
    if angle == 0 and z[1] != 0 and np.isfinite(z[0]):  # `cmath` reports the underflow
        raise OverflowError("math range error")
    return angle


for _name in ("exp", "sqrt", "sin", "cos"):
    _functions = getattr(cmath, _name), getattr(formulas, _name)
    rule(_functions[0])(functools.partial(_function, *_functions))
for _test, _formula in (
    (cmath.isfinite, formulas.isfinite),
    (cmath.isinf, formulas.isinf),
    (cmath.isnan, formulas.isnan),
    (cmath.phase, _phase),
):
    rule(_test)(functools.partial(_query, _test, _formula))


@rule(cmath.log)
def _log(z: Value, base: Value | None = None, /) -> Value:
    if base is None:
        return _function(cmath.log, formulas.log, z)
    _require_finite(cmath.log, pair := pair_of(cmath.log, z))
    # With a base, `cmath` reports the pole of the base's logarithm alone.
    return call(_in_base, from_pair(call(formulas.log, pair)), base)


@definition()
def _in_base(logarithm: complex, base: Any) -> complex:
    if base == 1:
        raise ValueError("math domain error")
    return logarithm / cmath.log(base)


@rule(cmath.polar)
def _polar(z: Value, /) -> Value:
    return tuple_of(_query(cmath.polar, formula, z) for formula in (absolute, formulas.angle))


@rule(cmath.rect)
def _rect(r: Value, phi: Value, /) -> Value:
    ask(cmath.rect, example(r), example(phi))
    size, angle = call(float, r), call(float, phi)
    _require_finite(cmath.rect, tuple_of([size, angle]))
    return from_pair(
        tuple_of(call(np.multiply, size, call(f, angle)) for f in (math.cos, math.sin))
    )
