"""Failures that Python would not have had, and those that reach no handler in compiled code."""

from collections.abc import Collection

from anfir.errors import CompileError

TOO_LARGE = "the result does not fit in the 64 bits that compiled code has for an int"
_SKIPPED = "compiled code cannot run its `except`, `finally` or `with` blocks for this"


def is_our_limit(kind: type[BaseException], *args: object) -> bool:
    """Python would have gone on here, so a handler must not make it look like a normal error."""
    is_overflow = kind is OverflowError and any(type(x) is str and x == TOO_LARGE for x in args)
    return is_overflow or issubclass(kind, CompileError)


def past_handlers(error: BaseException, handled: Collection[type[BaseException]]) -> BaseException:
    """What a call ends in, after a failure that no `try` looks for, such as a lack of memory."""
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
