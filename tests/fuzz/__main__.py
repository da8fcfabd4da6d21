"""The command line: `make fuzz`, or `PYTHONPATH=tests python -m fuzz`."""

import contextlib
import itertools
import random
import sys
import time
from pathlib import Path

import click

from fuzz import coverage
from fuzz.campaign import Tally, applicable, description, exposing, save, shrunk
from fuzz.kinds import KINDS
from fuzz.planted import BUGS
from fuzz.program import Program
from fuzz.trial import FAILED
from fuzz.worker import Worker

_DEFAULT_SECONDS = 60
_PROGRAMS_PER_BUG = 2000


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--kind", type=click.Choice(list(KINDS)), default="arrays", help="Of the programs.")
@click.option("--seconds", type=click.FloatRange(0), help="Start no program after this long.")
@click.option("--count", type=click.IntRange(1), help="Stop after this many programs.")
@click.option("--seed", type=click.IntRange(0), help="Of the first program; the others count up.")
@click.option("--way", "ways", multiple=True, help="Only this, as 'native' or 'numpy reverse'.")
@click.option("--coverage", "covers", is_flag=True, help="List unreached primitives and rules.")
@click.option("--shrink/--no-shrink", default=True, help="Cut failing programs down.")
@click.option("--show", is_flag=True, help="Print each program before it runs.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="fuzz-findings")
@click.option("--plant", type=click.Choice(["all", *BUGS]), multiple=True, help="Find this bug.")
def main(files, kind, seconds, count, seed, ways, covers, shrink, show, out, plant):
    """Compare anfir with CPython on random programs, or on FILES that an earlier run saved."""
    if plant:
        seeds = range(seed or 0, (seed or 0) + (count or _PROGRAMS_PER_BUG))
        found = [_is_found(name, seeds, ways) for name in (BUGS if "all" in plant else plant)]
        click.echo(f"{sum(found)} of {len(found)} planted bugs found")
        sys.exit(0 if all(found) else 1)
    if files:
        programs = (Program.from_text(path.read_text()) for path in files)
    else:
        seed = random.randrange(10**9) if seed is None else seed
        seconds = _DEFAULT_SECONDS if seconds is None and count is None else seconds
        programs = map(KINDS[kind].generate, itertools.count(seed))
        click.echo(f"starting at seed {seed}")
    tally, start, shrinking = Tally(), time.monotonic(), 0.0
    with Worker(covers) as worker, contextlib.suppress(KeyboardInterrupt):
        for program in itertools.islice(programs, count):
            if show:
                click.echo(program.text())
            verdict = worker.judge(program, applicable(ways, program))
            tally.add(program, verdict)
            if verdict.status == FAILED:
                found = time.monotonic()
                save(out, program, verdict)  # in case shrinking is interrupted
                finding = shrunk(worker, program, verdict) if shrink else (program, verdict)
                click.echo(f"{description(*finding)}# saved as {save(out, *finding)}\n")
                shrinking += time.monotonic() - found
            elif show:
                click.echo(f"{verdict.status} {verdict.detail}\n")
            if seconds is not None and time.monotonic() - start >= seconds:
                break
    click.echo(tally.summary(time.monotonic() - start - shrinking))
    if covers:
        click.echo(coverage.report(tally.reached))
    sys.exit(1 if tally.statuses[FAILED] else 0)


def _is_found(name: str, seeds: range, ways: tuple[str, ...]) -> bool:
    bug = BUGS[name]
    if finding := exposing(bug, map(KINDS[bug.kind].generate, seeds), ways):
        program, verdict = finding
        click.echo(f"{name}: seed {program.seed}, {verdict.way}, {verdict.symptom}")
    else:
        click.echo(f"{name}: not found in {len(seeds)} programs")
    return finding is not None


if __name__ == "__main__":
    main()
