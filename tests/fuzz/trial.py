"""The judging of one program, apart from what its kind compares."""

import dataclasses
import importlib.util
import re
import traceback
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from conformance.compare import Mismatch

import anfir
from fuzz.program import Program
from fuzz.reference import Invalid

AGREED, REFUSED, INVALID, FAILED = "agreed", "refused", "invalid", "failed"


@dataclasses.dataclass
class Verdict:
    """way: how it was compiled. symptom: what shrinking must keep. call: an index into `calls`.

    calls, excused, slopes: how many calls ran; in how many rounding left some part unjudged; and
    how many derivatives were checked.
    """

    status: str = AGREED
    way: str = ""
    symptom: str = ""
    detail: str = ""
    call: int = 0
    calls: int = 0
    excused: int = 0
    slopes: int = 0
    reached: set[str] = dataclasses.field(default_factory=set)


def _load(program: Program, path: Path) -> ModuleType:
    path.write_text(program.text())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Trial:
    """announce(way, call) comes before each run, so that a crash or a hang can be placed."""

    def __init__(
        self,
        program: Program,
        path: Path,
        announce: Callable[[str, int], None],
        plugins: Sequence[Any] = (),
    ) -> None:
        self._program, self._path = program, path
        self._announce, self._plugins = announce, plugins
        self._verdict = Verdict(calls=len(program.calls))

    @staticmethod
    def ways_for(program: Program) -> list[str]:
        """A way is a back end, followed by any options that the kind has."""
        return ["numpy", "native"]

    def _prepare(self) -> None:
        """What all ways share. It may raise `Invalid`."""

    def _run(self, way: str) -> None:
        """Raises `Mismatch` for a wrong answer."""
        raise NotImplementedError

    def judge(self, ways: Sequence[str]) -> Verdict:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                self._module = _load(self._program, self._path)
                self._prepare()
            except (Invalid, SyntaxError, NameError) as error:
                return Verdict(INVALID, detail=str(error))
            for way in ways:
                self._judge(way)
                if self._verdict.status != AGREED:
                    break
        return self._verdict

    def _judge(self, way: str) -> None:
        try:
            self._run(way)
        except anfir.PassError as error:
            self._note(FAILED, way, _gist(error), str(error))
        except anfir.CompileError as error:
            self._note(REFUSED, way, _gist(error), str(error))
        except Mismatch as error:
            # Shrinking may move a wrong value from an argument to a result.
            part = re.sub("^argument.*", "result", _gist(error).partition(":")[0])
            self._note(FAILED, way, part, str(error))
        except Exception as error:
            self._note(FAILED, way, _gist(error), traceback.format_exc(-4))

    def _begin(self, way: str, call: int) -> None:
        self._verdict.call = call
        self._announce(way, call)

    def _note(self, status: str, way: str, symptom: str, detail: str) -> None:
        vars(self._verdict).update(status=status, way=way, symptom=symptom, detail=detail)


def _gist(error: Exception) -> str:
    """The first line without the names, numbers and places that shrinking changes."""
    return re.sub(r"\[.*?\]|\(.*\)|\b[a-z]\d+|\d+", "", str(error).partition("\n")[0])[:90]
