"""Dtypes, edge values, errors and unusual array layouts."""

import math

import numpy as np

from conformance.spec import case, scenario

NAN, INF = math.nan, math.inf

# Python numbers


@case(lambda r: (-7, 2), lambda r: (7, -2), lambda r: (-7.5, 2.0), lambda r: (1.0, 0.1))
def floor_division_and_modulo_follow_the_divisor(a, b):
    array = np.array([a, -a])
    return a // b, a % b, divmod(a, b), math.fmod(a, b), array // b, array % b, np.fmod(array, b)


@case(
    lambda r: (1.0, 0.0),
    lambda r: (1, 0),
    lambda r: (np.float64(1.0), 0.0),
    lambda r: (np.array([3, 0, -3]), 0),
    raises=True,
)
def python_numbers_raise_on_zero_and_numpy_does_not(a, b):
    return a / b, a // b, a % b


@scenario()
def python_ints_never_wrap(jit):
    def exact(fn, *args):
        try:
            return jit(fn)(*args)
        except OverflowError:
            return fn(*args)

    big, low = 2**62, -(2**63)
    grown = exact(lambda a: a + a, big), exact(lambda a: a * a % 1009, big + 1)
    edges = exact(lambda a: -a, low), exact(lambda a: a // -1, low), exact(lambda a: abs(a), low)
    return grown, edges, exact(lambda n: 3**n, 50), exact(lambda n: 1 << n, 64)


@scenario()
def a_product_in_a_loop_never_wraps(jit):
    @jit
    def falling(n, k):
        product = 1
        for i in range(k):
            product *= n - i
        return product

    try:
        return falling(30, 5), falling(30, 25)
    except OverflowError:
        return falling(30, 5), math.perm(30, 25)


@case(lambda r: (12345,), strict_refusal="does not fit in 64 bits")
def constants_beyond_64_bits(n):
    modulus = 2**89 - 1
    return (n * 10**30) % modulus % 1000


@case(lambda r: (2**53 + 1, 2.0**53), lambda r: (3, 3.0), lambda r: (2**63 - 1, 2.0**63))
def ints_and_floats_compare_exactly(n, x):
    return n == x, n > x, n < x, float(n) == x, n - 1


@case(lambda r: (2, 10), lambda r: (-2.0, 3), lambda r: (0, 0), lambda r: (0.0, -1), raises=True)
def powers_of_python_numbers(base, exponent):
    return base**exponent, -(base**2), (base + 4) ** -2, pow(7, 3, 5)


@case(lambda r: (2, 3), lambda r: (2, -3))
def a_negative_exponent_makes_an_int_power_a_float(base, exponent):
    return base**exponent


@case(
    lambda r: (8.0, 0.5),
    lambda r: (-8.0, 0.5),
    refusal="a fractional power of a negative float is complex",
)
def a_negative_base_makes_a_float_power_complex(base, exponent):
    return base**exponent


@case(
    lambda r: (2.5,),
    lambda r: (-3.5,),
    lambda r: (2.675,),
    lambda r: (NAN,),
    lambda r: (INF,),
    raises=True,
)
def rounding_to_ints_and_digits(x):
    return round(x), int(x), math.floor(x), math.ceil(x), round(x, 2), np.round(x, 2), np.floor(x)


@case(lambda r: (2.0,), lambda r: (-1.0,), lambda r: (0.0,), lambda r: (1000.0,), raises=True)
def math_raises_where_numpy_gives_nan_or_inf(x):
    print(np.isnan(np.sqrt(x)), np.isinf(np.log(x)), np.isinf(np.exp(x)))
    return math.sqrt(x), math.log(x), math.exp(x)


@case(lambda r: (np.arange(4.0), 3), lambda r: (np.arange(4.0), 0), lambda r: (np.arange(4), 3))
def an_accumulator_starts_as_int_zero(x, n):
    total = 0
    for i in range(n):
        total += x[i]
    return total


@case(lambda r: (2**53 + 1, 0.5), lambda r: (2**53 + 1, -0.5))
def int_on_one_branch_and_float_on_the_other(n, x):
    y = n if x > 0 else x
    return y, max(x, 0), min(1, x)


# Dtypes


@case(lambda r: (r.random(3, np.float32), 0.1), lambda r: (r.random(3, np.float32), np.float64(2)))
def python_scalars_are_weak_and_numpy_scalars_are_not(x, k):
    return x * k, x[0] + k, x * math.sqrt(2), x * np.sqrt(2), x / len(x), x * np.arange(3), x + 1j


@case(lambda r: (r.random(50, np.float32),))
def a_float_accumulator_turns_float32(x):
    total = 0.0
    for v in x:
        total += 0.5 * v
    return total, float(total), x[0] == float(x[0]), np.float32(0.1) == 0.1


@case(
    lambda r: (np.array([200, 100, 3], np.uint8), 100),
    lambda r: (np.array([120, -128, 3], np.int8), 100),
    lambda r: (np.array([200, 100, 3], np.uint8), 300),
    raises=True,
)
def small_ints_wrap_but_their_sums_widen(x, k):
    return x + k, -x, np.abs(x), x * x, x[0] + x[0], x.sum(), np.cumsum(x), x.mean(), x / x, x > -1


@case(lambda r: (np.array([2**63 + 5, 7], np.uint64), np.array([2**62, -7])))
def numpy_64_bit_ints_wrap_and_mix_to_float(u, s):
    hashed = u[0] * np.uint64(6364136223846793005) + 1
    return hashed, hashed >> 33, s * 4, s[0] * 4, u + s, u > s, s << 64, s >> 70


@case(lambda r: (np.array([True, False, True]), np.array([True, True, False])))
def arithmetic_on_booleans(p, q):
    return p + q, p * q, ~p, p ^ q, p.sum(), p + 1, p * 0.5, p[0] + q[0], p @ q, p.mean()


@case(lambda r: (np.array([1.9, -1.9, 0.5]),))
def a_write_casts_to_the_dtype_of_the_array(x):
    counts, single, flags = np.zeros(3, int), np.zeros(3, np.float32), np.zeros(3, bool)
    counts[:] = x
    counts[2] += 2.7
    single += x
    flags[1] = x[2]
    return counts, single, flags, np.full(2, 3), np.zeros_like(counts) + x, x.astype(np.int32)


@scenario()
def adding_floats_in_place_to_ints_is_an_error(jit):
    @jit
    def f(x, k):
        x += k

    x = np.arange(3)
    try:
        f(x, 0.5)
    except TypeError:
        return "raised", x
    return "accepted", x


@case(lambda r: (np.full(2_000_000, 0.1, np.float32),))
def long_float32_sums_stay_accurate(x):
    return x.sum(), np.mean(x), np.sum(x * x), x.reshape(2, -1).sum(axis=1)


@case(lambda r: (r.normal(size=3) + 1j * r.normal(size=3), 1 - 2j), lambda r: (np.ones(3, "F"), 2j))
def complex_numbers(z, c):
    w = np.exp(z * c) / c
    return w, np.abs(w), w.real, w.conj() @ z, np.sqrt(z), abs(c), c.imag, c**2


@case(
    lambda r: (np.array([2048.0, 300.0], np.float16),),
    strict_refusal="the dtype float16 is not supported",
)
def half_precision_rounds_at_every_step(x):
    return x + 1 - x, x * x, np.sqrt(x.astype(np.int16).astype(np.uint8))


@scenario()
def equal_arguments_of_different_types_are_not_confused(jit):
    f = jit(lambda x: (x + x, x * 3, math.copysign(1.0, x)))
    return [f(x) for x in (1, 1.0, True, np.float32(1), np.int8(1), np.array(1.0), 0.0, -0.0)]


# Edge values


@case(lambda r: (np.array([NAN, 1.0, 3.0]),), lambda r: (np.array([3.0, NAN, -INF, NAN, INF]),))
def nan_in_reductions_and_sorting(x):
    extremes = x.max(), x.min(), x.argmax(), x.argmin(), np.nanmax(x)
    return extremes, np.sort(x), np.argsort(x, kind="stable"), np.maximum(x, 2), np.fmax(x, 2)


@case(lambda r: (NAN, 1.0), lambda r: (1.0, NAN), lambda r: (INF, INF))
def nan_in_comparisons_and_builtin_max(a, b):
    branch = 1 if a < b else 2 if a >= b else 3
    return branch, a == a, a != b, not a > b, max(a, b), min(a, b), bool(a), np.sign(a)


@case(lambda r: (0.0,), lambda r: (-0.0,))
def the_sign_of_zero_survives(z):
    zeros = np.array([z + 0.0, z - 0.0, 0.0 - z, -z, z * -1, abs(z), z * 0.0, z * -0.0])
    return np.signbit(zeros), 1 / zeros, math.atan2(z, -1.0)


@case(lambda r: (np.array([INF, NAN, 0.0, 800.0, -2.0]),), lambda r: (np.array([1e200, 1e-320]),))
def identities_of_real_numbers_do_not_hold_for_floats(x):
    return x * 0, x - x, x / x, np.log(np.exp(x)), np.sqrt(x * x), np.sqrt(x) ** 2, x / 2 > 0


@case(lambda r: (1e16, 1.0), lambda r: (0.1, 1e-20))
def rounding_errors_are_not_optimised_away(a, b):
    total = a + b
    lost = b - (total - a)
    third = a / 3
    return lost, third * third - third * third, third * 3 - a, (a + 0.2) + 0.3 == a + (0.2 + 0.3)


# Errors and empty arrays


@case(lambda r: (np.ones((2, 3)),), lambda r: (np.ones((0, 3)),), lambda r: (np.ones((2, 0)),))
def empty_arrays_have_sums_and_shapes(a):
    return a.sum(), a.prod(axis=0), a.mean(), (a > 0).all(), a.T @ a, a[5:], a[a > 9], np.cumsum(a)


@case(lambda r: (np.arange(4.0), 1.0), lambda r: (np.arange(4.0), 9.0), raises=True)
def the_minimum_of_nothing_raises(x, level):
    above = x[x > level]
    return above.min()


@case(
    lambda r: (np.ones(3), 2, 1.0),
    lambda r: (np.ones(3), 3, 1.0),
    lambda r: (np.ones(3), 2, 0.0),
    raises=True,
)
def an_unused_value_still_raises(x, i, d):
    _element = x[i]
    _ratio = 1.0 / d
    return i


@case(lambda r: (np.ones(3), 0, 0), lambda r: (np.ones(3), 2, 0), raises=True)
def an_error_in_code_that_does_not_run_is_not_raised(x, n, zero):
    total = 1.0
    for _ in range(n):
        total += 1 // zero + x[7]
    if n < 0:
        total = 1 / 0
    return total


@case(
    lambda r: (np.arange(12.0).reshape(3, 4), -3, np.array([3, -4])),
    lambda r: (np.arange(12.0).reshape(3, 4), -4, np.array([0])),
    lambda r: (np.arange(12.0).reshape(3, 4), 0, np.array([1, 4])),
    raises=True,
)
def indices_are_checked_on_each_axis_and_slices_are_clipped(a, i, columns):
    return a[i, columns], a[i:99, -99:i], a[99:i:-1], a[:, : -i - 3]


@case(
    lambda r: (np.ones(3), np.arange(3.0)),
    lambda r: (np.ones(3), np.full(1, 5.0)),
    lambda r: (np.ones(1), np.arange(3.0)),
    lambda r: (np.ones(3), np.arange(2.0)),
    raises=True,
)
def a_length_of_one_broadcasts_and_others_raise(x, y):
    print((x + y).shape)
    x += y


@case(lambda r: (np.array([2.0]),), lambda r: (np.array([2.0, 3.0]),), raises=True)
def only_one_element_has_a_truth_value(x):
    if x > 0:
        return 1
    return 0


@case(lambda r: (np.ones((2, 2, 2)), 5.0), lambda r: (np.ones((2, 2, 2)), 0.0))
def rank_changes_in_a_loop_on_the_data(a, level):
    while a.max() < level and a.ndim > 0:
        a = a.sum(axis=0)
    return a


# Layouts and kinds of array


@case(
    lambda r: (r.normal(size=(3, 4)),),
    lambda r: (np.asfortranarray(r.normal(size=(3, 4))),),
    lambda r: (r.normal(size=(6, 9))[::-2, 1::2],),
    lambda r: (np.broadcast_to(r.normal(size=4), (3, 4)),),
    wrt=(0,),
)
def every_memory_layout_gives_the_same_answer(a):
    flat = a.reshape(-1)
    return flat @ np.arange(12.0) + (a @ a.T)[0, 2] + a.max(axis=1)[1] * np.cumsum(a)[5] + a[2, 1]


@case(lambda r: (np.arange(3.0),), lambda r: (np.frombuffer(bytes(24)),), raises=True)
def a_read_only_array_can_be_read_but_not_written(x):
    print(x.sum() + (x + 1)[0])
    view = x[1:]
    view[0] = 5.0


@case(lambda r: (np.array(2.0),), lambda r: (np.float64(2.0),))
def a_zero_dimensional_array_is_mutable_and_a_scalar_is_not(x):
    before = x
    x += 1
    return before, x * 2, x[()], x[...], x.shape, np.where(x > 0, x, 0), float(x)


@case(
    lambda r: (np.arange(4.0).astype(">f8"),),
    lambda r: (np.arange(4, dtype=">i2"),),
    strict_refusal="the dtype >f8 is not supported",
)
def big_endian_input(x):
    x[0] = x[3] + 1
    return x * 2, x.sum()


@case(
    lambda r: (np.ma.array([1.0, 50.0, 3.0], mask=[False, True, False]),),
    strict_refusal="`x` is a MaskedArray",
)
def a_mask_is_honoured(x):
    y = x * 2
    return y.sum(), np.mean(y)


@case(lambda r: (np.arange(4.0).reshape(2, 2).view(np.matrix),), strict_refusal="`m` is a matrix")
def a_matrix_multiplies_as_a_matrix(m):
    square = m * m
    return square, m[0].shape
