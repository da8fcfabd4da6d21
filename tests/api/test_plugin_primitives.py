"""Primitives that are defined outside anfir."""

import math

import numpy as np
import pytest
from checks import calls_of, normal
from numpy.testing import assert_allclose

import anfir
from anfir import ir, ops


def logistic(x):
    return np.exp(-np.logaddexp(0, -x))


@pytest.fixture(params=["scalar form", "no scalar form"])
def prim(request, registries):
    scalar = lambda b, x: b.math("exp", x) / (1 + b.math("exp", x))
    jvp = [lambda d, out, x: d * out * (1 - out)]
    return ops.primitive(logistic, scalar if request.param == "scalar form" else None, jvp=jvp)


@pytest.mark.parametrize("x", [0.3, normal(37), normal(2, 3).astype("f4")], ids=np.shape)
def test_primitive_to_second_order(prim, jit, x):
    def total(x):
        return np.sum(logistic(x))

    def slope(x):
        return np.sum(anfir.grad(total)(x))

    def orders(x):
        return logistic(x), anfir.grad(total)(x), anfir.grad(slope)(x)

    y = logistic(x)
    for got, want in zip(jit(orders)(x), [y, y * (1 - y), y * (1 - y) * (1 - 2 * y)], strict=True):
        assert_allclose(got, want, 1e-4 if y.dtype == "f4" else 1e-12, strict=True)


def test_primitive_in_text_visitors_and_explain(prim):
    class Count(ir.Visitor):
        def visit_logistic(self, node):
            seen.append(node)

    compiled, seen = anfir.compile(lambda x: logistic(x) * 2), []
    graph = compiled.stages(normal(3))["simplify"]
    ir.assert_structural_equal(ir.parse_ir(ir.dump_ir(graph)), graph)
    Count().visit_graph(graph)
    assert seen == calls_of(prim, graph) and len(seen) == 1
    assert ("calls NumPy for `logistic`" in compiled.explain(normal(3))) != prim.has_scalar_form


def test_primitive_that_is_not_element_wise(registries, jit):
    def suffix_sums(x):
        return np.cumsum(x[::-1])[::-1].copy()

    def prefix_sums(x):
        return np.cumsum(x)

    class Sums(ops.Primitive):
        linear = True

        def infer(self, x):
            return x.type

        def transpose(self, position, cotangent, operands):
            return (backward if self is forward else forward)(cotangent)

    forward, backward = Sums("prefix_sums", prefix_sums), Sums("suffix_sums", suffix_sums)

    def energy(x):
        return np.sum(prefix_sums(x) ** 2) / 2

    x = normal(4)
    assert_allclose(jit(anfir.grad(energy))(x), suffix_sums(prefix_sums(x)))
    second = jit(anfir.grad(lambda x: anfir.grad(energy)(x).sum()))(x)
    assert_allclose(second, suffix_sums(prefix_sums(np.ones(4))))


def test_primitive_without_a_derivative(registries, jit):
    ops.primitive(logistic)
    assert_allclose(jit(lambda x: logistic(x))(0.5), logistic(0.5))
    with pytest.raises(anfir.CompileError, match=r"(?s)`logistic`.*test_plugin_primitives.py"):
        jit(anfir.grad(lambda x: logistic(x)))(0.5)


@pytest.mark.parametrize("name", ["sin", "f64", "Return", "a b"])
def test_primitive_names_that_are_taken(name, registries):
    with pytest.raises(ValueError, match="cannot name a primitive"):
        ops.primitive(logistic, name=name)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_a_scalar_form_may_divide_a_number_by_an_element(registries):
    ops.primitive(sigmoid, lambda b, x: 1 / (1 + b.math("exp", -x)))
    assert_allclose(anfir.compile(lambda x: sigmoid(x))(0.5), sigmoid(0.5))


def test_a_scalar_form_that_raises_is_named(registries):
    ops.primitive(sigmoid, lambda b, x: b.exp(x))
    with pytest.raises(anfir.PassError, match="`sigmoid`"):
        anfir.compile(lambda x: sigmoid(x))(0.5)


def test_a_primitive_may_return_a_python_number(registries):
    ops.primitive(math.ulp)
    assert anfir.compile(lambda x: math.ulp(x), backend="numpy")(0.5) == math.ulp(0.5)
