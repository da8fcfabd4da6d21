"""Compiles one program in several ways, and holds each against CPython."""

import dataclasses
import functools
import importlib.util
import re
import traceback
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from conformance.compare import Mismatch

import anfir
from anfir.errors import PassError
from fuzz.derivatives import Slope, forward_mode, reverse_mode
from fuzz.program import Program
from fuzz.reference import Invalid, Reference, outcome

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


class _WithoutSimplify:
    @anfir.hookimpl
    def anfir_pipeline(self, pipeline):
        pipeline.remove("simplify")


def ways_for(program: Program) -> list[str]:
    """A way is a back end with any of "unoptimised", "reverse" and "forward".

    Native compilation takes most of the time, so the seed picks among the rarer native ways.
    """
    turn = program.seed % 4
    if program.is_smooth:
        rarer = [
            "numpy unoptimised reverse",
            "native",
            "native forward",
            "numpy unoptimised forward",
        ]
        ways = ["numpy", "numpy reverse", "numpy forward", "native reverse", rarer[turn]]
        return [way for way in ways if "forward" not in way or "custom_vjp" not in program.source]
    return ["numpy", "native", "numpy unoptimised" if turn else "native unoptimised"]


def _load(program: Program, path: Path) -> Callable[..., Any]:
    path.write_text(program.text())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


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
        self._verdict = Verdict()
        self._slope = functools.cache(Slope)

    def judge(self, ways: Sequence[str]) -> Verdict:
        program, verdict = self._program, self._verdict
        try:
            function = _load(program, self._path)
            references = [Reference(program, sizes) for sizes in program.calls]
        except (Invalid, SyntaxError) as error:
            return Verdict(INVALID, detail=str(error))
        for way in ways:
            try:
                self._run(way, function, references)
            except PassError as error:
                self._note(FAILED, way, _gist(error), str(error))
            except anfir.CompileError as error:
                self._note(REFUSED, way, _gist(error), str(error))
            except Mismatch as error:
                # Shrinking may move a wrong value from an argument to a result.
                part = re.sub("^argument.*", "result", _gist(error).partition(":")[0])
                self._note(FAILED, way, part, str(error))
            except Exception as error:
                self._note(FAILED, way, _gist(error), traceback.format_exc(-4))
            if verdict.status != AGREED:
                break
        verdict.calls, verdict.excused = len(references), sum(r.is_excused for r in references)
        return verdict

    def _note(self, status: str, way: str, symptom: str, detail: str) -> None:
        vars(self._verdict).update(status=status, way=way, symptom=symptom, detail=detail)

    def _run(self, way: str, function: Callable[..., Any], references: list[Reference]) -> None:
        backend, *options = way.split()
        if "reverse" in options:
            function = reverse_mode(function, len(self._program.parameters))
        if "forward" in options:
            function = forward_mode(function)
        plugins = [*self._plugins, *[_WithoutSimplify()] * ("unoptimised" in options)]
        compiled = anfir.compile(function, backend=backend, plugins=plugins)
        is_derivative = "reverse" in options or "forward" in options
        for call, reference in enumerate(references[: 1 if "unoptimised" in options else None]):
            self._verdict.call = call
            self._announce(way, call)
            if not is_derivative:
                self._compare(compiled, reference)
            elif (slope := self._slope(reference)).is_reliable:
                self._verdict.slopes += 1
                check = slope.check_reverse if "reverse" in options else slope.check_forward
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    check(compiled)

    def _compare(self, compiled: Callable[..., Any], reference: Reference) -> None:
        found = outcome(compiled, self._program, reference.sizes)
        if difference := reference.difference(found):
            where, text = difference
            if where == "exception":
                text = f"raised {found[where]} where CPython raised {reference.outcome[where]}"
            raise Mismatch(text)


def _gist(error: Exception) -> str:
    """The first line without the names, numbers and places that shrinking changes."""
    return re.sub(r"\[.*?\]|\(.*\)|\b[a-z]\d+|\d+", "", str(error).partition("\n")[0])[:90]
