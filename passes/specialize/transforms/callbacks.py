"""`callback`: hands a function and its arguments to Python, and takes the result back."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from anfir import ops
from anfir.calling.replay.profile import Anything
from anfir.calling.transforms import callback
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.ir.memory_order import steps_like, strided_copy
from anfir.ir.tracebacks import call_back
from anfir.library.abstract.examples import example
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    NONE,
    Known,
    Value,
    describe,
    is_numeric,
    python_type,
)
from anfir.library.emit.python_calls import python_call
from anfir.ops.attributes import FROM_PYTHON
from anfir.passes.specialize.fallback.operations import (
    ALL_OF_PYTHON,
    Manner,
    channel_from,
    in_python,
)
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms import trees


@rule(callback)
def _callback(fn: Value, /, *args: Value, like: Value) -> Value:
    specializer, new = cast("Specializer", current.stage), trees.Trees(callback)
    model = new.of_result(like)
    if odd := [x for x in trees.leaves_of(model) if not (x == NONE or is_numeric(x))]:
        raise Unsupported(f"`like` may hold numbers, arrays and None, not {describe(odd[0])}")
    cause = "this callback changed an argument, of which compiled code gives it a copy"
    refusal = str(compile_error(cause, specializer.path, "let it return the new value"))
    caller = _call_in_generator if specializer.is_in_generator else _call
    manner = Manner("callback", presumed=Anything())
    result = in_python(specializer, caller, [Known(refusal), fn, *args], {}, manner)
    graph = ops.current_builder().graph
    start = len(graph.order)
    paths = iter(trees.with_paths(model))

    def taken(leaf: Value) -> Value:
        path, _ = next(paths)
        if leaf == NONE:
            return NONE
        sample = example(leaf)
        parts = result, Known(path), Known(python_type(leaf))
        wanted = np.asarray(sample).dtype, np.ndim(sample)
        return python_call(
            _leaf_at, [*parts, *wanted], like=sample, is_catchable=False, keeps_order=True
        )

    value = new.like(model, taken)
    for node in graph.order[start:] if specializer.transforms else ():
        if node.prim is ops.python:
            FROM_PYTHON.set(node, channel_from(specializer, ALL_OF_PYTHON))
    return value


def _call(refusal: str, function: Callable[..., Any], *originals: Any) -> Any:
    args = [_copied(x) if type(x) is np.ndarray else x for x in originals]
    result = call_back(function, *args)
    for old, new in zip(originals, args, strict=True):
        if old is not new and old.tobytes() != new.tobytes():
            raise CompileError(refusal)
    return result


def _copied(value: Any) -> Any:
    array = strided_copy(value, steps_like(value))
    array.flags.writeable = value.flags.writeable
    return array


def _call_in_generator(*args: Any) -> Any:
    try:
        return _call(*args)
    except StopIteration as error:
        raise CompileError(
            "StopIteration from a callback, leaving a generator or `map`, is not supported"
        ) from error


def follow(tree: Any, path: trees.Path, role: str) -> Any:
    """The leaf at `path` in a tree of Python objects. A None on the way gives None."""
    for form, key, length in path:
        if tree is None:
            break
        try:
            if not issubclass(form, tuple | list | dict):
                tree = getattr(tree, key)
            elif len(tree) == length and not isinstance(tree, np.ndarray):
                tree = tree[key]
            else:
                raise TypeError
        except (TypeError, LookupError, AttributeError):
            wanted = f"{form.__name__} of {length}"
            raise TypeError(f"{role} has a {type(tree).__name__} in place of a {wanted}") from None
    return tree


def _leaf_at(result: Any, path: trees.Path, kind: type, dtype: Any, ndim: int) -> Any:
    array = np.asarray(follow(result, path, "the result of the callback"))
    if array.ndim != ndim or not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(
            f"the callback gave {array.dtype} of shape {array.shape}, "
            f"but `like` has {dtype} with {ndim} dimensions"
        )
    return array.astype(dtype, copy=False) if kind is np.ndarray else kind(array)
