"""Under a filter that makes NumPy's RuntimeWarning an error, compiled code raises as NumPy does."""

import copy
import warnings

import numpy as np
import pytest
import scipy.linalg
from conformance.compare import assert_same

import anfir

FINE, ZERO, NEGATIVE, HUGE = (np.array([1.0, x]) for x in (2.0, 0.0, -1.0, 1e300))
NAN, INFINITE = np.array([1.0, np.nan]), np.array([1.0, np.inf])


def outcome(function, x):
    x = copy.deepcopy(x)
    try:
        return function(x), x
    except RuntimeWarning as warning:
        return type(warning).__name__, x


def agree(compiled, function, *inputs):
    with warnings.catch_warnings(action="error"):
        for x in inputs:
            assert_same(outcome(compiled, x), outcome(function, x), None)


@pytest.mark.parametrize(
    "body",
    [
        "return np.log(x).sum()",
        "return 1 / x[1] + x[1] * x[1]",
        "return x[1] - x[1]",
        "return np.where(x > 0, np.sqrt(x), 0.0)",
        "return np.exp(x) < 5",
        "x /= x[::-1].copy(); return 0",
        "np.multiply(x, x, out=x); return 0",
        "return x.astype(np.float32)",
        "return x.astype(int).size",
        "y = np.zeros(2, np.float32); y[:] = x; return y",
        "return x[x < 0].mean()",
        "return x.var() + x @ x",
        "return sum(t * t for t in x)",
        "return sum(np.minimum(t, 1.0) * 1e308 for t in x)",
        "return functools.reduce(operator.mul, (x[1], x[1]))",
        "return list(map(np.log, x))",
        "return np.sinc(x[0] - 1) + np.logaddexp(x[1], -np.inf)",
        "return (x + 0j)[0] / (x[1] + 0j)",
        "return 7 // (x > 0).astype(int)",
        "return np.int8(100) * np.int8(1 + (x[1] > 1))",
        "return float(x[1]) * 1e308",
        "return anfir.callback(lambda y: np.log(y), x, like=x)",
    ],
)
def test_faults_raise_and_nothing_else_does(jit, load, body):
    f = load(f"import anfir, functools, operator, numpy as np\ndef f(x):\n    {body}").f
    agree(jit(f), f, FINE, ZERO, NEGATIVE, HUGE, NAN, INFINITE)


def score(x):
    try:
        return np.log(x).sum()
    except RuntimeWarning:
        return -1e9


def test_the_filter_may_come_and_go_after_compiling(jit):
    compiled = jit(score)
    for _ in range(2):
        with warnings.catch_warnings(action="ignore"):
            assert np.isnan(compiled(NEGATIVE))
            warnings.filterwarnings("error", category=RuntimeWarning)
            assert compiled(NEGATIVE) == -1e9
            with np.errstate(invalid="ignore"):
                assert np.isnan(compiled(NEGATIVE))
            warnings.simplefilter("ignore", RuntimeWarning)
            assert np.isnan(compiled(NEGATIVE))
    assert compiled.compilations == 3


@pytest.mark.parametrize(
    "only",
    [{"module": __name__}, {"module": "other"}, {"message": "divide"}, {"message": "invalid"}],
)
def test_a_filter_may_name_a_module_or_a_message(jit, only):
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", **only)
        assert_same(jit(score)(NEGATIVE), score(NEGATIVE), None)


def test_errstate_inside_the_function_silences_its_block(jit):
    def f(x):
        with np.errstate(divide="ignore"):
            inside = score(x)
        return inside, score(x)

    agree(jit(f), f, FINE, ZERO, NEGATIVE)


def test_underflow_and_poor_conditioning(jit):
    def tiny(x):
        with np.errstate(under="warn"):
            return x * 1e-300 * 1e-20

    def solve(x):
        return scipy.linalg.solve(np.array([[1.0, 1.0], [1.0, 1.0 + x]]), np.ones(2))

    agree(jit(tiny), tiny, FINE, HUGE[1:])
    agree(jit(solve), solve, 1.0, 3e-16)


@pytest.mark.parametrize("transform", [anfir.grad, anfir.vmap, anfir.hessian, anfir.checkpoint])
def test_transforms_still_work(jit, transform):
    transformed = jit(transform(lambda x: np.sum(np.log(x))))
    expected = transformed(FINE)
    with warnings.catch_warnings(action="error"):
        assert_same(transformed(FINE), expected, 1e-12)
        with pytest.raises(RuntimeWarning):
            transformed(NEGATIVE)


@pytest.mark.parametrize("mode", ["raise", "call", "log", "print"])
def test_other_actions_are_refused(jit, mode):
    compiled = jit(score)
    compiled(FINE)
    with np.errstate(invalid=mode), pytest.raises(anfir.CompileError, match="floating-point"):
        compiled(NEGATIVE)


def test_a_filter_that_the_function_sets_is_refused(jit):
    def f(x):
        with warnings.catch_warnings(action="error"):
            return score(x)

    with pytest.raises(anfir.CompileError, match="catch_warnings"):
        jit(f)(NEGATIVE)


@pytest.mark.parametrize(
    "call",
    [
        "norm.pdf(x)",
        "norm(0, x[1]).logpdf(1.0)",
        "norm.cdf(1.0, scale=x[1])",
        "gumbel_r(loc=x[1]).sf(0.0)",
    ],
)
def test_distributions_are_watched(jit, load, call):
    f = load(f"from scipy import stats\ndef f(x):\n    return stats.{call}").f
    agree(jit(f), f, FINE, ZERO, NEGATIVE, HUGE, NAN, INFINITE)
