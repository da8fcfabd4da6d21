"""Fits a GJR-GARCH(1,1) volatility model by its gradient, and times it beside plain NumPy.

The returns are simulated from a seeded generator, so the true parameters are known.
"""

import argparse
import math
import timeit

import numpy as np

import anfir

NAMES = ("mu", "omega", "alpha", "gamma", "beta")
TRUE = np.array([0.03, 0.05, 0.04, 0.10, 0.86])
START = np.array([0.0, 0.3, 0.15, 0.02, 0.5])


def loss(params, returns):
    """The mean negative log-likelihood: ordinary Python, with a loop and a branch."""
    mu, omega, alpha, gamma, beta = params
    variance = np.mean(returns**2)
    total = 0.0
    for r in returns:
        shock = r - mu
        total += math.log(2 * math.pi * variance) + shock**2 / variance
        if shock < 0:
            variance = omega + (alpha + gamma) * shock**2 + beta * variance
        else:
            variance = omega + alpha * shock**2 + beta * variance
    return 0.5 * total / len(returns)


def simulate(params, days):
    mu, omega, alpha, gamma, beta = params
    variance = omega / (1 - alpha - gamma / 2 - beta)
    returns = np.empty(days)
    for day, noise in enumerate(np.random.default_rng(0).normal(size=days)):
        shock = math.sqrt(variance) * noise
        returns[day] = mu + shock
        variance = omega + (alpha + gamma * (shock < 0)) * shock**2 + beta * variance
    return returns


def fit(value_and_grad, params, returns, steps=500):
    """Adam with a falling rate. All but `mu` are kept positive, and so is the variance."""
    mean = square = 0.0
    for step in range(1, steps + 1):
        _, gradient = value_and_grad(params, returns)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
        params = params - 0.01 * (1 - step / steps) * direction
        params[1:] = np.maximum(params[1:], 1e-6)
    return params


def seconds(fn, *args, repeat):
    return min(timeit.repeat(lambda: fn(*args), number=1, repeat=repeat))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=100_000, help="default: %(default)s")
    days = parser.parse_args().days
    if days < 2:
        parser.error("--days must be at least 2")
    returns = simulate(TRUE, days)

    value, value_and_grad = anfir.compile(loss), anfir.value_and_grad(loss)
    first_calls = [seconds(fn, START, returns, repeat=1) for fn in (value, value_and_grad)]
    fitted = fit(value_and_grad, START, returns)

    print(f"GJR-GARCH(1,1), fitted by its gradient to {days:,} simulated returns\n")
    print(f"{'':8}{'start':>9}{'true':>9}{'fitted':>9}")
    for name, *row in zip(NAMES, START, TRUE, fitted, strict=True):
        print(f"{name:8}" + "".join(f"{x:9.4f}" for x in row))
    print(f"{'loss':8}" + "".join(f"{value(p, returns):9.4f}" for p in (START, TRUE, fitted)))
    print(f"\nLoss at the fit: {value(fitted, returns):.12f} by anfir,", end=" ")
    print(f"{loss(fitted, returns):.12f} by plain NumPy\n")

    plain = seconds(loss, fitted, returns, repeat=3)
    print(f"{'':24}{'best call':>12}{'speed-up':>10}{'first call':>12}")
    print(f"{'plain NumPy, value':24}{1e3 * plain:9.3f} ms")
    rows = {"anfir, value": value, "anfir, value + gradient": value_and_grad}
    for (label, fn), first in zip(rows.items(), first_calls, strict=True):
        best = seconds(fn, fitted, returns, repeat=50)
        print(f"{label:24}{1e3 * best:9.3f} ms{plain / best:9.0f}x{first:10.2f} s")
    print("\nBoth speed-ups are over plain NumPy's value alone. A first call includes compiling.")


if __name__ == "__main__":
    main()
