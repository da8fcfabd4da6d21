"""The graph IR on its own."""

import re

import numpy as np
import pytest
from checks import calls_of, run_python, write_script

import anfir
from anfir import ir, ops
from anfir.ir import CNode, CondVar, SeqVar, ValueNode, Var
from anfir.ir.types import FLOAT, INT, IO, U
from anfir.passes.rewriting import RuleSet, rewrite

HERE = ir.Location("model.py", 1, 0, 1, 1, "f")


def new_graph(*types):
    graph = ir.FuncGraph(ir.GraphDebugInfo("f", HERE))
    graph.flags["typed"] = True
    return graph, *(graph.add_parameter(t, ir.NodeDebugInfo("p", HERE)) for t in types)


def call(graph, callee, *operands):
    """Appends a call, and makes it the output."""
    nodes = [x if isinstance(x, ir.Node) else ValueNode(x) for x in (callee, *operands)]
    node = graph.output = CNode(nodes, graph, ir.NodeDebugInfo(location=HERE))
    node.type = node.prim.infer(*node.operands) if node.prim else callee.output.type
    return node


class Sample:
    """`f(x, y) = sin(x * x) + y`."""

    def __init__(self):
        self.graph, self.x, self.y = new_graph(FLOAT, FLOAT)
        self.square = call(self.graph, ops.multiply, self.x, self.x)
        self.sine = call(self.graph, ops.sin, self.square)
        self.total = call(self.graph, ops.add, self.sine, self.y)


@pytest.fixture
def s():
    return Sample()


def effects(a, x):
    a[0] = x
    print(x)
    return np.sin(x) + a[1]


@pytest.fixture
def threaded():
    return anfir.compile(effects).stages(np.ones(3), 1.0)["simplify"]


# The manager


def test_use_lists(s):
    with ir.GraphManager(s.graph) as manager:
        assert manager.uses(s.x) == [(s.square, 1), (s.square, 2)]
        assert manager.users(s.x) == [s.square]
        assert manager.uses(s.total) == []
    assert s.graph.manager is None


def test_use_lists_follow_edits(s):
    with ir.GraphManager(s.graph) as manager:
        s.square.set_input(2, s.y)
        added = call(s.graph, ops.cos, s.y)
        assert manager.uses(s.x) == [(s.square, 1)]
        assert set(manager.uses(s.y)) == {(s.square, 2), (s.total, 2), (added, 1)}


def test_replace_spares_the_new_node_and_moves_the_output(s):
    with ir.GraphManager(s.graph) as manager:
        negated = call(s.graph, ops.negative, s.total)
        s.graph.output = s.total
        manager.replace(s.total, negated)
        manager.replace(s.x, s.y)
    assert (s.graph.output, negated.operands) == (negated, (s.total,))
    assert s.square.operands == (s.y, s.y)


def test_manager_adopts_a_graph_when_it_is_named(s):
    (inner,) = new_graph()
    captured = call(inner, ops.cos, s.y)
    with ir.GraphManager(s.graph) as manager:
        call(s.graph, inner)
        assert manager.graphs == [s.graph, inner]
        assert manager.users(s.y) == [s.total, captured]
    assert ir.free_variables(s.graph) == {s.graph: [], inner: [s.y]}


# Order and copies


def test_reschedule_moves_new_nodes_up_and_drops_dead_ones(s):
    s.graph.flags["monads"] = True
    cosine = call(s.graph, ops.cos, s.square)
    s.total.set_input(1, cosine)
    s.graph.output = s.total
    ir.reschedule(s.graph)
    assert s.graph.order == [s.square, cosine, s.total]


def test_reschedule_keeps_unused_effects_that_no_token_holds(s):
    flag = call(s.graph, ops.less, s.x, s.y)
    check = call(s.graph, ops.check, flag, ValueError, "too large")
    s.graph.output = s.square
    ir.reschedule(s.graph)
    assert s.graph.order == [s.square, flag, check]


def test_reschedule_puts_a_captured_node_before_its_closure():
    (graph, x), (inner,) = new_graph(FLOAT), new_graph()
    user = call(graph, inner)
    captured = call(graph, ops.sin, x)
    call(inner, ops.cos, captured)
    ir.reschedule(graph)
    assert graph.order == [captured, user]


