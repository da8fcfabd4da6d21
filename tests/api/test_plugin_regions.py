"""Passes that build, copy and analyse loops and branches."""

import numpy as np
import pytest

import anfir
from anfir import ir, ops
from anfir.passes import Dataflow, Pass, copy_body, observed_shape, retype_carried, rewrite
from tests.api.plugin_samples import rewriting, with_rules


def loops_in(graph):
    return [node for node in ir.statements(graph) if node.prim is ops.loop]


def test_a_branch_keeps_its_checks_on_their_own_side(jit):
    class SafeLog(ir.Rewriter):
        def visit_log(self, node):
            (x,) = node.operands

            def not_positive():
                ops.check(ops.equal(x, 0), ValueError, "negative")
                return [ops.constant(-99.0)]

            return ops.branch(ops.greater(x, 0), lambda: [ops.log(x)], not_positive)[0]

    f = jit(lambda x: np.log(x), plugins=[rewriting(SafeLog, after="inline")])
    assert (f(1.0), f(0.0)) == (0.0, -99.0)
    with pytest.raises(ValueError, match="negative"):
        f(-1.0)


def test_a_branch_without_results_is_kept(jit):
    class Guard(ir.Rewriter):
        def visit_sqrt(self, node):
            def fail():
                ops.check(ops.greater(node.operands[0], -5), ValueError, "far below zero")
                return []

            ops.branch(ops.less(node.operands[0], 0), fail, list)

    f = jit(lambda x: np.sqrt(x), plugins=[rewriting(Guard, after="simplify")])
    assert f(4.0) == 2.0
    with pytest.raises(ValueError, match="far below"):
        f(-9.0)


def test_a_rewriter_builds_a_loop(jit):
    class Newton(ir.Rewriter):
        def visit_sqrt(self, node):
            (x,) = node.operands

            def step(_, y):
                return [ops.multiply(ops.add(y, ops.divide(x, y)), 0.5)]

            return ops.repeat(ops.constant(2), step, [x])[0]

    f = jit(lambda x: np.sqrt(x), plugins=[rewriting(Newton, after="inline")])
    assert f(9.0) == 3.4


class Unroll(ir.Rewriter):
    def visit_loop(self, node):
        loop = ops.Loop(node)
        count, values = ops.constant_or(loop.trip_count), loop.initial_values
        if count is None or count > 8 or not loop.runs_to_its_end:
            return None
        for i in range(count):
            _, *values = copy_body(loop.body, [i, *values])
        return values


def nested(x, out):
    a, b = 0.0, 1.0
    for i in range(6):
        for j in range(5):
            if x[i] > x[j]:
                out[i] += np.sin(a) * x[j]
            a, b = b, a + x[j] * out[i]
    return a + b


@pytest.mark.parametrize("after", ["inline", "simplify"])
def test_nested_loops_with_writes_are_unrolled(jit, after):
    x, plugins = np.linspace(1, 0, 20) ** 2, [rewriting(Unroll, after=after)]
    ours, theirs = np.ones(20), np.ones(20)
    f = jit(nested, plugins=plugins)
    assert f(x, ours) == pytest.approx(nested(x, theirs))
    np.testing.assert_allclose(ours, theirs)
    assert not loops_in(f.stages(x, ours)["Unroll"])
    assert loops_in(jit(nested).stages(x, ours)[after])
    with pytest.raises(IndexError):
        f(x, np.ones(3))


def test_a_copy_takes_substitutions():
    class Swap(ir.Rewriter):
        def visit_cond(self, node):
            a, b = node.func_graph.arguments
            return copy_body(ops.Cond(node).if_true, substitutions={a: b, b: a})

    def f(a, b):
        return np.sin(a) - b if a > b else 0.0 * np.cos(a)

    plugins = [rewriting(Swap, after="simplify")]
    assert anfir.compile(f, plugins=plugins, backend="numpy")(1.0, 2.0) == np.sin(2.0) - 1


def test_a_loop_carries_another_dtype(jit):
    class Narrow(ir.Rewriter):
        def visit_loop(self, node):
            return retype_carried(node, {0: np.float32})

    def total(x):
        s = 0.0
        for item in x:
            s += item
        return s

    x, expected = np.full(50, 0.1), 0.0
    for item in x:
        expected = float(np.float32(expected + item))
    assert jit(total, plugins=[rewriting(Narrow, after="simplify")])(x) == expected != total(x)


def test_a_sum_from_zero_carries_no_tag():
    def total(x):
        s = 0.0
        for item in x:
            s += item
        return s

    f = anfir.compile(total)
    (loop,) = loops_in(f.stages(np.ones(20))["simplify"])
    assert [str(x.type) for x in ops.Loop(loop).carried] == ["f64"]
    assert [type(f(np.ones(n))) for n in (20, 30, 0)] == [np.float64, np.float64, float]


class NotNegative(Dataflow):
    def join(self, first, second):
        return first and second

    def generic_visit(self, node):
        return False

    def visit_value_node(self, node):
        return isinstance(node.value, float) and node.value >= 0

    def visit_exp(self, node):
        return True

    def visit_add(self, node):
        return all(map(self.visit, node.operands))


def test_facts_flow_round_a_loop():
    def f(x, n):
        up, late, later = np.exp(x), np.exp(x), np.exp(x)
        for _ in range(n):
            up, late, later = up + np.exp(up), x + late, later + late
        return up, later

    graph = anfir.compile(f).stages(np.float64(1), 3)["simplify"]
    facts = NotNegative().solve(graph)
    assert [facts[x] for x in graph.results] == [True, False]


def test_a_rule_leaves_its_own_output_alone(jit):
    @rewrite(ops.log(ir.Var("x")), once=True)
    def shifted(x):
        return ops.log(ops.add(x, 1.0))

    f = jit(lambda x: np.log(x), plugins=[with_rules(shifted)])
    assert f(1.0) == np.log(2.0)
    assert anfir.grad(f)(1.0) == 0.5
    assert "rewritten by `shifted`" in f.explain(1.0)
    text = ir.dump_ir(f.stages(1.0)["simplify"])
    assert "# Rule: shifted" in text and ir.dump_ir(ir.parse_ir(text)) == text


def test_a_pass_sees_the_sizes_of_the_call():
    seen = []

    class Watch:
        @anfir.hookimpl
        def anfir_pipeline(self, pipeline):
            def look(graph):
                sines = (x for x in ir.statements(graph) if x.prim is ops.sin)
                seen.extend(map(observed_shape, sines))

            pipeline.insert(Pass(look), after="inline")

    anfir.compile(lambda x: (np.sin(x[1:]), np.sin(x[x > 0])), plugins=[Watch()])(np.ones(100))
    assert seen == [(99,), (None,)]


def test_stages_are_those_of_the_program_that_would_run():
    f = anfir.compile(lambda x: x.sum(), backend="numpy")

    def argument(size):
        return str(f.stages(np.ones(size))["specialize"].arguments[0].type)

    f(np.ones(3))
    assert (argument(3), argument(4)) == ("&f64[3]", "&f64[n0]")
    f(np.ones(4))
    assert (argument(5), f.compilations) == ("&f64[n0]", 2)
