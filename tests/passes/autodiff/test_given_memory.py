"""A differentiated function stores its arrays in a list or an object from outside."""

import numpy as np
import pytest
from checks import gradient_agrees, normal
from conformance.compare import assert_same

import anfir


def reports(x, seen):
    y = x * 2
    y[0] += x[1]
    seen.append(y)
    return np.sqrt(y @ x + 50)


def reads_back(x, seen):
    seen.append(np.sin(x))
    return sum(k * y @ x for k, y in enumerate(seen, 1))


def writes_and_reads_back(x, seen):
    seen.append(np.sin(x))
    seen[0] *= x
    return np.sqrt(50 + sum(y @ x for y in seen))


def nests(x, seen):
    seen.append([x * x])
    seen[0].append(np.cos(x))
    return sum(y @ x for row in seen for y in row)


def mixes(x, seen):
    seen.append(x * x)
    seen.append(None)
    return sum(np.sum(y * x) for y in seen if y is not None)


CASES = {
    reports: list,
    reads_back: lambda: [normal(3, seed=1)],
    writes_and_reads_back: lambda: [normal(3, seed=1), normal(3, seed=2)],
    nests: lambda: [[normal(3, seed=1)]],
    mixes: lambda: [None, 2.0, normal(3, seed=1)],
}


@pytest.mark.parametrize("fn", CASES)
def test_the_gradient_and_the_list(fn, backend):
    gradient_agrees(fn, normal(3), CASES[fn](), backend=backend)
    ours, theirs = CASES[fn](), CASES[fn]()
    anfir.compile(anfir.grad(fn), backend=backend)(normal(3), ours)
    fn(normal(3), theirs)
    assert_same(ours, theirs, None)


@pytest.mark.parametrize("fn", [reports, reads_back, mixes])
def test_forward_mode_and_jacobians(fn, jit):
    x, v = normal(3), normal(3, seed=5)

    def slopes(x, first, second, third):
        forward = anfir.jvp(lambda x: fn(x, first), (x,), (v,))[1]
        rows = anfir.jacobian(lambda x: fn(x, second) * np.ones(2))(x)
        return forward, rows[1] @ v, anfir.grad(fn)(x, third) @ v

    lists = [CASES[fn]() for _ in range(3)]
    forward, row, reverse = jit(slopes)(x, *lists)
    assert (forward, row) == pytest.approx((reverse, reverse))
    assert len(set(map(len, lists))) == 1


class Layer:
    def __init__(self):
        self.x = self.hidden = None

    def forward(self, w, x):
        self.x, self.hidden = x, np.tanh(w * x)
        self.hidden += 1
        return self.hidden @ self.x


def test_an_outer_gradient_passes_through_what_was_stored(backend):
    def train(w, x):
        layer, seen = Layer(), []

        def loss(w):
            seen.append(w * w)
            return layer.forward(w, x) + seen[0] @ x

        for _ in range(3):
            w = w - 0.1 * anfir.grad(loss)(w)
        return seen[1] @ seen[2] + layer.hidden @ w

    def by_hand(w, x):
        seen = []
        for step in range(3):
            seen.append(w * w)
            hidden = np.tanh(w * x)
            w = w - 0.1 * (x * x * (1 - hidden**2) + (step == 0) * 2 * w * x)
        return seen[1] @ seen[2] + (hidden + 1) @ w

    ours, theirs = (anfir.compile(anfir.grad(f), backend=backend) for f in (train, by_hand))
    np.testing.assert_allclose(
        ours(normal(3), normal(3, seed=1)), theirs(normal(3), normal(3, seed=1))
    )


def test_entries_that_are_written_must_not_share_memory(jit):
    twice, x = normal(3, seed=1), normal(3)
    for seen in [twice, twice], [x]:
        with pytest.raises(anfir.CompileError, match="share memory"):
            jit(anfir.grad(writes_and_reads_back))(x, seen)


def test_a_list_that_is_given_twice_loses_no_gradient(jit):
    def loss(x, written, read):
        written.append(x * x)
        return read[-1]

    def fn(x):
        seen = [1.0]
        return anfir.grad(loss)(x, seen, seen)

    with pytest.raises(anfir.CompileError, match="lists that this function writes share memory"):
        jit(fn)(3.0)
