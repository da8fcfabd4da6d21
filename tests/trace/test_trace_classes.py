"""Each `TraceInfo` class, with its name and symbol, from the smallest program that makes it."""

import functools
import inspect
import re

import numpy as np
import pytest

import anfir
from anfir import ir

ARGUMENTS = {"x": np.ones((9, 9)), "single": np.ones(9, np.float32), "c": True, "n": 2}


def branches(x, c):
    if c:
        x = -x
    return x


def branches_on_an_int(x, n):
    if n:
        x = -x
    return x


def chooses(x, c):
    return x if c else -x


def counts_down(n):
    while n > 0:
        n -= 1


def loops_on_an_int(n):
    while n:
        n -= 1


def counts_up(x, n):
    for i in range(n):
        x = x + i
    return x


def breaks(n):
    while n > 0:
        break


def layer(w):
    return lambda x: w * x


def with_default(x, k=2):
    return x * k


def with_star(*a):
    return a[0] + a[1]


def with_stars(**kw):
    return -kw["k"]


def wave(x):
    return np.sin(x)


def calls_wave(x):
    return wave(x)


def sines(x):
    return np.sin(x).sum()


def recursive_closure(x, n):
    def power(k):
        return 1.0 if k == 0 else x.sum() * power(k - 1)

    return power(n)


def repeated(f, x, n):
    return x if n == 0 else repeated(f, f(x), n - 1)


FIRST, SECOND, SLOPE = layer(np.ones(9)), layer(np.zeros(9)), anfir.grad(sines)

# Patterns for the name and the symbol, and the program.
TABLE = {
    ir.TracePhi: ("phi", "ф", branches),
    ir.TraceIfStmtTrueBranch: ("if_true", "✓", branches),
    ir.TraceIfStmtFalseBranch: ("if_false", "✗", branches),
    ir.TraceIfStmtAfterBranch: ("if_after", "↓", branches),
    ir.TraceIfExpTrueBranch: ("ifexp_true", "↰", chooses),
    ir.TraceIfExpFalseBranch: ("ifexp_false", "↱", chooses),
    ir.TraceWhileHeader: ("while_header", "↵", counts_down),
    ir.TraceWhileBody: ("while_body", "↻", counts_down),
    ir.TraceWhileAfter: ("while_after", "↓", counts_down),
    ir.TraceForHeader: ("for_header", "↵", counts_up),
    ir.TraceForBody: ("for_body", "↻", counts_up),
    ir.TraceForRolledBody: ("for_rolled_body", "R_", counts_up),
    ir.TraceForAfter: ("for_after", "↓", counts_up),
    ir.TraceIterator: ("iterator", "@", counts_up),
    ir.TraceLoopEnd: ("loop_end", "⇊", breaks),
    ir.TraceListComp: ("ListComp", "G_", lambda x: [x * k for k in (1, 2)]),
    ir.TraceForceBool: ("force_bool", "force_bool_", branches_on_an_int),
    ir.TraceForceWhileCond: ("force_while_cond", "force_while_cond_", loops_on_an_int),
    ir.TraceResolve: ("resolve", "resolve_", lambda x: np.sin(x)),
    ir.TraceCombileLikeGraphs: ("CombileLike", "L_", lambda x: FIRST(x) + SECOND(x)),
    ir.TraceEvaluatorGenGraph: (
        "GenEvaluatorGraph",
        "gen_evaluator_graph_",
        lambda x: with_default(x),
    ),
    ir.TraceGenerateVarArg: ("GenerateVarArg", "gen_var_arg_", lambda x: with_star(x, x)),
    ir.TraceGenerateKwArg: ("GenerateKwArg", "gen_kw_arg_", lambda x: with_stars(k=x)),
    ir.TraceGenMetaFuncGraph: ("GenMetaFuncGraph", "meta_", lambda x: sum((x, x))),
    ir.TraceDoSignature: ("DoSignature", "", lambda single, x: single + x),
    ir.TraceMixedPrecision: ("MixedPrecision", "C_", anfir.mixed_precision(sines, np.float32)),
    ir.TraceSpecialize: (r"specialize\d+", r"\d+_", lambda x: x),
    ir.TraceGradOperation: ("grad_ops", "grad_", SLOPE),
    ir.TraceVmapOperation: ("vmap_ops", "vmap_", anfir.vmap(wave, in_axes=0, out_axes=0)),
    ir.TraceShard: ("shard_ops", "shard_", anfir.shard(wave, in_axes=0, out_axes=0, parts=2)),
    ir.TraceExpandJ: ("expand_j", "j_", SLOPE),
    ir.TraceGradFprop: ("grad_fprop", "▸", SLOPE),
    ir.TraceGradBprop: ("grad_bprop", "◂", SLOPE),
    ir.TraceGradFpropApp: ("grad_fprop_app", "▲", SLOPE),
    ir.TraceGradBpropApp: ("grad_bprop_app", "▼", SLOPE),
    ir.TraceGradSens: ("grad_sens", "▽", SLOPE),
    ir.TraceEquiv: (r"equiv\d+", r"equiv_\d+_", SLOPE),
    ir.TraceTrasformK: ("TraceTrasformK", "k_", SLOPE),
    ir.TraceGetEnv: ("get_env", "get_env_", anfir.grad(recursive_closure)),
    ir.TraceCopy: ("copy", "", calls_wave),
    ir.TraceOpt: ("opt", "", lambda x: x.T.T + 1),
    ir.TraceTransform: ("transform", r"\w+_", lambda x, n: repeated(wave, x, n)),
    ir.TracePartialTransform: (
        "PartialTransform",
        "partial_trans_",
        lambda x: functools.partial(with_default, x)(x),
    ),
    ir.TraceSegmentTransform: ("segment_transform", "seg_trans_", lambda x: np.tanh(x * 2 + 1)),
}


def links(root):
    for graph in ir.graphs(root):
        used = (x for node in graph.order for x in node.inputs)
        for thing in (graph, *graph.parameters, *graph.order, *used):
            yield from thing.debug_info.chain()


@pytest.mark.parametrize("side", [2, 9])
@pytest.mark.parametrize("kind", TABLE, ids=lambda kind: kind.__name__)
def test_smallest_trigger(kind, side):
    name, symbol, program = TABLE[kind]
    given = ARGUMENTS | {"x": np.ones((side, side))}
    arguments = [given[name] for name in inspect.signature(program).parameters]
    stages = anfir.compile(program).stages(*arguments)
    found = [link for root in stages.values() for link in links(root) if type(link) is kind]
    assert found
    for link in found:
        assert re.fullmatch(name, link.name) and re.fullmatch(symbol, link.symbol)
        assert link.debug_info.source_location.file == __file__


def test_a_rule_links_its_node_to_the_one_that_matched():
    f = anfir.compile(lambda x: x.transpose(1, 0, 2).T + 1)
    found = links(f.stages(np.ones((2, 3, 4)))["simplify"])
    places = {link.debug_info.source_location for link in found if type(link) is ir.TraceOpt}
    assert "x.transpose(1, 0, 2).T" in {at.text[at.column : at.end_column] for at in places}


def test_the_table_has_every_class():
    exported = {name for name in ir.__all__ if name.startswith("Trace")}
    assert exported - {"TraceInfo", "TraceGuard"} == {kind.__name__ for kind in TABLE}
    assert len(TABLE) == 44
