"""What the analysis says of the outermost loop of a compiled function."""

import numpy as np
import pytest
from checks import calls_of, last_stage, normal

from anfir import ops
from anfir.analysis.dependences import Dependences


def analysed(fn, *args):
    graph = last_stage(fn, *args)
    (loop,) = [node for node in calls_of(ops.loop, graph) if node.func_graph is graph]
    return Dependences(graph, ops.Loop(loop))


def carried(found):
    return [x for x in found.conflicts if x.is_carried]


def own_element(x):
    for i in range(len(x)):
        x[i] = x[i] * 2


def even_from_odd(x):
    for i in range(len(x) // 2):
        x[2 * i] = x[2 * i + 1]


def own_array(x):
    for i in range(len(x)):
        scratch = np.zeros(len(x))
        scratch[0] = i
        x[i] = scratch.sum()


@pytest.mark.parametrize("fn", [own_element, even_from_odd, own_array])
def test_independent_trips(fn):
    found = analysed(fn, normal(50))
    assert any(x.is_write for x in found.accesses)
    assert carried(found) == []


def test_fixed_distance():
    def f(x):
        for i in range(3, len(x)):
            x[i] = x[i - 3] * 2

    (conflict,) = carried(analysed(f, normal(50)))
    assert (conflict.first.is_write, conflict.second.is_write) == (False, True)
    assert conflict.distance == -3


def test_index_from_data_may_repeat():
    def f(x, places):
        for i in range(len(places)):
            x[places[i]] += 1.0

    conflicts = carried(analysed(f, normal(50), np.arange(50)))
    assert conflicts and all(x.distance is None for x in conflicts)


def test_unknown_offset_needs_a_test():
    def f(x, n, offset):
        for i in range(n):
            x[i + offset] = x[i]

    found = analysed(f, normal(50), 10, 20)
    assert carried(found) == []
    assert any(x.test and x.test.forms for x in found.conflicts)


def test_index_that_may_wrap_is_an_assumption():
    def f(x, start):
        for i in range(len(x)):
            x[i - start] *= 2

    conflicts = analysed(f, normal(50), 5).conflicts
    assert conflicts and all(x.assumptions for x in conflicts)


@pytest.mark.parametrize(("across", "lag"), [(-1, 0), (0, 1), (1, 2)])
def test_lag_of_a_wave(across, lag, load):
    f = load(f"""
        def f(table):
            for i in range(1, 40):
                for j in range(1, 39):
                    table[i, j] = 2 * table[i - 1, j + {across}]
    """).f
    found = analysed(f, normal(40, 40))
    assert [found.skew(x)[0] for x in carried(found)] == [lag]
