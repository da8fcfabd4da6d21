"""Vectors of every length that a tiny array can have, in machine code."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from anfir.backends.llvm.code import Module, Val
from anfir.backends.llvm.forms import PTR, form_of
from anfir.backends.llvm.jit import Library, compile_object
from anfir.backends.llvm.vector_math.library import unless
from anfir.backends.llvm.vectors import joined, shuffled
from anfir.backends.native import runtime
from anfir.ir.types import MAX_TINY

UNTOUCHED = 99


def assert_computes(machine, plain, dtype, lengths, is_hot=True, known=runtime.address):
    """`machine` takes a vector, and `plain` the same numbers in an array."""
    module = Module("vectors")
    for n in lengths:
        code = module.function(f"length{n}", None, [PTR, PTR])
        source, target = code.parameters
        target.store(machine(source.load(form_of(np.dtype(dtype)).times(n))))
    library = Library([compile_object(module, is_hot)], [f"length{n}" for n in lengths], known)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
    for n in lengths:
        given, got = np.arange(1, n + 1).astype(dtype), np.full(4 * MAX_TINY, UNTOUCHED, dtype)
        want, result = got.copy(), plain(given)
        want[: len(result)] = result
        signature(library.addresses[f"length{n}"])(given.ctypes.data, got.ctypes.data)
        assert_array_equal(got, want, err_msg=f"{n} lanes")


@pytest.mark.parametrize("is_hot", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_a_store_writes_its_lanes_and_no_more(dtype, is_hot):
    assert_computes(lambda x: x + x, lambda x: x + x, dtype, range(1, MAX_TINY + 1), is_hot)


@pytest.mark.parametrize("dtype, step", [(np.float64, 2), (np.float32, 4)])
def test_neighbouring_slices_from_the_middle(dtype, step):
    def machine(x):
        middle, doubled = x.form.lanes // 2, x + x
        return joined([shuffled(doubled, range(k, k + step)) for k in (middle, middle + step)])

    def plain(x):
        return 2 * x[len(x) // 2 :][: 2 * step]

    assert_computes(machine, plain, dtype, range(4 * step, MAX_TINY + 1))


def test_three_vectors_end_to_end():
    assert_computes(
        lambda x: joined([x, -x, x * x]),
        lambda x: np.concatenate([x, -x, x * x]),
        np.float64,
        range(1, 22),
    )


@pytest.mark.parametrize("is_hot", [True, False])
@pytest.mark.parametrize("dtype", [np.int64, np.uint8])
def test_padding_is_no_divisor(dtype, is_hot):
    assert_computes(
        lambda x: 100 / x + x.like(100) % x,
        lambda x: 100 // x + 100 % x,
        dtype,
        [3, 5, 9, 20],
        is_hot,
    )


def test_padding_never_goes_to_the_c_library():
    seen = []
    negate = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: seen.append(x) or -x)

    def machine(x):
        # Poison may happen to be harmless, so the padding is made to ask for a call.
        is_large = (x > 2).padded_with(False)
        return unless(Val(x.code, (x > 2).form, is_large.text), x, "negate", x)

    known = {"negate": ctypes.cast(negate, ctypes.c_void_p).value}.get
    assert_computes(machine, lambda x: np.where(x > 2, x, -x), np.float64, [3, 5], known=known)
    assert seen == [1, 2, 1, 2]
