"""Functions of each element, or of each row."""

import math
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.scipy import special
from anfir.nn.dispatch import layer

_TANH_SCALE, _ROOT_HALF = math.sqrt(2 / math.pi), math.sqrt(0.5)


@layer
def relu(input: Any) -> Any:
    """`max(input, 0)`. Its gradient at 0 is 0."""
    return np.where(input <= 0, 0, input)[()]


@layer
def sigmoid(input: Any) -> Any:
    """`1 / (1 + exp(-input))`, with no overflow."""
    return special.expit(input)


@layer
def silu(input: Any) -> Any:
    """`input * sigmoid(input)`."""
    return input * sigmoid(input)


@layer
def gelu(input: Any, approximate: str = "none") -> Any:
    """`input` times the normal distribution function, or with "tanh", its usual approximation."""
    if approximate == "tanh":
        return 0.5 * input * (1 + np.tanh(_TANH_SCALE * (input + 0.044715 * input * input * input)))
    if approximate != "none":
        raise ValueError('approximate must be "none" or "tanh"')
    return 0.5 * input * special.erfc(-_ROOT_HALF * input)


@definition()
def peak(x: Any, axis: int) -> Any:
    """A shift that keeps exponentials in range. It cancels, so it needs no gradient."""
    return np.max(stop_gradient(x), axis=axis, keepdims=True, initial=-np.inf)


@definition()
def _shifted(input: Any, axis: int) -> Any:
    given = np.asarray(input)
    values = given if given.dtype.kind == "f" else given.astype(np.float64)
    return values - peak(values, axis)


@layer
def softmax(input: Any, axis: int = -1) -> Any:
    """Exponentials that sum to 1 along `axis`."""
    weights = np.exp(_shifted(input, axis))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@layer
def log_softmax(input: Any, axis: int = -1) -> Any:
    """The logarithm of `softmax`, with no underflow."""
    shifted = _shifted(input, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))
