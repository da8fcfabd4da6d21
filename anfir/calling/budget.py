"""How much a gradient may store before it uses checkpoints. See Note [Budget]."""

import functools
import os

from anfir.errors import CompileError

_MOST = 512 << 20  # the arena keeps no more, so a longer tape pays for new pages in every call
_SHARE = 16  # of the machine's memory


class TapeIsFull(CompileError):
    """The function's caller must compile it with checkpoints, and start again."""


@functools.cache
def default_budget() -> int:
    return min(_MOST, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _SHARE)
