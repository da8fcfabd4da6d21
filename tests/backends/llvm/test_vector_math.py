"""The native functions of vectors, in units in the last place of the exact result."""

import ctypes
import decimal
import functools
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anfir
from anfir.backends.llvm.code import Code, Module
from anfir.backends.llvm.elements import Elements
from anfir.backends.llvm.forms import I64, PTR, form_of
from anfir.backends.llvm.jit import Library, compile_object
from anfir.backends.llvm.vector_math import INLINED
from anfir.backends.native import runtime

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

BOUNDS = {
    "exp": 1.5, "exp2": 1.5, "expm1": 1.5, "sinh": 2.5, "cosh": 2, "tanh": 3,
    "log": 1.5, "log2": 2, "log10": 2.5, "log1p": 1.5, "pow": 1.5, "hypot": 0.85,
    "sin": 2, "cos": 2, "tan": 4, "atan": 2, "atan2": 2, "erf": 2, "erfc": 4,
    "asin": 2, "acos": 1.5, "asinh": 2, "acosh": 2.5, "atanh": 2, "cbrt": 0.6,
}  # fmt: skip
UFUNCS = {name: getattr(np, f"arc{name[1:]}") for name in INLINED if name.startswith("a")}
UFUNCS["pow"] = np.power
SAMPLES = 20_000


class UnfusedCode(Code):
    """Computes as a CPU without fused multiply-add does."""

    def call(self, result, callee, *arguments):
        if callee.startswith("llvm.fmuladd"):
            return arguments[0] * arguments[1] + arguments[2]
        return super().call(result, callee, *arguments)


@functools.cache
def built(name, dtypes, lanes, writer, is_hot):
    module = Module("vector_math")
    code = writer(module, "apply", None, [I64, PTR, *[PTR] * len(dtypes)], False)
    module.functions.append(code)
    count, out, *arrays = code.parameters
    with code.count(0, count, lanes) as i:
        operands = [
            (array + i * dtype.itemsize).load(form_of(dtype).times(lanes))
            for array, dtype in zip(arrays, dtypes, strict=True)
        ]
        (out + i * dtypes[0].itemsize).store(Elements(code).math(name, *operands))
    return Library([compile_object(module, is_hot)], ["apply"], runtime.address)


def native(name, *operands, lanes=8, writer=Code, is_hot=True):
    """With one lane, this is the C library."""
    library = built(name, tuple(x.dtype for x in operands), lanes, writer, is_hot)
    size = len(operands[0])
    padded = [np.pad(x, (0, -size % lanes)) for x in operands]
    arrays = [np.empty_like(padded[0]), *padded]
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(arrays))
    signature(library.addresses["apply"])(size, *(array.ctypes.data for array in arrays))
    return arrays[0][:size]


def exact_erf_and_erfc(x):
    root_of_pi = decimal.Decimal("3.14159265358979323846264338327950288419716939937511").sqrt()
    bell = (-x * x).exp() / root_of_pi
    if abs(x) < 4:
        term = total = 2 * x
        for k in range(3, 200, 2):
            term *= 2 * x * x / k
            total += term
        return bell * total, 1 - bell * total
    fraction = abs(x)
    for k in range(60, 0, -1):
        fraction = abs(x) + k / (2 * fraction)
    tail = bell / fraction
    return (1 - tail, tail) if x > 0 else (tail - 1, 2 - tail)


def exact(name, operands):
    if name not in ("erf", "erfc"):
        ufunc = UFUNCS.get(name) or getattr(np, name)
        return ufunc(*(x.astype(np.longdouble) for x in operands))
    with decimal.localcontext(prec=40):
        pairs = [exact_erf_and_erfc(decimal.Decimal(x)) for x in operands[0].tolist()]
    return np.array([np.longdouble(str(pair[name == "erfc"])) for pair in pairs])


