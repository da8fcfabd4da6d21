"""Gradients by strided arguments, and through arrays that a loop chooses between."""

import numpy as np
from checks import last_stage

import anfir
from anfir import ir


def test_gradient_through_a_reshape_of_a_strided_argument(backend):
    def f(x):
        return np.sum(x[::-1].ravel() * np.arange(6.0))

    found = anfir.grad(anfir.compile(f, backend=backend))(np.ones((2, 3))[::-1])
    np.testing.assert_equal(found, np.arange(6.0).reshape(2, 3)[::-1])


def test_gradient_by_interleaved_views_that_share_no_element(backend):
    def f(a, b):
        a *= b
        return np.sum(a)

    y = np.arange(1.0, 5.0)
    found = anfir.grad(anfir.compile(f, backend=backend))(y[0::2], y[1::2])
    np.testing.assert_equal(found, [2.0, 4.0])


def test_choosing_an_array_in_a_loop_costs_its_gradient_no_array_work():
    def f(x):
        a, b = x * 2, x * 3
        best = a
        for i in range(len(x)):
            best = a if x[i] > 0 else b
        return np.sum(best)

    x = np.sin(np.arange(20.0))
    np.testing.assert_equal(anfir.grad(f)(x), np.full(20, 2.0))
    loops = [n for n in ir.statements(last_stage(anfir.grad(f), x)) if n.prim is anfir.ops.loop]
    inside = [node.prim for loop in loops for node in ir.statements(loop.subgraphs[0])]
    assert loops and anfir.ops.fused not in inside
