"""The programs whose stages are in stages.tar.xz. `CALLS` has each with its arguments."""

import numpy as np

import anfir


def complex_arrays(z, w):
    z[0] = w * z[1]
    return np.exp(z) * w.conjugate() + 1j, np.abs(z), z.sum(), w / (w + 1)


def complex_printing(z, w):
    print("values", z * w)
    return z.real + w.imag


def complex_scalar_printing(w):
    print(w * w, f"{w:.2f}")


def complex_fourier(z, x):
    return np.fft.ifft(np.fft.fft(z) * 2), np.fft.rfft(x)


def complex_solve(a, b):
    return np.linalg.solve(a, b), a @ b


def spectrum(x):
    return np.sum(np.abs(np.fft.fft(x * (1 + 2j))) ** 2)


def mixed_orders(f, c):
    y = f * c + np.sin(f)
    f += c
    return y, 2 * f, (2 * f).reshape(-1), y.T @ c, y.sum(axis=0)


def mixed_orders_loss(f, c):
    return np.sum(np.tanh(f * c).reshape(-1) * np.arange(6))


def indexing(x, rows):
    counts = np.zeros(4)
    np.add.at(counts, rows, x[rows])
    x[x < 0] = 0.5
    return counts, np.cumsum(x), x[rows[::-1]], np.concatenate([x[-2:], counts])


def indexing_loss(x, rows):
    counts = np.zeros(4)
    np.add.at(counts, rows, x[rows] ** 2)
    return np.sum(np.cumsum(counts) ** 2)


def containers(x, n):
    squares, totals = [], {"even": 0.0, "odd": 0.0}
    for k in range(n):
        squares.append(x[k] ** 2)
        if k % 2:
            totals["odd"] += x[k]
        else:
            totals["even"] += x[k]
    return squares.pop(), squares, totals


class Account:
    def __init__(self, balance):
        self.balance, self.history = balance, [balance]


def written_back(account, amounts):
    for amount in amounts:
        account.balance += amount
        account.history.append(account.balance)
    return len(account.history)


def handling(x, k):
    try:
        y = x[k]
    except IndexError:
        print("no element", k)
        y = -1.0
    finally:
        x[0] = 7.0
    return y


def raising(x):
    x[0] = 1.0
    if x.sum() > 0:
        raise ValueError("the sum is positive")
    return x


def cool(u, steps):
    for _ in range(steps):
        u = u - 0.1 * u**2
    return u


def cooled(u, steps):
    return np.sum(np.sqrt(cool(u, steps)))


def checkpointed(u, steps):
    return np.sum(anfir.checkpoint(cool)(u, steps) ** 2)


def tangent(x, v):
    return anfir.jvp(lambda x: np.sin(x) * np.max(x), (x,), (v,))


def mapped(rows, w):
    return anfir.vmap(lambda row: np.tanh(row @ w) if row[0] > 0 else row.sum())(rows)


@anfir.custom_vjp
def softplus(x):
    return np.log1p(np.exp(x))


softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g / (1 + np.exp(-x)),))


def custom(x):
    return np.sum(softplus(x) * x)


X, Z = np.array([0.5, -1.0, 2.0, 1.5]), np.array([1 + 2j, -0.5j, 0.25 - 1j])
C = np.array([[0.5, -1.0, 2.0], [-0.25, 1.5, 0.75]])
F, ROWS = np.asfortranarray(C[::-1] + 1), np.array([3, 0, 3, -3])
CALLS = {
    "complex_arrays": (complex_arrays, Z, 0.5 - 2j),
    "complex_printing": (complex_printing, Z, 0.5 - 2j),
    "complex_scalar_printing": (complex_scalar_printing, 0.5 - 2j),
    "complex_fourier": (complex_fourier, Z, X),
    "complex_solve": (complex_solve, np.array([[2, 1j], [1 - 1j, 3]]), Z[:2].copy()),
    "complex_grad": (anfir.grad(spectrum), X),
    "mixed_orders": (mixed_orders, F, C),
    "mixed_orders_grad": (anfir.grad(mixed_orders_loss), F, C),
    "indexing": (indexing, X, ROWS),
    "indexing_grad": (anfir.grad(indexing_loss), X, ROWS),
    "containers": (containers, X, 4),
    "written_back": (written_back, Account(1.0), X),
    "handling": (handling, X, 9),
    "raising": (raising, X),
    "grad": (anfir.grad(cooled), np.abs(X), 3),
    "checkpoint": (anfir.grad(checkpointed), X, 3),
    "jvp": (tangent, X, X[::-1].copy()),
    "vmap": (mapped, C, X[:3].copy()),
    "custom_vjp": (anfir.grad(custom), X),
}
