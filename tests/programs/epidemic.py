"""Epidemiology: fit an age-structured SEIR model with a lockdown to daily hospital admissions."""

import copy
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
from scipy import integrate, special, stats

GROUPS = ("children", "adults", "elderly")
POPULATION = dict(zip(GROUPS, (2e5, 6e5, 2e5)))
CONTACTS = {
    "home": np.array([[1.5, 1.8, 0.2], [0.6, 1.4, 0.3], [0.2, 0.9, 0.9]]),
    "school": np.diag([6.0, 0.3, 0.0]),
    "work": np.array([[0.0, 0.3, 0.0], [0.1, 5.0, 0.2], [0.0, 0.6, 0.3]]),
}
SETTINGS = SimpleNamespace(days=40, latent=3.0, infectious=5.0, lockdown=(15, 30))
POLICY = {"home": {"closed": 0.0}, "school": {"closed": 1.0}, "work": {"closed": 0.5}}
SEVERITY = np.array([0.001, 0.02, 0.15])
S, E, I, R = range(4)


def contact_matrix(day, compliance):
    policy = copy.deepcopy(POLICY)
    begin, end = SETTINGS.lockdown
    if not begin <= day < end:
        for rule in policy.values():
            rule["closed"] = 0.0
    return sum(m * (1 - compliance * policy[place]["closed"]) for place, m in CONTACTS.items())


def derivative(state, contacts, p):
    sizes = state.sum(axis=0)
    infections = p.beta * state[S] * (contacts @ (state[I] / sizes))
    onsets = state[E] / SETTINGS.latent
    recoveries = state[I] / SETTINGS.infectious
    return np.array([-infections, infections - onsets, onsets - recoveries, recoveries])


def heun(f, y, dt, *args):
    first = f(y, *args)
    second = f(y + dt * first, *args)
    return y + dt / 2 * (first + second)


def simulate(p):
    state = np.zeros((4, len(GROUPS)))
    state[S] = [POPULATION[group] for group in GROUPS]
    state[[S, E], GROUPS.index("adults")] += -p.seed, p.seed
    yield state
    for day in range(SETTINGS.days):
        contacts = contact_matrix(day, p.compliance)
        for _ in range(2):
            state = heun(derivative, state, 0.5, contacts, p)
        assert np.all(state >= 0), f"a negative compartment on day {day}"
        yield state


def admissions(history):
    infections = -np.diff(history[:, S], axis=0) @ SEVERITY
    delay = stats.gamma.pdf(np.arange(1, 15), a=4, scale=1.5)
    delay /= delay.sum()
    expected = np.convolve(infections, delay)[: len(infections)]
    weekday = np.arange(len(expected)) % 7
    return expected * np.choose(weekday // 5, [1.1, 0.75])


def reproduction_number(p):
    """The largest eigenvalue of the next-generation matrix, before any lockdown."""
    generation = p.beta * SETTINGS.infectious * contact_matrix(0, p.compliance)
    return max(np.linalg.eigvals(generation).real)


def negative_binomial(k, mean, dispersion):
    share = dispersion / (dispersion + mean)
    ways = special.gammaln(k + dispersion) - special.gammaln(dispersion) - special.gammaln(k + 1)
    return ways + dispersion * np.log(share) + special.xlog1py(k, -share)


def unpack(theta):
    transforms = OrderedDict(beta=np.exp, seed=np.exp, compliance=special.expit)
    return SimpleNamespace(**{name: f(x) for (name, f), x in zip(transforms.items(), theta)})


def summary(theta):
    history = np.stack(list(simulate(unpack(theta))))
    expected = admissions(history)
    weekly = expected[np.arange(len(expected) - 6)[:, None] + np.arange(7)].mean(axis=-1)
    return expected, weekly.max(), integrate.trapezoid(history[:, I].sum(axis=1))


OBSERVED = np.random.default_rng(1).poisson(summary(np.array([-2.5, 5.0, 1.0]))[0])


def loss(theta):
    expected, peak, sick_days = summary(theta)
    likelihood = negative_binomial(OBSERVED, expected + 1e-6, 20.0).sum()
    likelihood += stats.poisson.logpmf(OBSERVED[-7:].sum(), 7 * peak) / 100
    prior = stats.norm.logpdf(theta, loc=[-2.5, 4.0, 0.0], scale=2.0).sum()
    prior += stats.expon.logpdf(sick_days, scale=1e6)
    prior += stats.lognorm(0.5, scale=2.5).logpdf(reproduction_number(unpack(theta)))
    return -(likelihood + prior)


def start():
    return np.array([-2.6, 4.5, 0.3])
