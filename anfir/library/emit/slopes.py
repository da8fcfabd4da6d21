"""How library code separates the formula for a value from the formula for its derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.abstract.examples import example
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import NONE, Known, Value
from anfir.library.emit import arrays, ufuncs
from anfir.ops import slopes
from anfir.ops.base import Leaf, Term, evaluated


def derivative_order() -> int:
    """How many derivatives are taken of the calling code. It is known at compile time."""
    return 0


rule(derivative_order)(lambda: Known(current.stage.derivative_order))


def serves_derivative() -> bool:
    """Whether a derivative may be taken through the calling code. It is known at compile time."""
    return False


rule(serves_derivative)(lambda: Known(current.stage.serves_derivative))


def of_terms(formula: Callable[..., Term]) -> Callable[..., Any]:
    """An element-wise formula that derivative rules use, as a function that definitions call."""

    def build(*nodes: Node) -> Node:
        return evaluated(formula(*map(Leaf, nodes)), lambda leaf: leaf.node)

    def compile_it(*operands: Value) -> Value:
        values = list(map(arrays.numeric, operands))
        dtype = np.result_type(*map(example, values), 1.0)
        return ufuncs.elementwise(build, values, [dtype] * len(values))

    return rule(compile_it)(compile_it)


power_of_zero = of_terms(slopes.power_of_zero)
_differentiated_as = of_terms(slopes.differentiated_as)


def differentiated_as(value: Any, twin: Any) -> Any:
    """`value`, with the derivatives of `twin`: the same function, by a formula that suits them."""
    return value


@rule(differentiated_as)
def _compile_differentiated_as(value: Value, twin: Value) -> Value:
    if not current.stage.derivative_order:
        return value
    return call(_differentiated_as, call(stop_gradient, value), twin)


@definition()
def with_logarithm(value: Any, logarithm: Any) -> Any:
    """`value`, with the derivatives that follow from those of its logarithm."""
    return stop_gradient(value) * np.exp(logarithm - stop_gradient(logarithm))


@definition()
def nan_unless(is_valid: Any, value: Any) -> Any:
    """Unlike `np.where`, it leaves a NaN no slope of 0."""
    return value * np.where(is_valid, 1.0, np.nan)


def only_for_a_derivative() -> None:
    """Leaves the call to Python otherwise: for what a library does faster, or checks better."""


@rule(only_for_a_derivative)
def _only_for_a_derivative() -> Value:
    if not current.stage.serves_derivative:
        raise Unsupported("this call is compiled only under a derivative")
    return NONE
