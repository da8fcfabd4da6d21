"""Whatever a program does, the process lives on and the function stays usable."""

import platform
import signal
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from checks import run_python, write_script

import anfir
from anfir.backends.native.entry import host
from anfir.backends.native.runtime.ndarrays import Descriptor, NDArray


def endless(x):
    return x if x < 0 else np.sin(x) + endless(x + 1)


RUNAWAY = {
    "value": (endless, 1.0),
    "gradient": (anfir.grad(endless), 1.0),
    "vmap": (anfir.vmap(endless), np.ones(9)),
    "shard": (anfir.shard(lambda x: x * endless(x[0]), parts=3), np.ones(9)),
}


@pytest.mark.parametrize("name", RUNAWAY)
def test_runaway_recursion(name):
    fn, x = RUNAWAY[name]
    compiled = anfir.compile(fn)
    with pytest.raises(RecursionError):
        compiled(x)
    assert np.all(np.abs(compiled(-x)) == 1)


def test_runaway_recursion_on_small_stacks_with_no_limit(tmp_path):
    script = write_script(
        tmp_path,
        """
        import sys, threading
        import anfir
        from tests.backends.native.test_survival import RUNAWAY

        def work():
            for fn, x in RUNAWAY.values():
                try:
                    anfir.compile(fn)(x)
                except RecursionError:
                    print("too deep")

        sys.setrecursionlimit(10**8)
        threading.stack_size(192 << 10)
        threading.Thread(target=work).start()
        """,
    )
    assert run_python(script, ANFIR_NUM_THREADS="4") == "too deep\n" * len(RUNAWAY)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="frames are measured only there")
def test_a_frame_that_is_larger_than_the_stack(tmp_path):
    """Each reversal of a tiny array has a slot of its own, so a frame takes over 200 KiB."""
    steps = "\n        ".join(["    a = a[::-1] * 0.5 + 0.5"] * 400)
    script = write_script(
        tmp_path,
        f"""
        import sys, threading
        import numpy as np
        import anfir

        def flat(a, n):
        {steps}
            return a

        def deep(a, n):
        {steps}
            return deep(a, n - 1) * 1 if n else a

        def mapped(a, n):
            return anfir.vmap(lambda k: deep(a, k))(np.full(8, n))

        def attempt(f, n):
            try:
                print(f(np.ones((8, 8)), n).mean())
            except RecursionError:
                print("too deep")

        sys.setrecursionlimit(10**8)
        threading.stack_size(192 << 10)
        for f in map(anfir.compile, (flat, deep, mapped)):
            attempt(f, 2)
            attempt(f, -1)
            (small := threading.Thread(target=attempt, args=(f, 0))).start()
            small.join()
        """,
    )
    flat, deep = ["1.0", "1.0", "too deep"], ["1.0", "too deep", "too deep"]
    assert run_python(script, ANFIR_NUM_THREADS="4").splitlines() == flat + deep + deep


def square(n):
    return np.ones((n, n))


def outer_sum(n):
    x = np.broadcast_to(1.0, (n,))
    return x[:, None] + x


@pytest.mark.parametrize("fn", [square, outer_sum])
def test_impossible_allocation(fn):
    compiled = anfir.compile(fn)
    with pytest.raises(MemoryError, match=f"unable to allocate {2**53:,} bytes"):
        compiled(2**25)
    with pytest.raises(ValueError, match="too big"):
        compiled(2**32)  # the size in bytes wraps to zero
    np.testing.assert_array_equal(compiled(3), fn(3))


def test_impossible_list(jit):
    repeated = jit(lambda n: [1.0, 2.0] * n)
    assert repeated(2) == [1.0, 2.0] * 2
    with pytest.raises(MemoryError):
        repeated(2**62)


def scalar_loop(n):
    total = 0.0
    for i in range(n):
        total += np.sin(total + i)
    return total


def nested_loops(n):
    total = 0.0
    for _ in range(n):
        for j in range(min(n, 60_000)):
            total += np.sin(total + j)
    return total


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def recursion(n):
    return fibonacci(min(n, 90))


def copies(n):
    a, total = np.ones(min(n, 4_000_000)), 0.0
    for i in range(n):
        b = a.copy()
        b[i % 2] = 2.0
        total += b[i % 3]
    return total


def matrix_product(n):
    a = np.broadcast_to(np.ones((300, 1)), (300, n)).T
    b = np.broadcast_to(np.ones(300), (n, 300))
    return a.T @ b


