"""Tiny arrays, fused reductions and matrix products, at the sizes where their code changes."""

import math
import os

import numpy as np
import pytest
from checks import (
    gradient_agrees,
    normal,
    run_python,
    same_as_cpython,
    write_script,
)

import anfir


def softmax(a):
    e = np.exp(a - a.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def standardised(a):
    return (a - a.mean(axis=0)) / np.sqrt(a.var(axis=0) + 1e-3)


def distances(a):
    return np.sqrt(((a[:40, None] - a[None, :40]) ** 2).sum(axis=-1) + 1)


def smoothed(a):
    a = a.copy()
    for _ in range(3):
        a[1:, 1:] += 0.1 * (a[:-1, 1:] - a[1:, :-1])
    return a


@pytest.mark.parametrize("shape", [(2, 3), (8, 8), (5, 13), (700, 3), (3, 700), (131, 257)])
@pytest.mark.parametrize("fn", [softmax, standardised, distances, smoothed])
def test_value_and_gradient(fn, shape):
    same_as_cpython(fn, normal(*shape), backend="native")
    gradient_agrees(lambda a: np.sum(np.sin(fn(a))), normal(*shape), backend="native")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_products_at_the_edges_of_tiles(dtype, orders):
    product = anfir.compile(lambda a, b: a @ b)
    sizes = [(9, 17, 33), (70, 300, 65), (257, 513, 31), (10, 0, 12), (300, 9, 600), (33, 40, 9)]
    for rows, inner, columns in sizes:
        # Small whole numbers, so that every order of summation is exact.
        a = np.array(np.round(3 * normal(rows, inner)), dtype, order=orders[0])
        b = np.array(np.round(3 * normal(inner, columns, seed=1)), dtype, order=orders[1])
        np.testing.assert_array_equal(product(a, b), a @ b, strict=True)


def test_stacks_of_strided_matrices():
    def attend(q, k):
        return q[:, ::-1, ::2] @ k.transpose(1, 2, 0)

    same_as_cpython(attend, normal(3, 20, 34), normal(45, 3, 17), backend="native")


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6, 9])
def test_small_linear_algebra(n):
    def score(a, b):
        return b @ np.linalg.solve(a, b) + np.linalg.det(a) + np.linalg.inv(a)[0, -1]

    a = normal(n, n)
    a[0, 0] = 0.0 if n > 1 else 2.0  # so that rows must be exchanged
    same_as_cpython(score, a, normal(n), backend="native", rtol=1e-9)
    gradient_agrees(score, a, normal(n), backend="native", wrt=(0, 1))


def test_singular_tiny_matrix_raises():
    with pytest.raises(np.linalg.LinAlgError):
        anfir.compile(lambda a: np.linalg.solve(a, a[0]))(np.ones((3, 3)))


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3"])
def test_code_for_an_older_processor(cpu, tmp_path):
    source = """
        from tests.backends.native.test_array_code import *
        for shape in (2, 3), (131, 257):
            test_value_and_gradient(softmax, shape)
        test_products_at_the_edges_of_tiles(np.float32, "CF")
        test_small_linear_algebra(3)
        print(anfir.backends.llvm.jit.vector_bits())
        """
    bits = run_python(write_script(tmp_path, source), ANFIR_CPU=cpu)
    assert int(bits) == {"x86-64": 128, "x86-64-v3": 256}[cpu]


def likelihood(p, x, table, n, k):
    total = 0.0
    for i in range(1, n):
        total += math.exp(p[0] * (x[i] - x[i - 1])) / i
    for i in range(len(table)):
        total += np.log(p[1] + table[i, k] ** 2)
    for a, b in table:
        total = 0.5 * total + np.sin(a * b)
    return total


@pytest.mark.parametrize("rows, n", [(0, 0), (1, 1), (40, 30), (5000, 5000)])
def test_loops_whose_functions_are_computed_ahead(rows, n, backend):
    arguments = np.array([0.3, 2.0]), normal(rows), normal(rows, 2), n, 1
    same_as_cpython(likelihood, *arguments, backend=backend)
    if rows:
        gradient_agrees(likelihood, *arguments, backend=backend, wrt=(0, 1, 2))


