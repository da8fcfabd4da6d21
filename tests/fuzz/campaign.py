"""Runs many programs, keeps the tally, and shrinks and saves those that fail."""

import dataclasses
import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fuzz.planted import Bug
from fuzz.program import Program
from fuzz.shrinker import shrink
from fuzz.trial import AGREED, FAILED, INVALID, REFUSED, Verdict
from fuzz.worker import Worker


@dataclasses.dataclass
class Tally:
    statuses: Counter[str] = dataclasses.field(default_factory=Counter)
    refusals: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    reached: set[str] = dataclasses.field(default_factory=set)
    calls: int = 0
    excused: int = 0
    slopes: int = 0

    def add(self, program: Program, verdict: Verdict) -> None:
        self.statuses[verdict.status] += 1
        if verdict.status == REFUSED:
            self.refusals.setdefault(verdict.symptom, []).append(program.seed)
        self.reached |= verdict.reached
        self.calls += verdict.calls
        self.excused += verdict.excused
        self.slopes += verdict.slopes

    def summary(self, seconds: float) -> str:
        total = self.statuses.total()
        counts = ", ".join(f"{self.statuses[s]} {s}" for s in (AGREED, REFUSED, INVALID, FAILED))
        lines = [
            f"{total} programs, {total / seconds:.1f} a second: {counts}",
            f"{self.calls} calls, {self.excused} of them too ill-conditioned to judge in full; "
            f"{self.slopes} derivatives",
        ]
        for cause, seeds in sorted(self.refusals.items(), key=lambda item: -len(item[1])):
            lines.append(f"refused {len(seeds)}, first at seed {seeds[0]}: {cause}")
        return "\n".join(lines)


def shrunk(worker: Worker, program: Program, verdict: Verdict) -> tuple[Program, Verdict]:
    """A hang is left as it is, as each attempt would wait for it."""
    if verdict.symptom == "hang" or verdict.way == "CPython":
        return program, verdict
    verdicts = [verdict]

    def fails(candidate: Program) -> bool:
        found = worker.judge(candidate, [verdict.way])
        if is_same := (found.status, found.symptom) == (verdict.status, verdict.symptom):
            verdicts.append(found)
        return is_same

    return shrink(program, fails), verdicts[-1]


def applicable(ways: tuple[str, ...], program: Program) -> list[str]:
    """For a program that is not smooth, a derivative's way stands for its back end."""
    if program.is_smooth:
        return list(ways)
    return sorted({way.replace(" reverse", "").replace(" forward", "") for way in ways})


def exposing(
    bug: Bug, programs: Iterable[Program], ways: tuple[str, ...]
) -> tuple[Program, Verdict] | None:
    """The first that fails with the bug, and does not without it."""
    with Worker(bug=bug) as faulty, Worker() as sound:
        for program in programs:
            verdict = faulty.judge(program, applicable(ways, program))
            if verdict.status != FAILED:
                continue
            if verdict.way == "CPython":
                raise RuntimeError(f"the worker did not start: {verdict.detail}")
            if sound.judge(program, [verdict.way]).status == AGREED:
                return program, verdict
    return None


def description(program: Program, verdict: Verdict) -> str:
    """A Python file: the program, under a comment that says what went wrong."""
    place = f"Seed {program.seed}, {verdict.way}, with {program.calls[verdict.call]}"
    comment = textwrap.indent(f"{place}\n{verdict.detail.strip()}", "# ", lambda line: True)
    return f"{comment}\n{program.text()}"


def save(folder: Path, program: Program, verdict: Verdict) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"seed_{program.seed}.py"
    path.write_text(description(program, verdict))
    return path
