"""`np.round` and `np.clip`."""

from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import FLOAT, DType
from anfir.library.abstract import releases
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Number,
    Value,
    checked_dtype,
    is_python_number,
    python_type,
)
from anfir.library.emit import arrays, orders, ufuncs
from anfir.ops import slopes


def _power_of_ten(exponent: int) -> float:
    """By repeated products, as in NumPy: past 1e22 they are not the nearest floats."""
    power = 1.0
    for _ in range(min(exponent, 309)):
        power *= 10.0
    return power


def _rounded(node: Node, digits: int) -> Node:
    dtype = node.numeric.dtype
    if dtype.kind == "c":
        return ops.make_complex(*(_rounded(part(node), digits) for part in (ops.real, ops.imag)))
    if dtype.kind != "f" and digits >= 0:
        return node
    node = node if dtype.kind == "f" else ops.cast(node, FLOAT.dtype)
    scale = ops.cast(_power_of_ten(abs(digits)), node.numeric.dtype)
    there, back = (ops.multiply, ops.divide) if digits >= 0 else (ops.divide, ops.multiply)
    return ops.cast(back(ops.rint(there(node, scale)), scale), dtype)


@rule(np.round, np.around, samples=["f(matrix, 1)", "f(vector)"])
def _round(a: Value, decimals: Value = Known(0)) -> Value:
    a = arrays.numeric(a)
    digits: Any = known(decimals, "`decimals`")
    given = example(a)
    model = ask(np.round, given, digits)
    if model is given and isinstance(a, Array):
        return a
    node = _rounded(arrays.contents(a, checked_dtype(model.dtype)), digits)
    if not isinstance(a, Array) or not isinstance(model, np.ndarray):
        return arrays.result(node)
    return arrays.allocate(node, orders.of_result(np.round, a, digits, gaps_matter=True))


def _reachable(bound: Value, dtype: DType, is_lower: bool) -> Value:
    """A Python int beyond the range of the dtype is no limit at all."""
    if (
        python_type(bound) is not int
        or dtype.kind not in "iu"
        or not releases.CLIP_IGNORES_WIDE_INTS
    ):
        return bound
    limit = np.iinfo(dtype).min if is_lower else np.iinfo(dtype).max
    if isinstance(bound, Known):
        return Known((max if is_lower else min)(bound.real, limit))
    tighter = ops.maximum if is_lower else ops.minimum
    return Number(tighter(number_node(bound), min(limit, 2**63 - 1)), python=True)


def _between(x: Node, low: Node, high: Node) -> Node:
    clipped, ends = _bounded(x, low, high), [ops.constant_or(end) for end in (low, high)]
    are_apart = None not in ends and ends[0] != ends[1]
    if are_apart or not current.stage.derivative_order or x.numeric.dtype.kind != "f":
        return clipped
    # Between equal bounds it is the bound, so a tie gives `x` no share of the slope.
    is_pinned = ops.bitwise_and(ops.equal(x, low), ops.equal(low, high))
    return slopes.differentiated_as(clipped, ops.select(is_pinned, high, clipped))


def _bounded(x: Node, low: Node, high: Node) -> Node:
    # The order of the operands decides between 0.0 and -0.0.
    if low.numeric.ndim or high.numeric.ndim or not releases.CLIP_KEEPS_ZEROS_SIGN:
        return ops.minimum(ops.maximum(x, low), high)
    return ops.minimum(high, ops.maximum(low, x))


def _copied(x: Value, dtype: DType, out: Value) -> Value:
    """By a ufunc, which checks `out` as that of `clip` does."""
    if dtype.kind == "b":
        return call(np.logical_or, x, False, out=out)
    return call(np.positive, x, out=out)


@rule(np.ndarray.clip, samples=["f(matrix, -0.5, number)", "f(vector, max=other)"])
def _clip_method(a: Value, /, min: Value = NONE, max: Value = NONE, out: Value = NONE) -> Value:
    x = arrays.as_array(a) if is_python_number(a) else arrays.numeric(a)
    own = np.asarray(example(x)).dtype
    low, high = _reachable(min, own, is_lower=True), _reachable(max, own, is_lower=False)
    if low == NONE and high == NONE:
        ask(np.ndarray.clip, np.zeros(1, own))
        return _copied(x, own, out)
    if NONE in (low, high):
        return call(*((np.minimum, x, high) if low == NONE else (np.maximum, x, low)), out=out)
    operands = [x, arrays.numeric(low), arrays.numeric(high)]
    dtype = checked_dtype(np.result_type(*map(example, operands)))
    clipped = ufuncs.elementwise(_between, operands, [dtype] * 3)
    return clipped if out == NONE else _copied(clipped, dtype, out)


@rule(np.clip, samples=["f(matrix, -0.5, number)", "f(matrix, None, line)", "f(vector, min=other)"])
def _clip(
    a: Value,
    a_min: Value | None = None,
    a_max: Value | None = None,
    out: Value = NONE,
    *,
    min: Value | None = None,
    max: Value | None = None,
) -> Value:
    if not (a_min or a_max):
        ask(np.clip, 0, min=0)  # older releases have no such names
        return _clip_method(a, min or NONE, max or NONE, out)
    if not (a_min and a_max) or min or max:
        raise Unsupported("give `np.clip` both `a_min` and `a_max`, or else `min` and `max`")
    return _clip_method(a, a_min, a_max, out)


for _owner in (np.ndarray, np.generic):
    METHODS[_owner, "round"], METHODS[_owner, "clip"] = np.round, np.ndarray.clip
