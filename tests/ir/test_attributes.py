"""The verifier reports an attr or a flag that is misplaced, mistyped or false."""

import numpy as np
import pytest

import anfir
from anfir import ir, ops
from anfir.ir.attributes import ATTRIBUTES, GRAPH_FLAGS
from anfir.ops.attributes import FROZEN
from anfir.passes import Pass


def doubled_in_place(x):
    before = x[0]
    x[0] = 2 * before
    y = x.copy()
    y[1] = before
    return np.sin(y)


def first_call_of(prim, graph):
    return next(node for node in ir.statements(graph) if node.prim is prim)


@pytest.fixture
def graph():
    return anfir.compile(doubled_in_place).stages(np.ones(100))["find_aliases"]


@pytest.mark.parametrize("name", sorted(set(ATTRIBUTES) - {"parallel"}))
def test_an_attr_on_a_call_that_cannot_have_it(graph, name):
    first_call_of(ops.sin, graph).attrs[name] = {
        "moved": (),
        "arguments": (),
        "library": "numpy.sum",
        "shown_to": "python",
        "from_python": "python",
    }.get(name, True)
    with pytest.raises(ir.VerifyError, match=f"`{name}`, which this call cannot have"):
        ir.verify(graph)


@pytest.mark.parametrize("value, complaint", [(1, "which is no bool"), (False, "leave it out")])
def test_an_attr_with_a_wrong_value(graph, value, complaint):
    first_call_of(ops.load, graph).attrs["borrow"] = value
    with pytest.raises(ir.VerifyError, match=complaint):
        ir.verify(graph)


@pytest.mark.parametrize("name", sorted(GRAPH_FLAGS))
def test_a_flag_with_a_wrong_value(graph, name):
    graph.flags[name] = b"yes"
    with pytest.raises(ir.VerifyError, match=f"the flag `{name}` with b'yes'"):
        ir.verify(graph)


def test_a_plugin_may_keep_notes_of_its_own(graph):
    first_call_of(ops.sin, graph).attrs["mine"] = graph.flags["mine"] = "anything"
    ir.verify(graph)


@pytest.mark.parametrize("tidy", [False, True])
@pytest.mark.parametrize("prim", [ops.get, ops.load, ops.Holds])
def test_frozen_on_memory_that_is_written(prim, tidy):
    def freeze_wrongly(graph):
        nodes = (x for x in ir.statements(graph) if prim in (x.prim, *type(x.prim).__mro__))
        FROZEN.mark(next(node for node in nodes if not FROZEN.is_on(node)))
        return True

    class Plugin:
        @anfir.hookimpl
        def anfir_pipeline(self, pipeline):
            pipeline.insert(Pass(freeze_wrongly, tidy=tidy), after="find_aliases")

    with pytest.raises(anfir.PassError, match=r"`freeze_wrongly` broke .* reads as constant"):
        anfir.compile(doubled_in_place, plugins=[Plugin()])(np.ones(100))
