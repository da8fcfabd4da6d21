"""What a call does besides computing its result."""

from __future__ import annotations

import enum

import attrs


class EffectState(enum.Enum):
    UNKNOWN = "unknown"
    DETECTING = "detecting"
    DETECTED = "detected"


@attrs.define
class EffectInfo:
    memory: bool = False  # writes storage that someone else can see
    load: bool = False  # reads storage that may be written
    io: bool = False  # acts on the outside world
    raises: bool = False  # may raise an exception
    back_mem: bool = False  # pure in the forward pass, but its gradient writes memory
    state: EffectState = EffectState.UNKNOWN

    def merge(self, other: EffectInfo) -> None:
        self.memory |= other.memory
        self.load |= other.load
        self.io |= other.io
        self.raises |= other.raises
        self.back_mem |= other.back_mem

    @property
    def observable(self) -> bool:
        """Whether the call must run even if nothing uses its result."""
        return self.memory or self.io or self.raises or self.back_mem

    @property
    def ordered(self) -> bool:
        """Whether the call has a place in the chain of U tokens."""
        return self.observable or self.load

    @property
    def names(self) -> list[str]:
        flags = "memory", "load", "io", "raises", "back_mem"
        return [name for name in flags if getattr(self, name)]


def effect(**flags: bool) -> EffectInfo:
    """The declared effect of a primitive."""
    return attrs.evolve(EffectInfo(state=EffectState.DETECTED), **flags)  # type: ignore[arg-type]


PURE = effect()
