"""Runs one call of an open program, and again after each miss. See Note [Replay]."""

import warnings
from collections.abc import Callable
from typing import Any

from anfir.calling.interface import Interface
from anfir.calling.replay.log import CURRENT, LANES, Log
from anfir.calling.replay.profile import Miss, Profile
from anfir.errors import CompileError, FallbackWarning
from anfir.ir.tracebacks import innermost_place

MAX_MISSES = 1000  # in one call
_AGAIN = "\nhint: call the function again, and it will be compiled for that from its start"


def until_done(log: Log, run: Callable[[Log], Any], retire: Callable[[Log], None]) -> Any:
    """`run` finds or compiles a program, and runs it. `retire` drops the one that has missed."""
    token, lanes = CURRENT.set(log), LANES.set(log.lanes)
    try:
        for _ in range(MAX_MISSES):
            try:
                return log.finish(run(log))
            except Miss as miss:
                cause, where = str(miss), innermost_place(miss)
            try:
                _require_replayable(log, run, cause, where)
            finally:
                retire(log)
            log.rewind()
        raise CompileError(
            f"the calls of Python gave new kinds of results {MAX_MISSES} times{where}"
        )
    except BaseException:
        log.abandon()
        raise
    finally:
        if log.boundary is not None:
            log.boundary.learned = None
        CURRENT.reset(token)
        LANES.reset(lanes)


def _require_replayable(log: Log, run: Callable[[Log], Any], cause: str, where: str) -> None:
    if log.boundary is None or log.boundary.version == log.boundary.profile.version:
        raise CompileError(f"{cause}, which cannot be compiled for{where}")
    if log.irreversible:
        raise CompileError(f"{cause}, after {log.irreversible}{where}{_AGAIN}")
    if not log.is_complete:
        raise CompileError(f"{cause}, after more work than can be replayed{where}{_AGAIN}")
    if not log.has_looked and not _is_repeatable(log, run):
        log.boundary.profile.watches_all = True
        raise CompileError(f"{cause}, after writes to arrays that went unrecorded{where}{_AGAIN}")


def _is_repeatable(log: Log, run: Callable[[Log], Any]) -> bool:
    """Whether the same program, fed from the log, leaves the shared arrays as it did before."""
    first = log.rewind()
    try:
        run(log)
    except Miss:
        log.arrays.update_kept()
        if all(contents.is_current() for contents in first):
            log.has_looked = True
            return True
    for contents in first:
        contents.restore()
    return False


def warn_of_fallbacks(interface: Interface, profile: Profile) -> None:
    for code, (at, cause) in interface.in_python.items():
        if code not in profile.warned:
            profile.warned.add(code)
            message = f"`{code.co_name}` runs in Python, at Python's speed: {cause}"
            warnings.warn_explicit(message, FallbackWarning, at.file, at.line)
