"""Kernels and copies as the last stage shows them. Each program is also run."""

import numpy as np
import pytest
from checks import calls_of, gradient_agrees, last_stage, normal, same_as_cpython

import anfir
from anfir import ir, ops


@pytest.fixture
def planned(backend):
    def planned(fn, *args):
        same_as_cpython(fn, *args, backend=backend)
        return last_stage(fn, *args)

    return planned


def kernels(graph):
    plumbing = (ir.make_tuple, ir.update_state, ir.depend)
    return [
        [node.prim.name for node in call.subgraphs[0].order if node.prim not in plumbing]
        for call in calls_of(ops.fused, graph)
    ]


def copies(graph):
    loads = [node for node in calls_of(ops.load, graph) if "borrow" not in node.attrs]
    return loads + [node for node in calls_of(ops.new, graph) if "reuse" not in node.attrs]


def test_expression_is_one_kernel_that_writes_the_result(planned):
    graph = planned(lambda x, y: np.exp(x) * y + np.tanh(x), normal(50), normal(50, seed=1))
    assert kernels(graph) == [["exp", "multiply", "tanh", "add"]]
    assert (len(calls_of(ops.new, graph)), copies(graph)) == (1, [])


def test_reduction_needs_no_array(planned):
    graph = planned(lambda x, y: np.sum(np.abs(x - y)), normal(50), normal(50, seed=1))
    assert kernels(graph) == [["subtract", "absolute", "reduce_sum"]]
    assert calls_of(ops.new, graph) == []


def test_fusion_crosses_calls_and_shares_equal_work(planned):
    def grow(x):
        return np.exp(x)

    graph = planned(lambda x: grow(x) * grow(x), normal(50))
    assert kernels(graph) == [["exp", "multiply"]]


def test_kernel_ends_where_a_reduction_is_needed(planned):
    def softmax(x):
        e = np.exp(x - x.max())
        return e / e.sum()

    assert kernels(planned(softmax, normal(50))) == [
        ["reduce_max"],
        ["subtract", "exp", "reduce_sum"],
        ["divide"],
    ]


def test_stencil_stores_from_its_kernel(planned):
    def step(u):
        u[1:-1] += 0.1 * (u[2:] - u[:-2])

    graph = planned(step, normal(50))
    assert kernels(graph) == [["subtract", "multiply", "add", "store"]]
    assert (calls_of(ops.new, graph), copies(graph)) == ([], [])


def test_work_is_not_moved_past_a_write_to_its_input(planned):
    def f(u):
        doubled = u * 2
        u[0] = 1.0
        return doubled + u

    assert kernels(planned(f, normal(50))) == [["multiply"], ["add"]]


def test_snapshot_that_outlives_a_write_is_copied(planned):
    def f(u):
        before = u.copy()
        u[0] = 1.0
        return np.sum(before * u)

    assert len(copies(planned(f, normal(50)))) == 1


def test_unused_work_is_dropped(planned):
    def f(x):
        np.exp(x) + 1
        return -x

    assert kernels(planned(f, normal(50))) == [["negative"]]


def test_two_equal_results_are_separate_arrays(jit):
    a, b = jit(lambda x: (x + 1, x + 1))(np.zeros(50))
    a[0] = 5.0
    assert b[0] == 1.0


def test_forward_and_backward_work_share_a_kernel(jit):
    x = normal(50)
    both = jit(anfir.value_and_grad(lambda x: np.sum(np.exp(x) * x)))
    np.testing.assert_allclose(both(x)[1], np.exp(x) * (x + 1))
    (kernel,) = kernels(last_stage(both, x))
    assert kernel.count("exp") == 1


def rolled(u):
    return np.sum((np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 2, 1) - 3 * u) ** 2)


def masked(u):
    v = u.copy()
    positive = u > 0
    v[positive] = np.log(u[positive])
    return np.sum(v) + np.sum(np.sqrt(u[positive]))


def sliced(u):
    return np.sum((u * u + 1)[1:, 2:] * u[:-1, :-2])


def joined(u):
    faces = np.concatenate([u[:1], u, u[-1:]])
    return np.sum((faces[2:] - faces[:-2]) * u)


def nearest_columns(u):
    return np.sum(u[np.arange(len(u)), np.argmin(u * u, axis=1)])


@pytest.mark.parametrize("shape", [(1, 3), (3, 70), (90, 33)])
@pytest.mark.parametrize("fn", [rolled, masked, sliced, joined, nearest_columns])
def test_rolls_masks_slices_and_joins(fn, shape):
    same_as_cpython(fn, normal(*shape), backend="native")
    gradient_agrees(fn, normal(*shape), backend="native")


def test_rolls_of_one_array_are_read_in_one_kernel(planned):
    (kernel,) = [x for x in kernels(planned(rolled, normal(90, 33))) if "add" in x]
    assert kernel.count("add") == 2 and "reduce_sum" in kernel


def test_masked_arithmetic_picks_no_elements(planned):
    graph = planned(masked, normal(90, 33))
    assert calls_of(ops.compress, graph) == calls_of(ops.expand, graph) == []


def test_slice_of_a_result_does_not_end_a_kernel(planned):
    assert len(kernels(planned(sliced, normal(90, 33)))) == 1


def test_slice_of_a_result_is_not_recomputed_after_a_write(planned):
    def f(u):
        squares = u * u
        u[3] = 7.0
        return squares[1:] + u[:-1]

    assert len(kernels(planned(f, normal(90)))) == 2
