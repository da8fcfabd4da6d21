"""Finds the stiffest bridge for a given amount of material, by the gradient of a sparse solve.

pip install ".[examples]" && python examples/topology_optimisation.py [topology.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize, sparse
from scipy.sparse.linalg import spsolve

import anfir

VOLUME, PENALTY, POISSON = 0.35, 3, 0.3  # the share of material; what makes grey cells a waste


def cell_stiffness():
    """Of a unit square in plane stress, whose corners are (0, 0), (0, 1), (1, 0) and (1, 1)."""
    values, slopes = np.array([[2, 1], [1, 2]]) / 6, np.array([[1, -1], [-1, 1]])
    mixed = np.array([[-1, -1], [1, 1]]) / 2  # integrals of products of the hat functions
    xx, yy, xy = np.kron(slopes, values), np.kron(values, slopes), np.kron(mixed, mixed.T)
    shear = (1 - POISSON) / 2
    coupling = POISSON * xy + shear * xy.T
    return np.block([[xx + shear * yy, coupling], [coupling.T, yy + shear * xx]]) / (1 - POISSON**2)


def blur(count):
    """Averages neighbours along a line, which keeps checkerboards out of the design."""
    weights = sparse.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=(count, count))
    return sparse.diags_array(1 / weights.sum(axis=1)) @ weights


class Plate:
    """Pinned at its two lower corners, and loaded along its top."""

    def __init__(self, width, height):
        nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
        corners = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, :-1], nodes[1:, 1:]], -1)
        unknowns = np.concatenate([corners, corners + nodes.size], -1).reshape(-1, 8)
        self.places = np.repeat(unknowns, 8), np.tile(unknowns, 8).ravel()
        self.load = np.zeros(2 * nodes.size)
        self.load[nodes.size + nodes[:, -1]] = -1 / width
        pins = nodes[[0, -1], 0]
        self.free = np.delete(np.arange(2 * nodes.size), [*pins, *(pins + nodes.size)])
        self.blur = sparse.kron(blur(width), blur(height), format="csr")
        self.shape, self.cell = (width, height), cell_stiffness()


def compliance(design, plate):
    """The work that the load does. This is ordinary SciPy, with no adjoint in it."""
    modulus = 1e-6 + (plate.blur @ design) ** PENALTY
    stiffness = sparse.csc_array((np.outer(modulus, plate.cell).ravel(), plate.places))
    load = plate.load[plate.free]
    return load @ spsolve(stiffness[plate.free][:, plate.free], load)


def improved(design, gain):
    """Moves material to where it gains most, by the optimality criterion."""

    def at(price):
        wanted = design * np.sqrt(np.maximum(gain, 0) / np.exp(price))
        return np.clip(np.clip(wanted, design - 0.2, design + 0.2), 1e-3, 1)

    return at(optimize.brentq(lambda price: at(price).mean() - VOLUME, -60, 60))


def optimise(plate, steps=60):
    evaluate = anfir.value_and_grad(compliance)
    design, history = np.full(np.prod(plate.shape), VOLUME), []
    for _ in range(steps):
        value, gradient = evaluate(design, plate)
        design = improved(design, -gradient)
        history.append(value)
    return (plate.blur @ design).reshape(plate.shape), history


def plot(density, history, path):
    figure = Figure(figsize=(8, 5), layout="constrained")
    picture, curve = figure.subplots(2, height_ratios=[2, 1])
    picture.imshow(density.T, cmap="gray_r", origin="lower", vmin=0, vmax=1)
    picture.set(xticks=[], yticks=[], title=f"The stiffest use of {VOLUME:.0%} of the plate")
    curve.semilogy(history)
    curve.set(xlabel="step", ylabel="compliance")
    figure.savefig(path, dpi=120)


def main(path="topology.png"):
    density, history = optimise(Plate(120, 40))
    print(f"compliance {history[0]:.1f} at first, {history[-1]:.1f} after {len(history)} steps")
    plot(density, history, path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
