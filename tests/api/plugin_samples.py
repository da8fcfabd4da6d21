"""What the tests of plugins share."""

import numpy as np
import pytest
from checks import calls_of, normal

import anfir
from anfir import ir, ops


def wave(x):
    return np.sin(x).sum()


def fault(*plugins, fn=wave):
    with pytest.raises(anfir.PassError) as caught:
        anfir.compile(fn, backend="numpy", plugins=plugins)(normal(3))
    return str(caught.value)


def sin_to_cos(graph):
    found = calls_of(ops.sin, graph)
    for node in found:
        node.set_input(0, ir.ValueNode(ops.cos))
    return bool(found)


def halves(x):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0:
            x[i] = np.sin(x[i]) / 2
        total += x[i]
    return total + np.sin(x).sum()
