"""The judge accepts what is right and rejects what is not."""

import mpmath
import numpy as np
import pytest

from accuracy import judge as judging
from accuracy.judge import each, judge, judge_derivative

SMALL = np.array([1e-12, 1e-3, 2.0])


def careful(x):
    return np.expm1(x)


def careless(x):
    return np.exp(x) - 1


def test_the_more_accurate_side_wins(monkeypatch):
    monkeypatch.setattr(judging, "compiled", lambda *_: careful)
    judge(careless, [SMALL], each(mpmath.expm1), backend="numpy")
    monkeypatch.setattr(judging, "compiled", lambda *_: careless)
    judge(careful, [SMALL], each(mpmath.expm1), backend="numpy", normwise=True)
    with pytest.raises(AssertionError, match="2 of 3 are wrong"):
        judge(careful, [SMALL], each(mpmath.expm1), backend="numpy")


@pytest.mark.parametrize("value", [np.inf, np.nan, -0.0, np.float32(0)])
def test_special_values_and_types_must_match(monkeypatch, value):
    monkeypatch.setattr(judging, "compiled", lambda *_: lambda x: np.array([value]))
    with pytest.raises(AssertionError):
        judge(careful, [np.zeros(1)], each(mpmath.expm1), backend="numpy")


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("elementwise", [False, True])
def test_derivatives(order, elementwise):
    options = {"backend": "numpy", "order": order, "elementwise": elementwise}
    judge_derivative(careful, [SMALL], each(mpmath.expm1), **options)
    with pytest.raises(AssertionError, match="are wrong"):
        judge_derivative(careful, [SMALL], each(mpmath.sin), **options)


def test_a_derivative_of_a_matrix_and_from_one_side():
    def square(a):
        return a @ a

    judge_derivative(square, [np.array([[1.0, 2], [3, 4]])], square, backend="numpy")
    judge_derivative(careful, [0.0], lambda x: abs(mpmath.expm1(x)), backend="numpy", side=1)
