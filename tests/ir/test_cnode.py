"""What a CNode records about real programs, and the ways to look at a compilation."""

import html

import numpy as np
import pytest
from checks import calls_of, last_stage, normal
from numpy.testing import assert_allclose, assert_array_equal

import anfir
from anfir import ir, ops
from anfir.passes.auto_monad import auto_monad


def helper(x):
    return np.sin(x) * 3


def loss(x):
    y = helper(x)
    return np.exp(y).sum()


def writes(x):
    x[0] = x[1]
    print("done")


def stage(fn, name, *args):
    return anfir.compile(fn).stages(*args or [normal(3)])[name]


def only(prim, graph):
    (node,) = calls_of(prim, graph)
    return node


def lines(infos):
    return [info.source_location.text.strip() for info in infos]


def test_inputs_size_and_is_apply():
    graph = stage(loss, "simplify")
    product = only(ops.multiply, graph)
    assert product.size == len(product.inputs) == 3 and product.func_graph is graph
    assert [product.inputs[0].value, product.inputs[2].value] == [ops.multiply, 3.0]
    assert product.is_apply(ops.multiply) and not product.is_apply(ops.add)
    assert not any(call.is_apply(ops.sin) for call in calls_of(None, stage(loss, "specialize")))
    with pytest.raises(IndexError):
        product.inputs[3]
    with pytest.raises(IndexError):
        product.set_input(3, product)
    with pytest.raises(TypeError):
        product.inputs[1] = product


def test_edits_keep_users_and_the_operand_count_right():
    graph = stage(loss, "simplify")
    sine, result = only(ops.sin, graph), graph.result
    with ir.GraphManager(graph) as manager:
        result.input_tensor_num = 0
        assert result.input_tensor_num == 0
        result.add_input(sine)
        assert result.input_tensor_num == 2 and (result, 2) in manager.uses(sine)
        result.set_input(1, sine)
        assert (result, 1) in manager.uses(sine)
        result.inputs = result.inputs[:1]
        assert result.input_tensor_num == 0 and result not in manager.users(sine)


def test_operand_count_leaves_out_monads():
    node = only(ops.print_, stage(writes, "simplify"))
    assert [str(token.type) for token in node.monads] == ["U", "IO"]
    assert node.input_tensor_num == node.size - 3


def test_attrs_are_cloned_dumped_and_compared():
    graph = last_stage(loss, normal(3))
    copy = graph.clone()
    assert only(ops.load, copy).attrs == {"frozen": True, "borrow": True}
    assert "attrs: {frozen: True, borrow: True}" in ir.dump_ir(graph)
    del only(ops.load, copy).attrs["borrow"]
    assert "borrow" in only(ops.load, graph).attrs and not ir.structural_equal(graph, copy)


@pytest.mark.parametrize("name", ["expand_j", "inline.2", "plan_buffers"])
def test_backward_nodes_name_their_forward_node(name):
    graph = stage(anfir.grad(loss), name)
    cosine, sine = only(ops.cos, graph), only(ops.sin, graph)
    assert cosine.primal_attrs["forward_node_name"] == "sin"
    assert type(cosine.primal_attrs["forward_unique_id"]) is int
    assert lines(cosine.primal_debug_infos) == ["return np.sin(x) * 3"]
    assert sine.in_forward_flag and not cosine.in_forward_flag and not sine.primal_debug_infos
    assert cosine.fullname_with_scope.startswith("Gradients/Default/loss/helper/cos-op")
    text = ir.dump_ir(graph)
    assert (
        "forward_node_name: 'sin'" in text and "# Forward node in" in text and " forward\n" in text
    )


def test_primal_debug_infos_are_an_ordered_set():
    first, second, node = stage(loss, "simplify").order[:3]
    for info in (second.debug_info, first.debug_info, second.debug_info):
        node.add_primal_debug_info(info)
    assert list(node.primal_debug_infos) == [second.debug_info, first.debug_info]


def test_fused_debug_infos():
    graph = last_stage(anfir.grad(loss), normal(30))
    kernel, node = only(ops.fused, graph), graph.result
    assert {"return np.sin(x) * 3", "return np.exp(y).sum()"} <= set(
        lines(kernel.fused_debug_infos)
    )
    node.add_fused_debug_infos([kernel, graph.parameters[0], ir.ValueNode(1), kernel])
    assert node.fused_debug_infos == kernel.fused_debug_infos
    assert node.primal_debug_infos == kernel.primal_debug_infos != ()
    node.add_fused_debug_info(graph.debug_info)
    assert node.fused_debug_infos[-1] is graph.debug_info


