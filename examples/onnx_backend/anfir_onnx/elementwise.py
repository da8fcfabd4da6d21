"""Element-wise primitives by name, with NumPy's results for NaNs, infinities and zero divisors."""

import math
import operator
from collections.abc import Callable

import numpy as np

from anfir_onnx.builder import BOOL, INT, Value
from anfir_onnx.errors import Unsupported

Rule = Callable[..., Value]


def computable(x: Value) -> Value:
    """`x` in a dtype for which onnxruntime has arithmetic."""
    if x.dtype.name not in ("bool", "int32", "int64", "float32", "float64"):
        raise Unsupported(f"onnxruntime lacks arithmetic on {x.dtype}")
    return x.cast(INT) if x.dtype == BOOL else x


def isnan(x: Value) -> Value:
    return ~x.equals(x)


def _isinf(x: Value) -> Value:
    return abs(x).equals(math.inf) if x.dtype.kind == "f" else isnan(x)


def is_negative(x: Value) -> Value:
    """Whether a float is below zero or is -0.0."""
    return (x < 0) | (x.like(1) / x < 0)


def _direct(op: str) -> Rule:
    return lambda x, *rest: x.op(op, *rest)


def _float32_only(op: str) -> Rule:
    def rule(x: Value) -> Value:
        if x.dtype != np.float32:
            raise Unsupported(f"onnxruntime has {op} only for float32")
        return x.op(op)

    return rule


def _remainder(x: Value, y: Value) -> Value:
    if x.dtype.kind != "f":
        return x.op("Mod", (y.equals(0) | y.equals(-1)).where(1, y))  # the machine traps on these
    rest = x.op("Mod", y, fmod=1)
    wrapped = ((rest < 0) ^ (y < 0)).where(rest + y, rest)
    return rest.equals(0).where((y < 0).where(y.like(-0.0), 0), wrapped)


