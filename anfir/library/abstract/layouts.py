"""How a value is handed to Python: the layout from which its leaves are put together."""

from collections.abc import Callable

import attrs

from anfir.errors import Unsupported
from anfir.library.abstract.kinds import slot_positions
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Array,
    Cell,
    Dynamic,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
)
from anfir.ops import layouts
from anfir.ops.layouts import Layout


class Internal:
    """Base of the compiler's own stand-ins, which have no Python object to give back."""


@attrs.frozen(eq=False)
class Unusable(Internal):
    """An attribute that compiled code cannot represent. Only reading it is refused."""

    refusal: Unsupported


@attrs.frozen
class Made:
    """The form, and the detail, of an object that a function makes from a record's items."""

    make: Callable[..., object]
    as_copy: bool


def layout_of(value: Value, as_copy: bool = False) -> Layout:
    """A value's layout. The caller's objects return as themselves, or with `as_copy` as copies."""
    if isinstance(value, Known) and not isinstance(value.value, Internal):
        return layouts.Constant(value.value)
    if isinstance(value, Growing | Cell):
        item = layout_of(current.stage.facts.item_kind(value.site), as_copy)
        return layouts.Cell(item) if isinstance(value, Cell) else layouts.Rows(item)
    if isinstance(value, Union):
        options = (layout_of(option, as_copy) for option in value.options)
        pairs = zip(slot_positions(value), options, strict=True)
        return layouts.Union(len(value.slots), [layouts.Option(*pair) for pair in pairs])
    if isinstance(value, Array) and not value.writeable:
        return layouts.Stretched() if value.writeable is None else layouts.ReadOnly(value.is_view)
    if isinstance(value, Array) and value.is_view:
        return layouts.View()
    if isinstance(value, Number) and value.python:
        return layouts.PYTHON_NUMBER
    if isinstance(value, Dynamic):
        return layouts.LEAF
    if value is ABSENT:
        return layouts.Constant(None)
    if isinstance(value, Record):
        return _record_layout(value, as_copy)
    raise _refusal(value)


def _refusal(value: Value) -> Unsupported:
    if isinstance(value, Known) and isinstance(value.value, Unusable):
        return value.value.refusal
    return Unsupported("handing a function or an iterator back to Python is not supported")


def width(value: Value) -> int:
    """The number of leaves in a value or a kind."""
    if isinstance(value, Record):
        return sum(map(width, (*value.items, value.handle)))
    return 1 + len(value.slots) if isinstance(value, Union) else int(isinstance(value, Dynamic))


def _record_layout(record: Record, as_copy: bool) -> Layout:
    if isinstance(made := record.detail, Made):
        return layouts.Call(made.make, [layout_of(item, made.as_copy) for item in record.items])
    if record.handle == NONE:
        return contents_layout(record, as_copy)
    is_outside = not isinstance(record.handle, Union)
    changes = any(isinstance(item, Cell | Growing) for item in record.items) or record.form in (
        list,
        dict,
    )
    copied = as_copy and (changes or _holds_changes(record))
    contents = (
        contents_layout(record, as_copy) if copied or not is_outside else layouts.Constant(None)
    )
    return layouts.Outside(
        sum(map(width, record.items)), contents, layout_of(record.handle), copied
    )


def _holds_changes(value: Value) -> bool:
    parts = (
        value.items
        if isinstance(value, Record)
        else value.options
        if isinstance(value, Union)
        else ()
    )
    return isinstance(value, Cell | Growing) or any(map(_holds_changes, parts))


def contents_layout(record: Record, as_copy: bool = False) -> Layout:
    form, parts = record.form, [layout_of(item, as_copy) for item in record.items]
    if form in (tuple, list):
        return layouts.Tuple(parts) if form is tuple else layouts.List(parts)
    if issubclass(form, BaseException | range | slice | tuple):
        return layouts.Call(form, parts)
    if form is dict:
        layout: Layout = layouts.Dict(record.keys, parts)
    elif hasattr(form, "rebuild") and form in LIBRARY_CLASSES:
        layout = layouts.Call(form.rebuild, parts)
    elif record.sites and isinstance(record.detail, tuple) and form not in LIBRARY_CLASSES:
        layout = layouts.Instance(form, tuple(record.by_name), parts)
    else:
        raise _refusal(record)
    # A mutable object is identified by its first cell, or by rows that only it holds.
    own = Cell | Growing if form in LIBRARY_CLASSES else Cell
    first = next((k for k, item in enumerate(record.items) if isinstance(item, own)), None)
    if first is None:
        return layout
    widths = list(map(width, record.items))
    return layouts.Shared(sum(widths[:first]), sum(widths), layout)
