"""Operators and element-wise functions of complex values. Python or NumPy is asked for the type."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.ir.memory_order import order_of
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import Raises, call, known
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Known,
    Value,
    describe,
    is_python_number,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.complex import formulas
from anfir.library.complex import python as complex_python
from anfir.library.emit import arrays
from anfir.library.emit.complex_values import (
    is_array,
    is_complex,
    is_complex_array,
    is_operand,
    like,
    operand,
    pairs_of,
    part_dtype,
    parts,
    parts_in,
    store,
)
from anfir.library.numpy.complex_calls import complex_rule
from anfir.library.python.objects import class_of
from anfir.library.python.sequences import is_sequence
from anfir.library.python.text import is_text

_UFUNCS = """add subtract multiply divide power square positive negative conjugate absolute
    equal not_equal isfinite isinf isnan exp log sqrt sin cos"""
_OPERATORS: dict[Callable[..., Any], str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.pow: "power",
    operator.eq: "equal",
    operator.ne: "not_equal",
    operator.neg: "negative",
    operator.pos: "positive",
    operator.abs: "absolute",
    abs: "absolute",
}
_SHORTCUTS = {(int, -1): "reciprocal", (int, 2): "square", (float, 0.5): "sqrt"}


def _model(function: Callable[..., Any], *operands: Value) -> Any:
    """A constant float is left out: beside a made-up operand, it could raise in error."""
    return ask(function, *(1.0 if python_type(x) is float else example(x) for x in operands))


def _small_whole(exponent: Value) -> int | None:
    value = exponent.value if isinstance(exponent, Known) else None
    is_small = value is not None and abs(value) < formulas.MOST_MULTIPLIED
    return int(value) if value is not None and is_small and value == int(value) else None


def _power_shortcut(base: Value, exponent: Value) -> str | None:
    """The formula for `**` of an array, if the exponent may be one for which NumPy has its own."""
    if not is_complex_array(base) or (kind := python_type(exponent)) not in (int, float):
        return None
    if isinstance(exponent, Known):
        return _SHORTCUTS.get((kind, exponent.value))
    return "array_to_an_int" if kind is int else "array_to_a_float"


def _compute(function: Callable[..., Any], name: str, *operands: Value) -> Value:
    model = _model(function, *operands)
    is_python = type(model) in (bool, float, complex)
    dtype = part_dtype(np.result_type(*map(example, operands), 1j))
    if np.iscomplexobj(model):
        dtype = part_dtype(np.asarray(model).dtype)
    pairs: list[object] = [tuple_of(parts_in(x, dtype)) for x in operands]
    if function is operator.pow and (shortcut := _power_shortcut(*operands)):
        name, pairs = shortcut, pairs[: 1 if isinstance(operands[1], Known) else 2]
    elif name == "power" and (whole := _small_whole(operands[1])) is not None:
        name, pairs[1] = "whole_power", whole
    elif is_python and complex_python.KEEPS_REALS and name in complex_python.MIXED:
        if not is_complex(operands[0]):
            name = f"real_{name}"
        elif not is_complex(operands[1]):
            name = f"{name}_real"
    module = complex_python if is_python and hasattr(complex_python, name) else formulas
    result = call(getattr(module, name), *pairs)
    if np.iscomplexobj(model):
        return like(model, parts(result))
    if is_python:
        return python_number(number_node(result))
    return arrays.result(arrays.contents(result), order_of(np.asarray(model)))


def _into(out: Value, result: Value) -> Value:
    if not (is_complex_array(out) and is_complex(result)):
        if is_array(out) and is_complex(result):
            ask(np.add, example(result).flat[0], 0, out=example(out))
        raise Unsupported(f"a result of {describe(result)} cannot be put in {describe(out)}")
    arrays.require_writeable(pairs_of(out), "output array")
    if example(result).ndim > example(out).ndim:
        raise Raises(ValueError("non-broadcastable output operand"))
    store(out, parts(result))
    return out


def _ufunc(name: str, /, *given: Value, out: Value = NONE) -> Value:
    ufunc = getattr(np, name)
    if len(given) == ufunc.nin + 1 and out == NONE:
        given, out = given[:-1], given[-1]
    operands = list(map(operand, given))
    if len(operands) != ufunc.nin or not any(map(is_complex, operands)):
        raise Unsupported(f"this call of `{name}` is not supported")
    result = _compute(ufunc, name, *operands)
    return result if out == NONE else _into(out, result)


@definition()
def _equals_real(z: complex, x: float) -> bool:
    return z.imag == 0 and z.real == x  # exact, even for an int that no float holds


def _operator(operation: Callable[..., Any], /, *operands: Value) -> Value | None:
    if any(map(is_array, operands)) and not any(map(class_of, operands)):
        operands = tuple(operand(x) if is_sequence(x) else x for x in operands)
    if not all(map(is_operand, operands)):
        is_python = all(python_type(x) is complex for x in operands if is_operand(x))
        is_apart = NONE in operands and not any(map(is_array, operands))
        if is_python or is_apart or class_of(operands[0]) or is_text(operands[0]):
            return None
        shown = " and ".join(map(describe, operands))
        raise Unsupported(f"`{operation.__name__}` of {shown} is not supported")
    if operation is operator.matmul and all(map(is_array, operands)):
        return call(np.matmul, *operands)
    if operation not in _OPERATORS:
        mismatch(operation, *operands)
    if operation in (operator.eq, operator.ne):
        z, x = sorted(operands, key=is_python_number)
        if python_type(z) is complex and is_python_number(x):
            same = call(_equals_real, z, x)
            return same if operation is operator.eq else call(operator.not_, same)
    return _compute(operation, _OPERATORS[operation], *operands)


def _in_place(operation: Callable[..., Any], a: Value, b: Value, /) -> Value | None:
    if is_array(a):
        return _into(a, call(operation, a, b))
    if is_sequence(a) and python_type(b) is not complex:
        raise Unsupported(f"in-place `{operation.__name__}` of a sequence is not supported")
    return call(operation, a, b) if is_operand(a) else None


for _name in _UFUNCS.split():
    complex_rule(getattr(np, _name))(functools.partial(_ufunc, _name))
for _name in ("matmul", "floordiv", "mod", "lt", "le", "gt", "ge", "invert"):
    complex_rule(getattr(operator, _name))(functools.partial(_operator, getattr(operator, _name)))
for _operation in _OPERATORS:
    complex_rule(_operation)(functools.partial(_operator, _operation))
for _name in ("add", "sub", "mul", "truediv", "pow"):
    _build = functools.partial(_in_place, getattr(operator, _name))
    complex_rule(getattr(operator, f"i{_name}"))(_build)
for _conversion in (float, int, round):
    complex_rule(_conversion)(functools.partial(mismatch, _conversion))


@complex_rule(pow)
def _pow(base: Value, exp: Value) -> Value:
    return call(operator.pow, base, exp)


@complex_rule(operator.truth, bool)
def _truth(z: Value, /) -> Value:
    return call(bool, call(operator.ne, z, 0))


@complex_rule(np.angle, always=True)
def _angle(z: Value, deg: Value = FALSE) -> Value:
    re, im = parts(z := operand(z))
    angle = call(np.arctan2, im if is_complex(z) else 0, re)
    return call(operator.mul, angle, 180 / np.pi) if known(deg, "`deg`") else angle


@complex_rule(np.where)
def _where(condition: Value, x: Value, y: Value, /) -> Value:
    condition, x, y = map(operand, (condition, x, y))
    if is_complex(condition):
        return call(np.where, call(operator.ne, condition, 0), x, y)
    model = _model(np.where, condition, x, y)
    choices = (parts_in(choice, part_dtype(model.dtype)) for choice in (x, y))
    return like(model, [call(np.where, condition, a, b) for a, b in zip(*choices, strict=True)])
