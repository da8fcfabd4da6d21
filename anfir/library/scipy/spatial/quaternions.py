"""Unit quaternions as tuples `(x, y, z, w)` of numbers or of arrays, with SciPy's signs.

Near the identity the formulas are series in a squared length, so that they are smooth there.
"""

import warnings
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import derivative_order, differentiated_as, nan_unless
from anfir.library.numpy.intrinsics import chosen
from anfir.library.python.unrolled import each, folded

_SMALL_ANGLE = 1e-3
_LOCKED = 1e-7  # how near the middle Euler angle must be to a pole
_MAX_ITERATIONS = 100


@definition()
def components(array: Any, count: int) -> Any:
    if array.shape[-1] != count:
        raise ValueError("the last axis does not have the length of a vector or a quaternion")
    return each(count, lambda k: array[..., k][()])


@definition()
def joined(parts: Any) -> Any:
    return np.stack(parts, axis=-1) if np.ndim(parts[0]) else np.array(parts)


@definition()
def scaled(parts: Any, factor: Any) -> Any:
    return each(len(parts), lambda k: parts[k] * factor)


@definition()
def squared_length(parts: Any) -> Any:
    return folded(len(parts) - 1, lambda total, k: total + parts[k + 1] ** 2, parts[0] ** 2)


@definition()
def normalised(q: Any) -> Any:
    length = np.sqrt(squared_length(q))
    if not np.all(length > 0):
        raise ValueError("Found zero norm quaternions in `quat`.")
    return each(4, lambda k: q[k] / length)


@definition()
def canonical_sign(q: Any) -> Any:
    """That of the first of w, x, y and z which is not zero."""
    x, y, z, w = q
    return chosen(chosen(w != 0, w, chosen(x != 0, x, chosen(y != 0, y, z))) < 0, -1.0, 1.0)


@definition()
def product(p: Any, q: Any) -> Any:
    def part(i: int) -> Any:
        j, k = (i + 1) % 3, (i + 2) % 3
        return p[3] * q[i] + q[3] * p[i] + (p[j] * q[k] - p[k] * q[j])

    return (*each(3, part), p[3] * q[3] - p[0] * q[0] - p[1] * q[1] - p[2] * q[2])


@definition()
def from_vector(vector: Any) -> Any:
    square = squared_length(vector)
    is_small = square <= _SMALL_ANGLE**2
    angle = np.sqrt(chosen(is_small, 1.0, square))
    scale = chosen(is_small, 0.5 - square / 48 + square**2 / 3840, np.sin(angle / 2) / angle)
    w = chosen(is_small, 1 - square / 8 + square**2 / 384, np.cos(angle / 2))
    return (*scaled(vector, scale), w)


@definition()
def as_vector(q: Any) -> Any:
    square, sign = squared_length(q[:3]), canonical_sign(q)
    is_small = square <= (_SMALL_ANGLE / 2) ** 2
    sine = np.sqrt(chosen(is_small, 1.0, square))
    angle = 2 * np.arctan2(sine, sign * q[3])
    series = 2 + square / 3 + 3 * square**2 / 20
    return scaled(q[:3], sign * chosen(is_small, series, angle / np.sin(angle / 2)))


@definition()
def as_matrix(q: Any) -> Any:
    x, y, z, w = q
    xx, yy, zz, ww = x * x, y * y, z * z, w * w
    entries = (
        *(xx - yy - zz + ww, 2 * (x * y - z * w), 2 * (x * z + y * w)),
        *(2 * (x * y + z * w), -xx + yy - zz + ww, 2 * (y * z - x * w)),
        *(2 * (x * z - y * w), 2 * (y * z + x * w), -xx - yy + zz + ww),
    )
    return joined(entries).reshape((*np.shape(x), 3, 3))


@definition()
def _polar_step(m: Any) -> Any:
    balanced = m / np.asarray(np.cbrt(np.linalg.det(m)))[..., None, None]
    return (balanced + np.swapaxes(np.linalg.inv(balanced), -1, -2)) / 2


