"""What the tests of plugins share."""

import numpy as np
import pytest
from checks import calls_of, normal

import anfir
from anfir import ir, ops
from anfir.passes import Pass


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


def rewriting(rewriter, **place):
    """A plugin that runs a `Rewriter` as a pass of the same name."""

    def run(graph):
        instance = rewriter()
        instance.visit_graph(graph)
        return instance.changed

    run.__name__ = rewriter.__name__

    class Plugin:
        @anfir.hookimpl
        def anfir_pipeline(self, pipeline):
            pipeline.insert(Pass(run), **place)

    return Plugin()


def with_rules(*rules):
    class Plugin:
        @anfir.hookimpl
        def anfir_rewrite_rules(self):
            return rules

    return Plugin()
