"""The library calls that real code makes most, a few related ones to a case.

A differentiated case folds its results into one float with `score`. The others return theirs as
they are, so that dtypes are compared too.
"""

import numpy as np

from conformance.spec import case


def score(*results):
    """One float that depends on every element of every result, on its place and on the shape."""
    total, phase = 0.0, 0.0
    for y in results:
        phase += 1.0
        for n in np.shape(y):
            phase = 0.5 * phase + n
        total += np.sum(np.ravel(y) * np.cos(phase + np.arange(np.size(y))))
    return total


def uniform(low, high, *shapes):
    return lambda r: tuple(r.uniform(low, high, size=shape) for shape in shapes)


# Creation and dtypes


@case(lambda r: (2, 3), lambda r: (0, 1))
def create_constant(n, m):
    scratch = np.empty((n, m), dtype=np.float32)
    scratch.fill(2)
    return np.zeros((n, m)), np.ones(m, dtype=int), np.full((m, n), 7), scratch, np.zeros(n, bool)


@case(lambda r: (r.normal(size=(2, 3)), 0.7), wrt=(0, 1))
def create_like(x, c):
    y = np.empty_like(x)
    y[...] = c * x
    return score(np.zeros_like(x) + x, c * np.ones_like(x), np.full_like(x, c), y, np.copy(x))


# Elementwise


@case(uniform(0.5, 2, (2, 3), 3), wrt=(0, 1))
def arithmetic_by_name(a, b):
    return score(
        np.add(a, b), np.subtract(a, b), np.multiply(a, b), np.divide(a, b), np.negative(a)
    )


@case(uniform(-0.9, 0.9, 5), wrt=(0,))
def trigonometry(x):
    return score(np.sin(np.pi * x), np.cos(x), np.tan(x), np.arcsin(x), np.arccos(x), np.arctan(x))


@case(lambda r: (r.integers(0, 3, size=(2, 4)), r.integers(0, 3, size=4)))
def comparisons_and_logic(a, b):
    p, q = np.less(a, b), np.greater_equal(a, 1)
    named = np.equal(a, b), np.not_equal(a, b), np.greater(a, b), np.less_equal(a, b)
    return named, np.logical_and(p, q), np.logical_or(p, a), np.logical_not(a), np.logical_xor(p, q)
