"""Where a zero meets an infinite partial derivative: discarded values, kinks and limits."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import anfir

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("users_path"),
]

DATA = np.array([2.0, -3.0, 2.5])
TIMES = np.array([0.0, 1.0, 4.0])


def names(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def both_modes(jit, fn, x):
    """The gradient, and the same from one tangent for each input."""
    units = np.eye(np.size(x), dtype=np.asarray(x).dtype).reshape(-1, *np.shape(x))
    push = jit(lambda x, unit: anfir.jvp(fn, (x,), (unit,))[1])
    return jit(anfir.grad(fn))(x), np.reshape([push(x, unit) for unit in units], np.shape(x))


def through_memory(k):
    roots = np.zeros(3)
    for i in range(3):
        roots[i] = math.sqrt(k * (i + 1))
    total = 0.0
    for i in range(3):
        total -= math.cos(roots[i])
    return total


def through_a_list(k):
    roots = [math.sqrt(k * t) for t in TIMES]
    return sum(roots) ** 2


def through_shards(k):
    roots = anfir.shard(lambda k: np.sqrt(k), parts=2)(k)
    return np.sum(anfir.shard(lambda roots: np.cos(roots), parts=2)(roots))


def lens(k):
    return np.cos(2 * np.sqrt(k))


def prolonged(rate):
    steps = 1
    while rate > 0 and steps * rate < 1:
        steps += 1
    return lens(rate) / steps


def level_tanks(h):
    speed = np.sqrt(np.maximum(h[:-1] - h[1:], 0))
    return np.sum(speed**3)


@anfir.custom_vjp
def own_cos(x):
    return np.cos(x)


own_cos.defvjp(lambda x: (np.cos(x), x), lambda x, g: (-g * np.sin(x),))


LIMITS = {
    "cosine": (lambda k: np.cos(2 * np.sqrt(k)), 0.0, -2.0),
    "variance": (
        lambda v: -np.sum(stats.norm.logpdf(DATA, 0, np.hypot(np.sqrt(v), 1.0))),
        0.0,
        -8.125,
    ),
    "saturation": (lambda x: 1 / (1 + 2.0 / x), np.float64(0), 0.5),
    "mixture": (
        lambda w: special.logsumexp(np.log(w) + TIMES[:2]),
        np.array([1.0, 0]),
        [1, math.e],
    ),
    "roots in proportion": (lambda k: np.sqrt(k) * np.sqrt(4 * k), 0.0, 2.0),
    "resistors": (lambda x: 1 / (1 / x + 1 / (2 * x)), np.float64(0), 2 / 3),
    "angle at both ends": (
        lambda x: np.sum(np.cos(2 * np.arccos(x))),
        np.array([1.0, 0.5]),
        [4, 2],
    ),
    "angle squared": (lambda x: np.arccos(x) ** 2, 1.0, -2.0),
    "edge away from zero": (lambda x: np.cos(np.sqrt(x - 3)) + (x - 3) * np.sqrt(x - 3), 3.0, -0.5),
    "edge from below": (lambda x: np.cosh(np.sqrt(-x)), 0.0, -0.5),
    "edge between two": (lambda x: np.cos(np.sqrt(x[0] - x[1])), np.ones(2), [-0.5, 0.5]),
    "limit of zero": (lambda x: x * np.sqrt(x), 0.0, 0.0),
    "small scale": (lambda k: np.cos(np.sqrt(1e30 * k)), 0.0, -5e29),
    "power": (lambda x: (x**0.25) ** 4, 0.0, 1.0),
    "absolute": (lambda x: abs(np.sqrt(x)) ** 2, 0.0, 1.0),
    "matrix product": (
        lambda x: np.sqrt(x) @ -np.eye(2) @ np.sqrt(x),
        np.array([0.0, 2.0]),
        [-1, -1],
    ),
    "float32": (lambda k: np.sum(np.cos(2 * np.sqrt(k))), np.zeros(100, np.float32), -2.0),
    "memory": (through_memory, 0.0, 3.0),
    "list": (through_a_list, 0.0, 9.0),
    "shards": (through_shards, np.zeros(2), -0.5),
    "fast growth": (lambda k: np.cosh(np.sqrt(1e9 * k)), 0.0, 5e8),
    "beside a large slope": (lambda x: 1e15 * x[0] + lens(x[1]), np.array([1.0, 0]), [1e15, -2]),
    "branch that is taken": (lambda k: 1 + 5 * k if k > 0 else np.cos(np.sqrt(-k)), 0.0, 0.5),
    "loop that a step would prolong": (prolonged, 0.0, -2.0),
    "quantile": (lambda p: special.ndtr(special.ndtri(p)), np.float64(0), 1.0),
    "slogdet": (lambda q: np.exp(np.linalg.slogdet(np.diag(q))[1]), np.array([0.0, 2]), [2, 0]),
    "custom rule": (lambda k: own_cos(2 * np.sqrt(k)), 0.0, -2.0),
    "two drops": (lambda r: np.cbrt(r**3 + (2 * r) ** 3), 0.0, 9 ** (1 / 3)),
    "sum of powers": (lambda x: np.sum(DATA**2 * x**1.5) ** (2 / 3), 0.0, 19.25 ** (2 / 3)),
    "level tanks": (level_tanks, np.ones(6), 0.0),
    "weir and its inverse": (lambda h: (8 * h * np.sqrt(h)) ** (2 / 3), 0.0, 4.0),
    "maximum of matrices": (
        lambda x: np.sum(np.sqrt(np.maximum(x * DESIGN, x * DESIGN / 2)) ** 2),
        0.0,
        22.0,
    ),
    "roots near and far": (lambda k: np.sqrt(k) * np.sin(3 * np.sqrt(4 * k)), 0.0, 6.0),
    "drag": (lambda v: np.sqrt(4 * v * abs(v)), 0.0, 2.0),
    "cube": (lambda x: np.cbrt(x**3), 0.0, 1.0),
    "radius": (lambda r: (8 * r * r * r) ** (1 / 3), 0.0, 2.0),
    "zero to the power zero": (lambda x: x**x, np.float64(0), -np.inf),
    "infinite": (lambda x: np.sqrt(x), 0.0, np.inf),
    "infinite difference": (lambda x: np.sqrt(x) - np.sqrt(4 * x), 0.0, -np.inf),
}


@names(LIMITS)
def test_a_computed_zero_gives_the_limit(case, jit):
    fn, x, slope = case
    for got in both_modes(jit, fn, x):
        assert_allclose(got, slope, 1e-5 if np.asarray(x).dtype == np.float32 else 1e-9)


def with_a_jump(k):
    root = np.sqrt(k)
    return np.cos(root) * (2 if root > 0 else 1)


NO_LIMIT = {
    "depends on the direction": (lambda x: np.sqrt(x[0]) * np.sqrt(x[1]), np.zeros(2), 0.0),
    "step is absorbed": (lambda k: (np.exp(np.sqrt(k)) - 1) ** 2, 0.0, 1.0),
    "terms cancel": (lambda k: (1 + np.sqrt(k)) * (1 - np.sqrt(k)), 0.0, -1.0),
    "every step is absorbed": (lambda t: np.sqrt(1 - np.exp(-t / 4e17)) ** 2 * 4e17, 0.0, 1.0),
    "jump": (with_a_jump, 0.0, -0.5),
    "slow growth": (lambda x: np.sqrt(x) ** 1.998, 0.0, np.inf),
    "polar": (lambda p: np.hypot(p[0], p[1]) * np.cos(np.arctan2(p[1], p[0])), np.zeros(2), [1, 0]),
    "underflow": (lambda x: 1 / (1 + 2.0 / x), np.float64(1e-200), 0.5),
}


@names(NO_LIMIT)
def test_a_slope_that_cannot_be_told_is_no_finite_number(case, jit):
    fn, x, slope = case
    for got in both_modes(jit, fn, x):
        assert_allclose(np.where(np.isfinite(got), got, slope), slope, 1e-6, 1e-12)


def overwritten(x):
    y = np.log(x)
    y[x <= 0] = 0
    return np.sum(-y)


def skipped(x):
    y, total = np.sqrt(x), 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total -= y[i] * y[i]
    return total


def left_in_a_list(x):
    return -[np.sqrt(v) for v in x][-1]


DISCARDED = {
    "where": (lambda x: np.sum(np.where(x > 0, -x * np.log(x), 0)), -1 - np.log(4)),
    "mask": (lambda x: np.sum(np.log(x)[x > 0] ** 2), np.log(4) / 2),
    "slice": (lambda x: np.sum((1 - 1 / x)[2:]), 1 / 16),
    "product with a mask": (lambda x: np.sum(np.sqrt(np.abs(x)) * -1.0 * (x > 1)), -0.25),
    "mask before a flat function": (
        lambda x: np.sum(np.cos(np.sqrt(np.abs(x)) * (x > 1))),
        -np.sin(2) / 4,
    ),
    "maximum": (lambda x: np.sum(np.maximum(np.sqrt(np.abs(x)), 1.5)), 0.25),
    "broadcast": (lambda x: np.sum(np.where(x[:, None] > 0, np.sqrt(x)[:, None] * DATA, 0)), 0.375),
    "one number for all": (
        lambda x: np.sum(np.where(x[0] > 0, np.sqrt(x[0]) * DATA, x)),
        [1, 1, 1],
    ),
    "sort": (lambda x: np.sort(np.sqrt(np.abs(x)))[-1], 0.25),
    "overwritten": (overwritten, -0.25),
    "skipped": (skipped, -1.0),
    "list": (left_in_a_list, -0.25),
}


def counted(fn):
    """A function that collects a gradient cannot run again, so its derivative gets no limit."""

    def run(x, calls):
        calls += 1
        return anfir.grad_into(fn(x), np.zeros(1))

    return run


@pytest.mark.parametrize("copies", [1, 40])
@names(DISCARDED)
def test_a_discarded_value_needs_no_limit(case, copies, jit):
    fn, slope = case
    x, want = np.array([0.0, -1.0, 4.0]), np.array(slope if np.ndim(slope) else [0, 0, slope])
    if copies > 1:  # no longer a tiny array
        if not np.ndim(slope):
            x, want = (np.concatenate([np.resize(a[:2], 2 * copies), a[2:]]) for a in (x, want))
        if fn is DISCARDED["slice"][0]:
            x[2:-1], want[2:-1] = 4.0, slope
    assert_allclose(jit(anfir.grad(counted(fn)))(x, np.zeros(1)), want)
    push = jit(lambda x, calls: anfir.jvp(lambda x: counted(fn)(x, calls), (x,), (x * 0 + 1,))[1])
    assert_allclose(push(x, np.zeros(1)), want.sum())


def distances(points):
    return np.sqrt(np.sum((points[:, None] - points) ** 2, -1))


def coulomb(points):
    energies = 1 / distances(points)
    np.fill_diagonal(energies, 0)
    return energies.sum()


def matern(points):
    r = distances(points)
    return np.sum((1 + r) * np.exp(-r))


def from_a_gram_matrix(x):
    squares = np.sum(x * x, 1)
    return np.sum(np.exp(-(np.sqrt(np.maximum(squares[:, None] + squares - 2 * x @ x.T, 0)) ** 2)))


def test_a_kernel_from_a_gram_matrix_needs_no_limit(jit):
    points = np.round(np.random.default_rng(0).normal(size=(9, 2)) * 8) / 8
    want = anfir.grad(lambda p: np.sum(np.exp(-np.sum((p[:, None] - p) ** 2, -1))))(points)
    assert_allclose(jit(anfir.grad(counted(from_a_gram_matrix)))(points, np.zeros(1)), want, 1e-9)


def test_a_kernel_with_weights_from_a_matrix_product_needs_no_limit(jit):
    points, weights = np.random.default_rng(0).normal(size=(9, 2)), np.array([2.0, 0.5])

    def by_product(w):
        r = np.sqrt((points[:, None] - points) ** 2 @ w)
        return np.sum((1 + r) * np.exp(-r))

    want = anfir.grad(lambda w: matern(points * np.sqrt(w)))(weights)
    assert_allclose(jit(anfir.grad(counted(by_product)))(weights, np.zeros(1)), want)


@pytest.mark.parametrize(
    "fn",
    [lambda p: distances(p).sum(), lambda p: np.sum(distances(p) ** 0.5), coulomb, matern],
)
def test_the_diagonal_of_a_distance_matrix_needs_no_limit(fn, jit):
    points, direction = np.random.default_rng(0).normal(size=(2, 9, 2))
    slope = jit(anfir.grad(counted(fn)))

    def along(fn, h=1e-6):
        return (fn(points + h * direction) - fn(points - h * direction)) / (2 * h)

    assert_allclose(np.sum(slope(points, np.zeros(1)) * direction), along(fn), 1e-6)
    curve = jit(lambda p, calls: anfir.jvp(lambda p: slope(p, calls), (p,), (direction,))[1])
    assert_allclose(curve(points, np.zeros(1)), along(lambda p: slope(p, np.zeros(1))), 1e-5, 1e-7)


@pytest.mark.parametrize(
    "fn",
    [
        np.linalg.norm,
        lambda x: np.linalg.norm(x) ** 2,
        lambda x: np.hypot(x[0], x[1]),
        lambda x: np.abs(x).sum(),
    ],
)
def test_a_norm_is_flat_at_zero(fn, jit):
    assert_array_equal(jit(anfir.grad(counted(fn)))(np.zeros(3), np.zeros(1)), 0)
    assert_array_equal(both_modes(jit, lambda x: fn(x), np.zeros(3)), 0)


def test_a_zero_that_no_pole_has_made_needs_no_limit(jit):
    def weir(h):
        return np.sum(h * np.sqrt(h))

    def option(p):
        return np.sum(special.ndtr((np.log(p[0]) + p[1] ** 2 * TIMES) / (p[1] * np.sqrt(TIMES))))

    assert_allclose(jit(anfir.grad(counted(weir)))(TIMES, np.zeros(1)), [0, 1.5, 3])
    assert np.isfinite(jit(anfir.grad(counted(option)))(np.array([2.0, 3.0]), np.zeros(1))).all()


def test_dry_cells_need_no_limit(jit):
    def flow(h):
        for _ in range(len(h) // 2):
            speed = np.sqrt(9.8 * h)
            flux = h[:-1] * h[:-1] ** (2 / 3) - np.maximum(speed[:-1], speed[1:]) * np.diff(h)
            h = h - 0.01 * np.diff(flux, prepend=0, append=0)
        return np.sum(h * np.arange(len(h)))

    h = np.array([1.0, 0.8, 0, 0, 0, 0, 0, 0, 0, 0])
    slope = jit(anfir.grad(counted(flow)))(h, np.zeros(1))
    for k, step in enumerate(np.eye(len(h))[:2] * 1e-6):
        assert slope[k] == pytest.approx((flow(h + step) - flow(h - step)) / 2e-6)
    assert_allclose(slope[-1], 9)


def test_partial_derivatives_where_there_is_no_gradient(jit):
    assert_array_equal(jit(anfir.grad(lambda x: x[0] ** 0.3 * x[1] ** 0.7))(np.zeros(2)), 0)


def test_a_saturated_sigmoid_is_flat(jit):
    def switch(tau):
        return np.sum(1 / (1 + np.exp(-np.array([-900.0, 900.0]) / tau)))

    assert jit(anfir.grad(counted(switch)))(1.0, np.zeros(1)) == 0
    assert both_modes(jit, switch, 1.0) == (0, 0)


def test_infinite_data_is_no_pole(jit):
    times = np.array([1.0, np.inf])

    def survival(p):
        return np.sum(np.exp(-((times / p[0]) ** p[1])))

    def hill(p):
        return 1 / (1 + (p[0] * 20) ** (p[1] * 400))

    p = np.array([0.5, 2.0])
    assert_allclose(
        jit(anfir.grad(counted(survival)))(p, np.zeros(1)),
        np.exp(-4) * np.array([16, -4 * np.log(2)]),
    )
    assert_array_equal(both_modes(jit, hill, p), 0)


def test_softplus_keeps_its_curvature_in_the_tails(jit):
    curvature = jit(anfir.hessian(lambda x: np.logaddexp(0, x)))
    assert_allclose(
        [curvature(x) for x in (-400.0, 0.0, 400.0)], [np.exp(-400), 0.25, np.exp(-400)]
    )


DESIGN = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]])


def huber(r):
    size = np.abs(r)
    inner = np.minimum(size, 1.0)
    return np.sum(0.5 * inner**2 + (size - inner))


HESSIANS = {
    "norm": (
        lambda w: np.linalg.norm(DESIGN @ w - DESIGN.sum(1)) ** 2,
        np.ones(2),
        2 * DESIGN.T @ DESIGN,
    ),
    "spectrum": (lambda x: np.sum(np.abs(np.fft.fft(x)) ** 2), np.ones(4), 8 * np.eye(4)),
    "absolute": (lambda x: np.sum(np.abs(x) ** 2), np.zeros(2), 2 * np.eye(2)),
    "huber": (huber, np.array([0.0, 3.0]), np.diag([1.0, 0.0])),
    "modulus of a square": (lambda x: np.sum(np.abs(x**2)), np.zeros(2), 2 * np.eye(2)),
    "lasso": (lambda x: np.sum(np.abs(x) + x**2), np.zeros(2), 2 * np.eye(2)),
    "discarded": (
        lambda x: np.sum(np.where(x > 0, np.sqrt(x), x * x)),
        np.array([0.0, -1.0]),
        2 * np.eye(2),
    ),
}


@names(HESSIANS)
def test_second_derivatives_at_a_kink(case, jit):
    fn, x, want = case
    assert_allclose(jit(anfir.hessian(fn))(x), want, 1e-9, 1e-12)
    first_row = jit(anfir.grad(lambda x: anfir.grad(fn)(x)[0]))
    assert_allclose(first_row(x), want[0], 1e-9, 1e-12)


@pytest.mark.parametrize(
    "fn, want", [(lens, 4 / 3), (lambda x: np.sqrt(x**4), 2), (lambda x: np.sqrt(x**3), np.inf)]
)
def test_a_second_derivative_at_a_pole_is_no_wrong_number(fn, want, jit):
    for second in (anfir.grad(anfir.grad(fn)), anfir.hessian(fn)):
        got = jit(second)(np.float64(0))
        assert not np.isfinite(got) or got == pytest.approx(want)


def test_limits_inside_other_code(jit, capsys):
    def talkative(k, weights):
        print("once")
        return sum(w * lens(k) for w in weights)

    def descend(k, count):
        weights = [1.0 + i for i in range(count)]
        return k - 0.5 * anfir.grad(talkative)(k, weights)

    assert jit(descend)(0.0, 3) == pytest.approx(6.0)
    assert capsys.readouterr().out == "once\n"
    points = np.array([0.0, np.pi**2, np.nan])
    assert_allclose(jit(anfir.vmap(anfir.grad(lens)))(points), [-2, 0, np.nan], atol=1e-12)
    assert_allclose(jit(anfir.jacobian(lens))(points[:2]), np.diag([-2.0, 0]), atol=1e-12)
    assert_allclose(anfir.vjp(jit(lens), points[:2])[1](np.ones(2))[0], [-2, 0], atol=1e-12)
    total = anfir.shard(lambda k: lens(k).sum(), out_axes="sum", parts=2)
    assert_allclose(jit(anfir.grad(total))(points[:2]), [-2, 0], atol=1e-12)
    assert jit(anfir.grad(anfir.checkpoint(lens)))(0.0) == pytest.approx(-2)


def test_a_limit_starts_from_the_arguments_as_they_were_and_repeats_no_effect(jit, capsys):
    def stateful(k, clock, out):
        clock += 1
        out[:] = lens(k * clock)
        print(f"k = {k:.1f}")
        return out.sum()

    clock, out = np.ones(1), np.zeros(1)
    assert jit(anfir.grad(stateful))(0.0, clock, out) == pytest.approx(-4)
    assert (clock, out, capsys.readouterr().out) == (2, 1, "k = 0.0\n")


def test_a_function_that_draws_gets_nan_and_draws_once(jit):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    assert np.isnan(jit(anfir.grad(lambda k, rng: lens(k) * rng.normal()))(0.0, ours))
    assert ours.normal() == theirs.normal(size=2)[1]


def test_a_jacobian_replays_its_draws_for_a_limit(jit):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    got = jit(anfir.jacobian(lambda k, rng: lens(k) * rng.normal(size=2)))(0.0, ours)
    assert_allclose(got, -2 * theirs.normal(size=2))
    assert ours.normal() == theirs.normal()


def test_limits_in_parts_under_a_filter_and_with_a_mask(jit):
    k = np.array([0.0, np.pi**2])
    assert_allclose(
        jit(anfir.shard(anfir.grad(lambda k: lens(k).sum()), parts=2))(k), [-2, 0], atol=1e-12
    )
    assert_allclose(anfir.jvp(jit(lambda k: lens(k)[k <= 0]), (k,), (np.ones(2),))[1], [-2])
    with warnings.catch_warnings(action="error"):
        assert jit(anfir.grad(lens))(0.0) == pytest.approx(-2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.copy, np.asfortranarray, lambda x: x[::-1, ::-1]])
def test_a_nan_is_found_anywhere_in_a_large_gradient(layout, dtype, jit):
    def total(k):
        return sum(lens(row).sum() for row in k)

    slope = jit(anfir.grad(total))
    for position in ((0, 0), (10, 12), (4, 7)):
        k = layout(np.full((11, 13), np.pi**2, dtype))
        k[position] = 0
        assert_allclose(slope(k), np.where(k == 0, -2, 0), atol=1e-5)


def test_a_program_from_the_disk_cache_takes_limits(unverified):
    for _ in range(2):
        assert anfir.grad(lens)(0.0) == pytest.approx(-2)


@pytest.mark.parametrize("x", [0.0, 1e-9, 3.0, 18.0, -25.0, 300.0, np.inf])
def test_slopes_of_tanh_keep_their_digits(x, jit):
    slope = 1 / np.cosh(x) ** 2
    assert_allclose(jit(anfir.grad(lambda x: np.tanh(x)))(x), slope, 1e-14)
    assert_allclose(jit(anfir.grad(lambda x: np.tanh(x).sum()))(np.full(99, x)), slope, 1e-14)
    assert_allclose(jit(anfir.hessian(lambda x: np.tanh(x)))(x), -2 * np.tanh(x) * slope, 1e-14)


@pytest.mark.parametrize("b", [None, np.ones(2)])
def test_logsumexp_of_nothing_but_minus_inf(jit, b):
    def total(w):
        return np.exp(special.logsumexp(np.log(w), b=b))

    def nested(x):
        return special.logsumexp(special.logsumexp(x, axis=1, b=b))

    for slopes in both_modes(jit, total, np.zeros(2)):
        assert_allclose(slopes, [1, 1], 1e-5)
    x = np.array([[-np.inf, -np.inf], [0, -np.inf]])
    for fn in (nested, lambda x: special.logsumexp(x, axis=1, b=b)[1]):
        for slopes in both_modes(jit, fn, x):
            assert_array_equal(slopes, [[0, 0], [1, 0]])


def test_clip_between_equal_bounds_is_the_bound(jit):
    for slopes in both_modes(jit, lambda v: np.clip(v[:3], v[3], v[3]).sum(), np.r_[0.0, 1, 2, 1]):
        assert_array_equal(slopes, [0, 0, 0, 3])
