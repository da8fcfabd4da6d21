"""Distances and rotations against SciPy's."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import anfir
from tests.library.expressions import derivatives_agree, value_agrees

pytestmark = pytest.mark.usefixtures("unverified")

HEAD = """
import numpy as np
from scipy.spatial.distance import *
from scipy.spatial.transform import Rotation as R, Slerp

START = np.array([0.3, -0.4, 0.92])  # `y[:3]` is there, so their difference is the identity
many = R.from_rotvec(3 * np.sin(np.arange(12.0) ** 2).reshape(4, 3))
MATRICES = many.as_matrix()

def points(x, y):
    return np.stack([x + 1, y * y, np.exp(x * y / 9)], axis=1)
"""


@pytest.mark.parametrize(
    "expression",
    [
        "cdist(points(x, y), points(x, y)) + squareform(pdist(points(x, y), 'minkowski', p=3))",
        "np.exp(-cdist([y[:3]], [START]) ** 2)",
        "pdist(points(x, y), 'correlation') + pdist(points(x, y), 'mahalanobis')",
        "pdist(points(x, y), 'canberra', w=p[:3]) + pdist(points(x, y), lambda u, v: u @ v / 9)",
        "cosine(x, y) + chebyshev(x, y) + jensenshannon(p, x[1:6]) + braycurtis(x, y)",
        "R.from_rotvec(y[:3] - START).apply(p[:3]) + R.from_rotvec(y[:3] - START).as_rotvec()",
        "(R.from_euler('zyx', y[:3]) * many.inv()).as_quat()",
        "R.from_quat(y[:4]).as_euler('YXY') + R.from_mrp(p[:3]).as_euler('xyz')",
        "R.from_matrix(MATRICES[1] + np.outer(y[:3] - START, p[:3])).as_quat()",
        "R.align_vectors(points(x, y), points(y, x))[0].magnitude()",
        "Slerp(x[:4], many)(q).apply(y[:3], inverse=True)",
    ],
)
def test_derivatives(load, expression):
    derivatives_agree(load, HEAD, expression)


@pytest.mark.parametrize(
    "expression",
    [
        "R.from_matrix(MATRICES + q * np.eye(3) / 9).as_quat(canonical=True, scalar_first=True)",
        "(many**-1).as_quat(), (many[1] ** q).as_mrp(), many[1:].apply(y[:3]), len(many)",
        "R.concatenate([R.identity(), R.from_euler('x', q, degrees=True)]).as_matrix()",
    ],
)
def test_values_signs_and_shapes(load, expression):
    value_agrees(load, HEAD, expression)


def test_gimbal_lock_warns_and_has_no_derivative():
    def yaw(turn):
        return Rotation.from_euler("ZYX", [turn, np.pi / 2, 0.2]).as_euler("ZYX")[0]

    with pytest.warns(UserWarning, match="Gimbal lock"):
        value, slope = anfir.compile(anfir.value_and_grad(yaw), backend="numpy")(0.7)
    assert value == pytest.approx(0.5) and np.isnan(slope)
