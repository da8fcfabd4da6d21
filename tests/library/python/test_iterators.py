"""Iterators that are kept, or made from what cannot be walked."""

import itertools
import math

import numpy as np
import pytest
from behaviour import behaves_alike
from checks import calls_of, gradient_agrees, last_stage, normal, same_as_cpython

from anfir import ops


@pytest.mark.parametrize("flag", [True, False])
def test_an_iterator_over_a_number_fails_at_once(flag, backend):
    def fn(x, flag):
        try:
            pairs = zip(x if flag else 3, x)
        except TypeError:
            return -1.0
        x[0] = 9.0
        return 1.0

    same_as_cpython(fn, np.ones(2), flag, backend=backend)


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        print("iter")
        return self

    def __next__(self):
        if self.n <= 0:
            raise StopIteration
        self.n -= 1
        return self.n


class Batches:
    def __init__(self, data):
        self.data, self.rows = data, iter(data)

    def draw(self):
        try:
            return next(self.rows)
        except StopIteration:
            self.rows = iter(self.data)
            return next(self.rows)

    def __iter__(self):
        return iter(self.data)


def advanced_by_hand(x):
    items = iter(x)
    first, second = next(items), next(items)
    return first * second + sum(v * v for v in items) + next(items, 2.0) * first


def two_of(items):
    return next(items) * next(items, 0.5)


def handed_to_helpers(x):
    def pairs():
        return zip(x, reversed(x))

    items, both = iter(x[1:]), pairs()
    a, b = next(both)
    return two_of(items) + two_of(items) * a + b * sum(p * q for p, q in both)


def stored_in_an_object(x):
    batches, total = Batches(x.reshape(3, 2)), 0.0
    for step in range(7):
        total += step * np.sum(batches.draw() ** 2)
    return total + sum(a @ b for a, b in zip(batches, batches.rows))


def taken_in_pairs(x):
    items = iter(x)
    total = sum(a * b for a, b in zip(items, items))
    total += sum(a * b * c for a, b, c in zip(*[iter(x)] * 3))
    return total + sum(map(math.prod, itertools.zip_longest(*[iter(x)] * 4, fillvalue=2.0)))


def endless(x):
    times, weights, ones = (
        itertools.count(x[0], x[1]),
        itertools.cycle(x),
        itertools.repeat(x[2], 9),
    )
    total = 0.0
    for _ in range(14):
        total += next(times) * next(weights) * next(ones, 2.0)
    return total + sum(t * w * v for t, w, v in zip(times, weights, (v * v for v in x)))


def wrapped(x):
    rows = enumerate(map(np.sin, filter(lambda v: v > -0.3, x)), 2)
    k, first = next(rows)
    total = k * first
    for k, v in rows:
        total += k * v * next(rows, (0, 1.0))[1]
    return total


def counted_down(x):
    steps = Countdown(len(x))
    total = x[next(steps)] + sum(x[k] ** 2 * v for k, v in zip(steps, x[:2]))
    for k in steps:
        total *= x[k]
    return total + next(steps, 3)


@pytest.mark.parametrize(
    "fn",
    [
        advanced_by_hand,
        handed_to_helpers,
        stored_in_an_object,
        taken_in_pairs,
        endless,
        wrapped,
        counted_down,
    ],
)
def test_kept_iterators_have_gradients(fn, backend):
    same_as_cpython(fn, normal(6), backend=backend)
    gradient_agrees(fn, normal(6), backend=backend)


def items_of_several_types(x):
    items = iter(("rows", 2, x))
    name, count = next(items), next(items)
    return name, next(items).reshape(count, -1), next(items, None)


def a_list_that_changes(x):
    numbers = [1, 2]
    items, back = iter(numbers), reversed(numbers)
    first = next(items)
    numbers.append(3)
    rest = list(items)
    numbers.append(4)
    del numbers[1:]
    return first, rest, list(items), next(back, None), next(back, None)


def running_out(x):
    items = iter(range(len(x) - 4))
    while True:
        x[next(items)] = 7.0


def searched_and_unpacked(x):
    items, holder = iter(range(12)), {"items": map(abs, x)}
    found = 2 in items
    a, b = itertools.islice(items, 2)
    head = list(itertools.takewhile(lambda k: k < 7, items))
    c, *rest = items
    halves = iter(range(5))
    found = found, next(halves), dict(zip(halves, "ab")), set(halves), set(k for k in range(2))
    return found, a, b, head, c, rest, sum(holder["items"]), sum(holder["items"])


def chosen_at_run_time(x):
    items = iter(x) if x[0] > 0 else iter([1.0, 2.0])
    letters, keys = iter("ab"), iter({"p": 1, "q": 2})
    return next(items), list(items), [(next(letters), next(keys)) for _ in range(2)]


def iter_is_called_once(x):
    pairs = zip(Countdown(3), Countdown(2), (v for v in x))
    print("made")
    return list(pairs), sorted(Countdown(2)), list(enumerate(Countdown(1)))


def next_of_no_iterator(x):
    return next(Batches(x))


@pytest.mark.parametrize(
    "fn",
    [
        items_of_several_types,
        a_list_that_changes,
        running_out,
        searched_and_unpacked,
        chosen_at_run_time,
        iter_is_called_once,
        next_of_no_iterator,
    ],
)
def test_kept_iterators_behave_as_in_python(fn, backend):
    behaves_alike(fn, backend, lambda: [normal(6)])


def test_the_callers_iterator_is_advanced(backend):
    behaves_alike(lambda steps: (next(steps), next(steps, -1)), backend, lambda: [Countdown(5)])


def test_a_kept_iterator_does_not_call_python():
    assert not calls_of(ops.python, last_stage(endless, normal(6)))
