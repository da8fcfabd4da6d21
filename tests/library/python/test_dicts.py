"""Dicts, against CPython."""

from dataclasses import dataclass

import numpy as np
import pytest
from behaviour import behaves_alike, vector

import anfir


def test_grouping_with_setdefault(backend):
    def f(x):
        d = {}
        for i, v in enumerate(x):
            d.setdefault(i % 2, []).append(v)
        return d, {k: sum(v) for k, v in d.items()}

    behaves_alike(f, backend, lambda: [vector()])


def test_frozen_dataclass_as_key(backend):
    @dataclass(frozen=True)
    class K:
        a: int

    def f(n):
        d = {K(n): 1}
        d[K(2)] += 1
        return d

    behaves_alike(f, backend, lambda: [2])


def test_delete_from_argument_dict(backend):
    def f(d):
        del d["a"]
        d["a"] = d.pop("b")
        return d

    behaves_alike(f, backend, lambda: [{"a": 1, "b": 2.0, "c": 3}])


def test_delete_during_iteration(backend):
    def f(d):
        for k in d:
            if k == 2:
                del d[k]

    behaves_alike(f, backend, lambda: [{1: 1, 2: 2, 3: 3}])


def test_kwargs_are_fresh(backend):
    def g(**kw):
        kw["b"] = kw.pop("a") + 1
        return kw

    def f(d):
        return g(**d), g(a=3), d

    behaves_alike(f, backend, lambda: [{"a": 1}])


def test_dispatch_table(backend):
    def f(k, x):
        ops = {"a": np.sin, "b": lambda v: v * 2}
        return ops[k](x), [g(x) for g in ops.values()]

    behaves_alike(f, backend, lambda: ["b", vector()])


def test_dict_duplicate_constant_keys(backend):
    def f(n):
        d = {1: "a", 1.0: "b", True: "c"}  # noqa: F601
        d[1.0] = "d"
        return d

    behaves_alike(f, backend, lambda: [1])


def test_dict_values_updated_in_iteration(backend):
    def f(d):
        t = 0
        for k, v in d.items():
            d["b"] = 10
            t += v
        return t

    behaves_alike(f, backend, lambda: [{"a": 1, "b": 2}])


def test_a_dict_display_takes_no_pairs(jit):
    with pytest.raises(TypeError, match="not a mapping"):
        jit(lambda x: {**[(1, x)]})(1.0)


def test_replacing_a_key_during_iteration_is_refused(jit):
    def f(table):
        seen = []
        for key in table:
            seen.append(key)
            if key == 1:
                del table[2]
                table[7] = 0
        return seen

    with pytest.raises(anfir.CompileError, match="changed during the loop"):
        jit(f)({1: 1, 2: 2, 3: 3})


def test_dict_of_an_object_with_keys(jit):
    class Mapping:
        def keys(self):
            return ["ab"]

        def __getitem__(self, key):
            return 1

        def __iter__(self):
            yield "ab"

    def f():
        return dict(Mapping())

    assert jit(f)() == {"ab": 1}


def test_merging_dicts(jit):
    def f(x):
        first = dict.fromkeys("ab", x)
        alias = first
        alias |= {"c": 1}
        return first, first | {"a": 2.0, "d": 3.0}

    assert jit(f)(5.0) == f(5.0)
