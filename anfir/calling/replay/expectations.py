"""What an open program does with a result of Python's, and where it misses. See Note [Replay]."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir.calling.replay.arrays import Contents
from anfir.calling.replay.log import current_log
from anfir.calling.replay.profile import Miss, OneOf, Other, Profile, Scalar, Seen
from anfir.calling.replay.sites import Site

_DECIDED = frozenset([bool, int, float, np.float64, np.int64, type(None), list, dict])
VARIES = object()  # in place of a constant, for a number that has had two values in one call


@attrs.frozen(eq=False)
class Expectation:
    """Gives the position of the option that covers a site's result, or misses."""

    site: Site
    expected: Seen
    by_class: dict[type, int] = attrs.Factory(dict)  # where the class alone decides
    _by_items: dict[Hashable, int] = attrs.Factory(dict)  # for tuples, by their items' classes
    _met: set[int] = attrs.Factory(set)

    def __repr__(self) -> str:
        return f"expect({self.site.label})"

    @property
    def options(self) -> Sequence[Seen]:
        return self.expected.options if isinstance(self.expected, OneOf) else [self.expected]

    def __call__(self, found: Any) -> int:
        position = self.by_class.get(type(found))
        if position is not None and (type(found) is not int or -(2**63) <= found < 2**63):
            return position
        classes = _classes_in(found) if type(found) is tuple else None
        if classes in self._by_items:
            return self._by_items[classes]
        seen = (log := current_log()).describe(found)
        for position, option in enumerate(self.options):
            if option.covers(seen):
                if position not in self._met:  # it may have been only a guess
                    self._met.add(position)
                    self._note(option)
                is_any_text = type(found) is str and isinstance(option, Scalar)
                is_decided = isinstance(seen, Scalar) or seen == Other(type(found))
                if is_decided or is_any_text or found is None:
                    self.by_class[type(found)] = position
                if classes is not None:
                    self._by_items[classes] = position
                return position
        self._note(seen)
        raise log.miss()

    def _note(self, seen: Seen) -> None:
        self.site.profile.note_result(self.site.key, self.site.kind, seen)


def _classes_in(items: tuple[Any, ...]) -> Hashable:
    """None unless the classes say all: of floats, of ints that fit, and of lists and dicts."""
    classes = tuple(map(type, items))
    fit = all(type(item) is not int or -(2**63) <= item < 2**63 for item in items)
    return classes if fit and _DECIDED.issuperset(classes) else None


def option_of(expected: OneOf, found: Any) -> int:
    """For a part of a result that has met its expectation."""
    seen = current_log().describe(found)
    return next(k for k, option in enumerate(expected.options) if option.covers(seen))


def shared(array: Any) -> Any:
    """An array of Python's, which compiled code is about to use in place."""
    log = current_log()
    if (current := log.arrays.current(array)) is array:
        log.share(array)
    return current


def borrowed(array: Any, refusal: str) -> Any:
    """An array of Python's that compiled code copies, and that therefore must not change."""
    log = current_log()
    array = shared(array)
    is_known = any(contents.array is array for contents, _ in log.borrowed[-8:])
    if not is_known and log.spend(array.nbytes):
        log.borrowed.append((Contents.of(array), refusal))
    return array


def unknown_result(place: Hashable) -> Miss:
    return current_log().miss_at(place)


def reached(profile: Profile, place: Hashable) -> Miss:
    profile.add(profile.reached, place)
    return current_log().miss()


def new_constant(profile: Profile, key: Hashable, value: object) -> Miss:
    """A number is not the constant that it was compiled as. In one call, it may have one value."""
    log = current_log()
    profile.constants[key] = VARIES if key in log.constants else value
    profile.version += 1
    log.constants.add(key)
    return log.miss()


MISSES = (unknown_result, reached, new_constant)  # what a program raises where it has been cut
