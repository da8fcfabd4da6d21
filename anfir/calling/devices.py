"""Device arrays among a call's inputs, which the compiler sees as ndarrays of the same layout."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import attrs

from anfir.calling.sources import UNDEFINED, Arguments, Source

CUDA = 2  # DLPack's number for the kind of device
# While a back end that takes device arrays chooses a program, this gives each one's stand-in.
_STAND_IN_FOR: ContextVar[Callable[[Any], Any] | None] = ContextVar("stand-ins", default=None)


@contextlib.contextmanager
def importing(stand_in_for: Callable[[Any], Any] | None) -> Iterator[None]:
    token = _STAND_IN_FOR.set(stand_in_for)
    try:
        yield
    finally:
        _STAND_IN_FOR.reset(token)


def is_imported(found: Any) -> bool:
    has_device = _STAND_IN_FOR.get() is not None and hasattr(type(found), "__dlpack_device__")
    return has_device and found.__dlpack_device__()[0] == CUDA


@attrs.frozen(repr=False)
class StandIn(Source):
    """An ndarray with the dtype, extents and strides of a device array, and none of its data."""

    whole: Source

    def fetch(self, arguments: Arguments) -> Any:
        stand_in_for = _STAND_IN_FOR.get()
        return stand_in_for(self.whole.fetch(arguments)) if stand_in_for else UNDEFINED

    def __repr__(self) -> str:
        return repr(self.whole)
