"""Judges programs in another process, so that a crash or a hang is a finding like any other."""

import contextlib
import itertools
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self
from unittest import mock

from fuzz.coverage import Coverage
from fuzz.kinds import KINDS
from fuzz.planted import Bug
from fuzz.program import Program
from fuzz.trial import FAILED, INVALID, Verdict

_PROGRAMS_PER_PROCESS = 300  # so that a finding depends on little that came before


def _serve(
    connection: Connection, folder: str, covers: bool, plugins: Sequence[Any], bug: Bug | None
) -> None:
    os.environ["ANFIR_VERIFY"] = "1"
    os.environ.pop("ANFIR_DISABLE", None)
    sys.dont_write_bytecode = True
    if bug:
        bug.plant()
    coverage = Coverage()
    watching = coverage.watching_rules() if covers else contextlib.nullcontext()
    with watching, contextlib.suppress(EOFError, KeyboardInterrupt):
        for number in itertools.count():
            program, ways = connection.recv()
            path = Path(folder, f"program{number}.py")
            observers = [*plugins, *[coverage] * covers]
            trial = KINDS[program.kind].trial(
                program, path, lambda *place: connection.send(place), observers
            )
            verdict = trial.judge(ways)
            verdict.reached = coverage.reached
            path.unlink()
            connection.send(verdict)


class Worker:
    """patience: the seconds that one call may take, compilation included."""

    def __init__(
        self,
        covers: bool = False,
        plugins: Sequence[Any] = (),
        patience: float = 30,
        bug: Bug | None = None,
    ) -> None:
        self._options, self._patience = (covers, plugins, bug), patience
        self._folder = tempfile.TemporaryDirectory(prefix="anfir-fuzz-")
        self._process: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._folder.cleanup()

    def judge(self, program: Program, ways: Sequence[str] = ()) -> Verdict:
        if self._process is None or self._served == _PROGRAMS_PER_PROCESS:
            self._start()
        self._served += 1
        self._connection.send((program, ways or KINDS[program.kind].trial.ways_for(program)))
        way, call = "CPython", 0
        try:
            while self._connection.poll(self._patience):
                if isinstance(message := self._connection.recv(), Verdict):
                    return message
                way, call = message
            symptom, detail = "hang", f"no answer in {self._patience} s"
        except (EOFError, ConnectionError):
            self._process.join()
            symptom, detail = "crash", f"the process ended with code {self._process.exitcode}"
        self._stop()
        is_too_large = (way, symptom) == ("CPython", "hang")  # anfir has not been asked yet
        return Verdict(INVALID if is_too_large else FAILED, way, symptom, detail, call)

    def _start(self) -> None:
        self._stop()
        context = multiprocessing.get_context("spawn")  # the caller may have threads
        self._connection, theirs = context.Pipe()
        arguments = theirs, self._folder.name, *self._options
        self._process, self._served = context.Process(target=_serve, args=arguments, daemon=True), 0
        # BLAS threads that wait for a busy core spin, and can take most of a run.
        with mock.patch.dict(os.environ, {"OPENBLAS_NUM_THREADS": "1", **os.environ}):
            self._process.start()
        theirs.close()

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None
