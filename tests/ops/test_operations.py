"""The operations of a tensor differentiation library, each in the spelling that a user writes."""

import math

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython
from scipy import special

import anfir
from anfir import nn, random

X, CAPTURED = 0.5 + np.abs(normal(4, 4)), normal(4, 4, seed=1)
ROWS, COLUMNS = np.array([2, 0, 2]), np.array([1, 3, 1])


def scatter(x):
    out = np.zeros_like(x)
    np.add.at(out, ROWS, x[:3])
    return out


def scatter_at_indices(x):
    out = np.zeros(x.shape)
    out[ROWS, COLUMNS] = x[0, :3]
    return out


def split(x):
    first, second = np.split(np.concatenate([np.ravel(v) for v in (x, x[0])]), [16])
    return first.reshape(4, 4) * second


def sampled(x):
    return x * random.uniform(random.split(random.key(3))[1], x.shape)


OPERATIONS = {
    "constant, variable, plus, minus": lambda x: x + CAPTURED - x.T,
    "times, div, unary minus, times scalar": lambda x: -(2.0 * x) * CAPTURED / x.T,
    "identity gradient": lambda x: np.eye(x.size).reshape(x.shape + x.shape) * x,
    "pow, sqrt, exp, ln": lambda x: x**2.5 + np.sqrt(x) * np.exp(-x) + np.log(x),
    "sin, cos, tan, atan, tanh": lambda x: np.sin(np.cos(x)) + np.tan(np.tanh(np.arctan(x))),
    "lgamma, digamma, polygamma": lambda x: (
        special.gammaln(x) + special.digamma(x) + special.polygamma(1, x) + math.lgamma(x[0, 0])
    ),
    "sigmoid, relu and its gradient": lambda x: nn.sigmoid(x) * nn.relu(x - 1),
    "log softmax and its gradient": lambda x: nn.log_softmax(x) + special.log_softmax(x, axis=0),
    "compare, if then else": lambda x: np.where((x > 1) != (x.T <= 1.2), x, 2 * x),
    "sum": lambda x: np.sum(x, 0, keepdims=True) * x.sum(),
    "matmul": lambda x: np.tensordot(x[None] @ x, x, 1) + np.einsum("ij,kj", x, x),
    "outer product": lambda x: np.multiply.outer(x, x[0]),
    "reshape, to scalar": lambda x: x.reshape(2, 8) * x[:1, :1].reshape(()) * x[:1, 1].item(),
    "squeeze, unsqueeze": lambda x: np.squeeze(np.expand_dims(x, 1)[None], (0, 2)),
    "transpose, flip": lambda x: np.flip(np.transpose(x), (0, 1)),
    "broadcast, expand": lambda x: np.broadcast_to(x[:1], (2, 4, 4)) * x,
    "concat, meld, split, split part": split,
    "views": lambda x: x[1, 2] * x[:, 1] + x[:, 1:3].T,
    "gather": lambda x: np.take(x, ROWS, 1) * x[ROWS, COLUMNS],
    "zero, scatter": scatter,
    "scatter at indices": scatter_at_indices,
    "convolution": lambda x: nn.conv2d(x[None], x[None, None, :2, :2]),
    "average pool and its gradient": lambda x: nn.avg_pool2d(x[None], (2, 2)),
    "max pool with indices": lambda x: np.add(*nn.max_pool2d(x[None], 2, return_indices=True)),
    "random key, split, part, floats": sampled,
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_value_and_two_derivatives(name, backend):
    operation = OPERATIONS[name]

    def score(x):
        return np.sum(np.sin(0.1 * operation(x)))

    slope = anfir.compile(anfir.grad(score), backend=backend)
    same_as_cpython(operation, X, backend=backend, rtol=1e-11)
    gradient_agrees(score, X, backend=backend)
    gradient_agrees(lambda x: np.sum(slope(x) * CAPTURED), X, backend=backend)
