"""`f.stages`, and the chains that lead from each node back to the source."""

import numpy as np
import pytest
from checks import calls_of, last_stage

import anfir
from anfir import ir, ops

UNIT = np.ones(1)  # a global in a recursive function is lifted to a parameter


def power(x, n):
    return UNIT[0] if n == 0 else x * power(x, n - 1)


def program(x, c, n):
    def scaled(v):
        return c * v

    total = 0.0
    for i in range(n):
        if x[i] > 9.0:
            break
        total += scaled(x[i]) * 1
    else:
        total += 1.0
    while total > 100.0:
        total *= c
    if total < 0.0:
        total = -total
    squares = [v * v for v in x]
    return total * power(c, n) + squares[0] + np.sum(np.exp(x) * x)


@pytest.fixture(scope="module")
def stages():
    return anfir.grad(program, (0, 1)).stages(np.ones(12), 0.5, 3)


def test_stages_in_order():
    optimize = ["inline", "lift_closures", "split_complex", "find_aliases", "simplify"]
    assert list(anfir.grad(lambda x: x * x).stages(1.0)) == [
        *["parse", "resolve", "specialize", "lower_try", "auto_monad", *optimize],
        "split_columns",
        *["expand_j", *(f"{name}.2" for name in optimize), "expand_j.2", "fuse", "plan_buffers"],
    ]


def test_snapshots_are_separate_and_well_formed(stages):
    everything = [graph for root in stages.values() for graph in ir.graphs(root)]
    assert len(everything) == len(set(everything))
    for root in stages.values():
        ir.verify(root)
    assert len(calls_of(ops.j, stages["simplify"])) == 1
    assert calls_of(ops.j, stages["expand_j"]) == []


def test_every_node_leads_to_the_users_source(stages):
    for name, root in stages.items():
        files = {node.debug_info.call_path[-1].file for node in ir.statements(root)}
        assert files == {__file__}, name


def test_stages_runs_nothing(jit, capsys):
    @jit
    def f(a):
        a[0] = 1.0
        print("ran")

    a = np.zeros(3)
    assert "parse" in f.stages(a=a)
    assert (a[0], capsys.readouterr().out, f.compilations) == (0.0, "", 0)


def test_labels_of_parsed_graphs_and_variables():
    def f(x, n):
        while n > 0:
            if x > 1:
                x = x * 0.5
            n -= 1
        return x

    root = anfir.compile(f).stages(1.0, 2)["parse"]
    assert [graph.debug_info.label for graph in ir.graphs(root)] == ["f", "↻f", "✓↻f", "✗↻f"]
    assert [p.debug_info.label for p in ir.graphs(root)[1].parameters] == ["фn", "фx"]
    assert root.output.debug_info.label == "ф↓x"


def test_label_counts_runs_and_stops_at_a_new_thing():
    origin = ir.GraphDebugInfo("f")
    info = origin
    for kind in (ir.TraceForAfter, ir.TraceCopy, ir.TraceWhileAfter, ir.TraceGradBprop):
        info = ir.GraphDebugInfo(trace_info=kind(info))
    assert info.label == "◂2↓f"
    resolved = ir.NodeDebugInfo("g", trace_info=ir.TraceResolve(info))
    assert resolved.label == "g"
    assert [link.name for link in resolved.chain()] == [
        *("resolve", "grad_bprop", "while_after", "copy", "for_after")
    ]


def test_trace_guards_nest():
    origin = ir.NodeDebugInfo("x")
    with ir.TraceGuard(ir.TracePhi(origin)):
        with ir.TraceGuard(ir.TraceGradSens(origin)):
            inner = ir.NodeDebugInfo()
        outer = ir.NodeDebugInfo()
    assert (inner.label, outer.label, ir.NodeDebugInfo().trace_info) == ("▽x", "фx", None)


def wave(v):
    return np.sin(v)


def calls_wave(v):
    return 2.0 * wave(v)


def test_inlined_node_remembers_its_call():
    (node,) = calls_of(ops.sin, last_stage(calls_wave, 1.0))
    path = [(at.function, at.text[at.column : at.end_column]) for at in node.debug_info.call_path]
    assert path == [("wave", "np.sin(v)"), ("calls_wave", "wave(v)")]


def test_gradient_node_names_its_forward_node():
    (node,) = calls_of(ops.cos, last_stage(anfir.grad(calls_wave), 1.0))
    assert node.primal_attrs["forward_node_name"] == "sin"
    assert [info.source_location.function for info in node.primal_debug_infos] == ["wave"]
    assert not node.in_forward_flag


def test_fused_node_lists_its_members():
    (node,) = calls_of(ops.fused, last_stage(calls_wave, np.ones(20)))
    places = [info.source_location for info in node.fused_debug_infos]
    assert [at.text[at.column : at.end_column] for at in places] == ["np.sin(v)", "2.0 * wave(v)"]
