"""Iterators that are kept.

Note [Kept iterators]
---------------------
An iterator that is used once has no state: it is a recipe, which the loop that consumes it
inlines. So `for a, b in zip(x, y)` is one counted loop. But here the position must be stored:

    items = iter(x)
    first = next(items)
    rest = sum(items)

Each recipe carries the site that made it. If it is used twice, stored or returned, `kinds.keep`
notes that site and restarts, and the site then makes one of the objects below. Their fields
become cells as any object's do, so they can go wherever an object can.

They are asked for an item by `advance`, which gives `(whether there was one, item)`. That raises
no StopIteration, since catching one calls Python.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from anfir.library.abstract.registry import definition, library_class, rule
from anfir.library.abstract.values import ABSENT, Generator, Value

Step = tuple[bool, Any]


def no_item() -> Any:
    """A value that nothing reads, and so adds no option to the type of the items."""


@rule(no_item)
def _no_item() -> Value:
    return ABSENT


@library_class(Generator)
class Kept:
    def advance(self) -> Step:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        is_found, item = self.advance()
        if not is_found:
            raise StopIteration
        return item


@definition()
def pulled(iterator: Kept) -> Iterator[Any]:
    while True:
        is_found, item = iterator.advance()
        if not is_found:
            return
        yield item


@library_class(Generator)
class Cursor(Kept):
    """A position in a sequence. Once it has run out it stays so, even if a list then grows."""

    def __init__(self, items: Any, position: int, step: int) -> None:
        self.items, self.position, self.step = items, position, step

    def advance(self) -> Step:
        position = self.position
        if 0 <= position < len(self.items):
            self.position = position + self.step
            return True, self.items[position]
        self.position = -1
        return False, no_item()


@library_class(Generator)
class Adapter(Kept):
    """Stands for an object of the user's that has `__next__`."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self.iterator = iterator

    def advance(self) -> Step:
        try:
            return True, next(self.iterator)
        except StopIteration:
            return False, no_item()


@library_class(Generator)
class Resumed(Kept):
    """For `zip`, `map` and the like, whose only state is that of their sources.

    `recipe(*arguments)` is made anew for each item.
    """

    def __init__(self, recipe: Any, *arguments: Any) -> None:
        self.recipe, self.arguments = recipe, arguments

    def advance(self) -> Step:
        for item in self.recipe(*self.arguments):
            return True, item
        return False, no_item()


@library_class(enumerate)
class Numbered(Kept):
    def __init__(self, source: Kept, count: int) -> None:
        self.source, self.count = source, count

    def advance(self) -> Step:
        is_found, item = self.source.advance()
        if not is_found:
            return False, no_item()
        self.count += 1
        return True, (self.count - 1, item)


@library_class(itertools.count)
class Count(Kept):
    def __init__(self, start: Any, step: Any) -> None:
        self.following, self.step = start, step

    def advance(self) -> Step:
        item = self.following
        self.following = item + self.step
        return True, item


@library_class(itertools.cycle)
class Cycle(Kept):
    def __init__(self, source: Kept) -> None:
        self.source, self.position = source, -1  # in `seen`, once the source has run out
        self.seen: list[Any] = []

    def advance(self) -> Step:
        if self.position < 0:
            is_found, item = self.source.advance()
            if is_found:
                self.seen.append(item)
                return True, item
        if not self.seen:
            self.position = 0
            return False, no_item()
        self.position = (self.position + 1) % len(self.seen)
        return True, self.seen[self.position]


@definition()
def advance_all(sources: tuple[Kept, ...]) -> Step:
    """One item of each. Those after the first that has run out are not asked."""
    if not sources:
        return True, ()
    is_found, first = sources[0].advance()
    if is_found:
        is_found, others = advance_all(sources[1:])
        if is_found:
            return True, (first, *others)
    return False, no_item()


@definition()
def in_step(sources: tuple[Kept, ...]) -> Iterator[Any]:
    """`zip` of kept iterators."""
    while sources:
        is_found, row = advance_all(sources)
        if not is_found:
            return
        yield row


@definition()
def in_step_with(before: Any, stream: Iterator[Any], after: Any) -> Iterator[Any]:
    """`zip` with one generator, between tuples of kept iterators."""
    is_found, head = advance_all(before)
    if not is_found:
        return
    for item in stream:
        is_found, tail = advance_all(after)
        if not is_found:
            return
        yield (*head, item, *tail)
        is_found, head = advance_all(before)
        if not is_found:
            return
