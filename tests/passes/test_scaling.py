"""Work and compilations are counted here, never timed."""

import gc
import sys

import numpy as np
import pytest
from checks import calls_of, gradient_agrees, last_stage, normal
from numpy.testing import assert_allclose

import anfir
from anfir import ir, ops
from anfir.ir.types import Ref, Tensor


def smooth(x, alpha):
    out = np.empty_like(x)
    out[0] = x[0]
    for i in range(1, len(x)):
        out[i] = alpha * x[i] + (1 - alpha) * out[i - 1]
    return np.sum(out * out)


def overwrite(x, alpha):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = np.sin(y[i] * y[i - 1]) if y[i] > 0 else alpha * y[i] * y[i - 1]
    return np.sum(y * y)


@pytest.fixture(autouse=True)
def no_collections():
    """A collection runs other people's callbacks, which would be counted as events."""
    gc.disable()
    yield
    gc.enable()


def events(fn, *args):
    """What Python reports during one call, as `(event, name of the code)`."""
    seen = []

    def trace(frame, event, _):
        seen.append((event, frame.f_code.co_name))
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        fn(*args)
    finally:
        sys.settrace(outer)
    return seen


@pytest.mark.parametrize("fn", [smooth, overwrite])
class TestGradientOfAFillLoop:
    def test_is_right(self, fn, backend):
        gradient_agrees(fn, normal(300), 0.3, backend=backend, wrt=(0, 1))

    def test_executes_a_fixed_number_of_lines_per_element(self, fn):
        gradient = anfir.compile(anfir.grad(fn, (0, 1)), backend="numpy")
        gradient(np.ones(100), 0.3)
        a, b, c = (len(events(gradient, np.ones(n), 0.3)) for n in (100, 200, 400))
        assert c - b == 2 * (b - a) > 0

    def test_has_no_whole_array_operation_in_a_loop(self, fn):
        loops = calls_of(ops.loop, last_stage(anfir.grad(fn, (0, 1)), normal(100), 0.3))
        assert len(loops) == 2
        for node in (node for loop in loops for node in ir.statements(loop.subgraphs[0])):
            assert not isinstance(node.type, Tensor | Ref), node
            if any(isinstance(operand.type, Tensor | Ref) for operand in node.operands):
                assert node.prim in (ops.get, ops.set_, ops.accumulate, ops.dim), node

    def test_enters_no_python_frame_natively(self, fn):
        gradient, x = anfir.value_and_grad(fn, (0, 1)), normal(1000)
        assert events(gradient, x, 0.3) != []  # the compiler
        assert events(gradient, x, 0.3) == []


@pytest.mark.parametrize("lengths", [range(1, 41), range(40, 0, -1)], ids=["rising", "falling"])
def test_forty_lengths_compile_at_most_twice(lengths, jit):
    value, both = jit(smooth), jit(anfir.value_and_grad(smooth))
    for n in lengths:
        x = normal(n)
        assert_allclose([value(x, 0.3), both(x, 0.3)[0]], smooth(x, 0.3))
    assert 1 <= value.compilations <= 2
    assert 1 <= both.compilations <= 2


def test_a_trip_count_is_not_compiled_in(jit):
    @jit
    def triangle(n):
        total = 0
        for i in range(n + 1):
            total += i
        return total

    assert [triangle(n) for n in range(40)] == [n * (n + 1) // 2 for n in range(40)]
    assert triangle.compilations == 1
