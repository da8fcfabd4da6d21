"""The functions of `np.polynomial`, and `np.roots`.

Series are evaluated natively. The rest is left to NumPy unless it is differentiated.
"""

import functools
import warnings
from typing import Any

import numpy as np
from numpy import polynomial

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Value, tuple_of
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import derivative_order, differentiated_as, only_for_a_derivative
from anfir.library.numpy.intrinsics import inexact, intrinsic, one_axis, operand, refuse
from anfir.library.numpy.series import families
from anfir.library.python.unrolled import each, folded

MODULES = {
    "poly": polynomial.polynomial,
    "cheb": polynomial.chebyshev,
    "leg": polynomial.legendre,
    "lag": polynomial.laguerre,
    "herm": polynomial.hermite,
    "herme": polynomial.hermite_e,
}
# Below this share of its terms, the slope at a root is what rounding leaves of a multiple root's.
_LEAST_SLOPE = 1e-6


@definition()
def coefficients(c: Any) -> Any:
    return inexact(np.atleast_1d(np.asarray(c)))


@definition()
def val(family: str, x: Any, c: Any, tensor: bool = True) -> Any:
    c, x = coefficients(c), operand(x)
    if c.ndim > 1 and fixed(tensor, "`tensor`"):
        c = c[(..., *(None,) * np.ndim(x))]
    return families.evaluated(family, x, c)


@definition()
def _at_points(family: str, *given: Any) -> Any:
    """Each coordinate, and then the coefficients."""
    points = each(len(given) - 1, lambda k: np.asarray(given[k]))
    if not all(each(len(points), lambda k: points[k].shape == points[0].shape)):
        raise ValueError("the coordinates are incompatible")
    return folded(len(points), lambda c, k: val(family, points[k], c, k == 0), given[-1])


@definition()
def val2d(family: str, x: Any, y: Any, c: Any) -> Any:
    return _at_points(family, x, y, c)


@definition()
def val3d(family: str, x: Any, y: Any, z: Any, c: Any) -> Any:
    return _at_points(family, x, y, z, c)


@definition()
def grid2d(family: str, x: Any, y: Any, c: Any) -> Any:
    return val(family, y, val(family, x, c))


@definition()
def grid3d(family: str, x: Any, y: Any, z: Any, c: Any) -> Any:
    return val(family, z, grid2d(family, x, y, c))


@definition()
def _count(n: Any) -> int:
    only_for_a_derivative()
    if not isinstance(n, int | np.integer):
        refuse("a degree or an order must be an int")
    if n < 0:
        raise ValueError("a degree or an order must be non-negative")
    return int(n)


@definition()
def vander(family: str, x: Any, deg: int) -> Any:
    return np.moveaxis(families.basis(family, np.atleast_1d(x) + 0.0, _count(deg)), 0, -1)


@definition()
def _all_products(a: Any, b: Any) -> Any:
    table = a[..., None] * b[..., None, :]
    return table.reshape((*table.shape[:-2], -1))


@definition()
def vander2d(family: str, x: Any, y: Any, deg: Any) -> Any:
    (x, y), (first, second) = np.asarray((x, y)), deg
    return _all_products(vander(family, x, first), vander(family, y, second))


@definition()
def vander3d(family: str, x: Any, y: Any, z: Any, deg: Any) -> Any:
    (x, y, z), (first, second, third) = np.asarray((x, y, z)), deg
    return _all_products(vander2d(family, x, y, (first, second)), vander(family, z, third))


@definition()
def der(family: str, c: Any, m: int = 1, scl: Any = 1, axis: int = 0) -> Any:
    c = coefficients(c)
    own = one_axis(axis, c.ndim)
    found = np.moveaxis(c, own, 0).copy()
    for _ in range(_count(m)):
        found = families.differentiated(family, (found * scl).astype(c.dtype))
    return np.moveaxis(found, 0, own)


@definition()
def integ(
    family: str, c: Any, m: int = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: int = 0
) -> Any:
    c, constants, count = coefficients(c), np.atleast_1d(np.asarray(k)), _count(m)
    if len(constants) > count or np.ndim(lbnd) or np.ndim(scl):
        raise ValueError("Too many integration constants, or `lbnd` or `scl` is no scalar")
    own = one_axis(axis, c.ndim)
    found = np.moveaxis(c, own, 0).copy()
    for step in range(count):
        found = (found * scl).astype(c.dtype)
        refuse_if(len(found) == 1 and not np.any(found), "NumPy shortens the integral of zero")
        constant = constants[step] if step < len(constants) else constants.dtype.type(0)
        found = families.integrated(family, found, lbnd, constant)
    return np.moveaxis(found, 0, own)


