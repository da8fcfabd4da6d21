"""Nodes with NumPy's operators, so that a formula over nodes reads as it does over arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.types import BOOL
from anfir.ops import elementwise
from anfir.ops.base import STANDS_FOR, Primitive, constant_or


class Real(np.lib.mixins.NDArrayOperatorsMixin):
    """A real or bool value. An operator or a ufunc on it builds a node."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Real:
        return built(STANDS_FOR[ufunc], *operands)

    def like(self, number: float) -> Real:
        """A constant with this value's dtype."""
        return built(elementwise.cast, float(number), self.node.numeric.dtype)


def built(prim: Primitive, *operands: Any) -> Real:
    nodes = [x.node if isinstance(x, Real) else x for x in operands]
    if any(isinstance(x, Real) and x.node.numeric.dtype != BOOL.dtype for x in operands):
        nodes = [x.item() if isinstance(x, np.generic) else x for x in nodes]
    return Real(prim(*nodes))


def select(condition: Any, a: Any, b: Any) -> Any:
    """`np.where`. A side that is a plain number takes the dtype of the other."""
    known = constant_or(condition.node) if isinstance(condition, Real) else condition
    if known is None:
        return built(elementwise.select, condition, a, b)
    chosen, other = (a, b) if known else (b, a)
    return (
        other.like(chosen) if isinstance(other, Real) and not isinstance(chosen, Real) else chosen
    )


def on_nodes(formula: Callable[..., Any], *operands: Any) -> Any:
    """Call a formula with nodes, or tuples of them, and give its result as nodes."""

    def wrapped(x: Any) -> Any:
        return tuple(map(wrapped, x)) if type(x) is tuple else Real(x) if isinstance(x, Node) else x

    def unwrapped(x: Any) -> Any:
        return tuple(map(unwrapped, x)) if type(x) is tuple else x.node

    return unwrapped(formula(*map(wrapped, operands)))
