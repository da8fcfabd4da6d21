"""Runs and differentiates unchanged Python and NumPy as native code."""

from anfir import collector

with collector.making_long_lived():
    from anfir import ir, nn, ops, passes, random, trace
    from anfir.api.compile import compile
    from anfir.api.gradient_check import check_grad
    from anfir.api.jvp_vjp import jvp, vjp
    from anfir.api.nan_tracking import debug_nans
    from anfir.api.plugins import hookimpl
    from anfir.api.transforms import (
        checkpoint,
        custom_vjp,
        grad,
        hessian,
        jacobian,
        mixed_precision,
        shard,
        value_and_grad,
        vmap,
    )
    from anfir.errors import CompileError, InternalError, PassError
    from anfir.library.emit.transforms import callback, grad_into, stop_gradient

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "InternalError",
    "PassError",
    "callback",
    "check_grad",
    "checkpoint",
    "compile",
    "custom_vjp",
    "debug_nans",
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

ops.base.RESERVED_NAMES.update(ir.nodes.OPERATORS)