@definition()
def orthogonalised(m: Any) -> Any:
    """The nearest rotation, by Newton's iteration. Unlike an SVD's, its derivatives are regular."""
    if np.any(np.linalg.det(stop_gradient(m)) <= 0):
        raise ValueError("Non-positive determinant in a rotation matrix")
    is_close = np.isclose(m @ np.swapaxes(m, -1, -2), np.eye(3), atol=1e-12)
    nearest = m.copy()
    if derivative_order() or not np.all(is_close):
        for _ in range(_MAX_ITERATIONS):
            before, nearest = nearest, _polar_step(nearest)
            if not np.any(np.abs(nearest - before) > 1e-10):
                break
        nearest = _polar_step(nearest)  # for the second derivatives
    is_kept = np.all(is_close, axis=(-2, -1), keepdims=True)
    return differentiated_as(np.where(is_kept, m, nearest), nearest)


@definition()
def from_matrix(m: Any) -> Any:
    """Each row of a symmetric table is a multiple of the quaternion. The longest is taken."""
    rows = each(3, lambda i: each(3, lambda j: m[..., i, j][()]))
    trace = rows[0][0] + rows[1][1] + rows[2][2]

    def entry(i: int, j: int) -> Any:
        if i == j:
            return 1 + trace if i == 3 else 1 - trace + 2 * rows[i][i]
        if i < 3 and j < 3:
            return rows[i][j] + rows[j][i]
        first, second = (min(i, j) + 1) % 3, (min(i, j) + 2) % 3
        return rows[second][first] - rows[first][second]

    def better(best: Any, k: int) -> Any:
        size = trace if k == 2 else rows[k + 1][k + 1]
        is_better = size > best[4]
        return each(5, lambda j: chosen(is_better, size if j == 4 else entry(k + 1, j), best[j]))

    return normalised(folded(3, better, (*each(4, lambda j: entry(0, j)), rows[0][0]))[:4])


@definition()
def from_euler(axes: Any, is_intrinsic: bool, angles: Any) -> Any:
    def turn(k: int) -> Any:
        sine, zero = np.sin(angles[k] / 2), np.zeros_like(angles[k])[()]
        return (*each(3, lambda j: sine if j == axes[k] else zero), np.cos(angles[k] / 2))

    def step(q: Any, k: int) -> Any:
        return product(q, turn(k + 1)) if is_intrinsic else product(turn(k + 1), q)

    return folded(len(axes) - 1, step, turn(0))


@definition()
def _principal(angle: Any) -> Any:
    return angle + chosen(angle < -np.pi, 2 * np.pi, chosen(angle > np.pi, -2 * np.pi, 0.0))


@definition()
def as_euler(axes: Any, is_intrinsic: bool, q: Any, may_warn: bool) -> Any:
    """By the method of Bernardes and Viollet. In gimbal lock the angles have no derivatives."""
    i, j, last = axes[::-1] if is_intrinsic else axes
    k = 3 - i - j
    sign = (i - j) * (j - k) * (k - i) // 2
    a, b, c, d = q[3], q[i], q[j], q[k] * sign
    if last != i:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    mean, spread = np.arctan2(b, a), np.arctan2(d, c)
    is_flat = np.abs(middle) <= _LOCKED
    is_locked = is_flat | (np.abs(middle - np.pi) <= _LOCKED)
    if may_warn and np.any(is_locked):
        warnings.warn("Gimbal lock detected. Setting third angle to zero.", stacklevel=1)
    whole = chosen(is_flat, 2 * mean, 2 * spread if is_intrinsic else -2 * spread)
    first = chosen(is_locked, 0.0 if is_intrinsic else whole, mean - spread)
    third = chosen(is_locked, whole if is_intrinsic else 0.0, mean + spread)
    if last != i:
        middle, third = middle - np.pi / 2, third * sign
    found = (third, middle, first) if is_intrinsic else (first, middle, third)
    angles = each(3, lambda n: _principal(found[n]))
    return each(3, lambda n: differentiated_as(angles[n], nan_unless(~is_locked, angles[n])))
