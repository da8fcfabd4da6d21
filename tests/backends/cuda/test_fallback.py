"""Kernels and Python see each other's writes to the arrays that they share."""

import functools
import queue

import numpy as np
import pytest
from checks import normal
from conformance.compare import assert_same
from device_arrays import DeviceArray

import anfir

pytestmark = pytest.mark.usefixtures("fallback")


def through_python(x):
    box = queue.SimpleQueue()
    box.put(x)
    return box.get()


def an_input_comes_back(x):
    y = through_python(x)
    x += 1
    before = y.sum()
    y *= 3
    y[5] = 7.0
    return before, x.sum(), x[5], y @ x


def a_new_array_comes_back(x):
    made = np.exp(x)
    y = through_python(made[::-1])
    made += 1
    y[:10] *= 3
    return made.sum(), y + made


def python_writes_what_it_kept(x):
    made, box = x * 2, queue.SimpleQueue()
    box.put(functools.partial(np.add, made, x, out=made))
    add, total = box.get(), 0.0
    for _ in range(6):
        made *= 0.5
        x += 1
        add()
        total += made.sum()
    return total, made


def python_writes_an_input(x):
    for _ in range(3):
        x *= 2
        np.add(x, 1, out=x, where=x > 0)
    return x.sum()


@pytest.mark.parametrize(
    "fn",
    [
        an_input_comes_back,
        a_new_array_comes_back,
        python_writes_what_it_kept,
        python_writes_an_input,
    ],
)
def test_shared_arrays(fn, traffic):
    compiled = anfir.compile(fn, backend="cuda")
    for _ in range(2):
        ours, theirs = normal(300), normal(300)
        assert_same((compiled(ours), ours), (fn(theirs), theirs))
    assert traffic["sweeps"]


def test_a_call_that_only_reads_a_device_array_is_replayed():
    def f(x):
        return (x * through_python(2.0)).sum()

    assert anfir.compile(f, backend="cuda")(DeviceArray.of(np.ones(300))) == 600.0


def written_here(x):
    x += 1
    return x.sum() * through_python(2.0)


def written_by_python(x):
    np.add(x, 1, out=x, where=x > 0)
    return x.sum() * through_python(2.0)


@pytest.mark.parametrize("fn", [written_here, written_by_python])
def test_a_write_to_a_device_array_is_never_repeated(fn):
    compiled, refusals = anfir.compile(fn, backend="cuda"), 0
    for _ in range(5):
        x, result = DeviceArray.of(np.ones(300)), None
        try:
            result = compiled(x)
        except anfir.CompileError as error:
            refusals += "a device array may have been written" in str(error)
        assert x.get()[0] == 2.0
    assert refusals and result == 1200.0


def test_a_device_array_cannot_come_back_from_python():
    with pytest.raises(anfir.CompileError, match="device array"):
        anfir.compile(lambda x: through_python(x) + x, backend="cuda")(DeviceArray.of(normal(300)))
