"""What a differentiated function assigns to the fields of its argument."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anfir


def caching(model):
    model.k = 2 * model.k
    model.cache = model.k + np.array([1.0, 0.0, 0.0])
    return math.sqrt(model.k - 3) * model.cache


def total(model):
    return caching(model).sum()


TRANSFORMS = {
    "grad": lambda jit, model: jit(anfir.grad(total))(model),
    "inner grad": lambda jit, model: jit(lambda m: anfir.grad(total)(m).k)(model),
    "jvp": lambda jit, model: anfir.jvp(jit(total), (model,), (SimpleNamespace(k=1.0),)),
    "vjp": lambda jit, model: anfir.vjp(jit(caching), model)[1](np.ones(3)),
    "jacobian": lambda jit, model: jit(anfir.jacobian(caching))(model),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS.keys())
def test_assignments_stay_whether_or_not_the_function_raises(transform, jit):
    fine, failing = SimpleNamespace(k=2.0), SimpleNamespace(k=1.0)
    transform(jit, fine)
    with pytest.raises(ValueError):
        transform(jit, failing)
    for model, k in ((fine, 4.0), (failing, 2.0)):
        assert model.k == k
        assert_array_equal(model.cache, [k + 1, k, k])


def test_a_list_that_it_has_built_stays_when_the_function_raises(jit):
    def loss(model, count):
        model.parts = [model.k * i for i in range(count)]
        return math.sqrt(-model.k)

    model = SimpleNamespace(k=2.0)
    with pytest.raises(ValueError):
        jit(anfir.grad(loss))(model, 3)
    assert model.parts == [0.0, 2.0, 4.0]


def test_entries_of_dicts_in_a_list_stay_when_the_function_raises(jit):
    def loss(layers):
        for layer in layers:
            layer["w"] *= 2
            assert layer["w"] < 3
        return layers[0]["w"] ** 2

    layers = [{"w": 1.0}, {"w": 2.0}, {"w": 3.0}]
    with pytest.raises(AssertionError):
        jit(anfir.grad(loss))(layers)
    assert layers == [{"w": 2.0}, {"w": 4.0}, {"w": 3.0}]


def test_a_later_error_does_not_bring_back_an_earlier_assignment(jit):
    def step(model):
        anfir.grad(total)(model)
        model.k = -1.0
        return math.sqrt(model.k)

    model = SimpleNamespace(k=2.0)
    with pytest.raises(ValueError):
        jit(step)(model)
    assert model.k == -1.0


def test_an_array_that_one_gradient_adds_is_the_same_array_in_the_next(jit):
    def loss(model):
        if not hasattr(model, "work"):
            model.work = np.zeros(2)
        model.work += model.k
        return model.work.sum()

    def twice(model):
        anfir.grad(loss)(model)
        first = model.work
        return anfir.grad(loss)(model).k, first

    model = SimpleNamespace(k=1.0)
    slope, first = jit(twice)(model)
    assert slope == 2.0
    assert_array_equal(first, [2.0, 2.0])
    assert np.shares_memory(first, model.work)


def test_a_function_that_keeps_results_still_gets_limits(jit):
    def lens(model, log):
        model.root = np.sqrt(model.k)
        log.append(1)
        return np.cos(2 * model.root)

    model, log = SimpleNamespace(k=0.0), []
    assert_allclose(jit(anfir.grad(lens))(model, log).k, -2)
    assert (model.root, log) == (0.0, [1])


def tapped(x, buffer):
    return np.sum(anfir.grad_into(2 * x, buffer) ** 2)


def test_grad_into_reaches_its_buffer_from_a_checkpoint(jit):
    jit(anfir.grad(anfir.checkpoint(tapped)))(np.ones(2), buffer := np.zeros(2))
    assert_array_equal(buffer, [4.0, 4.0])


@pytest.mark.parametrize(
    "fn", [anfir.shard(tapped, out_axes="sum", parts=2), anfir.mixed_precision(tapped, np.float32)]
)
def test_grad_into_a_buffer_that_a_transform_copies_is_refused(fn, jit):
    with pytest.raises(anfir.CompileError, match="cannot reach its buffer"):
        jit(anfir.grad(fn))(np.ones(2), np.zeros(2))