def test_depth_is_no_limit():
    graph, node = new_graph(FLOAT)
    for _ in range(5000):
        node = call(graph, ops.sin, node)
    order = list(graph.order)
    graph.order.reverse()
    ir.reschedule(graph)
    assert graph.order == order
    assert len(ir.clone(graph).order) == 5000


def test_clone_shares_no_node(s):
    copy = ir.clone(s.graph)
    assert ir.dump_ir(copy) == ir.dump_ir(s.graph)
    assert {node.func_graph for node in ir.walk(copy)} == {copy, None}
    link = copy.output.debug_info.trace_info
    assert (type(link), link.debug_info) == (ir.TraceCopy, s.total.debug_info)


def test_walk_gives_operands_first_in_recursive_graphs():
    graph = ir.parse_ir("""
        subgraph @f(%x) {
          %0 = @f(%x)
          %1 = sin(%0)
          Return(%1)
        }""")
    assert [node for node in ir.walk(graph) if isinstance(node, ir.CNode)] == graph.order


# The verifier


def _wrong_arguments(s):
    callee, n = new_graph(INT)
    call(callee, ops.negative, n)
    call(s.graph, callee, s.x)


MALFORMED = {
    "is used outside the graph that owns it": lambda s: s.total.set_input(2, Sample().x),
    "does not lead back to source": lambda s: setattr(s.sine, "debug_info", ir.NodeDebugInfo()),
    "is listed wrongly": lambda s: s.graph.order.append(s.sine),
    "before it is computed": lambda s: s.graph.order.reverse(),
    "is returned but never computed": lambda s: s.graph.order.pop(),
    "should have type f64": lambda s: setattr(s.total, "type", INT),
    "needs operands of one dtype": lambda s: s.total.set_input(2, ValueNode(1)),
    "neither a primitive nor a graph": lambda s: s.sine.set_input(0, s.x),
    "has no callee": lambda s: setattr(s.sine, "inputs", ()),
    "takes (i64), not (f64)": _wrong_arguments,
}


@pytest.mark.parametrize("complaint", MALFORMED)
def test_verifier_rejects(complaint, s):
    ir.verify(s.graph)
    MALFORMED[complaint](s)
    with pytest.raises(ir.VerifyError, match=re.escape(complaint)):
        ir.verify(s.graph)


def _token(graph):
    return next(parameter for parameter in graph.parameters if parameter.type == U)


def _fork(graph):
    updates = [node for node in calls_of(ir.update_state, graph) if node.type == U]
    updates[1].set_input(1, _token(graph))


def _stale(graph):
    (read,) = calls_of(ops.get, graph)
    read.set_input(read.size - 1, _token(graph))


def _unthreaded(graph):
    (write,) = calls_of(ops.set_, graph)
    write.inputs = write.inputs[:-1]


BROKEN_CHAINS = {
    "forks the chain of effects": _fork,
    "takes a stale token": _stale,
    "has an effect but no monad": _unthreaded,
    "does not depend on its effects": lambda graph: setattr(graph, "output", graph.result),
}


@pytest.mark.parametrize("complaint", BROKEN_CHAINS)
def test_verifier_rejects_a_broken_chain(complaint, threaded):
    ir.verify(threaded)
    BROKEN_CHAINS[complaint](threaded)
    with pytest.raises(ir.VerifyError, match=complaint):
        ir.verify(threaded)


# Effects


def test_effects_take_tokens_in_source_order(threaded):
    assert [parameter.type for parameter in threaded.parameters[2:]] == [U, IO]
    taken = [
        (node.prim.name, [token.type for token in node.monads])
        for node in threaded.order
        if node.effect_handled
    ]
    assert taken == [("set", [U]), ("print", [U, IO]), ("get", [U])]
    assert calls_of(ops.sin, threaded)[0].monads == ()
    assert threaded.effect_info.names == ["memory", "load", "io", "raises"]


def test_each_token_follows_the_effect_before(threaded):
    write, shown, read = (node for node in threaded.order if node.effect_handled)
    assert write.monads == (_token(threaded),)
    assert shown.monads[0].inputs[2] is write
    assert read.monads[0].inputs[2] is shown
    assert (write.input_tensor_num, write.size) == (3, 5)


def test_pure_function_has_no_tokens():
    graph = anfir.compile(lambda x: x * x + 1.0).stages(1.0)["simplify"]
    assert (graph.parameters, graph.effect_info.names) == (graph.arguments, [])
    assert calls_of(ir.update_state, graph) == []


