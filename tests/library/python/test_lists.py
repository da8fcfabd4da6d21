"""Growing, sorting and walking lists, against CPython."""

import numpy as np
from behaviour import behaves_alike, vector
from checks import same_as_cpython
from exact import agrees

import anfir


def test_append_during_iteration(backend):
    def f(l):
        for v in l:
            if v < 5:
                l.append(v + 2)
        for v in l:
            l.remove(v)
        return l

    behaves_alike(f, backend, lambda: [[1, 2]])


def test_sort_is_stable_in_reverse(backend):
    def f(l):
        return sorted(l, key=lambda p: p[0], reverse=True), sorted(l), max(l, key=lambda p: p[0])

    behaves_alike(f, backend, lambda: [[(1, "a"), (0, "b"), (1, "c")]])


def test_sort_mixed_numbers(backend):
    def f(l):
        l.sort()
        return l.index(2), l.count(1)

    behaves_alike(f, backend, lambda: [[3, 1.5, True, 2]])


def test_failed_sort_leaves_the_list_alone(backend):
    def f(l):
        l.sort(key=lambda v: 1 / v)

    behaves_alike(f, backend, lambda: [[3, 0, 1]])


def test_sorted_strings_by_runtime_key(backend):
    def f(x):
        names = [f"v{int(v)}" for v in x]
        return sorted(names), max(names), names.index("v2"), "".join(reversed(names))

    behaves_alike(f, backend, lambda: [vector()])


def test_sorted_with_none(backend):
    def f(l):
        return sorted(l)

    behaves_alike(f, backend, lambda: [[3, None]])


def test_reversed_takes_the_length_of_a_list_when_it_is_called(backend):
    def f(k):
        items = [1, 2]
        backwards = reversed(items)
        items.append(k)
        return list(backwards)

    agrees(f, backend, 3)


def test_lists_from_two_calls_of_one_helper_are_typed_apart(backend):
    def new():
        return []

    def f():
        inner, outer = new(), new()
        inner.append(1)
        outer.append(inner)
        return outer

    agrees(f, backend)


def test_extend_appends_each_item_as_it_comes(jit):
    def f(n):
        out = []
        out.extend(v % 3 for v in range(n) if v % 3 not in out)
        return out

    assert jit(f)(5) == [0, 1, 2]


def test_items_move_in_both_directions(backend):
    def shuffled(n):
        items = [(k, np.full(2, k)) for k in range(n)]
        for k in range(-n, n):
            items.insert(2 * k, items.pop(k))
        return items

    same_as_cpython(shuffled, 7, backend=backend)


def test_long_sorts_of_numbers_are_stable(backend):
    def sorts(keys, reverse):
        positions = sorted(range(len(keys)), key=lambda k: keys[k], reverse=reverse)
        return positions, sorted(keys, reverse=reverse)

    compiled = anfir.compile(sorts, backend=backend)
    distinct = np.random.default_rng(0).normal(size=300)
    for keys in (distinct.tolist(), distinct.round().tolist()):
        for reverse in (False, True):
            assert repr(compiled(keys, reverse)) == repr(sorts(keys, reverse))
