"""`vmap` gives what a loop gives."""

import numpy as np
import pytest
from checks import calls_of, normal

import anfir
from anfir import ops
from tests.api.vector_functions import VECTOR_FUNCTIONS, W, X, close, dense, differences, stepping

pytestmark = pytest.mark.usefixtures("users_path")


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_vmap_equals_a_loop(f, jit):
    xs = normal(9, 3)
    close(anfir.vmap(jit(f))(xs), np.stack([f(x) for x in xs]))
    close(anfir.vmap(jit(f), 1, -1)(xs.T), np.stack([f(x) for x in xs], -1))


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_vmap_nests_with_gradients(f, jit):
    def total(x):
        return np.sum(f(x) ** 2)

    xs = normal(5, 3)
    want = np.stack([differences(total, x) for x in xs])
    close(anfir.vmap(anfir.grad(jit(total)))(xs), want)
    close(anfir.grad(jit(lambda xs: anfir.vmap(total)(xs).sum()))(xs), want)


def test_array_code_is_batched_and_control_flow_runs_in_lanes():
    xs = normal(20, 3)
    batched = anfir.vmap(dense).stages(xs)["simplify.2"]
    assert (len(calls_of(ops.loop, batched)), len(calls_of(ops.matmul, batched))) == (0, 1)
    assert "in vector lanes" in anfir.vmap(stepping).explain(xs)


def test_vmap_of_structures_and_keywords(jit):
    def f(p, z, *, scale):
        return {"s": p["a"] * p["b"].sum() * scale, "z": z * 1j, "n": 3, "none": None}

    z = normal(4, 2) + 1j
    got = anfir.vmap(jit(f), ({"a": 0, "b": None}, 0))({"a": W, "b": X}, z, scale=W[:, 0])
    close(got["s"], W * X.sum() * W[:, :1])
    close(got["z"], z * 1j)
    assert (got["n"].tolist(), got["none"]) == ([3] * 4, None)


def test_a_result_with_no_axis_is_the_same_for_all_items(jit):
    f = anfir.vmap(jit(lambda x, c: (x * c, np.log(c))), (0, None), (0, None))
    close(f(W, X)[1], np.log(X + 0j).real + [0, np.nan, 0])
    with pytest.raises(ValueError, match="differs between items"):
        anfir.vmap(jit(dense), 0, None)(W)


def test_axes_that_do_not_fit_are_shown_as_written():
    with pytest.raises(ValueError, match=r"the axes \{'b': 0\} do not fit"):
        anfir.vmap(lambda p: p["a"], [{"b": 0}])({"a": X})
    with pytest.raises(ValueError, match=r"write \(\{'a': 0\},\)"):
        anfir.vmap(lambda p: p["a"], {"a": 0})({"a": X})


def test_vmap_of_vmap(jit):
    inner = anfir.vmap(jit(lambda a, b: a @ b), (None, 0))
    close(anfir.vmap(inner, (0, None))(W, W), W @ W.T)


def test_vmap_keeps_effects_in_order(jit, capsys):
    def f(row, total):
        row += total[0]
        total[0] += 1
        print(int(total[0]))
        return row[0]

    rows, total = np.zeros((3, 2)), np.zeros(1)
    assert anfir.vmap(jit(f), (0, None))(rows, total).tolist() == [0, 1, 2] == rows[:, 1].tolist()
    assert capsys.readouterr().out == "1\n2\n3\n"


def test_vmap_raises_for_the_first_item_that_does(jit):
    def f(k):
        return X[k] if k < 9 else 1 // (int(k) - 9)

    with pytest.raises(IndexError, match="index 5"):
        anfir.vmap(jit(f))(np.array([0, 1] * 50 + [5, 9, 7]))


def test_vmap_refuses_what_cannot_be_stacked(jit):
    with pytest.raises(ValueError, match="differ"):
        anfir.vmap(jit(lambda x: x[x > 0]))(np.array([[1.0, 2.0], [1.0, -2.0]]))
    with pytest.raises(ValueError, match="4 and 3"):
        anfir.vmap(jit(lambda a, b: a * b))(W, X)
    with pytest.raises(ValueError, match="only arrays"):
        anfir.vmap(jit(lambda a, b: a * b))(W, 2.0)
    assert anfir.vmap(jit(stepping))(np.zeros((0, 3))).shape == (0, 3)
