"""Recursive functions: their types, and the handlers around their calls."""

import numpy as np
from exact import agrees

import anfir


def test_recursion_on_a_number_that_may_be_a_constant(backend):
    def halve(t, n):
        return t if n == 0 else halve(0.5 * t, n - 1)

    agrees(lambda x, n: halve(max(x[0], 0.1), n), backend, np.ones(2), 3)


def test_recursion_with_a_list_as_accumulator(backend):
    def collect(n, found):
        return found if n == 0 else collect(n - 1, found + [n])

    agrees(lambda n: collect(n, []), backend, 3)


def test_a_local_lambda_may_call_itself(backend):
    def f(n):
        factorial = lambda k: 1 if k == 0 else k * factorial(k - 1)
        return factorial(n)

    agrees(f, backend, 4)


def test_try_around_a_recursive_call(backend):
    def depth(n):
        try:
            return 1 / n if n < 2 else depth(n - 2) + 1
        except ZeroDivisionError:
            return -10.0

    for n in (4, 5):
        agrees(depth, backend, n)


def test_recursive_call_inside_try(jit):
    def f(n):
        if n == 0:
            raise KeyError(n)
        try:
            return f(n - 1) + 1
        except KeyError:
            return 100

    assert jit(f)(2) == 101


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


def test_a_list_that_each_level_makes_anew_needs_no_union():
    def orders(items):
        total = 1
        for k in range(len(items)):
            total += orders(items[:k] + items[k + 1 :])
        return total

    compiled = anfir.compile(lambda: orders([0, 1, 2, 3]), backend="numpy")
    assert compiled() == 65
    assert "undefined(" not in anfir.ir.dump_ir(compiled.stages()["specialize"])
