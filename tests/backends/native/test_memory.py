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


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@needs_proc
def test_memory_stays_flat_over_errors_and_goes_with_the_function(tmp_path):
    script = write_script(
        tmp_path,
        """
        import gc
        import numpy as np
        import anfir

        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * 4096

        def code():
            with open("/proc/self/maps") as file:
                spans = [x[0].split("-") for x in map(str.split, file) if x[1:] == ANONYMOUS_CODE]
            return sum(int(end, 16) - int(start, 16) for start, end in spans)

        def run(calls):
            for k in range(calls):
                try:
                    f(x, k % 2 * 999)
                except IndexError:
                    pass

        ANONYMOUS_CODE = ["r-xp", "00000000", "00:00", "0"]
        f, x = anfir.compile(lambda x, i: [x + 1, np.cumsum(x)[i]]), np.ones(100)
        run(2000)
        before = resident()
        run(100_000)
        print(resident() - before)
        for _ in range(2):  # the first also builds shared routines, which stay
            before = resident(), code()
            g = anfir.compile(lambda n: np.full(n, 2.0))
            g(10_000_000)
            held = resident() - before[0], code() - before[1]
            del g
            gc.collect()
        print(*held, resident() - before[0], code() - before[1])
        """,
    )
    growth, held, code, left, code_left = map(int, run_python(script).split())
    assert growth < 1 << 20
    assert held > 70 << 20 and left < 10 << 20
    assert code > 0 and code_left == 0


def test_guard_pages_catch_an_access_past_the_end(tmp_path):
    script = write_script(
        tmp_path,
        """
        import os, resource
        import numpy as np
        import anfir

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        y = anfir.compile(lambda x: x + 1)(np.zeros(101))
        for length in (101, 102):
            if os.fork() == 0:
                np.lib.stride_tricks.as_strided(y, (length,)).sum()
                os._exit(0)
            print(os.WIFSIGNALED(os.wait()[1]))
        """,
    )
    assert run_python(script, ANFIR_GUARD_PAGES="1").split() == ["False", "True"]


def test_guard_pages_catch_an_access_to_a_freed_block(tmp_path):
    script = write_script(
        tmp_path,
        """
        import ctypes, os, resource
        import numpy as np
        import anfir

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        results = [anfir.compile(lambda x: x + 1)(np.zeros(101))]
        address = results[0].ctypes.data
        for _ in range(2):
            if os.fork() == 0:
                ctypes.string_at(address, 8)
                os._exit(0)
            print(os.WIFSIGNALED(os.wait()[1]))
            results.clear()
        """,
    )
    assert run_python(script, ANFIR_GUARD_PAGES="1").split() == ["False", "True"]


def test_kernels_tapes_and_failures_stay_within_their_blocks(tmp_path):
    script = write_script(
        tmp_path,
        """
        import numpy as np
        import anfir

        def model(w, i):
            states = [w]
            for _ in range(6):
                e = np.exp(states[-1] @ w.T @ w[::-1] / w.size)
                states.append(e / e.sum(axis=0))
            return anfir.vmap(lambda row: row[i] if row[0] > 0 else row.max())(states[-1]).sum()

        gradient = anfir.grad(model)
        for shape in [(9, 11), (67, 1), (131, 259)]:
            assert np.isfinite(gradient(np.ones(shape), 0)).all()
            try:
                gradient(np.ones(shape), 999)
            except IndexError:
                print("raised")
        """,
    )
    assert run_python(script, ANFIR_GUARD_PAGES="1", ANFIR_NUM_THREADS="3") == "raised\n" * 3


def test_many_compilations_beside_a_large_array(tmp_path):
    """Code and data that are mapped over 2 GiB apart must still link, or the linker aborts."""
    script = write_script(
        tmp_path,
        """
        import numpy as np
        import anfir

        def f(x):
            return np.sum(np.exp(x * 0.5) + np.sin(x) * 1.25)

        x, kept = np.linspace(0, 1, 100), []
        for k in range(100):
            if k % 20 == 0:
                kept.append(np.zeros(int(2.3 * 2**27)))  # never touched, so it takes only addresses
            kept.append(anfir.compile(f))
            assert np.isclose(kept[-1](x), f(x))
        """,
    )
    for _ in range(3):  # where memory is mapped differs from one process to the next
        run_python(script, ANFIR_VERIFY="0")
