"""Functions of each element, or of each row."""

import math
from typing import Any

import numpy as np

from anfir.library import special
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


@layer
def softmax(input: Any, axis: int = -1) -> Any:
    """Exponentials that sum to 1 along `axis`."""
    return special.softmax(input, axis)


@layer
def log_softmax(input: Any, axis: int = -1) -> Any:
    """The logarithm of `softmax`, with no underflow."""
    return special.log_softmax(input, axis)
