"""Fits a drug's absorption and elimination to a table of blood levels, with error bars.

pip install ".[examples]" && python examples/pharmacokinetics.py [pharmacokinetics.png]
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import optimize
from scipy.integrate import solve_ivp

import anfir

NAMES = ["absorption (1/h)", "volume (L)", "top elimination (mg/h)", "half saturation (mg/L)"]
TRUTH, GUESS = np.array([1.2, 30.0, 25.0, 4.0]), np.array([0.5, 50.0, 10.0, 1.0])
HOURS = np.array([0.25, 0.5, 1, 2, 4, 6, 8, 12, 16])


def rates(t, amounts, absorption, volume, top, half):
    """The drug passes from the gut to the blood, and is cleared by an enzyme that saturates."""
    gut, level = amounts[0], amounts[1] / volume
    return [-absorption * gut, absorption * gut - top * level / (half + level)]


def levels(logs, dose, hours):
    """The parameters are fitted by their logarithms, which keeps them positive."""
    p = np.exp(logs)
    run = solve_ivp(rates, (0, hours[-1]), [dose, 0], t_eval=hours, args=tuple(p), rtol=1e-8)
    return run.y[1] / p[1]


sensitivities = anfir.jacobian(levels)


def misfit(logs, table):
    """Minus the log-likelihood. This is ordinary pandas and SciPy, with no sensitivities in it."""
    total = 0.0
    for dose, rows in table.groupby("dose"):
        predicted = levels(logs, dose, rows["hours"].to_numpy())
        total += np.sum(((predicted - rows["level"].to_numpy()) / rows["error"].to_numpy()) ** 2)
    return total / 2


def observe(doses=(100.0, 300.0, 600.0)):
    """A simulated study, with a row for each blood sample."""
    table = pd.DataFrame([(d, h) for d in doses for h in HOURS], columns=["dose", "hours"])
    exact = np.concatenate([levels(np.log(TRUTH), dose, HOURS) for dose in doses])
    error = 0.1 + 0.05 * exact  # of the assay
    return table.assign(level=np.random.default_rng(0).normal(exact, error), error=error)


def fit(table):
    """The logarithms of the parameters, and their covariance."""
    evaluate, start = anfir.value_and_grad(misfit), np.log(GUESS)
    bounds = optimize.Bounds(start - 2, start + 2)
    best = optimize.minimize(evaluate, start, args=(table,), jac=True, bounds=bounds)
    if not best.success:
        raise RuntimeError(f"the fit failed: {best.message}")
    information = 0.0  # Fisher's
    for dose, rows in table.groupby("dose"):
        slopes = sensitivities(best.x, dose, rows["hours"].to_numpy(copy=True))
        information += slopes.T / rows["error"].to_numpy() ** 2 @ slopes
    return best.x, np.linalg.inv(information)


def plot(table, logs, covariance, path):
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes, hours = figure.subplots(), np.linspace(0, HOURS[-1], 200)
    for dose, rows in table.groupby("dose"):
        curve, slopes = levels(logs, dose, hours), sensitivities(logs, dose, hours)
        band = 1.96 * np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))
        (line,) = axes.plot(hours, curve, label=f"{dose:.0f} mg")
        axes.fill_between(hours, curve - band, curve + band, color=line.get_color(), alpha=0.25)
        axes.errorbar(rows["hours"], rows["level"], rows["error"], fmt="o", color=line.get_color())
    axes.set(xlabel="hours after the dose", ylabel="blood level (mg/L)")
    axes.set_title("Samples, and the fitted model with its 95% confidence band")
    axes.legend()
    figure.savefig(path, dpi=120)


def main(path="pharmacokinetics.png"):
    table = observe()
    logs, covariance = fit(table)
    fitted = np.exp(logs)
    errors = fitted * np.sqrt(np.diag(covariance))
    print(pd.DataFrame({"true": TRUTH, "fitted": fitted, "error": errors}, NAMES).round(2))
    plot(table, logs, covariance, path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
