"""A fault of anfir's is an InternalError, and one of a plugin's is refused by name."""

import math

import numpy as np
import pytest

import anfir
from anfir import ir, ops
from anfir.backends.native import compiler
from anfir.library.emit import numbers
from anfir.passes import Pass, buffers, rewrite


def wave(x):
    return np.sin(x) * x


def test_an_internal_error_is_no_refusal():
    assert not issubclass(anfir.InternalError, anfir.CompileError)


@pytest.mark.parametrize("verifies", ["0", "1"])
def test_a_fault_while_specialising_names_the_line(verifies, monkeypatch):
    monkeypatch.setenv("ANFIR_VERIFY", verifies)
    monkeypatch.setattr(numbers, "ops", None)

    def careful(x):
        try:
            return x * x
        except Exception:
            return 0.0

    with pytest.raises(anfir.InternalError, match=r"test_own_faults.py:\d+, in careful") as caught:
        anfir.compile(careful)(2.0)
    assert isinstance(caught.value.__cause__, AttributeError)


@pytest.mark.parametrize(
    "module, name, blamed",
    [
        (buffers, "Aliases", "`plan_buffers`"),
        (compiler, "translate", "native back end"),
    ],
)
def test_a_fault_in_a_later_part_names_the_part(module, name, blamed, monkeypatch):
    monkeypatch.setenv("ANFIR_VERIFY", "1")  # past the disk cache
    monkeypatch.setattr(module, name, None)
    with pytest.raises(anfir.InternalError, match=f"{blamed} raised TypeError"):
        anfir.compile(wave)(2.0)


def boxed(node):
    """`node`, by way of two tuples."""
    graph = node.func_graph
    inner = ir.CNode([ir.make_tuple.node, ir.ValueNode(0.0), node], graph)
    outer = ir.CNode([ir.make_tuple.node, inner], graph)
    first = ir.CNode([ir.tuple_getitem.node, outer, ir.ValueNode(0)], graph)
    return ir.CNode([ir.tuple_getitem.node, first, ir.ValueNode(1)], graph)


def box_operands(root):
    for node in ir.statements(root):
        if node.prim is ops.sin:
            node.set_input(1, boxed(node.operands[0]))
    return True


@pytest.mark.parametrize("after", ["specialize", "inline", "simplify"])
def test_a_pass_may_take_apart_a_tuple_that_it_has_made(after, backend):
    class Plugin:
        @anfir.hookimpl
        def anfir_pipeline(self, pipeline):
            pipeline.insert(Pass(box_operands), after=after)

    slope = anfir.compile(anfir.grad(wave), backend=backend, plugins=[Plugin()])
    assert slope(2.0) == pytest.approx(math.cos(2) * 2 + math.sin(2))


def test_a_rule_may_take_apart_a_tuple_that_it_has_made(backend):
    @rewrite(ops.sin(ir.Var("x")))
    def as_cosine(node, x):
        shifted = ops.cos(ops.subtract(x, math.pi / 2))
        whole = ir.CNode([ir.make_tuple.node, shifted], shifted.func_graph)
        return ir.CNode([ir.tuple_getitem.node, whole, ir.ValueNode(0)], shifted.func_graph)

    class Plugin:
        @anfir.hookimpl
        def anfir_rewrite_rules(self):
            return [as_cosine]

    slope = anfir.compile(anfir.grad(wave), backend=backend, plugins=[Plugin()])
    assert slope(2.0) == pytest.approx(math.cos(2) * 2 + math.sin(2))


def test_a_tuple_may_not_pass_from_one_graph_to_another():
    graph = ir.parse_ir(
        "subgraph @f(%x: f64) {\n %t = MakeTuple(%x)\n %r = MakeTuple(%t, %x)\n Return(%r)\n}"
    )
    with pytest.raises(ir.VerifyError, match="passes a tuple"):
        ir.verify(graph)


@pytest.mark.parametrize(
    "rule, message",
    [
        (lambda d, out, x: d * d * x, "not linear in its tangent"),
        (lambda d, out, x: ops.sin(d), "not linear in its tangent"),
        (lambda d, out, x: d + x, "not linear in its tangent"),
        (lambda d, out, x: x / d, "not linear in its tangent"),
        (lambda d, out, x: 2 * x, "does not use its tangent"),
    ],
)
def test_a_jvp_that_is_not_linear_is_refused(rule, message, registries):
    def squared(x):
        return x * x

    ops.primitive(squared, lambda b, x: x * x, jvp=[rule])
    with pytest.raises(anfir.PassError, match=f"`squared` .*{message}"):
        anfir.grad(lambda x: squared(x))(2.0)
    with pytest.raises(anfir.PassError, match=f"`squared` .*{message}"):
        anfir.jvp(lambda x: squared(x), (2.0,), (1.0,))
