"""Gives an exception from compiled code the traceback that Python would have given it."""

import ast
import functools
from collections.abc import Callable, Iterable
from types import CodeType, TracebackType
from typing import Any

from anfir.ir.attributes import FRAMELESS
from anfir.ir.debug import Location
from anfir.ir.nodes import CNode

# the globals of every frame made here, which identify those frames
_GLOBALS: dict[str, object] = {}
STAND_IN = "<compiled>"  # the qualified name of a frame from which Python is called for the user


@functools.lru_cache(maxsize=1024)
def _raising_code(at: Location) -> CodeType:
    span = {"lineno": at.line, "col_offset": at.column}
    span |= {"end_lineno": at.end_line, "end_col_offset": at.end_column}
    statement = ast.Raise(ast.Name("LookupError", ast.Load(), **span), **span)  # type: ignore[arg-type]
    return compile(ast.Module([statement], []), at.file, "exec").replace(co_name=at.function)


def _frame(at: Location, inner: TracebackType | None) -> TracebackType | None:
    try:
        exec(_raising_code(at), _GLOBALS)
    except LookupError as error:
        frame = error.__traceback__ and error.__traceback__.tb_next
        if frame is not None:
            frame.tb_next, inner = inner, frame
    return inner


def raised_at(error: BaseException, location: Location) -> BaseException:
    """Add the frame of `location` to an exception that compiled code catches and may re-raise."""
    return error.with_traceback(_frame(location, _user_frames(error)))


def call_back(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call Python. This frame marks where the user's frames, which tracebacks keep, begin."""
    return function(*args, **kwargs)


def _user_frames(error: BaseException) -> TracebackType | None:
    traceback = error.__traceback__
    if traceback and not str(traceback.tb_frame.f_globals.get("__name__")).startswith("anfir."):
        return traceback  # native code has called the user's function itself
    while traceback is not None and traceback.tb_frame.f_globals is not _GLOBALS:
        code = traceback.tb_frame.f_code
        if code is call_back.__code__ or code.co_qualname == STAND_IN:
            return traceback.tb_next
        traceback = traceback.tb_next
    return traceback


def innermost_place(error: BaseException) -> str:
    """The user's line at which compiled code raised, as the end of a message."""
    place, traceback = "", error.__traceback__
    while traceback is not None:
        if traceback.tb_frame.f_globals is _GLOBALS:
            code = traceback.tb_frame.f_code
            place = f"\n  {code.co_filename}:{traceback.tb_lineno}, in {code.co_name}"
        traceback = traceback.tb_next
    return place


def frames_of(node: CNode) -> list[Location]:
    return node.debug_info.call_path[FRAMELESS.is_on(node) :]


def with_frames(error: BaseException, frames: Iterable[Location]) -> BaseException:
    """Add these frames, given innermost first, to the exception's traceback."""
    traceback = _user_frames(error)
    for location in frames:
        traceback = _frame(location, traceback)
    return error.with_traceback(traceback)


def with_user_frames(error: BaseException, nodes: Iterable[CNode]) -> BaseException:
    """Add frames for `nodes`: the failed node, then the running calls, innermost first."""
    return with_frames(error, (frame for node in nodes for frame in frames_of(node)))
