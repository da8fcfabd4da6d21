"""The transitive closure of any relation."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, and all that they lead to."""
    found = set(starts)
    work = list(found)
    while work:
        for successor in successors(work.pop()):
            if successor not in found:
                found.add(successor)
                work.append(successor)
    return found
