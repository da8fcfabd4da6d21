"""Dataclasses, named tuples and enums."""

import enum
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from behaviour import behaves_alike, vector


def test_namedtuple_methods(backend):
    class P(NamedTuple):
        a: float
        b: float = 2.0

        def __add__(self, o):
            return P(self.a + o.a, self.b + o.b)

        @property
        def s(self):
            return self.a + self.b

        def count(self):
            return 7

    def f(x):
        p = P(x[0]) + P(1.0, x[1])
        a, b = p
        return p._replace(a=b), p.s, p._asdict(), p == (a, b), p * 2, p[:1]

    behaves_alike(f, backend, lambda: [vector()])


def test_post_init_and_kw_only(backend):
    @dataclass(frozen=True, kw_only=True)
    class P:
        a: int
        b: float = field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "b", self.a / 4)

    def f(n):
        p = P(a=n)
        print(p)
        return replace(p, a=3), p == P(a=2)

    behaves_alike(f, backend, lambda: [2])


def test_slots_dataclass_sets_a_default_that_is_not_a_parameter(jit):
    @dataclass(slots=True)
    class State:
        step: int = field(init=False, default=4)

    def f():
        return State().step

    assert jit(f)() == 4


def test_inherited_dataclass_equality_compares_the_fields_of_its_owner(jit):
    @dataclass
    class Base:
        a: int

    @dataclass(eq=False)
    class Derived(Base):
        b: int

    def f(n):
        return Derived(n, 1) == Derived(n, 2)

    assert jit(f)(1) is True


def test_post_init_of_a_plain_subclass_is_not_called(jit):
    @dataclass
    class Base:
        a: int

    class Derived(Base):
        def __post_init__(self):
            self.a = 9

    def f(n):
        return Derived(n).a

    assert jit(f)(2) == 2


def test_named_tuple_may_override_count(jit):
    class Row(NamedTuple):
        a: float

        def count(self, value):
            return 7

    def f(x):
        return Row(x).count(x)

    assert jit(f)(1.0) == 7


def test_int_enum_is_an_int(jit):
    class Axis(enum.IntEnum):
        X = 0
        Y = 1

    def f(x, n):
        return Axis.X < Axis.Y, Axis.Y + n, n == Axis.Y, x[Axis.Y]

    assert jit(f)(np.array([3.0, 4.0]), 1) == (True, 2, True, 4.0)
