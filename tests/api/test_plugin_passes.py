"""Plugins that observe the pipeline or put passes into it."""

import types

import numpy as np
import pytest
from checks import calls_of, inserting, normal, plugin
from numpy.testing import assert_allclose

import anfir
from anfir import ir, ops
from anfir.passes import Pass, Repeat
from tests.api.plugin_samples import fault, halves, sin_to_cos, wave


def stage_names(*plugins, fn=wave):
    return list(anfir.compile(fn, plugins=plugins).stages(normal(3)))


def test_observers_see_each_pass_before_and_after(jit):
    events = []

    class Watcher:
        @anfir.hookimpl
        def anfir_before_pass(self, name, graph):
            events.append((name, len(graph.order)))

        @anfir.hookimpl
        def anfir_after_pass(self, name, graph, changed, seconds):
            events.append((name, len(graph.order), changed, type(seconds)))

    compiled = jit(wave, plugins=[Watcher()])
    compiled(normal(3))
    compiled(normal(3, seed=1))
    before, after = events[::2], events[1::2]
    assert [event[0] for event in before] == [event[0] for event in after] == stage_names()
    assert before[0] == ("parse", 0) and after[0][2:] == (True, float)
    assert [event[1] for event in before[1:]] == [event[1] for event in after[:-1]]
    assert {event[0]: event[2] for event in after}["expand_j"] is False


def test_a_plugin_belongs_to_one_function_and_its_gradients():
    x, changed = normal(3), anfir.compile(wave, plugins=[inserting(sin_to_cos)])
    assert_allclose(anfir.grad(changed)(x), -np.sin(x))
    assert_allclose(anfir.compile(wave)(x), wave(x))


def test_a_plugin_given_twice_counts_once():
    mine = inserting(sin_to_cos)
    assert stage_names(mine, mine) == stage_names(mine)


@pytest.mark.parametrize("where, offset", [("before", -1), ("after", 1)])
def test_inserted_pass_runs_once_beside_the_first_of_that_name(where, offset):
    names = stage_names(inserting(sin_to_cos, **{where: "inline"}), fn=anfir.grad(wave))
    assert "inline.2" in names
    assert [name for name in names if name.startswith("sin_to_cos")] == ["sin_to_cos"]
    assert names.index("sin_to_cos") == names.index("inline") + offset


def test_pass_after_a_repeated_one_runs_once_when_all_rounds_are_over():
    names = stage_names(inserting(sin_to_cos, after="expand_j"), fn=anfir.grad(wave))
    assert names[-4:] == ["expand_j.2", "sin_to_cos", "fuse", "plan_buffers"]


TYPED_STAGES = (
    "specialize lower_try auto_monad inline lift_closures find_aliases simplify expand_j fuse"
)


@pytest.mark.parametrize("after", [*TYPED_STAGES.split(), "plan_buffers"])
def test_edge_edit_at_every_typed_stage(after, jit):
    x = normal(5)
    want = np.where(x > 0, np.cos(x) / 2, x)
    got = jit(halves, plugins=[inserting(sin_to_cos, after=after)])(x)
    assert_allclose(x, want)
    assert_allclose(got, want.sum() + np.cos(want).sum())


@pytest.mark.parametrize("after", ["parse", "resolve"])
def test_constant_edit_in_an_untyped_graph(after, jit):
    def two_to_three(graph):
        for node in ir.statements(graph):
            node.inputs = [ir.ValueNode(3) if ops.constant_or(x) == 2 else x for x in node.inputs]
        return True

    assert jit(lambda x: x * 2, plugins=[inserting(two_to_three, after=after)])(1.5) == 4.5


def test_bare_nodes_get_order_types_and_provenance(jit):
    def double_sines(graph):
        with ir.GraphManager(graph) as manager:
            for node in calls_of(ops.sin, graph):
                inputs = [ir.ValueNode(ops.multiply), node, ir.ValueNode(2)]
                manager.replace(node, ir.CNode(inputs, node.func_graph))
        return True

    x, compiled = normal(3).astype("f4"), jit(wave, plugins=[inserting(double_sines)])
    assert_allclose(compiled(x), 2 * wave(x), 1e-5)
    (product,) = calls_of(ops.multiply, compiled.stages(x)["double_sines"])
    assert str(product.type) == "f32[3]"
    assert "np.sin(x)" in product.debug_info.source_location.text


