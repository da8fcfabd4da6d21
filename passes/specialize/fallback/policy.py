"""Decides which operations run in Python. See Note [Fallback]."""

import functools
import inspect
import operator
import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, MethodDescriptorType
from typing import Any

import numpy as np

from anfir.calling.origins import is_users_own, module_name, package_of
from anfir.calling.transforms import Transformed
from anfir.errors import CompileError, Unsupported
from anfir.ir import CNode
from anfir.library.abstract.interception import intercepted
from anfir.library.abstract.registry import LIBRARY_CLASSES, stand_in, without_unions
from anfir.library.abstract.solving import SOLVERS
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import (
    Array,
    Body,
    Closure,
    Growing,
    Held,
    Known,
    Method,
    Number,
    Record,
    Union,
    Value,
    is_foreign,
    is_record,
)
from anfir.library.python import objects
from anfir.library.python.classes import defining_class
from anfir.passes.specialize.fallback import protocols, unpacking
from anfir.passes.specialize.fallback.emulated.dispatch import on_emulated
from anfir.passes.specialize.fallback.handing import holds_floats, is_code, is_plain_data, within
from anfir.passes.specialize.fallback.operations import PURE, Manner, await_result, in_python
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.state import Keywords, Specializer

# They read the calling frame, or an identity that only the plain function has, or they change how
# native code would have to behave.
_IRREPLACEABLE: tuple[object, ...] = (
    *(operator.is_, operator.is_not, id, locals, globals, eval, exec, super, breakpoint),
    *(sys._getframe, inspect.currentframe, inspect.stack, sys.exc_info, sys.exception),
    *(np.errstate, np.seterr, np.seterrcall, sys.getrefcount),
)
_FILTERS = (warnings.simplefilter, warnings.filterwarnings, warnings.catch_warnings)
_RESHAPING = ("resize", "setflags")  # methods that change an array object, and not its elements
_NEVER_COMPILED = protocols.DISPLAYS | {"pandas", "xarray", "sympy", "h5py", "sklearn"}
_COMPUTING = ("numpy", "scipy", "math", "cmath", "statistics")
_WITH_STATE = ("save", "load", "seed", "shuffle", "set_", "genfrom", "fromfile", "memmap", "write")
_SHOWING = (print, str, repr, ascii, format)
_REPORTING = ("traceback", "logging")
_CACHING = (functools.lru_cache, functools.cache, functools.singledispatch)
_SHOWN_BY = ("__str__", "__repr__", "__format__")
_ASKING_CLASS = (isinstance, type, callable)
_ITERATING = (list, zip, enumerate, map, filter, sum, min, max, any, all, dict)
_ON_ONE_OBJECT = (
    *(len, iter, next, reversed, sorted, tuple, set, frozenset, abs, round, divmod, pow, hash),
    *(int, float, complex, bool, getattr, hasattr, delattr, vars, range, *_ASKING_CLASS),
)


def _is_guess(value: Value) -> bool:
    return isinstance(value, Held) and value.is_guess


def has_guess(values: Sequence[Value]) -> bool:
    return any(_is_guess(part) for value in values for part in within(value))


def _may_be_held(value: Value) -> bool:
    return isinstance(value, Union) and any(isinstance(x, Held) for x in value.options)


def _is_native_container(value: Value) -> bool:
    return isinstance(value, Growing) or (isinstance(value, Record) and value.form is not Method)


def _runs_code_when_shown(value: Value) -> bool:
    cls = objects.class_of(value)
    if cls is None or cls in LIBRARY_CLASSES or not isinstance(value, Record):
        return isinstance(value, Held) or is_record(value, Closure, Method)
    methods = (vars(defining_class(cls, name) or cls).get(name) for name in _SHOWN_BY)
    return any(isinstance(x, FunctionType) and not objects.is_generated(x) for x in methods)


