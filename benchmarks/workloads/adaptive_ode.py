"""A driven Van der Pol oscillator by Bogacki-Shampine 3(2): a `while` that picks its own steps."""

import math

from workload import WHOLE_LOOPS, Peer, Workload


def acceleration(t, x, v, mu, drive):
    return mu * (1.0 - x * x) * v - x + drive * math.cos(t)


def adaptive_ode(x, v, mu, drive, t_end, tol):
    t, h, energy = 0.0, 1e-3, 0.0
    a1 = acceleration(t, x, v, mu, drive)
    while t < t_end:
        h = min(h, t_end - t)
        v2 = v + 0.5 * h * a1
        a2 = acceleration(t + 0.5 * h, x + 0.5 * h * v, v2, mu, drive)
        v3 = v + 0.75 * h * a2
        a3 = acceleration(t + 0.75 * h, x + 0.75 * h * v2, v3, mu, drive)
        x_new = x + h * (2.0 * v + 3.0 * v2 + 4.0 * v3) / 9.0
        v_new = v + h * (2.0 * a1 + 3.0 * a2 + 4.0 * a3) / 9.0
        a4 = acceleration(t + h, x_new, v_new, mu, drive)
        error_x = -5.0 * v + 6.0 * v2 + 8.0 * v3 - 9.0 * v_new
        error_v = -5.0 * a1 + 6.0 * a2 + 8.0 * a3 - 9.0 * a4
        error = h * math.sqrt(error_x**2 + error_v**2) / (72.0 * tol)
        if error <= 1.0:
            energy += 0.5 * h * (x * x + x_new * x_new)
            t, x, v, a1 = t + h, x_new, v_new, a4
        h *= min(5.0, max(0.2, 0.9 * error ** (-1.0 / 3.0)))
    return energy


def inputs(rng):
    return rng.uniform(1.0, 2.0), rng.uniform(0.5, 1.0), 1.5, 0.8, 50.0, 1e-8


def for_jax():
    import jax.numpy as jnp
    from jax import lax

    def acceleration(t, x, v, mu, drive):
        return mu * (1.0 - x * x) * v - x + drive * jnp.cos(t)

    def adaptive_ode(x, v, mu, drive, t_end, tol):
        def step(state):
            h, (t, x, v, a1, energy) = state
            h = jnp.minimum(h, t_end - t)
            v2 = v + 0.5 * h * a1
            a2 = acceleration(t + 0.5 * h, x + 0.5 * h * v, v2, mu, drive)
            v3 = v + 0.75 * h * a2
            a3 = acceleration(t + 0.75 * h, x + 0.75 * h * v2, v3, mu, drive)
            x_new = x + h * (2.0 * v + 3.0 * v2 + 4.0 * v3) / 9.0
            v_new = v + h * (2.0 * a1 + 3.0 * a2 + 4.0 * a3) / 9.0
            a4 = acceleration(t + h, x_new, v_new, mu, drive)
            error_x = -5.0 * v + 6.0 * v2 + 8.0 * v3 - 9.0 * v_new
            error_v = -5.0 * a1 + 6.0 * a2 + 8.0 * a3 - 9.0 * a4
            error = h * jnp.sqrt(error_x**2 + error_v**2) / (72.0 * tol)
            moved = t + h, x_new, v_new, a4, energy + 0.5 * h * (x * x + x_new * x_new)
            pairs = zip(moved, state[1], strict=True)
            kept = tuple(jnp.where(error <= 1.0, new, old) for new, old in pairs)
            return h * jnp.clip(0.9 * error ** (-1.0 / 3.0), 0.2, 5.0), kept

        start = 1e-3, (0.0, x, v, acceleration(0.0, x, v, mu, drive), 0.0)
        return lax.while_loop(lambda state: state[1][0] < t_end, step, start)[1][4]

    return adaptive_ode


# JAX has no reverse mode for while_loop.
PEERS = [Peer("jax", for_jax, forward=True, xla_flags=WHOLE_LOOPS), Peer("numba")]
WORKLOAD = Workload(adaptive_ode, "scalar", inputs, (0, 1, 2, 3), PEERS)