def test_shared_calls_list_both_lines():
    def twice(x):
        a = helper(x)
        return a + np.sin(x)

    sine = only(ops.sin, stage(twice, "simplify"))
    assert lines(sine.fused_debug_infos) == ["return np.sin(x) * 3", "return a + np.sin(x)"]


def test_full_names_follow_calls_and_can_be_assigned():
    graph = stage(loss, "simplify")
    names = [node.fullname_with_scope for node in graph.order]
    assert "Default/loss/helper/multiply-op0" in names and len(set(names)) == len(names)
    assert names == [node.fullname_with_scope for node in stage(loss, "simplify").order]
    only(ops.sin, graph).fullname_with_scope = "mine"
    assert "# Scope: mine\n" in ir.dump_ir(graph.clone())


def test_load_flag_keeps_a_recorded_type():
    graph = stage(loss, "simplify")
    assert not any(node.load_flag for node in graph.order)
    copy = ir.parse_ir(ir.dump_ir(graph).replace("-> f64[3]", "-> f64[?]"))
    assert all(node.load_flag for node in copy.order)
    anfir.passes.Pipeline(anfir.passes.Pass(lambda graph: True)).run(copy)
    assert str(only(ops.load, copy).type) == "f64[?]"


def test_func_graph_as_var():
    sine, owner, x = only(ops.sin, stage(loss, "simplify")), ir.Var("g"), ir.Var("x")
    pattern = ir.CNode([ir.ValueNode(ops.sin), x], owner)
    assert pattern.func_graph_as_var is owner and sine.func_graph_as_var is None
    assert ir.match(pattern, sine) == {owner: sine.func_graph, x: sine.inputs[1]}


def test_effect_info_and_effect_handled():
    assert not only(ops.set_, stage(writes, "specialize")).effect_handled
    graph = stage(writes, "simplify")
    get, set_, print_ = (only(prim, graph) for prim in (ops.get, ops.set_, ops.print_))
    assert get.effect_info.load and set_.effect_info.memory and print_.effect_info.io
    assert graph.effect_info.names == ["memory", "load", "io", "raises"]
    assert graph.effect_info.state is ir.EffectState.DETECTED
    assert set_.effect_handled and not auto_monad(graph)
    set_.effect_handled = False
    with pytest.raises(ir.VerifyError, match="has an effect but no monad"):
        ir.verify(graph)


def test_is_parallel_is_cloned_explained_and_never_has_io():
    sharded = anfir.shard(lambda x: np.sin(x), parts=2)
    graph = sharded.stages(np.ones(20))["plan_buffers"]
    assert sum(node.is_parallel for node in ir.statements(graph.clone())) == 1
    assert "threads" in sharded.explain(np.ones(20))
    graph = stage(writes, "simplify")
    only(ops.print_, graph).is_parallel = True
    with pytest.raises(ir.VerifyError, match="parallel"):
        ir.verify(graph)


def test_back_mem_becomes_a_write_only_under_a_gradient():
    def f(x, buffer):
        return anfir.grad_into(x, buffer).sum()

    args = np.ones(3), np.zeros(3)
    stages = anfir.grad(f).stages(*args)
    before, after = (stages[name].effect_info for name in ("auto_monad", "plan_buffers"))
    assert (before.back_mem, before.memory) == (True, False)
    assert (after.back_mem, after.memory) == (False, True)
    assert not anfir.compile(f).stages(*args)["plan_buffers"].effect_info.memory


# stop_gradient


def stopped(x):
    return (x * anfir.stop_gradient(np.sin(x))).sum()


def test_stop_gradient_is_the_identity_and_stops_the_gradient(jit):
    x = normal(3)
    assert anfir.stop_gradient(x) is x
    assert_allclose(jit(stopped)(x), stopped(x))
    assert_allclose(jit(anfir.grad(stopped))(x), np.sin(x))
    assert_array_equal(jit(anfir.grad(lambda x: anfir.grad(stopped)(x).sum()))(x), np.zeros(3))


def test_stop_gradient_of_a_tuple(jit):
    def f(x):
        a, n = anfir.stop_gradient((x * x, 3))
        return a * x * n

    assert jit(anfir.grad(f))(2.0) == 12.0


