"""Library calls as plugins see them, and functions that users define for the compiler."""

import math

import numpy as np
import pytest
import scipy.special as sp

import anfir
from anfir import ir, nn, ops
from anfir.passes import build_call, rewrite
from tests.api.plugin_samples import rewriting, with_rules

A, B = ir.Var("a"), ir.Var("b")
SPELLINGS = {
    "zeros": "np.zeros(3)",
    "zeros_like": "np.zeros_like(x)",
    "eye": "np.eye(x.size)",
    "power": "x ** 2.5",
    "arctan": "np.arctan(x)",
    "gammaln": "sp.gammaln(x)",
    "psi": "sp.psi(x)",
    "polygamma": "sp.polygamma(2, x)",
    "expit": "sp.expit(x)",
    "sigmoid": "nn.sigmoid(x)",
    "relu": "nn.relu(x)",
    "log_softmax": "nn.log_softmax(x)",
    "logsumexp": "sp.logsumexp(x, axis=0)",
    "where": "np.where(x > 0, x, 0.0)",
    "sum": "x.sum(0, keepdims=True)",
    "matmul": "x @ x",
    "dot": "np.dot(x, x)",
    "tensordot": "np.tensordot(x, x, 1)",
    "einsum": "np.einsum('ij,jk', x, x)",
    "outer": "np.multiply.outer(x, x)",
    "reshape": "x.reshape(-1)",
    "squeeze": "np.squeeze(x[None])",
    "expand_dims": "np.expand_dims(x, 0)",
    "transpose": "np.transpose(x)",
    "flip": "np.flip(x)",
    "broadcast_to": "np.broadcast_to(v, (2, len(v)))",
    "concatenate": "np.concatenate([v, v])",
    "ravel": "np.ravel(x)",
    "split": "np.split(v, 2)",
    "take": "np.take(x, np.arange(2), 0)",
    "at": "np.add.at(v, np.arange(2), 1.0)",
    "conv2d": "nn.conv2d(x[None, None], x[None, None, :2, :2], stride=2)",
    "avg_pool2d": "nn.avg_pool2d(x[None, None], (2, 2))",
    "max_pool2d": "nn.max_pool2d(x[None, None], (2, 2), return_indices=True)",
    "key": "anfir.random.key(3)",
    "uniform": "anfir.random.uniform(anfir.random.key(3), (2,))",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_operation_has_its_method(load, name):
    head = "import anfir, numpy as np, scipy.special as sp\nfrom anfir import nn\n"
    f = load(f"{head}def f(x, v):\n    return {SPELLINGS[name]}, v * 2\n").f
    seen = []
    visitor = type("Seeing", (ir.Visitor,), {f"visit_{name}": lambda _, node: seen.append(node)})
    graph = anfir.compile(f).stages(np.ones((4, 4)), np.ones(20))["auto_monad"]
    visitor().visit_graph(graph)
    assert seen


def test_a_call_shows_its_arguments():
    def f(x, y):
        return np.concatenate([x, y], axis=0)

    graph = anfir.compile(f).stages(np.ones(20), np.ones(30))["specialize"]
    for form in (graph, ir.parse_ir(ir.dump_ir(graph))):
        (call,) = filter(None, map(ir.LibraryCall.of, ir.statements(form)))
        assert (call.name, call.kwargs) == ("numpy.concatenate", {"axis": 0})
        assert call.args == (call.node.func_graph.arguments,)


def test_a_rewriter_replaces_a_call_by_another(jit):
    class Smooth(ir.Rewriter):
        def visit_relu(self, node):
            return build_call(nn.gelu, *ir.LibraryCall(node).args, approximate="tanh")

    def f(x):
        return sum(nn.relu(x * k)[1:].sum() for k in range(len(x)))

    def smooth(x):
        return sum(nn.gelu(x * k, "tanh")[1:].sum() for k in range(len(x)))

    x, ours = np.linspace(-1, 1, 12), jit(f, plugins=[rewriting(Smooth, before="inline")])
    assert ours(x) == pytest.approx(smooth(x))
    np.testing.assert_allclose(anfir.grad(ours)(x), anfir.grad(jit(smooth))(x))


def factorisations(graph):
    return [x.operands[1].value for x in ir.statements(graph) if str(x.prim) == "decompose"]


@pytest.mark.parametrize("drops_checks", [True, False])
def test_an_inverse_becomes_a_solve(drops_checks):
    pattern = ir.result_of(np.matmul, ir.result_of(np.linalg.inv, A), B)

    @rewrite(pattern, drops_checks=drops_checks)
    def solve(a, b):
        return build_call(np.linalg.solve, a, b)

    f = anfir.compile(lambda a, b: np.linalg.inv(a) @ b, plugins=[with_rules(solve)])
    a, b = np.eye(12) + 0.1, np.arange(12.0)
    np.testing.assert_allclose(f(a, b), np.linalg.solve(a, b))
    assert ("inv" in factorisations(f.stages(a, b)["simplify"])) != drops_checks
    with pytest.raises(np.linalg.LinAlgError):
        f(a * 0, b)


def test_a_rule_on_primitives_drops_only_the_checks_of_what_it_replaced(jit):
    inverse = ops.PRIMITIVES["factor"](A, B, "inv", 0)

    @rewrite(inverse, drops_checks=True)
    def as_if_orthogonal(a):
        return build_call(lambda a: np.concatenate([a.T[:1], a.T[1:]]), a)

    def f(a):
        assert a[0, 0] >= 0
        return np.linalg.inv(a)

    ours, a = jit(f, plugins=[with_rules(as_if_orthogonal)]), np.triu(np.ones((12, 12)), 1)
    np.testing.assert_array_equal(ours(a), a.T)
    with pytest.raises(AssertionError):
        ours(a - 1)


class Foreign:
    """As a C extension's function is, this one is opaque."""

    __call__ = staticmethod(np.vectorize(lambda x: math.erf(x) * x))


def test_a_definition_stands_for_a_foreign_function(jit, monkeypatch):
    monkeypatch.setattr("anfir.calling.definitions.GIVEN", {})
    foreign = Foreign()

    @anfir.definition(foreign)
    def _(x):
        return sp.erf(x) * x

    f = jit(lambda x: foreign(x).sum())
    x = np.linspace(0, 1, 5)
    assert f(x) == pytest.approx(foreign(x).sum())
    np.testing.assert_allclose(anfir.grad(f)(x), sp.erf(x) + x * np.exp(-x * x) * 2 / np.pi**0.5)


@pytest.mark.parametrize("originals", [(), ("name",)])
def test_a_definition_needs_a_function(originals):
    with pytest.raises(TypeError, match="functions to stand for"):
        anfir.definition(*originals)


@pytest.mark.usefixtures("registries")
def test_a_general_primitive_has_a_native_form(jit):
    def reverse(x):
        raise AssertionError("the expansion runs instead")

    class Reverse(ops.Primitive):
        linear = True

        def infer(self, x):
            return x.type

        def transpose(self, position, cotangent, operands):
            return self(cotangent)

        def batch_first(self, count, x):
            return self(x)

        def expand(self, x):
            return build_call(lambda x: x[..., ::-1], x)

    Reverse("reverse_last", reverse)
    f, x = jit(lambda x: (reverse(x) * np.arange(4.0)).sum()), np.arange(8.0).reshape(2, 4)
    assert anfir.vmap(f)(x).tolist() == [4.0, 28.0]
    assert anfir.grad(f)(x[0]).tolist() == [3.0, 2.0, 1.0, 0.0]


def test_calls_do_not_match_across_a_write():
    @rewrite(ir.result_of(np.matmul, ir.result_of(np.linalg.inv, A), B))
    def solve(a, b):
        return build_call(np.linalg.solve, a, b)

    def f(a, b):
        inverse = np.linalg.inv(a)
        inverse *= 2
        first, inverse = inverse @ b, np.linalg.inv(a)
        a[0, 0] = 4
        return first + inverse @ b

    ours = anfir.compile(f, plugins=[with_rules(solve)], backend="numpy")
    assert ours(np.eye(2), np.ones(2)).tolist() == [3.0, 3.0]


def test_a_rule_passes_constants_on():
    @rewrite(ir.result_of(np.sum, A, axis=B))
    def use_max(a, b):
        return build_call(np.max, a, axis=b)

    f = anfir.compile(lambda x: np.sum(x, axis=0), plugins=[with_rules(use_max)], backend="numpy")
    assert f(np.ones((3, 2))).tolist() == [1.0, 1.0]
    with pytest.raises(TypeError, match="is a primitive"):
        ir.result_of(np.sin, A)
