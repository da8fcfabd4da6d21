"""Arithmetic, comparisons and bit operations. Each is total: errors are separate checks."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.types import FLOAT, DType, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.elementwise import Element, Elementwise, ScalarBuilder, cast, primitive, select
from anfir.ops.scaling import tangent_at_kink

_PAIRS = ((0.3, 1.7), (-2.5, 0.6), (1.2, -0.7))


def _same(d: Term, *_: Term) -> Term:
    return d


def _negated(d: Term, *_: Term) -> Term:
    return -d


add = primitive(
    np.add,
    lambda b, x, y: x | y if x.kind == "b" else x + y,
    jvp=[_same, _same],
    transpose=[_same, _same],
    samples=_PAIRS,
)
subtract = primitive(
    np.subtract,
    lambda b, x, y: x - y,
    jvp=[_same, _negated],
    transpose=[_same, _negated],
    samples=_PAIRS,
)
negative = primitive(np.negative, lambda b, x: -x, jvp=[_negated], transpose=[_negated])
multiply = primitive(
    np.multiply,
    lambda b, x, y: x * y,
    jvp=[lambda d, out, x, y: d * y, lambda d, out, x, y: d * x],
    samples=_PAIRS,
)
divide = primitive(
    np.divide,
    lambda b, x, y: x / y,
    jvp=[lambda d, out, x, y: d / y, lambda d, out, x, y: -(d * (out * (1 / y)))],
    costly=True,
    samples=_PAIRS,
)


def _divmod(b: ScalarBuilder, x: Element, y: Element) -> tuple[Element, Element]:
    if x.kind == "f":
        rest = x % y
        wraps = (rest != 0) & ((rest < 0) != (y < 0))
        exact = (x - rest) / y - b.select(wraps, x.like(1), 0)
        whole = b.math("floor", exact)
        whole = b.select(exact - whole > 0.5, whole + 1, whole)
        whole = b.select(exact == 0, b.math("copysign", x.like(0), x / y), whole)
        rest = b.select(
            rest == 0, b.math("copysign", x.like(0), y), b.select(wraps, rest + y, rest)
        )
        return b.select(y == 0, x / y, whole), rest
    if x.kind == "u":
        divisor = b.select(y == 0, 1, y)
        return b.select(y == 0, 0, x / divisor), x % divisor
    # The machine traps on 0, and on -1 with the lowest int.
    traps = (y == 0) | (y == -1)
    divisor = b.select(traps, 1, y)
    whole, rest = b.select(traps, x * y, x / divisor), x % divisor
    wraps = (rest != 0) & ((rest < 0) != (y < 0))
    return b.select(wraps, whole - 1, whole), b.select(wraps, rest + y, rest)


floor_divide = primitive(
    np.floor_divide,
    lambda b, x, y: _divmod(b, x, y)[0],
    jvp=[None, None],
    costly=True,
    samples=_PAIRS,
)
remainder = primitive(
    np.remainder,
    lambda b, x, y: _divmod(b, x, y)[1],
    jvp=[_same, lambda d, out, x, y: -(d * floor_divide(x, y))],
    costly=True,
    samples=_PAIRS,
)


def _absolute(b: ScalarBuilder, x: Element) -> Element:
    if x.kind == "f":
        return b.math("fabs", x)
    return b.select(x < 0, -x, x) if x.kind == "i" else x


def _slope_from_right(x: Term) -> Term:
    return sign(sign(x) + 0.5)


absolute = primitive(
    np.absolute, _absolute, jvp=[lambda d, out, x: tangent_at_kink(d, x) * _slope_from_right(x)]
)
# What `absolute` becomes once it has been differentiated. Its slope at 0 is 1.
absolute_from_right = Elementwise(
    "absolute_from_right", np.absolute, _absolute, jvp=[lambda d, out, x: d * _slope_from_right(x)]
)
sign: Elementwise = primitive(
    np.sign,
    lambda b, x: b.select(x > 0, 1, b.select(x < 0, -1, b.select(x == 0, 0, x))),
    jvp=[None],
)


def _comparison(name: str, compare: Callable[[Any, Any], Any]) -> Elementwise:
    return primitive(
        getattr(np, name), lambda b, x, y: compare(x, y), predicate=True, samples=_PAIRS
    )


less, less_equal = _comparison("less", operator.lt), _comparison("less_equal", operator.le)
greater = _comparison("greater", operator.gt)
greater_equal = _comparison("greater_equal", operator.ge)
equal, not_equal = _comparison("equal", operator.eq), _comparison("not_equal", operator.ne)


def _extremum(name: str, beats: Elementwise) -> Elementwise:
    def share(x: Term, y: Term) -> Term:
        """The share of the derivative that goes to `x`. A tie is split evenly."""
        return select(equal(x, y), 0.5, cast(beats(x, y), x.dtype))

    return primitive(
        getattr(np, name),
        lambda b, x, y: b.select(beats.scalar(b, x, y) | (x != x), x, y),
        jvp=[lambda d, out, x, y: d * share(x, y), lambda d, out, x, y: d * share(y, x)],
        takes_complex=True,
        samples=_PAIRS,
    )


maximum, minimum = _extremum("maximum", greater), _extremum("minimum", less)

_INT_PAIRS = ((13, 3), (-7, 2), (5, 64), (5, -1))
bitwise_and = primitive(np.bitwise_and, lambda b, x, y: x & y, samples=_INT_PAIRS)
bitwise_or = primitive(np.bitwise_or, lambda b, x, y: x | y, samples=_INT_PAIRS)
bitwise_xor = primitive(np.bitwise_xor, lambda b, x, y: x ^ y, samples=_INT_PAIRS)
invert = primitive(np.invert, lambda b, x: ~x, samples=(5, -1, 0))
left_shift = primitive(
    np.left_shift,
    lambda b, x, y: b.select((y >= 0) & (y < x.bits), x << y, 0),
    samples=_INT_PAIRS,
)
right_shift = primitive(
    np.right_shift,
    lambda b, x, y: b.select((y >= 0) & (y < x.bits), x >> y, b.select(x < 0, x.like(-1), 0)),
    samples=_INT_PAIRS,
)


class _OfSingleInts(Elementwise):
    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> None:
        return None


def _overflow_test(name: str, operation: str, exact: Callable[[int, int], int]) -> Elementwise:
    """Whether the exact result leaves int64; Python ints must not wrap."""
    return _OfSingleInts(
        f"{name}_overflows",
        lambda x, y: np.bool_(not -(2**63) <= exact(int(x), int(y)) < 2**63),
        lambda b, x, y: b.overflows(operation, x, y),
        predicate=True,
    )


add_overflows = _overflow_test("add", "add", operator.add)
subtract_overflows = _overflow_test("subtract", "sub", operator.sub)
multiply_overflows = _overflow_test("multiply", "mul", operator.mul)


class _DivideInts(_OfSingleInts):
    """The correctly rounded quotient of two ints, which may be too large to convert first."""

    def result_dtype(self, operands: Sequence[Node]) -> DType:
        return FLOAT.dtype


divide_ints = _DivideInts(
    "divide_ints",
    lambda x, y: np.float64(int(x) / int(y) if y else np.nan),
    lambda b, x, y: b.quotient(x, y),
    costly=True,
    samples=((2**60 + 129, 3), (-(2**63), 7), (5, -(2**62) - 1)),
)


class _RoundDecimal(Primitive):
    """Python's `round(x, digits)`, which goes by the exact decimal value. Overflow gives inf."""

    samples = ("round(number, 2)",)

    def infer(self, x: Node, digits: Node) -> Type:
        return FLOAT

    def evaluate(self, x: float, digits: int) -> Any:
        try:
            return np.float64(round(float(x), int(digits)))
        except OverflowError:
            return np.copysign(np.inf, x)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> None:
        return None


round_decimal = _RoundDecimal("round_decimal")
