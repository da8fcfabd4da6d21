"""IR text that release 0.1.0 stored opens, compiles and means what it meant.

The archive is never written again: `format1/record.py` says how it was made.
"""

import functools
import pickle
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from conformance.compare import assert_same

from anfir import ir
from anfir.api.standalone import to_native
from anfir.backends.numpy import NumPyProgram
from anfir.compiling import compiling
from anfir.ir.constants import WELL_KNOWN, name_of
from anfir.passes.pipeline import typed_pipeline
from tests.ir.format1.outcome import outcome
from tests.ir.format1.programs import CALLS

UNTYPED = ("parse", "resolve")
# `to_native` hands back numbers and arrays, but no lists and nothing that is published.
NATIVE = [name for name in CALLS if name not in ("containers", "written_back")]


@pytest.fixture
def more_builtins():
    """These read back as names alone, which cannot run. Handlers and printing call them."""
    named = {name_of(f): f for f in (bool, complex, isinstance, object, print, str.format)}
    with mock.patch.dict(WELL_KNOWN, named):
        yield


@functools.cache
def stored_files():
    with tarfile.open(Path(__file__).parent / "format1" / "stages.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def stages_of(name):
    """The text of each stage, leaving out those in which a pass changed nothing."""
    first_with_text = {}
    for path, content in stored_files().items():
        if Path(path).match(f"{name}/*.ir"):
            first_with_text.setdefault(content.decode(), Path(path).stem)
    assert {"parse", "specialize"} <= set(first_with_text.values())
    return {stage: text for text, stage in first_with_text.items()}


def finished(graph, stage):
    """After the passes that followed this stage in 0.1.0. Running some again does no harm."""
    pipeline = typed_pipeline()
    if stage in ("fuse", "plan_buffers"):
        names = [getattr(step, "name", None) for step in pipeline.steps]
        del pipeline.steps[: names.index(stage) + 1]
    with compiling():
        return pipeline.run(graph)


def assert_runs_as_recorded(name, evaluate, where):
    inputs, recorded = pickle.loads(stored_files()[f"{name}/run.pickle"])
    got = outcome(evaluate, inputs)
    assert_same(got, recorded, where=where)
    for new, old in zip(got.get("results", ()), recorded.get("results", ()), strict=True):
        if isinstance(old, np.ndarray):
            assert new.flags.f_contiguous == old.flags.f_contiguous, where


@pytest.mark.parametrize("name", CALLS)
def test_every_stage_opens_and_is_written_again(name):
    for stage, text in stages_of(name).items():
        graph = ir.parse_ir(text, stage)
        ir.verify(graph)
        copy = ir.parse_ir(ir.dump_ir(graph), stage)
        ir.verify(copy)
        ir.assert_structural_equal(graph, copy)


@pytest.mark.parametrize("name", CALLS)
def test_every_typed_stage_compiles_and_gives_the_recorded_values(name, more_builtins):
    for stage, text in stages_of(name).items():
        if stage not in UNTYPED:
            program = NumPyProgram(finished(ir.parse_ir(text, stage), stage))
            assert_runs_as_recorded(name, lambda *values: program.evaluate(values), stage)


@pytest.mark.parametrize("name", NATIVE)
def test_the_first_typed_stage_becomes_native_code(name, more_builtins):
    graph = ir.parse_ir(stages_of(name)["specialize"])
    assert_runs_as_recorded(name, to_native(graph), "specialize")
