"""Recognises Series and masked arrays, and unpacks them. See Note [Emulated objects]."""

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from anfir.library.abstract.registry import (
    LIBRARY_CLASSES,
    definition,
    library_class,
    without_inner_unions,
)
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import (
    NONE,
    Growing,
    Held,
    Known,
    Record,
    Value,
    is_record,
    tuple_of,
)
from anfir.passes.specialize.fallback.emulated import labels, masked, series
from anfir.passes.specialize.fallback.handing import within
from anfir.passes.specialize.fallback.live import Emulated

DECLINED = Known(NotImplemented)
_FIRST_PANDAS = 3  # before it, a Series shares writes with the arrays and selections made of it


def _pandas() -> Any:
    found = sys.modules.get("pandas")
    major = str(getattr(found, "__version__", "")).partition(".")[0]
    return found if major.isdigit() and int(major) >= _FIRST_PANDAS else None


def is_frame(value: Value) -> bool:
    """A DataFrame is unpacked only where it counts as a matrix."""
    return isinstance(value, Held) and value.cls is getattr(_pandas(), "DataFrame", NotImplemented)


def models_of(value: Value) -> ModuleType | None:
    """The module that models a value, whether that is emulated or still held."""
    if is_record(value, Emulated):
        return masked if is_record(value, masked.Masked) else series
    if not isinstance(value, Held) or value.cls is None:
        return None
    if value.cls is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None):
        return masked
    return series if value.cls is getattr(_pandas(), "Series", None) or is_frame(value) else None


def registered(models: ModuleType) -> ModuleType:
    """The real classes exist only once the program has imported their package."""
    if models is masked:
        library_class(sys.modules["numpy.ma"].MaskedArray)(masked.Masked)
    elif series.Column not in LIBRARY_CLASSES:
        empty = _pandas().Series(dtype=float)
        library_class(type(empty.iloc))(series.ByPosition)
        library_class(type(empty.loc))(series.ByLabel)
        library_class(type(empty))(series.Column)
    return models


def with_unpacked(
    values: Sequence[Value], use: Callable[[Sequence[Value]], Value], label: str = ""
) -> Value:
    """`use` of the values, with those that are held emulated, in lists and tuples too."""

    def onwards(done: Sequence[Value]) -> Value:
        if len(done) == len(values):
            return use(done)
        value, place = values[len(done)], f"{label} {len(done)}"
        if isinstance(value, Record) and _is_sequence_of_modelled(value):
            return with_unpacked(
                value.items, lambda items: onwards([*done, tuple_of(items)]), place
            )
        if not (isinstance(value, Held) and (models := models_of(value))):
            return onwards([*done, value])
        registered(models)
        unpack, make = (
            (masked.unpack, masked.from_parts)
            if models is masked
            else (labels.unpack, series.Column)
        )

        def made(parts: Any) -> Value:
            return DECLINED if parts == NONE else onwards([*done, call(make, *parts.items)])

        return without_inner_unions(current.stage.ask_python(unpack, [value], place), made)

    return onwards([])


def _is_sequence_of_modelled(value: Record) -> bool:
    return value.form in (tuple, list) and any(map(models_of, within(value)))


@definition()
def _each(function: Any, items: Any) -> list[Any]:
    return [function(item) for item in items]


def as_arrays(value: Value, models: ModuleType) -> Value:
    """What NumPy makes of an unpacked value where it ignores labels and masks."""
    if isinstance(value, Record) and _is_sequence_of_modelled(value):
        return tuple_of(as_arrays(item, models) for item in value.items)
    if isinstance(value, Growing) and any(map(models_of, within(value))):
        return call(_each, models.as_array, value)
    return call(models.as_array, value) if is_record(value, Emulated) else value
