"""Programs for which a plausible shortcut gives a wrong answer and no error."""

import math
import types

import numpy as np
import scipy.linalg
import scipy.special
import scipy.stats

import anfir
from conformance.spec import case, scenario


def is_cpython(jit):
    return jit(is_cpython) is is_cpython


def hessian(jit, fn, x, h=1e-4):
    """anfir's Hessian, or CPython's by central differences. Plus ten, so that zeros compare."""
    if not is_cpython(jit):
        return 10 + jit(anfir.hessian(fn))(x)
    steps = h * np.eye(x.size)
    rows = [
        [fn(x + a + b) - fn(x + a - b) - fn(x - a + b) + fn(x - a - b) for b in steps]
        for a in steps
    ]
    return 10 + np.array(rows) / (4 * h * h)


# Objects of unlike types may be equal


class Name(str):
    pass


class Row(list):
    pass


@scenario()
def subclasses_of_builtins_equal_their_bases(jit):
    return jit(lambda name: name == "a")(Name("a")), jit(lambda row: row == [])(Row())


@scenario()
def namespaces_compare_by_their_fields(jit):
    return jit(lambda a, b: a == b)(types.SimpleNamespace(n=1), types.SimpleNamespace(n=1))


# The textbook formula is less accurate than the library's routine


def oscillator(hertz):
    return np.array([[0.0, 1.0], [-((2 * np.pi * hertz) ** 2), -0.1 * hertz]]), 1 / hertz


@case(lambda r: oscillator(1e8), lambda r: oscillator(1e7), rtol=1e-6)
def expm_of_an_oscillator_in_si_units(a, t):
    return scipy.linalg.expm(a * t)[0, 0]


def uranium_chain():
    rates = np.log(2) / np.array([4.468e9, 24.1 / 365.25, 1.17 / 525960])
    return np.diag(-rates) + np.diag(rates[:-1], -1), 4.468e9


@case(lambda r: uranium_chain(), rtol=1e-6)
def expm_of_a_decay_chain(q, years):
    return scipy.linalg.expm(q * years)[0, 0]


@case(lambda r: (np.array([[-1e16, 0.0], [1e16, -1.0]]),), rtol=1e-6)
def expm_of_a_stiff_triangular_matrix(q):
    return scipy.linalg.expm(q)[1, 1]


def kernel_system():
    x = np.linspace(0, 1, 60)
    return np.exp(-((x[:, None] - x) ** 2) / 0.1), np.sin(5 * x)


@case(lambda r: kernel_system())
def lstsq_leaves_a_small_residual(k, y):
    by_numpy, by_scipy = np.linalg.lstsq(k, y)[0], scipy.linalg.lstsq(k, y)[0]
    return np.abs(k @ by_numpy - y).max() < 1e-6, np.abs(k @ by_scipy - y).max() < 1e-6


@case(lambda r: (1e13,), lambda r: (1e15,), rtol=1e-6)
def negative_binomial_near_its_poisson_limit(n):
    return scipy.stats.nbinom.pmf(3, n, n / (n + 2))


@case(lambda r: (10**12,), lambda r: (10**15,), rtol=1e-6)
def binomial_of_many_trials(n):
    return scipy.stats.binom.pmf(3, n, 2.0 / n)


@case(lambda r: (np.inf,))
def beta_at_infinity(a):
    return scipy.special.beta(a, 2.5)


@case(lambda r: ((1000 + r.normal(size=24_000_000)).astype(np.float32),))
def reduceat_of_float32(x):
    return np.add.reduceat(x, np.array([0]))


@case(lambda r: (r.random(4_000_000).astype(np.float32),))
def correlate_of_float32(x):
    return np.correlate(x, x)


@case(lambda r: ([1e100, 1.0, -1e100],), lambda r: ([0.1] * 10,))
def sum_rounds_as_this_python_does(terms):
    """CPython compensates from 3.12 on."""
    return sum(terms) == 1.0


# Derivatives that easily come out as zero, or lose their digits


class Decay:
    def __init__(self, k):
        self.k = k
        self.rhs = lambda u: -self.k * u


def decay_loss(model):
    u = 1.0
    for _ in range(10):
        u += 0.1 * model.rhs(u)
    return u + 0.01 * model.k**2


@scenario(rtol=1e-6)
def gradient_through_a_lambda_that_the_model_holds(jit):
    if is_cpython(jit):
        return (decay_loss(Decay(1 + 1e-6)) - decay_loss(Decay(1 - 1e-6))) / 2e-6
    return jit(anfir.grad(decay_loss))(Decay(1.0)).k


