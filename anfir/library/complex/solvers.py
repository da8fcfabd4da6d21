"""Complex linear systems, differentiated as real ones of twice the size."""

import functools
from typing import Any

import numpy as np

from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call
from anfir.library.numpy.complex_calls import complex_rule
from anfir.library.numpy.linear_algebra import by_method


@definition()
def _solve(a: Any, b: Any) -> Any:
    matrix, sides = np.asarray(a), np.asarray(b)
    refuse_if(matrix.ndim != 2 or sides.ndim not in (1, 2), "complex stacks cannot be solved")
    is_single = np.result_type(matrix, sides) == np.complex64
    is_inexact = matrix.dtype.kind in "fc" and sides.dtype.kind in "fc"
    dtype = np.complex64 if is_single and is_inexact else np.complex128
    z, w, n = matrix.astype(np.complex128), sides.astype(np.complex128), len(matrix)
    system = np.block([[z.real, -z.imag], [z.imag, z.real]])
    if matrix.shape[1] != n:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if len(sides) != n:
        raise ValueError("solve: mismatch in the core dimension")
    parts = by_method("complex", system, np.concatenate((w.real, w.imag)))
    result = np.empty(sides.shape, dtype)
    result.real, result.imag = parts[:n], parts[n:]
    return result


@definition()
def _inv(a: Any) -> Any:
    matrix = np.asarray(a)
    refuse_if(matrix.ndim != 2, "only a single complex matrix can be inverted")
    return _solve(matrix, np.eye(len(matrix), dtype=matrix.dtype))


complex_rule(np.linalg.solve)(functools.partial(call, _solve))
complex_rule(np.linalg.inv)(functools.partial(call, _inv))
