"""Every stage of every case verifies, leads back to source, and survives being written as text."""

import contextlib
import functools

import numpy as np
import pytest

import anfir
from anfir import ir
from conformance import all_cases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:the matrix subclass")


def check_stages(stages):
    for name, graph in stages.items():
        ir.verify(graph)
        nodes = [node for node in ir.walk(graph) if isinstance(node, ir.CNode)]
        assert all(node.debug_info.source_location for node in nodes), name
        assert len({node.fullname_with_scope for node in nodes}) == len(nodes), name
        text = ir.dump_ir(graph)
        copy = ir.parse_ir(text)
        ir.verify(copy)
        ir.assert_structural_equal(graph, copy)
        assert ir.structural_hash(graph) == ir.structural_hash(copy), name
        assert ir.dump_ir(copy) == text, name


def checking_jit(fn):
    """For scenarios: checks the stages of each call, and then runs the plain function."""

    @functools.wraps(fn)
    def call(*args, **kwargs):
        check_stages(anfir.compile(fn).stages(*args, **kwargs))
        return fn(*args, **kwargs)

    return call


@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_stages(case):
    with contextlib.suppress(*[anfir.CompileError] * case.may_refuse):
        if case.is_scenario:
            case.fn(checking_jit)
            return
        args = case.calls[0](np.random.default_rng(0))
        check_stages(anfir.compile(case.fn).stages(*args))
        if case.wrt:
            check_stages(anfir.grad(case.fn, case.wrt).stages(*args))
