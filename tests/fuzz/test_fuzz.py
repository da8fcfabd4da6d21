"""A seeded slice of the fuzzer, and proof that it sees the faults that it is meant to see."""

import os
import threading

import numpy as np
import pytest
from click.testing import CliRunner

import anfir
from anfir import ir, ops
from anfir.passes import Pass
from fuzz.__main__ import main
from fuzz.campaign import Tally, description, exposing, save, shrunk
from fuzz.kinds import KINDS
from fuzz.planted import BUGS
from fuzz.program import Parameter, Program
from fuzz.reference import Reference
from fuzz.trial import AGREED, FAILED, INVALID, REFUSED
from fuzz.worker import Worker

SLICES = [
    *(("arrays", range(first, first + 20)) for first in range(0, 40, 20)),
    ("comparisons", range(90)),
    ("edges", range(4, 24)),
    ("loops", range(16)),
    ("matrices", range(24)),
    ("stencils", range(8)),
    ("tapes", range(2)),
]
# Every other program of the slices must compile.
REFUSALS = {
    ("comparisons", 10): "compiled to give numpy.bool",
    ("comparisons", 17): "handing a function or an iterator back to Python",
    ("comparisons", 53): "this use of a SimpleNamespace",
    ("comparisons", 62): "this use of a Key",
    ("comparisons", 64): "compiled to give numpy.bool",
}
# Where to start looking for a planted bug so that it is soon found, and in which way.
EXPOSED = {
    "unlike-types-never-equal": (184, "numpy"),
    "computed-zero-beats-a-pole": (25, "numpy reverse"),
    "discarded-value-poisons": (54, "numpy reverse once"),
    "pivots-too-seldom": (161, "native"),
}


def program_of(*lines, is_smooth=False):
    source = "\n    ".join(["def f(x):", *lines])
    x = Parameter("x", ("n", "3"), "float64", "F", has_edges=False)
    return Program(source, (x,), ({"n": 4}, {"n": 70}), 0, is_smooth)


@pytest.fixture(scope="module")
def worker():
    with Worker(patience=300) as worker:
        yield worker


@pytest.mark.parametrize(("kind", "seeds"), SLICES, ids=str)
def test_random_programs_agree_with_cpython(worker, kind, seeds):
    tally = Tally()
    for program in map(KINDS[kind].generate, seeds):
        verdict = worker.judge(program)
        assert verdict.status != FAILED, description(*shrunk(worker, program, verdict))
        words = REFUSALS.get((kind, program.seed))
        assert (verdict.status == REFUSED) == bool(words), description(program, verdict)
        assert not words or words in verdict.detail
        tally.add(program, verdict)
    assert tally.statuses[INVALID] <= 0.1 * len(seeds)
    assert tally.excused <= 0.1 * tally.calls


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_always_gives_one_program_and_its_text_reads_back(kind):
    generate = KINDS[kind].generate
    for seed in range(50):
        assert Program.from_text(generate(seed).text()) == generate(seed)


class Planted:
    """A plugin that puts one primitive in the place of another, or else fails outright."""

    def __init__(self, old, new=None):
        self.old, self.new = old, new

    @anfir.hookimpl
    def anfir_pipeline(self, pipeline):
        pipeline.insert(Pass(self.plant), before="fuse")

    def plant(self, graph):
        for node in ir.statements(graph):
            if node.is_apply(getattr(ops, self.old)):
                if self.new == "crash":
                    os._exit(7)
                if self.new == "hang":
                    threading.Event().wait()
                node.set_input(0, ir.ValueNode(getattr(ops, self.new)))
        return True


def test_a_wrong_answer_is_found_shrunk_and_saved(tmp_path):
    program = program_of(
        "y = np.exp(x) + 1",
        "for i in range(2):",
        "    y[i] += np.tanh(y.sum(axis=0) * np.cos(x[i] - 2))",
        "return x * 2, y",
    )
    with Worker(plugins=[Planted("cos", "sin")], patience=300) as worker:
        small, verdict = shrunk(worker, program, worker.judge(program))
    assert verdict.status == FAILED
    assert "np.cos" in small.source and small.source.count("np.") == len(small.calls) == 1
    assert Program.from_text(save(tmp_path, small, verdict).read_text()) == small


