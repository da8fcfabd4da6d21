"""Kernels large enough for the thread pool, and callers on several threads."""

import gc
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import normal, run_python, same_as_cpython, write_script

import anfir
from anfir.compiling import compiling


def shifted(a):
    flat = a.reshape(-1)
    flat[1:] += flat[:-1]
    a[1:-1, 1:-1] = a[2:, 1:-1] - a[:-2, 1:-1] * a[1:-1, 2:]


LARGE = {
    "map": lambda a: np.tanh(a) * np.exp(-a * a) + 1,
    "whole reductions": lambda a: (np.sum(a * a), a.max(), a.min(), np.sum(a > 0)),
    "axis reductions": lambda a: (np.exp(a).sum(axis=0), np.exp(a).sum(axis=1), a.max(axis=0)),
    "broadcast and strides": lambda a: a[::2, ::-1] * a[0] + a[::2, :1],
    "overlapping stores": shifted,
}


@pytest.mark.parametrize("name", LARGE)
def test_large_kernels_equal_numpy(name):
    same_as_cpython(LARGE[name], normal(1201, 997), backend="native")


def test_results_do_not_depend_on_the_number_of_threads(tmp_path):
    script = write_script(
        tmp_path,
        """
        import hashlib
        import numpy as np
        import anfir

        def sums(a):
            e = np.exp(a)
            return e.sum(), e.astype(np.float32).sum(), e.sum(axis=0), e.sum(axis=1)

        a = np.random.default_rng(0).normal(size=(1201, 997))
        compiled = anfir.compile(sums)
        for _ in range(5):
            for got, want in zip(compiled(a), sums(a)):
                np.testing.assert_allclose(got, want, rtol=1e4 * np.finfo(want.dtype).eps)
                print(hashlib.sha256(got.tobytes()).hexdigest())
        """,
    )
    one, three = (run_python(script, ANFIR_NUM_THREADS=n).split() for n in "13")
    assert one == three == one[:4] * 5


def test_forked_child_can_run_and_compile(tmp_path):
    script = write_script(
        tmp_path,
        """
        import os
        import signal
        import numpy as np
        import anfir

        total, x = anfir.compile(lambda x: np.sum(np.exp(x))), np.zeros(2_000_000)
        print("before", total(x), flush=True)
        child = os.fork()
        if child == 0:
            signal.alarm(120)
            print("child", total(x), total(x.astype(np.float32)).item(), flush=True)
            os._exit(0)
        print("after", os.waitpid(child, 0)[1], total(x))
        """,
    )
    assert run_python(script, ANFIR_NUM_THREADS="3").splitlines() == [
        "before 2000000.0",
        "child 2000000.0 2000000.0",
        "after 0 2000000.0",
    ]


def test_fork_while_another_thread_compiles(tmp_path):
    script = write_script(
        tmp_path,
        """
        import os, signal, threading, time
        import anfir
        from anfir.compiling import compiling

        def compile_slowly():
            with compiling():
                has_begun.set()
                time.sleep(0.5)

        has_begun = threading.Event()
        threading.Thread(target=compile_slowly).start()
        has_begun.wait()
        if os.fork() == 0:
            signal.alarm(60)
            print(anfir.grad(lambda x: x * x)(3.0), flush=True)
            os._exit(0)
        os.wait()
        """,
    )
    assert run_python(script) == "6.0\n"


@pytest.mark.parametrize("given", ["0", "many"])
def test_bad_thread_count(given, tmp_path):
    script = write_script(
        tmp_path,
        """
        import anfir, numpy as np

        try:
            anfir.compile(lambda x: x + 1)(np.ones(10**6))
        except ValueError as error:
            print(error)
        """,
    )
    message = f"ANFIR_NUM_THREADS must be a positive whole number, not {given!r}\n"
    assert run_python(script, ANFIR_NUM_THREADS=given) == message


def test_callers_on_several_threads_share_one_compilation(jit):
    gradient = jit(anfir.grad(lambda x: np.sum(x * x)))

    def work(k):
        return np.unique(gradient(np.full(300_000, float(k)))).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(24))) == [[2.0 * k] for k in range(24)]
    assert gradient.compilations == 1