def errors_in_ulp(got, want):
    rounded = want.astype(got.dtype)
    is_finite = np.isfinite(rounded)
    assert_array_equal(got[~is_finite], rounded[~is_finite])
    below = np.nextafter(abs(rounded), 0)
    ulp = np.spacing(np.where(abs(rounded) > abs(want), below, abs(rounded)))
    return (abs(got - want) / ulp)[is_finite]


def arguments(name, dtype, count):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    least, most = math.log(info.smallest_subnormal), math.log(info.max)

    def uniform(low, high):
        return random.uniform(low, high, count)

    def sizes(low=least, high=most):
        return np.exp(uniform(low, high))

    def signed(x):
        return x * random.choice([-1, 1], count)

    if name == "pow":
        bases = [sizes(), uniform(0.5, 2), uniform(1.39, 1.43), 1 + signed(sizes(-36, -1))]
        bases = [x.astype(dtype) for x in bases]
        parts = [(x, uniform(least - 2, most + 2) / np.log(x)) for x in bases]
        parts += [(uniform(0, 10), uniform(-5, 5)), (uniform(-9, 9), np.rint(uniform(-40, 40)))]
    elif name in ("atan2", "hypot"):
        parts = [(uniform(-1, 1), uniform(-1, 1)), (signed(sizes()), signed(sizes()))]
        parts += [(signed(sizes(*ends)), signed(sizes(*ends))) for ends in
                  [(most - 2, most), (least, least + 40)]]  # fmt: skip
    else:
        spans = [uniform(-1, 1), uniform(-4, 4), uniform(-30, 30), signed(sizes(-40, 0))]
        if not name.startswith("erf"):
            spans += [signed(sizes()), uniform(least - 2, most + 2)]
        if name in ("exp", "expm1", "sinh", "cosh"):
            spans += [uniform(most - 1, most + 1), uniform(least - 2, least + 40)]
        if name == "exp2":
            spans += [uniform(least - 2, most + 2) / math.log(2)]
        if name.startswith("log"):
            spans += [uniform(0.5, 2), 1 + signed(sizes(-36, 0)), sizes(-36, 0) - 1]
        if name.startswith("a"):
            spans += [signed(1 + signed(sizes(-36, 0)))]
        if name in ("sin", "cos", "tan"):
            spans += [signed(sizes(0, 17)), np.rint(sizes(0, 16)) * (np.pi / 2)]
        parts = [(x,) for x in spans]
    return [np.concatenate(column).astype(dtype) for column in zip(*parts, strict=True)]


