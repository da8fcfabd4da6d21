"""How costs grow with the size of the data, of the program and of the graph."""

import functools
import multiprocessing
import os
import runpy
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from checkpoint import peak_mib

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


def clusters(centres, points):
    distances = ((points[:, None] - centres) ** 2).sum(axis=-1)
    return np.log(np.exp(-distances).sum(axis=1)).sum()


def diffusion(rate, u):
    for _ in range(10):
        u = u[1:-1] + rate[0] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u * u)


def layer(weights, x):
    return np.sum(np.tanh(x @ weights.T))


def in_new_process(function, *args):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def data_costs(function, rows):
    rng, gradient = np.random.default_rng(0), anfir.grad(function)
    parameters, data = rng.random((16, 8)), rng.random((rows, 8))
    for length in (1000, 1001):  # so that the length is not built in
        gradient(parameters, data[:length])
    before = peak_mib()
    return 1e9 * best(gradient, parameters, data) / rows, (peak_mib() - before) * 2**20 / rows


def data_rows():
    for function in (clusters, diffusion, layer):
        for rows in (10**5, 10**6):
            nanoseconds, size = in_new_process(data_costs, function, rows)
            print(f"{function.__name__:10}{rows:>10,}{nanoseconds:10.1f}{size:10.0f}")


def scalar_lines(count):
    steps = [
        "a = a * 0.99 + math.sin(b) * {}",
        "b = b - c * a / (100 + {})",
        "c = np.tanh(c + a * b) + {}",
        "a = a + 0.01 * math.exp(-c * c) * {}",
    ]
    body = (steps[k % 4].format(1 + k / count) for k in range(count))
    return "", ["a, b, c = x[0], x[1], x[2]", *body, "return a + b + c"]


def helpers(count):
    text = "def h{}(v, w):\n    t = v * {} + math.sin(w)\n    return t / (1 + t * t)\n"
    calls = (f"a = h{k}(a, x[{k % 3}])" for k in range(count))
    defined = "".join(text.format(k, 1 + k / count) for k in range(count))
    return defined, ["a = x[0]", *calls, "return a"]


def lists(count):
    body = ["total = 0.0"]
    for k in range(count):
        body += [f"l{k} = []", "for i in range(len(x)):", f"    l{k}.append(x[i] * {1 + k / 100})"]
        body.append(f"total += sum(l{k}) * l{k}[0]")
    return "", [*body, "return total"]


def array_lines(count):
    body = (f"a = np.tanh(a * {1 + k / 100}) + x / (1 + a.sum() ** 2)" for k in range(count))
    return "", ["a = x", *body, "return a.sum()"]


def compile_seconds(shape, count):
    before, body = shape(count)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ANFIR_CACHE_DIR"] = folder
        anfir.grad(layer)(np.ones((9, 9)), np.ones((999, 9)))  # builds the shared routines
        path, indented = Path(folder, "long.py"), "".join(f"    {line}\n" for line in body)
        path.write_text(f"import math, numpy as np\n{before}def f(x):\n{indented}")
        function, start = runpy.run_path(path)["f"], time.perf_counter()
        anfir.grad(function)(np.linspace(0, 1, 100))
        return time.perf_counter() - start


def program_rows():
    for shape, count in (scalar_lines, 2000), (helpers, 500), (lists, 100), (array_lines, 200):
        tenth, whole = (in_new_process(compile_seconds, shape, n) for n in (count // 10, count))
        print(f"{shape.__name__:14}{count:>6,}{tenth:8.2f}{whole:8.2f}{whole / tenth:7.1f}")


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
    print("Gradients of array code, for each row of 8 floats: ns, bytes of peak growth")
    data_rows()
    print("Compiling the gradient of a long function, in seconds: a tenth, all, ratio")
    program_rows()
    print("A chain of nodes, in microseconds per node: walk, dump, read, compare")
    chain_rows()
