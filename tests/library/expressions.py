"""Checks an expression in `x`, `y`, `p` and `q` against CPython and central differences."""

import zlib

import numpy as np
from checks import normal
from conformance.compare import assert_same

import anfir

X = np.array([0.0, 0.7, 1.5, 2.1, 3.2, 3.9, 5.0])
Y = np.array([0.3, -0.4, 0.92, 1.7, 1.1, -0.6, 0.2])
P = np.array([0.41, 2.53, 4.37, 1.13, 3.47])  # inside `X`, and on no knot
Q = 1.3
_STEP = 1e-6
_FUNCTIONS = """
def value(x, y, p, q):
    return {}

def loss(v):
    found = np.ravel(value(v[:7], v[7:14], v[14:19], v[19]))
    return np.sum(np.sin(np.where(np.isnan(found), 0.0, found) + np.arange(len(found))))
"""


def _compiled(function, expression):
    """Each back end takes its share of the expressions."""
    backend = "native" if zlib.crc32(expression.encode()) % 3 == 0 else "numpy"
    return anfir.compile(function, backend=backend)


def value_agrees(load, head, expression):
    value = load(head + _FUNCTIONS.format(expression)).value
    assert_same(_compiled(value, expression)(X, Y, P, Q), value(X, Y, P, Q))


def derivatives_agree(load, head, expression):
    """The value under a derivative, the gradient, and its own derivative in forward mode."""
    loss = load(head + _FUNCTIONS.format(expression)).loss

    def to_second_order(v, direction):
        return anfir.jvp(anfir.value_and_grad(loss), (v,), (direction,))

    run, v, d = _compiled(to_second_order, expression), np.r_[X, Y, P, Q], normal(20)
    (value, gradient), (slope, curvature) = run(v, d)
    ahead, behind = v + _STEP * d, v - _STEP * d
    assert_same(value, loss(v))
    assert_same(slope, gradient @ d)
    assert_same(slope, (loss(ahead) - loss(behind)) / (2 * _STEP), rtol=2e-5)
    change = (run(ahead, d)[0][1] - run(behind, d)[0][1]) / (2 * _STEP)
    np.testing.assert_allclose(curvature, change, atol=1e-5 * (1 + np.abs(change).max()))
