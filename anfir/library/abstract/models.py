"""Native models of a library's objects, such as splines and rotations.

Note [Models]
-------------
    forcing = CubicSpline(times, levels)      made outside, or inside from differentiated values
    def slope(t, y): return forcing(t) - y

A *model* is an immutable library class whose fields are the real object's arrays and settings.
An instance comes about in one of three ways:

- The definition of the real constructor makes it. `rebuild` gives the real object if Python
  wants one.
- An input is read field by field, under guards. Python is handed the caller's own object, which
  is watched like any container of the caller's.
- Under a derivative, a held object that meets a run-time float is unpacked for that operation.

What a model lacks is refused, and so runs in Python on the real object. That includes each change
to it. Under a transform Python only gets a copy, so there a change is refused.
"""

import functools
import sys
from abc import ABCMeta
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, ClassVar, TypeVar

from anfir import loading
from anfir.library.abstract.registry import DEFINITIONS, definition, library_class

M = TypeVar("M", bound=type["Model"])
F = TypeVar("F", bound=Callable[..., Any])
Path = tuple[str, ...]

_MODELS: dict[type, type["Model"]] = {}
CONVERTERS: set[object] = set()  # the callables that only take `np.asarray` of a Series


class Model:
    """Compiled code makes an instance from its fields, in order.

    FIELDS says where the real object stores each: alternatives for different releases, separated
    by `|`. An empty alternative lets the field be None.
    """

    FIELDS: ClassVar[Mapping[str, str]]
    UNUSED_METHODS: ClassVar[tuple[str, ...]] = ()  # those that an instance may replace
    CHANGING_METHODS: ClassVar[tuple[str, ...]] = ()  # those that change the real object

    def __init__(self, *fields: Any) -> None:
        raise NotImplementedError("only compiled code makes a model")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


def model(real: type) -> Callable[[M], M]:
    """Register the model of exactly this class, with the methods and properties it inherits."""

    def register(cls: M) -> M:
        _MODELS[real] = library_class(real)(cls)
        for base in cls.__mro__[: cls.__mro__.index(Model)]:
            for member in vars(base).values():
                function = member.fget if isinstance(member, property) else member
                if isinstance(function, FunctionType) and function not in DEFINITIONS:
                    definition()(function)
        return cls

    return register


def converter(real: object) -> Callable[[F], F]:
    """Register the definition of a callable that starts by making arrays of its arguments."""
    CONVERTERS.add(real)
    return definition(real)


def model_of_class(cls: type | None) -> type[Model] | None:
    if "scipy" in sys.modules:
        loading.load_scipy_rules()
    return _MODELS.get(cls) if cls is not None and type(cls) in (type, ABCMeta) else None


def follow(found: Any, path: Path) -> Any:
    return functools.reduce(getattr, path, found)


def _leads_somewhere(found: Any, path: Path) -> bool:
    try:
        follow(found, path)
    except AttributeError:
        return False
    return True


def paths_in(found: Any) -> dict[str, Path] | None:
    """Where a real object has each field of its model. None if the model does not fit it."""
    cls = model_of_class(type(found))
    own = set(getattr(found, "__dict__", ())).difference(cls.UNUSED_METHODS) if cls else ()
    if cls is None or any(callable(getattr(type(found), name, None)) for name in own):
        return None
    paths = {}
    for name, alternatives in cls.FIELDS.items():
        options = (tuple(filter(None, x.strip().split("."))) for x in alternatives.split("|"))
        if (path := next((x for x in options if _leads_somewhere(found, x)), None)) is None:
            return None
        paths[name] = path
    return paths
