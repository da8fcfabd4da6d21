"""Checks the derivatives of a function of two numbers against differences of plain SciPy."""

import zlib

import numpy as np
import pytest

import anfir

SOURCE = """
import math

import numpy as np
from checks import normal
from scipy import fft, fftpack, integrate, ndimage, signal, special

image, other, kernel, volume = normal(7, 8), normal(7, 8, seed=1), normal(3, 4), normal(4, 5, 3)
line, lines, points = normal(60), normal(3, 60, seed=2), 3 + 6 * normal(2, 30)
times = np.linspace(0, 1, 7)

def score(y):
    flat = np.ravel(y)
    return np.sum(np.real((flat + np.cos(np.arange(len(flat)))) ** 2 * (1 + 0.5j)))

def model(v):
    p, q = v[0], v[1]
    return score({model})

def exact(v):
    p, q = v[0], v[1]
    return score({exact})
"""


def differences(fn, x, step):
    def at(k):
        return np.array([fn(x + k * step * e) for e in np.eye(len(x))])

    return (8 * (at(1) - at(-1)) - at(2) + at(-2)) / (12 * step)


def loaded(load, model, exact=None):
    return load(SOURCE.format(model=model, exact=exact or model))


def check(load, model, point=(0.7, 1.2), exact=None, may_do_more=True):
    """The gradient. One model in eight is compiled natively, and one in three gets its Hessian."""
    module, x, share = (
        loaded(load, model, exact),
        np.array(point, float),
        zlib.crc32(model.encode()),
    )
    backend = "numpy" if share % 8 else "native"
    value, gradient = anfir.compile(anfir.value_and_grad(module.model), backend=backend)(x)
    assert value == pytest.approx(module.model(x), rel=1e-12, abs=0)
    wanted = differences(module.exact, x, 1e-4)
    np.testing.assert_allclose(gradient, wanted, atol=1e-7 * abs(wanted).max(), rtol=0)
    if may_do_more and share % 3 == 0:
        check_hessian(load, model, point, exact)


def check_hessian(load, model, point, exact=None):
    module, x = loaded(load, model, exact), np.array(point, float)
    hessian = anfir.compile(anfir.hessian(module.model), backend="numpy")(x)
    wanted = differences(lambda y: differences(module.exact, y, 3e-4), x, 3e-4)
    np.testing.assert_allclose(hessian, wanted, atol=1e-5 * abs(wanted).max(), rtol=0)