def fused_sums(n):
    x = np.linspace(0, 1, min(n, 2_000_000))
    near = np.exp(-((x[:, None] - x) ** 2))
    return near.sum()


def trips_of_fused_sums(n):
    return anfir.vmap(lambda x: fused_sums(n) if x > 0 else 0.0)(np.ones(4))


def trips(n):
    return anfir.vmap(lambda x: scalar_loop(n if x > 0 else 1))(np.ones(100))


def parts(n):
    return anfir.shard(lambda x: x * scalar_loop(n), parts=3)(np.ones(9))


@anfir.custom_vjp
def slow_backward(x, n):
    return x


slow_backward.defvjp(lambda x, n: (x, n), lambda n, g: (g * scalar_loop(n), None))


def backward_loop(n):
    def loss(x):
        for _ in range(n % 7):
            x = slow_backward(x, n)
        return x

    return anfir.grad(loss)(1.0)


LONG = [scalar_loop, nested_loops, recursion, copies, matrix_product, trips, parts, backward_loop]
LONG += [fused_sums, trips_of_fused_sums]


@pytest.mark.parametrize("fn", LONG)
def test_ctrl_c_stops_native_work_and_other_threads_run_meanwhile(fn):
    """The signal comes from a Python thread, so it is never sent unless the GIL is released."""
    compiled = anfir.compile(fn)
    before = compiled(3)
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    start = time.thread_time()  # which a busy machine does not lengthen
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            compiled(10**10)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, old)
    assert time.thread_time() - start < 1
    np.testing.assert_array_equal(compiled(3), before)
    assert compiled.compilations == 1


class Fault(Exception):
    pass


def picky(x):
    if x > 70:
        raise Fault("too large", x)
    return x


@pytest.mark.parametrize(
    "fn", [anfir.vmap(picky), anfir.shard(lambda x: x * picky(x[0]), parts=100)]
)
def test_the_first_exception_of_a_parallel_loop_arrives_whole(fn):
    with pytest.raises(Fault) as caught:
        fn(np.arange(100.0))
    assert caught.value.args == ("too large", 71.0)
    assert traceback.extract_tb(caught.tb)[-1].name == "picky"


def test_the_exception_of_a_callback_arrives_whole():
    fault = Fault("from Python")

    def outside(x):
        if x > 70:
            raise fault from KeyError("cause")
        return x

    mapped = anfir.vmap(lambda x: anfir.callback(outside, x, like=x))
    with pytest.raises(Fault) as caught:
        mapped(np.arange(100.0))
    assert caught.value is fault and isinstance(fault.__cause__, KeyError)
    assert [x.name for x in traceback.extract_tb(caught.tb)[-2:]] == ["<lambda>", "outside"]


@pytest.mark.parametrize(
    ("owner", "name", "value", "need"),
    [
        (sys, "platform", "win32", "Linux or macOS"),
        (sys, "maxsize", 2**31 - 1, "64-bit"),
        (sys, "byteorder", "big", "little-endian"),
        (sys, "abiflags", "t", "free-threaded"),
        (host, "TUPLE_ITEMS", host.TUPLE_ITEMS - 1, "CPython's objects"),
        (host, "_NUMPY_ABI", 0x03000000, "NumPy 2"),
        (NDArray, "HANDLER", 10, "NumPy's objects"),
        (Descriptor, "BYTE_ORDER", 25, "NumPy's objects"),
    ],
)
def test_an_unknown_host_is_refused(owner, name, value, need, monkeypatch):
    host.require_known_host.cache_clear()
    monkeypatch.setattr(owner, name, value)
    gradient = anfir.grad(lambda x: x * x)
    with pytest.raises(anfir.CompileError, match=f"native code needs .*{need}"):
        gradient(3.0)
    assert anfir.compile(gradient, backend="numpy")(3.0) == 6.0


def stretched_sum(x, n):
    return np.broadcast_to(x[0], (n, n)).sum()


def outer_sum(x, n):
    return (np.broadcast_to(x[0], (n, 1)) + np.broadcast_to(x[1], n)).sum()


@pytest.mark.parametrize("total", [stretched_sum, outer_sum])
def test_too_many_elements_that_are_never_stored(total, jit):
    compiled = jit(total)
    assert compiled(np.ones(2), 3) == total(np.ones(2), 3)
    for function in compiled, total:
        with pytest.raises(ValueError):
            function(np.ones(2), 2**32)
