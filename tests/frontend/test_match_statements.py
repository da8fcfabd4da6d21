"""`match` statements, against CPython."""

import collections
import enum
from types import MappingProxyType

import numpy as np
from behaviour import behaves_alike, vector
from checks import needs_python, same_as_cpython


def test_match_binding_shadows(backend):
    def f(n):
        p = (n, (1, 2))
        match p:
            case (p, (a, *r)) if p > 5:
                return 0
            case (a, [_, *r]):
                return p, a, r

    behaves_alike(f, backend, lambda: [2])


def test_enum_state_machine(backend):
    class S(enum.Enum):
        UP = 1
        DOWN = 2

    def f(x):
        s, out = S.UP, []
        for v in x:
            match s:
                case S.UP if v < 0:
                    s = S.DOWN
                case S.DOWN:
                    s = S.UP
            out.append((s, s.value, s is S.UP))
        return out

    behaves_alike(f, backend, lambda: [vector()])


def test_sequence_patterns(backend):
    def kind(subject):
        match subject:
            case [a, *rest, b]:
                return a, rest, b
        return None

    def fn(x):
        subjects = collections.deque([x, 2.0, 3.0]), (x, 1), range(4), "abc", np.ones(2), {1: x}
        return [kind(subject) for subject in subjects]

    same_as_cpython(fn, 1.0, backend=backend)


def test_mapping_pattern_never_skips_a_foreign_mapping(backend):
    def f(subject):
        match subject:
            case {"a": a}:
                return a
        return 0

    for subject in (MappingProxyType({"a": 1}), MappingProxyType({"b": 1})):
        needs_python(lambda: f(subject), backend=backend)
