"""Emits ONNX nodes through values that have Python's operators."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

BOOL, INT = np.dtype(bool), np.dtype(np.int64)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _operator(op: str, dtype: Any = None) -> Callable[[Value, Any], Value]:
    return lambda x, y: x.op(op, x.like(y), dtype=dtype)


@dataclass(frozen=True)
class Kind:
    """The type of an ONNX tensor, or of a sequence of them."""

    dtype: np.dtype[Any]
    ndim: int = 0
    is_sequence: bool = False


@dataclass(frozen=True, eq=False)
class Value:
    """The output of an ONNX node. Only the values of IR nodes and of state have a true `ndim`."""

    builder: Builder
    name: str
    dtype: np.dtype[Any]
    ndim: int = 0
    is_sequence: bool = False
    constant: Any = None

    __add__, __sub__ = _operator("Add"), _operator("Sub")
    __mul__, __truediv__ = _operator("Mul"), _operator("Div")
    __lt__, __le__ = _operator("Less", BOOL), _operator("LessOrEqual", BOOL)
    __gt__, __ge__ = _operator("Greater", BOOL), _operator("GreaterOrEqual", BOOL)
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    equals = _operator("Equal", BOOL)

    def __invert__(self) -> Value:
        return self.op("Not")

    def __neg__(self) -> Value:
        return self.op("Neg")

    def __abs__(self) -> Value:
        return self.op("Abs")

    @property
    def kind(self) -> Kind:
        return Kind(self.dtype, self.ndim, self.is_sequence)

    def op(self, op: str, *others: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Apply `op` to this and `others`, among which Python ints and lists are int64."""
        b = self.builder
        inputs = [self, *(x if isinstance(x, Value) else b.constant(x, INT) for x in others)]
        return b.emit(op, inputs, [Kind(np.dtype(dtype or self.dtype))], **attributes)[0]

    def like(self, x: Any) -> Value:
        return x if isinstance(x, Value) else self.builder.constant(x, self.dtype)

    def cast(self, dtype: Any) -> Value:
        return self if dtype == self.dtype else self.op("Cast", dtype=dtype, to=element_type(dtype))

    def shape(self) -> Value:
        return self.op("Shape", dtype=INT)

    def size(self, axis: int | None = None) -> Value:
        return self.op("Size", dtype=INT) if axis is None else self.shape().op("Gather", axis)

    def reshape(self, shape: Value | list[int]) -> Value:
        return self.op("Reshape", shape, allowzero=1)

    def flat(self) -> Value:
        return self.op("Reshape", [-1])

    def iota(self) -> Value:
        return self.like(0).op("Range", self, 1)

    def where(self, x: Any, y: Any) -> Value:
        """`x` where this is true, else `y`. One of the two is a `Value`."""
        x, y = (x, x.like(y)) if isinstance(x, Value) else (y.like(x), y)
        if x.dtype == INT:
            return self.op("Where", x, y, dtype=INT)
        # onnxruntime's Where lacks some dtypes and turns -0.0 into 0.0, which gradients tell apart.
        shape = self.op("Expand", x.shape()).op("Expand", y.shape()).shape()
        no, yes, test = (v.op("Expand", shape).op("Unsqueeze", [0]) for v in (y, x, self.cast(INT)))
        picked: Value = no.op("Concat", yes, axis=0).op("GatherElements", test)
        return picked.reshape(shape)


class Builder:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._numbers = itertools.count()

    def fresh(self, kind: Kind) -> Value:
        return Value(self, f"%{next(self._numbers)}", kind.dtype, kind.ndim, kind.is_sequence)

    def emit(
        self, op: str, inputs: Sequence[Value], kinds: Sequence[Kind], /, **attributes: Any
    ) -> list[Value]:
        outputs = [self.fresh(kind) for kind in kinds]
        self._nodes.append(
            helper.make_node(op, [x.name for x in inputs], [x.name for x in outputs], **attributes)
        )
        return outputs

    def constant(self, value: Any, dtype: Any) -> Value:
        array = np.asarray(value, dtype)
        (x,) = self.emit("Constant", [], [Kind(array.dtype)], value=numpy_helper.from_array(array))
        return Value(self, x.name, array.dtype, array.ndim, constant=value)

    def vector(self, items: Sequence[Value]) -> Value:
        """The int64 vector of these scalars."""
        if all(x.constant is not None for x in items):
            return self.constant([x.constant for x in items], INT)
        first, *rest = (x.cast(INT).flat() for x in items)
        return first.op("Concat", *rest, axis=0)

    def blank(self, kind: Kind) -> Value:
        """Zero, an empty array or an empty sequence."""
        if kind.is_sequence:
            return self.emit("SequenceEmpty", [], [kind], dtype=element_type(kind.dtype))[0]
        return self.constant(np.zeros((0,) * kind.ndim), kind.dtype)

    def graph(
        self, inputs: Sequence[Value], build: Callable[[], Sequence[Value]]
    ) -> onnx.GraphProto:
        """The graph of the nodes that `build` emits. It may use the values of enclosing graphs."""
        outer, self._nodes = self._nodes, []
        # ONNX requires each output to be made in its own graph.
        outputs = [self.emit("Identity", [x], [x.kind])[0] for x in build()]
        nodes, self._nodes = self._nodes, outer
        name = f"graph{next(self._numbers)}"
        return helper.make_graph(nodes, name, [*map(_info, inputs)], [*map(_info, outputs)])


def _info(x: Value) -> onnx.ValueInfoProto:
    if x.is_sequence:
        return helper.make_tensor_sequence_value_info(x.name, element_type(x.dtype), None)
    return helper.make_tensor_value_info(x.name, element_type(x.dtype), [None] * x.ndim)
