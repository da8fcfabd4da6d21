"""Gradients that are known to be hard: singular points, ties, loops and overwritten values."""

import math

import numpy as np

from conformance.spec import case

# The function is smooth at the point, but the textbook rule gives 0 * inf or 0 / 0


@case(lambda r: (np.array([4.0, 0.0, -1.0, 2.5]),), wrt=(0,))
def where_ignores_nan_on_the_side_not_chosen(x):
    y = np.where(x > 1, np.sqrt(x) + np.log(x), x * 3)
    return np.sum(y * y)


@case(lambda r: (np.array([2.0, math.nan, 3.0]), 0.7), wrt=(1,))
def missing_data_that_is_dropped_does_not_poison(data, w):
    errors = (w * data - 1) ** 2
    return errors[~np.isnan(data)].sum() + np.nansum(errors)


@case(lambda r: (np.array([-800.0, 0.3, 800.0]),), wrt=(0,))
def saturated_sigmoid_and_tanh(x):
    sigmoid = 1 / (1 + np.exp(-x))
    return np.sum(sigmoid + np.tanh(x))


@case(lambda r: (0.0,), lambda r: (-2.0,), wrt=(0,))
def a_branch_not_taken_and_an_unused_value_add_nothing(x):
    _unused = np.sqrt(x)
    if x > 1:
        return math.log(x)
    return 3 * x + x * x


@case(lambda r: (0.0, r.normal(size=4)), lambda r: (-1.5, r.normal(size=4)), wrt=(0, 1))
def integer_powers_of_zero_and_negative_numbers(x, c):
    total = np.sum(c * x ** np.arange(4))
    for k in range(4):
        total += c[k] * x**k
    return total


@case(lambda r: (np.array([0.0, 2.0]), 2.5), wrt=(1,))
def exponent_of_a_zero_base(x, p):
    powers = x**p
    return powers.sum()


@case(lambda r: (np.zeros(3),), lambda r: (r.normal(size=3),), wrt=(0,))
def squared_norm_at_the_origin(x):
    length = np.linalg.norm(x)
    return length**2 + x[0]


@case(
    lambda r: (np.array([[2.0, 0.0, 3.0], [0.0, 5.0, 0.0], [1.5, 2.0, -1.0]]),),
    wrt=(0,),
)
def products_with_one_zero_and_two(a):
    return (
        np.prod(a, axis=1) @ np.array([1.0, 2.0, 3.0]) + np.cumprod(a, axis=1).sum() + a[0].prod()
    )


@case(lambda r: (np.array([[1.0, 2.0], [3.0, 6.0]]),), lambda r: (r.normal(size=(3, 3)),), wrt=(0,))
def determinant_of_a_singular_matrix(a):
    return 1 + 2 * np.linalg.det(a)


@case(
    lambda r: (np.array([1000.0, -math.inf, -1000.0]), np.array([1000.0, 0.0, 0.0])),
    wrt=(0, 1),
    gradient=lambda a, b: (np.array([0.5, 0.0, 0.0]), np.array([0.5, 1.0, 1.0])),
)
def logaddexp_of_extreme_values(a, b):
    return np.logaddexp(a, b).sum()


@case(lambda r: (1e-200, 2e-200), wrt=(0, 1), gradient=lambda a, b: (1 / b, -(a / b) / b))
def quotient_whose_denominator_cannot_be_squared(a, b):
    return a / b


# Kinks and ties


@case(lambda r: (0.0,), wrt=(0,), gradient=lambda x: (7.0,))
def at_a_branch_point_the_branch_taken_counts(x):
    y = 2 * x if x > 0 else 3 * x
    return y + max(4 * x, 100 * x)


@case(
    lambda r: (np.array([1.0, 2.0, 3.0]), np.array([1.0, 5.0, 0.0])),
    wrt=(0, 1),
    gradient=lambda a, b: (np.array([0.5, 0.0, 1.0]), np.array([0.5, 1.0, 0.0])),
)
def maximum_splits_a_tie_evenly(a, b):
    return np.maximum(a, b).sum()


@case(
    lambda r: (np.array([[3.0, 1.0, 3.0], [0.0, 2.0, 1.0]]),),
    wrt=(0,),
    gradient=lambda a: (np.array([[0.5, 0.0, 0.5], [0.0, 1.0, 0.0]]),),
)
def max_shares_among_equal_elements(a):
    return a.max(axis=1).sum()


@case(lambda r: (np.array([2.0, 2.0, -1.0]),), wrt=(0,))
def ties_cancel_in_a_shifted_logsumexp(x):
    top = x.max()
    return top + np.log(np.exp(x - top).sum())


@case(lambda r: (2.3, r.normal(size=6)), lambda r: (0.6, r.normal(size=6)), wrt=(0, 1))
def steps_are_flat_and_remainders_are_not(t, table):
    i = int(t)
    between = table[i] + (t - math.floor(t)) * (table[i + 1] - table[i])
    return between + t % 0.25 + 7.0 % t + t // 0.25 + np.sign(t) * round(t) + (t > 1) * t


