"""`np.linalg.eig` and `eigvals`. The results for a real matrix may be real or complex."""

from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.control import branch
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import Record, Value
from anfir.library.emit import arrays
from anfir.library.numpy.linear_algebra import Call, factors

_IS_ALWAYS_COMPLEX = np.iscomplexobj(np.linalg.eigvals(np.eye(1)))  # it depends on the release


def _eigenproblem(function: Any, a: Value) -> Value:
    made = Call(function, a)
    matrix = made.square()
    is_plain = function is np.linalg.eig and not current.stage.serves_derivative
    parts = factors(matrix, "eig_without_aids" if is_plain else function.__name__)[:4]
    re, im = parts[::2], parts[1::2]

    def as_complex() -> Value:
        return made.results(list(map(ops.make_complex, re, im)))

    def as_real() -> Value:
        if matrix.numeric.dtype == np.float32:
            return made.results(re)
        whole = made.results([ops.make_complex(part, 0) for part in re])
        if isinstance(whole, Record):  # these are views, so `ravel` copies them
            return Record(whole.form, tuple(call(np.real, item) for item in whole.items))
        return call(np.real, whole)

    if _IS_ALWAYS_COMPLEX or matrix.numeric.dtype.kind == "c":
        return as_complex()
    is_complex = ops.reduce_max(ops.not_equal(im[0], 0), arrays.c_order(im[0].numeric.ndim))
    return branch(is_complex, as_complex, as_real)


@rule(np.linalg.eig, samples=["f(square)", "f(stack[..., :3])"])
def _eig(a: Value) -> Value:
    return _eigenproblem(np.linalg.eig, a)


@rule(np.linalg.eigvals, samples=["f(square)", "f(stack[..., :3])"])
def _eigvals(a: Value) -> Value:
    return _eigenproblem(np.linalg.eigvals, a)
