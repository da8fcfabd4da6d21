"""A change to a spline or a rotation under a transform is never lost. See Note [Models]."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline, PPoly
from scipy.spatial.transform import Rotation

import anfir

pytestmark = pytest.mark.usefixtures("fallback")


def by_attribute(x):
    spline = CubicSpline([0, 1, 2], x)
    spline.c = 2 * spline.c
    return float(spline(0.5))


def by_item(x):
    turns = Rotation.from_rotvec(np.array([x, 2 * x]))
    turns[0] = Rotation.identity()
    return turns.as_quat().sum()


def by_method(x):
    pieces = PPoly(x[:, None], [0, 1])
    pieces.extend(np.ones((3, 1)), np.array([5.0]))
    return float(pieces(4.0))


@pytest.mark.parametrize("fn", [by_attribute, by_item, by_method])
def test_a_change_to_a_copy_is_refused(fn):
    with pytest.raises(anfir.CompileError, match="changing a"):
        anfir.grad(fn)(np.array([0.3, 0.5, 0.2]))
