"""Functions from vectors to vectors for the tests of the transforms, and their differences."""

import collections
import dataclasses

import numpy as np
from checks import normal
from numpy.testing import assert_allclose

W = normal(4, 3, seed=5)


def dense(x):
    return np.tanh(W @ x) * x.sum()


def stepping(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += np.sin(y[i - 1]) if y[i - 1] > 0 else 0.5 * y[i - 1] ** 2
    y[1:] *= y[:-1]
    return y


def recursive(x):
    def power(n):
        return x if n == 0 else power(n - 1) * np.cos(x)

    return power(len(x))


def listing(x):
    found = []
    for v in x:
        if v > -0.5:
            found.append(v * x)
    return sum(found) + x**3


VECTOR_FUNCTIONS = [dense, stepping, recursive, listing]
X = np.array([0.3, -0.8, 1.1])


def differences(f, x):
    columns = [(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(x.size).reshape(-1, *x.shape)]
    return np.stack(columns, -1).reshape(np.shape(f(x)) + x.shape)


def close(got, want):
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, rtol=1e-6, atol=1e-7)


Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    at: Point
    steps: int
