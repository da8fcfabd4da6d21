"""The `copy` module."""

import copy

import numpy as np
from checks import normal, refusal_message, same_as_cpython

from tests.library.python.test_classes import Disc


def test_copies_are_shallow_or_deep(jit):
    def f(x):
        shallow, deep = copy.copy([x]), copy.deepcopy(x)
        x[0] = 7.0
        return shallow[0][0], deep[0]

    assert jit(f)(np.ones(2)) == (7.0, 1.0)


def test_copies(backend):
    def f(state):
        deep, shallow = copy.deepcopy(state), copy.copy(state["disc"])
        deep["history"].append(1.0)
        deep["pair"][0][:] = 0
        return deep, shallow.radius

    state = {"history": [0.5], "pair": (normal(2), normal(3)), "disc": Disc(1.0)}
    same_as_cpython(f, state, backend=backend)
    assert "share memory" in refusal_message(lambda x: copy.deepcopy(x), [normal(2)] * 2)
