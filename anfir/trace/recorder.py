"""Records calls as the untyped graph that the parser would have made of them."""

from __future__ import annotations

import contextlib
import inspect
import operator
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

import numpy as np

from anfir.api.compile import Function
from anfir.api.functions import Options, compiled_for
from anfir.calling.recordings import Recording
from anfir.frontend import syntax
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Location,
    Node,
    NodeDebugInfo,
    Operator,
    ValueNode,
    make_tuple,
)
from anfir.library.abstract.registry import definition
from anfir.trace.tensor import Tensor


class TraceContext:
    """A stack of traces. The innermost is the active one."""

    def __init__(self) -> None:
        self.stack: list[Recorder] = []

    @property
    def active(self) -> Recorder | None:
        return self.stack[-1] if self.stack else None


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.context = TraceContext()


_default = _PerThread()


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("anfir", "numpy")


def _users_line() -> Location:
    frame = inspect.currentframe()
    assert frame is not None
    while _is_ours(frame) and frame.f_back:
        frame = frame.f_back
    info = inspect.getframeinfo(frame, context=0)
    assert info.positions is not None
    _, end_line, column, end_column = info.positions
    span = info.lineno, column or 0, end_line or info.lineno, end_column or 0
    return Location(info.filename, *span, info.function)


@definition()
def require_input(x: Any, shape: tuple[int, ...], dtype: Any, message: str) -> None:
    if not isinstance(x, (np.ndarray, np.generic)) or x.dtype != dtype or x.shape != shape:
        raise TypeError(message)


def _is_named_tuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _stand_in(value: Any, zero_ints: bool = False) -> Any:
    if isinstance(value, Tensor):
        return value.stand_in * 0 if zero_ints and value.dtype.kind in "iu" else value.stand_in
    if type(value) is slice:
        return slice(*map(_stand_in, (value.start, value.stop, value.step)))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False  # as the constant will be
    if type(value) in (tuple, list) or _is_named_tuple(value):
        items = [_stand_in(item, zero_ints) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _rehearse(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The call on stand-ins. A made-up index that is out of range says nothing of the real one."""

    def attempt(zero_ints: bool) -> Any:
        named = {name: _stand_in(value, zero_ints) for name, value in kwargs.items()}
        return function(*_stand_in(args, zero_ints), **named)

    with np.errstate(all="ignore"):
        with contextlib.suppress(IndexError):
            return attempt(zero_ints=False)
        return attempt(zero_ints=True)


class Recorder:
    def __init__(self, owner: TraceContext | None = None) -> None:
        self.owner = owner or _default.context
        self.graph = FuncGraph(GraphDebugInfo("traced", _users_line()))
        self.is_tracing = True
        self.output_node: Node | None = None
        self._output: Any = None

    def __enter__(self) -> Self:
        self._require_tracing()
        self.owner.stack.append(self)
        return self

    def __exit__(self, *details: object) -> None:
        self.owner.stack.remove(self)
        self._finish()

    def _require_tracing(self) -> None:
        if not self.is_tracing:
            raise RuntimeError("this trace has ended, so nothing more can be recorded")

    def _finish(self) -> None:
        if self.is_tracing and self.output_node is not None:
            self.graph.output = self.output_node
            kind = inspect.Parameter.POSITIONAL_ONLY
            self.graph.flags["signature"] = inspect.Signature(
                [inspect.Parameter(f"input{k}", kind) for k in range(self.placeholder_count)]
            )
        self.is_tracing = False

    def compile(self, backend: str = "native") -> Function[..., Any]:
        """End the trace. The result checks the number, shapes and dtypes of its arguments."""
        if self.output_node is None:
            raise ValueError("this trace has no output; assign one to `output`")
        compiled: Any = compiled_for(backend, Recording(self.graph), Options())
        self._finish()
        return compiled  # type: ignore[no-any-return]

    @property
    def placeholder_count(self) -> int:
        return len(self.graph.parameters)

    def input(self, *shape: int, dtype: Any = np.float32, name: str | None = None) -> Tensor:
        """Add the next positional parameter."""
        self._require_tracing()
        shape, dtype = tuple(map(operator.index, shape)), np.dtype(dtype)
        name = name or f"input{self.placeholder_count}"
        # Not zeros, which would make every matrix singular. Ints are, so that they can index.
        noise = np.random.default_rng(self.placeholder_count).random(shape)
        stand_in = (noise if dtype.kind in "fc" else np.zeros(shape)).astype(dtype)
        node = self.graph.add_parameter(debug_info=NodeDebugInfo(name, _users_line()))
        message = f"`{name}` must be an array of {dtype} with shape {shape}"
        self._emit(require_input, node, shape, dtype, message)
        return Tensor(self, node, stand_in)

    @property
    def output(self) -> Any:
        """A tensor, or a tuple of them."""
        return self._output

    @output.setter
    def output(self, value: Any) -> None:
        self._require_tracing()
        self.output_node, self._output = self.ensure_node(value), value

    def ensure_node(self, value: Any) -> Node:
        """The node of a symbolic tensor. A concrete value is copied into a constant."""
        if isinstance(value, Tensor):
            if value.trace is not self:
                raise ValueError("this tensor belongs to another trace")
            return value.node
        if type(value) in (tuple, list):
            return self._emit(make_tuple if type(value) is tuple else syntax.make_list, *value)
        if _is_named_tuple(value):
            return self._emit(type(value), *value)
        if type(value) is dict:
            return self._emit(dict, list(value.items()))
        if type(value) is slice:
            return self._emit(slice, value.start, value.stop, value.step)
        if isinstance(value, np.ndarray):
            value = value.copy("K")
            value.flags.writeable = False  # every call shares it
        return value if isinstance(value, Node) else ValueNode(value)

    def _emit(self, callee: Any, *operands: Any) -> CNode:
        self._require_tracing()
        head = callee.node if isinstance(callee, Operator) else callee
        inputs = [self.ensure_node(x) for x in (head, *operands)]
        return CNode(inputs, self.graph, NodeDebugInfo(location=_users_line()))

    def record(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Add a call. NumPy makes it first on the stand-ins, which checks the shapes."""
        return self._record(function, lambda: function, args, kwargs)

    def record_method(self, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(_stand_in(owner), name)
        return self._record(method, lambda: self._emit(getattr, owner, name), args, kwargs)

    def _record(self, function: Any, callee: Callable[[], Any], args: Any, kwargs: Any) -> Any:
        self._require_tracing()
        result = _rehearse(function, args, kwargs)
        if not kwargs:
            return self._symbolic(self._emit(callee(), *args), result)
        passing = ValueNode((*[None] * len(args), *kwargs))
        node = self._emit(syntax.call_with, callee(), passing, *args, *kwargs.values())
        return self._symbolic(node, result)

    def _symbolic(self, node: Node, result: Any) -> Any:
        if isinstance(result, tuple | list):
            parts = (self._emit(operator.getitem, node, k) for k in range(len(result)))
            items = list(map(self._symbolic, parts, result))
            return type(result)(*items) if _is_named_tuple(result) else type(result)(items)
        is_numeric = isinstance(result, np.ndarray | np.generic | int | float)
        return Tensor(self, node, result) if is_numeric else result
