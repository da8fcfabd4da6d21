"""Structural engineering: size the bars of a bridge truss for weight, stress and vibration."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.linalg

GRAVITY = 9.81


@dataclass(frozen=True)
class Material:
    name: str
    modulus: float
    density: float
    strength: float


STEEL = Material("steel", 210e9, 7850.0, 250e6)


@dataclass
class Bar:
    start: int
    end: int
    area: float
    material: Material = STEEL

    @property
    def dofs(self):
        return np.r_[2 * self.start : 2 * self.start + 2, 2 * self.end : 2 * self.end + 2]


@dataclass
class Truss:
    nodes: np.ndarray
    bars: list = field(default_factory=list)
    supports: dict = field(default_factory=dict)

    def connect(self, start, end, area):
        if start == end:
            raise ValueError(f"a bar needs two nodes, got {start} twice")
        self.bars.append(Bar(start, end, area))

    @cached_property
    def free(self):
        fixed = [2 * node + axis for node, axes in self.supports.items() for axis in axes]
        return np.setdiff1d(np.arange(self.nodes.size), fixed)

    def geometry(self, bar):
        delta = self.nodes[bar.end] - self.nodes[bar.start]
        length = np.linalg.norm(delta)
        c, s = delta / length
        return length, np.array([-c, -s, c, s])

    def assemble(self):
        n = self.nodes.size
        stiffness, mass = np.zeros((n, n)), np.zeros(n)
        for bar in self.bars:
            length, t = self.geometry(bar)
            k = bar.material.modulus * bar.area / length
            stiffness[np.ix_(bar.dofs, bar.dofs)] += k * np.outer(t, t)
            mass[bar.dofs] += bar.material.density * bar.area * length / 2
        return stiffness, mass

    def stresses(self, u):
        out = []
        for bar in self.bars:
            length, t = self.geometry(bar)
            out.append(bar.material.modulus / length * t @ u[bar.dofs])
        return np.asarray(out)


def warren(areas, height, bays=3, span=12.0):
    x = np.linspace(0, span, bays + 1)
    bottom = np.c_[x, np.zeros_like(x)]
    top = np.c_[(x[:-1] + x[1:]) / 2, np.full(bays, height)]
    truss = Truss(np.vstack([bottom, top]), supports={0: (0, 1), bays: (1,)})
    pairs = [(i, i + 1) for i in range(bays)]
    pairs += [(bays + 1 + i, bays + 2 + i) for i in range(bays - 1)]
    for i in range(bays):
        pairs.extend([(i, bays + 1 + i), (i + 1, bays + 1 + i)])
    for (a, b), area in zip(pairs, areas, strict=True):
        truss.connect(a, b, area)
    return truss


def analyse(truss, load):
    stiffness, mass = truss.assemble()
    force = np.zeros_like(mass, shape=truss.nodes.shape)
    force[1:3, 1] = -load
    force = force.ravel()
    force[1::2] -= GRAVITY * mass[1::2]
    free = truss.free
    reduced = stiffness[free][:, free]
    u = np.zeros(len(force))
    u[free] = scipy.linalg.solve(reduced, force[free], assume_a="pos")
    squares = scipy.linalg.eigh(reduced, np.diag(mass[free]), eigvals_only=True)
    return {
        "weight": mass.sum() / 2,
        "stress": truss.stresses(u),
        "sag": max(abs(v) for v in u.reshape(-1, 2)[:, 1].flat),
        "frequency": np.sqrt(squares[0]) / (2 * np.pi),
    }


def loss(design):
    *log_areas, height = design
    report = analyse(warren(1e-3 * np.exp(log_areas), height), load=2e5)
    excess = np.clip(np.abs(report["stress"]) / STEEL.strength - 1, 0, None)
    penalty = excess @ excess + max(0.0, report["sag"] / 0.02 - 1) ** 2
    penalty += max(0.0, 1 - report["frequency"] / 60) ** 2
    return report["weight"] / 1000 + 10 * penalty


def start():
    return np.append(np.linspace(-0.2, 0.3, 11), 2.5)
