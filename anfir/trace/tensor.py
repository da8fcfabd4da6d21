"""A symbolic tensor, which turns what is done to it into calls in a graph."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from anfir.ir import FuncGraph, Node
from anfir.library.abstract.registry import METHODS, PROPERTIES, definition


@definition()
def require_shape(x: Any, shape: tuple[int, ...]) -> None:
    if np.shape(x) != shape:
        raise ValueError(
            "the traced code used the shape of a value whose shape depends on the data"
        )


class Trace(Protocol):
    """What a tensor needs of its `Recorder`."""

    graph: FuncGraph
    is_tracing: bool

    def record(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...
    def record_method(self, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any: ...


class Tensor(NDArrayOperatorsMixin):
    """`stand_in` is what NumPy gave for made-up inputs. Only its shape and dtype mean anything."""

    def __init__(self, trace: Trace, node: Node, stand_in: Any) -> None:
        self.trace, self.node, self.stand_in = trace, node, stand_in
        self.dtype, self.ndim = np.asarray(stand_in).dtype, np.ndim(stand_in)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = np.shape(self.stand_in)
        if self.trace.is_tracing and self.node not in self.trace.graph.parameters:
            self.record_call(require_shape, self, shape)  # it may come from a mask
        return shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def record_call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.trace.record(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if len(kwargs.get("out", ())) == 1:
            (kwargs["out"],) = kwargs["out"]
        if method == "__call__":
            return self.record_call(ufunc, *inputs, **kwargs)
        return self.trace.record_method(ufunc, method, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.ndim:
            return self.ndim
        if (
            function in (np.shape, np.size) and args and args[0] is self
        ):  # plain ints, as `shape` is
            return function(np.broadcast_to(0, self.shape), *args[1:], **kwargs)
        return self.record_call(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("item", "tolist"):
            self._has_no_data()
        if (np.ndarray, name) in PROPERTIES:
            return self.record_call(getattr, self, name)
        if (np.ndarray, name) in METHODS:
            return functools.partial(self.trace.record_method, self, name)
        raise AttributeError(f"a symbolic tensor has no attribute '{name}'")

    def __getitem__(self, key: Any) -> Any:
        return self.record_call(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.record_call(operator.setitem, self, key, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def _has_no_data(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a symbolic tensor has no data; to branch on values, use `anfir.compile`")

    __bool__ = __float__ = __int__ = __index__ = __complex__ = __array__ = _has_no_data

    def __repr__(self) -> str:
        return f"<symbolic {self.dtype}{list(np.shape(self.stand_in))}>"
