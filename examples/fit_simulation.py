"""Fits the rates of a predator-prey simulation to noisy counts, with error bars and a plot.

pip install ".[examples]" && python examples/fit_simulation.py [fit.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize

import anfir

NAMES = "prey births", "predation", "predator births", "predator deaths"
TRUTH, GUESS = np.array([1.1, 0.4, 0.1, 0.4]), np.array([1.0, 0.5, 0.12, 0.35])
INTERVAL, NOISE = 0.5, 0.15  # between counts; the standard deviation of their logarithms


def change(state, rates):
    prey, predators = state
    return state * np.array([rates[0] - rates[1] * predators, rates[2] * prey - rates[3]])


def simulate(rates, count, interval=INTERVAL, substeps=10):
    states, state, h = np.empty((count, 2)), np.array([10.0, 2.0]), interval / substeps
    for k in range(count):
        states[k] = state
        for _ in range(substeps):
            state = state + h * change(state + h / 2 * change(state, rates), rates)
    return states


def residuals(rates, counts):
    return np.log(simulate(rates, len(counts)) / counts).ravel() / NOISE


def misfit(rates, counts):
    """The negative log-likelihood, so the inverse of its Hessian is the covariance."""
    return 0.5 * np.sum(residuals(rates, counts) ** 2)


def observe(count=40):
    return simulate(TRUTH, count) * np.exp(NOISE * np.random.default_rng(0).normal(size=(count, 2)))


def fit(counts):
    """The rates by two optimisers, and their covariance."""
    bounds = optimize.Bounds(GUESS / 2, GUESS * 2)
    descent = optimize.minimize(
        anfir.value_and_grad(misfit), GUESS, (counts,), jac=True, bounds=bounds
    )
    squares = optimize.least_squares(
        anfir.compile(residuals), GUESS, anfir.jacobian(residuals), bounds, args=(counts,)
    )
    return descent.x, squares.x, np.linalg.inv(anfir.hessian(misfit)(squares.x, counts))


def plot(counts, rates, covariance, path):
    times = np.linspace(0, INTERVAL * (len(counts) - 1), 300)
    curves = simulate(rates, len(times), times[1])
    slopes = anfir.jacobian(simulate)(rates, len(times), times[1])
    bands = 2 * np.sqrt(np.sum(slopes @ covariance * slopes, axis=-1))
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for k, name in enumerate(("prey", "predators")):
        curve, band, colour = curves[:, k], bands[:, k], f"C{k}"
        axes.plot(INTERVAL * np.arange(len(counts)), counts[:, k], ".", color=colour)
        axes.plot(times, curve, color=colour, label=name)
        axes.fill_between(times, curve - band, curve + band, color=colour, alpha=0.25, linewidth=0)
    axes.set(xlabel="time", ylabel="population", title="Counts, fit and two standard errors")
    axes.legend()
    figure.savefig(path, dpi=120)


def main(path="fit.png"):
    counts = observe()
    by_descent, rates, covariance = fit(counts)
    errors = np.sqrt(np.diag(covariance))
    print(f"{'':16}{'true':>6}{'minimize':>10}{'least_squares':>17}")
    for row in zip(NAMES, TRUTH, by_descent, rates, errors, strict=True):
        print("{:16}{:6.3f}{:10.3f}{:8.3f} +- {:.3f}".format(*row))
    plot(counts, rates, covariance, path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
