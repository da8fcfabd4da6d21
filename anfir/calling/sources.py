"""The paths by which a compiled program finds its inputs, and what it guards, at each call."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs

Arguments: TypeAlias = Sequence[Any]  # the positional ones, then the values of the keywords
UNDEFINED = object()


class Source(abc.ABC):
    """A path from a call's arguments, or from a fixed object, to an object."""

    @abc.abstractmethod
    def fetch(self, arguments: Arguments) -> Any:
        """The object, or UNDEFINED. The guards on the path so far have passed."""


@attrs.frozen(repr=False)
class Argument(Source):
    position: int
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        return arguments[self.position]

    def __repr__(self) -> str:
        return self.name


@attrs.frozen(repr=False)
class Fixed(Source):
    value: Any = attrs.field(eq=id)
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        return self.value

    def __repr__(self) -> str:
        return self.name


@attrs.frozen(repr=False)
class Item(Source):
    """An item of a tuple or list."""

    whole: Source
    position: int

    def fetch(self, arguments: Arguments) -> Any:
        whole = self.whole.fetch(arguments)
        is_tuple = isinstance(whole, tuple)  # a named one may have its own `__getitem__`
        return tuple.__getitem__(whole, self.position) if is_tuple else whole[self.position]

    def __repr__(self) -> str:
        return f"{self.whole}[{self.position}]"


@attrs.frozen(repr=False)
class Entry(Source):
    """An entry of a dict, such as a module's globals."""

    whole: Source
    key: Any

    def fetch(self, arguments: Arguments) -> Any:
        return self.whole.fetch(arguments).get(self.key, UNDEFINED)

    def __repr__(self) -> str:
        return f"{self.whole}.{self.key}".replace(".__dict__.", ".")


@attrs.frozen(repr=False)
class Attribute(Source):
    """An attribute that is stored and not computed, so that its owner keeps it alive."""

    whole: Source
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        try:
            return getattr(self.whole.fetch(arguments), self.name)
        except (AttributeError, ValueError):  # an empty cell raises the latter
            return UNDEFINED

    def __repr__(self) -> str:
        return f"{self.whole}.{self.name}"


@attrs.frozen(repr=False)
class Inherited(Source):
    """What a class or one of its bases defines, before any descriptor has acted on it."""

    cls: type
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        return next(
            (vars(b)[self.name] for b in self.cls.__mro__ if self.name in vars(b)), UNDEFINED
        )

    def __repr__(self) -> str:
        return f"{self.cls.__name__}.{self.name}"