@case(lambda r: (r.normal(size=9), -0.3, 0.5), wrt=(0, 1, 2))
def clip_sends_gradient_to_its_bounds(x, low, high):
    clipped = np.clip(x, low, high)
    return np.sum(np.sin(3 * clipped) * np.arange(9.0))


# Shapes and indices


@case(
    lambda r: (r.normal(size=(3, 1, 2)), r.normal(size=(4, 1)), np.array(0.5), 1.5),
    wrt=(0, 1, 2, 3),
)
def broadcasting_is_summed_back_to_each_shape(a, b, c, k):
    mixed = np.where(a > b, a * c, k) + np.broadcast_to(b, (3, 4, 2))
    mixed[0] = c
    mixed[1, :, :] *= b
    return np.sum(mixed**2)


@case(lambda r: (r.normal(size=(4, 3)), np.array([1, 1, -3, 0])), wrt=(0,))
def gathering_an_element_twice_adds_up(a, rows):
    picked = a[rows] * a[rows, rows % 3][:, None]
    return np.sum(np.sin(picked)) + np.sort(a[:, 0]) @ np.arange(4.0) + np.repeat(a[0], 2)[1:].sum()


@case(lambda r: (r.normal(size=3), r.normal(size=(2, 2)), (1.0, r.normal(size=2))), wrt=(0, 1, 2))
def unused_arguments_get_zeros_of_their_shape(x, unused, pair):
    return x[:0].sum() + x[1] * pair[0] + unused.shape[0] + np.zeros_like(unused).sum()


@case(
    lambda r: (np.array([1.0, -2.0], np.float32), np.array([3.0, 0.5])),
    wrt=(0, 1),
    gradient=lambda x, w: ((2 * x * w).astype(np.float32), (x * x).astype(np.float64)),
)
def a_gradient_has_the_dtype_of_its_argument(x, w):
    return np.sum(w * x * x)


@case(lambda r: (r.normal(size=4), 0.7), wrt=(0, 1))
def real_to_real_through_complex_numbers(x, phase):
    z = np.exp(1j * phase * np.arange(4)) * x + 0.5j
    return np.abs(z.sum()) + np.sum((z * z.conj() * z).imag)


# Loops and overwritten values


@case(lambda r: (r.normal(size=6), 0.8, 6), lambda r: (r.normal(size=6), 0.8, 0), wrt=(0, 1))
def values_from_before_and_inside_a_loop_meet_after_it(x, k, n):
    early, product = math.exp(k), 2.0
    for i in range(n):
        product *= 1 + k * x[i]
    return early / product + product**2


@case(lambda r: (r.normal(size=7), np.array([0, 3, 3, 7])), wrt=(0,))
def inner_loops_of_uneven_length(x, offsets):
    carried = x[0]
    for g in range(len(offsets) - 1):
        local = carried
        for i in range(offsets[g], offsets[g + 1]):
            local = math.sin(local) * x[i] + carried
        carried = math.cos(local) + local
    return carried


@case(lambda r: (r.normal(size=(4, 4)),), wrt=(0,))
def only_the_winner_of_a_search_gets_gradient(a):
    best = -math.inf
    for i in range(4):
        for j in range(4):
            if i == j:
                continue
            if a[i, j] * a[j, j] > best:
                best = a[i, j] * a[j, j]
    return best


@case(lambda r: (0.7, 1), lambda r: (0.7, 2), lambda r: (0.7, 5), wrt=(0,))
def a_constant_comes_to_depend_on_the_input_after_some_trips(x, n):
    a, b, c = 1.0, 2.0, 3.0
    for _ in range(n):
        a, b, c = a * b, b + c, c * x
    return a


@case(lambda r: (r.normal(size=(4, 3)), np.ones(3)), wrt=(0,))
def scratch_memory_from_the_caller_is_cleared_and_reused(a, scratch):
    total = 0.0
    for row in a:
        scratch[:] = 0.0
        for j in range(3):
            scratch[j] = scratch[j] + row[j] * scratch[j - 1] + row[j]
        total += scratch @ scratch
    return total


@case(lambda r: (r.normal(size=4), np.array([0, 2])), wrt=(0,))
def inputs_outputs_and_indices_are_overwritten_after_use(x, index):
    y = np.exp(x)
    total = np.sum(y * x) + np.sum(x[index] ** 3)
    x[:2] = 0.0
    y *= y
    index[0] = 3
    return total + y[1] + np.sum(x[index])


@case(lambda r: (r.normal(size=(4, 4)),), wrt=(0,))
def elimination_in_place_with_row_swaps(a):
    for k in range(3):
        p = k + np.argmax(np.abs(a[k:, k]))
        a[[k, p]] = a[[p, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.sum(np.log(np.abs(np.diag(a)))) + a[3, 0]


@case(lambda r: (1.0, 0.3, 50_000), wrt=(0, 1))
def a_long_loop_does_not_exhaust_the_stack(q, damping, steps):
    p, dt = 0.0, 1e-4
    for _ in range(steps):
        p -= dt * (math.sin(q) + damping * p)
        q += dt * p
    return q
