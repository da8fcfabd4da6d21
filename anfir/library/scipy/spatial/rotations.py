"""`Rotation` and `Slerp`. See Note [Models]."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import transform

from anfir.errors import Unsupported
from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.models import Model, converter, model
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import known
from anfir.library.abstract.values import Value, lift
from anfir.library.emit.slopes import only_for_a_derivative
from anfir.library.numpy.intrinsics import chosen, intrinsic, refuse
from anfir.library.scipy.releases import scipy_is_at_least
from anfir.library.scipy.spatial import quaternions
from anfir.library.scipy.spatial.quaternions import components, joined, normalised, scaled


@intrinsic
def _sequence(seq: Value) -> Value:
    """The axes of Euler angles, and whether they turn with the body."""
    text = str(known(seq, "the sequence of axes"))
    is_valid = 1 <= len(text) <= 3 and (set(text) <= set("xyz") or set(text) <= set("XYZ"))
    if not is_valid or any(a == b for a, b in itertools.pairwise(text)):
        raise Unsupported(f"{text!r} is no sequence of axes")
    return lift((tuple(map("xyz".index, text.lower())), text.isupper()))


@definition()
def _floats(given: Any, own_axes: int = 1) -> Any:
    array = np.asarray(given, np.float64)
    if array.ndim < own_axes or (array.ndim > own_axes + 1 and not scipy_is_at_least(1, 17)):
        refuse("this number of axes is not supported for rotations")
    return array


@definition()
def _holding(quat: Any) -> Any:
    return Rotation(quat[None], True) if quat.ndim == 1 else Rotation(quat, False)


@definition()
def _rotation(q: Any) -> Any:
    return _holding(joined(q))


@model(transform.Rotation)
class Rotation(Model):
    FIELDS = {"_quat": "_quat", "_single": "_single"}  # noqa: RUF012

    @classmethod
    def rebuild(cls, quat: Any, is_single: bool) -> Any:
        return transform.Rotation(quat[0] if is_single else quat, normalize=False)

    @property
    def _q(self) -> Any:
        return components(self._quat[0] if self._single else self._quat, 4)

    @property
    def single(self) -> bool:
        return bool(self._single)

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Any:
        q = self._q
        x, y, z, w = scaled(q, quaternions.canonical_sign(q)) if canonical else q
        return joined((w, x, y, z) if scalar_first else (x, y, z, w))

    def as_matrix(self) -> Any:
        return quaternions.as_matrix(self._q)

    def as_rotvec(self, degrees: bool = False) -> Any:
        vector = joined(quaternions.as_vector(self._q))
        return np.rad2deg(vector) if degrees else vector

    def as_mrp(self) -> Any:
        q = self._q
        sign = chosen(q[3] < 0, -1.0, 1.0)
        return joined(scaled(q[:3], sign / (1 + sign * q[3])))

    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> Any:
        axes, is_intrinsic = _sequence(seq)
        if len(axes) != 3:
            raise ValueError("Expected 3 axes")
        angles = joined(quaternions.as_euler(axes, is_intrinsic, self._q, not suppress_warnings))
        return np.rad2deg(angles) if degrees else angles

    def apply(self, vectors: Any, inverse: bool = False) -> Any:
        given, matrix = _floats(vectors), self.as_matrix()
        if given.shape[-1] != 3:
            raise ValueError("Expected input of shape (..., 3)")
        columns = matrix if fixed(inverse, "`inverse`") else np.swapaxes(matrix, -1, -2)
        return given @ columns if self._single else np.sum(given[..., None] * columns, axis=-2)

    def inv(self) -> Any:
        x, y, z, w = self._q
        return _rotation((-x, -y, -z, w))

    def magnitude(self) -> Any:
        q = self._q
        return 2 * np.arctan2(np.sqrt(quaternions.squared_length(q[:3])), np.abs(q[3]))

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, transform.Rotation):
            refuse("a rotation can be composed only with a rotation")
        return _rotation(normalised(quaternions.product(self._q, other._q)))

    def __pow__(self, n: Any) -> Any:
        q, power = self._q, float(n)
        found = quaternions.from_vector(scaled(quaternions.as_vector(q), power))
        keeps_sign = abs(power) == 1
        return _rotation(scaled(found, chosen(keeps_sign, quaternions.canonical_sign(q), 1.0)))

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self._single:
            raise TypeError("Single rotation has no len().")
        return len(self._quat)

    def __getitem__(self, indexer: Any) -> Any:
        if self._single:
            raise TypeError("Single rotation is not subscriptable.")
        if isinstance(indexer, tuple):
            refuse("a tuple as the index of rotations is not supported")
        return _holding(self._quat[indexer].copy())

    def __iter__(self) -> Iterator[Any]:
        for k in range(len(self)):
            yield self[k]


@converter(transform.Rotation)
def _new(quat: Any, normalize: bool = True, *, scalar_first: bool = False) -> Any:
    a, b, c, d = components(_floats(quat), 4)
    q = (b, c, d, a) if scalar_first else (a, b, c, d)
    return _rotation(normalised(q) if normalize else q)


@converter(transform.Rotation.from_quat)
def _from_quat(quat: Any, *, scalar_first: bool = False) -> Any:
    return _new(quat, scalar_first=scalar_first)


@converter(transform.Rotation.from_rotvec)
def _from_rotvec(rotvec: Any, degrees: bool = False) -> Any:
    vector = np.deg2rad(_floats(rotvec)) if degrees else _floats(rotvec)
    return _rotation(quaternions.from_vector(components(vector, 3)))


@converter(transform.Rotation.from_mrp)
def _from_mrp(mrp: Any) -> Any:
    vector = components(_floats(mrp), 3)
    total = 1 + quaternions.squared_length(vector)
    return _rotation((*scaled(vector, 2 / total), (2 - total) / total))


@converter(transform.Rotation.from_euler)
def _from_euler(seq: str, angles: Any, degrees: bool = False) -> Any:
    (axes, is_intrinsic), given = _sequence(seq), np.asarray(angles, np.float64)
    if len(axes) == 1 and (given.ndim == 0 or (given.ndim == 1 and not scipy_is_at_least(1, 17))):
        given = given[..., None]
    given = np.deg2rad(_floats(given)) if degrees else _floats(given)
    return _rotation(quaternions.from_euler(axes, is_intrinsic, components(given, len(axes))))


@converter(transform.Rotation.from_matrix)
def _from_matrix(matrix: Any, *, assume_valid: bool = False) -> Any:
    given = _floats(matrix, 2)
    if given.shape[-2:] != (3, 3):
        raise ValueError("Expected `matrix` to have shape (..., 3, 3)")
    if scipy_is_at_least(1, 15) and not assume_valid:
        given = quaternions.orthogonalised(given)
    return _rotation(quaternions.from_matrix(given))


@definition(transform.Rotation.identity)
def _identity(num: Any = None) -> Any:
    quat = np.zeros(4 if num is None else (num, 4))
    quat[..., 3] = 1.0
    return _holding(quat)


@definition(transform.Rotation.concatenate)
def _concatenate(rotations: Any) -> Any:
    if not isinstance(rotations, list | tuple):
        refuse("`concatenate` is supported for a list or a tuple of rotations")
    return Rotation(np.concatenate([np.atleast_2d(one.as_quat()) for one in rotations]), False)


@converter(transform.Rotation.align_vectors)
def _align_vectors(a: Any, b: Any, weights: Any = None) -> Any:
    """By the method of Kabsch."""
    only_for_a_derivative()
    a, b = _floats(a, 2), _floats(b, 2)
    w = np.ones(len(a)) if weights is None else _floats(weights)
    if a.ndim != 2 or b.ndim != 2 or w.ndim != 1:
        refuse("stacks of sets of vectors are not supported")
    if a.shape != b.shape or a.shape != (len(w), 3) or np.any(w < 0):
        raise ValueError("Expected as many vectors on each side as weights that are not negative")
    refuse_if(len(a) < 2 or np.any(np.isinf(w)), "an exact alignment of one pair is not supported")
    u, s, vt = np.linalg.svd((w[:, None] * a).T @ b)
    signs = np.array([1.0, 1.0, -1.0 if np.linalg.det(u @ vt) < 0 else 1.0])
    refuse_if(s[1] + signs[2] * s[2] < 1e-16 * s[0], "these vectors do not determine a rotation")
    matrix = (u * signs) @ vt
    misfit = np.sum(w[:, None] * (a - b @ matrix.T) ** 2)
    return _rotation(quaternions.from_matrix(matrix)), np.sqrt(misfit)


@model(transform.Slerp)
class Slerp(Model):
    FIELDS = {name: name for name in ("times", "timedelta", "rotations", "rotvecs")}  # noqa: RUF012

    @classmethod
    def rebuild(cls, *fields: Any) -> Any:
        found = object.__new__(transform.Slerp)
        vars(found).update(zip(cls.FIELDS, fields, strict=True))
        return found

    def __call__(self, times: Any) -> Any:
        at = np.asarray(times, np.float64)[()]
        if np.ndim(at) > 1 or not np.all((at >= self.times[0]) & (at <= self.times[-1])):
            raise ValueError("Interpolation times must be a vector within the range of the keys")
        key = np.maximum(np.searchsorted(self.times, at) - 1, 0)
        share = np.asarray((at - self.times[key]) / self.timedelta[key])
        return self.rotations[key] * _from_rotvec(self.rotvecs[key] * share[..., None])


@converter(transform.Slerp)
def _slerp(times: Any, rotations: Any) -> Any:
    only_for_a_derivative()
    keys = np.asarray(times)
    if keys.ndim != 1 or not isinstance(rotations, transform.Rotation) or rotations._quat.ndim != 2:
        refuse("these keys are not supported")
    if (
        rotations.single
        or len(keys) != len(rotations)
        or len(keys) < 2
        or np.any(keys[1:] <= keys[:-1])
    ):
        raise ValueError("There must be an increasing time for each of at least 2 rotations")
    starts = rotations[:-1]
    return Slerp(keys, np.diff(keys), starts, (starts.inv() * rotations[1:]).as_rotvec())
