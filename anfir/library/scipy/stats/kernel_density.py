"""`gaussian_kde`, by its points, data, weights and bandwidth. See Note [Models]."""

import math
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from anfir.errors import Unsupported
from anfir.library.abstract.models import Model, converter, model
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import Value
from anfir.library.numpy.intrinsics import intrinsic, refuse
from anfir.library.scipy.stats.values import doubles, object_from, only_under_a_derivative


@intrinsic
def _changed_by_python(estimate: Value) -> Value:
    """A rebuilt copy would lose the change, so the object must be real from the start."""
    current.stage.make_live(estimate)
    raise Unsupported("`set_bandwidth` is not supported")


@model(stats.gaussian_kde)
class Estimate(Model):
    CHANGING_METHODS = ("set_bandwidth",)
    FIELDS = {  # noqa: RUF012
        "dataset": "dataset",
        "factor": "factor",
        "weights": "_weights",
        "cho_cov": "cho_cov",
    }
    UNUSED_METHODS = ("covariance_factor",)  # a bandwidth that is given replaces it

    @staticmethod
    def rebuild(dataset: Any, factor: Any, weights: Any, cho_cov: Any) -> Any:
        return stats.gaussian_kde(dataset, factor, weights)

    def set_bandwidth(self, bw_method: Any = None) -> None:
        _changed_by_python(self)

    def exponents_(self, x: Any) -> Any:
        """A row for each point, with the logarithm of each kernel there."""
        only_under_a_derivative()
        points, count = np.atleast_2d(doubles(x)), len(self.dataset)
        if len(points) != count:
            if points.shape != (1, count):
                raise ValueError("the points and the data differ in dimension")
            points = points.T
        here = linalg.solve_triangular(self.cho_cov, points, lower=True)
        there = linalg.solve_triangular(self.cho_cov, doubles(self.dataset), lower=True)
        constant = np.sum(np.log(np.diag(self.cho_cov))) + count / 2 * math.log(2 * math.pi)
        return -0.5 * np.sum(np.square(here[:, :, None] - there[:, None]), axis=0) - constant

    def evaluate(self, points: Any) -> Any:
        return np.exp(self.exponents_(points)) @ self.weights

    def __call__(self, points: Any) -> Any:
        return self.evaluate(points)

    def pdf(self, x: Any) -> Any:
        return self.evaluate(x)

    def logpdf(self, x: Any) -> Any:
        return special.logsumexp(self.exponents_(x) + np.log(self.weights), axis=1)


@converter(stats.gaussian_kde)
def _(dataset: Any, bw_method: Any = None, weights: Any = None) -> Any:
    only_under_a_derivative()
    data = np.atleast_2d(doubles(dataset))
    if callable(bw_method):
        refuse("a function for the bandwidth is not supported")
    shares = np.ones(data.shape[1]) if weights is None else doubles(weights)
    object_from("gaussian_kde", data, bw_method, shares)
    shares, count = shares / np.sum(shares), len(data)
    repeats = np.sum(shares * shares)  # the inverse of the effective number of points
    if bw_method is None or isinstance(bw_method, str):
        ratio = 4 / (count + 2) if bw_method == "silverman" else 1.0
        factor = (repeats * ratio) ** (1 / (count + 4))
    else:
        factor = bw_method
    apart = data - (data @ shares)[:, None]
    spread = (apart * shares) @ apart.T / (1 - repeats)
    return Estimate(data, factor, shares, np.linalg.cholesky(spread) * factor)
