"""Layouts: how the flat values of the IR, the *leaves*, make up a Python object.

There is one class for each kind. `boxing.py` builds the objects. IR text writes a layout as the
tuple `(form, *fields)`, with the `items` spread out at its end.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from anfir.ir.constants import TupleInText, as_in_text


@attrs.frozen(eq=False, repr=False)
class Layout(TupleInText):
    form: ClassVar[str]

    def as_tuple(self) -> tuple[object, ...]:
        parts: list[object] = [self.form]
        for field in attrs.fields(type(self)):
            value = getattr(self, field.name)
            parts += map(as_in_text, value if field.name == "items" else [value])
        return tuple(parts)


# Single values


@attrs.frozen(eq=False, repr=False)
class Constant(Layout):
    form = "constant"
    value: object


@attrs.frozen(eq=False, repr=False)
class Leaf(Layout):
    """The next leaf as it is."""

    form = "leaf"


@attrs.frozen(eq=False, repr=False)
class PythonNumber(Layout):
    form = "python"


@attrs.frozen(eq=False, repr=False)
class View(Layout):
    """An array that does not own its memory."""

    form = "view"


@attrs.frozen(eq=False, repr=False)
class ReadOnly(Layout):
    form = "read_only"
    is_view: bool


@attrs.frozen(eq=False, repr=False)
class Stretched(Layout):
    """An array from `np.broadcast_arrays`: NumPy warns of a write, but allows it."""

    form = "stretched"


@attrs.frozen(eq=False, repr=False)
class ComplexArray(Layout):
    """A complex array, from a real one whose last axis holds the parts. Only in 0.1.0's files."""

    form = "complex_array"
    pairs: Layout


# Containers


@attrs.frozen(eq=False, repr=False)
class Tuple(Layout):
    form = "tuple"
    items: Sequence[Layout]


@attrs.frozen(eq=False, repr=False)
class List(Layout):
    form = "list"
    items: Sequence[Layout]


@attrs.frozen(eq=False, repr=False)
class Dict(Layout):
    """A dict. A key whose item is an empty cell is left out."""

    form = "dict"
    keys: Sequence[Hashable]
    items: Sequence[Layout]


@attrs.frozen(eq=False, repr=False)
class Instance(Layout):
    """An object that is made without `__init__`, and given these attributes."""

    form = "object"
    cls: type
    names: Sequence[str]
    items: Sequence[Layout]


@attrs.frozen(eq=False, repr=False)
class Rows(Layout):
    """A list with one item for each row of the next leaf."""

    form = "rows"
    item: Layout


@attrs.frozen(eq=False, repr=False)
class Cell(Layout):
    """What the only row of the next leaf holds, if it has one."""

    form = "cell"
    item: Layout


@attrs.frozen(eq=False, repr=False)
class Option(TupleInText):
    slots: Sequence[int]  # the union's slots that hold this option's leaves
    layout: Layout

    def as_tuple(self) -> tuple[object, ...]:
        return tuple(self.slots), self.layout.as_tuple()


@attrs.frozen(eq=False, repr=False)
class Union(Layout):
    """A tag that chooses an option, then `width` slots."""

    form = "union"
    width: int
    items: Sequence[Option]


# Identity


@attrs.frozen(eq=False, repr=False)
class Shared(Layout):
    """An object with identity: equal leaves at `position` give the same object."""

    form = "shared"
    position: int
    width: int
    contents: Layout


@attrs.frozen(eq=False, repr=False)
class Outside(Layout):
    """`width` leaves for its contents, then a handle: the caller's own object, or None."""

    form = "outside"
    width: int
    contents: Layout
    handle: Layout
    as_copy: bool


Update: TypeAlias = Literal[
    "same", "list", "extend", "patch", "attributes", "table", "entries", "unfinished"
]


@attrs.frozen(eq=False, repr=False)
class Change(TupleInText):
    """An object's handle, then `width` leaves for its new contents."""

    how: Update
    width: int
    contents: Layout

    def as_tuple(self) -> tuple[object, ...]:
        return self.how, self.width, self.contents.as_tuple()


