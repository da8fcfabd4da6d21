"""`Visitor` and `Rewriter`."""

from collections import Counter

import numpy as np
import pytest
from checks import calls_of, inserting, normal
from numpy.testing import assert_allclose

import anfir
from anfir import ir, ops
from anfir.ir.nodes import OPERATORS

SMALL = """
subgraph @f(%x: f64) {
  %s = sin(%x)
  %p = multiply(%s, %s)
  %c = cos(%x)
  %r = add(%p, %c)
  Return(%r)
}"""


def recursive(x, n):
    for i in range(n):
        if x > 1:
            x = np.sin(x)
    return x if n == 0 else recursive(x * 2, n - 1)


class Log(ir.Visitor[str]):
    def visit_parameter(self, node):
        return "parameter"

    def visit_value_node(self, node):
        return "constant"

    def visit_sin(self, node):
        return "sin"

    def visit_make_tuple(self, node):
        return "tuple"

    def visit_call(self, node):
        return "call"

    def generic_visit(self, node):
        return "other"


def test_dispatch():
    graph, log = anfir.compile(recursive).stages(1.5, 2)["simplify"], Log()
    log.visit_graph(graph)
    for node, result in log.results.items():
        if isinstance(node, ir.CNode):
            assert result == {ops.sin: "sin", ir.make_tuple: "tuple", None: "call"}.get(
                node.prim, "other"
            )
        else:
            assert result == ("parameter" if isinstance(node, ir.Parameter) else "constant")
    assert len(set(log.results.values())) == 6


def test_visit_cnode_takes_every_call():
    class Calls(Log):
        def visit_cnode(self, node):
            return "cnode"

    assert Calls().visit(ir.parse_ir(SMALL).order[0]) == "cnode"


def test_results_of_operands_are_at_hand():
    class Formula(ir.Visitor[str]):
        def __init__(self, variable):  # it need not call the base class
            self.variable = variable

        def visit_parameter(self, node):
            return self.variable

        def visit_cnode(self, node):
            return f"{node.prim}({', '.join(map(self.visit, node.operands))})"

    formula = Formula("t").visit_graph(ir.parse_ir(SMALL))
    assert formula == "MakeTuple(add(multiply(sin(t), sin(t)), cos(t)))"


@pytest.mark.parametrize("stage", ["parse", "specialize", "simplify", "plan_buffers"])
def test_each_node_of_nested_and_recursive_graphs_is_visited_once(stage):
    class Counting(ir.Visitor[None]):
        def generic_visit(self, node):
            assert all(used in visits for used in getattr(node, "inputs", ()) if used.func_graph)
            visits[node] += 1

    graph, visits = anfir.compile(recursive).stages(1.5, 2)[stage], Counter()
    Counting().visit_graph(graph)
    assert set(visits.values()) == {1} and set(visits) == set(ir.walk(graph))
    assert len({node.func_graph for node in visits} - {None}) > 2


def test_sharing_costs_nothing():
    class Paths(ir.Visitor[int]):
        def visit_parameter(self, node):
            return 1

        def visit_add(self, node):
            return sum(map(self.visit, node.operands))

    lines = [f"%{k + 1} = add(%{k}, %{k})" for k in range(200)]
    graph = ir.parse_ir("\n".join(["subgraph @f(%0) {", *lines, "Return(%200)", "}"]))
    assert Paths().visit_graph(graph) == 2**200


def test_a_method_must_name_a_primitive():
    with pytest.raises(TypeError, match=r"Typo\.visit_sine names no primitive"):

        class Typo(ir.Rewriter):
            def visit_sine(self, node):
                pass


def test_exhaustive():
    with pytest.raises(TypeError, match="is exhaustive but lacks") as caught:

        class Partial(Log, exhaustive=True):
            pass

    missing = str(caught.value).partition("lacks ")[2].split(", ")
    assert {"visit_cos", "visit_load", "visit_update_state"} <= set(missing)
    assert len(missing) == sum(op.is_primitive for op in OPERATORS.values()) - 2
    whole = type(
        "Whole", (Log,), dict.fromkeys(missing, lambda self, node: "mine"), exhaustive=True
    )
    assert whole().visit(ir.parse_ir(SMALL).order[1]) == "mine"


class SineByTangent(ir.Rewriter):
    def visit_sin(self, node):
        return ops.multiply(ops.tan(*node.operands), ops.cos(*node.operands))


def test_rewriter_keeps_untouched_nodes_and_traces_new_ones():
    graph, rewriter = ir.parse_ir(SMALL), SineByTangent()
    sine, *others = graph.order
    assert rewriter.visit_graph(graph) is graph.output and rewriter.changed
    ir.verify(graph)
    assert graph.order[3:] == others
    for node in graph.order[:3]:
        link = node.debug_info.trace_info
        assert type(link) is ir.TraceOpt and link.debug_info is sine.debug_info
    rewriter.visit_graph(graph)
    assert not rewriter.changed


def rewritten(jit, fn, kind, after="inline"):
    def rewrite(graph):
        rewriter = kind()
        rewriter.visit_graph(graph)
        return rewriter.changed

    return jit(fn, plugins=[inserting(rewrite, after=after)])


def test_rewriter_enters_loops_branches_and_recursion(jit):
    compiled = rewritten(jit, recursive, SineByTangent)
    assert_allclose(compiled(1.5, 3), recursive(1.5, 3))
    assert not calls_of(ops.sin, compiled.stages(1.5, 3)["rewrite"])


def test_replacement_may_use_the_node_itself(jit):
    class Negate(ir.Rewriter):
        def visit_sin(self, node):
            return ops.negative(node)

    assert_allclose(
        rewritten(jit, lambda x: np.sin(x) + 1, Negate)(normal(3)), 1 - np.sin(normal(3))
    )


@pytest.mark.parametrize("number", [0, 0.0, 2.5])
def test_replacement_may_be_a_number(number, jit):
    class Constant(ir.Rewriter):
        def visit_sin(self, node):
            return number

    got = rewritten(jit, lambda x: np.sin(x), Constant)(np.float32(1))
    assert (got, got.dtype) == (number, np.float32)


def test_parameters_and_constants_can_be_replaced(jit):
    class Shift(ir.Rewriter):
        def visit_parameter(self, node):
            return ops.add(node, 1)

        def visit_value_node(self, node):
            return ir.ValueNode(5.0) if node.value == 3.0 else None

    assert rewritten(jit, lambda x: x * 3.0, Shift)(1.0) == 10.0


def swap(x):
    x[0] = 1.0
    first = x[0]
    x[0] = 5.0
    return first + x[0]


@pytest.mark.parametrize("after", ["specialize", "inline"])
def test_a_replaced_write_keeps_its_place(after, jit):
    class DoubleWrites(ir.Rewriter):
        def visit_set(self, node):
            ref, value, *indices = node.operands
            return ops.set_(ref, ops.add(value, value), *indices)

    x, compiled = np.zeros(1), rewritten(jit, swap, DoubleWrites, after)
    assert (compiled(x), x[0]) == (12.0, 10.0)
    assert len(calls_of(ops.set_, compiled.stages(x)["rewrite"])) == 2


@pytest.mark.parametrize("after", ["specialize", "inline"])
def test_an_added_check_runs_before_the_node_and_later_writes(after, jit):
    class RefuseFive(ir.Rewriter):
        def visit_set(self, node):
            ops.check(ops.less(node.operands[1], 5), ValueError, "too large")

    x = np.zeros(1)
    with pytest.raises(ValueError, match="too large"):
        rewritten(jit, swap, RefuseFive, after)(x)
    assert x[0] == 1.0
