import numpy as np
import pytest
from conformance.compare import assert_same

import anfir


@anfir.custom_jvp
def doubly_steep(x):
    return np.exp(x)


@doubly_steep.defjvp
def _(primals, tangents):
    out = doubly_steep(primals[0])
    return out, 2 * out * tangents[0]


def test_every_mode_and_order_follows_the_rule(jit):
    grad = anfir.grad
    assert anfir.jvp(doubly_steep, (0.0,), (3.0,)) == (1.0, 6.0)
    assert jit(grad(doubly_steep))(0.0) == 2.0
    assert jit(grad(grad(grad(doubly_steep))))(0.0) == pytest.approx(8.0)
    assert_same(jit(anfir.hessian(lambda x: doubly_steep(x).sum()))(np.zeros(2)), 4 * np.eye(2))
    assert_same(jit(anfir.vmap(grad(doubly_steep)))(np.zeros(2)), np.full(2, 2.0))


def test_an_infinite_value_keeps_its_slope(jit):
    softplus = anfir.custom_jvp(lambda x: np.log(1 + np.exp(x)))
    softplus.defjvp(lambda xs, ts: (softplus(xs[0]), ts[0] / (1 + np.exp(-xs[0]))))
    assert jit(anfir.grad(softplus))(800.0) == 1.0


def test_trees_ints_and_captured_values(jit):
    def loss(x, scale):
        @anfir.custom_jvp
        def pair(named, count=2):
            return named["x"] * count * scale, count

        @pair.defjvp
        def _(primals, tangents):
            assert tangents[1] is None
            return (primals[0]["x"] * primals[1] * scale, primals[1]), (10 * tangents[0]["x"], None)

        return pair({"x": x})[0]

    assert jit(anfir.grad(loss, (0, 1)))(3.0, 5.0) == (10.0, 6.0)


def test_the_value_and_the_slope_may_come_from_python(jit):
    def outside(f, x):
        return anfir.callback(f, x, like=0.0)

    sine = anfir.custom_jvp(lambda x: outside(np.sin, x))
    sine.defjvp(lambda xs, ts: (sine(xs[0]), outside(np.cos, xs[0]) * ts[0]))
    assert jit(anfir.grad(lambda x: sine(sine(x))))(0.5) == pytest.approx(
        np.cos(np.sin(0.5)) * np.cos(0.5)
    )


def test_mistakes_are_named():
    with pytest.raises(anfir.CompileError, match="has no rule"):
        anfir.grad(anfir.custom_jvp(np.sin))(1.0)
    with pytest.raises(TypeError, match="custom_jvp"):
        anfir.custom_vjp(np.sin).defjvp(print)
    sine = anfir.custom_jvp(np.sin)
    sine.defjvp(lambda xs, ts: ts[0])
    with pytest.raises(TypeError, match=r"\(out, tangent\)"):
        anfir.grad(sine)(1.0)
