"""Random numbers as pure functions of a key, the same compiled or not.

The generator is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, "Parallel random
numbers: as easy as 1, 2, 3", 2011). A key is an array of two uint32.
"""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anfir.library.abstract.registry import definition
from anfir.nn.dispatch import layer

__all__ = ["key", "normal", "split", "uniform"]

Words = NDArray[np.uint32]
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_WORD = 0xFFFFFFFF
# The top bits of the counter, so that one key gives unrelated keys, uniforms and normals.
_FOR_UNIFORM, _FOR_SPLIT, _FOR_RADIUS, _FOR_ANGLE = 0, 1 << 30, 2 << 30, 3 << 30


@definition()
def threefry(key: Words, low: Any, high: Any) -> tuple[Words, Words]:
    """Encrypt each counter, given as two arrays of words."""
    schedule = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    low, high = low + schedule[0], high + schedule[1]
    for block in (0, 1, 2, 3, 4):
        for places in _ROTATIONS[block % 2]:
            low = low + high
            high = ((high << places) | (high >> (32 - places))) ^ low
        low = low + schedule[(block + 1) % 3]
        high = high + schedule[(block + 2) % 3] + (block + 1)
    return low, high


@definition()
def _words(key: Words, count: int, purpose: int) -> tuple[Words, Words]:
    if not isinstance(key, np.ndarray) or key.dtype != np.uint32 or key.ndim != 1 or len(key) != 2:
        raise TypeError("expected one key, from `anfir.random.key` or a row of `split`")
    if count < 0:
        raise ValueError("the number of samples or keys cannot be negative")
    counter = np.arange(count)
    high = (counter >> 32) | purpose
    return threefry(key, (counter & _WORD).astype(np.uint32), high.astype(np.uint32))


@definition()
def _unit_interval(key: Words, count: int, purpose: int, dtype: Any) -> Any:
    low, high = _words(key, count, purpose)
    if np.dtype(dtype) == np.float32:
        return (high >> 8).astype(np.float32) * 2.0**-24
    if np.dtype(dtype) != np.float64:
        raise TypeError("dtype must be float32 or float64")
    return (high.astype(np.float64) * 2.0**21 + (low >> 11).astype(np.float64)) * 2.0**-53


@definition()
def _count(shape: Any) -> int:
    if isinstance(shape, (int, np.integer)):
        return operator.index(shape)
    count = 1
    for extent in shape:
        count *= operator.index(extent)
    return count


@layer
def key(seed: int) -> Words:
    """The key for a seed, which is any int that fits in 64 signed bits."""
    bits = np.int64(operator.index(seed))
    return np.array([(bits >> 32) & _WORD, bits & _WORD]).astype(np.uint32)


@layer
def split(key: Words, num: int = 2) -> Words:
    """`num` independent keys, one in each row."""
    return np.stack(_words(key, operator.index(num), _FOR_SPLIT), axis=1)


@layer
def uniform(key: Words, shape: Any = (), dtype: Any = np.float64) -> Any:
    """Samples in [0, 1)."""
    return _unit_interval(key, _count(shape), _FOR_UNIFORM, dtype).reshape(shape)[()]


@layer
def normal(key: Words, shape: Any = (), dtype: Any = np.float64) -> Any:
    """Samples with mean 0 and variance 1, by the Box-Muller transform."""
    count = _count(shape)
    radius = np.sqrt(-2 * np.log(1 - _unit_interval(key, count, _FOR_RADIUS, dtype)))
    angle = 2 * np.pi * _unit_interval(key, count, _FOR_ANGLE, dtype)
    return (radius * np.cos(angle)).reshape(shape)[()]
