"""Arrays with a short last axis are split into columns, which changes no result."""

import numpy as np
import pytest
from checks import gradient_agrees, last_stage, normal, same_as_cpython

from anfir import ir
from anfir.ir.types import Numeric


def induced(p, q):
    d = p[:, None] - q
    swirl = np.cross(d, q[::-1]) / (1 + np.linalg.norm(d, axis=-1))[..., None]
    return np.einsum("ijk,ik->ij", swirl, p)


def forces(p, q):
    d = p[:, None] - q
    return np.sum(d / (1 + np.sum(d * d, -1, keepdims=True)), axis=1)


def stacked(p, q):
    d = p[:, None] * q
    turned = np.empty(d.shape)
    for k in range(3):
        turned[..., k] = np.sin(d[..., k - 1])
    return np.where(d > 0, turned, 2 * d) @ q[:2].T + turned.sum((0, 2))[:, None]


def rewritten(p, q):
    d = np.cross(p[:, None], q)
    first = d * 2
    d[..., 1] = first[..., 0]
    return d + first.max(-1, keepdims=True)


@pytest.mark.parametrize("fn", [induced, forces, stacked, rewritten])
def test_values_and_gradients(fn, backend):
    p, q = normal(40, 3), normal(50, 3, seed=1)
    same_as_cpython(fn, p, q, backend=backend, rtol=1e-9)
    gradient_agrees(lambda p, q: np.sum(np.sin(fn(p, q))), p, q, backend=backend, wrt=(0, 1))


def test_no_array_of_all_pairs_of_vectors_is_made():
    graph = last_stage(induced, normal(40, 3), normal(50, 3))
    shapes = {x.type.shape for x in ir.statements(graph) if isinstance(x.type, Numeric)}
    assert (40, 50) in shapes
    assert (40, 50, 3) not in shapes
