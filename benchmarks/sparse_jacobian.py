"""The cost of a sparse Jacobian, in evaluations: python benchmarks/sparse_jacobian.py"""

import functools
import timeit

import numpy as np

import anfir


def reprojection(x, cameras, seen_by, points):
    """Bundle adjustment: six numbers for each camera, then three for each point."""
    poses, places = (
        x[: 6 * cameras].reshape(-1, 6)[seen_by],
        x[6 * cameras :].reshape(-1, 3)[points],
    )
    angle = np.linalg.norm(poses[:, :3], axis=1, keepdims=True)
    axis = poses[:, :3] / angle
    along = np.sum(axis * places, axis=1, keepdims=True) * (1 - np.cos(angle))
    turned = np.cos(angle) * places + np.sin(angle) * np.cross(axis, places) + along * axis
    moved = turned + poses[:, 3:]
    return (moved[:, :2] / (10 + moved[:, 2:])).ravel()


def reaction(x, side):
    u = np.pad(x.reshape(side, side), 1)
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return (around - 4 * u[1:-1, 1:-1] + np.exp(u[1:-1, 1:-1])).ravel()


def seconds(fn, *args):
    fn(*args)
    return min(timeit.repeat(functools.partial(fn, *args), number=5, repeat=15)) / 5


def main():
    rng = np.random.default_rng(0)
    views = 40, rng.integers(0, 40, 5000), rng.integers(0, 1200, 5000)
    problems = [
        (reprojection, rng.normal(size=3840), *views),
        (reaction, rng.normal(size=90_000), 300),
    ]
    print(
        f"{'':14}{'longest row':>12}{'Jacobian, ms':>14}{'plain calls':>13}{'compiled calls':>16}"
    )
    for fn, *args in problems:
        jacobian = anfir.jacobian(fn, sparse=True)
        taken, longest = seconds(jacobian, *args), np.diff(jacobian(*args).indptr).max()
        plain, compiled = (taken / seconds(f, *args) for f in (fn, anfir.compile(fn)))
        print(f"{fn.__name__:14}{longest:12}{taken * 1e3:14.2f}{plain:13.1f}{compiled:16.1f}")


if __name__ == "__main__":
    main()
