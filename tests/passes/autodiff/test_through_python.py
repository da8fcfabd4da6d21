"""Gradients through containers, objects, generators, handlers and other statements."""

import math
from dataclasses import dataclass

import numpy as np
from behaviour import vector

import anfir


def gradient_agrees_at_vector(function, backend):
    x = vector()
    wanted = [(function(x + step) - function(x - step)) / 2e-6 for step in np.eye(4) * 1e-6]
    got = anfir.grad(anfir.compile(function, backend=backend))(x)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


def test_gradient_through_dict_keys(backend):
    def f(x):
        d = {}
        for v in x:
            d[v] = v * v
        return sum(k * w for k, w in d.items()) + sum({v for v in x})

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_sorted_objects(backend):
    @dataclass(order=True)
    class P:
        v: float
        w: float

    def f(x):
        ps = sorted(P(v, v * v) for v in x)
        ps.pop(1)
        return sum(i * p.w for i, p in enumerate(ps)) + max(ps).v

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_try(backend):
    def f(x):
        t = 0.0
        for v in x:
            try:
                t += v * v
                t += math.log(v)
            except ValueError:
                t *= v
            finally:
                t += v
        return t

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_outside_list(backend):
    def f(x, log=[]):
        log.clear()
        for v in x:
            log.append(v * v)
        return sum(log)

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_operators(backend):
    class V:
        def __init__(self, a, b):
            self.a, self.b = a, b

        def __add__(self, o):
            return V(self.a + o.a, self.b + o.b)

        def __rmul__(self, s):
            return V(s * self.a, s * self.b)

        def __iadd__(self, o):
            self.a += o.a * self.b
            return self

    def f(x):
        p = q = V(x[0], x[1])
        for v in x:
            p += float(v) * (p + q)
        return q.a

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_generators(backend):
    def pairs(x):
        prev = x[0]
        for v in x[1:]:
            yield prev, v
            prev = prev * v

    def f(x):
        return sum(a * b for a, b in pairs(x) if (c := a + b) > -5) + max(v * v for v in x)

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_list_methods(backend):
    def f(x):
        l = list(x)
        l.insert(1, x[0] * x[1])
        l.sort(key=abs)
        l.reverse()
        l[1:2] = [l.pop() * 3, l[0]]
        return sum(v * (i + 1) for i, v in enumerate(l))

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_shuffle_and_noise(backend):
    def f(x):
        rng = np.random.default_rng(0)
        y = x * 2
        rng.shuffle(y)
        return (y * rng.normal(size=4)).sum()

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_equal_keys(backend):
    def f(x):
        d = {}
        for i in range(4):
            d[i % 2] = d.get(i % 2, 1.0) * x[i]
        del d[0]
        d[0] = x[0]
        return sum(d.values())

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_with(backend):
    class S:
        def __init__(self, v):
            self.v = v

        def __enter__(self):
            self.v = self.v * self.v
            return self

        def __exit__(self, t, e, tb):
            self.v = self.v * 3
            return True

    def f(x):
        with S(x[0]) as s:
            s.v += x[2]
            s.v += math.log(x[1])
        return s.v

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_float_protocol(backend):
    class V:
        def __init__(self, v):
            self.v = v

        def __float__(self):
            return float(self.v * 2)

        def __abs__(self):
            return V(self.v * self.v)

    def f(x):
        return float(abs(V(x[0])))

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_match(backend):
    def f(x):
        t = 0.0
        for v in x:
            match (v > 0, {"v": v}):
                case (True, {"v": w}):
                    t += 100 * w
                case (_, {"v": w}) if w > 1:
                    t += w * w
                case _:
                    t += 3 * v
        return t

    gradient_agrees_at_vector(f, backend)


def test_gradient_through_set_returned_member(backend):
    def f(x):
        s = {(i, v) for i, v in enumerate(x)}
        return sum(i * v for i, v in s)

    gradient_agrees_at_vector(f, backend)


def test_gradient_rng_seeded_scale(backend):
    def f(x):
        r = np.random.default_rng(1)
        t = 0.0
        for v in x:
            t += v * v * r.normal() + x[r.integers(4)]
        return t

    gradient_agrees_at_vector(f, backend)
