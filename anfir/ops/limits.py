"""Failures that Python would not have had, and those that reach no handler in compiled code."""

from collections.abc import Collection, Sequence

from anfir.errors import CompileError, compile_error
from anfir.ir import Location

TOO_LARGE = "the result does not fit in the 64 bits that compiled code has for an int"
_SKIPPED = "compiled code cannot run its `except`, `finally` or `with` blocks for this"


class DataRefusal(CompileError):
    """A primitive refuses the data at hand. The back end knows the user's line, and adds it."""


def located(error: BaseException, path: Sequence[Location]) -> BaseException:
    if not isinstance(error, DataRefusal):
        return error
    refusal = compile_error(str(error), path)
    refusal.__suppress_context__ = True
    return refusal


def is_our_limit(kind: type[BaseException], *args: object) -> bool:
    """Whether an error is anfir's own limit, which the user's handlers must not catch."""
    is_overflow = kind is OverflowError and any(type(x) is str and x == TOO_LARGE for x in args)
    return is_overflow or issubclass(kind, CompileError)


def past_handlers(error: BaseException, handled: Collection[type[BaseException]]) -> BaseException:
    """The error to raise for a failure that compiled `try` cannot catch, such as MemoryError."""
    if not isinstance(error, tuple(handled)) or is_our_limit(type(error), *error.args):
        return error
    if not isinstance(error, Exception):  # Ctrl-C must still stop the caller
        error.add_note(_SKIPPED)
        return error
    refusal = CompileError(
        f"{_SKIPPED} {type(error).__name__}: {error}\nhint: handle it outside the compiled function"
    )
    refusal.__cause__ = error
    return refusal
