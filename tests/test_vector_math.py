"""The native exp, log and tanh, in units in the last place of the exact result."""

import decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anfir

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
apply = anfir.compile(lambda ufunc, x: ufunc(x))


def exact_tanh(x):
    if abs(x) < 1e-12:
        return x - x**3 / 3
    grown = (2 * x).exp()
    return (grown - 1) / (grown + 1)


def worst_error(ufunc, exact, parts, dtype):
    x = np.concatenate(parts).astype(dtype)
    got = apply(ufunc, x)
    assert got.dtype == dtype
    assert np.isfinite(got).all()
    errors = []
    with decimal.localcontext(prec=40):
        for argument, result in zip(x.tolist(), got.tolist(), strict=True):
            want = exact(decimal.Decimal(argument))
            ulp = decimal.Decimal(float(np.spacing(dtype(abs(want)))))
            errors.append(abs(decimal.Decimal(result) - want) / ulp)
    return float(max(errors))


def uniform(low, high):
    return np.random.default_rng(0).uniform(low, high, 1500)


def magnitudes(low, high):
    return np.exp(uniform(np.log(float(low)), np.log(float(high))))


def test_exp(dtype):
    info = np.finfo(dtype)
    least, normal, most = np.log([float(x) for x in (info.smallest_subnormal, info.tiny, info.max)])
    parts = [
        uniform(-2, 2),
        uniform(normal, most - 1e-3),
        uniform(least - 2, normal),
        uniform(most - 1, most - 1e-3),
        magnitudes(info.smallest_subnormal, 1),
    ]
    assert worst_error(np.exp, decimal.Decimal.exp, parts, dtype) < 1.5


def test_log(dtype):
    info = np.finfo(dtype)
    parts = [
        uniform(0.5, 2),
        1 + uniform(-1e-4, 1e-4),
        magnitudes(info.tiny, info.max / 2),
        magnitudes(info.smallest_subnormal, info.tiny),
        [info.smallest_subnormal, info.tiny, info.max],
    ]
    assert worst_error(np.log, decimal.Decimal.ln, parts, dtype) < 1.5


def test_tanh(dtype):
    tiny = magnitudes(np.finfo(dtype).smallest_subnormal, 1)
    parts = [uniform(-1, 1), uniform(-25, 25), tiny, -tiny]
    assert worst_error(np.tanh, exact_tanh, parts, dtype) < 3


EDGES = {
    np.exp: [1e30, -1e30, 710.0, -746.0],
    np.log: [1.0, -1.0, -1e-40, -1e30],
    np.tanh: [1e30, -1e30, 40.0, -40.0],
}


@pytest.mark.parametrize("ufunc", EDGES, ids=lambda ufunc: ufunc.__name__)
def test_edge_values_in_every_lane(ufunc, dtype):
    edges = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, *EDGES[ufunc]], dtype)
    x = np.tile(edges, 67)
    got, want = apply(ufunc, x), ufunc(x)
    assert_array_equal(got, want, strict=True)
    assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    assert_array_equal([apply(ufunc, edge) for edge in edges], ufunc(edges))
