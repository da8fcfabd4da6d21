"""The gradient of two ODE fits, beside diffrax: python benchmarks/ode_gradients.py

Each system runs at the loosest tolerance at which its gradient is right to one part in a million.
diffrax gets the fastest of its suitable solvers and adjoints.
"""

import functools
import itertools
import timeit

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import odeint, solve_ivp

import anfir

ACCURACY, TOLERANCES = 1e-6, [10.0**-k for k in range(4, 12)]


def predators(t, y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]]


def robertson(t, y, p):
    made, lost = 0.04 * p[0] * y[0] - 1e4 * p[1] * y[1] * y[2], 3e7 * p[2] * y[1] ** 2
    return [-made, made - lost, lost]


PROBLEMS = {  # the function, the start, the times, the parameters, and each system's solvers
    "non-stiff": (
        *(predators, [1.0, 1.0], np.linspace(0, 10, 21), np.array([1.5, 1.0, 1.0, 3.0])),
        *(["RK45", "DOP853", "odeint"], [diffrax.Tsit5, diffrax.Dopri8]),
    ),
    "stiff": (
        *(robertson, [1.0, 0.0, 0.0], np.r_[0, np.logspace(-2, 4, 20)], np.array([1.1, 0.9, 1.2])),
        *(["odeint", "LSODA", "BDF", "Radau"], [diffrax.Kvaerno5]),
    ),
}


def with_anfir(f, start, times, method):
    def loss(p, tolerance):
        options = {"args": (p,), "rtol": tolerance, "atol": 1e-3 * tolerance}
        if method == "odeint":
            return np.sum((odeint(f, start, times, tfirst=True, **options) - 0.5) ** 2)
        return np.sum((solve_ivp(f, (0, times[-1]), start, method, times, **options).y - 0.5) ** 2)

    return anfir.grad(loss)


def with_diffrax(f, start, times, solver, is_forward):
    def loss(p, tolerance):
        found = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda *given: jnp.stack(f(*given))),
            *(solver(), 0.0, times[-1], None, jnp.array(start), p),
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=diffrax.PIDController(tolerance, 1e-3 * tolerance),
            adjoint=diffrax.ForwardMode() if is_forward else diffrax.RecursiveCheckpointAdjoint(),
        )
        return jnp.sum((found.ys - 0.5) ** 2)

    gradient = jax.jit((jax.jacfwd if is_forward else jax.grad)(loss))
    return lambda p, tolerance: np.asarray(gradient(p, tolerance))


def report(name, gradient, p, exact):
    for tolerance in TOLERANCES:
        error = np.linalg.norm(gradient(p, tolerance) - exact) / np.linalg.norm(exact)
        if error < ACCURACY:
            break
    seconds = min(timeit.repeat(functools.partial(gradient, p, tolerance), number=3, repeat=9)) / 3
    print(
        f"  {name:28}{seconds * 1e3:9.3f} ms   rtol {tolerance:.0e}   error {error:.0e}", flush=True
    )


def main():
    jax.config.update("jax_enable_x64", True)
    for problem, (f, start, times, p, methods, solvers) in PROBLEMS.items():
        print(problem)
        exact = with_anfir(f, start, times, methods[0])(p, 1e-12)
        for method in methods:
            report(f"anfir, {method}", with_anfir(f, start, times, method), p, exact)
        for solver, is_forward in itertools.product(solvers, (False, True)):
            name = f"diffrax, {solver.__name__}{', forward' if is_forward else ''}"
            report(name, with_diffrax(f, start, times, solver, is_forward), p, exact)


if __name__ == "__main__":
    main()
