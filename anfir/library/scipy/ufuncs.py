"""How a function of SciPy becomes a primitive, and how library code stands in for a ufunc."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import STAND_INS, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Array, Value
from anfir.library.emit import arrays, orders
from anfir.ops.base import NoDerivative, Term
from anfir.ops.elementwise import Element

MODULE = "scipy.special"
OF_COMPLEX: dict[str, Callable[..., Any]] = {}  # by name, what computes on arrays of complex128


def special_primitive(
    name: str,
    *slopes: Callable[..., Term] | None,
    native: Callable[..., Element] | None = None,
    is_complex: bool = False,
) -> ops.Elementwise:
    """SciPy computes it, unless native code has the scalar form `native`.

    For each operand, `(out, *operands) -> slope`, or None where that has no closed form.
    is_complex: the operands are. A first one without a slope is an order, which is real.
    """

    def evaluate(*operands: Any) -> Any:
        if is_complex and len(slopes) > 1 and slopes[0] is None:
            operands = operands[0].real, *operands[1:]
        return getattr(importlib.import_module(MODULE), name)(*operands)

    def unknown(*terms: Term) -> NoReturn:
        raise NoDerivative(name)

    def jvp(slope: Callable[..., Term], tangent: Term, *terms: Term) -> Term:
        return tangent * slope(*terms)

    rules = [functools.partial(jvp, slope or unknown) for slope in slopes]
    label = f"special_complex_{name}" if is_complex else f"special_{name}"
    return ops.Elementwise(
        label, evaluate, native, jvp=rules, costly=True, takes_complex=is_complex
    )


def stand_in_for_ufunc(
    name: str, function: Callable[..., Any], samples: Sequence[str] = (), *, widens: bool = True
) -> None:
    """`function` gets arrays of float64, or unless it `widens`, of the dtype of SciPy's result."""

    def compile_it(*operands: Value) -> Value:
        values, ufunc = list(map(arrays.numeric, operands)), getattr(sys.modules[MODULE], name)
        if len(values) > ufunc.nin:
            raise Unsupported(f"`out` is not supported in `{name}`")
        dtype = ask(ufunc, *map(example, values)).dtype
        is_complex = dtype.kind == "c"  # `function` is for the real line
        given = [call(np.asarray, value, dtype) for value in values]
        if widens or is_complex:
            given = [call(np.asarray, x, np.promote_types(dtype, np.float64)) for x in given]
        result = call(OF_COMPLEX[name] if is_complex else function, *given)
        order = orders.of_ufunc([value for value in values if isinstance(value, Array)])
        return arrays.result(arrays.contents(result, dtype), order)

    STAND_INS[MODULE, name] = rule(compile_it, samples=samples)(compile_it)
