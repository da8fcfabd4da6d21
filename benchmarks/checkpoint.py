"""Time and memory of a long simulation's gradient, without checkpoints and with each kind.

    python benchmarks/checkpoint.py [--blocks 100] [--steps 100] [--size 100]

Each variant runs in a fresh process, and is compiled before it is measured.
"""

import argparse
import multiprocessing
import re
import time
from pathlib import Path

import numpy as np

import anfir

# Whether each block is a checkpoint, and the budget.
VARIANTS = {
    "no budget": (False, 2**60),
    "default": (False, None),
    "50 MB": (False, 50_000_000),
    "marked": (True, None),
}


def advance(previous, u, c2, steps):
    for _ in range(steps):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
        previous[1:-1, 1:-1] = 2.0 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + c2 * laplacian
        previous, u = u, previous
    return previous, u


def energy(speed, u0, block, blocks, steps):
    c2, previous, u = speed[1:-1, 1:-1] ** 2, u0.copy(), u0.copy()
    for _ in range(blocks):
        previous, u = block(previous, u, c2, steps)
    return 0.5 * np.sum(u**2)


def peak_mib():
    """`ru_maxrss` would start from the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(with_checkpoints, memory, blocks, steps, size):
    """Seconds for the first run and for the best of three, MiB of growth, and the gradient."""
    bump = np.sin(np.linspace(0.0, 3.0 * np.pi, size))
    speed = np.random.default_rng(0).uniform(0.4, 0.6, (size, size))
    args = speed, np.outer(bump, bump), anfir.checkpoint(advance) if with_checkpoints else advance
    gradient = anfir.grad(energy, memory=memory)
    gradient(*args, 1, 1)
    before, times = peak_mib(), []
    for _ in range(3):
        start = time.perf_counter()
        found = gradient(*args, blocks, steps)
        times.append(time.perf_counter() - start)
    return times[0], min(times), peak_mib() - before, found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--blocks", type=int, default=100)
    parser.add_argument("--steps", type=int, default=100, help="in each block")
    parser.add_argument("--size", type=int, default=100, help="of each side of the grid")
    options, gradients = vars(parser.parse_args()), []
    print(f"{'':12}{'first, s':>10}{'best, s':>10}{'peak RSS growth, MiB':>22}")
    for name, variant in VARIANTS.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            first, best, mib, gradient = pool.apply(measure, variant, options)
        print(f"{name:12}{first:10.3f}{best:10.3f}{mib:22.1f}")
        gradients.append(gradient)
    for other in gradients[1:]:
        np.testing.assert_allclose(other, gradients[0], atol=1e-9 * np.abs(gradients[0]).max())


if __name__ == "__main__":
    main()
