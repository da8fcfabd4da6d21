"""`scipy.special` and `scipy.stats` on the hard inputs of `scipy_table`."""

import functools
import itertools
import operator
import os

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import anfir
from accuracy import scipy_table as table
from accuracy.judge import ULPS, each, judge, judge_derivative
from anfir.library.abstract.registry import STAND_INS

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("unverified")]


def rows():
    found = {f"special.{name}": row for name, row in table.ELEMENTWISE.items()}
    found |= {f"stats.{name}": row for name, row in table.OTHER_METHODS.items()}
    for family, row in table.DENSITIES.items():
        kind = "pdf" if hasattr(getattr(stats, family), "pdf") else "pmf"
        found[f"stats.{family}.{kind}"] = row
        found[f"stats.{family}.log{kind}"] = row._replace(
            reference=lambda *args, density=row.reference: mp.log(density(*args)),
            edges=[edge for edge in row.edges if row.reference(*map(mp.mpf, edge[2])) > 0],
        )
    return found


ROWS = rows()


def called(name):
    module, _, path = name.partition(".")
    function = operator.attrgetter(path)({"special": special, "stats": stats}[module])
    return lambda *args: function(*args)


def columns(points, dtype=np.float64):
    return list(np.array(points).T.astype(dtype, order="C"))


def shared_out(names):
    """The back ends share the derivative rules, so they take turns, unless ANFIR_TEST_ALL=1."""
    backends, is_exhaustive = ("native", "numpy"), os.environ.get("ANFIR_TEST_ALL") == "1"
    turns = (backends if is_exhaustive else [backends[k % 2]] for k in range(len(names)))
    return [(name, backend) for name, turn in zip(names, turns, strict=True) for backend in turn]


OF_COMPLEX = {  # each with its leading arguments and its reference
    "wofz": ((), lambda z: mp.exp(-(z**2)) * mp.erfc(-1j * z)),
    "loggamma": ((), mp.loggamma),
    "lambertw": ((), mp.lambertw),
    "hankel1": ((1.5,), lambda z: mp.hankel1(1.5, z)),
    "hankel2": ((0.0,), lambda z: mp.hankel2(0, z)),
}


@pytest.mark.parametrize("z", [1e-4 + 1e-5j, 0.3 - 0.4j, -2.5 + 1e-3j, -0.36 + 1e-3j, 40 + 3j])
@pytest.mark.parametrize("name", OF_COMPLEX)
def test_slopes_in_the_complex_plane(name, z):
    (leading, reference), function = OF_COMPLEX[name], getattr(special, name)

    def parts(x, z):
        w = function(*leading, x + z)
        return w.real, w.imag

    with mp.workdps(60):
        wanted = complex(mp.diff(reference, mp.mpc(z)))
    slopes = anfir.compile(anfir.jacobian(parts), backend="numpy")(0.0, z)
    assert complex(*slopes) == pytest.approx(wanted, rel=1e-12, abs=0)


def test_every_function_has_hard_inputs():
    others = "polygamma", *table.BY_SCIPY, *table.ALONG_AN_AXIS, *OF_COMPLEX
    judged = {*ROWS, *(f"special.{name}" for name in others)}
    modules = "scipy.special", "scipy.stats"
    assert {f"{module[6:]}.{name}" for module, name in STAND_INS if module in modules} == judged


@pytest.mark.parametrize("name", ROWS)
def test_values(name, backend):
    row, function = ROWS[name], called(name)
    for dtype in (np.float64, np.float32) if name.startswith("special") else (np.float64,):
        args, ulps = columns(row.values, dtype), ULPS
        if name.removeprefix("stats.") in table.EXPONENTIATED:
            ulps = ULPS + np.nan_to_num(abs(np.log(function(*args))), posinf=0)
        judge(function, args, each(row.reference), backend=backend, ulps=ulps)


@pytest.mark.parametrize(("name", "backend"), shared_out(ROWS))
def test_two_derivatives(name, backend):
    row = ROWS[name]
    for wrt in row.wrt:
        edges = [edge for edge in row.edges if edge[0] == wrt]
        args = columns(row.slopes + [point for _, _, point in edges])
        side = np.array([0] * len(row.slopes) + [side for _, side, _ in edges])
        options = {"backend": backend, "wrt": wrt, "side": side, "elementwise": True}
        for order in (1, 2):
            judge_derivative(
                called(name), args, each(row.reference), order=order, rtol=1e-9, **options
            )


