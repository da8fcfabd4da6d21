"""The functions that compile, read off the registries."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from anfir import nn, ops, random
from anfir.ir.constants import name_of
from anfir.library.registry import DEFINITIONS, METHODS, PROPERTIES, RULES, STAND_INS
from anfir.library.transforms import stop_gradient
from anfir.ops.base import STANDS_FOR, Primitive

_INTERNAL = ("anfir.library.", "anfir.nn.", "anfir.random.", "anfir.trace.")


def _status(function: Any) -> tuple[str, str]:
    """Its derivative, and how native code runs it."""
    prim = STANDS_FOR.get(function)
    if function in (np.argmax, np.argmin, print):
        return "no float result", "calls Python" if function is print else "calls NumPy"
    if prim is None:
        return "from its parts", "native"
    if isinstance(prim, ops.Elementwise):
        is_discrete = prim.predicate or all(type(x) is int for x in np.ravel(prim.samples).tolist())
        derivative = (
            "no float result" if is_discrete else "yes" if prim.is_differentiable else "none"
        )
        return derivative, "native, fused" if prim.has_scalar_form else "calls NumPy"
    has_rule = prim.linear or type(prim).jvp is not Primitive.jvp
    return "yes" if has_rule else "none", "calls NumPy"


def _public_name(function: Any) -> str:
    is_numpy = vars(np).get(getattr(function, "__name__", "")) is function
    return f"numpy.{function.__name__}" if is_numpy else name_of(function)


def catalogue() -> Iterator[tuple[str, str, str]]:
    functions = {_public_name(f): f for f in [*RULES, *DEFINITIONS, *STANDS_FOR]}
    functions |= {
        f"{kind.__name__}.{name}": f for (kind, name), f in (METHODS | PROPERTIES).items()
    }
    functions = {name: f for name, f in functions.items() if not name.startswith(_INTERNAL)}
    functions |= {".".join(name): f for name, f in STAND_INS.items()}
    functions["anfir.stop_gradient"] = stop_gradient
    for module in (nn, random):
        functions |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name, function in sorted(functions.items()):
        yield name, *_status(function)
