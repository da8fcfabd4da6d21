"""The methods of `scipy.stats.norm`."""

import math
from typing import Any

import numpy as np

from anfir.library.abstract.registry import STAND_INS, definition
from anfir.library.emit.slopes import nan_unless, of_terms
from anfir.library.scipy.special import ndtr
from anfir.library.scipy.special_slopes import log_ndtr, ndtri

_log_ndtr, _ndtri = of_terms(log_ndtr), of_terms(ndtri)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LOG_ROOT_TWO_PI = math.log(_ROOT_TWO_PI)
_method = definition(samples=["f(number)", "f(matrix, line, scale=number)"])


@definition()
def _standard(x: Any, loc: Any, scale: Any) -> Any:
    return np.asarray((np.asarray(x) - np.asarray(loc)) / np.asarray(scale), np.float64)


@definition()
def _where_valid(values: Any, scale: Any) -> Any:
    result = np.asarray(nan_unless(np.asarray(scale) > 0, values))
    return np.ascontiguousarray(result) if result.ndim else result[()]


@_method
def pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standard(x, loc, scale)
    return _where_valid(np.exp(-(z * z) / 2) / _ROOT_TWO_PI / np.asarray(scale), scale)


@_method
def logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standard(x, loc, scale)
    return _where_valid(-(z * z) / 2 - _LOG_ROOT_TWO_PI - np.log(scale), scale)


@_method
def cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _where_valid(ndtr(_standard(x, loc, scale)), scale)


@_method
def sf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _where_valid(ndtr(-_standard(x, loc, scale)), scale)


@definition()
def _log_share(z: Any) -> Any:
    return np.where(z == np.inf, 0.0, _log_ndtr(z))  # where `log_ndtr` gives -0.0


@_method
def logcdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _where_valid(_log_share(_standard(x, loc, scale)), scale)


@_method
def logsf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _where_valid(_log_share(-_standard(x, loc, scale)), scale)


@_method
def ppf(q: Any, loc: Any = 0, scale: Any = 1) -> Any:
    share = np.asarray(q)
    z = _ndtri(share if share.dtype.kind == "f" else share.astype(np.float64))
    return _where_valid(np.asarray(z * np.asarray(scale) + np.asarray(loc), np.float64), scale)


for _function in (pdf, logpdf, cdf, sf, logcdf, logsf, ppf):
    STAND_INS["scipy.stats", f"norm.{_function.__name__}"] = _function
