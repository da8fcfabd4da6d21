"""`itertools`, `functools`, `operator`, `bisect`, `collections` and sets, against CPython."""

import bisect
import collections
import functools
import itertools as it
import operator
import types
from collections import OrderedDict

import numpy as np
import pytest
from checks import gradient_agrees, needs_python, normal, refusal_message
from exact import agrees

ITERATORS = {
    "count": lambda x, n: list(zip(it.count(n, 0.5), x, strict=False)),
    "repeat": lambda x, n: (list(it.repeat(1.5, n)), list(map(pow, range(n), it.repeat(2)))),
    "cycle": lambda x, n: list(it.islice(it.cycle(x), 11)),
    "chain": lambda x, n: list(it.chain(x, range(n), (v * 2 for v in x))),
    "from_iterable": lambda x, n: list(it.chain.from_iterable(range(k) for k in range(n))),
    "islice": lambda x, n: (list(it.islice(x, n)), list(it.islice(x, 1, None, n))),
    "accumulate": lambda x, n: (list(it.accumulate(x)), list(it.accumulate(x, max, initial=n))),
    "product": lambda x, n: (list(it.product(x, range(n))), list(it.product((0, 1), repeat=n))),
    "combinations": lambda x, n: list(it.combinations(x, n)),
    "with_replacement": lambda x, n: list(it.combinations_with_replacement(x, n)),
    "permutations": lambda x, n: (list(it.permutations(x, n)), list(it.permutations((1, 2, n)))),
    "pairwise": lambda x, n: [b - a for a, b in it.pairwise(x)],
    "zip_longest": lambda x, n: list(it.zip_longest(x, range(n), fillvalue=0)),
    "takewhile": lambda x, n: list(it.takewhile(lambda k: k * k < n, it.count())),
    "dropwhile": lambda x, n: list(it.dropwhile(lambda v: v > 0, x)),
    "filterfalse": lambda x, n: list(it.filterfalse(None, range(n))),
    "starmap": lambda x, n: list(it.starmap(operator.mul, enumerate(x))),
    "compress": lambda x, n: list(it.compress(x, x > 0)),
    "reduce": lambda x, n: (functools.reduce(max, x, n), functools.reduce(operator.sub, x)),
    "itemgetter": lambda x, n: (operator.itemgetter(n)(x), operator.itemgetter(0, n)(x)),
    "attrgetter": lambda x, n: operator.attrgetter("a.ndim", "a")(types.SimpleNamespace(a=x)),
    "methodcaller": lambda x, n: operator.methodcaller("reshape", (1, len(x)))(x),
    "index": lambda x, n: (operator.index(n > 0), operator.concat([n], [1])),
    "bisect": lambda x, n: (bisect.bisect(x, 0.1, n), bisect.bisect_left(x, 0.2, 0, n, key=abs)),
}


@pytest.mark.parametrize("name", ITERATORS)
def test_functions_of_iterables(name, backend):
    for size, n in [(9, 2), (0, 0), (9, -1)]:
        agrees(ITERATORS[name], backend, normal(size), n)


def test_islice_takes_no_more_than_python(backend):
    def noting(log):
        for k in range(9):
            log.append(k)
            yield k

    def sliced(start, stop):
        log = []
        return list(it.islice(noting(log), start, stop, 3)), log

    for bounds in [(0, 0), (1, 6), (4, 2), (2, 20)]:
        agrees(sliced, backend, *bounds)


def test_combinations_copy_their_input_at_once(backend):
    def pairs(x):
        found = it.combinations(x, 2)
        x[0] = 7.0
        return list(found)

    agrees(pairs, backend, normal(3))


def test_insort(backend):
    def insertion_sort(x):
        result = []
        for v in x:
            bisect.insort(result, v)
        return result

    agrees(insertion_sort, backend, normal(9))


def test_gradients_pass_through(backend):
    def energy(x):
        window = collections.deque(maxlen=3)
        sums = collections.defaultdict(float)
        for k, v in enumerate(it.accumulate(x)):
            window.append(v)
            sums[k % 2] += functools.reduce(operator.mul, window)
        return sums[0] * sums[1] + sum(a * b for a, b in it.combinations(x, 2))

    gradient_agrees(energy, normal(6), backend=backend)


def grouped(keys):
    groups = collections.defaultdict(list)
    for position, key in enumerate(keys):
        groups[key % 3].append(position)
    return groups, groups.get(7), len(groups[8]), groups.pop(0)


def counted(keys):
    counts = collections.Counter(key % 4 for key in keys)
    counts.update({1: 2})
    del counts[9]
    return counts, counts[9], counts.most_common(2), counts.total()


def queued(keys):
    queue = collections.deque(keys[:2], maxlen=5)
    for key in keys:
        queue.append(key) if key % 2 else queue.appendleft(key)
        if key % 5 == 0:
            queue.extend([queue.popleft() + 1])
    return queue.pop(), queue[-1], list(queue), queue


def combined(keys):
    a, b = set(keys), {float(key * 3) for key in keys}
    results = [list(s) for s in (a | b, a & b, a - b, a ^ b, a.union(range(3)), a.copy())]
    tests = a <= b, a > a & b, a == b, a != b, a.isdisjoint(b), a.issuperset(keys)
    alias = a
    a ^= b
    a -= {3}
    return results, tests, list(alias)


@pytest.mark.parametrize("function", [grouped, counted, queued, combined])
def test_containers(function, backend):
    for keys in (np.array([9, 3, 40, 8, 1, 27, 5, 16, 3, 64]), np.arange(0)):
        agrees(function, backend, keys)


def test_a_cached_function_needs_python():
    cached = functools.lru_cache(lambda n: n + 1)
    needs_python(lambda n: cached(n), 1, backend="native")


def test_ordered_dict():
    def f(x):
        entries = OrderedDict([("a", x)], b=2.0)
        entries["c"] = entries.pop("a") + entries.get("z", 1)
        return entries, list(entries.items()), dict(entries)

    agrees(f, "numpy", 1.0)
    assert "comparing" in refusal_message(lambda: {"a": 1} == OrderedDict(a=1))
