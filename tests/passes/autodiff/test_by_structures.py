"""Gradients by objects, dicts and lists, also while the program changes them."""

from types import SimpleNamespace

import numpy as np
import pytest

import anfir


def test_gradient_by_a_long_list(backend):
    gradient = anfir.grad(anfir.compile(lambda v: sum(x * x for x in v), backend=backend))
    assert gradient([1.0 * k for k in range(100)]) == [2.0 * k for k in range(100)]


def test_gradient_by_a_container_reached_by_two_attributes(backend):
    def f(model):
        return model.first["w"] ** 2

    layer = {"w": 3.0}
    model = SimpleNamespace(layers=[layer], first=layer)
    slopes = anfir.grad(anfir.compile(f, backend=backend))(model)
    assert (slopes.layers[0]["w"], slopes.first["w"]) == (0.0, 6.0)


def test_gradient_by_a_part_used_through_its_bound_method(backend):
    class Layer:
        def __init__(self):
            self.w = 3.0

        def square(self):
            return self.w**2

    def f(model):
        return model.forward()

    layer = Layer()
    model = SimpleNamespace(layer=layer, forward=layer.square)
    assert anfir.grad(anfir.compile(f, backend=backend))(model).layer.w == 6.0


def test_training_loop_updates_the_fields_that_it_differentiates(jit):
    def loss(p):
        return (p["a"] - 3.0) ** 2 + np.sum(p["w"] ** 2)

    def train(p):
        for _ in range(3):
            g = anfir.grad(loss)(p)
            for key in p:
                p[key] = p[key] - 0.25 * g[key]

    p = {"a": 11.0, "w": np.array([8.0, 16.0])}
    jit(train)(p)
    assert (p["a"], list(p["w"])) == (4.0, [1.0, 2.0])


@pytest.mark.usefixtures("fallback")
def test_changing_a_differentiated_dict_by_another_name_is_refused(jit):
    p = {"a": 1.0}

    def loss(q):
        p["a"] = 5.0
        return q["a"] ** 2

    with pytest.raises(anfir.CompileError, match="container that changes"):
        jit(anfir.grad(loss), strict=True)(p)
    with pytest.raises(anfir.CompileError):
        jit(anfir.grad(loss))(p)


@pytest.mark.parametrize("in_place", [False, True])
def test_training_loop_updates_the_list_that_it_differentiates(jit, in_place):
    def loss(p):
        return np.sum(p[0] ** 2) + np.sum((p[1] - 3.0) ** 2)

    def replace(p):
        for _ in range(3):
            g = anfir.grad(loss)(p)
            for k in range(2):
                p[k] = p[k] - 0.25 * g[k]

    def update(p):
        for _ in range(3):
            g = anfir.grad(loss)(p)
            for k in range(2):
                p[k] -= 0.25 * g[k]

    p = [np.array([8.0, 16.0]), np.array([11.0])]
    jit(update if in_place else replace)(p)
    assert [list(x) for x in p] == [[1.0, 2.0], [4.0]]


def test_gradient_by_a_list_that_has_grown_is_refused(jit):
    def f(n):
        p = [1.0]
        for _ in range(n):
            p.append(2.0)
        return anfir.grad(lambda q: q[0] * q[-1])(p)

    assert jit(f)(0) == [2.0]
    with pytest.raises(anfir.CompileError, match="length has changed"):
        jit(f)(1)


def test_differentiated_object_may_count_its_calls(jit):
    def f(model):
        model.calls += 1
        return model.w**2

    model = SimpleNamespace(w=3.0, calls=0)
    gradient = jit(anfir.grad(f))(model)
    assert (gradient.w, gradient.calls, model.calls) == (6.0, None, 1)


def test_differentiated_object_may_keep_its_last_input(backend):
    def f(model, x):
        model.last = 2 * x
        model.w *= 2
        return np.sum(model.w * model.last)

    model, gradient = SimpleNamespace(w=3.0), anfir.compile(anfir.grad(f, (0, 1)), backend=backend)
    by_model, by_x = gradient(model, np.array([1.0, 2.0]))
    assert (vars(by_model), list(by_x)) == ({"w": 12.0}, [12.0, 12.0])
    assert (model.w, list(model.last)) == (6.0, [2.0, 4.0])
    by_model, by_x = gradient(model, np.array([5.0, 0.0]))
    assert (by_model.w, list(by_model.last), list(by_x)) == (20.0, [0.0, 0.0], [24.0, 24.0])
    assert (model.w, list(model.last)) == (12.0, [10.0, 0.0])


def test_gradient_by_a_dict_that_is_read_with_computed_keys(backend):
    def f(p, n):
        return sum(p[f"w{k}"] ** 2 for k in range(n))

    gradient = anfir.compile(anfir.grad(f), backend=backend)
    assert gradient({"w0": 1.0, "w1": 2.0}, 1) == {"w0": 2.0, "w1": 0.0}
    with pytest.raises(KeyError, match="w2"):
        gradient({"w0": 1.0, "w1": 2.0}, 3)
