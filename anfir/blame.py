"""Turns what a pass, a rule or a hook raises into an error that says whose fault it is."""

import contextlib
import sys
import traceback
from collections.abc import Iterator, Sequence
from types import CodeType

from anfir.errors import CompileError, InternalError, PassError, compile_error
from anfir.ir import Location

_DEPENDENCIES = "attr", "attrs", "llvmlite", "networkx", "numpy", "pluggy", "scipy"
_MACHINERY = {"anfir", *_DEPENDENCIES, *sys.stdlib_module_names}
# Each of these says all there is to say. RecursionError means that a program nests too deeply.
NOT_FAULTS = CompileError, InternalError, RecursionError, MemoryError, Warning


def is_ours(function: object) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] == "anfir"


def _foreign_places(error: Exception) -> list[tuple[CodeType, int]]:
    return [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _MACHINERY
    ]


def raised(error: Exception) -> str:
    """The exception, and the last line that ran in the first file that is not ours."""
    places = _foreign_places(error)
    own = [
        f"\n  {code.co_filename}:{line}, in {code.co_name}"
        for code, line in places
        if code.co_filename == places[0][0].co_filename
    ]
    return f"raised {type(error).__name__}: {error}" + "".join(own[-1:])


def internal_error(what: str, path: Sequence[Location] = ()) -> InternalError:
    cause = f"anfir failed by a fault of its own: {what}"
    return InternalError(*compile_error(cause, path, "please report it, with the traceback").args)


def fault(who: str, error: Exception, path: Sequence[Location] = ()) -> Exception:
    """For an exception in a part of anfir, which may have called a plugin's code."""
    what = f"{who} {raised(error)}"
    return PassError(what) if _foreign_places(error) else internal_error(what, path)


@contextlib.contextmanager
def blaming(who: str) -> Iterator[None]:
    """Around a plugin's code."""
    try:
        yield
    except (CompileError, InternalError):
        raise
    except Exception as error:
        raise PassError(f"{who} {raised(error)}") from error


@contextlib.contextmanager
def owning(who: str) -> Iterator[None]:
    """Around a part of anfir."""
    try:
        yield
    except NOT_FAULTS:
        raise
    except Exception as error:
        raise fault(who, error) from error
