"""The caller's objects that a program holds natively, though Python may get at them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Sequence
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

import attrs
import numpy as np

from anfir.calling.origins import is_users_own
from anfir.calling.replay.arrays import root_of
from anfir.calling.replay.profile import Profile
from anfir.calling.replay.reach import NestedCode, Reach, Slot
from anfir.calling.sources import Arguments, Attribute, Entry, Fixed, Inherited, Source

MAX_WALKED_EACH_CALL = 5000  # objects


@attrs.frozen(repr=False)
class Variable(Source):
    """The place that a source reads, as against the object in it."""

    source: Entry | Attribute | Inherited

    def fetch(self, arguments: Arguments) -> Slot:
        if isinstance(self.source, Inherited):
            return Slot(self.source.cls, self.source.name)
        name = self.source.key if isinstance(self.source, Entry) else self.source.name
        return Slot(self.source.whole.fetch(arguments), name)

    def __repr__(self) -> str:
        return repr(self.source)


def _identities(found: Any) -> Sequence[Hashable]:
    if type(found) is Slot:
        return id(found.holder), (id(found.holder), found.name)
    return [id(root_of(found) if isinstance(found, np.ndarray) else found)]


def _holders(found: Any) -> list[Any]:
    """The lists, dicts and slots in which an input keeps its parts."""
    if type(found) in (list, dict, Slot):
        return [found]
    slots = (
        Slot(found, name)
        for base in type(found).__mro__
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType and name[:2] != "__"
    )
    return [*slots, *([vars(found)] if type(found).__dictoffset__ else [])]


def _parts(holder: Any) -> list[Any]:
    if type(holder) is Slot:
        return [holder.get()]
    return [*holder, *holder.values()] if type(holder) is dict else holder[:]


class State(NamedTuple):
    """What a list, a dict or a slot held at some moment."""

    holder: Any
    parts: list[Any]

    @classmethod
    def of(cls, holder: Any) -> State:
        return cls(holder, _parts(holder))

    def is_current(self) -> bool:
        now = _parts(self.holder)
        return len(now) == len(self.parts) and all(map(operator.is_, now, self.parts))

    def restore(self) -> None:
        holder, parts = self
        if self.is_current():
            return
        if type(holder) is Slot:
            holder.set(*parts)
        elif type(holder) is list:
            holder[:] = parts
        else:
            holder.clear()
            holder.update(zip(parts, parts[len(parts) // 2 :], strict=False))


def states_of(found: Any) -> list[State]:
    return list(map(State.of, _holders(found)))


def _is_installed(source: Source) -> bool:
    found = source.value if isinstance(source, Fixed) else None
    is_plain = isinstance(found, FunctionType) and found.__closure__ is None
    return is_plain and not is_users_own(found)  # type: ignore[arg-type]


@attrs.define(eq=False)
class Boundary:
    """What one open program hands to Python, and what it holds natively."""

    profile: Profile
    roots: Sequence[tuple[Source, CodeType | None]]  # with the code, if a nested function is meant
    inputs: Sequence[Source]  # the arrays, containers and variables
    exposed: Sequence[Source] = ()  # those of them that it was compiled to share
    version: int = 0  # of the profile, when it was compiled
    learned: Any = None  # the specialiser's state, until the call that it was compiled for ends
    _walked: list[int] | None = None  # the ids of the roots, if the last walk from them was long

    @functools.cached_property
    def _changing_roots(self) -> list[tuple[Source, CodeType | None]]:
        """All but the installed functions that the program names, which were walked for it."""
        return [root for root in self.roots if not _is_installed(root[0])]

    def reach(self, arguments: Arguments, is_again: bool = False) -> Reach:
        roots = self._changing_roots if is_again else self.roots
        found = ((source.fetch(arguments), code) for source, code in roots)
        return Reach(NestedCode(x, code) if code else x for x, code in found)

    def within(self, reach: Reach, arguments: Arguments) -> list[Source]:
        return [x for x in self.inputs if reach.has_any(_identities(x.fetch(arguments)))]

    def newly_exposed(self, arguments: Arguments) -> list[Source]:
        """The inputs that Python can reach in this call, and that the program does not share."""
        if len(self.exposed) == len(self.inputs) or not self.roots:
            return []
        if self._walked == (roots := [id(source.fetch(arguments)) for source, _ in self.roots]):
            return []
        reach = self.reach(arguments, is_again=True)
        self._walked = roots if len(reach) > MAX_WALKED_EACH_CALL else None
        return [source for source in self.within(reach, arguments) if source not in self.exposed]
