"""The named operations of a trace. Each takes tensors, arrays and scalars, and checks shapes."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from anfir import nn
from anfir.trace.recorder import Recorder
from anfir.trace.tensor import Tensor

T = TypeVar("T")
_UNARY: dict[str, Any] = {"neg": np.negative, "abs": np.absolute}
_UNARY |= {name: getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")}
_UNARY |= {name: getattr(nn, name) for name in ("relu", "sigmoid", "gelu", "silu")}
_BINARY: dict[str, Any] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_WITH_SCALAR = _BINARY | {"pow": np.power, "maximum": np.maximum, "minimum": np.minimum}
_REDUCTIONS: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max}


def _chosen(op: str, choices: Mapping[str, T]) -> T:
    if op not in choices:
        raise ValueError(f"op must be one of {', '.join(choices)}, not {op!r}")
    return choices[op]


def _shape(x: Any) -> tuple[int, ...]:
    return x.shape if isinstance(x, Tensor) else np.shape(x)


class Func(Recorder):
    """A function that is built by running code on the tensors that `input` gives."""

    def emit_unary(self, op: str, x: Any) -> Any:
        """`gelu` is the tanh form."""
        return self.record(_chosen(op, _UNARY), x, *["tanh"] * (op == "gelu"))

    def emit_unary_scalar(self, op: str, x: Any, s0: float, s1: float = 0.0) -> Any:
        function = _chosen(op, _WITH_SCALAR | {"clamp": np.clip})
        return self.record(function, x, s0, *[s1] * (op == "clamp"))

    def emit_binary(self, op: str, a: Any, b: Any) -> Any:
        return self.record(_chosen(op, _BINARY), a, b)

    def emit_ternary(self, op: str, a: Any, b: Any, c: Any) -> Any:
        return self.record(_chosen(op, {"where": np.where}), a, b, c)

    def emit_matmul(self, a: Any, b: Any) -> Any:
        return self.record(np.matmul, a, b)

    def emit_transpose(self, x: Any) -> Any:
        """Of a matrix."""
        return self.emit_permute(x, (1, 0))

    def emit_permute(self, x: Any, order: Sequence[int]) -> Any:
        return self.record(np.transpose, x, tuple(order))

    def emit_reshape(self, x: Any, shape: Any) -> Any:
        return self.record(np.reshape, x, shape)

    def emit_fill(self, shape: Any, value: float, dtype: Any = np.float32) -> Any:
        return self.record(np.full, shape, value, dtype)

    def emit_concat(self, xs: Sequence[Any], axis: int) -> Any:
        return self.record(np.concatenate, tuple(xs), axis)

    def emit_slice(self, x: Any, axis: int, begin: int, end: int) -> Any:
        shape = _shape(x)
        if not (-len(shape) <= axis < len(shape) and 0 <= begin <= end <= shape[axis]):
            raise ValueError(f"{begin}:{end} on axis {axis} is outside the shape {shape}")
        whole = [slice(None)] * (axis % len(shape))
        return self.record(operator.getitem, x, (*whole, slice(begin, end)))

    def emit_reduce(self, op: str, x: Any, axis: int, keepdims: bool = False) -> Any:
        return self.record(_chosen(op, _REDUCTIONS), x, axis, keepdims=keepdims)

    def emit_argmax(self, x: Any, axis: int, keepdims: bool = False) -> Any:
        return self.record(np.argmax, x, axis, keepdims=keepdims)

    def emit_cast(self, x: Any, dtype: Any) -> Any:
        return self.record(np.array, x, dtype)

    def emit_softmax(self, x: Any, axis: int, log: bool = False) -> Any:
        return self.record(nn.log_softmax if log else nn.softmax, x, axis)

    def emit_layer_norm(
        self, x: Any, scale: Any = None, bias: Any = None, eps: float = 1e-5
    ) -> Any:
        return self.record(nn.layer_norm, x, _shape(x)[-1:], scale, bias, eps)

    def emit_rms_norm(self, x: Any, scale: Any = None, eps: float | None = None) -> Any:
        return self.record(nn.rms_norm, x, _shape(x)[-1:], scale, eps)

    def emit_conv1d(self, x: Any, w: Any, bias: Any = None, stride: Any = 1, pad: Any = 0) -> Any:
        return self.record(nn.conv1d, x, w, bias, stride, pad)

    def emit_conv2d(self, x: Any, w: Any, bias: Any = None, stride: Any = 1, pad: Any = 0) -> Any:
        return self.record(nn.conv2d, x, w, bias, stride, pad)

    def emit_pool(self, op: str, x: Any, ksize: Any, stride: Any, pad: Any = 0) -> Any:
        """The average leaves padding out of the count."""
        options: Any = _chosen(op, {"max": {}, "avg": {"count_include_pad": False}})
        return self.record(getattr(nn, f"{op}_pool2d"), x, ksize, stride, pad, **options)

    def emit_embedding(self, table: Any, indices: Any) -> Any:
        return self.record(nn.embedding, indices, table)

    def emit_sdpa(
        self, q: Any, k: Any, v: Any, mask: Any = None, scale: float | None = None
    ) -> Any:
        return self.record(nn.scaled_dot_product_attention, q, k, v, mask, scale=scale)

    def emit_resize2d(self, x: Any, out_h: int, out_w: int, mode: str = "nearest") -> Any:
        return self.record(nn.interpolate, x, (out_h, out_w), mode=mode)
