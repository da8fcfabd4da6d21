"""What the specialiser knows of a Python value: a structure whose leaves are typed nodes.

The *kind* of a value is the same structure with each leaf replaced by its type.
"""

from __future__ import annotations

import enum
import inspect
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias, TypeVar

import attrs
import numpy as np

from anfir.errors import Unsupported
from anfir.ir import FuncGraph, Node, ValueNode
from anfir.ir.types import DType, Numeric, Type
from anfir.ops import constant

MAX_PARTS = 1_000_000
T = TypeVar("T")
Leaf: TypeAlias = Node | Type | None  # a node; in a kind, its type, or None for a `Heap`


class Value:
    __slots__ = ()
    parts = 1  # this value and all inside it, counting a shared part each time


@attrs.frozen
class Absent(Value):
    """No value: the code that would produce it does not run, or nothing reads it."""


def _identity(value: object) -> Hashable:
    if type(value) is float:
        return value.hex()
    if type(value) is complex:
        return value.real.hex(), value.imag.hex()
    if type(value) in (int, str, bytes) or inspect.isbuiltin(value):  # methods are made anew
        return type(value), value
    return id(value)


@attrs.frozen
class Known(Value):
    """An immutable object, or one whose identity is all that matters, fixed at compile time."""

    value: object = attrs.field(eq=_identity)

    def as_a(self, cls: type[T]) -> T:
        assert isinstance(self.value, cls), f"{self.value!r} is no {cls.__name__}"
        return self.value

    @property
    def real(self) -> float:
        """The value, which must be a bool, int or float."""
        assert isinstance(self.value, int | float), f"{self.value!r} is no real number"
        return self.value


def node_in(leaf: Leaf) -> Node:
    assert isinstance(leaf, Node), "a kind has no nodes"
    return leaf


def type_in(leaf: Leaf) -> Type:
    assert isinstance(leaf, Type), "only a kind has types for leaves"
    return leaf


@attrs.frozen
class Dynamic(Value):
    leaf: Leaf

    @property
    def node(self) -> Node:
        return node_in(self.leaf)

    @property
    def type(self) -> Numeric:
        type_ = self.leaf.type if isinstance(self.leaf, Node) else self.leaf
        assert isinstance(type_, Numeric), f"{self} is no number or array"
        return type_

    @property
    def dtype(self) -> DType:
        return self.type.dtype


@attrs.frozen
class Number(Dynamic):
    """A Python number or a NumPy scalar. They differ in promotion and in errors."""

    python: bool
    source: Hashable = None  # the input that it was read from, which can be made a constant


class Certainty(enum.IntEnum):
    """How much an array's `order` says of its strides. See Note [Memory order]."""

    KNOWN = 0
    MAY_REPEAT = 1  # `order` holds among the axes that are not broadcast
    LIKELY = 2  # `order` is a guess, and the strides are known only at run time


@attrs.frozen
class Array(Dynamic):
    order: tuple[int, ...]  # the axes, from the longest stride to the shortest
    writeable: bool | None = True  # None: NumPy lets a write through with a warning; we refuse
    is_view: bool = False  # a distinct object from its base, even if it covers all of it
    certainty: Certainty = Certainty.KNOWN
    is_temporary: bool = False  # an operand that nothing else refers to, which NumPy may overwrite

    def viewed(self, ref: Node, order: tuple[int, ...], is_view: bool = True) -> Array:
        """A view of this array's memory. `ref` is its node, and `order` its axis order."""
        certainty = self.certainty if len(order) > 1 else min(self.certainty, Certainty.MAY_REPEAT)
        return Array(ref, order, self.writeable, is_view, certainty)

    @property
    def ndim(self) -> int:
        return len(self.order)


@attrs.frozen
class Opaque(Dynamic):
    """A Python object that compiled code only holds, and hands to Python."""

    kind: type


@attrs.frozen
class Held(Opaque):
    """An object on which every operation is Python's. See Note [Fallback]."""

    kind: type = object  # so that no rule takes it for a list, a dict or an array of its own
    cls: type | None = None  # its exact class, if that is known
    is_guess: bool = False  # no run has shown yet what it is


@attrs.frozen
class Heap(Dynamic):
    """A container stored at run time, as `Rows`. All from one site hold items of one kind."""

    site: Hashable


@attrs.frozen
class Growing(Heap):
    """A list whose length or items change at run time."""


@attrs.frozen
class Cell(Heap):
    """A variable, attribute or dict entry that changes: at most one row."""

    may_be_empty: bool


ABSENT, NONE, TRUE, FALSE = Absent(), Known(None), Known(True), Known(False)


def with_types(keys: object) -> Hashable:
    """Tells apart the keys `1`, `1.0` and `True`, which are equal."""
    if isinstance(keys, tuple):
        return type(keys), *(key if type(key) is str else with_types(key) for key in keys)
    return type(keys), _identity(keys) if type(keys) in (float, complex) else keys  # type: ignore[return-value]


def _count_parts(record: Record, _: object, items: tuple[Value, ...]) -> None:
    record.parts = 1 + sum(item.parts for item in items)
    if record.parts > MAX_PARTS:
        raise Unsupported(
            f"this tuple, list or object has more than {MAX_PARTS:,} parts",
            "keep the numbers in an array",
        )