def test_stopped_nodes_are_marked_and_get_no_backward_code():
    graph = stage(anfir.grad(lambda x: x * anfir.stop_gradient(np.sin(x))), "expand_j", 0.5)
    assert only(ops.sin, graph).stop_gradient and not calls_of(ops.cos, graph)
    assert not only(ops.multiply, graph).stop_gradient
    assert " stopped\n" in ir.dump_ir(graph)


def test_a_node_with_one_live_user_is_not_stopped():
    def f(x):
        y = np.sin(x)
        return y * anfir.stop_gradient(y)

    assert not only(ops.sin, stage(anfir.grad(f), "expand_j", 0.5)).stop_gradient
    assert_allclose(anfir.grad(f)(0.5), np.cos(0.5) * np.sin(0.5))


def test_the_stop_gradient_mark_spreads_through_arrays():
    def f(x):
        return (x * anfir.stop_gradient(np.sin(x))).sum()

    (sine,) = calls_of(ops.sin, anfir.grad(f).stages(normal(3))["expand_j"])
    assert sine.stop_gradient


# record


def test_record_holds_values_and_ordinary_calls_do_not(jit):
    x, compiled = normal(3), jit(loss)
    graph = compiled.record(x)
    (sine, early), (total, late) = (only(p, graph).forward for p in (ops.sin, ops.reduce_sum))
    assert_allclose(sine.value, np.sin(x))
    assert_allclose(total.value, loss(x))
    assert early < late and f"# Value: {total.value}\n" in ir.dump_ir(graph)
    compiled(x)
    assert not any(node.forward for node in ir.statements(last_stage(compiled, x)))


def test_record_keeps_the_latest_value_of_what_ran():
    def f(x, n):
        for i in range(n):
            x = np.sin(x) if x > 0 else np.exp(x)
        return x

    graph = anfir.compile(f).record(1.0, 2)
    assert only(ops.sin, graph).forward[0].value == np.sin(np.sin(1.0))
    assert only(ops.exp, graph).forward is None


def test_record_runs_effects_once(capsys):
    x = np.arange(3.0)
    anfir.compile(writes).record(x)
    assert (x[0], capsys.readouterr().out) == (1.0, "done\n")


# explain


def test_explain_tells_by_line_what_was_fused_and_stored(capsys):
    def f(x, n):
        for i in range(n):
            x = np.tanh(x) * 2
        print(np.argsort(x))
        return x.sum()

    report = anfir.grad(f).explain(normal(30), 2)
    by_line = {part.partition("\n")[0].partition(": ")[2]: part for part in report.split("\n\n")}
    assert report.startswith("f runs as native code") and capsys.readouterr().out == ""
    assert "a native loop" in by_line["for i in range(n):"]
    assert " (tanh, multiply), vectorised" in by_line["x = np.tanh(x) * 2"]
    assert "gradient: fused into" in by_line["x = np.tanh(x) * 2"]
    assert "calls NumPy for `argsort`" in by_line["print(np.argsort(x))"]
    assert "the gradient stores" in report


def test_explain_gives_the_reason_for_each_recompilation(jit, backend):
    compiled = jit(loss)
    compiled(normal(30))
    assert "happened because" not in compiled.explain(normal(30))
    compiled(normal(30).astype("f4"))
    report = compiled.explain(normal(30))
    assert "compilation 2 happened because" in report and "float32" in report
    assert ("vectorised" in report) == (backend == "native") and compiled.compilations == 2


# save_graphs and notebooks


def test_save_graphs_writes_each_stage(jit, tmp_path):
    folder = tmp_path / "not" / "there"
    compiled = jit(loss, save_graphs=str(folder))
    compiled(normal(3))
    compiled(normal(3, seed=1))
    stages, files = compiled.stages(normal(3)), sorted(folder.iterdir())
    assert [file.name for file in files] == [f"{k:03}_{name}.ir" for k, name in enumerate(stages)]
    for file, graph in zip(files, stages.values(), strict=True):
        ir.assert_structural_equal(ir.parse_ir(file.read_text(encoding="utf-8")), graph)
    compiled(normal(2, 2))
    assert len(list(folder.iterdir())) == 2 * len(stages)


def test_a_graph_displays_itself_as_text():
    graph = stage(lambda x: print("<script>&"), "parse")
    shown = graph._repr_html_()
    assert "<script>" not in shown
    assert html.unescape(shown) == f"<pre>{ir.dump_ir(graph, brief=True)}</pre>"
