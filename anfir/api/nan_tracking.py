"""For `debug_nans`. A new NaN gets its maker's number in its spare bits, and carries it along."""

from collections import deque
from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from anfir import ops
from anfir.backends.numpy import NumPyProgram
from anfir.calling.interface import Interface
from anfir.calling.sources import Arguments
from anfir.errors import compile_error
from anfir.ir import CNode, FuncGraph
from anfir.ir.tracebacks import with_user_frames
from anfir.library.python.objects import attributes_of

_TAG_BITS = 21  # the leading ones of the payload, which a cast to float32 keeps


def _floats_in(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, float | complex | np.ndarray | np.inexact):
        array = np.asarray(value)
        parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
        yield from (part for part in parts if part.dtype.kind == "f")
    elif id(value) not in seen and not isinstance(value, type | FunctionType | ModuleType):
        seen.add(id(value))
        inner = value if isinstance(value, tuple | list | dict | deque) else attributes_of(value)
        for item in inner.values() if isinstance(inner, dict) else inner:
            yield from _floats_in(item, seen)


def holds_nan(result: Any) -> bool:
    return any(np.isnan(array).any() for array in _floats_in(result, set()))


def _shift(dtype: Any) -> int:
    return int(np.finfo(dtype).nmant) - 1 - _TAG_BITS


def _tags(array: Any) -> Any:
    """Zero for numbers, and for NaNs that have none."""
    if array.dtype.kind == "c":
        return np.where(np.isnan(array.real), _tags(array.real), _tags(array.imag))
    bits = array.view(f"u{array.itemsize}") >> _shift(array.dtype)
    return np.where(np.isnan(array), bits & (2**_TAG_BITS - 1), 0).astype(np.int64)


def _tagged(value: Any, tags: Any) -> Any:
    if np.iscomplexobj(value):
        return ops.make_complex.evaluate(_tagged(value.real, tags), _tagged(value.imag, tags))
    array, unsigned = np.asarray(value), f"u{np.asarray(value).itemsize}"
    quiet = np.array(np.nan, array.dtype).view(unsigned)
    marked = np.asarray(quiet | np.asarray(tags, unsigned) << _shift(array.dtype), unsigned)
    return np.where(np.isnan(array) & (_tags(array) == 0), marked.view(array.dtype), array)[()]


def _has_nan(value: Any) -> bool:
    is_inexact = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"
    return is_inexact and bool(np.isnan(value).any())


class _Watcher:
    def __init__(self) -> None:
        self.makers: dict[tuple[CNode, bool], int] = {}  # and whether it was only the first to meet

    def _tag(self, node: CNode, was_given: bool) -> int:
        return self.makers.setdefault((node, was_given), len(self.makers) + 1)

    def __call__(self, node: CNode, *operands: Any) -> Any:
        prim = node.prim
        assert isinstance(prim, ops.Primitive)
        if ops.BufferWrite.of(node):
            buffer, value, *indices = operands
            if _has_nan(value):
                operands = buffer, _tagged(value, self._tag(node, True)), *indices
        result = prim.evaluate(*operands)
        if node.is_view or prim.fresh or isinstance(prim, ops.Read) or not _has_nan(result):
            return result
        return _tagged(result, self._inherited(node, operands))

    def _inherited(self, node: CNode, operands: Sequence[Any]) -> Any:
        """Not every routine passes on the bits of the NaN that it is given."""
        tags: Any = self._tag(node, False)
        for operand in filter(_has_nan, reversed(operands)):
            given = _tags(np.asarray(_tagged(operand, self._tag(node, True))))
            is_each = isinstance(node.prim, ops.Elementwise)
            tags = np.where(given != 0, given, tags) if is_each else given[given != 0][0]
        return tags


def watched(graph: FuncGraph, interface: Interface, arguments: Arguments) -> Any:
    """Run on the NumPy back end, and raise if the result holds a NaN."""
    watcher = _Watcher()
    result = NumPyProgram(graph, watch=watcher).call(interface, arguments)
    tags = [_tags(array)[np.isnan(array)] for array in _floats_in(result, set())]
    first = next((int(some[0]) for some in tags if some.size), None)
    if first is None:
        return result
    if not 0 < first <= len(watcher.makers):
        cause = "the result holds a NaN that came in as an argument or a constant"
        raise FloatingPointError(str(compile_error(cause, graph.debug_info.call_path)))
    node, was_given = list(watcher.makers)[first - 1]
    cause = f"`{node.prim}` made a NaN"
    if node.primal_debug_infos:
        cause = f"the derivative of `{node.primal_attrs.get('forward_node_name')}` made a NaN"
    if was_given:
        cause = "a NaN from an argument or a constant came in here"
    text = compile_error(f"{cause}, which reaches the result", node.debug_info.call_path)
    raise with_user_frames(FloatingPointError(str(text)), [node])
