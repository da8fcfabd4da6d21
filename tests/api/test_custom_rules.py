"""`custom_vjp`, `callback`, `grad_into` and `stop_gradient`."""

import functools

import numpy as np
import pytest
from checks import calls_of, same_as_cpython

import anfir
from anfir import ops
from tests.api.vector_functions import W, X, close

pytestmark = pytest.mark.usefixtures("users_path")


def python_only(x):
    return np.array([float(eval("v ** 3", {"v": v})) for v in x])


@anfir.custom_vjp
def cube(x):
    return anfir.callback(python_only, x, like=x)


cube.defvjp(lambda x: (cube(x), x), lambda x, g: (3 * x**2 * g,))


def test_custom_vjp_goes_round_a_callback(jit):
    def f(x):
        return np.sum(cube(x) * x)

    close(cube(X), X**3)
    close(anfir.grad(jit(f))(X), 4 * X**3)
    close(anfir.jvp(jit(f), (X,), (X,))[1], 4 * np.sum(X**4))
    close(anfir.hessian(jit(f))(X), np.diag(12 * X**2))
    close(anfir.jacobian(jit(cube))(X), np.diag(3 * X**2))
    close(anfir.grad(jit(lambda xs: anfir.vmap(f)(xs).sum()))(W), 4 * W**3)


def test_callback_alone_has_no_gradient():
    with pytest.raises(anfir.CompileError, match=r"(?s)test_custom_rules.py:\d+.*custom_vjp"):
        anfir.grad(lambda x: anfir.callback(python_only, x, like=x).sum())(X)
    with pytest.raises(anfir.CompileError, match="custom_vjp"):
        anfir.grad(lambda x: anfir.callback(lambda: x * 2, like=0.0) + x)(1.0)


def test_custom_rule_replaces_the_derivative(jit):
    def f(x, limit):
        @anfir.custom_vjp
        def clipped(v, n):
            return {"v": v}

        clipped.defvjp(
            lambda v, n: ({"v": v}, None), lambda _, g: (np.minimum(g["v"], limit), None)
        )
        total = 0.0
        for k in range(3):
            total += np.sum(k * clipped(x, k)["v"])
        return total

    close(anfir.grad(jit(f))(X, 1.5), np.full(3, 2.5))


def test_custom_rules_get_keywords_and_defaults_by_position(jit):
    def with_rules(f):
        f = anfir.custom_vjp(f)
        f.defvjp(lambda x, k: (x * k, k), lambda k, g: (10 * k * g, None))
        return f

    def total(x):
        inner = with_rules(lambda x, k=100.0: x * k)
        return outer(x) + outer(k=3.0, x=x) + inner(x)

    outer = with_rules(lambda x, k=2.0: x * k)
    assert anfir.grad(jit(total))(1.0) == 1050


def test_custom_rules_are_checked():
    def make(bwd, c=1.0):
        f = anfir.custom_vjp(lambda x: c * x)
        f.defvjp(lambda x: (c * x, None), bwd)
        return f

    with pytest.raises(TypeError, match="one gradient for each"):
        anfir.grad(make(lambda _, g: g))(1.0)
    with pytest.raises(ValueError, match="shape"):
        anfir.grad(make(lambda _, g: (np.ones(2),)))(1.0)
    with pytest.raises(anfir.CompileError, match="defvjp"):
        anfir.grad(anfir.custom_vjp(lambda x: x))(1.0)
    with pytest.raises(anfir.CompileError, match="captures"):
        anfir.grad(lambda x: make(lambda _, g: (g,), x)(x))(1.0)


@pytest.mark.usefixtures("fallback")  # Python shares the variable `i`
def test_callbacks_run_in_program_order(jit, capsys):
    seen = []

    def f(x, k):
        for i in range(2):
            x[0] += 1
            anfir.callback(seen.append, x, like=None)
            print(anfir.callback(lambda a, b=2: {"n": len(seen) * b * k + i}, x, like={"n": 0}))
        return anfir.callback(functools.partial(divmod, 7.5), 2, like=(0.0, np.float32(0)))

    got = jit(f)(np.zeros(1), 10)
    assert (got, type(got[1]), seen) == ((3.0, 1.5), np.float32, [1, 2])
    assert capsys.readouterr().out == "{'n': 20}\n{'n': 41}\n"


def test_callback_faults_are_loud(jit):
    with pytest.raises(anfir.CompileError, match="changed an argument"):
        jit(lambda x: anfir.callback(np.copyto, x, 0.0, like=None))(X)
    with pytest.raises(TypeError, match="`like` has float64 with 0"):
        jit(lambda x: anfir.callback(python_only, x, like=0.0))(X)
    with pytest.raises(ZeroDivisionError):
        jit(lambda x: anfir.callback(divmod, x, 0, like=0))(1)


def test_grad_into(jit):
    def f(x, buffer, other):
        h = x * 2
        total = np.sum(h)
        for _ in range(2):
            total += np.sum(anfir.grad_into(h, buffer) ** 2)
        return total * anfir.grad_into(3.0, other)

    buffer, other = np.ones(3), np.zeros(1)
    assert jit(f)(X, buffer, other) == pytest.approx(f(X, buffer, other))
    assert (buffer.sum(), other[0]) == (3, 0)
    close(anfir.grad(jit(f))(X, buffer, other), 6 + 48 * X)
    close(buffer, 1 + 24 * X)
    close(other[0], f(X, buffer, other) / 3)
    anfir.vjp(jit(lambda x: f(x, buffer, other)), X)[1](-1.0)
    close(buffer, np.ones(3))


def test_grad_into_orders_reads_of_its_buffer(jit):
    def f(x, buffer):
        before = buffer[0]
        anfir.grad(lambda v: anfir.grad_into(v, buffer[:1]) * 5.0)(x)
        return before, buffer[0]

    assert jit(f)(1.0, np.zeros(2)) == (0, 5)
    graph = anfir.compile(f).stages(1.0, np.zeros(2))["auto_monad"]
    (tap,) = calls_of(ops.grad_into, graph)
    assert tap.effect_info.back_mem and tap.monads and graph.effect_info.back_mem


def test_stop_gradient_of_structures_and_traces(jit):
    close(anfir.grad(jit(lambda x: np.sum(anfir.stop_gradient({"x": x})["x"] * x)))(X), X)
    close(anfir.jvp(jit(lambda x: anfir.stop_gradient(x) * x), (X,), (X,))[1], X * X)
    with anfir.trace.Func() as f:
        x = f.input(3, dtype=np.float64)
        f.output = (x * anfir.stop_gradient(x)).sum()
    close(anfir.grad(f.compile())(X), X)


def test_a_callback_keeps_its_defaults(backend):
    def fn(x):
        def inner(a, b=3.0, *, c=x):
            return a + b * c

        return anfir.callback(inner, x, like=1.0)

    same_as_cpython(fn, 2.0, backend=backend)
