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
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Value
from anfir.library.emit import arrays
from anfir.library.numpy.long_tail import call_pure
from anfir.ops.base import NoDerivative, Term
from anfir.ops.elementwise import Element

MODULE = "scipy.special"


def special_primitive(
    name: str, *slopes: Callable[..., Term] | None, native: Callable[..., Element] | None = None
) -> ops.Elementwise:
    """SciPy computes it, unless native code has the scalar form `native`.

    For each operand, `(out, *operands) -> slope`, or None where that has no closed form.
    """

    def evaluate(*operands: Any) -> Any:
        return getattr(importlib.import_module(MODULE), name)(*operands)

    def unknown(*terms: Term) -> NoReturn:
        raise NoDerivative(name)

    def jvp(slope: Callable[..., Term], tangent: Term, *terms: Term) -> Term:
        return tangent * slope(*terms)

    rules = [functools.partial(jvp, slope or unknown) for slope in slopes]
    return ops.Elementwise(f"special_{name}", evaluate, native, jvp=rules, costly=True)


def stand_in_for_ufunc(
    name: str, function: Callable[..., Any], samples: Sequence[str] = (), *, widens: bool = True
) -> None:
    """`function` gets arrays of float64, or unless it `widens`, of the dtype of SciPy's result."""

    def compile_it(*operands: Value) -> Value:
        values, ufunc = list(map(arrays.numeric, operands)), getattr(sys.modules[MODULE], name)
        if len(values) > ufunc.nin:
            raise Unsupported(f"`out` is not supported in `{name}`")
        dtype = ask(ufunc, *map(example, values)).dtype
        if dtype.kind == "c":  # our formulas are for the real line
            return call_pure(ufunc, values, {})
        given = [call(np.asarray, value, dtype) for value in values]
        if widens:
            given = [call(np.asarray, value, np.float64) for value in given]
        return call(_scalar_if_single, call(np.asarray, call(function, *given), dtype))

    STAND_INS[MODULE, name] = rule(compile_it, samples=samples)(compile_it)


@definition()
def _scalar_if_single(x: Any) -> Any:
    return x if x.ndim else x[()]