@definition()
def fit(family: str, x: Any, y: Any, deg: int, rcond: Any = None, *, w: Any = None) -> Any:
    x, y, count = np.asarray(x) + 0.0, np.asarray(y) + 0.0, _count(deg) + 1
    if x.ndim != 1 or y.ndim not in (1, 2) or np.iscomplexobj(x):
        refuse("these axes, or complex points, are not supported in a fit")
    if len(x) == 0 or len(x) != len(y) or (w is not None and np.shape(w) != x.shape):
        raise TypeError("expected x, y and w to be non-empty, and to have the same length")
    columns, sides = families.basis(family, x, count - 1), y.T
    if w is not None:
        columns, sides = columns * (np.asarray(w) + 0.0), sides * (np.asarray(w) + 0.0)
    lengths = np.sqrt(np.sum(columns * columns, axis=1))
    lengths = np.where(lengths == 0, 1, lengths)
    cutoff = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    found, _, rank, _ = np.linalg.lstsq(columns.T / lengths, sides.T, cutoff)
    if rank != count:
        warnings.warn("The fit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=1)
    return (found.T / lengths).T


@intrinsic
def _numpys_roots(family: Known, c: Value) -> Value:
    """As complex numbers, and whether NumPy gave them so. Without a family it is `np.roots`."""
    name = family.value
    function = getattr(MODULES[name], f"{name}roots") if isinstance(name, str) else np.roots
    ask = functools.partial(python_call, acts=False)
    found = ask(function, [c], like=object())
    roots = ask(np.asarray, [found, np.dtype(complex)], like=np.zeros(1, complex))
    return tuple_of([roots, ask(np.iscomplexobj, [found], like=True)])


@definition()
def _moving(family: str, c: Any, found: Any) -> Any:
    """The roots, with the derivatives that keep the series zero at them. See Note [Solvers]."""
    (start, is_complex), slopes = found, families.differentiated(family, stop_gradient(c))
    slope = families.evaluated(family, start, slopes)
    terms = np.abs(slopes) @ np.abs(families.basis(family, start, len(slopes) - 1))
    step = np.where(np.abs(slope) > _LEAST_SLOPE * terms, 1 / slope, np.nan)

    def improved(z: Any, _: int) -> Any:
        return differentiated_as(start, z - step * families.evaluated(family, z, c))

    z = folded(derivative_order(), improved, start)
    return z if is_complex else z.real.copy()


@definition()
def _of_doubles(given: Any) -> Any:
    only_for_a_derivative()
    c = coefficients(given)
    if c.ndim != 1 or c.dtype not in (np.float64, np.complex128):
        refuse("the roots of these coefficients are not supported")
    return c


@definition()
def roots(family: str, c: Any) -> Any:
    c = _of_doubles(c)
    return _moving(family, c, _numpys_roots(family, stop_gradient(c)))


@definition()
def terms_of(p: Any) -> Any:
    """Of a `poly1d`, with any leading zeros that its model keeps."""
    is_model = isinstance(p, np.poly1d)
    return p.terms if is_model else p


@definition(np.roots)
def _roots(p: Any) -> Any:
    c = _of_doubles(terms_of(p))
    return _moving("poly", families.extended(c[::-1], 1), _numpys_roots(None, stop_gradient(c)))


@definition()
def fromroots(family: str, roots: Any) -> Any:
    """The series whose highest power has the coefficient 1."""
    zeros = _of_doubles(roots)
    c = np.ones(1, zeros.dtype)
    for zero in zeros:
        c = np.convolve(c, np.array([-zero, 1]))
    return c if family == "poly" else families.converted("poly", c, family, 0.0, 1.0)


@definition(np.poly)
def _poly(seq_of_zeros: Any) -> Any:
    if np.iscomplexobj(seq_of_zeros):
        refuse("complex roots are not supported, since the dtype depends on their values")
    refuse_if(np.size(seq_of_zeros) == 0, "a polynomial without roots is not supported")
    return fromroots("poly", seq_of_zeros)[::-1].copy()


_FUNCTIONS: tuple[Any, ...] = (val, val2d, val3d, grid2d, grid3d, vander, vander2d, vander3d)
_FUNCTIONS += (der, fit, roots, fromroots)
for _family, _module in MODULES.items():
    for _name, _function in {"int": integ, **{f.__name__: f for f in _FUNCTIONS}}.items():
        rule(getattr(_module, _family + _name))(functools.partial(call, _function, _family))
