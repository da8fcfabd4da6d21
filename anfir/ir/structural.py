"""Comparing and hashing graphs by their structure, whatever the names."""

import hashlib
from collections.abc import Iterator
from typing import Any

from anfir.ir.constants import as_in_text, constant_key, same_constant
from anfir.ir.debug import Location
from anfir.ir.nodes import CNode, FuncGraph, Node, Parameter, ValueNode, Var
from anfir.ir.paths import (
    ArrayIndexPath,
    AttributeAccessPath,
    MapValuePath,
    ObjectPath,
)

Mismatch = tuple[ObjectPath, ObjectPath]
_MISSING = object()
# Two objects to compare, where they are, and whether this is the place that binds them.
_Task = tuple[Any, Any, ObjectPath, ObjectPath, bool]


def _fields(thing: object) -> tuple[str, ...]:
    if isinstance(thing, FuncGraph):
        return "parameters", "output", "order"
    if isinstance(thing, CNode):
        return "inputs", "attrs", "type"
    return (
        ("value",) if isinstance(thing, ValueNode) else ("type",) if isinstance(thing, Node) else ()
    )


def _elements(owner: object, field: str) -> list[tuple[int, Any]]:
    """The numbered items of a field. Of `order`, only effects that no token orders count."""
    items = enumerate(getattr(owner, field))
    return [(k, item) for k, item in items if field != "order" or item.is_statement]


def _entries(mapping: dict[Any, Any]) -> dict[str, tuple[Any, Any]]:
    """A dict's entries by `constant_key`, so that `1` differs from `True` and NaN equals NaN."""
    return {repr(constant_key(key)): (key, value) for key, value in mapping.items()}


def _pairs(
    a: list[tuple[int, Any]],
    b: list[tuple[int, Any]],
    here: Mismatch,
    sizes: list[int],
    binds: bool,
) -> Iterator[_Task]:
    for k in range(max(len(a), len(b))):
        (x, left), (y, right) = (
            (side[k][1], path.array_index(side[k][0]))
            if k < len(side)
            else (_MISSING, path.missing_array_element(size))
            for side, path, size in zip((a, b), here, sizes, strict=True)
        )
        yield x, y, left, right, binds


def _parts(a: Any, b: Any, left: ObjectPath, right: ObjectPath) -> Iterator[_Task]:
    if isinstance(a, dict):
        ours, theirs = _entries(a), _entries(b)
        for key in [*sorted(ours.keys() & theirs), *sorted(ours.keys() ^ theirs)]:
            (x, to_x), (y, to_y) = (
                (side[key][1], path.map_value(side[key][0]))
                if key in side
                else (_MISSING, path.missing_map_entry())
                for side, path in ((ours, left), (theirs, right))
            )
            yield x, y, to_x, to_y, False
    elif isinstance(a, tuple | list):
        yield from _pairs(
            list(enumerate(a)), list(enumerate(b)), (left, right), [len(a), len(b)], False
        )
    for field in _fields(a):
        here = left.attr(field), right.attr(field)
        if field in ("parameters", "order"):
            sizes = [len(getattr(graph, field)) for graph in (a, b)]
            yield from _pairs(
                _elements(a, field), _elements(b, field), here, sizes, field == "parameters"
            )
        else:
            yield as_in_text(getattr(a, field)), as_in_text(getattr(b, field)), *here, False


def first_mismatch(a: object, b: object, map_free_vars: bool = False) -> Mismatch | None:
    """None if the two are equal; otherwise a path into each, to where they first differ."""
    partners: tuple[dict[object, object], dict[object, object]] = {}, {}
    root = ObjectPath.root()
    stack: list[Iterator[_Task]] = [iter([(a, b, root, root, False)])]
    while stack:
        if (task := next(stack[-1], None)) is None:
            stack.pop()
            continue
        x, y, left, right, binds = task
        if x is _MISSING or y is _MISSING:
            return left, right
        if not any(isinstance(side, Node | FuncGraph | tuple | list | dict) for side in (x, y)):
            if not same_constant(x, y):
                return left, right
            continue
        if type(x) is not type(y):
            return left, right
        if isinstance(x, CNode | Parameter | Var | FuncGraph):
            if x in partners[0] or y in partners[1]:
                if partners[0].get(x) is not y:
                    return left, right
                continue
            if isinstance(x, Parameter | Var) and not (binds or map_free_vars or x is y):
                return left, right
            partners[0][x], partners[1][y] = y, x
        stack.append(_parts(x, y, left, right))
    return None


def structural_equal(a: object, b: object, map_free_vars: bool = False) -> bool:
    return first_mismatch(a, b, map_free_vars) is None


def follow(root: object, path: ObjectPath) -> list[Any]:
    """The objects along a path, as far as it leads."""
    found: list[Any] = [root]
    for step in path.steps()[1:]:
        if isinstance(step, AttributeAccessPath):
            found.append(as_in_text(getattr(found[-1], step.attr_key)))
        elif isinstance(step, ArrayIndexPath | MapValuePath):
            found.append(found[-1][step.index if isinstance(step, ArrayIndexPath) else step.key])
    return found


def _location(along: list[Any]) -> Location | None:
    owners = (x for x in reversed(along) if isinstance(x, CNode | Parameter | FuncGraph))
    return next(filter(None, (owner.debug_info.source_location for owner in owners)), None)


def describe_side(root: object, path: ObjectPath) -> str:
    """A path, what is at its end, and the source line of the last node on it."""
    along, text = follow(root, path), str(path)
    if len(text) > 400:
        text = f"{text[:200]} ... {text[-200:]} ({len(path)} steps)"
    if len(along) == len(path):
        text += f" is {along[-1]!s:.100}"
    at = _location(along)
    return text if at is None else f"{text}\n    {at}: {at.text.strip()}"


def assert_structural_equal(a: object, b: object, map_free_vars: bool = False) -> None:
    if (paths := first_mismatch(a, b, map_free_vars)) is not None:
        left, right = describe_side(a, paths[0]), describe_side(b, paths[1])
        raise ValueError(f"not structurally equal\n  left:  {left}\n  right: {right}")


def structural_hash(obj: object, map_free_vars: bool = False) -> int:
    """Equal for structurally equal objects; for closed graphs, the same in every process."""
    digest = hashlib.blake2b(digest_size=8)
    numbers: dict[object, int] = {}
    stack: list[tuple[Any, bool]] = [(obj, False)]
    while stack:
        thing, binds = stack.pop()
        token: object = type(thing).__name__
        parts: list[tuple[Any, bool]] = []
        is_paired = isinstance(thing, CNode | Parameter | Var | FuncGraph)
        if is_paired and thing in numbers:
            token = numbers[thing]
        elif isinstance(thing, Parameter | Var) and not (binds or map_free_vars):
            token = "free", id(thing)
        elif isinstance(thing, dict):
            token = keys = sorted(entries := _entries(thing))
            parts = [(entries[key][1], False) for key in keys]
        elif isinstance(thing, tuple | list):
            token, parts = (token, len(thing)), [(item, binds) for item in thing]
        elif fields := _fields(thing):
            numbers.update({thing: len(numbers)} if is_paired else {})
            for field in fields:
                value = (
                    [x for _, x in _elements(thing, field)]
                    if field == "order"
                    else as_in_text(getattr(thing, field))
                )
                parts.append((value, field == "parameters"))
        else:
            token = constant_key(thing)
        digest.update(f"{token!a};".encode())
        stack += reversed(parts)
    return int.from_bytes(digest.digest())
