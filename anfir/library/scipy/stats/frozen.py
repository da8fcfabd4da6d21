"""Frozen distributions of vectors and matrices. See Note [Models].

One that was made outside has factored its matrix already. In one made inside, `root_` is None.
"""

from typing import Any

import numpy as np
from scipy import stats
from scipy.stats import _multivariate

from anfir.library.abstract.models import Model, model
from anfir.library.abstract.registry import definition
from anfir.library.scipy.special import floats
from anfir.library.scipy.stats import multivariate
from anfir.library.scipy.stats.multivariate import centre_and_matrix, deviations, squeezed
from anfir.library.scipy.stats.values import object_from, only_under_a_derivative


class _Density(Model):
    def logpdf(self, x: Any) -> Any:
        return self.density_("logpdf", x)

    def pdf(self, x: Any) -> Any:
        return self.density_("pdf", x)


@definition()
def _distances(x: Any, centre: Any, root: Any) -> Any:
    only_under_a_derivative()
    return np.sum(np.square(deviations(x, centre) @ root), axis=-1)


@model(_multivariate.multivariate_normal_frozen)
class Normal(_Density):
    FIELDS = {  # noqa: RUF012
        "mean": "mean",
        "cov": "cov_object._covariance",
        "allow_singular": "allow_singular",
        "root_": "cov_object._LP",
        "log_determinant_": "cov_object._log_pdet",
        "rank_": "cov_object._rank",
    }

    @staticmethod
    def rebuild(mean: Any, cov: Any, allow_singular: bool, *_: Any) -> Any:
        return stats.multivariate_normal(mean, cov, allow_singular)

    def density_(self, method: str, x: Any) -> Any:
        if self.root_ is None or self.rank_ < len(self.mean):
            return multivariate.normal(method, x, self.mean, self.cov, self.allow_singular)
        distances = _distances(x, self.mean, self.root_)
        found = multivariate.normal_logarithm(distances, self.log_determinant_, self.rank_)
        return squeezed(found if method == "logpdf" else np.exp(found))

    def cdf(self, x: Any) -> Any:
        return multivariate.normal_share(x, self.mean, self.cov, self.allow_singular)

    def entropy(self) -> Any:
        return multivariate.normal_entropy(self.mean, self.cov)


@definition(stats.multivariate_normal)
def _(mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    only_under_a_derivative()
    centre, matrix = centre_and_matrix(mean, cov)
    object_from("multivariate_normal", centre, matrix, allow_singular)
    return Normal(centre, matrix.copy(), allow_singular, None, None, None)


@model(_multivariate.multivariate_t_frozen)
class Student(_Density):
    FIELDS = {name: name for name in ("loc", "shape", "df", "allow_singular")}  # noqa: RUF012

    @staticmethod
    def rebuild(*fields: Any) -> Any:
        return stats.multivariate_t(*fields)

    def density_(self, method: str, x: Any) -> Any:
        return multivariate.student(method, x, self.loc, self.shape, self.df)


@definition(stats.multivariate_t)
def _(loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False) -> Any:
    only_under_a_derivative()
    centre, matrix = centre_and_matrix(loc, shape)
    object_from("multivariate_t", centre, matrix, df, allow_singular)
    return Student(centre, matrix.copy(), df, allow_singular)


@model(_multivariate.dirichlet_frozen)
class Dirichlet(_Density):
    FIELDS = {"alpha": "alpha"}  # noqa: RUF012

    @staticmethod
    def rebuild(alpha: Any) -> Any:
        return stats.dirichlet(alpha)

    def density_(self, method: str, x: Any) -> Any:
        return multivariate.dirichlet(method, x, self.alpha)


@definition(stats.dirichlet)
def _(alpha: Any) -> Any:
    only_under_a_derivative()
    object_from("dirichlet", np.asarray(alpha))
    return Dirichlet(np.asarray(alpha))


@model(_multivariate.multinomial_frozen)
class Multinomial(Model):
    FIELDS = {"n": "n", "p": "p"}  # noqa: RUF012

    @staticmethod
    def rebuild(n: Any, p: Any) -> Any:
        return stats.multinomial(n, p)

    def logpmf(self, x: Any) -> Any:
        return multivariate.multinomial("logpmf", x, self.n, self.p)

    def pmf(self, x: Any) -> Any:
        return multivariate.multinomial("pmf", x, self.n, self.p)


@definition(stats.multinomial)
def _(n: Any, p: Any) -> Any:
    only_under_a_derivative()
    return Multinomial(np.array(n), np.array(p))


@model(_multivariate.wishart_frozen)
class Wishart(_Density):
    FIELDS = {"df": "df", "scale": "scale"}  # noqa: RUF012

    @staticmethod
    def rebuild(df: Any, scale: Any) -> Any:
        return stats.wishart(df, scale)

    def density_(self, method: str, x: Any) -> Any:
        return multivariate.wishart("wishart", method, x, self.df, self.scale)


@definition(stats.wishart)
def _(df: Any, scale: Any) -> Any:
    only_under_a_derivative()
    object_from("wishart", df, floats(scale))
    return Wishart(df, multivariate.square(scale))


@model(_multivariate.invwishart_frozen)
class InverseWishart(_Density):
    FIELDS = Wishart.FIELDS

    @staticmethod
    def rebuild(df: Any, scale: Any) -> Any:
        return stats.invwishart(df, scale)

    def density_(self, method: str, x: Any) -> Any:
        return multivariate.wishart("invwishart", method, x, self.df, self.scale)


@definition(stats.invwishart)
def _(df: Any, scale: Any) -> Any:
    only_under_a_derivative()
    object_from("invwishart", df, floats(scale))
    return InverseWishart(df, multivariate.square(scale))
