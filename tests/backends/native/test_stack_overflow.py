"""A recursion or frame that outgrows the stack raises, and the process lives on."""

import platform
import subprocess
import sys

import numpy as np
import pytest
from checks import run_python, write_script
from exact import agrees

import anfir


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
        from tests.backends.native.test_stack_overflow import RUNAWAY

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


def test_deep_recursion_in_a_thread_with_a_small_stack_does_not_crash(tmp_path):
    script = tmp_path / "deep.py"
    script.write_text(
        "import sys, threading, anfir\n"
        "def depth(n): return 0 if n == 0 else 1 + depth(n - 1)\n"
        "compiled = anfir.compile(depth)\n"
        "compiled(1)\n"
        "def work():\n"
        "    try: print(compiled(100_000))\n"
        "    except RecursionError: print('too deep')\n"
        "sys.setrecursionlimit(10**6)\n"
        "threading.stack_size(512 << 10)\n"
        "thread = threading.Thread(target=work)\n"
        "thread.start(); thread.join()\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0
    assert done.stdout.strip() in ("100000", "too deep")


def test_recursion_may_go_as_deep_as_the_recursion_limit():
    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**6)
    try:
        agrees(depth, "native", 100_000)
    finally:
        sys.setrecursionlimit(limit)
