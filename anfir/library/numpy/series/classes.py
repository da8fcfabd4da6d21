"""`Polynomial`, `Chebyshev` and their like, and `np.poly1d`. See Note [Models].

NumPy drops the zeros of the highest degrees from some results, and their derivatives would go with
them. So only a derivative makes a model, which keeps them in `terms`, and notes it in `is_long`.
"""

import functools
import operator
from typing import Any

import numpy as np
from numpy import polynomial

from anfir.errors import Unsupported
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.models import CONVERTERS, Model, converter, model, model_of_class
from anfir.library.abstract.registry import LIBRARY_CLASSES, definition, rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import Known, Value, tuple_of
from anfir.library.emit.slopes import only_for_a_derivative
from anfir.library.numpy.intrinsics import intrinsic, refuse
from anfir.library.numpy.polynomials import without_leading_zeros
from anfir.library.numpy.series import families, functions
from anfir.library.python.models import another


@definition()
def _shortened(highest_first: Any) -> Any:
    """A copy, which is read-only since a write to it would be lost."""
    rest, zero = without_leading_zeros(highest_first)
    return np.broadcast_to(rest - zero, rest.shape)


@definition()
def _vector(given: Any) -> Any:
    only_for_a_derivative()
    vector = functions.coefficients(given)
    if vector.ndim != 1 or len(vector) == 0:
        raise ValueError("Coefficient array is empty, or is not 1-d")
    return vector.copy()


@definition()
def _interval(given: Any, default: Any) -> Any:
    ends = default if given is None else _vector(given)
    if len(ends) != 2:
        raise ValueError("A domain or a window has the wrong number of elements.")
    return ends


@definition()
def _mapping(old: Any, new: Any) -> Any:
    """The offset and the scale that take one interval to another."""
    length = old[1] - old[0]
    return (old[1] * new[0] - old[0] * new[1]) / length, (new[1] - new[0]) / length


@intrinsic
def _described(real: Known) -> Value:
    """Of one of NumPy's classes: its model, its family, and its own domain and window."""
    cls: Any = model_of_class(real.as_a(type))
    if cls is None or not issubclass(cls, Series):
        raise Unsupported("this kind of series is not supported")
    ends = (current.stage.class_attribute(real.as_a(type), x) for x in ("domain", "window"))
    return tuple_of([Known(cls), Known(cls.family), *filter(None, ends)])


@definition()
def _series(real: Any, coef: Any, domain: Any = None, window: Any = None, symbol: str = "x") -> Any:
    cls, _, own_domain, own_window = _described(real)
    if symbol != "x":
        refuse("a series with a symbol of its own is not supported")
    ends = _interval(domain, own_domain), _interval(window, own_window)
    return cls(_vector(coef), *ends, symbol, False)


@definition()
def _fit(
    real: Any,
    x: Any,
    y: Any,
    deg: int,
    domain: Any = None,
    rcond: Any = None,
    *,
    w: Any = None,
    window: Any = None,
    symbol: str = "x",
) -> Any:
    (_, family, own_domain, own_window), points = _described(real), _vector(x)
    if domain is None:
        margin = 1.0 if points.min() == points.max() else 0.0
        domain = np.array([points.min() - margin, points.max() + margin])
    elif isinstance(domain, list) and len(domain) == 0:
        domain = own_domain
    offset, scale = _mapping(domain, own_window if window is None else window)
    coef = functions.fit(family, offset + scale * points, y, deg, rcond, w=w)
    return _series(real, coef, domain, window, symbol)


