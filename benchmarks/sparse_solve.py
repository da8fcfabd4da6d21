"""What a gradient through `spsolve` costs, and a sparse time loop, beside the plain function."""

import timeit

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve

import anfir

STEPS = 2000


def differences(count):
    """Across each link of a line of points, whose ends are tied to zero."""
    return sparse.eye_array(count + 1, count) - sparse.eye_array(count + 1, count, k=-1)


def links_of_grid(side):
    along, same = differences(side), sparse.eye_array(side)
    return sparse.vstack([sparse.kron(along, same), sparse.kron(same, along)], format="csr")


def rod(conductance, heat):
    inner = -conductance[1:-1]
    diagonals = [inner, conductance[:-1] + conductance[1:], inner]
    return np.sum(spsolve(sparse.diags(diagonals, [-1, 0, 1], format="csc"), heat) ** 2)


def plate(conductance, heat, links):
    return np.sum(spsolve((links.T @ sparse.diags_array(conductance) @ links).tocsc(), heat) ** 2)


def explicit_steps(u, matrix):
    for _ in range(STEPS):
        u = u - 0.1 * (matrix @ u)
    return u.sum()


def implicit_steps(u, matrix):
    lu = splu(matrix)
    for _ in range(STEPS):
        u = lu.solve(u + 1)
    return u.sum()


def milliseconds(function, *args):
    function(*args)
    return 1e3 * min(timeit.repeat(lambda: function(*args), number=1, repeat=7))


def main():
    rng = np.random.default_rng(0)
    solves = [(rod, rng.uniform(1, 2, n + 1), np.ones(n)) for n in (1000, 100_000)]
    for links in map(links_of_grid, (30, 200)):
        solves.append((plate, rng.uniform(1, 2, links.shape[0]), np.ones(links.shape[1]), links))
    print(f"{'':16}{'unknowns':>9}{'CPython, ms':>13}{'value and gradient, ms':>24}{'ratio':>7}")
    for function, *args in solves:
        plain, ours = (milliseconds(f, *args) for f in (function, anfir.value_and_grad(function)))
        print(f"{function.__name__:16}{len(args[1]):9}{plain:13.2f}{ours:24.2f}{ours / plain:7.2f}")
    print(f"\n{'':16}{'unknowns':>9}{'CPython, ms':>13}{'value, ms':>24}{'ratio':>7}")
    for function in (explicit_steps, implicit_steps):
        for links in map(links_of_grid, (10, 70)):
            args = np.ones(links.shape[1]), (links.T @ links + sparse.eye(links.shape[1])).tocsc()
            plain, ours = (milliseconds(f, *args) for f in (function, anfir.compile(function)))
            row = f"{len(args[0]):9}{plain:13.2f}{ours:24.2f}{ours / plain:7.2f}"
            print(f"{function.__name__:16}{row}")


if __name__ == "__main__":
    main()
