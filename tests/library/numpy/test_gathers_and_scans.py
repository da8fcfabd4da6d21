"""Index arrays and running sums, which compile to `gather`, `scatter_add` and `scan_sum`."""

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython

import anfir
from anfir import ir, ops

RANDOM = np.random.default_rng(0)


def primitives(compiled, *args, stage="plan_buffers"):
    return [node.prim for node in ir.statements(compiled.stages(*args)[stage])]


def added_at(x, i):
    out = np.zeros_like(x)
    np.add.at(out, i, x[i] * x[i[::-1]])
    return out


def overwritten(x, i):
    y = x * 2
    first = y[i]
    y[:] = y * y
    return first * y[i]


FUNCTIONS = [
    lambda x, i: np.sin(x[i]) * 2,
    lambda x, i: x[i[:, None], i[:3] % 3] ** 2,
    lambda x, i: x[i, i % 3] * x[0, i % 3],
    lambda x, i: x.T[:, i] * 1.5,
    lambda x, i: x[::-1, 0][i] * x[i, 1],
    added_at,
    overwritten,
    lambda x, i: np.cumsum(x * x, 0) * np.cumsum(x[::-1], 1),
    lambda x, i: np.cumsum(np.sin(x.T)),
]


@pytest.mark.parametrize("rows, columns, count", [(5, 3, 4), (70, 21, 133)])
@pytest.mark.parametrize("fn", FUNCTIONS)
def test_values_and_derivatives(fn, rows, columns, count, backend):
    x, i = normal(rows, columns), RANDOM.integers(-rows, rows, count)
    for dtype in (np.float64, np.float32, np.complex128):
        same_as_cpython(fn, x.astype(dtype), i, backend=backend, rtol=1e-4)
    same_as_cpython(fn, x, i[:0], backend=backend, rtol=1e-12)

    def score(scales):
        return np.sum(np.sin(0.1 * fn(x * scales[0] + scales[1], i)))

    def slope(scales):
        return anfir.jvp(score, (scales,), (np.array([1.0, 2.0]),))[1]

    gradient_agrees(score, np.array([0.7, 0.1]), backend=backend)
    gradient_agrees(slope, np.array([0.7, 0.1]), backend=backend)


@pytest.mark.parametrize("bad", [100, -101, -(2**63)])
def test_a_bad_index_raises_before_anything_is_added(bad, jit):
    x, i = np.zeros(100), np.arange(100)
    i[70] = bad
    for fn in (lambda x, i: x[i] + 1, lambda x, i: np.add.at(x, i, 1.0)):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0"):
            jit(fn)(x, i)
    assert not x.any()


def test_a_gather_joins_the_kernel_of_its_neighbours():
    total = anfir.compile(lambda x, i: np.sum(np.exp(x[i] - x[i[::-1]])))
    *_, graph = total.stages(normal(500), RANDOM.integers(0, 500, 900)).values()
    assert {node.prim for node in graph.order}.isdisjoint([ops.gather, ops.loop])
    kernels = [{node.prim for node in kernel.order} for kernel in ir.graphs(graph)]
    assert any({ops.gather, ops.exp, ops.reduce_sum} <= prims for prims in kernels)


@pytest.mark.parametrize("in_axes", [(0, 0), (0, None), (None, 0)])
def test_they_and_their_transposes_are_batched(in_axes, backend):
    def score(x, i):
        return np.sum(np.cumsum(x[i]) ** 2)

    x, i = normal(6, 90), RANDOM.integers(-90, 90, (6, 70))
    given = [whole if axis == 0 else whole[0] for whole, axis in zip((x, i), in_axes)]
    items = list(zip(*(np.broadcast_to(a, whole.shape) for a, whole in zip(given, (x, i)))))
    for fn in (
        anfir.compile(score, backend=backend),
        anfir.grad(anfir.compile(score, backend=backend)),
    ):
        mapped = anfir.vmap(fn, in_axes)
        np.testing.assert_allclose(mapped(*given), [fn(*map(np.array, item)) for item in items])
        assert ops.loop not in primitives(mapped, *given)


@pytest.mark.parametrize(
    "fn", [lambda x: x[-2:] * 2, lambda x: x[1:4] + x[-4:-1], lambda x: (x[1:] * 2)[:3] + 1]
)
def test_a_slice_at_one_end_has_a_known_length(fn, jit):
    compiled = jit(fn)
    assert compiled.stages(normal(50))["specialize"].results[0].type.shape == fn(normal(50)).shape
    for n in (50, 60, 5, 4, 1, 0, 70):
        np.testing.assert_array_equal(compiled(x := normal(n)), fn(x))
    assert compiled.compilations <= 3


def test_a_window_that_a_loop_keeps_inside_has_a_known_length():
    def smooth(x):
        total = 0.0
        for i in range(len(x) - 2):
            total += np.sum(np.exp(x[i : i + 3]))
        return total

    graph = anfir.compile(smooth).stages(normal(50))["simplify"]
    assert [x.type.shape for x in ir.statements(graph) if x.prim is ops.exp] == [(3,)]
    same_as_cpython(smooth, normal(50), backend="native", rtol=1e-13)


def test_a_join_of_the_parts_has_the_length_of_the_whole():
    def rolled(x):
        return np.concatenate((x[1:], x[:1])) - x + np.concatenate((np.zeros(1), np.diff(x)))

    assert ops.broadcast_size not in primitives(anfir.compile(rolled), normal(50))
    same_as_cpython(rolled, normal(50), backend="native")
