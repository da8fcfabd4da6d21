"""The densities of vectors and matrices. SciPy checks the arguments, and computes the value.

SciPy reads only the lower triangle of a covariance, and so do the derivatives.
"""

import math
import operator
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from anfir.calling.transforms import stop_gradient
from anfir.errors import Unsupported
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Value
from anfir.library.emit.slopes import derivative_order, differentiated_as, nan_unless, of_terms
from anfir.library.numpy.intrinsics import intrinsic, refuse
from anfir.library.scipy import incomplete
from anfir.library.scipy.special import floats
from anfir.library.scipy.stats.values import numbers_from, only_under_a_derivative, with_twin

_LOG_TWO_PI = math.log(2 * math.pi)
_LEAST_RATIO = 1e6 * float(np.finfo(float).eps)  # of eigenvalues, in a matrix of full rank
_betaln = of_terms(incomplete.betaln)


@definition()
def _squeezed_vector(x: Any) -> Any:
    return x[0] if len(x) == 1 else x


@intrinsic
def squeezed(x: Value) -> Value:
    """The number of points may be known only at run time."""
    array = call(np.asarray, x)
    try:
        return call(operator.getitem, call(np.squeeze, array), ())
    except Unsupported:
        if getattr(array, "ndim", 0) != 1:
            raise
        return call(_squeezed_vector, array)


@definition()
def centre_and_matrix(mean: Any, cov: Any) -> Any:
    spread = floats(1.0 if cov is None else cov)
    centre = np.zeros(len(spread) if spread.ndim == 2 else 1) if mean is None else floats(mean)
    if spread.ndim == 0:
        spread = spread * np.eye(centre.size)
    return centre.ravel(), np.diag(spread) if spread.ndim == 1 else spread


@definition()
def deviations(x: Any, centre: Any) -> Any:
    points = floats(x)
    if points.ndim == 1:
        points = points[:, None] if is_single(centre) else points[None]
    return points - centre


@intrinsic
def is_single(vector: Value) -> Value:
    """A length that is only named is taken not to be 1, under a guard."""
    return call(operator.eq, call(np.ndim, call(np.squeeze, vector)), 0)


@definition()
def _factor(matrix: Any, may_be_singular: Any) -> Any:
    """Cholesky's factor, and whether there is one. A singular density has no derivatives."""
    if not may_be_singular:
        return np.linalg.cholesky(matrix), True
    spectrum = np.linalg.eigvalsh(stop_gradient(matrix))
    is_regular = spectrum[0] > _LEAST_RATIO * spectrum[-1]
    stand_in = differentiated_as(np.eye(len(matrix)), matrix)
    return np.linalg.cholesky(np.where(is_regular, matrix, stand_in)), is_regular


@definition()
def _log_determinant(factor: Any) -> Any:
    return 2 * np.sum(np.log(np.diagonal(factor, axis1=-2, axis2=-1)), axis=-1)


@definition()
def _distances(x: Any, centre: Any, factor: Any) -> Any:
    """The squares of Mahalanobis's."""
    apart = deviations(x, centre)
    columns = apart.reshape(-1, len(centre)).T
    whitened = linalg.solve_triangular(factor, columns, lower=True, check_finite=False)
    return np.sum(whitened * whitened, axis=0).reshape(apart.shape[:-1])


@definition()
def normal_logarithm(distances: Any, log_determinant: Any, count: Any) -> Any:
    return -0.5 * (count * _LOG_TWO_PI + log_determinant + distances)


@definition()
def student_logarithm(distances: Any, log_determinant: Any, count: Any, df: Any) -> Any:
    growth = special.gammaln(count / 2) - _betaln(floats(df / 2), floats(count / 2))
    constant = growth - count / 2 * np.log(df * np.pi) - log_determinant / 2
    return constant - (df + count) / 2 * np.log1p(distances / df)


@definition()
def _finished(method: str, numbers: Any, logarithm: Any) -> Any:
    is_log = method in ("logpdf", "logpmf")
    return squeezed(with_twin(numbers, logarithm if is_log else np.exp(logarithm)))