@attrs.frozen(eq=False, repr=False)
class Changes(Layout):
    """Brings the caller's objects up to date."""

    form = "changes"
    items: Sequence[Change]


# Calls of Python


@attrs.frozen(eq=False, repr=False)
class Call(Layout):
    form = "call"
    function: Callable[..., object]
    items: Sequence[Layout] = ()


@attrs.frozen(eq=False, repr=False)
class Invoke(Layout):
    """Calls `parts`: a function, its arguments and its keywords. `object` allows any result."""

    form = "invoke"
    expected: type
    parts: Layout


@attrs.frozen(eq=False, repr=False)
class Attempt(Layout):
    """Builds `inner`, and gives whether that raised, with the exception or the result."""

    form = "attempt"
    inner: Layout


@attrs.frozen(eq=False, repr=False)
class Journalled(Layout):
    """Builds `inner` through a `Cursor`, the first leaf, which may replay a recorded outcome."""

    form = "journalled"
    inner: Layout


@attrs.frozen(eq=False, repr=False)
class Raised(Layout):
    """What `raise` makes of an object."""

    form = "raised"
    place: tuple[object, ...]  # the fields of a Location
    error: Layout


@attrs.frozen(eq=False, repr=False)
class Then(Layout):
    """Builds `first` for its effects, and gives `second`."""

    form = "then"
    first: Layout
    second: Layout


LEAF, PYTHON_NUMBER = Leaf(), PythonNumber()


def item_of_leaf(position: int) -> Layout:
    return Call(operator.getitem, [LEAF, Constant(position)])


def reads_attempt(layout: Layout) -> bool:
    """Whether it only picks an item of its leaf, as of the outcome of an `Attempt`."""
    match layout:
        case Raised(_, inner):
            return reads_attempt(inner)
        case Call(operator.getitem, [Leaf(), Constant(int())]):
            return True
    return False


def from_tuple(written: Any) -> Layout:
    """The inverse of `as_tuple`. Raises ValueError for what is no layout."""

    def each(items: Sequence[object]) -> list[Layout]:
        return list(map(from_tuple, items))

    match written:
        case Layout():
            return written
        case Constant.form, value:
            return Constant(value)
        case (Leaf.form,):
            return LEAF
        case (PythonNumber.form,):
            return PYTHON_NUMBER
        case (View.form,):
            return View()
        case ReadOnly.form, is_view:
            return ReadOnly(is_view)
        case (Stretched.form,):
            return Stretched()
        case ComplexArray.form, pairs:
            return ComplexArray(from_tuple(pairs))
        case Tuple.form, *items:
            return Tuple(each(items))
        case List.form, *items:
            return List(each(items))
        case Dict.form, keys, *items:
            return Dict(keys, each(items))
        case Instance.form, cls, names, *items:
            return Instance(cls, names, each(items))
        case Rows.form, item:
            return Rows(from_tuple(item))
        case Cell.form, item:
            return Cell(from_tuple(item))
        case Union.form, width, *options:
            return Union(width, [Option(slots, from_tuple(x)) for slots, x in options])
        case Shared.form, position, width, contents:
            return Shared(position, width, from_tuple(contents))
        case Outside.form, width, contents, handle, as_copy:
            return Outside(width, from_tuple(contents), from_tuple(handle), as_copy)
        case Changes.form, *changes:
            return Changes([Change(how, width, from_tuple(x)) for how, width, x in changes])
        case Call.form, function, *items:
            return Call(function, each(items))
        case Invoke.form, expected, parts:
            return Invoke(expected, from_tuple(parts))
        case Attempt.form, inner:
            return Attempt(from_tuple(inner))
        case Journalled.form, inner:
            return Journalled(from_tuple(inner))
        case Raised.form, place, error:
            return Raised(place, from_tuple(error))
        case Then.form, first, second:
            return Then(from_tuple(first), from_tuple(second))
    raise ValueError(f"{written!r:.80} is no layout")
