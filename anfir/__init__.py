"""Runs and differentiates unchanged Python and NumPy as native code."""

from anfir import ir, nn, ops, passes, random, trace
from anfir.api import compile, grad, value_and_grad
from anfir.errors import CompileError, PassError
from anfir.library.transforms import stop_gradient
from anfir.plugins import hookimpl

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "PassError",
    "compile",
    "grad",
    "hookimpl",
    "ir",
    "nn",
    "ops",
    "passes",
    "random",
    "stop_gradient",
    "trace",
    "value_and_grad",
]

ops.base.RESERVED_NAMES.update(ir.nodes.OPERATORS)