DATA = np.array([2.0, -3.0, 2.5])


@case(lambda r: (0.0,), wrt=(0,), gradient=lambda v: (-8.125,))
def variance_component_at_zero(variance):
    """0 would tell an optimiser that it has converged."""
    spread = np.hypot(np.sqrt(variance), 1.0)
    return -np.sum(scipy.stats.norm.logpdf(DATA, 0, spread))


@case(lambda r: (np.float64(0.0),), wrt=(0,), gradient=lambda x: (0.5,))
def saturation_curve_at_zero(x):
    return 1 / (1 + 2.0 / x)


@case(lambda r: (0.0,), wrt=(0,), gradient=lambda p: (6.0,))
def masses_at_the_edge_of_their_parameter(p):
    return scipy.stats.binom.pmf(1, 5, p) + scipy.stats.poisson.pmf(1, p)


@case(lambda r: (np.zeros(3),), wrt=(0,))
def polymul_from_zero_coefficients(p):
    return np.polyval(np.polymul(p, np.array([1.0, 2.0])), 3.0)


@scenario()
def hessian_of_a_squared_norm_at_an_exact_fit(jit):
    a = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]])
    b = a @ np.ones(2)

    def loss(w):
        return np.linalg.norm(a @ w - b) ** 2

    return 2 * a.T @ a if is_cpython(jit) else jit(anfir.hessian(loss))(np.ones(2))


@scenario()
def hessian_of_a_power_spectrum_with_zero_mean(jit):
    def power(x):
        return np.sum(np.abs(np.fft.fft(x)) ** 2)

    x = np.array([1.0, -1.0, 2.0, -2.0])
    return 8 * np.eye(4) if is_cpython(jit) else jit(anfir.hessian(power))(x)


@scenario(rtol=1e-5)
def hessian_of_a_squared_norm_or_modulus_at_zero(jit):
    design, best = np.array([[1.0, 2.0], [0.0, 1.0], [3.0, -1.0]]), np.array([1.0, 2.0])

    def misfit(w):
        return np.linalg.norm(design @ w - design @ best) ** 2

    def power(x):
        return np.sum(np.abs(np.fft.fft(x)) ** 2)

    return hessian(jit, misfit, best.copy()), hessian(jit, power, np.ones(4))


@case(
    lambda r: (np.array([0.0, 1.0]), 0.0),
    wrt=(0, 1),
    gradient=lambda share, rate: (np.array([2.0, -2.0]), 1.0),
)
def slope_of_a_density_at_the_edge_of_its_support(share, rate):
    return scipy.stats.binom.pmf(1, 2, share).sum() + scipy.stats.poisson.pmf(1, rate)


@case(
    lambda r: (np.array([1.0, 0.0]), 0.0),
    wrt=(0, 1),
    gradient=lambda weights, strength: (np.array([1.0, math.e]), -2.0),
)
def zero_times_infinity_is_not_passed_off_as_a_slope_of_zero(weights, strength):
    """Nothing is discarded here: the zero is a number that the program computed."""
    mixture = scipy.special.logsumexp(np.log(weights) + np.array([0.0, 1.0]))
    return mixture + np.cos(2 * np.sqrt(strength))


@scenario(rtol=1e-5)
def derivatives_of_sinc_close_to_zero(jit):
    def fringes(x):
        return np.sinc(x).sum()

    return hessian(jit, fringes, np.array([0.1 + 0.2 - 0.3, 1e-8, 1e-7, 0.4]))


@case(
    lambda r: (18.0, 1e7),
    lambda r: (-25.0, 1e9),
    wrt=(0, 1),
    gradient=lambda x, y: (1 / math.cosh(x) ** 2, -1 / y),
    rtol=1e-6,
)
def slopes_in_a_tail_keep_their_digits(x, y):
    return np.tanh(x) + np.log(scipy.special.erfcx(y))


def almost_orthogonal(gap):
    return lambda r: (
        np.linalg.qr(r.normal(size=(3, 3)))[0] + gap * r.normal(size=(3, 3)),
        r.normal(size=(3, 3)),
    )


@case(
    almost_orthogonal(1e-13),
    almost_orthogonal(5e-13),
    wrt=(0,),
)
def singular_values_that_nearly_repeat_lose_no_digits(frame, weights):
    u, _, vt = np.linalg.svd(frame)
    return np.sum(weights * (u @ vt))
