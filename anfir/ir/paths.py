"""Routes from a root object to something inside it."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator

import attrs


@attrs.frozen(eq=False, repr=False)
class ObjectPath:
    """One step, and the path before it. No method recurses, so a path may be of any length."""

    parent: ObjectPath | None
    _length: int = attrs.field(
        init=False, default=attrs.Factory(lambda self: 1 + len(self.parent or ()), takes_self=True)
    )

    @staticmethod
    def root(name: str | None = None) -> RootPath:
        return RootPath(None, name)

    def attr(self, key: str | None) -> ObjectPath:
        return UnknownAttributeAccessPath(self) if key is None else AttributeAccessPath(self, key)

    def array_index(self, index: int) -> ArrayIndexPath:
        return ArrayIndexPath(self, index)

    def missing_array_element(self, index: int) -> MissingArrayElementPath:
        return MissingArrayElementPath(self, index)

    def map_value(self, key: Hashable) -> MapValuePath:
        return MapValuePath(self, key)

    def missing_map_entry(self) -> MissingMapEntryPath:
        return MissingMapEntryPath(self)

    def steps(self) -> list[ObjectPath]:
        """Each prefix, from the root on."""
        return list(self._backwards())[::-1]

    def _backwards(self) -> Iterator[ObjectPath]:
        path: ObjectPath | None = self
        while path is not None:
            yield path
            path = path.parent

    def _detail(self) -> Hashable:
        """What tells this step from another of its class."""
        return None

    def _text(self) -> str:
        raise NotImplementedError

    def get_prefix(self, length: int) -> ObjectPath:
        if not 1 <= length <= len(self):
            raise IndexError(f"a path of {len(self)} steps has no prefix of length {length}")
        return next(path for path in self._backwards() if len(path) == length)

    def is_prefix_of(self, other: ObjectPath) -> bool:
        return len(self) <= len(other) and self == other.get_prefix(len(self))

    def __getitem__(self, part: slice) -> ObjectPath:
        if not isinstance(part, slice) or part.start not in (None, 0) or part.step not in (None, 1):
            raise TypeError("a path can only be cut to a prefix, as in path[:n]")
        stop = len(self) if part.stop is None else part.stop
        return self.get_prefix(stop + len(self) if stop < 0 else stop)

    def __len__(self) -> int:
        return self._length

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ObjectPath):
            return NotImplemented
        return len(self) == len(other) and all(
            type(a) is type(b) is not UnknownAttributeAccessPath and a._detail() == b._detail()
            for a, b in zip(self._backwards(), other._backwards(), strict=True)
        )

    def __hash__(self) -> int:
        return hash(tuple((type(step), step._detail()) for step in self._backwards()))

    def __repr__(self) -> str:
        return "".join(step._text() for step in self.steps())


@attrs.frozen(eq=False, repr=False)
class RootPath(ObjectPath):
    name: str | None

    def _detail(self) -> Hashable:
        return self.name

    def _text(self) -> str:
        return "<root>" if self.name is None else self.name


@attrs.frozen(eq=False, repr=False)
class AttributeAccessPath(ObjectPath):
    attr_key: str

    def _detail(self) -> Hashable:
        return self.attr_key

    def _text(self) -> str:
        return f".{self.attr_key}"


@attrs.frozen(eq=False, repr=False)
class UnknownAttributeAccessPath(ObjectPath):
    def _text(self) -> str:
        return ".<unknown attribute>"


@attrs.frozen(eq=False, repr=False)
class _Indexed(ObjectPath):
    index: int

    def _detail(self) -> Hashable:
        return self.index


@attrs.frozen(eq=False, repr=False)
class ArrayIndexPath(_Indexed):
    def _text(self) -> str:
        return f"[{self.index}]"


@attrs.frozen(eq=False, repr=False)
class MissingArrayElementPath(_Indexed):
    def _text(self) -> str:
        return f"[<missing element #{self.index}>]"


@attrs.frozen(eq=False, repr=False)
class MapValuePath(ObjectPath):
    key: Hashable

    def _detail(self) -> Hashable:
        return self.key

    def _text(self) -> str:
        is_text = isinstance(self.key, str)
        return f"[{json.dumps(self.key, ensure_ascii=False) if is_text else repr(self.key)}]"


@attrs.frozen(eq=False, repr=False)
class MissingMapEntryPath(ObjectPath):
    def _text(self) -> str:
        return "[<missing entry>]"
