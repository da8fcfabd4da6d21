"""How costs grow with size: a gradient with its loop's length, the IR tools with a graph's."""

import functools
import timeit

import numpy as np

import anfir
from anfir import ir


def fill(x, alpha):
    out = np.empty_like(x)
    out[0] = x[0]
    for i in range(1, len(x)):
        out[i] = alpha * x[i] + (1 - alpha) * out[i - 1]
    return np.sum(out * out)


def best(function, *args, repeat=7):
    function(*args)
    return min(timeit.repeat(functools.partial(function, *args), number=1, repeat=repeat))


def gradient_rows():
    for backend, lengths in (("native", (10**4, 10**5, 10**6)), ("numpy", (10**3, 10**4, 10**5))):
        value = anfir.compile(fill, backend=backend)
        both = anfir.value_and_grad(value, (0, 1))
        for length in lengths:
            x = np.random.default_rng(0).normal(size=length)
            alone, together = (1e9 * best(f, x, 0.3) / length for f in (value, both))
            print(f"{backend:7}{length:>10,}{alone:10.1f}{together:10.1f}{together / alone:7.1f}")


def chain_rows():
    for length in (10**4, 10**5):
        body = "".join(f"%{k + 1} = sin(%{k})\n" for k in range(length))
        graph = ir.parse_ir(f"subgraph @f(%0: f64) {{\n{body}Return(%{length})\n}}")
        text = ir.dump_ir(graph)
        jobs = [
            (lambda graph: list(ir.walk(graph)), graph),
            (ir.dump_ir, graph),
            (ir.parse_ir, text),
            (ir.structural_equal, graph, ir.parse_ir(text)),
        ]
        costs = (1e6 * best(*job, repeat=1) / length for job in jobs)
        print(f"{length:>10,}", *(f"{cost:8.1f}" for cost in costs))


if __name__ == "__main__":
    print("A loop that fills an array, in ns per element: value, value and gradient, ratio")
    gradient_rows()
    print("A chain of nodes, in microseconds per node: walk, dump, read, compare")
    chain_rows()
