"""Frozen dataclasses as keys. This is apart from `keys.py`, which objects are built on."""

import dataclasses

from anfir.library.abstract.registry import rule
from anfir.library.abstract.values import NONE, Record, Value
from anfir.library.python import keys, objects
from anfir.library.python.classes import guarded_defining_class


@rule(keys.fields_as_tuple)
def _fields_as_tuple(key: Record) -> Value:
    if objects.class_of(key) is None or not objects.is_frozen(key.form):
        return NONE
    owner, comparing = (guarded_defining_class(key.form, x) for x in ("__hash__", "__eq__"))
    if owner is not comparing or not dataclasses.is_dataclass(owner):
        return NONE
    is_plain = all(field.hash is None for field in dataclasses.fields(owner))
    if not is_plain or objects.compared_fields(key, "__hash__") is None:
        return NONE
    return objects.compared_fields(key, "__eq__") or NONE
