"""Changes to the caller's objects, lists and dicts reach the caller, with their identities."""

import math
from types import SimpleNamespace

import pytest
from behaviour import behaves_alike, vector

import anfir


def test_new_object_stored_twice_in_arguments(backend):
    def f(d, l):
        a = [1, 2]
        d["a"] = a
        l.append(a)
        return a

    behaves_alike(f, backend, lambda: [{}, []])


def test_draft_stored_in_argument_then_edited(backend):
    def f(out, x):
        d = {"t": 0.0}
        out.append(d)
        d["t"] = x[0]
        math.sqrt(x[1])
        d["t"] = 5.0

    behaves_alike(f, backend, lambda: [[], vector()])


def test_draft_stored_in_object_then_edited(backend):
    def f(o, x):
        d = {"t": 0.0}
        o.d = d
        d["t"] = x[0]
        return d

    behaves_alike(f, backend, lambda: [SimpleNamespace(d=None), vector()])


def test_array_shared_by_two_fields_after_writeback(backend):
    def f(o, x):
        o.a = o.b = x * 2
        return o.a

    behaves_alike(f, backend, lambda: [SimpleNamespace(a=None, b=None), vector()])


def test_set_field_to_same_value_after_change(backend):
    def g(o):
        o.v += 1

    def f(o):
        old = o.v
        g(o)
        a = o.v
        o.v = old
        return a, o.v

    behaves_alike(f, backend, lambda: [SimpleNamespace(v=1.0)])


def test_outside_or_new_object(backend):
    def f(o, x):
        r = []
        for v in x:
            p = o if v > 0 else SimpleNamespace(v=0.0)
            p.v += v
            r.append(p)
        return r

    behaves_alike(f, backend, lambda: [SimpleNamespace(v=1.0), vector()])


def test_outside_or_new_list(backend):
    def f(o, x):
        r = []
        for v in x:
            p = o if v > 0 else [2.0]
            r.append(p)
        return r

    behaves_alike(f, backend, lambda: [[1.0], vector()])


def test_outside_list_rebound_in_field(backend):
    def f(o):
        old = o.l
        o.l = o.l + [2]
        old.append(5)
        return old

    behaves_alike(f, backend, lambda: [SimpleNamespace(l=[1])])


def test_outside_lists_swapped(backend):
    def f(o):
        t = o.a
        o.a, o.b = o.b, o.a
        o.a.append(4)
        return t

    behaves_alike(f, backend, lambda: [SimpleNamespace(a=[1], b=[2, 3])])


def test_outside_table_is_returned(backend):
    def f(d, k):
        d[k].append(3)
        d[k + 1] = d[k]
        return d, d[k]

    behaves_alike(f, backend, lambda: [{1: [1], 2: [2]}, 2])


@pytest.mark.usefixtures("fallback")
def test_instance_beside_its_dict_needs_python(jit):
    def f(thing, attributes):
        thing.v = 2
        return attributes["v"]

    thing = SimpleNamespace(v=1)
    with pytest.raises(anfir.CompileError, match="__dict__"):
        jit(f, strict=True)(thing, vars(thing))
    for function in (f, lambda attributes, thing: f(thing, attributes)):
        thing.v = 1
        assert (jit(function)(thing=thing, attributes=vars(thing)), thing.v) == (2, 2)


@pytest.mark.usefixtures("fallback")
def test_a_later_call_may_pass_an_instance_beside_its_dict(jit):
    def set_attribute(thing, attributes):
        thing.v = 2
        return attributes["v"]

    def set_entry(thing, attributes):
        attributes["v"] = 2
        return thing.v

    for compiled in map(jit, (set_attribute, set_entry)):
        assert compiled(SimpleNamespace(v=1), {"v": 1}) == 1
        thing = SimpleNamespace(v=1)
        assert compiled(thing, vars(thing)) == 2
