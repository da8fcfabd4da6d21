"""Complex arithmetic as NumPy does it, on pairs `(re, im)` of `Real`s of one dtype.

Nothing branches on the data, so each formula serves arrays too. A special case is selected only
where the general one has no derivative to lose.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from anfir.ops import slopes
from anfir.ops.formula_values import built, select

Pair: TypeAlias = tuple[Any, Any]
MOST_MULTIPLIED = 100  # a whole power up to this is made by multiplying
_BITS = (1, 2, 4, 8, 16, 32, 64)
_TINY, _HUGE, _STRETCH = 1e-30, 1e30, 2.0**60
_LOG_STRETCH = math.log(_STRETCH)
_SAFE_EXPONENT = 80  # its exponential fits in a float32
with np.errstate(all="ignore"):  # the real part is inf or NaN, by the release of NumPy
    _RECIPROCAL_OF_ZERO = float(np.reciprocal(0j).real)


def differentiated_as(value: Any, twin: Any) -> Any:
    return built(slopes.differentiated_as, value, twin)


def power_of_zero(x: Any, k: Any, m: Any) -> Any:
    return built(slopes.power_of_zero, x, k, m)


def either(condition: Any, z: Pair, w: Pair) -> Pair:
    return select(condition, z[0], w[0]), select(condition, z[1], w[1])


def multiply(z: Pair, w: Pair) -> Pair:
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def conjugate(z: Pair) -> Pair:
    return z[0], -z[1]


def absolute(z: Pair) -> Any:
    return np.hypot(z[0], z[1])


def angle(z: Pair) -> Any:
    return np.arctan2(z[1], z[0])


def equal(z: Pair, w: Pair) -> Any:
    return (z[0] == w[0]) & (z[1] == w[1])


def not_equal(z: Pair, w: Pair) -> Any:
    return ~equal(z, w)


def is_zero(z: Pair) -> Any:
    return (z[0] == 0) & (z[1] == 0)


def isfinite(z: Pair) -> Any:
    return np.isfinite(z[0]) & np.isfinite(z[1])


def isinf(z: Pair) -> Any:
    return np.isinf(z[0]) | np.isinf(z[1])


def isnan(z: Pair) -> Any:
    return np.isnan(z[0]) | np.isnan(z[1])


def is_lost(z: Pair) -> Any:
    return np.isnan(z[0]) & np.isnan(z[1])


def direction(z: Pair) -> Pair:
    """The direction of an infinite `z`, as parts that are a signed 0 or 1."""
    re, im = (np.copysign(select(np.isinf(x), *one(z)), x) for x in z)
    return re, im


def sign(z: Pair) -> Pair:
    size, (x, y) = absolute(z), z
    on_axis = either(np.isinf(x), (np.sign(x), 0), (0, np.sign(y)))
    infinite = either(np.isinf(x) & np.isinf(y), (math.nan, math.nan), on_axis)
    return either(size == 0, (0, 0), either(np.isinf(size), infinite, (x / size, y / size)))


def _tamed(z: Pair) -> Pair:
    numbers = select(np.isnan(z[0]), 0, z[0]), select(np.isnan(z[1]), 0, z[1])
    return either(isinf(z), direction(z), numbers)


def multiply_infinities(z: Pair, w: Pair) -> Pair:
    """The product as C defines it: an infinite product does not become NaN in both parts."""
    product, (re, im) = multiply(z, w), multiply(_tamed(z), _tamed(w))
    overflows = isinf((z[0] * w[0], z[1] * w[1])) | isinf((z[0] * w[1], z[1] * w[0]))
    is_infinite = is_lost(product) & (isinf(z) | isinf(w) | overflows)
    return either(is_infinite, (math.inf * re, math.inf * im), product)


def smith(z: Pair, w: Pair) -> tuple[Any, Any, Any]:
    """`z / w` as two numerators and a denominator, with no square that could overflow."""
    is_wide = abs(w[0]) >= abs(w[1])
    large, small = either(is_wide, w, (w[1], w[0]))
    ratio = small / large
    x, y = z[0] * ratio, z[1] * ratio
    re, im = either(is_wide, (z[0] + y, z[1] - x), (x + z[1], y - z[0]))
    return re, im, large + small * ratio


def divide(z: Pair, w: Pair) -> Pair:
    re, im, denominator = smith(z, w)
    scale, zero = 1 / denominator, abs(w[0])  # NumPy rounds this reciprocal; Python does not
    return either(is_zero(w), (z[0] / zero, z[1] / zero), (re * scale, im * scale))


def real_over(x: Any, w: Pair) -> Pair:
    """`x / w` for a real `x`, which has no imaginary 0 to meet an infinity or set a sign."""
    is_wide = abs(w[0]) >= abs(w[1])
    large, small = either(is_wide, w, (w[1], w[0]))
    ratio = small / large
    re, im = either(is_wide, (x, -x * ratio), (x * ratio, -x))
    denominator = large + small * ratio
    return re / denominator, im / denominator


def reciprocal(z: Pair) -> Pair:
    re, im = real_over(one(z)[0], z)
    return select(is_zero(z), _RECIPROCAL_OF_ZERO, re), im


def _times(x: Any, y: Any) -> Any:
    """`x * y`, where a zero `x` outweighs inf and NaN."""
    return select((x == 0) & ~np.isfinite(y), x * np.copysign(1, y), x * y)


def exp(z: Pair) -> Pair:
    x, y = z
    is_large = x > _SAFE_EXPONENT  # then in two halves, since the product may still fit
    first = np.exp(select(is_large, x / 2, x))
    second = select(is_large, first, 1)
    result = np.cos(y) * first * second, _times(_times(np.sin(y), first), second)
    limit = first, select(x < 0, np.copysign(first, y), y - y)
    return either(np.isinf(x) & ~np.isfinite(y), limit, result)


def _rescaled(z: Pair) -> tuple[Pair, Any, Any]:
    """`z` scaled into range by a power of 4, and whether it was tiny, and whether it was huge."""
    size = np.maximum(abs(z[0]), abs(z[1]))
    is_tiny, is_huge = size < _TINY, size > _HUGE
    shrunk = either(is_huge, (z[0] / _STRETCH, z[1] / _STRETCH), z)
    return either(is_tiny, (z[0] * _STRETCH, z[1] * _STRETCH), shrunk), is_tiny, is_huge


def log(z: Pair) -> Pair:
    scaled, grew, shrank = _rescaled(z)
    size = absolute(scaled)
    far = np.log(size)
    far = select(grew, far - _LOG_STRETCH, select(shrank, far + _LOG_STRETCH, far))
    large, small = either(abs(z[0]) >= abs(z[1]), z, (z[1], z[0]))
    near = np.log1p((large - 1) * (large + 1) + small * small) / 2
    return select((size > 0.75) & (size < 1.5), near, far), angle(z)


def sqrt(z: Pair) -> Pair:
    x, y = z
    scaled, grew, shrank = _rescaled(z)
    # The larger part of the root is a sum with no cancellation, and the other follows from it.
    large = np.sqrt((select(x < 0, -scaled[0], scaled[0]) + absolute(scaled)) / 2)
    large = select(grew, large / _STRETCH**0.5, select(shrank, large * _STRETCH**0.5, large))
    steep = differentiated_as(y, power_of_zero(y, 0.5, 0))
    small, side = select(large == 0, steep, y / (2 * large)), np.copysign(1, y)
    root = either(x < 0, (small * side, large * side), (large, small))
    return either(np.isinf(y), (abs(y), y), root)


def _hyperbolic(x: Any, a: Any, b: Any) -> Pair:
    """`a * cosh(x)` and `b * sinh(x)`, which may fit where their second factors do not."""
    half = np.exp(abs(x) / 2)
    far = _times(_times(a, half / 2), half), _times(_times(b, np.copysign(half / 2, x)), half)
    return either(abs(x) > _SAFE_EXPONENT, far, (_times(a, np.cosh(x)), _times(b, np.sinh(x))))


def _turned(x: Any, y: Any, a: Any, b: Any) -> Pair:
    """`_hyperbolic`, where `a` and `b` are the sine and cosine of a `y` that may not be finite."""
    re, im = _hyperbolic(x, a, b)
    return re, select((x == 0) & ~np.isfinite(y), x, im)


def sin(z: Pair) -> Pair:
    re, im = _turned(z[1], z[0], np.sin(z[0]), np.cos(z[0]))
    return re, select(np.isinf(z[1]) & ~np.isfinite(z[0]), abs(z[1]), im)


def cos(z: Pair) -> Pair:
    re, im = _turned(z[1], z[0], np.cos(z[0]), -np.sin(z[0]))
    im = select(np.isnan(re) & (im == 0), select(z[0] == 0, z[0], 0), im)
    return select(np.isinf(z[1]) & ~np.isfinite(z[0]), abs(z[1]), re), im


def one(z: Pair) -> Pair:
    return z[0].like(1), z[0].like(0)


def multiplied(z: Pair, n: Any, skips_one: Any) -> Pair:
    """`z ** n` by squaring, for a small whole `n >= 0`. A first factor 1 shows in inf and -0.0."""
    result = one(z)
    for bit in (bit for bit in _BITS if not isinstance(n, int) or bit <= n):
        product = either(skips_one & (n % bit == 0), z, multiply(result, z))
        result, z = either(n // bit % 2 == 1, product, result), multiply(z, z)
    return result


def with_slope(result: Pair, z: Pair, w: Pair) -> Pair:
    """The same `result` of `z ** w` for a whole `w`, but with its derivative by `w`."""
    re, im = exp(multiply((w[0] - np.floor(w[0]), w[1]), log(z)))
    zero = multiply(result, (re - 1, im))
    return either(isfinite(zero), (result[0] - (0 - zero[0]), result[1] - (0 - zero[1])), result)


def whole_power(z: Pair, n: Any) -> Pair:
    result = multiplied(z, abs(n), (n > 0) & (n <= 3))
    result = either(is_zero(z), (result[0] + 0.0, result[1] + 0.0), result)
    result = either(n < 0, divide(one(z), result), result)
    return either(is_zero(z) & (n < 0), (math.nan, math.nan), result)


def zero_to_the(z: Pair, w: Pair) -> Any:
    """Either part of `z ** w` at a `z` of 0, which is steep there for a small `w`."""
    twin = power_of_zero(z[0], w[0], 0) + power_of_zero(z[1], w[0], 0)
    return differentiated_as(abs(z[0]), twin)


def power(z: Pair, w: Pair) -> Pair:
    is_whole = (w[1] == 0) & (w[0] == np.floor(w[0])) & (abs(w[0]) < MOST_MULTIPLIED)
    of_zero = select(w[0] > 0, zero_to_the(z, w), math.nan)
    general = either(is_zero(z), (of_zero, of_zero), exp(multiply_infinities(w, log(z))))
    return either(is_whole, with_slope(whole_power(z, w[0]), z, w), general)
