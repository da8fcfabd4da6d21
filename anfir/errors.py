"""The error that anfir raises for a program that it cannot compile."""

import traceback
from collections.abc import Sequence

from anfir.ir import Location


class CompileError(Exception):
    """The program is outside what anfir compiles. The text names the line and the cause."""

    __module__ = "anfir"

    def _render_traceback_(self) -> list[str]:
        """What IPython shows. The text names the user's lines, so our frames are left out."""
        if self.__cause__ is None:
            return "".join(traceback.format_exception_only(self)).splitlines()
        return "".join(traceback.format_exception(self)).splitlines()


class PassError(CompileError):
    """A pass, a rewrite rule or a plugin is at fault, not the program. The text names it."""

    __module__ = "anfir"


class LostGradient(CompileError):
    """A derivative would have to pass through the call of Python at `place`."""

    def __init__(self, message: str, place: Location | None = None) -> None:
        super().__init__(message)
        self.place = place


class InternalError(Exception):
    """A fault of anfir's own, whatever the program. Its `__cause__` has the details."""

    __module__ = "anfir"


class FallbackWarning(UserWarning):
    """A function of the program's own runs in Python. The text names the line and the cause."""

    __module__ = "anfir"


def compile_error(cause: str, path: Sequence[Location], hint: str = "") -> CompileError:
    """`path` is the place of the fault, then the calls that led there."""
    lines = [cause]
    if path:
        lines.append(f"  {path[0]}, in {path[0].function}")
        lines += _excerpt(path[0])
        lines += [f"  called from {caller.function}, {caller}" for caller in path[1:]]
    if hint:
        lines.append(f"hint: {hint}")
    return CompileError("\n".join(lines))


def _excerpt(location: Location) -> list[str]:
    line = location.text.encode()
    if not line:
        return []
    end = location.end_column if location.end_line == location.line else len(line)
    before = line[: location.column].decode(errors="replace").lstrip()
    marked = line[location.column : end].decode(errors="replace")
    return [f"    {location.text.lstrip()}", f"    {' ' * len(before)}{'^' * max(len(marked), 1)}"]


class Unsupported(Exception):
    """Raised where the user's line is not at hand; the pass that knows it adds it."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.cause, self.hint = cause, hint
