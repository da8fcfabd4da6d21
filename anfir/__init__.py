"""Runs and differentiates unchanged Python and NumPy as native code."""

from typing import TYPE_CHECKING

from anfir import collector

with collector.making_long_lived():
    from anfir import ir, loading, ops
    from anfir.api.compile import compile
    from anfir.api.transforms import (
        checkpoint,
        custom_jvp,
        custom_vjp,
        grad,
        hessian,
        jacobian,
        mixed_precision,
        shard,
        value_and_grad,
        vmap,
    )
    from anfir.calling.ambient import debug_nans
    from anfir.calling.definitions import definition
    from anfir.calling.transforms import callback, grad_into, stop_gradient
    from anfir.errors import CompileError, FallbackWarning, InternalError, PassError

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "FallbackWarning",
    "InternalError",
    "PassError",
    "callback",
    "check_grad",
    "checkpoint",
    "compile",
    "custom_jvp",
    "custom_vjp",
    "debug_nans",
    "definition",
    "frontend",
    "grad",
    "grad_into",
    "hessian",
    "hookimpl",
    "ir",
    "jacobian",
    "jvp",
    "mixed_precision",
    "nn",
    "ops",
    "passes",
    "random",
    "shard",
    "stop_gradient",
    "trace",
    "value_and_grad",
    "vjp",
    "vmap",
]

# These bring in the compiler, which a program that finds its code on disk never needs.
if TYPE_CHECKING:
    from anfir import frontend, nn, passes, random, trace
    from anfir.api.gradient_check import check_grad
    from anfir.api.jvp_vjp import jvp, vjp
    from anfir.api.plugins import hookimpl
else:
    _HOMES = {
        "check_grad": "gradient_check",
        "jvp": "jvp_vjp",
        "vjp": "jvp_vjp",
        "hookimpl": "plugins",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'anfir' has no attribute {name!r}")
        if name not in _HOMES:
            return loading.load(f"anfir.{name}")
        return globals().setdefault(name, getattr(loading.load(f"anfir.api.{_HOMES[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
