"""`callback`: hands a function and its arguments to Python, and takes the result back."""

import copy
import dis
import functools
import operator
from collections.abc import Callable, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, cast

import numpy as np

from anfir import ops
from anfir.calling.transforms import callback
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.frontend.source import nested_code
from anfir.ir.memory_order import steps_like, strided_copy
from anfir.ir.tracebacks import call_back
from anfir.ir.types import OBJECT, is_inexact
from anfir.library.abstract.examples import example
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.layouts import layout_of
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    NONE,
    Body,
    Growing,
    Known,
    Method,
    Opaque,
    Record,
    Value,
    describe,
    dict_of,
    is_numeric,
    python_type,
    tuple_of,
)
from anfir.library.attributes import Draw
from anfir.library.emit.python_calls import python_call
from anfir.ops import layouts
from anfir.ops.attributes import HOLDS, OPAQUE
from anfir.passes.specialize.binding import defaults_of
from anfir.passes.specialize.frames import Closure
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms import trees


@rule(callback)
def _callback(fn: Value, /, *args: Value, like: Value) -> Value:
    specializer, new = cast("Specializer", current.stage), trees.Trees(callback)
    model = new.of_result(like)
    if odd := [x for x in trees.leaves_of(model) if not (x == NONE or is_numeric(x))]:
        raise Unsupported(f"`like` may hold numbers, arrays and None, not {describe(odd[0])}")
    if isinstance(fn, Record) and fn.form is Method:
        args, fn = (fn.items[1], *args), fn.items[0]
    given = _for_python(specializer, tuple_of([fn, *args]))
    copied = tuple(isinstance(x, Growing) for x in trees.items(given)[1:])
    cause = "this callback changed an argument, of which compiled code gives it a copy"
    refusal = str(compile_error(cause, specializer.path, "let it return the new value"))
    # Python may raise StopIteration. In a generator that is not counted, since the handler that it
    # would add cannot enclose a transform.
    specializer.stops += not specializer.is_in_generator
    caller = _call_in_generator if specializer.is_in_generator else _call
    layout = layouts.Call(
        caller, [layouts.Constant(refusal), layouts.Constant(copied), layout_of(given)]
    )
    marks = OPAQUE.on(any(is_inexact(x.type) for x in leaves(model)))
    node = ops.current_builder().emit(ops.python, layout, OBJECT, *leaves(given), attrs=marks)
    paths = iter(trees.with_paths(model))

    def taken(leaf: Value) -> Value:
        path, _ = next(paths)
        if leaf == NONE:
            return NONE
        sample = example(leaf)
        parts = Opaque(node, object), Known(path), Known(python_type(leaf))
        wanted = np.asarray(sample).dtype, np.ndim(sample)
        return python_call(
            _leaf_at, [*parts, *wanted], like=sample, is_catchable=False, keeps_order=True
        )

    return new.like(model, taken)


def _call(refusal: str, copied: Sequence[bool], given: Sequence[Any]) -> Any:
    function, *originals = given
    are_copies = [
        is_copy or type(x) is np.ndarray for x, is_copy in zip(originals, copied, strict=True)
    ]
    args = [_copied(x) if is_copy else x for x, is_copy in zip(originals, are_copies, strict=True)]
    result = call_back(function, *args)
    for old, new, is_copy in zip(originals, args, are_copies, strict=True):
        if is_copy and _state(old) != _state(new):
            raise CompileError(refusal)
    return result


def _copied(value: Any) -> Any:
    if type(value) is not np.ndarray:
        return copy.copy(value)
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


def _state(value: Any) -> Any:
    return value.tobytes() if type(value) is np.ndarray else list(map(id, value))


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


def _for_python(specializer: Specializer, value: Value) -> Value:
    """Prepare a value for Python: the user's functions and unedited lists pass by handle."""
    convert = functools.partial(_for_python, specializer)
    if isinstance(value, Known) and isinstance(value.value, UserFunction):
        return specializer.inputs.handle(value.value.source, FunctionType, "callback")
    if isinstance(value, Growing) and value.site not in specializer.facts.edited:
        changes = specializer.inputs.containers.changes
        handles = [x.handle for x in changes if getattr(x.contents, "site", None) == value.site]
        return handles[0] if len(handles) == 1 else value
    if not isinstance(value, Record):
        return value
    if value.form is tuple:
        return tuple_of(map(convert, value.items))
    if value.form is Closure:
        return _closure(specializer, value)
    if value.form in _MAKERS:
        return _made(_MAKERS[value.form], tuple_of(map(convert, value.items)))
    return value


def _made(make: Callable[..., Any], parts: Record) -> Value:
    layout = layouts.Call(operator.call, [layouts.Constant(make), *map(layout_of, parts.items)])
    node = ops.current_builder().emit(ops.python, layout, OBJECT, *leaves(parts), attrs=HOLDS.on())
    return Opaque(node, object)


def _closure(specializer: Specializer, closure: Record) -> Value:
    graph = closure.detail_as(Body).graph
    at, names = graph.debug_info.source_location, graph.flags.get("captures", {})
    for outer in specializer.parsed.functions.values():
        code = getattr(outer.function, "__code__", None)
        if at and code and (inner := nested_code(code, at)):
            stores = {x.argval for x in dis.get_instructions(inner) if x.opname == "STORE_DEREF"}
            free = set(inner.co_freevars)
            if not free & stores and free <= {*names, *code.co_freevars}:
                break
    else:
        cause = (
            "this nested function cannot be a callback: it assigns to or calls what is around it"
        )
        raise Unsupported(cause, "define it outside the compiled function")
    count = len(specializer.parsed.free[graph])
    values = (closure.items[k] if isinstance(k, int) else Known(k[0]) for k in names.values())
    parts = Known(outer), Known(inner), Known(tuple(names)), tuple_of(values)
    defaults = dict_of(defaults_of(closure, count))
    return _made(_function, _as_record(specializer, [*parts, defaults]))


def _as_record(specializer: Specializer, parts: Sequence[Value]) -> Record:
    return tuple_of(_for_python(specializer, part) for part in parts)


def _function(
    outer: FunctionType, code: CodeType, names: Sequence[str], values: Any, defaults: Any
) -> FunctionType:
    cells = dict(zip(outer.__code__.co_freevars, outer.__closure__ or (), strict=True))
    cells |= {name: CellType(value) for name, value in zip(names, values, strict=True)}
    closure = tuple(cells[name] for name in code.co_freevars)
    positional = [defaults.pop(x) for x in code.co_varnames[: code.co_argcount] if x in defaults]
    function = FunctionType(code, outer.__globals__, None, tuple(positional), closure)
    function.__kwdefaults__ = defaults
    return function


_MAKERS: dict[type, Callable[..., Any]] = {
    Method: functools.partial,
    Draw: getattr,
    functools.partial: lambda function, args, named: functools.partial(function, *args, **named),
}
