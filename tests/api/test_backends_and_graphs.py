"""Back ends of plugins, and graphs that run without Python source."""

import numpy as np
import pytest

import anfir
from anfir import ir


class Backend:
    def __init__(self, build, name="mine"):
        self.build, self.name = build, name

    @anfir.hookimpl
    def anfir_backends(self):
        return {self.name: self.build}


def through_text(graph):
    return anfir.compile(ir.parse_ir(ir.dump_ir(graph)), backend="numpy")


def decay(x, rate):
    for _ in range(len(x)):
        x = x - rate * np.sqrt(x)
    return x[:3].sum(), x


def test_a_plugins_back_end_runs_functions_and_their_transforms():
    f, x = anfir.compile(decay, backend="mine", plugins=[Backend(through_text)]), np.ones(12)
    np.testing.assert_array_equal(f(x, 0.01)[1], decay(x, 0.01)[1])
    got, wanted = (anfir.grad(g, has_aux=True)(x, 0.01)[0] for g in (f, decay))
    np.testing.assert_allclose(got, wanted)
    assert "back end `mine`" in anfir.grad(f, has_aux=True).explain(x, 0.01)


@pytest.mark.parametrize(
    ("backend", "words"),
    [
        (Backend(lambda graph: 1 / 0), "`mine` raised ZeroDivisionError"),
        (Backend(lambda graph: None), "cannot be called"),
        (Backend(lambda graph: lambda x: x), "a tuple of 1 results"),
        (Backend(lambda graph: lambda x: (np.float32(1),)), r"gave float32\[\] for f64"),
        (Backend(through_text, "native"), "two back ends are named"),
    ],
)
def test_a_faulty_back_end_is_named(backend, words):
    with pytest.raises(anfir.PassError, match=words):
        anfir.compile(lambda x: x * 2, backend="mine", plugins=[backend])(1.0)


def test_a_graph_runs_from_any_stage(backend):
    x, gradient = np.ones(12), anfir.grad(decay, has_aux=True)
    stages, wanted = gradient.stages(x, 0.01), gradient(x, 0.01)
    for name in ("specialize", "simplify", "expand_j", "fuse", "plan_buffers"):
        graph = ir.parse_ir(ir.dump_ir(stages[name]))
        got = anfir.compile(graph, backend=backend)(x, 0.01)
        np.testing.assert_allclose(got[0], wanted[0], err_msg=name)


def test_text_may_take_and_give_values(backend):
    graph = ir.parse_ir("subgraph @f(%x: f64[n], %k: f64) {\n%y = add(%x, %k)\nReturn(%y)\n}")
    (y,) = anfir.compile(graph, backend=backend)(np.arange(6.0)[::2], 1)
    assert y.tolist() == [1.0, 3.0, 5.0]


def add_into(x, y, n):
    x[:3] += y[:3] * n
    return x + y


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.ones(20),), "but got 1 arguments"),
        ((np.ones(20), np.ones(21), 1), "where n0 is 20"),
        ((np.ones(20), np.ones(20, "f"), 1), "is float32"),
        ((np.ones(20), [1.0] * 20, 1), "no plain"),
        ((np.ones(20), np.ones(20), 1.5), "must be i64"),
        ((np.ones(2), np.ones(2), 1), "must be 3 or more"),
        ((np.broadcast_to(1.0, 20), np.ones(20), 1), "writeable"),
        ((*[np.ones(20)] * 2, 1), "overlap"),
    ],
)
def test_arguments_are_checked_against_the_graph(arguments, words):
    graph = anfir.compile(add_into).stages(np.ones(20), np.ones(20), 1)["specialize"]
    with pytest.raises((TypeError, ValueError), match=words):
        anfir.compile(graph, backend="numpy")(*arguments)


def test_a_graph_that_cannot_run_says_why():
    def f(x):
        return anfir.callback(np.i0, x, like=x)

    stages = anfir.compile(f).stages(1.0)
    with pytest.raises(anfir.CompileError, match="only a typed graph"):
        anfir.compile(stages["parse"])
    with pytest.raises(anfir.CompileError, match="keeps only the name of"):
        anfir.compile(ir.parse_ir(ir.dump_ir(stages["specialize"])))
