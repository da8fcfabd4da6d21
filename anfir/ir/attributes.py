"""Typed keys for `CNode.attrs`, which the verifier checks.

`attrs` stays a plain dict, since IR text shows it and plugins may put notes of their own there.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from anfir.ir.nodes import CNode

T = TypeVar("T")
ATTRIBUTES: dict[str, "Attribute[object]"] = {}


class Attribute(Generic[T]):
    """A fact that passes note on a call. `fits(node)` tells which calls may have it."""

    def __init__(self, name: str, type_: type[T], fits: Callable[[CNode], bool]) -> None:
        self.name, self.type, self.fits = name, type_, fits
        ATTRIBUTES[name] = self  # type: ignore[assignment]

    def of(self, node: CNode) -> T | None:
        return node.attrs.get(self.name)

    def set(self, node: CNode, value: T) -> None:
        node.attrs[self.name] = value

    def pop(self, node: CNode) -> T | None:
        value: T | None = node.attrs.pop(self.name, None)
        return value


class Flag(Attribute[bool]):
    def __init__(self, name: str, fits: Callable[[CNode], bool]) -> None:
        super().__init__(name, bool, fits)

    def is_on(self, node: CNode) -> bool:
        return self.name in node.attrs

    def mark(self, node: CNode) -> None:
        node.attrs[self.name] = True


def misuse(node: CNode) -> str:
    """What is wrong with the declared attrs of a node, if anything."""
    for name, value in node.attrs.items():
        if (declared := ATTRIBUTES.get(name)) is None:
            continue
        if not isinstance(value, declared.type):
            return f"has the attr `{name}` with {value!r}, which is no {declared.type.__name__}"
        if not declared.fits(node):
            return f"has the attr `{name}`, which this call cannot have"
    return ""