def test_effects_reach_callers_through_recursion():
    def even(n):
        return True if n == 0 else odd(n - 1)

    def odd(n):
        print(n)
        return False if n == 0 else even(n - 1)

    root = anfir.compile(even).stages(4)["auto_monad"]
    assert root.effect_info.io
    assert {graph.effect_info.state for graph in ir.graphs(root)} == {ir.EffectState.DETECTED}


# Patterns

X, Y = Var("x"), Var("y")


def test_pattern_binds_variables_and_the_graph(s):
    pattern = ops.add(ops.sin(X), Y)
    bound = ir.match(pattern, s.total)
    assert bound == {X: s.square, Y: s.y, pattern.func_graph_as_var: s.graph}
    assert ir.match(ops.add(ops.cos(X), Y), s.total) is None
    assert ir.match(ops.sin(X), s.x) is None


def test_repeated_variable_needs_the_same_node(s):
    assert ir.match(ops.multiply(X, X), s.square)[X] is s.x
    assert ir.match(ops.add(X, X), s.total) is None


def test_constants_and_conditions(s):
    doubled, k = call(s.graph, ops.multiply, s.x, 2.0), CondVar(ir.is_constant, "k")
    assert ir.match(ops.multiply(X, 2.0), doubled)[X] is s.x
    assert ir.match(ops.multiply(X, 3.0), doubled) is None
    assert ir.match(ops.multiply(X, k), doubled)[k].value == 2.0
    assert ir.match(ops.multiply(X, k), s.square) is None


def test_sequence_variables_backtrack(s):
    before, after, k = SeqVar(), SeqVar(), CondVar(ir.is_constant)
    pattern = CNode([ir.make_tuple.node, before, k, after], Var())
    bound = ir.match(pattern, call(s.graph, ir.make_tuple, 1.0, s.x, s.y))
    assert (bound[before], bound[after]) == ([], [s.x, s.y])
    assert ir.match(pattern, call(s.graph, ir.make_tuple, s.x)) is None


def test_patterns_ignore_tokens(threaded):
    (read,) = calls_of(ops.get, threaded)
    assert ir.match(ops.get(X, Y), read)[X] is threaded.parameters[0]


def test_rule_builds_a_replacement_that_knows_its_origin(s):
    @rewrite(ops.sin(X))
    def declines(x):
        return None

    @rewrite(ops.sin(X))
    def to_cosine(x):
        return ops.cos(x)

    rules = RuleSet([declines, to_cosine])
    with ops.Builder(s.graph):
        _, new = rules.apply(s.sine)
        assert rules.apply(s.total) is None
    assert (new.prim, new.operands) == (ops.cos, (s.square,))
    link = new.debug_info.trace_info
    assert (type(link), link.debug_info) == (ir.TraceOpt, s.sine.debug_info)


# The dump


def test_dump_of_a_small_graph(s):
    lines = [line for line in ir.dump_ir(s.graph).splitlines() if "#" not in line]
    assert lines == [
        "",
        "subgraph @f.0(%para1_p: f64, %para2_p: f64) flags: {typed: True} {",
        "  %0 = multiply(%para1_p, %para1_p)",
        "      : (f64, f64) -> f64",
        "  %1 = sin(%0)",
        "      : (f64) -> f64",
        "  %2 = add(%1, %para2_p)",
        "      : (f64, f64) -> f64",
        "  Return(%2)",
        "}",
    ]


def test_dump_is_the_same_in_every_process_and_has_no_addresses(tmp_path):
    script = write_script(
        tmp_path,
        """
        import numpy as np
        import anfir
        from tests.api.test_provenance import program

        def noisy(x, c, n):
            print(f"{n} steps", [c])
            return program(x, c, n)

        for graph in anfir.grad(noisy, (0, 1)).stages(np.ones(12), 0.5, 3).values():
            print(anfir.ir.dump_ir(graph))
        """,
    )
    first, second = (run_python(script, PYTHONHASHSEED=seed, PYTHONUTF8="1") for seed in "12")
    assert first.count("# IR entry") == 20
    assert re.findall(r".*0x[0-9a-f]{6}.*", first) == []
    assert first.splitlines() == second.splitlines()
