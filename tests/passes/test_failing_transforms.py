"""Transforms inside `try` and `with`."""

import math

import numpy as np
import pytest
from checks import calls_of, last_stage, normal

import anfir
from anfir import ops


def logs(x):
    return np.array([math.log(x[0]) * x[1], x[1] ** 3])


def total(x):
    return np.sum(logs(x))


@anfir.custom_vjp
def custom_total(x):
    return total(x)


custom_total.defvjp(
    lambda x: (total(x), x),
    lambda x, g: (g * np.array([x[1] / x[0], math.log(x[0]) + 3 * x[1] ** 2]),),
)


def slope(x):
    return np.array([x[1] / x[0], math.log(x[0]) + 3 * x[1] ** 2])


SLOPES = {
    "grad": anfir.grad(total),
    "custom_vjp": anfir.grad(custom_total),
    "jvp": lambda x: np.array([anfir.jvp(logs, (x,), (v,))[1].sum() for v in np.eye(2)]),
    "vjp": lambda x: anfir.vjp(logs, x)[1](np.ones(2))[0],
    "jacobian": lambda x: anfir.jacobian(logs)(x).sum(0),
    "vmap": lambda x: anfir.vmap(anfir.grad(total))(np.stack([np.ones(2), x]))[1],
    "shard": lambda x: anfir.shard(lambda p: slope(p[0])[None], parts=2)(np.stack([x, x]))[1],
}


@pytest.mark.parametrize("name", SLOPES)
def test_a_handler_catches_what_the_function_raises(name, jit):
    transformed = SLOPES[name]

    def fn(x):
        try:
            return transformed(x)
        except ValueError:
            return 2 * x

    compiled = jit(fn)
    np.testing.assert_allclose(compiled(np.array([2.0, 3.0])), slope([2.0, 3.0]))
    np.testing.assert_array_equal(compiled(np.array([-2.0, 3.0])), [-4.0, 6.0])


@pytest.mark.parametrize("name", ["grad", "jvp", "vmap"])
def test_a_gradient_around_it(name, jit):
    transformed = SLOPES[name]

    def fn(x):
        try:
            return transformed(x)[1]
        except ValueError:
            return x @ x

    compiled = jit(anfir.grad(fn))
    np.testing.assert_allclose(compiled(np.array([2.0, 3.0])), [0.5, 18.0])
    np.testing.assert_array_equal(compiled(np.array([-2.0, 3.0])), [-4.0, 6.0])


def test_the_backward_rule_is_skipped_if_the_forward_rule_raised(jit):
    def fn(x):
        try:
            return custom_total(x)
        except ValueError:
            return x @ x

    compiled = jit(anfir.grad(fn))
    np.testing.assert_allclose(compiled(np.array([2.0, 3.0])), slope([2.0, 3.0]))
    np.testing.assert_array_equal(compiled(np.array([-2.0, 3.0])), [-4.0, 6.0])


def test_an_exception_of_a_backward_rule_does_not_slip_past_a_handler(jit):
    same = anfir.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, x), lambda x, g: (g * math.log(x),))

    def fn(x):
        try:
            return anfir.grad(same)(x)
        except ValueError:
            return 0.0

    assert jit(fn)(2.0) == math.log(2.0)
    with pytest.raises(anfir.CompileError, match="backward rule"):
        jit(fn)(-2.0)


class Model:
    def __init__(self):
        self.w, self.mean = 2.0, 0.0


def test_a_handler_sees_what_the_function_did_before_it_raised(jit, capsys):
    def loss(model, marks, x):
        model.mean = model.w * x
        marks[0] += 1
        print("ran")
        return model.w * math.log(x)

    def fn(model, marks, x):
        try:
            return anfir.grad(loss)(model, marks, x).w
        except ValueError:
            model.mean -= 1
            return model.mean + marks[0]
        finally:
            marks[1] += 1

    model, marks = Model(), np.zeros(2)
    assert jit(fn)(model, marks, 3.0) == math.log(3.0)
    assert model.mean == 6.0
    assert jit(fn)(model, marks, -3.0) == -5.0
    assert (model.mean, *marks) == (-7.0, 2, 2)
    assert capsys.readouterr().out == "ran\nran\n"


def test_a_vmap_with_effects_stops_at_the_item_that_raises(jit, capsys):
    def shown(v):
        print(v)
        return math.sqrt(v)

    def fn(x):
        try:
            return anfir.vmap(shown)(x)
        except ValueError:
            return x

    x = np.array([1.0, -4.0, 9.0])
    np.testing.assert_array_equal(jit(fn)(x), x)
    assert capsys.readouterr().out == "1.0\n-4.0\n"


def test_a_vmap_without_effects_stays_batched():
    def fn(w, rows):
        try:
            return anfir.vmap(lambda row: np.tanh(w @ row))(rows)
        except ValueError:
            return rows

    graph = last_stage(fn, normal(40, 40), normal(50, 40))
    (product,) = calls_of(ops.matmul, graph)
    assert product.numeric.ndim == 2
