"""The real and imaginary parts of real numbers and arrays."""

import operator

import attrs
import numpy as np

from anfir import ops
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, PROPERTIES, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Array, Value, is_python_number, lift
from anfir.library.emit import arrays, orders


@rule(np.real)
def _real(val: Value) -> Value:
    return call(operator.pos, val) if is_python_number(val) else arrays.numeric(val)


@rule(np.imag)
def _imag(val: Value) -> Value:
    val = arrays.numeric(val)
    model = ask(np.imag, example(val))
    if not isinstance(val, Array):
        return lift(model)
    zeros = arrays.stretched(ops.constant(val.dtype.type(0)), ops.shape(val.node))
    return attrs.evolve(arrays.allocate(zeros, orders.fortran_or_c(val)), writeable=False)


for _owner in (np.ndarray, np.generic, int, float):
    PROPERTIES[_owner, "real"], PROPERTIES[_owner, "imag"] = np.real, np.imag
    METHODS[_owner, "conjugate"] = np.real
METHODS[np.ndarray, "conj"] = METHODS[np.generic, "conj"] = np.real
