"""`arange` and its relatives at the edges of their dtypes."""

import itertools
import math

import numpy as np
import pytest
from checks import same_as_cpython
from exact import agrees
from numpy import c_, mgrid, r_

import anfir


def test_arange_with_an_infinite_step(backend):
    agrees(lambda step: np.arange(0.0, 1.0, step), backend, math.inf)


def test_float_ranges(backend):
    def f(start, stop, step):
        return np.arange(start, stop, step)

    steps = (0.1, -0.3, -math.inf, math.nan, 0.0)
    for bounds in itertools.product((-0.0, 0.7, 1e-17), (1.0, -2.0, math.inf), steps):
        agrees(f, backend, *bounds)


def test_shorthands_imported_by_name(backend):
    def f(x):
        return r_[x, 1, 0:1:3j], c_[x, x], mgrid[0:2, 0:3]

    same_as_cpython(f, np.arange(3.0), backend=backend)


def test_arange_in_a_narrow_dtype_never_wraps(jit):
    compiled = jit(lambda n: np.arange(n, dtype=np.uint8))
    np.testing.assert_array_equal(compiled(256), np.arange(256, dtype=np.uint8), strict=True)
    with pytest.raises(anfir.CompileError, match="exact range"):
        compiled(257)
