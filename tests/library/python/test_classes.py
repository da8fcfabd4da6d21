"""Classes: initialisers, inheritance, attributes and special methods."""

import dataclasses
import functools

import numpy as np
import pytest
from behaviour import behaves_alike, vector
from checks import gradient_agrees, needs_python
from exact import agrees

import anfir


def test_init_registers_itself(backend):
    class P:
        def __init__(self, reg, v):
            reg.append(self)
            if v < 0:
                self.neg = True
            self.v = v

    def f(x):
        reg = []
        for v in x:
            P(reg, v)
        return [p.v for p in reg], [hasattr(p, "neg") for p in reg]

    behaves_alike(f, backend, lambda: [vector()])


def test_init_with_early_return(backend):
    class P:
        def __init__(self, v):
            self.a = 1
            if v < 0:
                self.b = 2
                return
            self.b = 3
            self.c = 4

    def f(x):
        return P(x[0]), P(x[1])

    behaves_alike(f, backend, lambda: [vector()])


def test_diamond_inheritance(backend):
    class A:
        def __init__(self):
            self.__p = 1
            self.log = ["A"]

        @classmethod
        def make(cls):
            return cls()

    class B(A):
        def __init__(self):
            super().__init__()
            self.__p = 2
            self.log.append("B")

    class C(A):
        def __init__(self):
            super().__init__()
            self.log.append("C")

    class E(B, C):
        pass

    def f(n):
        e = E.make()
        return e, isinstance(e, C), type(e).__name__

    behaves_alike(f, backend, lambda: [1])


def test_container_protocol(backend):
    class R:
        def __init__(self, n):
            self.l = list(range(n))

        def __len__(self):
            return len(self.l)

        def __getitem__(self, i):
            return self.l[i]

        def __setitem__(self, i, v):
            self.l[i] = v

        def __call__(self, k):
            return self[k]

        def __neg__(self):
            return R(0)

    def f(n):
        r = R(n)
        r[1] += 5
        return bool(r), bool(-r), r(1), r[-1]

    behaves_alike(f, backend, lambda: [3])


def test_total_ordering(backend):
    @functools.total_ordering
    class R:
        def __init__(self, n):
            self.n = n

        def __eq__(self, o):
            return self.n == o.n

        def __lt__(self, o):
            return self.n < o.n

    def f(n):
        return R(n) >= R(2), R(n) != R(3), sum([1]), max(R(1), R(n))

    behaves_alike(f, backend, lambda: [3])


def test_other_descriptors_need_python(backend):
    class Four:
        def __get__(self, instance, owner):
            return 4

    class Square:
        area = Four()

    def f():
        return Square().area

    needs_python(f, backend=backend, match="descriptor")


def test_numpy_scalar_reaches_rmul_as_a_python_float(jit):
    class Vector:
        def __rmul__(self, scale):
            return scale

    def f(x):
        return x[0] * Vector()

    assert type(jit(f)(np.ones(2))) is float


def test_getattr_default_covers_an_empty_slot(jit):
    class Point:
        __slots__ = ("x",)

    def f():
        return getattr(Point(), "x", 7)

    assert jit(f)() == 7


def test_getattr_with_a_default_runs_a_property_once(jit, capsys):
    class Point:
        @property
        def x(self):
            print("read")
            return 1

    def f():
        return getattr(Point(), "x", 7)

    jit(f)()
    assert capsys.readouterr().out == "read\n"


def test_initialiser_that_returns_a_value_is_a_type_error(jit):
    class Thing:
        def __init__(self):
            return 1  # noqa: PLE0101

    def f():
        return Thing()

    with pytest.raises(TypeError):
        jit(f)()


class Diverged(Exception):
    def __init__(self, message, steps=None):
        super().__init__(message)
        self.steps = steps


def test_an_exception_takes_keywords(backend):
    @anfir.compile(backend=backend)
    def solve(steps):
        if steps > 3:
            raise Diverged("no root", steps=steps)
        return steps

    assert solve(2) == 2
    with pytest.raises(Diverged, match="no root") as caught:
        solve(5)
    assert caught.value.steps == 5


class Turns:
    def __init__(self, size):
        self.size = 0.0
        self.set(size)

    def set(self, size):
        self.size = size % 1

    def __add__(self, other):
        return Turns(self.size + other.size)


def test_objects_with_setters_made_in_many_places(backend):
    def total(x, given):
        a, b = Turns(x), Turns(3)
        c = a + b + a + a + given + b + a + a + given + a
        a.set(2 * x)
        return a.size, b.size, (c + a).size, (given + b).size

    agrees(lambda x: total(x, Turns(0.25)), backend, 0.3)
    gradient_agrees(lambda x: total(x, Turns(x))[2], 0.31, backend=backend)


@dataclasses.dataclass(frozen=True)
class Disc:
    radius: float

    @functools.cached_property
    def area(self):
        print("computed")
        return np.pi * self.radius**2


def test_a_cached_property_is_computed_once(jit, capsys):
    disc, twice = Disc(2.0), jit(lambda disc: disc.area + disc.area)
    assert twice(disc) == twice(disc) == 2 * disc.area == 8 * np.pi
    assert capsys.readouterr().out == "computed\n"
