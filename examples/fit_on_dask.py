"""A robust fit of a decay curve, to data whose chunks stay on the workers of a Dask cluster.

    pip install ".[dask,examples]" && python examples/fit_on_dask.py

For a cluster of several machines, give `Client` its scheduler's address.
"""

import dask.array as da
import numpy as np
from dask.distributed import Client
from scipy import optimize

import anfir

TRUTH = np.array([3.0, 0.7, 0.5])


def curve(params, t):
    height, rate, floor = params
    return height * np.exp(-rate * t) + floor


def huber(params, times, readings):
    total = 0.0
    for error in curve(params, times) - readings:
        total += error**2 / 2 if abs(error) < 0.2 else 0.2 * (abs(error) - 0.1)
    return total


def mean_loss(params, times, readings):
    each_chunk = anfir.shard(huber, in_axes=(None, 0, 0), out_axes="sum")
    return each_chunk(params, times, readings) / len(times)


def measure(count, chunks=4):
    """Readings with heavy-tailed noise, made on the workers."""
    rng, size = da.random.default_rng(0), {"size": count, "chunks": count // chunks}
    times = rng.uniform(0, 8, **size)
    return times, curve(TRUTH, times) + 0.1 * rng.standard_t(2, **size)


def main(count=2_000_000):
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
        data = tuple(client.persist(measure(count)))
        found = optimize.minimize(anfir.value_and_grad(mean_loss), np.ones(3), data, jac=True)
    print(f"fitted {found.x.round(3)} for {TRUTH}, in {found.nfev} passes over {count:,} readings")
    return found.x


if __name__ == "__main__":
    main()
