"""One-sided derivatives by mpmath, of the branch that floating point takes at the point itself.

The program runs unchanged on object arrays of `Probe`. Each holds a float, which is the value at
the point and decides comparisons, and a long number, which is the value a tiny step away.
"""

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple
from unittest import mock

import mpmath
import numpy as np

_BITS = 2400
_FAR, _NEAR = -200, -400  # the distances at which a slope is sampled, as powers of 2
_STEP = -60  # that of a difference, relative to the distance
_LARGEST = mpmath.mpf(2) ** 2000  # mpmath may never finish with more


def _operation(rounded: Any, exact: Any, is_singular: Callable[..., Any] = lambda *_: False) -> Any:
    def method(*operands: Any) -> Any:
        if any(isinstance(x, np.ndarray) for x in operands):
            return NotImplemented
        probes = [Probe.of(x) for x in operands]
        floats = [x.at for x in probes]
        try:
            near = exact(*(x.near for x in probes))
        except (ArithmeticError, ValueError):
            near = mpmath.nan
        if isinstance(near, mpmath.mpc) or abs(near) > _LARGEST:
            near = mpmath.nan
        at = rounded(*floats)
        is_regular = np.isfinite(at) and not is_singular(*floats)
        is_rounded = any(0 < abs(at - edge) < 1e-9 for edge in (0, 1, -1)) or 1e9 < abs(at) < np.inf
        return Probe(
            at,
            near,
            is_regular and all(x.is_regular for x in probes),
            is_rounded or any(x.is_rounded for x in probes),
        )

    return method


def _reflected(method: Any) -> Any:
    return lambda self, other: method(other, self)


def _comparison(compare: Any) -> Any:
    return lambda *operands: bool(compare(*(getattr(Probe.of(x), Probe.decider) for x in operands)))


_product = _operation(np.multiply, operator.mul)


@dataclasses.dataclass
class Probe:
    """is_regular: nothing that it was computed from lies on a pole, a kink or an edge.

    is_rounded: something lies so near one that rounding may have moved it off.
    """

    at: np.float64
    near: Any
    is_regular: bool = True
    is_rounded: bool = False
    decider: ClassVar[str] = "at"  # the field that comparisons look at

    @classmethod
    def of(cls, value: Any) -> "Probe":
        return value if isinstance(value, cls) else cls(np.float64(value), mpmath.mpf(float(value)))

    def __mul__(self, other: Any) -> Any:
        is_masked = isinstance(other, bool | np.bool_) and not other and np.isfinite(self.at)
        return Probe.of(self.at * other) if is_masked else _product(self, other)

    def conjugate(self) -> "Probe":
        return self

    __add__ = __radd__ = _operation(np.add, operator.add)
    __sub__ = _operation(np.subtract, operator.sub)
    __truediv__ = _operation(np.divide, operator.truediv)
    __pow__ = _operation(np.power, operator.pow, lambda base, _: base <= 0)
    __rsub__, __rtruediv__, __rpow__ = map(_reflected, (__sub__, __truediv__, __pow__))
    __rmul__ = __mul__
    __neg__ = _operation(np.negative, operator.neg)
    __abs__ = _operation(np.abs, abs, lambda x: x == 0)
    __lt__, __le__, __eq__, __ne__, __ge__, __gt__ = map(
        _comparison, (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt)
    )
    sqrt = _operation(np.sqrt, mpmath.sqrt, lambda x: x == 0)
    cbrt = _operation(np.cbrt, lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), lambda x: x == 0)
    hypot = _operation(np.hypot, mpmath.hypot, lambda x, y: x == y == 0)
    arccos = _operation(np.arccos, mpmath.acos, lambda x: abs(x) == 1)
    arcsin = _operation(np.arcsin, mpmath.asin, lambda x: abs(x) == 1)
    arccosh = _operation(np.arccosh, mpmath.acosh, lambda x: x == 1)
    arctan = _operation(np.arctan, mpmath.atan)
    exp = _operation(np.exp, lambda x: mpmath.mpf(0) if x < -1e4 else mpmath.exp(x))
    log = _operation(np.log, mpmath.log)
    log1p = _operation(np.log1p, mpmath.log1p)
    sin = _operation(np.sin, mpmath.sin)
    cos = _operation(np.cos, mpmath.cos)
    tanh = _operation(np.tanh, mpmath.tanh)


class Truth(NamedTuple):
    """The limits of a derivative from the sides that lie in the domain. They differ at a kink."""

    sides: list[float]
    is_regular: bool

    def allows(self, found: float) -> bool:
        if not math.isfinite(found):
            return not self.is_regular
        margin = 1e-6 + 1e-5 * abs(found)
        return min(self.sides) - margin <= found <= max(self.sides) + margin


def truths(
    function: Callable[..., Any], point: Sequence[float], position: int
) -> tuple[Truth | None, Truth | None]:
    """The first and second derivative by one argument. None where they cannot be told."""

    def probe(offset: Any) -> Probe:
        probes = [Probe.of(x) for x in point]
        probes[position].near += offset
        return Probe.of(function(*probes))

    def sample(side: int, power: int) -> tuple[Any, Any, Any]:
        offset, step = mpmath.ldexp(side, power), mpmath.ldexp(1, power + _STEP)
        below, middle, above = (probe(offset + k * step).near for k in (-1, 0, 1))
        return middle, (above - below) / (2 * step), (above - 2 * middle + below) / step**2

    with mpmath.workprec(_BITS):
        centre = probe(0)
        samples = [(sample(side, _FAR), sample(side, _NEAR)) for side in (1, -1)]
        inside = [(far, near) for far, near in samples if not mpmath.isnan(near[0])]
        # Beside a jump there is no derivative to compare with.
        is_continuous = all(abs(near[0] - centre.at) < 1e-9 for _, near in inside)
        if centre.is_rounded or not inside or not is_continuous:
            return None, None
        first, second = ([_limit(far[k], near[k]) for far, near in inside] for k in (1, 2))
    if np.isnan(first).any():
        return None, None
    has_second = np.ptp(first) < 1e-9 and not np.isnan(second).any()
    return Truth(first, centre.is_regular), Truth(second, centre.is_regular) if has_second else None


def is_true_across_branches(
    found: float, function: Callable[..., Any], point: Sequence[float], position: int, order: int
) -> bool:
    """Where branches join smoothly, the whole function's derivative is as right as the branch's."""
    with mock.patch.object(Probe, "decider", "near"):
        truth = truths(function, point, position)[order - 1]
    is_smooth = truth is not None and np.ptp(truth.sides) < 1e-9
    return is_smooth and math.isfinite(found) and truth.allows(found)


def _limit(far: Any, near: Any) -> float:
    """NaN if the samples neither agree nor grow."""
    if abs(far - near) < 1e-9 * (1 + abs(near)):
        return float(near)
    return math.copysign(math.inf, mpmath.sign(near)) if abs(near) > 1.5 * abs(far) else math.nan
