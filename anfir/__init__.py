"""Runs and differentiates unchanged Python and NumPy as native code."""

from anfir import ir
from anfir.api import compile, grad, value_and_grad
from anfir.errors import CompileError

__version__ = "0.1.0"
__all__ = ["CompileError", "compile", "grad", "ir", "value_and_grad"]
