"""What holds while anything compiles: one lock, room to recurse, and the kinds of error."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from anfir import collector
from anfir.errors import CompileError, LostGradient, PassError

_COMPILER_FRAMES = 20_000  # parsing and specialising recurse as deep as the program nests
lock = threading.RLock()  # LLVM's context, and the recursion limit, belong to the process
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    with lock, collector.paused():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _COMPILER_FRAMES)
        try:
            yield
        except RecursionError:
            raise CompileError(
                "the program, or one of its arguments, is nested too deeply"
            ) from None
        except (PassError, LostGradient):
            raise
        except CompileError as error:  # it is about the user's code, so our frames are noise
            raise CompileError(*error.args) from None
        finally:
            if sys.getrecursionlimit() == limit + _COMPILER_FRAMES:  # or another thread has set it
                sys.setrecursionlimit(limit)
