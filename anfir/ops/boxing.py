"""Putting Python objects together again from the flat values of the IR.

A layout is a tuple `(form, *details)` that says how. It is plain data, so that a dump shows it.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from anfir.errors import CompileError
from anfir.ir import Location
from anfir.ir.tracebacks import raised_at
from anfir.ops.limits import is_our_limit

Layout: TypeAlias = tuple[Any, ...]
_EMPTY = object()  # what an empty cell gives


class Assembler:
    """One method for each form. Each takes the leaves that it needs from the iterator."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}  # by the id of the rows that give them an identity

    def build(self, layout: Layout, leaves: Iterator[Any]) -> Any:
        return getattr(self, f"_{layout[0]}")(leaves, *layout[1:])

    def _constant(self, leaves: Iterator[Any], value: object) -> object:
        return value

    def _python(self, leaves: Iterator[Any]) -> Any:
        return next(leaves).item()

    def _leaf(self, leaves: Iterator[Any]) -> Any:
        return next(leaves)

    def _tuple(self, leaves: Iterator[Any], *items: Layout) -> tuple[Any, ...]:
        return tuple(self._list(leaves, *items))

    def _list(self, leaves: Iterator[Any], *items: Layout) -> list[Any]:
        return [self.build(item, leaves) for item in items]

    def _view(self, leaves: Iterator[Any]) -> Any:
        return next(leaves).view()

    def _read_only(self, leaves: Iterator[Any], is_view: bool) -> Any:
        array = next(leaves)
        if is_view or array.flags.writeable:
            array = array.view()
            array.flags.writeable = False
        return array

    def _stretched(self, leaves: Iterator[Any]) -> Any:
        """As `np.broadcast_arrays` gives it: NumPy warns of a write, and lets it through."""
        array = next(leaves).view()
        array.flags.writeable = True
        array.flags._warn_on_write = True
        return array

    def _complex_array(self, leaves: Iterator[Any], layout: Layout) -> Any:
        """From a real array whose last axis holds the two parts. IR files of 0.1.0 have it."""
        pairs = self.build(layout, leaves)
        if id(pairs) not in self._objects:  # the pairs are kept, so that their id stays theirs
            dtype = f"c{2 * pairs.itemsize}"
            whole = pairs.view(dtype) if pairs.size else pairs.astype(dtype)
            self._objects[id(pairs)] = whole[..., 0], pairs
        return self._objects[id(pairs)][0]

    def _dict(self, leaves: Iterator[Any], keys: Sequence[Any], *items: Layout) -> dict[Any, Any]:
        pairs = zip(keys, self._list(leaves, *items), strict=True)
        return {key: value for key, value in pairs if value is not _EMPTY}

    def _object(self, leaves: Iterator[Any], cls: Any, names: Sequence[str], *items: Layout) -> Any:
        instance = cls.__new__(cls)
        for name, value in self._dict(leaves, names, *items).items():
            object.__setattr__(instance, name, value)
        return instance

    def _call(self, leaves: Iterator[Any], function: Callable[..., Any], *items: Layout) -> Any:
        return function(*self._list(leaves, *items))

    def _invoke(self, leaves: Iterator[Any], expected: type, parts: Layout) -> Any:
        function, args, kwargs = self.build(parts, leaves)
        result = function(*args, **kwargs)
        if expected is not object and type(result) is not expected:
            got, wanted = type(result).__name__, expected.__name__
            if got == wanted:  # as with Python's bool and NumPy's
                got, wanted = f"{type(result).__module__}.{got}", f"{expected.__module__}.{wanted}"
            raise CompileError(f"this call was compiled to give {wanted}, but it gave {got}")
        return result

    def _attempt(self, leaves: Iterator[Any], layout: Layout) -> tuple[bool, Any]:
        """Whether it failed, and its exception or its result."""
        try:
            return False, self.build(layout, leaves)
        except BaseException as error:
            if is_our_limit(type(error), *error.args):
                raise
            return True, error

    def _journalled(self, leaves: Iterator[Any], layout: Layout) -> Any:
        """The first leaf is a `Cursor`, which may know the outcome already."""
        return next(leaves).outcome_of(lambda: self.build(layout, leaves))

    def _raised(self, leaves: Iterator[Any], place: tuple[Any, ...], layout: Layout) -> Any:
        """What `raise` makes of an object. `place` has the fields of a Location."""
        try:
            raise self.build(layout, leaves)
        except BaseException as error:
            if is_our_limit(type(error), *error.args):
                raise
            return raised_at(error, Location(*place))

    def _shared(self, leaves: Iterator[Any], position: int, width: int, layout: Layout) -> Any:
        own = list(itertools.islice(leaves, width))
        if (key := -id(own[position])) not in self._objects:  # the rows themselves are a list too
            self._objects[key] = self.build(layout, iter(own))
        return self._objects[key]

    def _outside(
        self, leaves: Iterator[Any], width: int, contents: Layout, handle: Layout, as_copy: bool
    ) -> Any:
        own, original = list(itertools.islice(leaves, width)), self.build(handle, leaves)
        return self.build(contents, iter(own)) if as_copy or original is None else original

    def _cell(self, leaves: Iterator[Any], item: Layout) -> Any:
        rows = next(leaves)
        return self.build(item, iter(rows[0])) if rows else _EMPTY

    def _changes(self, leaves: Iterator[Any], *changes: tuple[str, int, Layout]) -> None:
        """Bring the caller's objects up to date. Each has its handle, then `width` leaves."""
        parts = [(next(leaves), list(itertools.islice(leaves, width))) for _, width, _ in changes]
        for (how, _, _), (original, own) in zip(changes, parts, strict=True):
            if how in ("list", "same"):
                self._objects[id(own[0])] = original
        for (how, _, layout), (original, own) in zip(changes, parts, strict=True):
            if how == "list":
                original[:] = [self.build(layout[1], iter(row)) for row in own[0]]
            elif how == "attributes":
                for name, value in self.build(layout, iter(own)).items():
                    object.__setattr__(original, name, value)
            elif how in ("table", "entries"):
                contents = self.build(layout, iter(own))
                if how == "table":
                    original.clear()
                original.update(contents)
        for (how, _, layout), (_, own) in zip(changes, parts, strict=True):
            for owner, fields in self.build(layout, iter(own)) if how == "unfinished" else ():
                assign = dict.__setitem__ if type(owner) is dict else object.__setattr__
                for key, value in fields.items() if owner is not None else ():
                    assign(owner, key, value)

    def _then(self, leaves: Iterator[Any], first: Layout, second: Layout) -> Any:
        self.build(first, leaves)
        return self.build(second, leaves)

    def _union(self, leaves: Iterator[Any], width: int, *options: tuple[Any, Layout]) -> Any:
        tag, slots = next(leaves), [next(leaves) for _ in range(width)]
        positions, layout = options[tag]
        return self.build(layout, (slots[position] for position in positions))

    def _rows(self, leaves: Iterator[Any], item: Layout) -> Any:
        rows = next(leaves)
        if id(rows) not in self._objects:
            self._objects[id(rows)] = [self.build(item, iter(row)) for row in rows]
        return self._objects[id(rows)]


def assemble(layout: Layout, *leaves: Any) -> Any:
    return Assembler().build(layout, iter(leaves))
