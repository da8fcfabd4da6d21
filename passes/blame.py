"""Turns what a pass, a rule or a hook raises into an error that names it."""

import contextlib
import traceback
from collections.abc import Iterator

from anfir.errors import CompileError, PassError

_MACHINERY = ("anfir", "pluggy", "contextlib", "importlib")


def raised(error: Exception) -> str:
    """The exception, and the last line that ran in the first file that is not ours."""
    places = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _MACHINERY
    ]
    own = [
        f"\n  {code.co_filename}:{line}, in {code.co_name}"
        for code, line in places
        if code.co_filename == places[0][0].co_filename
    ]
    return f"raised {type(error).__name__}: {error}" + "".join(own[-1:])


@contextlib.contextmanager
def blaming(who: str, spare: type[Exception] = CompileError) -> Iterator[None]:
    try:
        yield
    except (CompileError, spare):
        raise
    except Exception as error:
        raise PassError(f"{who} {raised(error)}") from error
