"""Whole programs from working science and ML, typed the way their authors would type them."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from conformance.spec import case


def _track(r, steps):
    ys = np.cumsum(r.normal(size=(steps, 2)), axis=0)
    ys[3] = np.nan
    return np.array([-1.0, -0.5]), ys


@case(lambda r: _track(r, 12), lambda r: _track(r, 40), wrt=(0,))
def kalman_filter_likelihood(log_noise, ys, dt=0.5):
    """Constant-velocity tracker; a row of NaN is a missed observation."""
    q, r = np.exp(log_noise)
    F = np.eye(4)
    F[0, 2] = F[1, 3] = dt
    H = np.eye(2, 4)
    Q = q * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
    R = r * np.eye(2)
    x, P = np.zeros(4), 10 * np.eye(4)
    loglik = 0
    for y in ys:
        x = F @ x
        P = F @ P @ F.T + Q
        if np.isnan(y).any():
            continue
        v = y - H @ x
        S = H @ P @ H.T + R
        K = P @ H.T @ np.linalg.inv(S)
        x += K @ v
        P = (np.eye(4) - K @ H) @ P
        loglik -= 0.5 * (v @ np.linalg.solve(S, v) + np.log(np.linalg.det(2 * np.pi * S)))
    return -loglik


def _hmm(r):
    sequences = [r.integers(0, 5, size=n).tolist() for n in (7, 1, 12)]
    return r.normal(size=3), r.normal(size=(3, 3)), r.normal(size=(3, 5)), sequences


@case(_hmm, wrt=(0, 1, 2))
def hmm_forward(start, transition, emission, sequences):
    """Mean negative log-likelihood per symbol, over sequences of unequal length."""
    log_pi = start - special.logsumexp(start)
    log_A = transition - special.logsumexp(transition, axis=1, keepdims=True)
    log_B = special.log_softmax(emission, axis=-1)

    def forward(obs):
        alpha = np.full((len(obs), len(log_pi)), -np.inf)
        alpha[0] = log_pi + log_B[:, obs[0]]
        for t, symbol in enumerate(obs[1:], start=1):
            alpha[t] = special.logsumexp(alpha[t - 1][:, None] + log_A, axis=0) + log_B[:, symbol]
        return special.logsumexp(alpha[-1])

    return -sum(forward(obs) for obs in sequences) / sum(map(len, sequences))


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


@case(lambda r: (1.5, r.normal(size=9)), lambda r: (-2.0, 90 + r.normal(size=20)), wrt=(0, 1))
def newton_with_line_search(lam, source):
    """The Bratu problem u'' + lam exp(u) + source = 0 with u(0) = u(1) = 0."""
    n = source.size
    h = 1 / (n + 1)
    D2 = (np.diag(np.ones(n - 1), -1) - 2 * np.eye(n) + np.diag(np.ones(n - 1), 1)) / h**2
    residual = lambda u: D2 @ u + lam * np.exp(u) + source
    u = np.zeros(n)
    for _ in range(50):
        F = residual(u)
        if np.linalg.norm(F, np.inf) < 1e-10:
            break
        step = np.linalg.solve(D2 + np.diag(lam * np.exp(u)), -F)
        t = 1
        while np.linalg.norm(residual(u + t * step)) > (1 - 1e-4 * t) * np.linalg.norm(F):
            t /= 2
        u += t * step
    else:
        raise RuntimeError("Newton did not converge")
    return h * u.sum()


def conjugate_gradient(matvec, b, x0=None, precondition=None, tol=1e-12, maxiter=None):
    if maxiter is None:
        maxiter = 10 * len(b)
    x = np.zeros_like(b) if x0 is None else x0.copy()
    r = b - matvec(x)
    p = rz_old = None
    for k in range(maxiter):
        z = precondition(r) if precondition else r
        rz = r.dot(z)
        p = z.copy() if p is None else z + (rz / rz_old) * p
        Ap = matvec(p)
        alpha = rz / p.dot(Ap)
        x += alpha * p
        r -= alpha * Ap
        rz_old = rz
        if np.linalg.norm(r) < tol * np.linalg.norm(b):
            return x, {"converged": True, "iterations": k + 1}
    return x, {"converged": False, "iterations": maxiter}


@case(lambda r: (r.normal(size=8), r.normal(size=(30, 8)), r.normal(size=30)), wrt=(0, 1, 2))
def ridge_penalty_by_conjugate_gradient(log_penalty, X, y):
    lam = np.exp(log_penalty)
    A, b = X[:20], y[:20]
    jacobi = (A**2).sum(0) + lam
    w, info = conjugate_gradient(
        lambda v: A.T @ (A @ v) + lam * v, A.T @ b, precondition=lambda v: v / jacobi
    )
    assert info["converged"], "CG failed"
    return np.mean((X[20:] @ w - y[20:]) ** 2)


@dataclass
class TreeWeights:
    embedding: np.ndarray
    compose: np.ndarray
    bias: np.ndarray
    readout: np.ndarray


VOCABULARY = {w: i for i, w in enumerate("<unk> the film was not very good dull".split())}
REVIEWS = [
    ((("The", "film"), ("was", ("not", ("very", "good")))), 0),
    (("not", "dull"), 1),
    ("splendid", 1),
]


def _tree_weights(r):
    return TreeWeights(*(0.5 * r.normal(size=s) for s in [(8, 4), (4, 8), 4, (2, 4)]))


@case(lambda r: (_tree_weights(r), REVIEWS), lambda r: (_tree_weights(r), REVIEWS[1:]), wrt=(0,))
def tree_recursive_network(w, examples):
    def encode(node):
        if isinstance(node, str):
            return w.embedding[VOCABULARY.get(node.lower(), 0)]
        left, right = node
        return np.tanh(w.compose @ np.concatenate([encode(left), encode(right)]) + w.bias)

    losses = []
    for tree, label in examples:
        logits = w.readout @ encode(tree)
        probs = np.exp(logits - logits.max())
        probs /= probs.sum()
        losses.append(-np.log(probs[label]))
    return np.mean(losses) + 1e-3 * np.sum(w.compose**2)


def softmin(*values, gamma):
    lowest = min(values)
    return lowest - gamma * math.log(sum(math.exp((lowest - v) / gamma) for v in values))


@case(
    lambda r: (r.normal(size=(7, 2)), r.normal(size=(9, 2)), 0.5),
    lambda r: (r.normal(size=(10, 3)), r.normal(size=(10, 3)), 1.0, 3),
    wrt=(0, 1),
)
def soft_dtw(x, y, gamma, band=None):
    n, m = len(x), len(y)
    D = ((x[:, np.newaxis, :] - y[np.newaxis, :, :]) ** 2).sum(-1)
    R = np.full((n + 1, m + 1), np.inf)
    R[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            if band is not None and abs(i - j) > band:
                continue
            best = softmin(R[i - 1, j], R[i, j - 1], R[i - 1, j - 1], gamma=gamma)
            R[i, j] = D[i - 1, j - 1] + best
    return R[n, m]


def gravity(pos, mass, G=1.0):
    diff = pos[None, :, :] - pos[:, None, :]
    dist = np.sqrt((diff**2).sum(axis=-1))
    np.fill_diagonal(dist, np.inf)
    return G * np.sum(mass[None, :, None] * diff / dist[..., None] ** 3, axis=1)


@case(
    lambda r: (2 * r.normal(size=(5, 3)), 0.3 * r.normal(size=(5, 3)), r.uniform(0.5, 2, 5), 20),
    wrt=(0, 1, 2),
)
def n_body_trajectory(pos, vel, mass, steps, dt=0.01, save_every=5):
    """Leapfrog. The square root of the zero diagonal must not poison the gradient."""
    pos, vel = pos.copy(), vel.copy()
    vel -= np.average(vel, axis=0, weights=mass)
    acc = gravity(pos, mass)
    frames = [pos.copy()]
    for step in range(1, steps + 1):
        vel += 0.5 * dt * acc
        pos += dt * vel
        acc = gravity(pos, mass)
        vel += 0.5 * dt * acc
        if step % save_every == 0:
            frames.append(pos.copy())
    trajectory = np.stack(frames)
    return np.linalg.norm(np.diff(trajectory, axis=0), axis=-1).sum()


def apply_boundaries(u):
    u[0, :] = u[-1, :] = 0
    u[:, 0] = u[:, 1]
    u[:, -1] = u[:, -2]


@case(lambda r: (r.uniform(1, 2, size=(10, 12)), r.normal(size=(25, 4)), (4, 5)), wrt=(0, 1))
def wave_equation_misfit(speed, observed, source):
    """Full-waveform inversion: three buffers rotate, and a helper writes the boundaries."""
    dx, dt = 1.0, 0.3
    nt = observed.shape[0]
    courant = (speed * dt / dx) ** 2
    u_prev, u, u_next = (np.zeros(speed.shape) for _ in range(3))
    traces = np.empty_like(observed)
    inner = (slice(1, -1), slice(1, -1))
    for n in range(nt):
        lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[inner]
        u_next[inner] = 2 * u[inner] - u_prev[inner] + courant[inner] * lap
        a = (np.pi * 0.4 * (n * dt - 2)) ** 2
        u_next[source] += (1 - 2 * a) * np.exp(-a)
        apply_boundaries(u_next)
        u_prev, u, u_next = u, u_next, u_prev
        traces[n] = u[2, 1::3]
    return 0.5 * np.sum((traces - observed) ** 2)


def rbf(r2):
    return np.exp(-0.5 * r2)


def matern52(r2):
    r = np.sqrt(5 * np.maximum(r2, 1e-12))
    return (1 + r + r**2 / 3) * np.exp(-r)


KERNELS = {"rbf": rbf, "matern52": matern52}


def _regression(r):
    X = r.uniform(-2, 2, size=(14, 2))
    return 0.3 * r.normal(size=4), X, np.sin(X[:, 0]) + 0.1 * r.normal(size=14)


@case(_regression, lambda r: (*_regression(r), "matern52"), wrt=(0, 1, 2))
def gaussian_process_likelihood(theta, X, y, kernel="rbf"):
    if kernel not in KERNELS:
        raise ValueError(f"unknown kernel {kernel!r}")
    amplitude, noise, *lengths = np.exp(theta)
    Z = X / np.array(lengths)
    sq = np.sum(Z**2, 1).reshape(-1, 1) + np.sum(Z**2, 1) - 2 * np.dot(Z, Z.T)
    K = amplitude**2 * KERNELS[kernel](sq)
    K[np.diag_indices_from(K)] += noise**2
    try:
        L = np.linalg.cholesky(K)
    except np.linalg.LinAlgError:
        return np.inf
    alpha = linalg.cho_solve((L, True), y)
    return 0.5 * y.dot(alpha) + np.log(np.diag(L)).sum() + len(y) / 2 * np.log(2 * np.pi)


@case(lambda r: (0.4 * r.normal(size=30), r.normal(size=(25, 3)), 3), wrt=(0, 1))
def gaussian_mixture(flat, X, k):
    """Parameters arrive as the one flat vector that an optimiser hands over."""
    n, d = X.shape
    logits, means, factors = np.split(flat, [k, k + k * d])
    means, factors = means.reshape(k, d), factors.reshape(k, -1)
    log_p = np.zeros((n, k))
    for j, (mu, packed) in enumerate(zip(means, factors)):
        L = np.diag(np.exp(packed[:d]))
        L[np.tril_indices(d, -1)] = packed[d:]
        z = linalg.solve_triangular(L, (X - mu).T, lower=True)
        log_p[:, j] = -0.5 * np.einsum("ij,ij->j", z, z) - packed[:d].sum()
    log_p += np.log(special.softmax(logits)) - 0.5 * d * math.log(2 * math.pi)
    return -special.logsumexp(log_p, axis=1).mean()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _lstm(r):
    params = {"embed": r.normal(size=(6, 4)), "Wy": r.normal(size=(4, 6)), "by": np.zeros(6)}
    for layer in range(2):
        params[f"W{layer}"] = 0.4 * r.normal(size=(8, 16))
        params[f"b{layer}"] = 0.1 * r.normal(size=16)
    return params, r.integers(0, 6, size=(3, 7)), np.array([6, 3, 5])


@case(_lstm, wrt=(0,))
def lstm_language_model(params, tokens, lengths, layers=2):
    batch, T = tokens.shape
    hidden = params["Wy"].shape[0]
    h = [np.zeros((batch, hidden)) for _ in range(layers)]
    c = [np.zeros((batch, hidden)) for _ in range(layers)]
    loss = 0.0
    for t in range(T - 1):
        x = params["embed"][tokens[:, t]]
        for n in range(layers):
            gates = np.hstack((x, h[n])) @ params[f"W{n}"] + params[f"b{n}"]
            i, f, o, g = np.split(gates, 4, axis=1)
            c[n] = sigmoid(f + 1) * c[n] + sigmoid(i) * np.tanh(g)
            x = h[n] = sigmoid(o) * np.tanh(c[n])
        logits = x @ params["Wy"] + params["by"]
        log_probs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        loss -= (log_probs[np.arange(batch), tokens[:, t + 1]] * (t < lengths)).sum()
    decay = sum((v**2).sum() for name, v in params.items() if name.startswith("W"))
    return loss / lengths.sum() + 1e-3 * decay


def layer_norm(x, g, b, eps=1e-5):
    return g * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) + b


def linear(x, w, b):
    return x @ w + b


def causal_attention(x, qkv, proj, heads):
    B, T, C = x.shape
    q, k, v = linear(x, **qkv).reshape(B, T, 3, heads, C // heads).transpose(2, 0, 3, 1, 4)
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    scores = np.where(np.tril(np.ones((T, T), dtype=bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return linear((weights @ v).transpose(0, 2, 1, 3).reshape(B, T, C), **proj)


def _transformer(r):
    def dense(n, m):
        return {"w": 0.3 * r.normal(size=(n, m)), "b": 0.1 * r.normal(size=m)}

    def block():
        return {
            "norms": [{"g": np.ones(8), "b": np.zeros(8)} for _ in range(2)],
            "attn": {"qkv": dense(8, 24), "proj": dense(8, 8)},
            "mlp": (dense(8, 16), dense(16, 8)),
        }

    return [block(), block()], r.normal(size=(2, 5, 8))


@case(_transformer, wrt=(0, 1))
def transformer_blocks(blocks, x):
    target = x[:, 1:]
    for block in blocks:
        x = x + causal_attention(layer_norm(x, **block["norms"][0]), **block["attn"], heads=2)
        up, down = block["mlp"]
        h = linear(layer_norm(x, **block["norms"][1]), **up)
        x = x + linear(0.5 * h * (1 + special.erf(h / np.sqrt(2))), **down)
    return np.square(x[:, :-1] - target).mean()


class Dense:
    def __init__(self, n_in, n_out, rng, activation=None):
        self.W = rng.normal(size=(n_in, n_out)) / np.sqrt(n_in)
        self.b = np.zeros(n_out)
        self.activation = activation

    def forward(self, x):
        self.last_input = x
        z = x.dot(self.W) + self.b
        return z if self.activation is None else self.activation(z)


class Classifier:
    weight_decay = 1e-2

    def __init__(self, sizes, rng):
        self.layers = [Dense(a, b, rng, np.tanh) for a, b in zip(sizes[:-2], sizes[1:-1])]
        self.layers.append(Dense(sizes[-2], sizes[-1], rng))
        self.calls = 0

    @property
    def penalty(self):
        return self.weight_decay * sum(np.sum(layer.W**2) for layer in self.layers)

    @staticmethod
    def cross_entropy(logits, labels):
        one_hot = np.eye(logits.shape[1])[labels]
        return -np.mean(np.sum(one_hot * np.log(special.softmax(logits, axis=1) + 1e-12), axis=1))

    def predict(self, x):
        self.calls += 1
        for layer in self.layers:
            x = layer.forward(x)
        return x


@case(
    lambda r: (Classifier([4, 6, 5, 3], r), r.normal(size=(10, 4)), r.integers(0, 3, size=10)),
    wrt=(0, 1),
)
def model_written_as_a_class(model, x, labels):
    return model.cross_entropy(model.predict(x), labels) + model.penalty


@case(
    lambda r: (100.0, 0.25, 0.03, 95.0, r),
    lambda r: (100.0, 0.4, 0.01, 110.0, r, "put"),
    wrt=(0, 1, 2, 3),
)
def monte_carlo_asian_option(spot, vol, rate, strike, rng, kind="call", paths=200, steps=12, T=1):
    dt = T / steps
    z = rng.standard_normal((paths // 2, steps))
    z = np.concatenate([z, -z])
    log_returns = (rate - 0.5 * vol**2) * dt + vol * np.sqrt(dt) * z
    S = spot * np.exp(np.cumsum(log_returns, axis=1))
    average = S.mean(axis=1)
    if kind == "call":
        payoff = np.maximum(average - strike, 0)
    elif kind == "put":
        payoff = np.maximum(strike - average, 0)
    else:
        raise ValueError("kind must be 'call' or 'put'")
    cov = np.cov(payoff, S[:, -1])
    controlled = payoff - cov[0, 1] / cov[1, 1] * (S[:, -1] - spot * np.exp(rate * T))
    return math.exp(-rate * T) * controlled.mean()


@case(
    lambda r: (np.array([0.05, 0.1, 0.08, 0.06, 0.8, 7.0]), r.standard_t(6, size=80)),
    lambda r: (np.array([0.05, 0.1, 0.5, 0.06, 0.8, 7.0]), r.standard_t(6, size=80)),
    wrt=(0, 1),
)
def gjr_garch_student_t(params, returns):
    mu, omega, alpha, gamma, beta, nu = params
    if omega <= 0 or not 0 <= alpha + gamma / 2 + beta < 1 or nu <= 2:
        return 1e10
    eps = returns - mu
    sigma2 = np.zeros(len(eps))
    sigma2[0] = np.var(eps)
    for t in range(1, len(eps)):
        shock = (alpha + gamma * (eps[t - 1] < 0)) * eps[t - 1] ** 2
        sigma2[t] = omega + shock + beta * sigma2[t - 1]
    const = special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2) - np.log(np.pi * (nu - 2)) / 2
    ll = const - 0.5 * np.log(sigma2) - (nu + 1) / 2 * np.log1p(eps**2 / (sigma2 * (nu - 2)))
    return -ll.sum()


Event = namedtuple("Event", "day kind size")


def _outbreak(r):
    events = [Event(18, "vaccinate", 0.3), Event(4, "import", 5.0)]
    return {"beta": 0.55, "gamma": 0.15, "lockdown": 0.6}, events, r.poisson(15, size=50)


@case(_outbreak, wrt=(0, 1))
def sir_with_events(p, events, reported, N=1000):
    S, I, R = N - 5, 5, 0
    pending = sorted(events, key=lambda e: e.day)
    locked = False
    history = {"incidence": [], "infected": []}
    for day in range(len(reported)):
        while pending and pending[0].day <= day:
            event = pending.pop(0)
            if event.kind == "vaccinate":
                S, R = S * (1 - event.size), R + S * event.size
            elif event.kind == "import":
                I += event.size
        if not locked and I > 0.08 * N:
            locked = True
            print(f"day {day}: lockdown with {I:.1f} infected")
        elif locked and I < 0.03 * N:
            locked = False
        beta = p["beta"] * (1 - p["lockdown"]) if locked else p["beta"]
        new, recovered = S * -math.expm1(-beta * I / N), p["gamma"] * I
        S, I, R = S - new, I + new - recovered, R + recovered
        history["incidence"].append(new)
        history["infected"].append(I)
    rate = np.array(history["incidence"])
    nll = np.sum(rate - reported * np.log(rate) + special.gammaln(reported + 1))
    return nll + max(history["infected"]) / N


def entropic_transport(x, y, eps, tol=1e-11, max_iter=500):
    a, b = np.ones(len(x)) / len(x), np.full(len(y), 1 / len(y))
    C = np.sum((x[:, None] - y[None]) ** 2, axis=2)
    K = np.exp(-C / eps)
    u = np.ones_like(a)
    err, it = np.inf, 0
    while err > tol and it < max_iter:
        v = b / (K.T @ u)
        u = a / (K @ v)
        it += 1
        if it % 5 == 0:
            err = np.abs(v * (K.T @ u) - b).max()
    plan = np.diag(u) @ K @ np.diag(v)
    return (plan * C).sum()


@case(lambda r: (r.random((6, 2)), r.random((8, 2)) + 0.3, 0.3), wrt=(0, 1, 2))
def sinkhorn_divergence(x, y, eps):
    debias = entropic_transport(x, x, eps) + entropic_transport(y, y, eps)
    return entropic_transport(x, y, eps) - debias / 2


@dataclass(frozen=True)
class Sphere:
    centre: np.ndarray
    radius: float

    def distance(self, p):
        return np.linalg.norm(p - self.centre) - self.radius


@dataclass(frozen=True)
class Floor:
    height: float

    def distance(self, p):
        return p[1] - self.height


def _scene(r):
    balls = [Sphere(np.array([-0.5, 0.1, 3.0]), 0.9), Sphere(np.array([0.9, -0.3, 2.5]), 0.5)]
    return [*balls, Floor(-1.0)], np.array([0.5, 1.0, -0.6]), r.random((4, 4))


@case(_scene, wrt=(0, 1))
def ray_marching(scene, light, target):
    def sdf(p):
        return min(shape.distance(p) for shape in scene)

    light = light / np.linalg.norm(light)
    image = np.zeros(target.shape)
    for i, v in enumerate(np.linspace(0.35, -0.35, image.shape[0])):
        for j, u in enumerate(np.linspace(-0.4, 0.4, image.shape[1])):
            ray = np.array([u, v, 1])
            ray /= np.sqrt(ray @ ray)
            t = 0
            for _ in range(24):
                t += (d := sdf(t * ray))
                if d < 1e-2 or t > 8:
                    break
            if d < 1e-2:
                normal = np.array([sdf(t * ray + e) - sdf(t * ray - e) for e in 1e-2 * np.eye(3)])
                image[i, j] = 0.1 + max(0, normal @ light / np.linalg.norm(normal)) / (1 + 0.1 * t)
    return ((image - target) ** 2).mean()


def thomas(lower, diag, upper, rhs):
    a, b, c, d = map(np.array, (lower, diag, upper, rhs))
    for i in range(1, len(d)):
        w = a[i - 1] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = b
    x[-1] = d[-1] / b[-1]
    for i in reversed(range(len(d) - 1)):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


@case(
    lambda r: (np.cumsum(r.uniform(0.5, 1.5, 7)), r.normal(size=7), r.uniform(0.5, 7, 20)),
    wrt=(0, 1, 2),
)
def natural_cubic_spline(knots, values, queries):
    h = np.diff(knots)
    slope = np.diff(values) / h
    M = np.r_[0, thomas(h[1:-1], 2 * (h[:-1] + h[1:]), h[1:-1], 6 * np.diff(slope)), 0]
    i = np.clip(np.searchsorted(knots, queries) - 1, 0, len(knots) - 2)
    t = queries - knots[i]
    b = slope[i] - h[i] * (2 * M[i] + M[i + 1]) / 6
    fit = values[i] + t * (b + t * (M[i] / 2 + t * (M[i + 1] - M[i]) / (6 * h[i])))
    return np.mean((fit - np.sin(queries)) ** 2) + 0.01 * np.sum(h * M[1:] ** 2)


@case(
    lambda r: (9.0, 0.02, r.normal(size=96), r.normal(size=96)),
    lambda r: (14.0, -0.01, r.normal(size=75), r.normal(size=75)),
    wrt=(0, 1, 2),
)
def overlap_add_fft_filter(cutoff, delay, noisy, clean, fs=64, frame=32):
    hop = frame // 2
    window = np.hanning(frame)
    freqs = np.fft.rfftfreq(frame, d=1 / fs)
    s = 1j * freqs / cutoff
    response = np.exp(-2j * np.pi * freqs * delay) / (s**2 + np.sqrt(2) * s + 1)
    response[(freqs > 23) & (freqs < 27)] = 0
    padded = np.pad(noisy, (hop, frame))
    out = np.zeros_like(padded)
    for start in range(0, len(padded) - frame + 1, hop):
        spectrum = np.fft.rfft(window * padded[start : start + frame])
        out[start : start + frame] += np.fft.irfft(spectrum * response, n=frame)
    error = out[hop : hop + len(noisy)] - clean
    return 10 * np.log10(np.sum(error**2) / np.sum(clean**2))


def _truss(r):
    nodes = np.array([[0, 0], [1, 0], [2, 0], [0.5, 1], [1.5, 1]]) + 0.05 * r.normal(size=(5, 2))
    bars = [(0, 1), (1, 2), (0, 3), (1, 3), (1, 4), (2, 4), (3, 4)]
    return r.uniform(1, 2, 7), nodes, bars, {1: (0.0, -10.0), 4: (2.0, 0.0)}, [0, 1, 5]


@case(_truss, wrt=(0, 1, 3))
def truss_compliance(areas, nodes, bars, loads, fixed, E=200.0, density=0.5):
    ndof = 2 * len(nodes)
    K, f = np.zeros((ndof, ndof)), np.zeros(ndof)
    weights = []
    for area, (i, j) in zip(areas, bars):
        dx, dy = nodes[j] - nodes[i]
        length = np.hypot(dx, dy)
        axis = np.array([-dx, -dy, dx, dy]) / length
        dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        K[np.ix_(dofs, dofs)] += E * area / length * np.outer(axis, axis)
        weights.append(density * area * length)
    np.add.at(f, 2 * np.array(bars).ravel() + 1, -np.repeat(weights, 2) / 2)
    for node, force in loads.items():
        f[2 * node : 2 * node + 2] += force
    free = np.setdiff1d(np.arange(ndof), fixed)
    u = np.zeros(ndof)
    u[free] = np.linalg.solve(K[free][:, free], f[free])
    return f @ u


def rodrigues(rotvec, point):
    theta2 = rotvec @ rotvec
    if theta2 < 1e-14:
        return point + np.cross(rotvec, point)
    theta = math.sqrt(theta2)
    k = rotvec / theta
    c, s = math.cos(theta), math.sin(theta)
    return c * point + s * np.cross(k, point) + (1 - c) * np.dot(k, point) * k


def _views(r):
    cameras = np.hstack([0.2 * r.normal(size=(3, 6)), np.tile([2.0, 0.05, 0.01], (3, 1))])
    cameras[0, :6] = 0
    seen = [(c, p, 0.5 * r.normal(size=2)) for c in range(3) for p in range(5) if (c + p) % 4]
    return cameras, r.normal(size=(5, 3)) + [0, 0, 5], seen


@case(_views, wrt=(0, 1))
def bundle_adjustment(cameras, points, observations, delta=0.8):
    """Huber reprojection error. The first camera sits at exactly zero rotation."""
    cost = 0
    for cam_id, point_id, pixel in observations:
        camera = cameras[cam_id]
        p = rodrigues(camera[:3], points[point_id]) + camera[3:6]
        if p[2] <= 0:
            continue
        focal, k1, k2 = camera[6:]
        xy = p[:2] / p[2]
        r2 = np.sum(xy**2)
        e = np.linalg.norm(focal * (1 + k1 * r2 + k2 * r2**2) * xy - pixel)
        cost += 0.5 * e**2 if e <= delta else delta * (e - 0.5 * delta)
    return cost


def _training(r):
    X = r.normal(size=(32, 3))
    y = (X @ [1.0, -2.0, 0.5] + r.normal(size=32) > 0).astype(float)
    return -3.0, {"w": 0.1 * r.normal(size=3), "b": 0.0}, X, y


@case(_training, wrt=(0, 1))
def training_loop_with_adam(log_lr, init, X, y, epochs=4, batch_size=8, betas=(0.9, 0.999)):
    """Validation loss after training, to be differentiated by learning rate and initial weights."""
    rng = np.random.default_rng(42)
    params = dict(init)
    m = {k: np.zeros_like(v) for k, v in params.items()}
    v = {k: 0 for k in params}
    b1, b2 = betas
    step, n_train = 0, int(0.75 * len(X))
    for epoch in range(epochs):
        order = rng.permutation(n_train)
        for start in range(0, n_train, batch_size):
            idx = order[start : start + batch_size]
            err = special.expit(X[idx] @ params["w"] + params["b"]) - y[idx]
            grads = {"w": X[idx].T @ err / len(idx), "b": err.mean()}
            step += 1
            for k, g in grads.items():
                m[k] = b1 * m[k] + (1 - b1) * g
                v[k] = b2 * v[k] + (1 - b2) * g**2
                update = m[k] / (1 - b1**step) / (np.sqrt(v[k] / (1 - b2**step)) + 1e-8)
                params[k] = params[k] - np.exp(log_lr) * update
        z = X[n_train:] @ params["w"] + params["b"]
        loss = np.mean(np.logaddexp(0, z) - y[n_train:] * z)
        if (epoch + 1) % 2 == 0:
            print(
                f"epoch {epoch + 1:2d}  loss {loss:.4f}  acc {np.mean((z > 0) == y[n_train:]):.0%}"
            )
    return loss
