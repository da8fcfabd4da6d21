"""Disjoint sets, by union-find with path splitting."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Self, TypeVar

T = TypeVar("T", bound=Hashable)


class DisjointSet:
    """Starts as a set of its own. A subclass keeps what it knows of a set on the set's `root`."""

    _parent: Self | None = None

    @property
    def root(self) -> Self:
        """The representative of its set."""
        member = self
        while (parent := member._parent) is not None:
            member._parent, member = parent._parent or parent, parent
        return member

    def absorb(self, other: Self) -> None:
        """Join the two sets. The root of this one stays the root."""
        kept, gone = self.root, other.root
        if kept is not gone:
            gone._parent = kept


def connected_components(
    items: Sequence[T], keys: Callable[[T], Iterable[Hashable]]
) -> list[list[T]]:
    """Groups of items that share a key, in the items' order. An item is a key of its own."""
    sets: defaultdict[Hashable, DisjointSet] = defaultdict(DisjointSet)
    for item in items:
        for key in keys(item):
            sets[item].absorb(sets[key])
    groups: defaultdict[DisjointSet, list[T]] = defaultdict(list)
    for item in items:
        groups[sets[item].root].append(item)
    return list(groups.values())
