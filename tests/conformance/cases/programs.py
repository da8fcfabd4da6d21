"""Whole programs from working science and ML, typed the way their authors would type them."""

import numpy as np

from conformance.spec import case


def lotka_volterra(t, y, alpha, beta, gamma, delta):
    prey, predator = y
    return np.array([alpha * prey - beta * prey * predator, (delta * prey - gamma) * predator])


def bogacki_shampine(f, span, y0, args=(), rtol=1e-4, atol=1e-7):
    t, t_end = span
    y = np.array(y0, dtype=float)
    h = 0.1
    k1 = f(t, y, *args)
    while t < t_end - 1e-12:
        h = min(h, t_end - t)
        k2 = f(t + h / 2, y + h / 2 * k1, *args)
        k3 = f(t + 3 * h / 4, y + 3 * h / 4 * k2, *args)
        y_new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = f(t + h, y_new, *args)
        error = h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8)
        ratio = np.sqrt(np.mean((error / (atol + rtol * np.abs(y_new))) ** 2))
        if ratio <= 1:
            t, y, k1 = t + h, y_new, k4
        h *= min(5, max(0.2, 0.9 * ratio ** (-1 / 3)))
        if h < 1e-10:
            raise RuntimeError(f"step size underflow at t={t:.3g}")
    return y


@case(lambda r: (np.array([1.5, 1.0, 3.0, 1.0]), [1.0, 1.2], 2.0), wrt=(0, 1, 2))
def adaptive_step_ode(theta, y0, t_end):
    y = bogacki_shampine(lotka_volterra, (0, t_end), y0, args=tuple(theta), rtol=1e-5)
    return float(np.sum((y - [2.0, 1.0]) ** 2))
