"""What the calls of one function have shown of Python's results. See Note [Replay]."""

from __future__ import annotations

import enum
import functools
import itertools
import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any

import attrs
import numpy as np

from anfir.errors import CompileError
from anfir.ir.memory_order import has_tied_strides, order_of, repeats_elements

MAX_OPTIONS = 4  # for one result; any further kind stays a Python object
MAX_TUPLE = 32  # a longer tuple stays a Python object
MAX_FIELDS = 200  # that are guessed from one object
_WRITEABLE = 0x400  # asking `flags.writeable` of a stretched array would warn
_NUMBERS = frozenset([bool, int, float, complex])
_NAMED = (type, FunctionType, BuiltinFunctionType, np.ufunc, type(np.sum))


class Miss(CompileError):
    """The program was not compiled for what Python has just done. Its caller starts again."""

    def __init__(self, cause: str = "a call of Python gave a new kind of result") -> None:
        super().__init__(cause)


class Private:
    """Base of the objects that the library keeps in Python. The program never sees one."""

    __slots__ = ()


@attrs.frozen
class Seen:
    """A kind of result."""

    def covers(self, other: Seen) -> bool:
        return self == other


@attrs.frozen
class Scalar(Seen):
    cls: type  # of a number, or `str`

    def covers(self, other: Seen) -> bool:
        return self == other or (self.cls is str and isinstance(other, Text))


@attrs.frozen
class Text(Seen):
    value: str


@attrs.frozen
class Constant(Seen):
    value: object = attrs.field(eq=lambda x: x.str if isinstance(x, np.dtype) else id(x))


@attrs.frozen
class NDArray(Seen):
    dtype: np.dtype[Any]
    order: tuple[int, ...]
    is_regular: bool  # whether `order` says all about how its strides compare
    writeable: bool
    is_fresh: bool  # nothing else refers to its memory, so a copy will do
    is_aligned: bool = True  # a field of a packed structured array is not

    def covers(self, other: Seen) -> bool:
        return (
            isinstance(other, NDArray)
            and (self.dtype, self.writeable) == (other.dtype, other.writeable)
            and (len(self.order), self.is_aligned) == (len(other.order), other.is_aligned)
            and (other.is_fresh or not self.is_fresh)
            and (not self.is_regular or (other.is_regular and self.order == other.order))
        )


@attrs.frozen
class Parts(Seen):
    """A tuple, a range or a slice."""

    cls: type
    items: tuple[Seen, ...]

    def covers(self, other: Seen) -> bool:
        return _has_same_form(self, other) and all(
            mine.covers(theirs) for mine, theirs in zip(self.items, parts_in(other), strict=True)
        )


@attrs.frozen
class Other(Seen):
    """An object with no native form. Without `cls`, any such object, or a tuple of any length."""

    cls: type | None

    def covers(self, other: Seen) -> bool:
        is_object = isinstance(other, Other | Parts) or (
            isinstance(other, Constant) and other.value is not None
        )
        return self == other or (self.cls is None and is_object)


@attrs.frozen
class OneOf(Seen):
    options: tuple[Seen, ...]

    def covers(self, other: Seen) -> bool:
        return any(option.covers(other) for option in self.options)


@attrs.frozen
class Anything(Seen):
    def covers(self, other: Seen) -> bool:
        return True


def parts_in(seen: Seen) -> tuple[Seen, ...]:
    assert isinstance(seen, Parts)
    return seen.items


def part_of(whole: Any, position: int) -> Any:
    if isinstance(whole, tuple):
        return tuple.__getitem__(whole, position)
    return (whole.start, whole.stop, whole.step)[position]


def _has_same_form(a: Seen, b: Seen) -> bool:
    are_parts = isinstance(a, Parts) and isinstance(b, Parts)
    return are_parts and (a.cls, len(a.items)) == (b.cls, len(b.items))  # type: ignore[attr-defined]


