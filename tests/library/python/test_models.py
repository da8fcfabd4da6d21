"""Objects of SciPy's that have a native model stay the real objects for Python."""

import copy

import numpy as np
import pandas as pd
import pytest
from checks import gradient_agrees, needs_python, same_with_fallback
from conformance.compare import assert_same
from scipy.interpolate import PchipInterpolator, PPoly, UnivariateSpline, interp1d

import anfir

X = np.array([0.0, 0.7, 1.5, 2.1, 3.2, 3.9, 5.0])
Y = np.sin(X)


def test_an_input_is_read_again_at_each_call(jit):
    at = jit(lambda curve, x: curve(x))
    curve = PchipInterpolator(X, Y)
    changes = [
        lambda: None,
        lambda: curve.c.__imul__(2.0),
        lambda: setattr(curve, "c", curve.c[1:].copy()),
        lambda: setattr(curve, "extrapolate", False),
    ]
    for change in changes:
        change()
        assert_same(at(curve, np.array([0.3, 6.0])), curve(np.array([0.3, 6.0])))


def test_an_input_comes_back_as_itself(jit):
    curve = interp1d(X, Y)
    assert jit(lambda curve, x: (curve, curve(x)))(curve, 0.3)[0] is curve


def test_one_that_is_made_comes_back_as_a_real_one(jit):
    made = jit(lambda y: (PchipInterpolator(X, y).derivative(), interp1d(X, y, "next")))(Y)
    assert [type(x) for x in made] == [PchipInterpolator, interp1d]
    assert_same(made[0](0.3), PchipInterpolator(X, Y).derivative()(0.3))
    assert_same(made[1](0.3), interp1d(X, Y, "next")(0.3))


def assigns(curve, x):
    before = curve(x)
    curve.extrapolate = False
    return before, curve(x)


def extends(curve, x):
    before = curve(x)
    curve.extend(np.ones((4, 1)), np.array([curve.x[-1] + 9]))
    return before, curve(x)


@pytest.mark.parametrize("change", [assigns, extends])
def test_a_change_is_made_to_the_real_object(change, fallback):
    curve = PchipInterpolator(X, Y)
    ours, theirs = copy.deepcopy(curve), copy.deepcopy(curve)
    assert_same(anfir.compile(change, backend="numpy")(ours, 6.0), change(theirs, 6.0))
    assert_same((ours.x, ours.extrapolate), (theirs.x, theirs.extrapolate))
    same_with_fallback(lambda y: change(PchipInterpolator(X, y), 6.0), Y, backend="numpy")


def test_what_the_model_lacks_runs_in_python():
    def uses(y):
        curve = PchipInterpolator(X, y)
        return curve.roots(), hasattr(curve, "x"), isinstance(curve, PPoly), curve(0.3)

    needs_python(uses, Y, backend="numpy")


def test_a_method_that_the_instance_replaces_is_called(fallback):
    curve = PchipInterpolator(X, Y)
    curve.integrate = lambda a, b: 42.0
    assert anfir.compile(lambda x: curve.integrate(0, x), backend="numpy")(1.0) == 42.0


def test_gradient_by_the_points_of_one_that_python_makes(backend, fallback):
    def loss(x):
        curve = UnivariateSpline(X, Y, s=0.1)
        return np.sum(curve(x) * curve.derivative()(x)) + curve.integral(0.0, x[0])

    gradient_agrees(loss, np.array([0.3, 2.4]), backend=backend)


def test_no_gradient_by_the_data_of_a_smoothing_spline(fallback):
    def loss(y):
        return np.sum(UnivariateSpline(X, y, s=0.1)(y + 1))

    with pytest.raises(anfir.CompileError, match="through a call of Python"):
        anfir.compile(anfir.grad(loss), backend="numpy")(Y)


def test_gradient_beside_a_call_of_python_on_the_object(fallback):
    outer = PchipInterpolator(X, Y)

    def loss(y):
        first = outer.roots()[1]
        inner = PchipInterpolator(X, y)
        repr(inner)
        return outer(y[1] + first) + inner(first)

    gradient_agrees(loss, Y + X, backend="numpy")


def test_columns_of_a_table_are_taken_as_arrays(fallback):
    table = pd.DataFrame({"time": X, "level": Y})

    def loss(scale, delay):
        curve = interp1d(table["time"], scale * table["level"], fill_value="extrapolate")
        plain = interp1d(table.time, table.level)
        return np.sum(curve(table["time"] - delay) ** 2) + plain(delay)

    gradient_agrees(loss, 1.2, 0.3, backend="numpy", wrt=(0, 1))
