"""`check_grad` and `debug_nans`."""

import numpy as np
import pytest

import anfir
from tests.api.vector_functions import Model, Point, X, close, dense, stepping

pytestmark = pytest.mark.usefixtures("users_path")


def test_check_grad_names_argument_and_element():
    wrong = anfir.custom_vjp(lambda x: np.sum(x * x))
    wrong.defvjp(lambda x: (np.sum(x * x), x), lambda x, g: (2 * g * x * np.array([1, 1, 1.01]),))
    anfir.check_grad(lambda m: np.sum(stepping(m.weights)) * m.at.y, Model(X, Point(1.0, 2.0), 1))
    anfir.check_grad(lambda x: np.sum(dense(x)), X.astype(np.float32))
    with pytest.raises(AssertionError, match=r"argument 1\['w'\], element \[2\]"):
        anfir.check_grad(lambda a, p: a * wrong(p["w"]), 2.0, {"w": X}, argnums=(0, 1))


def has_nans(x):
    unused = np.log(x - 10)
    kept = np.where(x > 100, unused, np.sqrt(x))  # makes a NaN
    return np.sum(np.exp(kept) @ np.ones((3, 2)))


def line_with(text):
    lines = open(__file__, encoding="utf-8").read().splitlines()
    return next(k for k, line in enumerate(lines, 1) if line.endswith(text))


def test_debug_nans_names_the_line_that_made_it(jit, capsys):
    f = jit(has_nans)
    assert np.isnan(f(X))
    with anfir.debug_nans():
        close(f(abs(X)), f.__wrapped__(abs(X) + 0j).real)
        for function in (f, jit(lambda x: (print("once"), has_nans(x)))):
            place = rf"(?s)`sqrt`.*test_debugging.py:{line_with('# makes a NaN')}\b"
            with pytest.raises(FloatingPointError, match=place):
                function(X)
        with pytest.raises(FloatingPointError, match="argument or a constant"):
            f(X * np.nan)
    assert np.isnan(f(X)) and capsys.readouterr().out == "once\n"


def test_debug_nans_in_the_backward_pass(jit):
    def f(x):
        return np.sum((np.exp(np.sqrt(x)) - 1) ** 2)  # makes one going backward

    place = rf"(?s)derivative of.*test_debugging.py:{line_with('# makes one going backward')}\b"
    with anfir.debug_nans(), pytest.raises(FloatingPointError, match=place):
        anfir.grad(jit(f))(np.zeros(2))
    with anfir.debug_nans(), pytest.raises(FloatingPointError, match=place):
        anfir.vjp(jit(f), np.zeros(2))[1](1.0)


class Slotted:
    __slots__ = ("w",)

    def __init__(self, w):
        self.w = w


class SlottedModel(Slotted):
    __slots__ = ()

    def __call__(self, x):
        return self.w * x


def test_check_grad_looks_into_slots():
    wrong = anfir.custom_vjp(lambda x: x * x)
    wrong.defvjp(lambda x: (x * x, x), lambda x, g: (100 * g,))
    anfir.check_grad(lambda model: model.w * model.w, SlottedModel(2.0))
    with pytest.raises(AssertionError, match=r"argument 0\.w is 100"):
        anfir.check_grad(lambda model: wrong(model.w), SlottedModel(2.0))


def test_debug_nans_looks_into_a_callable_with_inherited_slots(jit):
    with anfir.debug_nans(), pytest.raises(FloatingPointError):
        jit(lambda x: SlottedModel(np.log(x)))(-1.0)
