"""Corners of the tools for pass developers."""

import math

import numpy as np
import pytest
from checks import calls_of, inserting, normal
from numpy.testing import assert_allclose

import anfir
from anfir import ir, ops


def test_walk_gives_operands_first_in_recursive_graphs():
    graph = ir.parse_ir("""
        subgraph @f(%x) {
          %0 = @f(%x)
          %1 = sin(%0)
          Return(%1)
        }""")
    assert [node for node in ir.walk(graph) if isinstance(node, ir.CNode)] == graph.order


def test_a_surplus_operand_is_a_broken_graph():
    def surplus(graph):  # NumPy takes it for `out=`, and overwrites it
        (node,) = calls_of(ops.sin, graph)
        node.add_input(node.operands[0])
        return True

    compiled = anfir.compile(lambda x: np.sin(x), backend="numpy", plugins=[inserting(surplus)])
    with pytest.raises(anfir.PassError, match="`surplus` broke the graph"):
        compiled(normal(3))


def logistic(x):
    return 1 / (1 + np.exp(-x))


def test_a_scalar_form_may_divide_a_number_by_an_element(registries):
    ops.primitive(logistic, lambda b, x: 1 / (1 + b.math("exp", -x)))
    assert_allclose(anfir.compile(lambda x: logistic(x))(0.5), logistic(0.5))


def test_a_scalar_form_that_raises_is_named(registries):
    ops.primitive(logistic, lambda b, x: b.exp(x))
    with pytest.raises(anfir.PassError, match="`logistic`"):
        anfir.compile(lambda x: logistic(x))(0.5)


def test_a_primitive_may_return_a_python_number(registries):
    ops.primitive(math.ulp)
    assert anfir.compile(lambda x: math.ulp(x), backend="numpy")(0.5) == math.ulp(0.5)


def test_the_stop_gradient_mark_spreads_through_arrays():
    def f(x):
        return (x * anfir.stop_gradient(np.sin(x))).sum()

    (sine,) = calls_of(ops.sin, anfir.grad(f).stages(normal(3))["expand_j"])
    assert sine.stop_gradient
