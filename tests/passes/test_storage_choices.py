"""Passes that change how lists and tiny arrays are kept: where they act, and where they may not."""

import math

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython, same_with_fallback

import anfir


def in_lanes(fn, *args):
    return "in vector lanes" in anfir.compile(fn).explain(*args)


def chain(x):
    total = 0.0
    for value in x:
        pose = np.eye(3)
        pose[:2, 2] = value
        for k in range(len(x) // 10):
            c, s = math.cos(k * value), math.sin(k * value)
            pose = pose @ np.array([[c, -s, 0.1], [s, c, 0.0], [0.0, 0.0, 1.0]])
        total += pose[0, 2]
    return total


def layers(x):
    total = 0.0
    for value in x:
        matrix, phase = np.eye(2, dtype=complex), 1j
        for k in range(len(x) // 10):
            c, s = math.cos(k * value), math.sin(k * value)
            matrix = matrix @ np.array([[c, 1j * s / 1.5], [1.5j * s, c]])
            phase = phase * (c + 1j * s) if s > 0 else phase
        total += abs(matrix[0, 0] + phase * matrix[1, 0]) ** 2 * len(matrix)
    return total


def numbers_in_a_list(x):
    found = []
    for value in x:
        found.append(math.exp(math.sin(value)))
    return found[len(found) // 2] * found[-1]


def arrays_in_a_list(x):
    points = [np.array([math.exp(value), math.sin(value)]) for value in x]
    return points[3] @ points[-1]


@pytest.mark.parametrize("fn", [chain, layers, numbers_in_a_list, arrays_in_a_list])
def test_loop_can_use_lanes(fn, backend):
    assert in_lanes(fn, normal(70))
    same_as_cpython(fn, normal(70), backend=backend)
    gradient_agrees(fn, normal(30), backend=backend)


def view_outlives_the_setup(x):
    pose = np.zeros(3)
    tail = pose[1:]
    pose[:] = x[:3]
    kept = [pose if value > 0 else np.ones(3) for value in x]
    for point in kept:
        point[1] += 1
    return tail, kept


def kept_before_it_is_set_up(x):
    pose = np.zeros(3)
    kept = [pose for _ in x]
    pose[0] = x[0]
    return kept


def one_buffer_in_every_row(x):
    point, points = np.zeros(2), []
    for value in x:
        point[0] = value
        points.append(point)
    return points[0][0]


def item_is_written_later(x):
    point = x[:2] * 1
    points = [point for _ in x]
    points[0][0] = 7.0
    return points[1][0]


def item_is_returned(x):
    points = [np.array([value, 1.0]) for value in x]
    return points[1], points[1].base is None


def rows_of_other_lengths(x):
    rows = [x[:k] * 2 for k in range(len(x))]
    return rows[2].sum() + rows[-1].sum()


def read_while_it_fills(x):
    found = []
    for value in x:
        found.append(value + len(found))
    return found[-1]


def loop_ends_early(x):
    found = []
    for value in x:
        if value > 1:
            break
        found.append(value)
    return len(found), found[-1]


def read_past_its_end(x):
    found = [2 * value for value in x]
    return found[len(x)]


def complex_array_in_one_piece(x):
    z = np.zeros(3, complex)
    z[1] = x[0] + 1j
    z.imag[2] = x[1]
    return z, z.real.strides


@pytest.mark.parametrize("length", [0, 20])
@pytest.mark.parametrize(
    "fn",
    [
        numbers_in_a_list,
        view_outlives_the_setup,
        kept_before_it_is_set_up,
        one_buffer_in_every_row,
        item_is_written_later,
        item_is_returned,
        rows_of_other_lengths,
        read_while_it_fills,
        loop_ends_early,
        read_past_its_end,
        complex_array_in_one_piece,
    ],
)
def test_what_a_program_can_tell_is_kept(fn, length, backend):
    same_with_fallback(fn, normal(length), backend=backend)


def test_array_first_made_in_a_loop_keeps_its_extents(backend):
    def f(x, sweeps):
        for k in range(sweeps):
            row = x * k
        return row @ row

    assert "fused" not in anfir.compile(f).explain(normal(3), 2)
    for sweeps in (2, 0):
        same_with_fallback(f, normal(3), sweeps, backend=backend)


def test_invariant_reduction_waits_for_its_checks(backend):
    def f(x, y, trips):
        total = 0.0
        for k in range(trips):
            total += k * np.max(x[1:] - x[:-1]) + np.sum(x * y)
        return total

    for lengths in (100, 100), (100, 90), (1, 1), (0, 0):
        for trips in (0, 3):
            same_with_fallback(f, *map(normal, lengths), trips, backend=backend)


def test_hoisted_power_of_ints_does_not_raise(backend):
    def f(a, trips):
        total = 0
        for _ in range(trips):
            total += np.sum(a**a)
        return total

    for length, trips in (3, 0), (100, 0), (100, 1):
        same_with_fallback(f, -np.arange(length), trips, backend=backend)


def test_count_that_an_error_cuts_short(backend):
    def f(x, count, calls):
        found = []
        for i in range(count):
            found.append(math.sin(x[i]))
            calls[0] += 1
        return found[0]

    same_with_fallback(f, normal(40), 10**13, np.zeros(1), backend=backend)


def test_append_to_a_list_that_may_be_missing(backend):
    def f(x):
        groups = [[] for _ in range(len(x) // 2)]
        for i, value in enumerate(x):
            try:
                group = groups[i]
            except IndexError:
                continue
            group.append(value)
        return groups

    same_as_cpython(f, normal(4), backend=backend)