def _floor_divide(x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        rest = x.op("Mod", y, fmod=1)
        wraps = ~rest.equals(0) & ((rest < 0) ^ (y < 0))
        whole = ((x - rest) / y - wraps.cast(x.dtype)).op("Round")
        return y.equals(0).where(x / y, whole.equals(0).where(x / y * 0, whole))
    traps = y.equals(0) | y.equals(-1)
    truncated = x / traps.where(1, y)
    wraps = ~(truncated * y).equals(x) & ((x < 0) ^ (y < 0))
    return traps.where(x * y, truncated - wraps.cast(x.dtype))


def _power(x: Value, y: Value) -> Value:
    if x.dtype.kind != "f":
        raise Unsupported("onnxruntime rounds the powers of ints")
    return x.op("Pow", y)


def _multiply_overflows(x: Value, y: Value) -> Value:
    is_undone = x.equals(0) | _floor_divide(x * y, x).equals(y)
    return ~is_undone | (x.equals(-1) & y.equals(-(2**63)))


def _log1p(x: Value) -> Value:
    """Kahan's formula, in which the rounding of 1 + x cancels."""
    u = x + 1
    return (u.equals(1) | x.equals(math.inf)).where(x, u.op("Log") * (x / (u - 1)))


def _expm1(x: Value) -> Value:
    u = x.op("Exp")
    return u.equals(1).where(x, (abs(x) < 1).where((u - 1) * x / u.op("Log"), u - 1))


def _cosh(x: Value) -> Value:
    root = (abs(x) * 0.5).op("Exp")  # exp(x) overflows before cosh(x) does
    return root * 0.5 * root + x.like(0.5) / root / root


def _sech_squared(x: Value) -> Value:
    e = (abs(x) * -2).op("Exp")
    return e * 4 / ((e + 1) * (e + 1))


def _logaddexp(x: Value, y: Value) -> Value:
    unequal = (x > y).where(x, y) + _log1p((-abs(x - y)).op("Exp"))
    return x.equals(y).where(x + math.log(2), unequal)


def _is_pole(y: Value, divisor: Value) -> Value:
    return y.equals(math.inf) & (abs(divisor) < 1e-18)


def _scale(x: Value, y: Value) -> Value:
    return (isnan(x * y) & (x.equals(0) | y.equals(0))).where(0, x * y)


def _scale_tangent(d: Value, y: Value) -> Value:
    return isnan(d).where(d, _scale(d, y))


def _scale_cotangent(g: Value, y: Value, zero: Value) -> Value:
    at_zero = g.equals(0).where(-(-g - zero), zero)
    return y.equals(0).where(at_zero, g.equals(0).where(g, g * y))


def _scale_at_pole(g: Value, y: Value, divisor: Value) -> Value:
    at_zero = (_is_pole(abs(y), divisor) & ~is_negative(g)).where(math.nan, g)
    return g.equals(0).where(at_zero, y.equals(0).where(0, g * y))


def _power_of_zero(x: Value, k: Value, m: Value) -> Value:
    pole = m.op("Mod", m.like(2), fmod=1).equals(0).where(x.like(math.inf), -math.inf)
    limit = (k > 0).where(0, (k.equals(0) & m.equals(0)).where(1, pole))
    return _spread(limit, x)


def _spread(x: Value, like: Value) -> Value:
    return x.op("Expand", like.shape())


ELEMENTWISE: dict[str, Rule] = {
    **{op.lower(): _direct(op) for op in ("Sqrt", "Exp", "Log", "Sin", "Cos", "Tanh")},
    **{f"arc{f}": _float32_only(f"A{f}") for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "erf": _float32_only("Erf"),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "absolute_from_right": abs,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "sign": lambda x: isnan(x).where(x, (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)),
    "maximum": lambda x, y: ((x > y) | isnan(x)).where(x, y),
    "minimum": lambda x, y: ((x < y) | isnan(x)).where(x, y),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": lambda x, y: x.equals(y),
    "not_equal": lambda x, y: ~x.equals(y),
    "isnan": isnan,
    "isinf": _isinf,
    "isfinite": lambda x: (x - x).equals(0),
    "bitwise_and": _direct("BitwiseAnd"),
    "bitwise_or": _direct("BitwiseOr"),
    "bitwise_xor": _direct("BitwiseXor"),
    "add_overflows": lambda x, y: (x + y < x) ^ (y < 0),
    "subtract_overflows": lambda x, y: (x - y > x) ^ (y < 0),
    "multiply_overflows": _multiply_overflows,
    "divide_ints": lambda x, y: x.cast(np.float64) / y.cast(np.float64),
    "floor": _direct("Floor"),
    "ceil": _direct("Ceil"),
    "rint": _direct("Round"),
    "trunc": lambda x: (x < 0).where(x.op("Ceil"), x.op("Floor")),
    "tan": lambda x: x.op("Sin") / x.op("Cos"),
    "sinh": lambda x: x.op("Tanh") * _cosh(x),
    "cosh": _cosh,
    "sech_squared": _sech_squared,
    "exp2": lambda x: x.like(2).op("Pow", x),
    "expm1": _expm1,
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "log2": lambda x: x.op("Log") / math.log(2),
    "log10": lambda x: x.op("Log") / math.log(10),
    # These restate `anfir.ops.scaling`, which decides what a zero times an infinity is.
    "scale": _scale,
    "scale_tangent": _scale_tangent,
    "scale_cotangent": _scale_cotangent,
    "scale_at_pole": _scale_at_pole,
    "as_pole": lambda y: isnan(y).where(math.inf, y),
    "nan_at_pole": lambda y, divisor: _is_pole(abs(y), divisor).where(math.nan, y),
    "replace_at_pole": lambda x, y, divisor, z: (_isinf(y) & divisor.equals(0)).where(z, x),
    "zero_if_infinite": lambda g, x: (x.equals(0) & isnan(g - g)).where(0, g),
    "tangent_at_kink": lambda d, x: (x.equals(0) & ~isnan(d)).where(0, d),
    "cotangent_at_kink": lambda g, x: (x.equals(0) & ~g.equals(0)).where(0, g),
    "power_of_zero": _power_of_zero,
    "differentiated_as": _spread,
}
