"""Every stage of every case verifies, and each kind of stage survives being written as text.

Writing, reading and comparing cost several times what compiling does, so the cases share that
work: each takes every twelfth stage that changed the graph, from a start that its name fixes.
`ANFIR_TEST_ALL=1` makes each take them all.
"""

import functools
import itertools
import os
import zlib

import numpy as np
import pytest

import anfir
from anfir import ir
from anfir.passes.observers import AfterOnly, snapshot
from anfir.passes.specialize import SizeHistory
from conformance import all_cases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:the matrix subclass")

STRIDE = 1 if os.environ.get("ANFIR_TEST_ALL") else 12


def check_round_trip(name, graph):
    nodes = [node for node in ir.walk(graph) if isinstance(node, ir.CNode)]
    assert all(node.debug_info.source_location for node in nodes), name
    assert len({node.fullname_with_scope for node in nodes}) == len(nodes), name
    text = ir.dump_ir(graph)
    copy = ir.parse_ir(text)
    ir.verify(copy)
    ir.assert_structural_equal(graph, copy)
    assert ir.structural_hash(graph) == ir.structural_hash(copy), name
    assert ir.dump_ir(copy) == text, name


class RoundTrips(AfterOnly):
    def __init__(self, case):
        self.turns = itertools.count(zlib.crc32(case.name.encode()))

    def after(self, name, graph, changed, seconds):
        if changed and next(self.turns) % STRIDE == 0:
            check_round_trip(name, snapshot(graph))

    def check(self, compiled, *args, **kwargs):
        compiled.lower((*args, *kwargs.values()), tuple(kwargs), SizeHistory(), [self])

    def jit(self, fn):
        """For scenarios: checks the stages of each call, and then runs the plain function."""

        @functools.wraps(fn)
        def call(*args, **kwargs):
            self.check(anfir.compile(fn), *args, **kwargs)
            return fn(*args, **kwargs)

        return call


@pytest.mark.parametrize(
    "case", [case for case in all_cases() if not (case.refusal or case.strict_refusal)], ids=str
)
def test_stages(case):
    trips = RoundTrips(case)
    if case.is_scenario:
        case.fn(trips.jit)
        return
    args = case.calls[0](np.random.default_rng(0))
    trips.check(anfir.compile(case.fn), *args)
    if case.wrt:
        trips.check(anfir.grad(case.fn, case.wrt), *args)
