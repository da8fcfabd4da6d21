"""The real and imaginary parts of numbers and arrays."""

import operator
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, PROPERTIES, definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Array, Value, is_complex_value, is_python_number, lift
from anfir.library.emit import arrays, complex_numbers, orders


def _part(prim: ops.Primitive, z: Value) -> Value:
    if isinstance(z, Array):
        return z.viewed(prim(z.node), z.order)
    return complex_numbers.parts(z)[prim is ops.imag]


@rule(np.real, samples=["f(matrix)", "f(waves)"])
def _real(val: Value) -> Value:
    val = arrays.numeric(val)
    if is_complex_value(val):
        return _part(ops.real, val)
    return call(operator.pos, val) if is_python_number(val) else val


@rule(np.imag, samples=["f(matrix)", "f(waves)"])
def _imag(val: Value) -> Value:
    val = arrays.numeric(val)
    if is_complex_value(val):
        return _part(ops.imag, val)
    model = ask(np.imag, example(val))
    if not isinstance(val, Array):
        return lift(model)
    zeros = arrays.stretched(ops.constant(val.dtype.type(0)), ops.shape(val.node))
    return attrs.evolve(arrays.allocate(zeros, orders.fortran_or_c(val)), writeable=False)


@rule(np.ndarray.conjugate)
def _conjugate(z: Value, /) -> Value:
    """Unlike the ufunc, the method gives a real array back as it is."""
    return call(np.conjugate, z) if is_complex_value(z) else _real(z)


@definition(np.angle, samples=["f(waves)", "f(matrix, deg=True)"])
def _angle(z: Any, deg: bool = False) -> Any:
    whole = np.asarray(z)
    angle = np.arctan2(whole.imag, whole.real) if whole.dtype.kind == "c" else np.arctan2(0, whole)
    return angle * (180 / np.pi) if deg else angle


for _owner in (np.ndarray, np.generic, int, float, complex):
    PROPERTIES[_owner, "real"], PROPERTIES[_owner, "imag"] = np.real, np.imag
    METHODS[_owner, "conjugate"] = np.ndarray.conjugate
METHODS[np.ndarray, "conj"] = METHODS[np.generic, "conj"] = np.ndarray.conjugate
METHODS[complex, "conjugate"] = complex.conjugate