def test_pass_may_add_a_check(jit):
    def guard_roots(graph):
        for node in calls_of(ops.sqrt, graph):
            with ir.replacing(node):
                ops.check(ops.greater_equal(node.operands[0], 0), ValueError, "negative")
        return True

    compiled = jit(lambda x: np.sqrt(x), plugins=[inserting(guard_roots)])
    assert compiled(4.0) == 2.0
    with pytest.raises(ValueError, match="negative"):
        compiled(-4.0)


def test_an_added_effect_happens_just_before_its_node(jit):
    def guard_writes(graph):
        for node in ir.statements(graph):
            if node.is_apply(ops.set_):
                with ir.replacing(node):
                    ops.check(ops.less(node.operands[1], 5), ValueError, "too large")
        return True

    def fill(x, v):
        x[0] = 1.0
        x[1] = v

    x = np.zeros(2)
    with pytest.raises(ValueError, match="too large"):
        jit(fill, plugins=[inserting(guard_writes)])(x, 7.0)
    assert x.tolist() == [1, 0]


@pytest.mark.parametrize("after", ["expand_j", "plan_buffers"])
def test_an_idle_pass_leaves_a_gradient_with_writes_alone(after, jit):
    compiled = jit(anfir.grad(halves), plugins=[inserting(lambda graph: False, after=after)])
    assert_allclose(compiled(normal(5)), jit(anfir.grad(halves))(normal(5)))


def test_pass_may_add_a_write_before_find_aliases(jit):
    def clear_first(graph):
        with ir.replacing(graph.result):
            ops.set_(graph.arguments[0], 0.0, 0)
        return True

    x = np.ones(3)
    assert_allclose(jit(wave, plugins=[inserting(clear_first)])(x), 3 * np.sin(1))
    assert x.tolist() == [0, 1, 1]


@pytest.mark.parametrize("after", ["find_aliases", "plan_buffers"])
def test_a_write_to_memory_that_was_found_constant_is_refused(after):
    def clear_first(graph):
        with ir.replacing(graph.result):
            ops.set_(graph.arguments[0], 0.0, 0)
        return True

    message = fault(inserting(clear_first, after=after))
    assert "`clear_first`" in message and "before `find_aliases`" in message


def test_replace_takes_every_run_of_a_pass(jit):
    def editing(pipeline):
        original = pipeline["simplify"]

        def my_simplify(graph):
            return original.run(graph)

        pipeline.replace("simplify", Pass(my_simplify))

    mine, x = plugin(pipeline=editing), normal(3)
    names = stage_names(mine, fn=anfir.grad(wave))
    assert [name for name in names if "simplify" in name] == ["my_simplify", "my_simplify.2"]
    assert_allclose(jit(anfir.grad(wave), plugins=[mine])(x), np.cos(x))


@pytest.mark.parametrize("name", ["inline", "find_aliases", "simplify", "fuse", "plan_buffers"])
def test_optimisations_can_be_removed(name, jit):
    mine, x = plugin(pipeline=lambda pipeline: pipeline.remove(name)), normal(3)
    assert not any(stage.startswith(name) for stage in stage_names(mine, fn=anfir.grad(wave)))
    assert_allclose(jit(anfir.grad(wave), plugins=[mine])(x), np.cos(x))


@pytest.mark.parametrize(
    "edit, complaint",
    [
        (lambda p: p.remove("specialize"), "`lower_try` needs a graph that is typed"),
        (lambda p: p.remove("inlin"), "there is no pass `inlin`; the passes are parse, resolve"),
        (lambda p: p.insert(sin_to_cos, after="inline"), "write Pass(function)"),
        (lambda p: p.insert(Pass(sin_to_cos)), "give one of `after` and `before`"),
        (lambda p: p.insert(Pass(sin_to_cos, needs=["typed"]), after="parse"), "is typed"),
        (lambda p: p.insert(Repeat([sin_to_cos]), after="inline"), "write Pass(function)"),
        (lambda p: p.insert(Repeat([]), after="inline"), "at least one pass"),
    ],
)
def test_wrong_pipeline_edits(edit, complaint):
    assert complaint in fault(plugin(pipeline=lambda pipeline: edit(pipeline)))


def raises(graph):
    return {}["oops"]


def wrong_operand(graph):
    calls_of(ops.sin, graph)[0].set_input(1, graph.arguments[0])


def no_operand(graph):
    calls_of(ops.sin, graph)[0].inputs = [ir.ValueNode(ops.sin)]


