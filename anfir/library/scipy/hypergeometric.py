"""Hypergeometric functions and orthogonal polynomials, with derivatives by their argument."""

import math
from typing import Any

from anfir import ops
from anfir.library.scipy.ufuncs import by_scipy
from anfir.ops.base import Term

hyp0f1: Any = by_scipy("hyp0f1", None, lambda out, b, x: hyp0f1(b + 1, x) / b)
hyp1f1: Any = by_scipy(
    "hyp1f1",
    None,
    None,
    lambda out, a, b, x: a / b * hyp1f1(a + 1, b + 1, x),
    sample="f(0.5, 1.5, vector)",
)
hyp2f1: Any = by_scipy(
    "hyp2f1",
    None,
    None,
    None,
    lambda out, a, b, c, x: a * b / c * hyp2f1(a + 1, b + 1, c + 1, x),
    sample="f(0.5, 1.2, 2.5, -vector)",
)


def _polynomial(name: str, shapes: int, slope: Any) -> Any:
    """`slope` gets the degree less one, or 0 for a constant, and then the other operands."""

    def by_argument(out: Term, n: Term, *others: Term) -> Term:
        found = ops.select(ops.equal(n, 0), 0, slope(ops.maximum(n - 1, 0), *others))
        return ops.select(ops.less(n, 0), math.nan, found)

    sample = f"f(3, {'0.5, ' * shapes}vector)"
    return by_scipy(name, *[None] * (1 + shapes), by_argument, sample=sample, has_degree=True)


_gegenbauer: Any = _polynomial(
    "eval_gegenbauer", 1, lambda m, a, x: 2 * a * _gegenbauer(m, a + 1, x)
)
_jacobi: Any = _polynomial(
    "eval_jacobi", 2, lambda m, a, b, x: 0.5 * (m + a + b + 2) * _jacobi(m, a + 1, b + 1, x)
)
_laguerre: Any = _polynomial("eval_genlaguerre", 1, lambda m, a, x: -_laguerre(m, a + 1, x))
_hermite: Any = _polynomial("eval_hermite", 0, lambda m, x: 2 * (m + 1) * _hermite(m, x))
_normal: Any = _polynomial("eval_hermitenorm", 0, lambda m, x: (m + 1) * _normal(m, x))
_chebyu = _polynomial("eval_chebyu", 0, lambda m, x: 2 * _gegenbauer(m, 2, x))
_polynomial("eval_chebyt", 0, lambda m, x: (m + 1) * _chebyu(m, x))
_polynomial("eval_legendre", 0, lambda m, x: _gegenbauer(m, 1.5, x))
_polynomial("eval_laguerre", 0, lambda m, x: -_laguerre(m, 1, x))


def _associated_slope(out: Term, m: Term, v: Term, x: Term) -> Term:
    square = (1 - x) * (1 + x)
    slope: Term = -_lpmv(m + 1, v, x) / ops.sqrt(square) - m * x * out / square
    return slope


_lpmv: Any = by_scipy("lpmv", None, None, _associated_slope, sample="f(1, 3, vector)")