@attrs.define(unsafe_hash=True)
class Record(Value):
    """A fixed number of parts: a tuple, a list or dict of fixed shape, an object, a closure.

    form: the Python type, or for what has none of its own, a class that stands for it.
    detail: what else tells two records apart: a tuple of the parts' keys, or an object of a
        class that goes with the form, such as a closure's `Body`.
    sites: where a container may have been made.
    handle: the caller's own object, if it came from outside.
    home: while it is a draft, the graph that may still edit it in place.
    maker: the node of the user's code that first gave it, or the input that it was read from.
    """

    form: type
    items: tuple[Value, ...] = attrs.field(validator=_count_parts)
    detail: Hashable = attrs.field(default=None, eq=with_types)
    sites: frozenset[Hashable] = frozenset()
    handle: Value = NONE
    home: FuncGraph | None = attrs.field(default=None, eq=False)
    maker: object = attrs.field(default=None, eq=False)
    parts: int = attrs.field(init=False, eq=False, repr=False)

    def detail_as(self, cls: type[T]) -> T:
        assert isinstance(self.detail, cls), f"a {self.form.__name__} has no {cls.__name__}"
        return self.detail

    @property
    def keys(self) -> tuple[Hashable, ...]:
        return self.detail_as(tuple)

    @property
    def by_name(self) -> dict[str, Value]:
        """The parts of an object, or of a dict whose keys are all strings."""
        return dict(zip(self.detail_as(tuple), self.items, strict=True))


@attrs.frozen
class Union(Dynamic):
    """A tagged union of kinds. `leaf` is the tag, and the options share `slots` where they can."""

    slots: tuple[Leaf, ...]
    options: tuple[Value, ...]


@attrs.frozen
class Body:
    """The code of a closure or a generator."""

    graph: FuncGraph
    is_user: bool  # as against the library's
    wrapped: int | None = None  # the item whose name and attributes `wraps` has given it


class Closure:
    """The `Record.form` of a nested function. The items are its captures, then its defaults."""


class Method:
    """The `Record.form` of a bound method. The items are the function, then its receiver."""


class Foreign:
    """Base of the forms of another library's objects, whose operators we do not know."""


class Generator:
    """The `Record.form` of an unstarted generator. The items are its captures, then arguments."""


PYTHON_NUMBERS: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


def checked_dtype(dtype: DType) -> DType:
    if dtype.kind not in "biufc" or dtype.char in "egG" or not dtype.isnative:
        raise Unsupported(f"the dtype {dtype} is not supported")
    return np.dtype(dtype.str)


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def lift(value: object) -> Value:
    """The value of a constant."""
    if isinstance(value, Value):
        return value
    if isinstance(value, tuple) and (type(value) is tuple or is_named_tuple(type(value))):
        return Record(type(value), tuple(map(lift, tuple.__iter__(value))))
    if isinstance(value, np.generic):
        checked_dtype(value.dtype)
        return Number(constant(value), python=False)
    return Known(value)


def tuple_of(items: Iterable[Value]) -> Record:
    return Record(tuple, tuple(items))


def dict_of(named: Mapping[str, Value]) -> Record:
    """An immutable dict record, such as the keywords of a call."""
    return Record(dict, tuple(named.values()), tuple(named))


def python_number(node: Node) -> Value:
    return Known(node.value) if isinstance(node, ValueNode) else Number(node, python=True)


def python_type(value: Value) -> type:
    """What `type()` gives."""
    if isinstance(value, Known):
        return type(value.value)
    if isinstance(value, Number):
        return PYTHON_NUMBERS[value.dtype.kind] if value.python else value.dtype.type
    if isinstance(value, Record | Opaque):
        return value.form if isinstance(value, Record) else value.kind
    return np.ndarray if isinstance(value, Array) else list


def is_python_number(value: Value) -> bool:
    if isinstance(value, Known):
        return type(value.value) in (bool, int, float, complex)
    return isinstance(value, Number) and value.python


def is_numeric(value: Value) -> bool:
    return isinstance(value, Number | Array) or is_python_number(value)


def is_complex_value(value: Value) -> bool:
    if isinstance(value, Known):
        return type(value.value) is complex
    return isinstance(value, Number | Array) and value.dtype.kind == "c"


def is_record(value: Value, *forms: type) -> bool:
    return isinstance(value, Record) and issubclass(value.form, forms)


def is_foreign(value: Value) -> bool:
    """Whether it is an object of the program's that only Python can look into."""
    if not isinstance(value, Opaque) or value.kind in (str, np.str_, dict, BaseException):
        return False
    return not value.kind.__module__.startswith("anfir.")


def is_list(value: Value) -> bool:
    return isinstance(value, Growing) or is_record(value, list)


def a_or_an(name: str) -> str:
    return f"{'an' if name[0].lower() in 'aeio' else 'a'} {name}"


def describe(value: Value) -> str:
    """A name for the value's type, for messages."""
    if isinstance(value, Array):
        return f"{value.dtype}[{', '.join(':' * value.ndim)}]"
    if isinstance(value, Union):
        return " | ".join(map(describe, value.options))
    if isinstance(value, Held) and value.cls is not None:
        return value.cls.__name__
    return "nothing" if value is ABSENT else python_type(value).__name__
