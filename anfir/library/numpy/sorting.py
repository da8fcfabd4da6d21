"""Sorting along an axis."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import Raises, known
from anfir.library.abstract.values import NONE, Known, Value
from anfir.library.emit import arrays, orders
from anfir.library.numpy.shaping import axes_of


def _sorted(
    function: Callable[..., Any],
    prim: ops.Primitive,
    a: Value,
    axis: Value = Known(-1),
    kind: Value = NONE,
    *,
    stable: Value = NONE,
) -> Value:
    array = arrays.as_array(a)
    algorithm, is_stable = known(kind, "`kind`"), known(stable, "`stable`")
    ask(function, example(array), known(axis, "an axis"), algorithm, stable=is_stable)
    order = orders.of_result(function, array, known(axis, "an axis"))
    node = arrays.contents(array)
    if axis == NONE or not array.ndim:
        node = arrays.flattened(node)
    (along,) = axes_of(axis, node.numeric.ndim)
    axes = (*(k for k in range(node.numeric.ndim) if k != along), along)
    node = prim(ops.transpose(node, axes), "stable" if is_stable else algorithm or "quicksort")
    return arrays.allocate(ops.transpose(node, ops.inverse_order(axes)), order)


rule(np.sort, samples=["f(matrix, 0, kind='stable')", "f(stack, None)"])(
    functools.partial(_sorted, np.sort, ops.sort)
)
rule(np.argsort, samples=["f(matrix, 0, stable=True)"])(
    functools.partial(_sorted, np.argsort, ops.argsort)
)


@rule(np.ndarray.sort)
def _sort_in_place(
    a: Value, /, axis: Value = Known(-1), kind: Value = NONE, *, stable: Value = NONE
) -> Value:
    if axis == NONE:
        raise Raises(TypeError("'NoneType' object cannot be interpreted as an integer"))
    array = arrays.as_array(a)
    arrays.require_writeable(array, "sort array")
    result = _sorted(np.sort, ops.sort, array, axis, kind, stable=stable)
    arrays.overwrite(array.node, arrays.contents(result))
    return NONE


METHODS[np.ndarray, "sort"], METHODS[np.ndarray, "argsort"] = np.ndarray.sort, np.argsort
