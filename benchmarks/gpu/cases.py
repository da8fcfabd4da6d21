"""The array and neural workloads at sizes that fill a GPU, and the peers' rewrites for one."""

import importlib
import sys
from pathlib import Path

import numpy as np
from workload import load

HERE = Path(__file__).resolve().parent


def normal(rng, scale, *shape):
    return scale * rng.standard_normal(shape, np.float32)


def black_scholes(rng, n=1 << 25):
    ranges = (60, 140), (60, 140), (0.25, 3), (0.1, 0.5)
    return *(rng.uniform(*limits, n) for limits in ranges), 0.03


def cascade(rng, n=1 << 22):
    return rng.uniform(0.5, 1.5, n), rng.uniform(0.5, 1.5, n), rng.uniform(3, 6, n), 40


def gmm(rng, n=2_000_000, k=16, d=12):
    means = rng.normal(size=(k, d))
    points = means[rng.integers(k, size=n)] + 1.2 * rng.normal(size=(n, d))
    return rng.normal(size=k), means, 0.2 * rng.normal(size=(k, d)), points


def lennard_jones(rng, side=20):
    lattice = 1.15 * np.indices((side,) * 3).reshape(3, -1).T
    return np.ascontiguousarray(lattice + 0.05 * rng.normal(size=lattice.shape)), 1.15 * side


def skinning(rng, n=4_000_000, seen=2_000_000):
    angles, _, offsets, parents, *_ = module_of("skinning").inputs(rng)
    rest = np.hstack([rng.normal(size=(n, 3)), np.ones((n, 1))])
    weights, corners = rng.dirichlet(np.ones(len(parents)), n), rng.integers(n, size=(seen, 3))
    uv, scan = rng.uniform(0, 0.5, (seen, 2)), rng.normal(size=(seen, 3))
    return angles, uv, offsets, parents, rest, weights, corners, scan


def wave(rng, n=4096):
    bump = np.sin(np.linspace(0, 9 * np.pi, n))
    start = np.outer(bump, bump) + 0.05 * rng.normal(size=(n, n))
    return rng.uniform(0.4, 0.6, (n, n)), start, 0.1 * rng.normal(size=(n, n)), 50


def lstm(rng, batch=4096, units=512):
    shapes = (64, 4 * units), (units, 4 * units), (4 * units,), (units, 16)
    weights = tuple(normal(rng, shape[0] ** -0.5, *shape) for shape in shapes)
    return weights, normal(rng, 1, 64, batch, 64), normal(rng, 0.5, 64, batch, 16)


def mlp(rng, batch=1 << 17):
    layers = module_of("mlp").inputs(rng)[0]
    return layers, normal(rng, 1, batch, 784), rng.integers(10, size=batch)


def transformer(rng, batch=32, length=512, d=512):
    shapes = {"qkv": (d, 3 * d), "out": (d, d), "up": (d, 4 * d), "down": (4 * d, d)}
    p = {name: normal(rng, n**-0.5, n, m) for name, (n, m) in shapes.items()}
    for i in "12":
        p["gain" + i], p["bias" + i] = 1 + normal(rng, 0.1, d), normal(rng, 0.1, d)
    return p, normal(rng, 1, batch, length, d), normal(rng, 1, batch, length, d), 8


INPUTS = [black_scholes, cascade, gmm, lennard_jones, skinning, wave, lstm, mlp, transformer]


def module_of(name):
    if f"workload_{name}" not in sys.modules:
        load(HERE.parent / "workloads" / f"{name}.py")
    return sys.modules[f"workload_{name}"]


def jax_rewrites(name):
    """Those that work in blocks for a CPU's cache take the whole array here."""
    module = module_of(name)
    if name == "black_scholes":
        return [module.written_with(importlib.import_module("jax.numpy"))]
    if name == "lennard_jones":
        return [module.for_jax(20**3)]
    return [make() for make in {x.rewrite: 0 for x in module.WORKLOAD.peers if x.system == "jax"}]


def torch_rewrite(name):
    return getattr(module_of(name), "for_torch", lambda: None)()