@pytest.mark.parametrize("name", INLINED)
def test_accuracy_with_and_without_fused_multiply_add(name, dtype):
    if np.finfo(np.longdouble).nmant < np.finfo(dtype).nmant + 10:
        pytest.skip("the exact results need a wider float")
    operands = arguments(name, dtype, SAMPLES // 20 if name.startswith("erf") else SAMPLES)
    want = exact(name, operands)
    for writer in (Code, UnfusedCode):
        assert errors_in_ulp(native(name, *operands, writer=writer), want).max() < BOUNDS[name]


def edges(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-30, 0.5, 1 - info.epsneg, 1, 1 + info.eps]
    sizes += [2, 2.5, 3, 40, 89, 104, 710, 746, 2**22, 2**23 + 1, 2**52 + 1, 1e30, info.max]
    values = [np.nan, np.inf, -np.inf, *sizes, *(-float(size) for size in sizes)]
    rows = itertools.product(values, repeat=2 if name in ("pow", "atan2", "hypot") else 1)
    return list(np.array(list(rows), dtype).T)


def assert_like_c(name, got, operands):
    want = native(name, *operands, lanes=1, is_hot=False)
    info = np.finfo(want.dtype)
    assert_allclose(got, want, rtol=4 * info.eps, atol=info.smallest_subnormal)
    is_special = ~np.isfinite(want) | (want == 0)
    assert_array_equal(got[is_special], want[is_special], strict=True)
    assert_array_equal(np.signbit(got[~np.isnan(want)]), np.signbit(want[~np.isnan(want)]))


@pytest.mark.parametrize("name", [*INLINED, "logb", "lgamma"])
def test_edge_values_give_what_c_does_in_any_lane(name, dtype):
    operands = edges(name, dtype)
    got = native(name, *operands)
    assert_like_c(name, got, operands)
    for lanes, is_hot in [(3, True), (9, False)]:
        assert_like_c(name, native(name, *operands, lanes=lanes, is_hot=is_hot), operands)
    for shift in range(1, 8):
        moved = native(name, *(np.roll(x, shift) for x in operands))
        assert_array_equal(moved, np.roll(got, shift))


def test_a_lane_that_needs_the_library_leaves_the_others_alone(dtype):
    x = np.linspace(-9, 9, 4000, dtype=dtype)
    mixed = np.where(np.arange(4000) % 2, x, 1e30)
    assert_array_equal(native("sin", mixed)[1::2], native("sin", x)[1::2])


@pytest.mark.parametrize("writer", [Code, UnfusedCode])
def test_exact_results_are_exact(writer, dtype):
    info, run = np.finfo(dtype), functools.partial(native, writer=writer)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_array_equal(run("exp2", n.astype(dtype)), np.ldexp(dtype(1), n))
    assert_array_equal(run("log2", np.ldexp(dtype(1), n)), n)
    tens = range(-30, 31)
    assert_array_equal(run("log10", np.array([float(f"1e{k}") for k in tens], dtype)), tens)
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(54)]
    cases += [(x * x, 0.5, x) for x in range(4000)]
    x, y, want = np.array([case for case in cases if abs(case[2]) < 2**info.nmant], dtype).T
    assert_array_equal(run("pow", x, y), want)
    roots = np.arange(-250, 250, dtype=dtype)
    assert_array_equal(run("cbrt", roots * roots * roots), roots)
    for name in ("exp", "cos", "cosh", "erfc"):
        assert run(name, np.zeros(1, dtype)) == 1


def test_exponents_are_read_and_changed_exactly(dtype):
    x = np.concatenate([*arguments("sin", dtype, SAMPLES // 4), *edges("sin", dtype)])
    reach = 3 * np.finfo(dtype).maxexp
    n = np.random.default_rng(1).integers(-reach, reach, len(x), np.int32)
    for powers in (n, n * 1000):
        assert_array_equal(native("ldexp", x, powers), np.ldexp(x, powers))
    assert_array_equal(native("logb", x), native("logb", x, lanes=1))


def test_ints_go_through_the_library(dtype):
    n = np.arange(-10, 10, dtype=np.int32)
    for small in (n.astype(np.int8), n):
        assert_array_equal(native("pow", small, small % 3, lanes=9), small ** (small % 3))


def test_fused_loops_with_partial_vectors(dtype):
    def mixed(x, y):
        return np.sin(x * y) + np.arctan2(x, y) * np.log1p(y) + y**x + np.cbrt(x)

    compiled = anfir.compile(mixed)
    for size in (1, 7, 67):
        x, y = np.linspace(0.1, 3, size, dtype=dtype), np.linspace(4, 0.5, size, dtype=dtype)
        assert_allclose(compiled(x, y), mixed(x, y), rtol=8 * np.finfo(dtype).eps, strict=True)


def test_rounding_never_leaves_the_range_of_a_function(dtype):
    x = np.geomspace(1e-17, 50, 200_000).astype(dtype)
    assert native("cosh", x).min() >= 1
    for name in ("sin", "cos", "tanh", "erf"):
        assert abs(native(name, x)).max() <= 1


@pytest.mark.parametrize("exponent", range(7))
def test_small_whole_power_rounds_once(exponent, dtype):
    if np.finfo(np.longdouble).nmant < np.finfo(dtype).nmant + 10:
        pytest.skip("the exact results need a wider float")
    (x,) = arguments("sin", dtype, SAMPLES // 20)
    got = anfir.compile(lambda x, n: x**n)(x, float(exponent))
    assert errors_in_ulp(got, x.astype(np.longdouble) ** exponent).max() < 0.75