def test_threads_compile_at_once_and_leave_the_interpreter_as_it_was():
    def work(k):
        return anfir.grad(lambda x: np.sum(x**3) * k)(np.ones(100 + k)).sum()

    before = sys.getrecursionlimit(), gc.isenabled()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == [3.0 * k * (100 + k) for k in range(12)]
    assert (sys.getrecursionlimit(), gc.isenabled()) == before


def test_a_recursion_limit_that_is_set_during_a_compilation_stays():
    before = sys.getrecursionlimit()
    try:
        with compiling():
            sys.setrecursionlimit(before + 7)
        assert sys.getrecursionlimit() == before + 7
    finally:
        sys.setrecursionlimit(before)


def test_another_thread_may_change_the_arguments_during_a_call(tmp_path):
    script = write_script(
        tmp_path,
        """
        import sys, threading
        import numpy as np
        import anfir

        def work(arrays, numbers):
            total = 0.0
            for i in range(200_000):
                total += np.sin(total) * 0 + arrays[i % 2][i] + weights[i]
            return total + 0 * sum(numbers)

        def meddle():
            global weights
            while True:
                weights = np.ones(200_000)
                arrays[:] = [np.ones(200_000), np.ones(200_000)]
                numbers[:] = [1.0] * (301 - len(numbers))

        weights, numbers = np.ones(200_000), [1.0] * 100
        arrays = [np.ones(200_000), np.ones(200_000)]
        compiled = anfir.compile(work)
        compiled(arrays, numbers)
        sys.setswitchinterval(1e-5)
        threading.Thread(target=meddle, daemon=True).start()
        print({float(compiled(arrays, numbers)) for _ in range(100)})
        """,
    )
    assert run_python(script, MALLOC_PERTURB_="255") == "{400000.0}\n"


def test_a_call_keeps_the_arrays_that_it_began_with():
    """The other thread waits for the call's first write, and the call waits for its answer."""
    arrays, flags = [np.ones(100)], np.zeros(100)

    def work(arrays, flags):
        flags[0] = 1
        while flags[1:].sum() == 0:
            flags[0] += 1
        return arrays[0].sum()

    def meddle():
        while flags[0] == 0:
            time.sleep(0.001)
        arrays[0] = np.zeros(100)
        flags[1] = 1

    with ThreadPoolExecutor(1) as pool:
        pool.submit(meddle)
        assert anfir.compile(work)(arrays, flags) == 100


def test_pickled_functions_run_in_forked_and_spawned_processes(tmp_path):
    script = write_script(
        tmp_path,
        """
        import multiprocessing
        import numpy as np
        import anfir

        @anfir.compile
        def total(x):
            return np.sum(x * x)

        if __name__ == "__main__":
            x = np.ones(500_000)
            total(x)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(total, [x]), pool.apply(anfir.grad(total), [x]).sum())
        """,
    )
    assert run_python(script, ANFIR_NUM_THREADS="3") == "500000.0 1000000.0\n" * 2


@pytest.mark.skipif(sys.platform != "linux", reason="it needs affinity and /proc")
@pytest.mark.parametrize(("given", "workers"), [("", 0), ("5", 4)])
def test_thread_count_follows_affinity_and_the_variable_as_first_read(given, workers, tmp_path):
    script = write_script(
        tmp_path,
        """
        import os
        import numpy as np
        import anfir

        def centred(a):
            e = np.exp(a)
            return e / e.sum(axis=1, keepdims=True)

        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = len(os.listdir("/proc/self/task"))
        anfir.compile(lambda x: np.exp(x).sum())(np.ones(2_000_000))
        os.environ["ANFIR_NUM_THREADS"] = "1"  # the pool's workers still need their scratch
        a = np.random.default_rng(0).normal(size=(16, 30_000))
        np.testing.assert_allclose(anfir.compile(centred)(a), centred(a))
        print(len(os.listdir("/proc/self/task")) - before)
        """,
    )
    assert int(run_python(script, ANFIR_NUM_THREADS=given, ANFIR_GUARD_PAGES="1")) == workers
