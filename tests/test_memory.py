"""Results are ordinary arrays, and calls leave nothing behind."""

import gc
import sys
import weakref

import numpy as np
import pytest
from checks import run_python, write_script
from numpy.testing import assert_array_equal

import anfir

SIZES = pytest.mark.parametrize("n", [3, 1000, 600_000])


@SIZES
def test_result_owns_its_data_and_can_be_resized(n, jit):
    y = jit(lambda x: x + 1)(np.zeros(n))
    assert (y.flags.owndata, y.flags.writeable, y.base) == (True, True, None)
    y.resize(3 * n, refcheck=False)
    assert_array_equal(y, np.repeat([1.0, 0.0, 0.0], n))
    y.resize(2, refcheck=False)
    assert_array_equal(y, [1.0, 1.0])


@SIZES
def test_later_calls_do_not_overwrite_a_result(n, jit):
    f = jit(anfir.grad(lambda x: np.sum(x * x)))
    results = [f(np.full(n, float(k))) for k in range(5)]
    assert [np.unique(y).tolist() for y in results] == [[2.0 * k] for k in range(5)]


def test_results_outlive_the_function(jit):
    f = jit(lambda x: (x + 1, (x + 2)[::2]))
    whole, view = f(np.zeros(1000))
    gone = weakref.ref(f)
    del f
    gc.collect()
    assert gone() is None
    other = jit(lambda x: (x - 1, x - 2))(np.zeros(1000))
    assert [y.sum() for y in (whole, view, *other)] == [1000.0, 1000.0, -1000.0, -2000.0]


def test_returned_argument_is_the_same_object(jit):
    x = np.zeros(20)
    same, view = jit(lambda x: (x, x[2:]))(x)
    assert same is x
    assert view.base is x


def test_view_keeps_its_argument_alive(jit):
    x = np.arange(20.0)
    view, alive = jit(lambda x: x[18:])(x), weakref.ref(x)
    del x
    gc.collect()
    assert (alive() is not None, view.tolist()) == (True, [18.0, 19.0])
    del view
    gc.collect()
    assert alive() is None


def test_results_that_alias_still_do(jit):
    @jit
    def f(x):
        y = x + 1
        return y, y, y[1:]

    a, b, tail = f(np.zeros(20))
    tail[0] = 9.0
    assert a is b
    assert a[1] == 9.0


def test_calls_keep_no_reference_to_an_argument(jit):
    f, x = jit(lambda x, i: (x, x[1:], x[i])), np.zeros(20)
    f(x, 0)
    gc.collect()
    before = sys.getrefcount(x)
    for _ in range(50):
        f(x, 0)
        with pytest.raises(IndexError):
            f(x, 99)
    gc.collect()
    assert sys.getrefcount(x) == before


def test_many_calls_leave_resident_memory_flat(tmp_path):
    script = write_script(
        tmp_path,
        """
        import os
        import subprocess
        import numpy as np
        import anfir

        def model(x, i):
            states = [x]
            for _ in range(i % 2 + 3):
                states.append(states[-1] * x)
            if i == 1:
                raise ValueError("stop", states[-1])
            return states[i].sum()

        def resident():
            if os.path.exists("/proc/self/statm"):
                with open("/proc/self/statm") as file:
                    return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            return 1024 * int(subprocess.check_output(["ps", "-orss=", "-p", str(os.getpid())]))

        def run(rounds):
            raised = 0
            for _ in range(rounds):
                for i in (3, 1, 99):
                    try:
                        gradient(x, i)
                    except (ValueError, IndexError):
                        raised += 1
                for _ in range(200):
                    small(x[:3], 2.0)
            return raised

        gradient, x = anfir.value_and_grad(model), np.ones(10_000)
        small = anfir.compile(lambda x, c: (x * c, [c + 1, x[1:]]))
        run(100)
        before = resident()
        print(run(1500), resident() - before)
        """,
    )
    raised, growth = map(int, run_python(script).split())
    assert raised == 3000
    assert growth < 4 << 20  # one array leaked in each round would be 120 MB, one float 9 MB
