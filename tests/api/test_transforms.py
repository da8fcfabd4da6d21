"""jvp, vjp, Jacobians, vmap, custom rules, checkpoints and mixed precision, alone and nested."""

import collections
import dataclasses
import functools
import math

import numpy as np
import pytest
from checks import calls_of, last_stage, normal
from numpy.testing import assert_allclose, assert_array_equal

import anfir
from anfir import ir, ops

pytestmark = pytest.mark.usefixtures("users_path")

W = normal(4, 3, seed=5)


def dense(x):
    return np.tanh(W @ x) * x.sum()


def stepping(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += np.sin(y[i - 1]) if y[i - 1] > 0 else 0.5 * y[i - 1] ** 2
    y[1:] *= y[:-1]
    return y


def recursive(x):
    def power(n):
        return x if n == 0 else power(n - 1) * np.cos(x)

    return power(len(x))


def listing(x):
    found = []
    for v in x:
        if v > -0.5:
            found.append(v * x)
    return sum(found) + x**3


VECTOR_FUNCTIONS = [dense, stepping, recursive, listing]
X = np.array([0.3, -0.8, 1.1])


def differences(f, x):
    columns = [(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(x.size).reshape(-1, *x.shape)]
    return np.stack(columns, -1).reshape(np.shape(f(x)) + x.shape)


def close(got, want):
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_products_and_jacobian(f, jit):
    want, t = differences(f, X), normal(3)
    g = normal(len(want), seed=1)
    out, tangent = anfir.jvp(jit(f), (X,), (t,))
    close(out, f(X))
    close(tangent, want @ t)
    out, pullback = anfir.vjp(jit(f), X)
    close(out, f(X))
    for _ in range(2):
        close(pullback(g)[0], g @ want)
    close(anfir.jacobian(jit(f))(X), want)


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_hessian(f, jit):
    def total(x):
        return np.sum(f(x) ** 2)

    close(anfir.hessian(jit(total))(X), differences(anfir.grad(jit(total)), X))


def test_jacobian_takes_either_mode_by_size(jit):
    def f(x, n):
        return np.sin(np.arange(n)[:, None] * x).sum(1)

    jacobian = anfir.jacobian(jit(f))
    for inputs, outputs in [(40, 70), (70, 40), (12, 0)]:
        x, k = normal(inputs), np.arange(outputs)[:, None]
        close(jacobian(x, outputs), k * np.cos(k * x))


def test_jacobian_has_the_structure_of_the_result_then_of_the_arguments(jit):
    def f(p, s, n):
        return {"a": p["w"] * s, "b": (p["w"].sum() * p["c"], n)}, "aux"

    w = normal(2, 2)
    got, aux = anfir.jacobian(jit(f), (0, 1), has_aux=True)({"w": w, "c": 3.0, "k": 1}, 2.0, 5)
    assert (aux, got["b"][1], got["a"][0]["k"]) == ("aux", None, None)
    close(got["a"][0]["w"], 2 * np.eye(4).reshape(2, 2, 2, 2))
    close(got["a"][1], w)
    close(got["b"][0][0]["w"], np.full((2, 2), 3.0))
    close(got["b"][0][0]["c"], w.sum())


Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    at: Point
    steps: int


def test_products_of_structures(jit):
    def f(m):
        return [m.weights * m.at.x, {"y": m.at.y**m.steps}]

    model = Model(X, Point(2.0, np.float32(3)), 2)
    _, tangent = anfir.jvp(jit(f), [model], [Model(np.ones(3), Point(1, 1.0), None)])
    close(tangent[0], 2 + X)
    assert tangent[1] == {"y": 6} and type(tangent[1]["y"]) is np.float32
    (gradient,) = anfir.vjp(jit(f), model)[1]([np.ones(3), {"y": 1.0}])
    assert (gradient.steps, gradient.at) == (None, Point(pytest.approx(X.sum()), 6))


@pytest.mark.parametrize(
    ("tangents", "error"),
    [((np.ones(4),), ValueError), ((1.0,), ValueError), ((X, X), TypeError), (X, TypeError)],
)
def test_tangents_must_fit(tangents, error):
    with pytest.raises(error):
        anfir.jvp(dense, (X,), tangents)


def test_cotangents_must_fit():
    _, pullback = anfir.vjp(lambda x: (x, x), X)
    with pytest.raises(ValueError, match="shape"):
        pullback((X, X[:2]))
    with pytest.raises(TypeError, match="tuple of 2"):
        pullback(X)


def test_numpy_functions_can_be_transformed_directly():
    assert anfir.jvp(np.sin, (0.0,), (2.0,)) == (0.0, 2.0)
    assert anfir.grad(math.exp)(0.0) == 1.0
    close(anfir.vmap(np.dot)(W, W), (W * W).sum(1))


def test_new_closures_over_one_code_are_compiled_once():
    def scaled(c):
        return lambda x: c * x

    assert [anfir.jvp(scaled(c), (1.0,), (1.0,))[1] for c in (2.0, 3.0)] == [2.0, 3.0]
    assert (
        anfir.products.applier(scaled(0.0), anfir.library.emit.transforms.Jvp(False)).compilations
        == 1
    )


def noisy(x, rng, log, counter):
    print("ran")
    log.append(1)
    counter[0] += 1
    x *= 2.0
    return x * x * rng.normal(size=len(x)) * counter[0]


@pytest.mark.parametrize("how", ["vjp", "inner vjp", "jacobian", "checkpoint"])
def test_effects_happen_once(how, jit, capsys):
    rng, log, counter, x = np.random.default_rng(0), [], np.zeros(1), X.copy()
    want = 8 * X * np.random.default_rng(0).normal(size=3)

    def f(x):
        return noisy(x, rng, log, counter)

    def twice(x):
        pullback = anfir.vjp(f, x)[1]
        return (pullback(np.ones(3))[0] + pullback(np.ones(3))[0]) / 2

    if how == "vjp":
        pullback = anfir.vjp(jit(f), x)[1]
        got = (pullback(np.ones(3))[0] + pullback(np.ones(3))[0]) / 2
    elif how == "inner vjp":
        got = jit(twice)(x)
    elif how == "jacobian":
        got = anfir.jacobian(jit(f))(x).sum(0)
    else:
        got = anfir.grad(jit(lambda x: anfir.checkpoint(f)(x).sum()))(x)
    close(got, want)
    close(x, 2 * X)
    assert (capsys.readouterr().out, log, counter[0]) == ("ran\n", [1], 1)


def test_pullback_is_for_the_inputs_as_they_were(jit):
    c, x = X.copy(), X.copy()

    def f(x):
        return c * x * x

    def inner(x):
        pullback = anfir.vjp(f, x)[1]
        x[:] = c[:] = 0
        return pullback(np.ones(3))[0]

    pullback = anfir.vjp(jit(f), x)[1]
    close(jit(inner)(x), 2 * X * X)
    close(pullback(np.ones(3))[0], 2 * X * X)


def test_a_pullback_from_python_can_be_mapped_and_compiled(jit):
    _, pullback = anfir.vjp(lambda m: dense(m.weights), Model(X, Point(1.0, 2), 3))
    (rows,) = jit(anfir.vmap(pullback))(np.eye(4))
    close(rows.weights, differences(dense, X))
    close(jit(lambda g: 2 * pullback(g)[0].weights)(np.ones(4)), 2 * rows.weights.sum(0))
    with pytest.raises(anfir.CompileError, match=r"test_transforms\.py"):
        anfir.grad(lambda g: pullback(g)[0].weights.sum())(np.ones(4))


def test_transformed_methods_are_bound_in_compiled_code(jit):
    @dataclasses.dataclass
    class Scaled:
        scale: float

        @functools.partial(anfir.grad, argnums=1)
        def slope(self, x, y=5.0):
            return self.scale * x * y

        @anfir.checkpoint
        def twice(self, x):
            return 2 * self.slope(x) * x

    assert jit(lambda s: s.slope(2.0, 3.0))(Scaled(7.0)) == Scaled(7.0).slope(2.0, 3.0) == 21
    assert anfir.grad(jit(lambda s: s.twice(2.0)))(Scaled(7.0)).scale == 20


def test_modes_nest_in_any_order(jit):
    def f(x):
        total = 0.0
        for k in range(3):
            total += np.exp(k * x)
        return total

    def forward(g):
        return lambda x: anfir.jvp(g, (x,), (1.0,))[1]

    def reverse(g):
        return lambda x: anfir.vjp(g, x)[1](1.0)[0]

    want = np.exp(0.5) + 8 * np.exp(1.0)
    for a, b, c in [(forward, reverse, anfir.grad), (anfir.jacobian, forward, reverse)]:
        close(jit(a(b(c(f))))(0.5), want)


def test_inner_and_outer_tangents_are_not_confused(jit):
    def f(x):
        return x * anfir.jvp(lambda y: x + y, (1.0,), (1.0,))[1]

    assert anfir.jvp(jit(f), (1.0,), (1.0,))[1] == 1.0


# vmap


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_vmap_equals_a_loop(f, jit):
    xs = normal(9, 3)
    close(anfir.vmap(jit(f))(xs), np.stack([f(x) for x in xs]))
    close(anfir.vmap(jit(f), 1, -1)(xs.T), np.stack([f(x) for x in xs], -1))


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_vmap_nests_with_gradients(f, jit):
    def total(x):
        return np.sum(f(x) ** 2)

    xs = normal(5, 3)
    want = np.stack([differences(total, x) for x in xs])
    close(anfir.vmap(anfir.grad(jit(total)))(xs), want)
    close(anfir.grad(jit(lambda xs: anfir.vmap(total)(xs).sum()))(xs), want)


def test_array_code_is_batched_and_control_flow_is_a_parallel_loop():
    xs = normal(20, 3)
    batched = anfir.vmap(dense).stages(xs)["simplify.2"]
    assert (len(calls_of(ops.loop, batched)), len(calls_of(ops.matmul, batched))) == (0, 1)
    assert any(node.is_parallel for node in ir.statements(last_stage(anfir.vmap(stepping), xs)))


def test_vmap_of_structures_and_keywords(jit):
    def f(p, z, *, scale):
        return {"s": p["a"] * p["b"].sum() * scale, "z": z * 1j, "n": 3, "none": None}

    z = normal(4, 2) + 1j
    got = anfir.vmap(jit(f), ({"a": 0, "b": None}, 0))({"a": W, "b": X}, z, scale=W[:, 0])
    close(got["s"], W * X.sum() * W[:, :1])
    close(got["z"], z * 1j)
    assert (got["n"].tolist(), got["none"]) == ([3] * 4, None)


def test_a_result_with_no_axis_is_the_same_for_all_items(jit):
    f = anfir.vmap(jit(lambda x, c: (x * c, np.log(c))), (0, None), (0, None))
    close(f(W, X)[1], np.log(X + 0j).real + [0, np.nan, 0])
    with pytest.raises(ValueError, match="differs between items"):
        anfir.vmap(jit(dense), 0, None)(W)


def test_axes_that_do_not_fit_are_shown_as_written():
    with pytest.raises(ValueError, match=r"the axes \{'b': 0\} do not fit"):
        anfir.vmap(lambda p: p["a"], [{"b": 0}])({"a": X})
    with pytest.raises(ValueError, match=r"write \(\{'a': 0\},\)"):
        anfir.vmap(lambda p: p["a"], {"a": 0})({"a": X})


def test_vmap_of_vmap(jit):
    inner = anfir.vmap(jit(lambda a, b: a @ b), (None, 0))
    close(anfir.vmap(inner, (0, None))(W, W), W @ W.T)


def test_vmap_keeps_effects_in_order(jit, capsys):
    def f(row, total):
        row += total[0]
        total[0] += 1
        print(int(total[0]))
        return row[0]

    rows, total = np.zeros((3, 2)), np.zeros(1)
    assert anfir.vmap(jit(f), (0, None))(rows, total).tolist() == [0, 1, 2] == rows[:, 1].tolist()
    assert capsys.readouterr().out == "1\n2\n3\n"


def test_vmap_raises_for_the_first_item_that_does(jit):
    def f(k):
        return X[k] if k < 9 else 1 // (int(k) - 9)

    with pytest.raises(IndexError, match="index 5"):
        anfir.vmap(jit(f))(np.array([0, 1] * 50 + [5, 9, 7]))


def test_vmap_refuses_what_cannot_be_stacked(jit):
    with pytest.raises(ValueError, match="differ"):
        anfir.vmap(jit(lambda x: x[x > 0]))(np.array([[1.0, 2.0], [1.0, -2.0]]))
    with pytest.raises(ValueError, match="4 and 3"):
        anfir.vmap(jit(lambda a, b: a * b))(W, X)
    with pytest.raises(ValueError, match="only arrays"):
        anfir.vmap(jit(lambda a, b: a * b))(W, 2.0)
    assert anfir.vmap(jit(stepping))(np.zeros((0, 3))).shape == (0, 3)


# Custom rules and callbacks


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
    with pytest.raises(anfir.CompileError, match=r"(?s)test_transforms.py:\d+.*custom_vjp"):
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


def test_mixed_precision(jit):
    def f(p, x, n):
        x[0] = 1.0
        return np.sum(p["w"] * x) * n, x.dtype == np.float32

    x = X.copy()
    low = anfir.mixed_precision(jit(f), np.float32)
    (value, was_low), gradient = anfir.value_and_grad(low, has_aux=True)({"w": X}, x, 2)
    assert (was_low, type(value), gradient["w"].dtype, x[0]) == (True, np.float64, np.float64, 1)
    assert_array_equal(gradient["w"], 2 * np.float32([1, *X[1:]]))
    assert_array_equal(x[1:], X[1:])


def test_mixed_precision_refuses_to_part_arrays_that_share_written_memory(jit):
    def f(a, b):
        a += 1
        return b.sum()

    x = np.zeros(2)
    assert anfir.mixed_precision(jit(f), np.float64)(x, x) == 2
    with pytest.raises(anfir.CompileError, match="share memory"):
        anfir.mixed_precision(jit(f), np.float32)(x, x)


# Checkpoints


def swapping(previous, u, c, steps):
    for _ in range(steps):
        previous[1:-1] = 2 * u[1:-1] - previous[1:-1] + c * np.sin(u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u = u, previous
    return previous, u


def rebinding(previous, u, c, steps):
    for _ in range(steps):
        previous, u = u, 2 * u - previous + c * np.sin(np.roll(u, 1) - u)
    return previous, u


@pytest.mark.parametrize("block", [swapping, rebinding])
def test_checkpoint_changes_no_derivative(block, jit):
    def simulation(advance):
        def loss(u0, c):
            previous, u, total = u0.copy(), u0.copy(), 0.0
            for k in range(3):
                previous, u = advance(previous, u, c, 1 + k)
                total += np.sum(u * u) + previous[2]
            return total

        return jit(loss)

    plain, saving, args = simulation(block), simulation(anfir.checkpoint(block)), (normal(6), 0.3)
    for got, want in zip(*(anfir.grad(f, (0, 1))(*args) for f in (saving, plain)), strict=True):
        close(got, want)
    close(anfir.hessian(saving, 1)(*args), anfir.grad(anfir.grad(plain, 1), 1)(*args))


def test_checkpoint_calls_python_once_beside_custom_rules_and_shards(jit, capsys):
    def loud_sine(x):
        print("sine")
        return np.sin(x)

    sine = anfir.custom_vjp(lambda x: anfir.callback(loud_sine, x, like=x))
    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (g * np.cos(x),))

    def f(x):
        return np.sum(sine(x) * anfir.shard(np.sin, parts=2)(x))

    close(anfir.grad(jit(lambda x: anfir.checkpoint(f)(x) + f(x)))(X), 2 * np.sin(2 * X))
    assert capsys.readouterr().out == "sine\n" * 2


def test_checkpoints_nest_by_recursion(jit):
    def halves(x, n):
        if n == 1:
            return np.sin(x) + 0.1
        return anfir.checkpoint(halves)(anfir.checkpoint(halves)(x, n // 2), n - n // 2)

    def plain(x):
        for _ in range(11):
            x = np.sin(x) + 0.1
        return x

    close(anfir.grad(jit(halves))(0.4, 11), anfir.grad(plain)(0.4))


def test_checkpoint_that_fills_a_list_still_gives_the_gradient(jit):
    def f(x):
        found = []
        for k in range(3):
            anfir.checkpoint(lambda v: found.append(v * v))(x * k)
        return sum(found)

    close(anfir.grad(jit(f))(2.0), 20.0)
    assert "stores its values" in anfir.grad(f).explain(2.0)


# Finding faults


def test_check_grad_names_argument_and_element():
    wrong = anfir.custom_vjp(lambda x: np.sum(x * x))
    wrong.defvjp(lambda x: (np.sum(x * x), x), lambda x, g: (2 * g * x * np.array([1, 1, 1.01]),))
    anfir.check_grad(lambda m: np.sum(stepping(m.weights)) * m.at.y, Model(X, Point(1.0, 2.0), 1))
    anfir.check_grad(lambda x: np.sum(dense(x)), X.astype(np.float32))
    with pytest.raises(AssertionError, match=r"argument 1\['w'\], element \[2\]"):
        anfir.check_grad(lambda a, p: a * wrong(p["w"]), 2.0, {"w": X}, argnums=(0, 1))


def has_nans(x):
    unused = np.log(x - 10)
    kept = np.where(x > 100, unused, np.sqrt(x))  # makes a NaN
    return np.sum(np.exp(kept) @ np.ones((3, 2)))


def line_with(text):
    lines = open(__file__, encoding="utf-8").read().splitlines()
    return next(k for k, line in enumerate(lines, 1) if line.endswith(text))


def test_debug_nans_names_the_line_that_made_it(jit, capsys):
    f = jit(has_nans)
    assert np.isnan(f(X))
    with anfir.debug_nans():
        close(f(abs(X)), f.__wrapped__(abs(X) + 0j).real)
        for function in (f, jit(lambda x: (print("once"), has_nans(x)))):
            place = rf"(?s)`sqrt`.*test_transforms.py:{line_with('# makes a NaN')}\b"
            with pytest.raises(FloatingPointError, match=place):
                function(X)
        with pytest.raises(FloatingPointError, match="argument or a constant"):
            f(X * np.nan)
    assert np.isnan(f(X)) and capsys.readouterr().out == "once\n"


def test_debug_nans_in_the_backward_pass(jit):
    def f(x):
        return np.sum((np.exp(np.sqrt(x)) - 1) ** 2)  # makes one going backward

    place = rf"(?s)derivative of.*test_transforms.py:{line_with('# makes one going backward')}\b"
    with anfir.debug_nans(), pytest.raises(FloatingPointError, match=place):
        anfir.grad(jit(f))(np.zeros(2))
    with anfir.debug_nans(), pytest.raises(FloatingPointError, match=place):
        anfir.vjp(jit(f), np.zeros(2))[1](1.0)


def test_checkpoint_that_captures_variables_of_a_loop(backend):
    def total(a):
        t = 0.0
        for k in range(1, 4):
            v, s = a * a * k, a[0] * k
            t += anfir.checkpoint(lambda: np.sum(v * v) * s)()
        return t

    def plain(a):
        return sum(np.sum((a * a * k) ** 2) * a[0] * k for k in range(1, 4))

    for a in np.array([1.0, 2.0]), np.linspace(1, 2, 100):
        got, expected = (anfir.compile(anfir.grad(f), backend=backend)(a) for f in (total, plain))
        np.testing.assert_allclose(got, expected)
