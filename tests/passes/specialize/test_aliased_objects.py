"""A change to a new object, list or dict is seen through every name for it."""

import math

from behaviour import behaves_alike, vector


def test_dict_update_by_alias_in_branch(backend):
    def f(x):
        d = {"a": 1.0}
        e = d
        if x[0] > 0:
            e["a"] = 2.0
        return d["a"], d, e

    behaves_alike(f, backend, lambda: [vector()])


def test_object_in_tuple_then_mutated(backend):
    class P:
        def __init__(self, v):
            self.v = v

    def f(x):
        a = P(1.0)
        t = (a, [a], {"k": a})
        a.v = 3.0
        a.w = x
        return t[0].v, t[1][0].v, t[2]["k"].w, t

    behaves_alike(f, backend, lambda: [vector()])


def test_object_appended_then_mutated(backend):
    def f(x):
        out = []
        for v in x:
            d = {"v": v}
            out.append(d)
            d["v"] = v * 2
            d["w"] = 1
        return out

    behaves_alike(f, backend, lambda: [vector()])


def test_closure_sees_later_field(backend):
    def f(x):
        d = {"v": 1.0}

        def g():
            return d["v"]

        a = g()
        d["v"] = 2.0
        return a, g()

    behaves_alike(f, backend, lambda: [vector()])


def test_equal_value_of_other_type_is_stored(backend):
    def f(n):
        d = {"a": 0, "b": 1, "c": 0.0}
        d["a"] = 0.0
        d["b"] = True
        d["c"] = -0.0
        return d

    behaves_alike(f, backend, lambda: [1])


def test_repeated_rows_alias(backend):
    def f(n):
        a = [[0] * n] * n
        b = [[0] * n for _ in range(n)]
        a[0][0] = 1
        b[0][0] = 1
        return a, b

    behaves_alike(f, backend, lambda: [2])


def test_draft_in_unrolled_loop(backend):
    def f(x):
        d = {"t": 0.0}
        hist = ()
        for k in ("a", "b"):
            d["t"] += x[0]
            d[k] = d["t"]
            hist += (d,)
        return hist

    behaves_alike(f, backend, lambda: [vector()])


def test_draft_with_short_circuit(backend):
    def f(x):
        d = {"t": 0.0}
        x[1] > 0 and d.update(t=1.0)
        x[0] > 0 and d.setdefault("u", 2.0)
        return d

    behaves_alike(f, backend, lambda: [vector()])


def test_draft_in_try(backend):
    def f(x):
        d = {"t": 0.0}
        try:
            d["t"] = 1.0
            math.sqrt(x[1])
            d["t"] = 2.0
        except ValueError:
            d["u"] = d["t"]
        return d

    behaves_alike(f, backend, lambda: [vector()])


def test_draft_after_early_return(backend):
    def f(x):
        d = {"t": 0.0}
        if x[0] < 0:
            return d
        d["t"] = 1.0
        if x[1] < 0:
            return d
        d["t"] = 2.0
        return d

    behaves_alike(f, backend, lambda: [vector()])


def test_draft_bound_method(backend):
    class P:
        def __init__(self):
            self.v = 0.0

        def get(self):
            return self.v

    def f(x):
        p = P()
        g = p.get
        p.v = x[0]
        it = {"a": 1}
        ks = it.keys()
        it["b"] = 2
        return g(), list(ks)

    behaves_alike(f, backend, lambda: [vector()])


def test_swapping_buffers_in_a_loop(backend):
    def f(n):
        a, b = {"v": 1}, {"v": 2}
        a0 = a
        for i in range(n):
            a["v"] += b["v"]
            a, b = b, a
        return a0, a, b

    behaves_alike(f, backend, lambda: [3])


def test_previous_object_kept_in_loop(backend):
    def f(n):
        prev = None
        out = []
        for i in range(n):
            cur = {"v": i}
            if prev is not None:
                prev["v"] += 10
            out.append(cur)
            prev = cur
        return out

    behaves_alike(f, backend, lambda: [3])


def test_helper_returns_its_argument_then_edit(backend):
    def same(d):
        return d

    def f(x):
        d = {"v": 1.0}
        e = same(d)
        e["v"] = x[0]
        return d["v"]

    behaves_alike(f, backend, lambda: [vector()])


def test_builder_chain(backend):
    class B:
        def __init__(self):
            self.v = 0.0

        def add(self, k):
            self.v += k
            return self

    def f(x):
        b = B()
        return b.add(x[0]).add(x[1]).v, b.v

    behaves_alike(f, backend, lambda: [vector()])


def test_equal_drafts_in_branches(backend):
    def f(x):
        a, b = {"v": 1}, {"v": 1}
        c = a if x[0] < 0 else b
        c["v"] = 5
        return a, b

    behaves_alike(f, backend, lambda: [vector()])


def test_same_site_objects_in_unrolled_loop(backend):
    def f(x):
        ds = [{"v": 0.0} for _ in (1, 2)]
        ds[0]["v"] = x[0]
        e = [{"v": 0.0}] * 2
        e[0]["v"] = x[1]
        return ds, e

    behaves_alike(f, backend, lambda: [vector()])


def test_replace_nested_with_equal_record(backend):
    def f(x):
        a, b = {"v": 1}, {"v": 1}
        o = {"c": a}
        o["c"] = b
        b["v"] = 2
        return o, a

    behaves_alike(f, backend, lambda: [vector()])


def test_replace_field_with_equal_tuple(backend):
    def f(n):
        o = {"c": (1, 0.0)}
        o["c"] = (True, -0.0)
        return o

    behaves_alike(f, backend, lambda: [1])


def test_is_on_new_containers(backend):
    def f(n):
        a = [n]
        b = a
        return a is b, a == [n], a is not list(a), {} == {}

    behaves_alike(f, backend, lambda: [1])


def test_dicts_that_share_a_list_stay_distinct(jit):
    def f(n):
        log = []
        log.append(n)
        return {"id": 1, "log": log}, {"id": 2, "log": log}

    assert jit(f)(5) == ({"id": 1, "log": [5]}, {"id": 2, "log": [5]})
