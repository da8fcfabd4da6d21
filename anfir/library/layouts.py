"""How a value is handed to Python: the layout from which its leaves are put together."""

from anfir.errors import Unsupported
from anfir.library.kinds import slot_positions
from anfir.library.staging import current
from anfir.library.values import (
    ABSENT,
    Array,
    Formatted,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
)
from anfir.ops.boxing import Layout

_CONVERSIONS = {"r": repr, "s": str, "a": ascii}
_FORMS = {tuple: "tuple", list: "list", str: "text"}


class Opaque:
    """Base of the compiler's own stand-ins, which have no Python object to give back."""


def layout_of(value: Value) -> Layout:
    if isinstance(value, Known) and not isinstance(value.value, Opaque):
        return "constant", value.value
    if isinstance(value, Number | Array):
        return ("python" if isinstance(value, Number) and value.python else "numpy",)
    if isinstance(value, Growing):
        return "rows", layout_of(current.stage.facts.item_kind(value.site))
    if isinstance(value, Union):
        options = zip(map(tuple, slot_positions(value)), map(layout_of, value.options), strict=True)
        return "union", len(value.slots), *options
    if value is ABSENT:
        return "constant", None
    if isinstance(value, Record) and (layout := _record_layout(value)):
        return layout
    raise Unsupported("returning or printing a function or an iterator is not supported")


def _record_layout(record: Record) -> Layout | None:
    parts = map(layout_of, record.items)
    if record.form in _FORMS:
        return _FORMS[record.form], *parts
    if record.form is dict:
        return "dict", record.detail, *parts
    if record.form is Formatted:
        shown, specification = parts
        shown = ("call", _CONVERSIONS[record.detail], shown) if record.detail else shown
        return "call", format, shown, specification
    if issubclass(record.form, BaseException | range | slice):
        return "call", record.form, *parts
    return None