def on_held(
    specializer: Specializer, function: Known, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """The call of a built-in or library function, if its operands send it to Python."""
    target: Any = function.value
    values = [*args, *kwargs.values()]
    if not isinstance(target, Hashable):
        return None
    if package_of(target) == "scipy" and stand_in(target) in SOLVERS:
        return None
    if target is print and "file" in kwargs:  # what a file is given may be read back
        return None
    if (result := intercepted(target, args, kwargs)) is not None:
        return result
    if (result := unpacking.on_modelled(specializer, target, args, kwargs)) is not None:
        return result
    if (result := on_emulated(specializer, target, args, kwargs)) is not None:
        return result
    if not (specializer.inputs.has_held or specializer.facts.is_open or target in _SHOWING):
        return None
    if target in _SHOWING:
        if not any(_runs_code_when_shown(part) for value in values for part in within(value)):
            return None
        manner = Manner(target.__name__, presumed=protocols.RESULTS[target], channel="text")
        return in_python(specializer, target, args, kwargs, manner)
    package = package_of(target)
    if package == "anfir" or target in _IRREPLACEABLE or not values:
        return None
    is_operator = package == "_operator" or isinstance(target, MethodDescriptorType)
    owners = target, getattr(target, "__self__", None)
    is_computing = package in _COMPUTING or any(isinstance(x, np.ufunc) for x in owners)
    if not (is_operator or is_computing or target in (setattr, *_ITERATING, *_ON_ONE_OBJECT)):
        # The rules of the rest store or call what they are given, or look into the first.
        looks_into_first = package in ("copy", "dataclasses", "_heapq", "heapq", "_bisect")
        if not (looks_into_first and isinstance(values[0], Held)):
            return None
    is_storing = target in (setattr, operator.setitem) or isinstance(target, MethodDescriptorType)
    deciding = values[:1] if is_storing and not isinstance(values[0], Array) else values
    if any(map(_may_be_held, deciding)):

        def each(options: Sequence[Value]) -> Value:
            given = [*options, *values[len(options) :]]
            named = dict(zip(kwargs, given[len(args) :], strict=True))
            return specializer.call(Known(target), given[: len(args)], named)

        return without_unions(deciding, each)
    is_computing |= is_operator and isinstance(values[0], Array | Number)
    if is_computing and has_guess(values):
        await_result(specializer)
    if is_computing and any(isinstance(x, Held) for value in values for x in within(value)):
        return whole_call(specializer, Known(target), args, kwargs, protocols.IS_HELD)
    if not any(isinstance(value, Held) for value in deciding):
        return None
    return _protocol(specializer, target, args, kwargs)


def _protocol(
    specializer: Specializer, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    first, values = (args or [*kwargs.values()])[0], [*args, *kwargs.values()]
    is_lookup = target in (getattr, setattr, operator.getitem, operator.setitem)
    meets_data = any(isinstance(x, Number | Array) or _is_native_container(x) for x in values)
    if any(map(_is_guess, values)):
        is_passed_on = (
            _is_guess(first) and is_lookup and not (specializer.transforms and meets_data)
        )
        if not is_passed_on and (meets_data or specializer.transforms or not _is_guess(first)):
            await_result(specializer)
    if not isinstance(first, Held):
        if target in _ITERATING or (is_lookup and is_record(first, dict, *LIBRARY_CLASSES)):
            return None
        if target is operator.contains and _is_native_container(first):
            return None
        return whole_call(specializer, Known(target), args, kwargs, protocols.IS_HELD)
    if target in _ITERATING and (specializer.transforms or meets_data):
        return None  # so that what they gather or compute keeps its gradient
    if target in _ASKING_CLASS and first.cls is not None and not any(map(is_foreign, args[1:])):
        return call(target, protocols.as_instance(first), *args[1:])
    if target is getattr and len(args) == 2 and isinstance(args[1], Known):
        return protocols.attribute(specializer, first, args[1].as_a(str))
    if target is setattr:
        return protocols.set_attribute(specializer, first, *args[1:])
    if not args:
        return whole_call(specializer, Known(target), args, kwargs, protocols.IS_HELD)
    return protocols.operation(
        specializer, target, args, kwargs, is_used=not specializer.is_result_dropped
    )


def _target_of(function: Value) -> Any:
    while isinstance(function, Record) and function.form is Method:
        function = function.items[0]
    found = function.value if isinstance(function, Known) else None
    return found.function if isinstance(found, UserFunction) else found


def _only_computes(target: object) -> bool:
    name = str(getattr(target, "__name__", ""))
    return (
        package_of(getattr(target, "__objclass__", target)) in _COMPUTING
        and not any(word in name for word in _WITH_STATE)
        and "random" not in module_name(getattr(target, "__self__", None) or target)
    )


def whole_call(
    specializer: Specializer, function: Value, args: Sequence[Value], kwargs: Keywords, cause: str
) -> Value:
    target, values = _target_of(function), [*args, *kwargs.values()]
    if target is call_method and is_plain_data(args[1]) and isinstance(args[1], Array):
        target = getattr(np.ndarray, args[0].value, target)  # type: ignore[attr-defined]
    if specializer.transforms and has_guess([function, *values]) and any(map(holds_floats, values)):
        await_result(specializer)
    is_looking = isinstance(target, Hashable) and (target in _ON_ONE_OBJECT or target in _SHOWING)
    is_pure = (_only_computes(target) or is_looking) and all(map(is_plain_data, values))
    owner = function.cls if isinstance(function, Held) else None
    is_built_in = package_of(target) in ("_operator", "builtins") and inspect.isbuiltin(target)
    manner = Manner(
        label=target.__name__ if is_built_in else "call",  # as it is on a held object
        sees_exception=target is call_method or package_of(target) in _REPORTING,
        cause=cause,
        presumed=protocols.RESULTS.get(target) if isinstance(target, Hashable) else None,
        is_used=not specializer.is_result_dropped,
        only_reads=is_pure and target not in (getattr, iter, next, reversed, sorted, tuple, vars),
        channel=(PURE if is_pure else protocols.channel_of(owner or target)),
    )
    return in_python(specializer, function, args, kwargs, manner)


def _is_array_object(value: Value) -> bool:
    """Compiled code holds an array's shape and flags apart from the ndarray that Python gets."""
    return isinstance(value, Array) or getattr(value, "cls", None) is type(np.empty(0).flags)


def _is_lent(value: Value) -> bool:
    """Whether it holds only the present values of variables that change afterwards."""
    bodies = (x.detail for x in within(value) if isinstance(x, Record))
    return any(isinstance(body, Body) and "lent" in body.graph.flags for body in bodies)


def is_replaceable(
    specializer: Specializer, function: Value, args: Sequence[Value], kwargs: Keywords
) -> bool:
    """Whether Python, called with real objects, does what the plain function does here."""
    target = _target_of(function)
    if is_record(function, Transformed) or any(target is x for x in specializer.parsed.own):
        return False
    if any(target is x for x in (*_IRREPLACEABLE, *(() if args else (vars, dir)))):
        return False
    is_users = isinstance(target, FunctionType) and is_users_own(target)
    may_keep = is_users or is_record(_innermost(function), Closure)
    if may_keep and any(map(_is_lent, [*args, *kwargs.values()])):
        return False
    if any(target is x for x in _FILTERS):
        action = [*args, kwargs.get("action", Known(None))][0]
        return isinstance(action, Known) and action.value != "error"
    owners = args[0].options if args and isinstance(args[0], Union) else args[:1]
    is_reshaping = target is getattr and args[1] in [*map(Known, _RESHAPING)]
    if any(map(_is_array_object, owners)) and (target is setattr or is_reshaping):
        return False
    is_public = module_name(target).startswith(("anfir.api", "anfir.calling"))
    return not is_public


def is_tentative(specializer: Specializer, function: Value, values: Sequence[Value]) -> bool:
    """Whether an installed package's code is to be compiled whole, or else not at all.

    Going on with parts of it in Python pays only where a gradient may have to pass through.
    """
    target = _target_of(function)
    if not isinstance(target, FunctionType | type) or package_of(target) == "anfir":
        return False
    is_compiled = isinstance(target, type) and objects.is_plain_class(target)
    if not (is_compiled or isinstance(getattr(_innermost(function), "value", 0), UserFunction)):
        return False
    if is_users_own(target) or any(target is x for x in specializer.parsed.own):
        return False
    package = package_of(target)
    if package in _NEVER_COMPILED or target in _CACHING:
        raise Unsupported(f"`{target.__name__}` belongs to {package}")
    if has_guess(values):
        await_result(specializer)
    may_carry_gradient = specializer.transforms and any(map(holds_floats, [function, *values]))
    return not may_carry_gradient or package in sys.stdlib_module_names


def _innermost(function: Value) -> Value:
    while isinstance(function, Record) and function.form is Method:
        function = function.items[0]
    return function


def cause_of(refusal: Unsupported | CompileError) -> str:
    """One line. The cause of a refusal further in comes with its place."""
    if isinstance(refusal, Unsupported):
        return refusal.cause
    cause, _, rest = str(refusal).partition("\n")
    place = rest.partition("\n")[0].strip()
    return f"{cause} ({place})" if place and not place.startswith("hint") else cause


def as_written(function: Value, node: CNode, value_of: Callable[[Any], Value]) -> Value:
    """The callee as Python's `getattr` gives it, where the library's stands for a method."""
    callee = node.operands[0] if node.prim else node.inputs[0]
    if not (isinstance(callee, CNode) and callee.prim is None and len(callee.operands) == 2):
        return function
    if callee.inputs[0].func_graph is not None or callee.inputs[0].value is not getattr:
        return function
    owner, name = map(value_of, callee.operands)
    found = getattr(_innermost(function), "value", None)
    is_users = isinstance(found, UserFunction) or isinstance(owner, Held)
    is_module = isinstance(owner, Known) and inspect.ismodule(owner.value)
    if is_users or is_module or is_foreign(function) or is_record(function, Closure):
        return function
    return Record(Method, (Record(Method, (Known(call_method), name)), owner))


def call_method(name: str, owner: object, /, *args: object, **kwargs: object) -> object:
    return getattr(owner, name)(*args, **kwargs)


def _spread(function: Any, groups: Sequence[Any], named: Sequence[Any]) -> Any:
    keywords: dict[str, Any] = {}
    for mapping in named:
        keywords = dict(**keywords, **mapping)
    return function(*(item for group in groups for item in group), **keywords)


def spread_call(specializer: Specializer, function: Value, groups: Value, named: Value) -> Value:
    """`function(*groups[0], *groups[1], ..., **named[0], ...)`."""
    cause = "the number of its arguments is only known at run time"
    if not is_replaceable(specializer, function, [groups], {}):
        raise Unsupported(f"this call is not supported: {cause}")
    specializer.is_result_dropped = False
    return whole_call(specializer, Known(_spread), [function, groups, named], {}, cause)


def is_parsed_anyway(specializer: Specializer, target: object, args: Sequence[Value]) -> bool:
    """Whether to compile a function of SciPy's that has no rule, as if it were anyone's."""
    if not isinstance(target, FunctionType) or package_of(target) != "scipy":
        return False
    if specializer.is_in_scipys_source or any(target is x for x in specializer.parsed.own):
        return True
    profile = specializer.facts.profile
    if profile.is_strict or not (specializer.transforms and specializer.node):
        return False
    # One that only computes may be run again by a replay, once it is compiled.
    can_repeat = _only_computes(target) and not any(map(is_code, args))
    return can_repeat and profile.from_source.setdefault(specializer.path[0], False)