@definition()
def normal(method: str, x: Any, mean: Any, cov: Any, allow_singular: Any) -> Any:
    only_under_a_derivative()
    x, (centre, matrix) = floats(x), centre_and_matrix(mean, cov)
    numbers = numbers_from("multivariate_normal." + method, x, centre, matrix, allow_singular)
    factor, is_regular = _factor(matrix, allow_singular)
    found = normal_logarithm(_distances(x, centre, factor), _log_determinant(factor), len(centre))
    return _finished(method, numbers, nan_unless(is_regular, found))


@definition()
def student(method: str, x: Any, loc: Any, shape: Any, df: Any) -> Any:
    only_under_a_derivative()
    x, (centre, matrix) = floats(x), centre_and_matrix(loc, shape)
    numbers = numbers_from("multivariate_t.logpdf", x, centre, matrix, df)
    factor, is_regular = _factor(matrix, True)
    distances, degrees = _distances(x, centre, factor), 1 if df is None else df
    found = student_logarithm(distances, _log_determinant(factor), len(centre), floats(degrees))
    found = squeezed(with_twin(numbers, nan_unless(is_regular, found)))
    return found if method == "logpdf" else np.exp(found)


@definition()
def dirichlet(method: str, x: Any, alpha: Any) -> Any:
    only_under_a_derivative()
    shares, weights = floats(x), floats(alpha)
    numbers = numbers_from("dirichlet." + method, shares, weights)
    found = np.sum(special.xlogy(weights[: len(shares)] - 1, shares.T), axis=-1)
    if len(shares) < len(weights):
        found = found + special.xlog1py(weights[-1] - 1, -np.sum(shares, axis=0))
    constant = special.gammaln(np.sum(weights)) - np.sum(special.gammaln(weights))
    return _finished(method, numbers, found + constant)


@definition()
def multinomial(method: str, x: Any, n: Any, p: Any) -> Any:
    """SciPy may take the last share to be what the others leave. So do we, unless that cancels."""
    only_under_a_derivative()
    counts, shares = np.asarray(x), np.asarray(p)
    numbers = numbers_from("multinomial." + method, counts, np.asarray(n), shares)
    counts, shares = stop_gradient(floats(counts)), floats(shares)
    rest = 1 - np.sum(shares[..., :-1], axis=-1)
    is_own = (rest < 1e-6) & (np.abs(rest - shares[..., -1]) < 2e-15)
    found = np.sum(special.xlogy(counts[..., :-1], shares[..., :-1]), axis=-1)
    found = found + special.xlogy(counts[..., -1], np.where(is_own, shares[..., -1], rest))
    found = found + special.gammaln(floats(n) + 1) - np.sum(special.gammaln(counts + 1), axis=-1)
    found = np.where(np.sum(counts, axis=-1) == n, found, -np.inf)
    return with_twin(numbers, found if method == "logpmf" else np.exp(found))


@definition()
def square(scale: Any) -> Any:
    given = floats(scale)
    return given.reshape(1, 1) if given.ndim == 0 else np.diag(given) if given.ndim == 1 else given


@definition()
def wishart(family: str, method: str, x: Any, df: Any, scale: Any) -> Any:
    only_under_a_derivative()
    given, matrix = floats(x), square(scale)
    numbers = numbers_from(family + "." + method, given, df, matrix)
    if given.ndim == 1 and is_single(matrix[0]):
        points = given[:, None, None]
    elif given.ndim == 0:
        points = (given * np.eye(len(matrix)))[None]
    else:
        points = np.moveaxis(given, -1, 0) if given.ndim == 3 else square(given)[None]
    own, others, count = np.linalg.cholesky(matrix), np.linalg.cholesky(points), len(matrix)
    constant = df * count / 2 * math.log(2) + special.multigammaln(df / 2, count)
    if family == "wishart":
        inverse = np.linalg.inv(own)
        trace = np.sum((inverse.T @ inverse) * points, axis=(1, 2))
        sizes = (df - count - 1) * _log_determinant(others) - df * _log_determinant(own)
    else:
        trace = np.sum(np.linalg.solve(others, own[None]) ** 2, axis=(1, 2))
        sizes = df * _log_determinant(own) - (df + count + 1) * _log_determinant(others)
    return _finished(method, numbers, (sizes - trace) / 2 - constant)


