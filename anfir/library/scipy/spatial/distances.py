"""The distances between points. Without a derivative SciPy computes them.

Each metric works along the last axis of two arrays that broadcast. Where two points coincide, the
slope of their distance is 0. See Note [Zeros and poles].
"""

import functools
from typing import Any

import numpy as np
from scipy import spatial, special
from scipy.spatial import distance

from anfir.errors import Unsupported
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.models import converter
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import Known, Value
from anfir.library.emit.slopes import differentiated_as, only_for_a_derivative
from anfir.library.numpy.intrinsics import intrinsic, refuse


@definition()
def _total(terms: Any, w: Any = None) -> Any:
    if w is None:
        return np.sum(terms, axis=-1)
    weights = np.asarray(w, np.float64)
    if weights.shape != terms.shape[-1:] or np.any(weights < 0):
        raise ValueError("there must be a weight for each coordinate, and none may be negative")
    return np.sum(weights * terms, axis=-1)


@definition()
def sqeuclidean(u: Any, v: Any, w: Any = None) -> Any:
    return _total((u - v) ** 2, w)


@definition()
def euclidean(u: Any, v: Any, w: Any = None) -> Any:
    return np.sqrt(sqeuclidean(u, v, w))


@definition()
def cityblock(u: Any, v: Any, w: Any = None) -> Any:
    return _total(np.abs(u - v), w)


@definition()
def chebyshev(u: Any, v: Any) -> Any:
    return np.max(np.abs(u - v), axis=-1)


@definition()
def minkowski(u: Any, v: Any, p: Any = 2, w: Any = None) -> Any:
    refuse_if(not (p > 0 and (w is None or p < np.inf)), "this `p` is not supported")
    if p == np.inf:
        return chebyshev(u, v)
    return euclidean(u, v, w) if p == 2 else _total(np.abs(u - v) ** p, w) ** (1 / p)


@definition()
def cosine(u: Any, v: Any, w: Any = None) -> Any:
    found = 1.0 - _total(u * v, w) / (np.sqrt(_total(u * u, w)) * np.sqrt(_total(v * v, w)))
    return differentiated_as(np.clip(found, 0.0, 2.0), found)  # only rounding exceeds the bounds


@definition()
def correlation(u: Any, v: Any, w: Any = None) -> Any:
    weight = _total(np.ones(u.shape[-1]), w)
    u_mean, v_mean = np.asarray(_total(u, w) / weight), np.asarray(_total(v, w) / weight)
    return cosine(u - u_mean[..., None], v - v_mean[..., None], w)


@definition()
def seuclidean(u: Any, v: Any, V: Any) -> Any:
    if np.shape(V) != u.shape[-1:]:
        raise ValueError("there must be a variance for each coordinate")
    return np.sqrt(_total((u - v) ** 2 / np.asarray(V, np.float64)))


@definition()
def mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    return np.sqrt(_total(((u - v) @ np.asarray(VI, np.float64)) * (u - v)))


@definition()
def canberra(u: Any, v: Any, w: Any = None) -> Any:
    sizes = np.abs(u) + np.abs(v)
    return _total(np.abs(u - v) / np.where(sizes == 0, 1.0, sizes), w)


@definition()
def braycurtis(u: Any, v: Any, w: Any = None) -> Any:
    return cityblock(u, v, w) / _total(np.abs(u + v), w)


@definition()
def jensenshannon(u: Any, v: Any) -> Any:
    p, q = u / np.sum(u, axis=-1, keepdims=True), v / np.sum(v, axis=-1, keepdims=True)
    middle = (p + q) / 2
    return np.sqrt(_total(special.rel_entr(p, middle) + special.rel_entr(q, middle)) / 2)


_METRICS = {
    metric.__name__: metric
    for metric in (
        *(euclidean, sqeuclidean, cityblock, chebyshev, minkowski, cosine, correlation),
        *(seuclidean, mahalanobis, canberra, braycurtis, jensenshannon),
    )
}


@intrinsic
def _metric(name: Value) -> Value:
    if (text := known(name, "the metric")) not in _METRICS:
        raise Unsupported(f"the metric {text!r} has no derivative")
    return Known(_METRICS[str(text)])


@definition()
def _points(given: Any, ndim: int) -> Any:
    only_for_a_derivative()
    points = np.asarray(given)
    if points.ndim != ndim or points.dtype.kind not in "if":
        refuse("these points are not supported")
    return np.asarray(points, np.float64)


@definition()
def _between(u: Any, v: Any, metric: str, samples: Any, options: Any) -> Any:
    """Two metrics are scaled by the spread of all the samples, unless they are given one."""
    if metric == "seuclidean" and not options:
        return seuclidean(u, v, np.var(np.concatenate(samples), axis=0, ddof=1))
    if metric == "mahalanobis" and not options:
        points = np.concatenate(samples)
        if len(points) <= points.shape[1]:
            raise ValueError("The number of observations is too small for a covariance")
        centred = points - points.mean(axis=0)
        return mahalanobis(u, v, np.linalg.inv(centred.T @ centred / (len(points) - 1)))
    return _metric(metric)(u, v, **options)


@converter(distance.cdist)
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    a, b = _points(XA, 2), _points(XB, 2)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    if isinstance(metric, str):
        return np.ascontiguousarray(_between(a[:, None], b[None], metric, (a, b), options))
    found = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            found[i, j] = metric(a[i], b[j], **options)
    return found


@converter(distance.pdist)
def _pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    points = _points(X, 2)
    first, second = np.triu_indices(len(points), 1)
    if isinstance(metric, str):
        return _between(points[first], points[second], metric, (points,), options)
    found = np.empty(len(first))
    for k in range(len(first)):
        found[k] = metric(points[first[k]], points[second[k]], **options)
    return found


@converter(distance.squareform)
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    only_for_a_derivative()
    given = np.asarray(X)
    if given.ndim not in (1, 2) or force not in (
        "no",
        "tomatrix" if given.ndim == 1 else "tovector",
    ):
        refuse("this call of `squareform` is not supported")
    if given.ndim == 2:
        if len(given) != given.shape[1]:
            raise ValueError("The matrix argument must be square.")
        if checks and not (np.all(given == given.T) and np.all(np.diagonal(given) == 0)):
            raise ValueError("A distance matrix must be symmetric, with a diagonal of zeros.")
        return given[np.triu_indices(len(given), 1)]
    count = max(int(np.ceil(np.sqrt(2 * len(given)))), 1)
    if count * (count - 1) != 2 * len(given):
        raise ValueError("Incompatible vector size. It must be n choose 2 for some n >= 2.")
    matrix, (first, second) = np.zeros((count, count), given.dtype), np.triu_indices(count, 1)
    matrix[first, second] = given
    matrix[second, first] = given
    return matrix


@converter(spatial.distance_matrix)
def _distance_matrix(x: Any, y: Any, p: Any = 2) -> Any:
    if np.result_type(np.asarray(x), np.asarray(y)) == np.float32:
        refuse("distances in float32 are not supported")
    return _cdist(x, y, "minkowski", p=p)


@definition()
def _of_a_pair(metric: Any, u: Any, v: Any, /, *options: Any, **named: Any) -> Any:
    if np.result_type(np.asarray(u), np.asarray(v)) != np.float64:
        refuse("the distance between two points is supported for float64")
    u, v = _points(u, 1), _points(v, 1)
    refuse_if(not np.all(np.isfinite(u - v)), "the points must be finite")
    return metric(u, v, *options, **named)


for _name, _function in _METRICS.items():
    rule(getattr(distance, _name))(functools.partial(call, _of_a_pair, _function))
