"""Element-wise functions that are not one primitive: formulas, or calls of NumPy."""

import functools
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import INT
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.values import Array, Value, checked_dtype, tuple_of
from anfir.library.emit import arrays, orders
from anfir.library.emit.ufuncs import Compute, elementwise
from anfir.library.numpy.intrinsics import from_numpy
from anfir.library.stdlib.math import BEYOND_ANY_EXPONENT, fractional_part


@definition(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * np.asarray(x)
    # Near zero, the derivatives of the quotient are differences of terms that cancel.
    is_small = np.abs(angle) < 1
    square, safe = np.where(is_small, angle, 0) ** 2, np.where(is_small, 1, angle)
    series = 1.0
    for k in (20, 18, 16, 14, 12, 10, 8, 6, 4, 2):
        series = 1 - square * (1 / (k * (k + 1))) * series
    return np.where(is_small, series, np.sin(safe) / safe)[()]


@definition(np.divmod)
def _divmod(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def _both(ufunc: np.ufunc, x: Value, *outputs: Compute) -> Value:
    """The outputs of a ufunc that has two."""
    value = arrays.numeric(x)
    dtype = checked_dtype(ask(ufunc, example(value))[0].dtype)
    return tuple_of(elementwise(compute, [value], [dtype]) for compute in outputs)


@rule(np.modf)
def _modf(x: Value, /) -> Value:
    return _both(np.modf, x, fractional_part, ops.trunc)


@rule(np.frexp)
def _frexp(x: Value, /) -> Value:
    def mantissa(node: Node) -> Node:
        return ops.ldexp(node, ops.negative(ops.exponent(node)))

    def exponent(node: Node) -> Node:
        return ops.cast(ops.exponent(node), np.dtype(np.intc))

    return _both(np.frexp, x, mantissa, exponent)


@rule(np.ldexp, samples=["f(vector, indices)", "f(number, -2)"])
def _ldexp(x1: Value, x2: Value, /) -> Value:
    def scaled(x: Node, n: Node) -> Node:
        bounded = ops.minimum(ops.maximum(n, -BEYOND_ANY_EXPONENT), BEYOND_ANY_EXPONENT)
        return ops.ldexp(x, ops.cast(bounded, x.numeric.dtype))

    values = [arrays.numeric(x1), arrays.numeric(x2)]
    dtype = checked_dtype(ask(np.ldexp, *map(example, values)).dtype)
    return elementwise(scaled, values, [dtype, INT.dtype])


@definition(np.fix)
def _fix(x: Any) -> Any:
    return np.trunc(x)


def _by_numpy(ufunc: np.ufunc, /, *operands: Value) -> Value:
    values = list(map(arrays.numeric, operands))
    if len(values) != ufunc.nin:
        raise Unsupported(f"`{ufunc.__name__}` is supported with {ufunc.nin} inputs and no `out`")
    found = from_numpy(ufunc, ask(ufunc, *map(example, values)), *values)
    order = orders.of_ufunc([x for x in values if isinstance(x, Array)])
    return arrays.result(arrays.contents(found), order)


for _ufunc in (np.gcd, np.lcm, np.bitwise_count, np.nextafter, np.spacing):
    rule(_ufunc)(functools.partial(_by_numpy, _ufunc))
