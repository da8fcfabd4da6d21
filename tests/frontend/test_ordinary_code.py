"""Habits of numerical libraries that were written with no compiler in mind."""

import datetime

import pytest
import scipy.special
from checks import gradient_agrees
from exact import agrees

import anfir

NAMES = frozenset({"fast", "exact"})
SIZES = {2, 4.5}


def test_a_frozen_set_of_names_chooses_a_branch(backend):
    def scaled(x, method):
        return x * len([name for name in NAMES if name]) if method in NAMES else open

    agrees(scaled, backend, 1.5, "fast")


def test_a_global_set_is_read_at_each_call(backend, monkeypatch):
    def is_stocked(size):
        return size in SIZES, size not in NAMES

    for size in (2.0, 3.0):
        agrees(is_stocked, backend, size)
    monkeypatch.setitem(globals(), "SIZES", {3})
    agrees(is_stocked, backend, 3.0)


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


class Metres:
    def __init__(self, size):
        self.size = size


def test_an_object_is_no_index(backend):
    def looked_up(k):
        return [1.0, 2.0][k if k < 2 else Metres(k)]

    for k in (1, 2):
        agrees(looked_up, backend, k)


def test_dates(backend):
    def day_numbers(year, month, day):
        try:
            date = datetime.date(year, month, day)
        except ValueError:
            return None
        later = datetime.date.fromordinal(date.toordinal() + 100)
        return date.timetuple().tm_yday, later.month, later, datetime.datetime.now().year > 2000

    for year in (2023, 2024):
        agrees(day_numbers, backend, year, 2, 29)


def test_a_ufunc_of_another_package_has_a_value_and_no_gradient(backend):
    def kelvin(x):
        return x + scipy.special.ber(x)

    agrees(kelvin, backend, 0.7)
    with pytest.raises(anfir.CompileError):
        anfir.compile(anfir.grad(kelvin), backend=backend)(0.7)


def ratio(a, b, may_swap):
    if a > b:
        return 1 / (a - b - 1)
    if may_swap:
        try:
            return -ratio(b, a, False)
        except ZeroDivisionError:
            return 0.0
    raise ValueError("equal")


def countdown(n):
    return 1 / n if n < 1 else countdown(n - 1) + 1


def guarded_countdown(n):
    try:
        return countdown(n)
    except ZeroDivisionError:
        return -1.0


def test_recursion_inside_try(backend):
    for a, b in [(1.0, 4.0), (1.0, 2.0), (1.0, 1.0), (2.0, 1.0)]:
        agrees(ratio, backend, a, b, True)
    for n in (3.0, 2.5):
        agrees(guarded_countdown, backend, n)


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
