"""Putting Python objects together again from the flat values of the IR, as a layout says."""

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Any, cast

from anfir.errors import CompileError
from anfir.ir import Location
from anfir.ir.tracebacks import raised_at
from anfir.ops import layouts
from anfir.ops.layouts import Layout
from anfir.ops.limits import is_our_limit
from anfir.ops.packed_rows import PackedRows

_EMPTY = object()  # what an empty cell gives
Leaves = Iterator[Any]


def failed_attempt(error: BaseException) -> tuple[bool, BaseException]:
    if is_our_limit(type(error), *error.args):
        raise error
    return True, error


def is_attempt(frame: FrameType) -> bool:
    """Whether the frame catches what the frames inside it raise, for a compiled `try`."""
    return frame.f_code is Assembler._attempt.__code__


class Assembler:
    """Each method takes the leaves that it needs from the iterator."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}  # by the id of the rows that give them an identity

    def build(self, layout: Layout, leaves: Leaves) -> Any:
        match layout:  # the commonest come first, since a long list asks once for each item
            case layouts.Leaf():
                return next(leaves)
            case layouts.PythonNumber():
                return next(leaves).item()
            case layouts.Constant():
                return layout.value
            case layouts.Tuple():
                return tuple(self._each(layout.items, leaves))
            case layouts.Cell():
                rows = next(leaves)
                return self.build(layout.item, iter(rows[0])) if rows else _EMPTY
            case layouts.Dict():
                return self._dict(layout.keys, layout.items, leaves)
            case layouts.Call():
                return layout.function(*self._each(layout.items, leaves))
            case layouts.List():
                return self._each(layout.items, leaves)
            case layouts.Rows():
                return self._rows(layout, next(leaves))
            case layouts.Union():
                tag, slots = next(leaves), _taken(leaves, layout.width)
                option = layout.items[tag]
                return self.build(option.layout, (slots[k] for k in option.slots))
            case layouts.Shared():
                return self._shared(layout, _taken(leaves, layout.width))
            case layouts.Instance():
                return self._instance(layout, leaves)
            case layouts.Outside():
                own, original = _taken(leaves, layout.width), self.build(layout.handle, leaves)
                is_built = layout.as_copy or original is None
                return self.build(layout.contents, iter(own)) if is_built else original
            case layouts.View():
                return next(leaves).view()
            case layouts.Invoke():
                function, args, kwargs = self.build(layout.parts, leaves)
                return checked(function(*args, **kwargs), layout.expected)
            case layouts.Then():
                self.build(layout.first, leaves)
                return self.build(layout.second, leaves)
            case layouts.Changes():
                return self._changes(layout.items, leaves)
            case layouts.Journalled(inner):
                return next(leaves).outcome_of(lambda: self.build(inner, leaves))
            case layouts.Attempt():
                return self._attempt(layout, leaves)
            case layouts.Raised():
                return self._raised(layout, leaves)
            case layouts.ReadOnly():
                return _read_only(next(leaves), layout.is_view)
            case layouts.Stretched():
                return _stretched(next(leaves))
            case layouts.ComplexArray():
                return self._complex_array(self.build(layout.pairs, leaves))
        raise TypeError(f"{layout!r} is no layout")

    def _each(self, items: Sequence[Layout], leaves: Leaves) -> list[Any]:
        return [self.build(item, leaves) for item in items]

    def _complex_array(self, pairs: Any) -> Any:
        if id(pairs) not in self._objects:  # the pairs are kept, so that their id stays theirs
            dtype = f"c{2 * pairs.itemsize}"
            whole = pairs.view(dtype) if pairs.size else pairs.astype(dtype)
            self._objects[id(pairs)] = whole[..., 0], pairs
        return self._objects[id(pairs)][0]

    def _dict(
        self, keys: Sequence[Hashable], items: Sequence[Layout], leaves: Leaves
    ) -> dict[Any, Any]:
        pairs = zip(keys, self._each(items, leaves), strict=True)
        return {key: value for key, value in pairs if value is not _EMPTY}

    def _instance(self, layout: layouts.Instance, leaves: Leaves) -> object:
        cls: Any = layout.cls
        instance = cls.__new__(cls)
        for name, value in self._dict(layout.names, layout.items, leaves).items():
            object.__setattr__(instance, name, value)
        return instance

    def _attempt(self, layout: layouts.Attempt, leaves: Leaves) -> tuple[bool, Any]:
        try:
            return False, self.build(layout.inner, leaves)
        except BaseException as error:
            return failed_attempt(error)

    def _raised(self, layout: layouts.Raised, leaves: Leaves) -> BaseException:
        try:
            raise self.build(layout.error, leaves)
        except BaseException as error:
            if is_our_limit(type(error), *error.args):
                raise
            place: Any = layout.place
            return raised_at(error, Location(*place))

    def _shared(self, layout: layouts.Shared, own: list[Any]) -> Any:
        key = -id(own[layout.position])  # negative, as the rows themselves are a list too
        if key not in self._objects:
            self._objects[key] = self.build(layout.contents, iter(own))
        return self._objects[key]

    def _changes(self, changes: Sequence[layouts.Change], leaves: Leaves) -> None:
        parts = [(change, next(leaves), _taken(leaves, change.width)) for change in changes]
        for change, original, own in parts:
            if change.how in ("list", "same", "extend", "patch"):
                self._objects[id(own[0])] = original
        for change, original, own in parts:
            self._update(change, original, own)
        for change, _, own in parts:
            if change.how == "unfinished":
                for owner, fields in self.build(change.contents, iter(own)):
                    assign = dict.__setitem__ if type(owner) is dict else object.__setattr__
                    for key, value in fields.items() if owner is not None else ():
                        assign(owner, key, value)

    def _update(self, change: layouts.Change, original: Any, own: list[Any]) -> None:
        if change.how == "list":
            assert isinstance(change.contents, layouts.Rows)
            original[:] = self._items(change.contents.item, own[0])
        elif change.how == "extend":
            assert isinstance(change.contents, layouts.Rows)
            original += self._items(change.contents.item, own[0])
        elif change.how == "patch":
            assert isinstance(change.contents, layouts.Tuple)
            item = cast("layouts.Rows", change.contents.items[0]).item
            _patch(original, *(self._items(item, rows) for rows in own))
        elif change.how == "attributes":
            for name, value in self.build(change.contents, iter(own)).items():
                object.__setattr__(original, name, value)
        elif change.how in ("table", "entries"):
            contents = self.build(change.contents, iter(own))
            if change.how == "table":
                original.clear()
            original.update(contents)

    def _rows(self, layout: layouts.Rows, rows: Any) -> Any:
        if id(rows) not in self._objects:
            self._objects[id(rows)] = self._items(layout.item, rows)
        return self._objects[id(rows)]

    def _items(self, item: Layout, rows: Any) -> list[Any]:
        if isinstance(rows, PackedRows) and _is_flat(item):
            return list(_by_columns(item, iter(rows.columns)))
        return [self.build(item, iter(row)) for row in rows]


def _patch(original: list[Any], now: list[Any], first: list[Any]) -> None:
    """Write back only what has changed, since other threads may have set other items."""
    if len(now) < len(first) or len(original) < len(first):
        original[:] = now
        return
    for position in itertools.compress(itertools.count(), map(_differ, now, first)):
        original[position] = now[position]
    original += now[len(first) :]


def _differ(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or not isinstance(a, int | float):
        return a is not b
    return a != b or (not a and math.copysign(1, a) != math.copysign(1, b))


def _is_flat(layout: Layout) -> bool:
    """Whether it is a leaf, or tuples of leaves."""
    if isinstance(layout, layouts.Tuple):
        return bool(layout.items) and all(map(_is_flat, layout.items))
    return isinstance(layout, layouts.Leaf | layouts.PythonNumber)


def _by_columns(layout: Layout, columns: Iterator[Any]) -> Iterable[Any]:
    if isinstance(layout, layouts.Tuple):
        return zip(*[_by_columns(item, columns) for item in layout.items], strict=True)
    column = next(columns)
    return list(column if isinstance(layout, layouts.Leaf) else column.tolist())


def _taken(leaves: Leaves, count: int) -> list[Any]:
    return list(itertools.islice(leaves, count))


def _read_only(array: Any, is_view: bool) -> Any:
    if is_view or array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array


def _stretched(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = True
    view.flags._warn_on_write = True
    return view


def checked(result: object, expected: type) -> object:
    if expected is not object and type(result) is not expected:
        got, wanted = type(result).__name__, expected.__name__
        if got == wanted:  # as with Python's bool and NumPy's
            got, wanted = f"{type(result).__module__}.{got}", f"{expected.__module__}.{wanted}"
        raise CompileError(f"this call was compiled to give {wanted}, but it gave {got}")
    return result


def assemble(layout: Layout, *leaves: Any) -> Any:
    return Assembler().build(layout, iter(leaves))
