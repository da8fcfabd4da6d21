"""Rewrite rules that come from a plugin, and `assert_rewrites`."""

import numpy as np
import pytest
from checks import normal, plugin
from numpy.testing import assert_allclose

import anfir
from anfir import ir, ops
from anfir.passes import Pass, rewrite
from anfir.testing import assert_rewrites
from tests.api.plugin_samples import fault, halves, sin_to_cos, wave

X = ir.Var("x")


def with_rules(*rules):
    return plugin(rewrite_rules=lambda: rules)


@rewrite(ops.sin(X))
def to_cos(x):
    return ops.cos(x)


@rewrite(ops.cos(X))
def to_sin(x):
    return ops.sin(x)


def test_rule_fires_in_loops_and_branches(jit):
    x = normal(5)
    want = np.where(x > 0, np.cos(x) / 2, x)
    assert_allclose(jit(halves, plugins=[with_rules(to_cos)])(x), want.sum() + np.cos(want).sum())


def test_rule_sees_gradient_code(jit):
    x = normal(3)
    assert_allclose(jit(anfir.grad(wave), plugins=[with_rules(to_sin)])(x), np.sin(x))


def test_rule_may_decline_or_give_a_number(jit):
    @rewrite(ops.sin(X))
    def scalars_to_one(node):
        return None if node.type.shape else 1

    compiled = jit(lambda x: np.sin(x), plugins=[with_rules(scalars_to_one)])
    assert compiled(0.5) == 1.0
    assert_allclose(compiled(normal(3)), np.sin(normal(3)))


@rewrite(ops.sin(X))
def divides(x):
    return 1 / 0


@rewrite(ops.sin(X))
def narrows(x):
    return ops.cast(x, np.dtype("f4"))


@rewrite(ops.sin(X))
def grows(x):
    return ops.sin(ops.add(x, 1))


@rewrite(ops.sin(ir.CondVar(lambda node: node.value > 0, "x")))
def bad_condition(x):
    return x


@pytest.mark.parametrize(
    "rules, complaint",
    [
        ([divides], "the rewrite rule `divides` raised ZeroDivisionError"),
        ([bad_condition], "the rewrite rule `bad_condition` raised TypeError"),
        ([narrows], "`narrows` broke the graph: it replaced f64[3] with f32[3]"),
        ([grows], "`grows` never reaches a fixed point"),
        ([to_cos, to_sin], "`to_cos` and `to_sin` never reaches a fixed point"),
    ],
)
def test_faulty_rule_is_named_with_the_users_line(rules, complaint):
    message = fault(with_rules(*rules))
    code = wave.__code__
    assert complaint in message and f"{code.co_filename}:{code.co_firstlineno + 1}" in message


def test_rule_may_build_a_bare_cnode(jit):
    @rewrite(ops.sin(X))
    def by_hand(x, graph):
        return ir.CNode([ir.ValueNode(ops.cos), x], graph)

    assert_allclose(jit(wave, plugins=[with_rules(by_hand)])(normal(3)), np.cos(normal(3)).sum())


def test_wrong_rules_fail_where_they_are_written():
    with pytest.raises(TypeError, match="takes patterns"):
        rewrite(ops.sin)
    with pytest.raises(TypeError, match=r"takes \['y'\], which its pattern lacks"):
        rewrite(ops.sin(X))(lambda y: y)


def text(*lines, parameters="%x: f64[n]"):
    return "\n".join([f"subgraph @f({parameters}) {{", *lines, "}"])


SINE, COSINE = (text(f"%0 = {name}(%x)", "Return(%0)") for name in ("sin", "cos"))


@rewrite(ops.multiply(X, 2))
def to_sum(x):
    return ops.add(x, x)


@pytest.mark.parametrize("type_", ["f64[n]", "f32[2,3]", "i64", "f64"])
def test_assert_rewrites_accepts(type_):
    before, after = (
        text(f"%0 = {call}", "Return(%0)", parameters=f"%x: {type_}")
        for call in ("multiply(%x, 2)", "add(%x, %x)")
    )
    assert_rewrites(to_sum, before=before, after=after)
    with pytest.raises(AssertionError, match=r"(?s)not structurally equal.*the result is.*add\("):
        assert_rewrites(to_sum, before=before, after=before)


@pytest.mark.parametrize("change", [to_cos, Pass(sin_to_cos), sin_to_cos], ids=type)
def test_assert_rewrites_runs_both_graphs(change):
    with pytest.raises(AssertionError, match="the graphs differ on the inputs"):
        assert_rewrites(change, before=SINE, after=COSINE)
    assert_rewrites(change, before=SINE, after=COSINE, inputs=[[np.pi / 4]])


def test_assert_rewrites_compares_writes():
    before, after = (
        text(
            f"%0 = {name}(%v)", "%1 = set(%x, %0, 0)", "Return()", parameters="%x: &f64[3], %v: f64"
        )
        for name in ("sin", "cos")
    )
    with pytest.raises(AssertionError, match="the graphs differ"):
        assert_rewrites(to_cos, before=before, after=after)


def test_assert_rewrites_on_wrong_use():
    untyped = text("Return(%x)", parameters="%x")
    with pytest.raises(ValueError, match="give the types of the parameters"):
        assert_rewrites(to_cos, before=untyped, after=untyped)
    with pytest.raises(ir.ParseError, match="<after>:2:"):
        assert_rewrites(to_cos, before=SINE, after=SINE.replace("sin", "sine"))
    with pytest.raises(ValueError, match="takes 1 inputs, not 2"):
        assert_rewrites(to_cos, before=SINE, after=COSINE, inputs=[[1.0], [2.0]])