@pytest.mark.parametrize("name", [name for name in BUGS if name not in EXPOSED])
def test_a_bug_can_still_be_planted(name):
    with Worker(bug=BUGS[name], patience=300) as worker:
        assert worker.judge(program_of("return 1.0"), ["numpy"]).status == AGREED


@pytest.mark.parametrize("name", EXPOSED)
def test_a_planted_bug_is_found_by_its_kind_of_program(name):
    bug, (first, way) = BUGS[name], EXPOSED[name]
    assert exposing(bug, map(KINDS[bug.kind].generate, range(first, first + 200)), (way,))


def test_a_wrong_derivative_is_found():
    program = program_of("return np.sin(x).sum()", is_smooth=True)
    with Worker(plugins=[Planted("cos", "sin")], patience=300) as worker:
        verdicts = [
            worker.judge(program, [f"numpy{mode}"]) for mode in ("", " reverse", " forward")
        ]
    assert [verdict.symptom for verdict in verdicts] == ["", "gradient", "tangent"]


def test_a_crash_is_a_finding_and_the_worker_starts_again():
    with Worker(plugins=[Planted("cos", "crash")], patience=300) as worker:
        assert worker.judge(program_of("return np.cos(x)")).symptom == "crash"
        assert worker.judge(program_of("return np.sin(x)")).status == AGREED


def test_a_hang_is_a_finding():
    with Worker(plugins=[Planted("cos", "hang")], patience=2) as worker:
        assert worker.judge(program_of("return np.cos(x)")).symptom == "hang"


@pytest.mark.parametrize(
    "line",
    [
        "return np.exp(x).sum() - np.exp(x).sum(axis=1).sum()",
        "return np.where(np.log(np.exp(x)) > x, 1, 0)",
        "y = np.ones((200, 200, 2)); return (y.T * 2 + y.T.copy()).sum(axis=1)",
    ],
)
def test_rounding_and_reused_temporaries_raise_no_alarm(worker, line):
    assert worker.judge(program_of(line)).status == AGREED


def test_a_kink_is_not_differentiated(worker):
    corner = float(program_of().arguments({"n": 4})[0][0, 0])
    verdict = worker.judge(program_of(f"return np.abs(x[0, 0] - {corner})", is_smooth=True))
    assert (verdict.status, verdict.slopes) == (AGREED, 0)


@pytest.mark.parametrize(("line", "status"), [("return y", INVALID), ("return lambda: x", REFUSED)])
def test_what_cannot_be_compared_is_no_finding(worker, line, status):
    assert worker.judge(program_of(line)).status == status


def test_the_command_reports_coverage(tmp_path):
    options = ["--seed", "0", "--count", "2", "--way", "numpy", "--coverage", "--out", tmp_path]
    result = CliRunner().invoke(main, options)
    assert result.exit_code == 0, result.output
    assert "2 agreed" in result.output
    primitives, rules = result.output.splitlines()[-2:]
    assert "fourier" in primitives and "multiply," not in primitives
    assert "rules reached" in rules and "forward_unwritten" not in rules


@pytest.mark.parametrize(("factor", "is_excused"), [("1e200", True), ("np.inf", False)])
def test_only_a_product_that_overflows_may_be_nan_for_infinite(factor, is_excused):
    program = program_of(f"return (abs(x) * {factor}) @ np.full(3, 1e200)")
    reference = Reference(program, program.calls[0])
    found = reference.outcome | {"result": np.full(4, np.nan)}
    assert (reference.difference(found) is None) == is_excused


@pytest.mark.parametrize("mixed", ["y.T.copy()", "y.T"])
def test_a_reused_temporary_excuses_no_memory_order(mixed):
    program = program_of(f"y = np.ones((300, 300)); return y.T * 2 + {mixed}")
    reference = Reference(program, program.calls[0])
    found = reference.outcome | {"order of result": "C: True, F: False"}
    assert found != reference.outcome
    assert reference.difference(found)


def test_a_wide_int_may_raise_but_not_wrap():
    program = program_of("return len(x) * 2**62 // 2**62")
    reference = Reference(program, program.calls[0])
    assert reference.difference(reference.outcome | {"exception": "OverflowError"}) is None
    assert reference.difference(reference.outcome | {"result": 0})