def is_native_dtype(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" and dtype.char not in "egG" and dtype.isnative


def _has_fixed_name(found: Any) -> bool:
    """Whether it is the same object in every call, unlike a closure or a bound method."""
    holder: Any = sys.modules.get(getattr(found, "__module__", None) or "numpy")
    for name in getattr(found, "__qualname__", found.__name__).split("."):
        holder = getattr(holder, "__dict__", {}).get(name)
    return holder is found


def describe(found: Any, fresh: Collection[int] = ()) -> Seen:
    """`fresh` has the ids of the arrays that nothing else refers to."""
    cls = type(found)
    if cls in _NUMBERS:
        return Scalar(cls) if cls is not int or -(2**63) <= found < 2**63 else Other(None)
    if cls is str:
        # A number in a string must not be compiled in, or its gradient would be lost unseen.
        return (
            Scalar(str) if any(map(str.isdigit, found[:100])) or len(found) > 100 else Text(found)
        )
    if cls is np.ndarray and is_native_dtype(found.dtype):
        is_regular = not (repeats_elements(found) or has_tied_strides(found))
        dtype, writeable = np.dtype(found.dtype.str), bool(found.flags.num & _WRITEABLE)
        is_fresh = id(found) in fresh
        return NDArray(dtype, order_of(found), is_regular, writeable, is_fresh, found.flags.aligned)
    if issubclass(cls, np.generic) and is_native_dtype(found.dtype):
        return Scalar(cls)
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields") and _has_fixed_name(cls)
    is_tuple = cls is tuple or (is_named_tuple and not getattr(found, "__dict__", None))
    if cls in (range, slice) or (is_tuple and tuple.__len__(found) <= MAX_TUPLE):
        count = tuple.__len__(found) if is_tuple else 3
        return Parts(cls, tuple(describe(part_of(found, k), fresh) for k in range(count)))
    is_unique = found is None or found is ... or found is NotImplemented
    if is_unique or issubclass(cls, (ModuleType, enum.Enum, np.dtype)):
        return Constant(found)
    if issubclass(cls, _NAMED):
        return Constant(found) if _has_fixed_name(found) else Other(None)
    return Other(cls if _has_usual_methods(found) else None)


@functools.lru_cache(1024)
def _has_stored_dict(cls: type) -> bool:
    return any(type(vars(base).get("__dict__")) is GetSetDescriptorType for base in cls.__mro__)


@functools.lru_cache(1024)
def _method_names(cls: type) -> frozenset[str]:
    members = (pair for base in cls.__mro__ for pair in vars(base).items())
    return frozenset(k for k, x in members if isinstance(x, FunctionType | MethodDescriptorType))


def _stored_attributes(found: object) -> Mapping[str, Any]:
    """Without running any code of its class."""
    cls: Any = type(found)
    return object.__getattribute__(found, "__dict__") if _has_stored_dict(cls) else {}


def _has_usual_methods(found: object) -> bool:
    """Whether its class says what its methods are, and is the same class in the next call."""
    cls: Any = type(found)
    if issubclass(cls, tuple):  # pandas makes a class for each `itertuples`
        return False
    return _method_names(cls).isdisjoint(_stored_attributes(found))


def _merged(a: Seen, b: Seen) -> Seen | None:
    """One kind for both, if that loses little."""
    if a.covers(b) or b.covers(a):
        return a if a.covers(b) else b
    if isinstance(a, Text) and isinstance(b, Text):
        return Scalar(str)
    if isinstance(a, Parts) and isinstance(b, Parts):
        is_same = _has_same_form(a, b)
        return Parts(a.cls, tuple(map(widened, a.items, b.items))) if is_same else Other(None)
    if isinstance(a, NDArray) and isinstance(b, NDArray) and len(a.order) == len(b.order):
        is_regular = a.is_regular and b.is_regular and a.order == b.order
        both = attrs.evolve(a, is_regular=is_regular, is_fresh=a.is_fresh and b.is_fresh)
        return both if both.covers(b) else None
    return Other(None) if isinstance(a, Other) and isinstance(b, Other) else None


def widened(old: Seen, new: Seen) -> Seen:
    options = list(old.options) if isinstance(old, OneOf) else [old]
    for position, option in enumerate(options):
        if (both := _merged(option, new)) is not None:
            options[position] = both
            break
    else:
        options.append(new if len(options) < MAX_OPTIONS else Anything())
    return options[0] if len(options) == 1 else OneOf(tuple(options))


def _itself(function: Any) -> Any:
    return function


class Profile:
    """It only grows, so what one program did through Python, the next one does so too."""

    def __init__(self, is_strict: bool = False, compile: Callable[[Any], Any] = _itself) -> None:
        self.is_strict = is_strict  # whether what would run in Python is refused
        self.compile = compile  # for the functions that solvers call
        self.callbacks: dict[object, Any] = {}  # those functions' programs, by their code
        self.version = 0
        self.results: dict[Hashable, Seen] = {}  # by site
        # First guesses, each of which may save a miss: by class and name for attributes and
        # entries, and by a site's `kind` for what other callers of a function have been given.
        self.guesses: dict[Hashable, Seen] = {}
        self.constants: dict[Hashable, object] = {}  # ints and bools that are compiled in
        self.live: set[Hashable] = set()  # inputs, and the places that make containers
        self.exposed: set[Hashable] = set()  # inputs
        self.reached: set[Hashable] = set()  # refusals in branches that have been taken
        self.writing: set[Hashable] = set()  # sites that have written to arrays
        self.watches_all = False  # whether each site is watched as if it had
        # The calls of SciPy's functions that have no rule: whether to compile their Python.
        self.from_source: dict[Hashable, bool] = {}
        self.lost = ""  # the refusal that first made one of them worth compiling
        self.has_long_tapes = False  # whether one has passed the budget
        self.warned: set[Hashable] = set()

    def add(self, facts: set[Hashable], fact: Hashable) -> None:
        self.version += fact not in facts
        facts.add(fact)

    def note_result(self, site: Hashable, kind: Hashable, seen: Seen) -> None:
        old = self.results.get(site)
        self.results[site] = self.guesses[kind] = new = seen if old is None else widened(old, seen)
        self.version += new != old

    def note_fields(self, owner: object) -> None:
        """Guess from a dict or an object what reading it will give."""
        cls: Any = type(owner)
        fields: Any = owner if type(owner) is dict else _stored_attributes(owner)
        for name, found in list(itertools.islice(fields.items(), MAX_FIELDS)):
            if type(name) is str and (cls, name) not in self.guesses:
                self.guesses[cls, name] = describe(found)