class Series(Model):
    FIELDS = {  # noqa: RUF012
        "terms": "coef",
        "domain": "domain",
        "window": "window",
        "symbol": "_symbol",
        "is_long": "",
    }

    maxpower = polynomial.Polynomial.maxpower

    @classmethod
    def rebuild(cls, terms: Any, domain: Any, window: Any, symbol: str, is_long: bool) -> Any:
        series = LIBRARY_CLASSES[cls](terms, domain, window, symbol)
        return series + 0 if is_long else series

    @property
    def coef(self) -> Any:
        if self.is_long and len(self.terms) > 1 and self.terms[-1] == 0:
            return _shortened(self.terms[::-1])[::-1]
        return self.terms  # not a copy, since the program may write to it

    def _with(self, terms: Any, is_long: Any) -> Any:
        only_for_a_derivative()
        return another(self, terms, self.domain.copy(), self.window.copy(), self.symbol, is_long)

    def _terms_of(self, other: Any) -> Any:
        if not isinstance(other, type(self)):
            return _vector(other)
        is_alike = np.all(self.domain == other.domain) and np.all(self.window == other.window)
        if not (is_alike and self.symbol == other.symbol):
            raise TypeError("Domains, windows or symbols differ")
        return other.terms

    def mapparms(self) -> Any:
        return _mapping(self.domain, self.window)

    def degree(self) -> int:
        return len(self.coef) - 1

    def __call__(self, arg: Any) -> Any:
        offset, scale = self.mapparms()
        return families.evaluated(self.family, offset + scale * np.asarray(arg), self.terms)

    def deriv(self, m: int = 1) -> Any:
        slopes = functions.der(self.family, self.terms, m, self.mapparms()[1])
        return self._with(slopes, self.is_long)

    def integ(self, m: int = 1, k: Any = (), lbnd: Any = None) -> Any:
        offset, scale = self.mapparms()
        start = 0 if lbnd is None else offset + scale * lbnd
        sums = functions.integ(self.family, self.terms, m, k, start, 1 / scale)
        return self._with(sums, self.is_long)

    def roots(self) -> Any:
        offset, scale = _mapping(self.window, self.domain)
        return offset + scale * functions.roots(self.family, self.terms)

    def convert(self, domain: Any = None, kind: Any = None, window: Any = None) -> Any:
        cls, family, own_domain, own_window = _described(type(self) if kind is None else kind)
        domain, window = (
            _vector(_interval(domain, own_domain)),
            _vector(_interval(window, own_window)),
        )
        (inner, stretch), (offset, scale) = _mapping(window, domain), self.mapparms()
        shift = offset + scale * inner
        terms = families.converted(self.family, self.terms, family, shift, scale * stretch)
        return cls(terms, domain, window, self.symbol, True)

    def __neg__(self) -> Any:
        return self._with(-self.terms, self.is_long)

    def __add__(self, other: Any) -> Any:
        own, others = self.terms, self._terms_of(other)
        sums = families.extended(own, len(others)) + families.extended(others, len(own))
        return self._with(sums, True)

    def __sub__(self, other: Any) -> Any:
        return self + -self._terms_of(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        return self._with(families.product(self.family, self.terms, self._terms_of(other)), True)

    def __truediv__(self, other: Any) -> Any:
        if not isinstance(other, int | float):
            refuse("a series can be divided only by a number")
        if other == 0:
            raise ZeroDivisionError("a series is divided by zero")
        return self._with(self.terms / other, True)

    def __pow__(self, other: Any) -> Any:
        if not isinstance(other, int) or not 0 <= fixed(other, "a power") <= self.maxpower:
            refuse("this power of a series is not supported")
        terms = np.ones(1, self.terms.dtype)
        for _ in range(other):
            terms = families.product(self.family, self.terms, terms)
        return self._with(terms, True)

    __radd__, __rmul__ = __add__, __mul__


@model(polynomial.Polynomial)
class Power(Series):
    family = "poly"


@model(polynomial.Chebyshev)
class Chebyshev(Series):
    family = "cheb"


@model(polynomial.Legendre)
class Legendre(Series):
    family = "leg"


@model(polynomial.Laguerre)
class Laguerre(Series):
    family = "lag"


@model(polynomial.Hermite)
class Hermite(Series):
    family = "herm"


@model(polynomial.HermiteE)
class HermiteE(Series):
    family = "herme"


@definition()
def _arithmetic(real: Any, operation: Any, c1: Any, c2: Any) -> Any:
    return operation(_series(real, c1), _series(real, c2)).coef


@definition()
def _in_basis(real: Any, kind: Any, c: Any) -> Any:
    terms = families.converted(_described(real)[1], _vector(c), _described(kind)[1], 0.0, 1.0)
    return _shortened(terms[::-1])[::-1].copy()


def _define_functions(family: str, real: type) -> None:
    """Such as `chebmul` and `cheb2poly`."""
    module, power = functions.MODULES[family], polynomial.Polynomial
    for operation in operator.add, operator.sub, operator.mul:
        function = getattr(module, family + operation.__name__)
        rule(function)(functools.partial(call, _arithmetic, real, operation))
    if real is not power:
        rule(getattr(module, f"{family}2poly"))(functools.partial(call, _in_basis, real, power))
        rule(getattr(module, f"poly2{family}"))(functools.partial(call, _in_basis, power, real))


for _model in Series.__subclasses__():
    _define_functions(_model.family, LIBRARY_CLASSES[_model])  # type: ignore[attr-defined]
for _real in map(LIBRARY_CLASSES.__getitem__, Series.__subclasses__()):
    rule(_real)(functools.partial(call, _series, _real))
    rule(_real.fit)(functools.partial(call, _fit, _real))
    CONVERTERS.update([_real, _real.fit])


@definition()
def _terms(given: Any) -> Any:
    only_for_a_derivative()
    terms = np.atleast_1d(np.asarray(functions.terms_of(given)))
    if terms.ndim != 1:
        raise ValueError("Polynomial must be 1d only.")
    return terms


@model(np.poly1d)
class Poly1d(Model):
    """Its terms go from the highest degree down."""

    FIELDS = {"terms": "coeffs", "variable": "_variable", "is_long": ""}  # noqa: RUF012

    @classmethod
    def rebuild(cls, terms: Any, variable: str, _: bool) -> Any:
        return np.poly1d(terms, variable=variable)

    @property
    def coeffs(self) -> Any:
        has_zeros = self.is_long and len(self.terms) > 1 and self.terms[0] == 0
        return _shortened(self.terms) if has_zeros else self.terms

    @property
    def order(self) -> int:
        return len(self.coeffs) - 1

    @property
    def roots(self) -> Any:
        return np.roots(self.terms)

    c = coef = coefficients = coeffs
    r = roots

    def __len__(self) -> int:
        return self.order

    def __call__(self, val: Any) -> Any:
        return np.polyval(self.terms, val)

    def deriv(self, m: int = 1) -> Any:
        return _poly1d(np.polyder(self.terms, m))

    def integ(self, m: int = 1) -> Any:
        return _poly1d(np.polyint(self.terms, m))

    def __neg__(self) -> Any:
        return _poly1d(-self.terms)

    def __add__(self, other: Any) -> Any:
        return _poly1d(np.polyadd(self.terms, _terms(other)))

    def __sub__(self, other: Any) -> Any:
        return _poly1d(np.polysub(self.terms, _terms(other)))

    def __rsub__(self, other: Any) -> Any:
        return _poly1d(np.polysub(_terms(other), self.terms))

    def __mul__(self, other: Any) -> Any:
        if np.isscalar(other):
            return _poly1d(self.terms * other)
        return _poly1d(np.convolve(self.terms, _terms(other)))

    __radd__, __rmul__ = __add__, __mul__


@converter(np.poly1d)
def _poly1d(c_or_r: Any, r: bool = False) -> Any:
    if isinstance(c_or_r, np.poly1d):
        refuse("a copy of a `poly1d` is not supported")
    terms = _terms(np.poly(c_or_r) if fixed(r, "`r`") else c_or_r)
    return Poly1d(terms if len(terms) else np.zeros(1, terms.dtype), "x", True)
