"""Kernels large enough for the thread pool, and callers on several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import normal, run_python, same_as_cpython, write_script

import anfir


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
