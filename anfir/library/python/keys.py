"""The hash of a key, and whether two keys are one.

Real numbers, strings, constants, and tuples and frozen dataclasses of them are handled natively.
Python is asked about any other key. Both give Python's hash, so `Fraction(1)` finds `1.0`.
"""

import functools
import numbers
import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import example
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.staging import call, refuse_unless
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    TRUE,
    Known,
    Number,
    Record,
    Value,
    is_record,
    lift,
    python_number,
    python_type,
)
from anfir.library.python import text
from anfir.library.python.classes import guarded_defining_class
from anfir.library.python.comparisons import holds_nan, may_hold_nan, nan_refusal
from anfir.ops import hashing

MAX_COMPARED = 32  # constant keys that are tried one by one


def _without_nan(key: Any) -> Any:
    """Python hashes a NaN by its address. Here each counts as 0, so that comparing them refuses."""
    if not holds_nan(key):
        return key
    return tuple(map(_without_nan, key)) if isinstance(key, tuple) else 0


def hash_in_python(key: Any) -> int:
    found = hash(key)  # which raises for a key that has none
    return hash(_without_nan(key)) if holds_nan(key) else found


def compare_in_python(held: Any, wanted: Any) -> bool:
    if holds_nan(wanted) and holds_nan(held):
        raise nan_refusal()
    return held is wanted or bool(held == wanted)


def is_plain_tuple(key: Value) -> bool:
    """Whether it is a tuple that hashes and compares as `tuple` does."""
    return is_record(key, tuple) and all(
        guarded_defining_class(python_type(key), name) is tuple for name in ("__hash__", "__eq__")
    )


def fields_as_tuple(key: object) -> tuple[Any, ...] | None:
    """Of a frozen dataclass that hashes and compares as this tuple does. It has a rule."""


def _parts(key: Record) -> Sequence[Value]:
    whole = key if is_record(key, tuple) else call(fields_as_tuple, key)
    assert isinstance(whole, Record)
    return whole.items


def _family(key: Value) -> type | None:
    """Keys of different families are unequal. A key of none may equal anything."""
    if isinstance(key, Number):
        return None if key.dtype.kind == "c" else numbers.Real
    if isinstance(key, Known) and type(key.value) in (bool, int, float):
        return numbers.Real if type(key.value) is float or abs(key.real) < 2**63 else None
    if key == NONE or python_type(key) is str:
        return python_type(key)
    if is_record(key, tuple):
        return tuple if is_plain_tuple(key) else None
    return key.form if isinstance(key, Record) and call(fields_as_tuple, key) != NONE else None


def _is_native(key: Value) -> bool:
    if _family(key) is None:
        return False
    return not isinstance(key, Record) or all(map(_is_native, _parts(key)))


def hash_of(key: Value) -> Node:
    return number_node(without_unions([key], lambda one: python_number(_hash(one[0]))))


def _hash(key: Value) -> Node:
    family = _family(key)
    if family is numbers.Real:
        node = number_node(key)
        widest = {"f": np.float64, "u": np.uint64}.get(node.numeric.dtype.kind, np.int64)
        return hashing.hash_number(ops.cast(node, np.dtype(widest)))
    if family and isinstance(key, Record):
        return hashing.hash_tuple(*map(hash_of, _parts(key)))
    if family or (isinstance(key, Known) and is_constant(key) and not holds_nan(key.value)):
        return hashing.hash_object(text.object_node(key))
    return number_node(call(hash_in_python, key))


def same_key(held: Value, wanted: Value) -> Value:
    """Of two keys whose hashes are equal."""
    return without_unions([held, wanted], lambda pair: _same(*pair))


def _same(held: Value, wanted: Value) -> Value:
    first, second = _family(held), _family(wanted)
    if first is None or second is None:
        if is_constant(held) and is_constant(wanted):
            a, b = example(held), example(wanted)
            if not holds_nan(a):
                return Known(compare_in_python(a, b))
        return call(compare_in_python, held, wanted)
    if first is not second or held == NONE:
        return Known(first is second)
    if isinstance(held, Record) and isinstance(wanted, Record):
        ours, theirs = _parts(held), _parts(wanted)
        pairs = list(zip(ours, theirs, strict=False))
        return _all_same(pairs) if len(ours) == len(theirs) else FALSE
    both = ops.bitwise_and(may_hold_nan(held), may_hold_nan(wanted))
    refuse_unless(ops.invert(both), str(nan_refusal()))
    return call(bool, call(operator.eq, held, wanted))


def _all_same(pairs: list[tuple[Value, Value]]) -> Value:
    """Python's comparisons may have effects, so they wait for the items before them."""
    so_far = ops.constant(True)
    for position, pair in enumerate(pairs):
        if position and not all(map(_is_native, pair)):
            return branch(so_far, functools.partial(_all_same, pairs[position:]), lambda: FALSE)
        so_far = ops.bitwise_and(so_far, number_node(same_key(*pair)))
    return python_number(so_far) if pairs else TRUE


def position_among(key: Value, constants: Collection[object]) -> Node | None:
    """Negative if it is none of them. None unless they are few, and all are native keys."""
    if len(constants) > MAX_COMPARED:
        return None
    members = list(map(lift, constants))
    if not all(map(_is_native, [key, *members])):
        return None
    code, found = hash_of(key), ops.constant(-1)
    for position, member in enumerate(members):
        has_hash = ops.equal(code, hash_of(member))
        is_it = branch(has_hash, functools.partial(same_key, member, key), lambda: FALSE)
        found = ops.select(number_node(is_it), position, found)
    return found


def in_constant_set(key: Value, container: Value) -> Value | None:
    """`key in container`, if that is a short display of constants; otherwise None."""
    if not (isinstance(container, Known) and type(container.value) is frozenset):
        return None
    position = position_among(key, container.value)
    return None if position is None else python_number(ops.greater_equal(position, 0))
