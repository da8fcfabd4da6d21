"""The tables that give Python and NumPy callables their compiled meaning.

A registration may bring `samples`: expressions that call the function as `f`, such as
`f(matrix, axis=0)`. tests/library/samples.py defines the inputs that they name, and makes up
plain calls for a function without any. The tests check them, and a benchmark times them.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, TypeVar

import attrs
import numpy as np

from anfir import loading
from anfir.errors import Unsupported
from anfir.ir.library_calls import NAME_SOURCES
from anfir.library.abstract.control import split
from anfir.library.abstract.values import Record, Union, Value

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)
_WRAPPING_ITERATORS = (zip, enumerate, reversed, np.flatiter)


@attrs.frozen
class Rule:
    """Builds the nodes of one call. It runs at compile time, on values."""

    build: Callable[..., Value]
    takes_unions: bool

    def __call__(self, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        check_arguments(self.build, name, args, kwargs)
        if self.takes_unions:
            return self.build(*args, **kwargs)
        keys = list(kwargs)

        def build(values: Sequence[Value]) -> Value:
            named = dict(zip(keys, values[len(args) :], strict=True))
            return self.build(*values[: len(args)], **named)

        return without_unions([*args, *kwargs.values()], build)


RULES: dict[object, Rule] = {}
DEFINITIONS: dict[object, FunctionType] = {}
METHODS: dict[tuple[type, str], object] = {}
PROPERTIES: dict[tuple[type, str], object] = {}
LIBRARY_CLASSES: dict[Any, Any] = {}  # maps each to the Python class that it stands for
STAND_INS: dict[tuple[str, str], object] = {}  # by module and name, so that SciPy is not imported
ONLY_UNDER_DERIVATIVES: set[object] = set()  # code that leaves other calls to Python
SAMPLES: dict[object, Sequence[str]] = {}
NAME_SOURCES.append(lambda: (getattr(function, "__name__", "") for function in SAMPLES))
NAME_SOURCES.append(lambda: (name for _, name in STAND_INS))


def stand_in(function: Any) -> Any:
    """What is compiled for a function of an optional package. Any other stands for itself."""
    if "scipy" in sys.modules:  # reading `scipy.optimize` may just have imported it
        loading.load_scipy_rules()
    name = getattr(function, "__name__", None)
    if inspect.ismethod(function):
        return method_stand_in(function.__self__, function.__name__) or function
    for module in {module for module, _ in STAND_INS} & sys.modules.keys():
        if (module, name) in STAND_INS and getattr(sys.modules[module], str(name)) is function:
            return STAND_INS[module, str(name)]
    return function


def method_stand_in(owner: object, name: str) -> object | None:
    """What is compiled for a method of an optional package's object, as in `norm.pdf`."""
    for (module, path), found in STAND_INS.items():
        holder, _, method = path.rpartition(".")
        is_loaded = holder and method == name and module in sys.modules
        if is_loaded and getattr(sys.modules[module], holder) is owner:
            return found
    return None


def _introduce(callables: Sequence[object], samples: Sequence[str]) -> None:
    for function in callables:
        assert function not in RULES and function not in DEFINITIONS, f"{function} has two meanings"
        SAMPLES[function] = samples


def rule(
    *callables: object, takes_unions: bool = False, samples: Sequence[str] = ()
) -> Callable[[F], F]:
    """Register a rule. Unless it takes unions, it runs once for each option of an argument."""

    def register(build: F) -> F:
        _introduce(callables, samples)
        RULES.update(dict.fromkeys(callables, Rule(build, takes_unions)))
        return build

    return register


def definition(*callables: object, samples: Sequence[str] = ()) -> Callable[[F], F]:
    """Register Python code that anfir compiles in place of these callables."""

    def register(function: F) -> F:
        assert isinstance(function, FunctionType)
        _introduce([*callables, function], samples)
        DEFINITIONS.update(dict.fromkeys([*callables, function], function))
        return function

    return register


def library_class(stands_for: type) -> Callable[[C], C]:
    """Register a class whose methods anfir compiles. Its `rebuild` makes the real object.

    Its `other_attribute(self, name)`, if it has one, does the work of `__getattr__`.
    """

    def register(cls: C) -> C:
        LIBRARY_CLASSES[cls] = stands_for
        DEFINITIONS.update((f, f) for f in vars(cls).values() if isinstance(f, FunctionType))
        return cls

    return register


@functools.lru_cache(4096)
def _misfit(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> str:
    try:
        inspect.signature(function).bind(*[None] * count, **dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    return ""


def check_arguments(
    function: Callable[..., Any], name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> None:
    """An argument that we do not implement is refused, never ignored."""
    if cause := _misfit(function, len(args), tuple(kwargs)):
        raise Unsupported(f"this call of `{name}` is not supported: {cause}")


def without_unions(values: Sequence[Value], use: Callable[[Sequence[Value]], Value]) -> Value:
    """Compile `use` once for each combination of the options of the unions in `values`.

    Unions inside iterators are split too, because an iterator cannot be an option of a union.
    """

    def rebuilt(position: int, one: Value) -> Value:
        return without_unions([*values[:position], one, *values[position + 1 :]], use)

    for position, value in enumerate(values):
        if _holds_union(value, _WRAPPING_ITERATORS):
            return _split_first(value, _WRAPPING_ITERATORS, functools.partial(rebuilt, position))
    return use(values)


def without_inner_unions(value: Value, use: Callable[[Value], Value]) -> Value:
    """Like `without_unions`, but it also looks inside records, such as the slices of an index."""
    if not _holds_union(value, (object,)):
        return use(value)
    return _split_first(value, (object,), lambda one: without_inner_unions(one, use))


def _holds_union(value: Value, forms: tuple[type, ...]) -> bool:
    if isinstance(value, Record):
        return issubclass(value.form, forms) and any(_holds_union(x, forms) for x in value.items)
    return type(value) is Union


def _split_first(value: Value, forms: tuple[type, ...], use: Callable[[Value], Value]) -> Value:
    if isinstance(value, Union):
        return split(value, use)
    assert isinstance(value, Record)
    position = next(k for k, item in enumerate(value.items) if _holds_union(item, forms))

    def rebuilt(item: Value) -> Value:
        items = (*value.items[:position], item, *value.items[position + 1 :])
        return use(attrs.evolve(value, items=items, home=None))

    return _split_first(value.items[position], forms, rebuilt)