def no_callee(graph):
    calls_of(ops.sin, graph)[0].inputs = []


def cycle(graph):
    node = calls_of(ops.sin, graph)[0]
    node.set_input(1, node)


def foreign_node(graph):
    node = calls_of(ops.sin, graph)[0]
    node.set_input(1, ir.FuncGraph().add_parameter(node.type))


def bare_number(graph):
    calls_of(ops.sin, graph)[0].set_input(1, 2.0)


def bare_primitive(graph):
    calls_of(ops.sin, graph)[0].set_input(0, ops.cos)


def no_output(graph):
    graph.output = None


def other_result(graph):
    graph.result.set_input(1, ir.ValueNode(1))


def other_parameters(graph):
    graph.parameters.insert(0, ir.Parameter(graph, graph.results[0].type))


@pytest.mark.parametrize(
    "run, complaint",
    [
        (raises, "raised KeyError: 'oops'"),
        (wrong_operand, "sin cannot take &f64[3]"),
        (no_operand, "wrong operands"),
        (no_callee, "has no inputs"),
        (cycle, "before it is computed"),
        (foreign_node, "outside the graph that owns it"),
        (bare_number, "in bare_number"),
        (bare_primitive, "ValueNode(cos)"),
        (no_output, "None"),
        (other_result, "signature was (&f64[3]) -> (f64), and is now (&f64[3]) -> (i64)"),
        (other_parameters, "signature was"),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_faulty_pass_is_named(run, complaint, unverified):
    message = fault(inserting(run))
    assert message.startswith(f"the pass `{run.__name__}` ") and complaint in message


def test_the_traceback_of_a_pass_is_kept():
    with pytest.raises(anfir.CompileError) as caught:
        anfir.compile(wave, plugins=[inserting(raises)])(normal(3))
    assert isinstance(caught.value.__cause__, KeyError)
    assert f"{__file__}:{raises.__code__.co_firstlineno + 1}, in raises" in str(caught.value)


def test_a_pass_that_claims_to_be_tidy_is_named_too():
    mine = plugin(
        pipeline=lambda pipeline: pipeline.insert(Pass(raises, tidy=True), after="inline")
    )
    assert "the pass `raises` raised KeyError" in fault(mine)


def test_repeat_runs_to_a_fixed_point_or_names_the_pass():
    def restless(graph):
        return True

    def repeating(run):
        return plugin(
            pipeline=lambda pipeline: pipeline.insert(Repeat([Pass(run)]), after="inline")
        )

    names = stage_names(repeating(sin_to_cos))
    assert [name for name in names if "cos" in name] == ["sin_to_cos", "sin_to_cos.2"]
    assert "the pass `restless` never reaches a fixed point" in fault(repeating(restless))


def test_only_the_plugin_whose_hook_raises_is_named():
    class Innocent:
        @anfir.hookimpl
        def anfir_after_pass(self, name):
            pass

    message = fault(Innocent(), plugin(after_pass=lambda name: 1 / 0))
    assert "the hook `anfir_after_pass` of `mine` raised ZeroDivisionError" in message


@pytest.mark.parametrize(
    "given, complaint",
    [
        (plugin(after_passes=lambda name: None), "unknown hook 'anfir_after_passes'"),
        (plugin(after_pass=lambda title: None), "title"),
        (types.SimpleNamespace(anfir_pipeline=print), "lacks the decorator @anfir.hookimpl"),
        (types.SimpleNamespace, "a module or an instance"),
        ("my_module", "a module or an instance"),
        (None, "a module or an instance"),
        (Pass(sin_to_cos), "a module or an instance"),
        (sin_to_cos, "a module or an instance"),
        (plugin(rewrite_rules=lambda: [sin_to_cos]), "which @rewrite did not make"),
        (plugin(rewrite_rules=lambda: (1 / 0 for _ in "a")), "`mine` raised ZeroDivisionError"),
    ],
)
def test_wrong_plugins(given, complaint):
    assert complaint in fault(given)


def test_a_surplus_operand_is_a_broken_graph():
    def surplus(graph):  # NumPy takes it for `out=`, and overwrites it
        (node,) = calls_of(ops.sin, graph)
        node.add_input(node.operands[0])
        return True

    compiled = anfir.compile(lambda x: np.sin(x), backend="numpy", plugins=[inserting(surplus)])
    with pytest.raises(anfir.PassError, match="`surplus` broke the graph"):
        compiled(normal(3))