@definition()
def _midpoint(x: Any) -> Any:
    """Of the step that a derivative takes from `x`, and that step. Infinity is as good as 1e3."""
    near = np.clip(x, -1e3, 1e3)
    step = differentiated_as(0.0, near)
    return near - step / 2, step


@definition(stats.multivariate_normal.logpdf)
def _(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return normal("logpdf", x, mean, cov, allow_singular)


@definition(stats.multivariate_normal.pdf)
def _(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return normal("pdf", x, mean, cov, allow_singular)


@definition(stats.multivariate_normal.cdf)
def normal_share(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    """In two dimensions the slopes have closed forms. The twin integrates them by the midpoint."""
    only_under_a_derivative()
    x, (centre, matrix) = floats(x), centre_and_matrix(mean, cov)
    if fixed(len(centre), "the dimension") != 2 or derivative_order() > 2:
        refuse("`cdf` is supported in two dimensions, for two derivatives")
    numbers = numbers_from("multivariate_normal.cdf", x, centre, matrix, allow_singular)
    widths = np.sqrt(np.diag(matrix))
    z = deviations(x, centre) / widths
    h, dh = _midpoint(z[..., 0])
    k, dk = _midpoint(z[..., 1])
    r, dr = _midpoint(matrix[0, 1] / (widths[0] * widths[1]))
    rest = np.sqrt((1 - r) * (1 + r))
    given_h, given_k = (k - r * h) / rest, (h - r * k) / rest
    by_h = special.ndtr(given_h) * dh + stats.norm.pdf(given_h) / rest * dr
    twin = stats.norm.pdf(h) * by_h + stats.norm.pdf(k) * special.ndtr(given_k) * dk
    # SciPy's releases differ in the triangle that they read.
    is_symmetric = np.isclose(matrix[0, 1], matrix[1, 0], 1e-12, 0)
    return squeezed(with_twin(numbers, nan_unless(is_symmetric, twin)))


@definition(stats.multivariate_normal.entropy)
def normal_entropy(mean: Any = None, cov: Any = 1) -> Any:
    only_under_a_derivative()
    centre, matrix = centre_and_matrix(mean, cov)
    numbers = numbers_from("multivariate_normal.entropy", centre, matrix)
    factor, is_regular = _factor(matrix, True)
    return with_twin(numbers, nan_unless(is_regular, _log_determinant(factor) / 2))


@definition(stats.multivariate_t.logpdf)
def _(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
    return student("logpdf", x, loc, shape, df)


@definition(stats.multivariate_t.pdf)
def _(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False) -> Any:
    only_under_a_derivative()
    if not allow_singular:  # which only this method checks
        numbers_from("multivariate_t.pdf", floats(x), *centre_and_matrix(loc, shape), df)
    return student("pdf", x, loc, shape, df)


@definition(stats.dirichlet.logpdf)
def _(x: Any, alpha: Any) -> Any:
    return dirichlet("logpdf", x, alpha)


@definition(stats.dirichlet.pdf)
def _(x: Any, alpha: Any) -> Any:
    return dirichlet("pdf", x, alpha)


@definition(stats.multinomial.logpmf)
def _(x: Any, n: Any, p: Any) -> Any:
    return multinomial("logpmf", x, n, p)


@definition(stats.multinomial.pmf)
def _(x: Any, n: Any, p: Any) -> Any:
    return multinomial("pmf", x, n, p)


@definition(stats.wishart.logpdf)
def _(x: Any, df: Any, scale: Any) -> Any:
    return wishart("wishart", "logpdf", x, df, scale)


@definition(stats.wishart.pdf)
def _(x: Any, df: Any, scale: Any) -> Any:
    return wishart("wishart", "pdf", x, df, scale)


@definition(stats.invwishart.logpdf)
def _(x: Any, df: Any, scale: Any) -> Any:
    return wishart("invwishart", "logpdf", x, df, scale)


@definition(stats.invwishart.pdf)
def _(x: Any, df: Any, scale: Any) -> Any:
    return wishart("invwishart", "pdf", x, df, scale)
