"""The samples of `test_every_function.py` that are refused. All others must compile.

They are grouped by variant, and then by words of the refusal. A name alone stands for all of a
function's samples.
"""

import numpy as np
import scipy

REFUSED = {
    "bool": {
        "`betaln` at a pole of gamma": ["scipy.special.betaln"],
        "`gradient` of bools": ["numpy.gradient: f(matrix, number)"],
        "`log_softmax` of bools": ["scipy.special.log_softmax: f(matrix)"],
        "`reciprocal` of ints": ["numpy.reciprocal"],
        "`weights` of bools": ["numpy.histogram: f(vector, [0, 0.5, 1], weights=other)"],
        "a bool as a shape parameter": [
            "scipy.stats.beta.logpdf",
            "scipy.stats.beta.pdf",
            "scipy.stats.binom.logpmf",
            "scipy.stats.binom.pmf",
            "scipy.stats.nbinom.logpmf",
            "scipy.stats.nbinom.pmf",
            "scipy.stats.poisson.logpmf",
            "scipy.stats.poisson.pmf",
        ],
        "bools as `x`": [
            "scipy.integrate.cumulative_trapezoid: f(matrix, rising, axis=0)",
            "scipy.integrate.trapezoid: f(matrix, rising, axis=0)",
        ],
        "the cross product of bools": ["numpy.cross: f(square, vector)"],
        "the dtype float16": [
            "numpy.around: f(vector)",
            "numpy.deg2rad",
            "numpy.degrees",
            "numpy.fabs",
            "numpy.frexp",
            "numpy.heaviside",
            "numpy.ldexp: f(vector, indices)",
            "numpy.logaddexp2",
            "numpy.modf",
            "numpy.nextafter",
            "numpy.rad2deg",
            "numpy.radians",
            "numpy.round: f(vector)",
            "numpy.signbit",
            "numpy.spacing",
            "primitive undefined",
            "ufunc.reduce: np.logaddexp.reduce(vector)",
        ],
        "this call of": [
            "primitive solve_by",
            "primitive solve_fails",
            "scipy.linalg.cho_factor",
            "scipy.linalg.cholesky",
            "scipy.linalg.eigh: f(square, definite)[1] ** 2",
            "scipy.linalg.eigvalsh: f(square, definite)",
            "scipy.linalg.inv",
            "scipy.linalg.solve: f(definite, vector, assume_a='pos')",
            "scipy.linalg.solve: f(square, matrix)",
        ],
    },
    "complex": {
        "a tolerance must be one real number": ["numpy.linalg.matrix_rank: f(matrix, tol=number)"],
        "`b` is not supported": ["scipy.special.logsumexp: f(matrix, axis=1, b=line)"],
        "`np.arange` is supported for": ["numpy.arange: f(number, stop=3, step=0.5)"],
        "a histogram of complex values": ["numpy.histogram"],
        "of complex values is not supported": [
            f"scipy.special.{name}"
            for name in """airy eval_chebyt eval_chebyu eval_gegenbauer eval_genlaguerre eval_jacobi
                eval_laguerre eval_legendre fresnel hyp0f1 hyp1f1 hyp2f1 kve rgamma shichi sici
                """.split()
        ],
        "converting complex values": [
            *(
                f"scipy.stats.{family}.{method}"
                for family in ("cauchy", "expon", "laplace", "lognorm", "norm", "uniform")
                for method in ("pdf", "logpdf")
            ),
            *(f"scipy.stats.norm.{method}" for method in ("cdf", "logcdf", "sf", "logsf", "ppf")),
        ],
    },
    "empty": {
        "`cov` of no variables": ["numpy.corrcoef: f(matrix)", "numpy.cov: f(matrix)"],
        "`interp` of nothing": ["numpy.interp"],
        "`logsumexp` of an empty array": [
            "scipy.special.logsumexp: f(matrix, 1, keepdims=True)",
            "scipy.special.logsumexp: f(matrix, axis=1, b=line)",
        ],
        "`lu_solve` needs square factors, each row pivoted": ["scipy.linalg.lu_solve"],
        "a polynomial without coefficients": ["numpy.polyval"],
        "a quantile of an empty array": [
            "numpy.nanpercentile",
            "numpy.nanquantile",
            "numpy.percentile",
            "numpy.quantile",
        ],
        "this needs a matrix that is not empty": [
            "primitive lapack_rejects",
            "scipy.linalg.expm: f(3 * square)",
            "scipy.linalg.lstsq",
            "scipy.linalg.lu_factor",
            "scipy.linalg.pinv",
            "scipy.linalg.qr",
            "scipy.linalg.svd",
            "scipy.linalg.svdvals",
        ],
    },
    "float64": {
        "`toeplitz` is supported for vectors": [
            "scipy.linalg.toeplitz: f(matrix)",
            "scipy.linalg.toeplitz: f(matrix, line)",
        ],
        "`polygamma` of a negative number": ["scipy.special.polygamma: f(1, matrix)"],
    },
    "int32": {"`reciprocal` of ints": ["numpy.reciprocal"]},
}
if np.lib.NumpyVersion(scipy.__version__) < "1.18.0":  # the residue's type depends on the rank
    REFUSED["bool"]["compiled to give ndarray"] = ["scipy.linalg.lstsq: f(matrix.T, line)"]


def refusal_of(name, sample, variant):
    """The words of the refusal, or None."""
    groups = REFUSED.get(variant, {}).items()
    return next(
        (words for words, listed in groups if {name, f"{name}: {sample}"} & {*listed}), None
    )
