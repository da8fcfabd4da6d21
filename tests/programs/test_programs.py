"""Whole programs from different fields: their values and gradients."""

import pytest
from checks import normal

import anfir
from programs import epidemic, rates, truss


@pytest.mark.parametrize("program", [epidemic, rates, truss], ids=lambda each: each.__name__)
def test_value_and_gradient(program, unverified):
    x, step = program.start(), 1e-6 * normal(len(program.start()))
    value, gradient = anfir.value_and_grad(program.loss)(x)
    assert value == pytest.approx(program.loss(x), rel=1e-11)
    change = program.loss(x + step) - program.loss(x - step)
    assert 2 * gradient @ step == pytest.approx(change, rel=1e-6)