@pytest.mark.parametrize(("name", "backend"), shared_out(table.BY_SCIPY))
def test_all_derivatives_of_what_scipy_computes(name, backend):
    """The gradient in reverse mode, and the Hessian, with its mixed entries, in forward mode."""
    row, function = table.BY_SCIPY[name], getattr(special, name)
    has_degree = name.startswith(("eval_", "spherical_", "expn", "yn", "kn"))
    more, first = ((2,) if name == "multigammaln" else ()), min(row.wrt)

    def total(x, leading):
        found = function(*leading, *x, *more)
        return sum(found[: 3 if name == "ellipj" else 4]) if isinstance(found, tuple) else found

    def both(x, leading):
        return anfir.grad(total)(x, leading), anfir.hessian(total)(x, leading)

    compiled, units = anfir.compile(both, backend=backend), np.eye(len(row.wrt), dtype=int)
    for point in row.slopes:
        x, leading = np.array(point[first:], float), tuple(map(float, point[:first]))
        found = compiled(x, (point[0], *leading[1:]) if has_degree else leading)

        @functools.cache
        def exact(*x, leading=leading):
            return mp.re(np.sum(row.reference(*map(mp.mpf, leading), *x)))

        def derivative(*orders, x=x, exact=exact):
            """By central differences, with steps in proportion to the operands."""
            steps = [mp.mpf(abs(value) or 1) * mp.mpf(10) ** -18 for value in x]
            total = 0
            for signs in itertools.product((1, -1), repeat=len(orders)):
                moves = np.dot(signs, orders)
                moved = (value + int(k) * h for value, k, h in zip(x, moves, steps, strict=True))
                total += int(np.prod(signs)) * exact(*moved)
            return float(total / mp.fprod(2 * steps[np.argmax(unit)] for unit in orders))

        with mp.workdps(100):
            wanted = (
                [derivative(a) for a in units],
                [[derivative(a, b) for b in units] for a in units],
            )
        for ours, truth in zip(found, wanted, strict=True):
            np.testing.assert_allclose(
                ours, truth, 1e-9, 1e-30 * np.abs(wanted[0]).max(), err_msg=str(point)
            )


@pytest.mark.parametrize("name", table.ALONG_AN_AXIS)
def test_functions_of_a_vector(name, backend):
    function, reference = called(f"special.{name}"), table.ALONG_AN_AXIS[name]
    for vector in table.VECTORS:
        for dtype in (np.float64, np.float32):
            judge(function, [np.array(vector, dtype)], reference, backend=backend)
    for vector in table.SMOOTH_VECTORS[::2]:
        for order in (1, 2):
            args = [np.array(vector, float)]
            judge_derivative(function, args, reference, backend=backend, order=order, digits=200)


@pytest.mark.parametrize("n", table.POLYGAMMA_ORDERS)
def test_polygamma(n, backend):
    def function(x):
        return special.polygamma(n, x)

    reference = each(lambda x: mp.psi(n, x))
    judge(function, [np.array(table.POLYGAMMA_POINTS)], reference, backend=backend)
    if n < 10:
        args = [np.array([1e-3, 1.46, 1e9])]
        judge_derivative(function, args, reference, backend=backend, elementwise=True)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: special.xlogy(x, x), 0.0),
        (lambda x: special.gammaln(x), -2.0),
        (lambda x: special.psi(x), -2.0),
        (lambda x: stats.gamma.pdf(x, 1.5), 0.0),
        (lambda x: stats.beta.pdf(x, 2, 1.5), 1.0),
        (lambda x: stats.norm.pdf(1.0, 0, x), -1.0),
        (lambda x: stats.poisson.pmf(1, x), -1.0),
    ],
)
def test_a_slope_that_is_infinite_or_undefined_is_not_finite(function, x, jit):
    assert not np.isfinite(jit(anfir.grad(function))(x))


def band_of_a_normal(scale):
    return np.diff(stats.norm.cdf(np.array([-np.inf, 0, np.inf]), 0, scale)).sum()


def entropy_with_an_impossible_state(x):
    p = special.softmax(np.array([x, 0, -np.inf]))
    return special.xlogy(p, p).sum()


def chain_with_an_unreachable_state(x):
    steps = special.logsumexp(np.array([[0, -np.inf], [-np.inf, -np.inf]]) + x * x, axis=1)
    return special.logsumexp(steps)


def counts_without_exposure(x):
    return stats.poisson.logpmf(0, np.array([0.0, 1]) * x * x).sum()


def density_at_zero_by_its_scale(x):
    return stats.gamma.pdf(0.0, 1.5, scale=1 + x)


def weighted_sum_with_a_weight_of_zero(x):
    return special.logsumexp(np.zeros(2), b=np.array([1, x]))


@pytest.mark.parametrize(
    ("function", "x", "slope", "curvature"),
    [
        (band_of_a_normal, 2.0, 0, 0),
        (entropy_with_an_impossible_state, 0.0, 0, 0.25),
        (chain_with_an_unreachable_state, 1.0, 2, 2),
        (counts_without_exposure, 1.0, -2, -2),
        (density_at_zero_by_its_scale, 1.0, 0, 0),
        (weighted_sum_with_a_weight_of_zero, 0.0, 1, -1),
    ],
)
def test_zeros_and_infinities_in_the_data_spoil_no_derivative(function, x, slope, curvature, jit):
    both = jit(anfir.value_and_grad(anfir.grad(function)))
    assert both(x) == pytest.approx((slope, curvature), abs=1e-14)


def test_logsumexp_where_the_weights_decide_the_largest_term(backend):
    def reference(x, b):
        return mp.log(sum(b * each(mp.exp)(x)))

    def function(x, b):
        return special.logsumexp(x, b=b)

    args = [np.array([0.0, -50]), np.array([1e-300, 1e10])]
    judge(function, args, reference, backend=backend)
    assert abs(anfir.compile(anfir.hessian(function), backend=backend)(*args)).max() < 1e-15
    by_weight = anfir.compile(anfir.grad(function, 1), backend=backend)
    assert by_weight(np.array([0.0, 800]), np.array([1.0, 0])).tolist() == [1, np.inf]
