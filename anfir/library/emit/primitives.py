"""Calls of the functions that primitives stand for, whether ours or a plugin's."""

import functools
from collections.abc import Callable

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import example, mismatch
from anfir.library.abstract.registry import RULES, Rule
from anfir.library.abstract.staging import known
from anfir.library.abstract.trials import first_result
from anfir.library.abstract.values import Number, Value, checked_dtype, is_numeric
from anfir.library.emit import arrays, ufuncs
from anfir.ops.base import STANDS_FOR


def rule_for(function: object) -> Rule | None:
    if function in RULES or function not in STANDS_FOR:
        return RULES.get(function)
    if isinstance(function, np.ufunc):
        return _ufunc_rule(function)
    prim = STANDS_FOR[function]
    build: Callable[..., Value] = _elementwise if isinstance(prim, ops.Elementwise) else _general
    return Rule(functools.partial(build, prim), takes_unions=False)


@functools.cache  # the check of a call's arguments is remembered by its rule
def _ufunc_rule(ufunc: np.ufunc) -> Rule:
    return Rule(functools.partial(ufuncs.apply, ufunc), takes_unions=False)


def _elementwise(prim: ops.Elementwise, /, *operands: Value) -> Value:
    """The function itself is asked for its dtype, and whether it gives a Python number."""
    values = list(map(arrays.numeric, operands))
    examples = list(map(example, values))
    if not (models := first_result(prim.evaluate, values, {})):
        mismatch(prim.evaluate, *values)
    (model,) = models
    dtype = checked_dtype(np.result_type(*examples) if prim.predicate else np.asarray(model).dtype)
    result = ufuncs.elementwise(prim, values, [dtype] * len(values))
    return (
        Number(result.node, python=True)
        if isinstance(result, Number) and type(model) in (bool, int, float, complex)
        else result
    )


def _general(prim: ops.Primitive, /, *operands: Value) -> Value:
    """Numbers and arrays are passed as values, and anything else as a constant."""
    if isinstance(prim, ops.View | ops.Write):  # it would get a copy, and writes would be lost
        raise Unsupported(
            f"`{prim.name}` shares or writes memory, so it cannot stand for a function"
        )
    role = f"an option of `{prim.name}`"
    nodes = [
        arrays.contents(x) if is_numeric(x) else ops.constant(known(x, role)) for x in operands
    ]
    return arrays.result(prim(*nodes))
