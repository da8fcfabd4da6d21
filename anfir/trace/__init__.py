"""Builds a graph by running code on symbolic tensors, with no source to parse."""

from anfir.trace.builder import Func
from anfir.trace.recorder import TraceContext
from anfir.trace.tensor import Tensor

__all__ = ["Func", "Tensor", "TraceContext"]