def test_those_loops_run_in_lanes():
    report = anfir.compile(likelihood).explain(np.ones(2), normal(5000), normal(5000, 2), 5000, 1)
    assert report.count("in vector lanes") == 3


@pytest.mark.parametrize("n, start", [(10**15, 0), (30, 15), (40, -60)])
def test_loop_computed_ahead_fails_at_the_same_trip(n, start, jit):
    def fill(out, x, n, start):
        for i in range(n):
            out[i] = np.tanh(x[i + start]) + math.exp(x[i])

    ours, theirs = np.zeros(50), np.zeros(50)
    for fn, out in (jit(fill), ours), (fill, theirs):
        with pytest.raises(IndexError):
            fn(out, normal(40), n, start)
    np.testing.assert_allclose(ours, theirs)


def test_a_second_loop_finds_the_value_that_the_first_one_chose(jit):
    def peak(x):
        heights = []
        for v in x:
            heights.append(math.sin(v) * math.exp(-v * v))
        best = max(heights)
        for i in range(len(x)):
            if math.sin(x[i]) * math.exp(-x[i] * x[i]) == best:
                return i
        return -1

    compiled = jit(peak)
    for x in normal(100, 50):
        assert compiled(x) == peak(x)


def test_comparing_sums_or_one_running_maximum_runs_in_lanes():
    def compare(x, y):
        first = second = best = 0.0
        for i in range(len(x)):
            first += np.exp(x[i])
            second += np.exp(y[i])
            best = max(best, np.sin(x[i]))
        return best if first < second else 0.0

    assert "in vector lanes" in anfir.compile(compare).explain(normal(5000), normal(5000))


def test_singular_tiny_matrix_with_one_large_column(jit):
    solve = jit(lambda a: np.linalg.solve(a, a[0]))
    for k in 3, 5, 7, 11:
        a = np.array([[1, 1e10], [k, k * 1e10]])
        try:
            want = np.linalg.solve(a, a[0])
        except np.linalg.LinAlgError:
            with pytest.raises(np.linalg.LinAlgError):
                solve(a)
        else:
            np.testing.assert_array_equal(solve(a), want)


def test_float32_sum_over_many_short_rows():
    mean = anfir.compile(lambda a: a.mean(axis=(1, 2)))
    for rows in 10, 500_000:
        np.testing.assert_allclose(mean(np.full((2, rows, 8), 0.1, np.float32)), 0.1, rtol=2e-5)


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux")
def test_few_long_rows_need_scratch_only_for_themselves(tmp_path):
    source = """
        import re, anfir, numpy as np

        @anfir.compile
        def scaled(a):
            e = np.exp(a - a.mean(axis=1, keepdims=True))
            return e / np.sqrt(e.sum(axis=1, keepdims=True) + 1)

        for shape in (20, 30), (21, 31), (2, 2_000_000):
            scaled(np.ones(shape))
            print(re.search(r"VmPeak:\\s*(\\d+)", open("/proc/self/status").read())[1])
        """
    *_, before, after = map(int, run_python(write_script(tmp_path, source)).split())
    assert after - before < 500_000  # kB


@pytest.mark.parametrize("shape", [(6, 6), (5, 7), (6, 10), (3, 2, 6)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tiny_result_stored_in_fortran_order(shape, dtype):
    def fn(a):
        a[...] = np.exp(a)

    a = np.linspace(0, 1, np.prod(shape), dtype=dtype).reshape(shape).copy("F")
    same_as_cpython(fn, a, backend="native", rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exponent_that_only_a_run_shows(dtype):
    x = np.concatenate(
        [normal(200), [0.0, -0.0, np.inf, -np.inf, np.nan, 1e30, 1e-30, 1e-7]]
    ).astype(dtype)
    power = anfir.compile(lambda x, n: x**n)
    for n in [-1.0, 0.0, 1.0, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, np.nan]:
        with np.errstate(all="ignore"):
            ours, theirs = power(x, n), x**n
        np.testing.assert_allclose(ours, theirs, rtol=2 * np.finfo(dtype).eps)
        assert np.array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]))
