"""Putting Python objects together again from the flat values of the IR.

A layout is a tuple `(form, *details)` that says how. It is plain data, so that a dump shows it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

Layout: TypeAlias = tuple[Any, ...]


class Assembler:
    """One method for each form. Each takes the leaves that it needs from the iterator."""

    def __init__(self) -> None:
        self._lists: dict[int, list[Any]] = {}

    def build(self, layout: Layout, leaves: Iterator[Any]) -> Any:
        return getattr(self, f"_{layout[0]}")(leaves, *layout[1:])

    def _constant(self, leaves: Iterator[Any], value: object) -> object:
        return value

    def _python(self, leaves: Iterator[Any]) -> Any:
        return next(leaves).item()

    def _numpy(self, leaves: Iterator[Any]) -> Any:
        return next(leaves)

    def _tuple(self, leaves: Iterator[Any], *items: Layout) -> tuple[Any, ...]:
        return tuple(self._list(leaves, *items))

    def _list(self, leaves: Iterator[Any], *items: Layout) -> list[Any]:
        return [self.build(item, leaves) for item in items]

    def _dict(self, leaves: Iterator[Any], keys: Sequence[Any], *items: Layout) -> dict[Any, Any]:
        return dict(zip(keys, self._list(leaves, *items), strict=True))

    def _call(self, leaves: Iterator[Any], function: Callable[..., Any], *items: Layout) -> Any:
        return function(*self._list(leaves, *items))

    def _text(self, leaves: Iterator[Any], *parts: Layout) -> str:
        return "".join(self._list(leaves, *parts))

    def _union(self, leaves: Iterator[Any], width: int, *options: tuple[Any, Layout]) -> Any:
        tag, slots = next(leaves), [next(leaves) for _ in range(width)]
        positions, layout = options[tag]
        return self.build(layout, (slots[position] for position in positions))

    def _rows(self, leaves: Iterator[Any], item: Layout) -> list[Any]:
        rows = next(leaves)
        if id(rows) not in self._lists:
            self._lists[id(rows)] = [self.build(item, iter(row)) for row in rows]
        return self._lists[id(rows)]


def assemble(layout: Layout, *leaves: Any) -> Any:
    return Assembler().build(layout, iter(leaves))
