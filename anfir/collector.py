"""Python's garbage collector walks growing graphs and tables again and again, and finds nothing."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def making_long_lived() -> Iterator[None]:
    """What is made meanwhile joins the oldest generation, without being walked on the way."""
    with paused():
        yield
        if not gc.get_freeze_count():  # what the program has frozen must stay so
            gc.freeze()
            gc.unfreeze()
