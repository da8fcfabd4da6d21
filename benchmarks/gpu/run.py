"""Times anfir on a GPU beside JAX, PyTorch and CuPy. `python -m gpu.run`, from `benchmarks`.

Each system gets arrays that are on the device, and is timed until its results are done. All
multiply float32 at full precision. A system's workloads compile side by side, and are then timed
one after another.
"""

import argparse
import contextlib
import faulthandler
import itertools
import json
import math
import multiprocessing
import os
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from gpu import cases
from workload import leaves, tree_map

SYSTEMS = "anfir", "jax", "torch", "torch.compile", "cupy"
MODES = "value", "grad"
PATIENCE = int(os.environ.get("PATIENCE", 300))  # seconds for one workload to compile
INPUTS = {make.__name__: make for make in cases.INPUTS}


def moved(args, move):
    return tree_map(lambda x: move(x) if isinstance(x, np.ndarray) else x, args)


def for_anfir(name, workload, args):
    import cupy

    import anfir

    args, value = moved(args, cupy.asarray), anfir.compile(workload.fn, backend="cuda")
    for mode, f in zip(MODES, (value, anfir.value_and_grad(value, workload.wrt)), strict=True):
        yield mode, lambda f=f: f(*args)


def for_cupy(name, workload, args):
    """The plain function, with CuPy in the place of NumPy. It has no gradient."""
    import cupy

    args, cases.module_of(name).np = moved(args, cupy.asarray), cupy
    yield "value", lambda: float(workload.fn(*args))


def for_jax(name, workload, args):
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    static = [k for k, x in enumerate(args) if type(x) is int]
    args = moved(args, jax.numpy.asarray)
    for fn in cases.jax_rewrites(name):
        for mode, f in zip(MODES, (fn, jax.value_and_grad(fn, workload.wrt)), strict=True):
            jitted = jax.jit(f, static_argnums=static)
            yield mode, lambda f=jitted: jax.block_until_ready(f(*args))


def for_torch(name, workload, args, is_compiled=False):
    import torch

    torch.backends.cudnn.allow_tf32 = False
    torch.set_default_device("cuda")
    if not (fn := cases.torch_rewrite(name)) or (is_compiled and name == "lstm"):
        return
    fn, args = torch.compile(fn) if is_compiled else fn, list(moved(args, torch.tensor))
    for k in workload.wrt:
        args[k] = tree_map(
            lambda x: torch.as_tensor(
                x, dtype=float if type(x) is float else None
            ).requires_grad_(),
            args[k],
        )

    def gradient():
        value = fn(*args)
        gradients = torch.autograd.grad(value, leaves([args[k] for k in workload.wrt]))
        torch.cuda.synchronize()
        return value.detach(), gradients

    yield "value", torch.no_grad()(lambda: float(fn(*args)))
    yield "grad", gradient


CALLS = {"anfir": for_anfir, "jax": for_jax, "torch": for_torch, "cupy": for_cupy}
CALLS["torch.compile"] = lambda *given: for_torch(*given, is_compiled=True)


def median_seconds(call):
    times = []
    while len(times) < 5 or (sum(times) < 0.2 and len(times) < 200):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(system, name, turn, all_compiled):
    """For each mode: the seconds of the fastest rewrite, and the norms of its results."""
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    try:
        args = INPUTS[name](np.random.default_rng(0))
        calls = list(CALLS[system](name, cases.module_of(name).WORKLOAD, args))
        norms = {
            mode: [
                float((x * x).sum()) ** 0.5 if np.ndim(x) else abs(float(x)) for x in leaves(call())
            ]
            for mode, call in calls
        }
    finally:
        faulthandler.cancel_dump_traceback_later()
        with contextlib.suppress(threading.BrokenBarrierError):
            all_compiled.wait()
    with turn:
        times = [(mode, median_seconds(call)) for mode, call in calls]
    return {mode: (min(t for m, t in times if m == mode), norms[mode]) for mode in norms}


def bandwidths():
    """In bytes read and written each second: of a copy, and of a fused element-wise kernel."""
    import cupy

    import anfir

    found = {}
    for dtype in "f4", "f8":
        x, y, out = (cupy.random.random(1 << 28, dtype) for _ in range(3))

        def copy(x=x, out=out):
            out.data.copy_from_device(x.data, x.nbytes)
            cupy.cuda.runtime.deviceSynchronize()

        fused = anfir.compile(lambda x, y: 2 * x * y + np.abs(x - y), backend="cuda")
        fused(x, y)
        seconds = median_seconds(copy), median_seconds(lambda f=fused, x=x, y=y: f(x, y))
        found[dtype] = 2 * x.nbytes / seconds[0], 3 * x.nbytes / seconds[1]
    return found


def report(results, names):
    print("| Workload | Mode |", " | ".join(results), "| anfir / fastest peer |")
    ratios = {}
    for name, mode in ((name, mode) for name in names for mode in MODES):
        row = {
            system: found[name][mode]
            for system, found in results.items()
            if mode in found.get(name, ())
        }
        ours, peers = row.get("anfir"), [x for system, x in row.items() if system != "anfir"]
        cells = [f"{1e3 * row[x][0]:.3g} ms" if x in row else "" for x in results]
        if ours and peers:
            ratios[name, mode] = ours[0] / min(seconds for seconds, _ in peers)
            agrees = all(np.allclose(ours[1], norms, rtol=1e-3) for _, norms in peers)
            cells.append(f"{ratios[name, mode]:.2f}" + ("" if agrees else ", RESULTS DIFFER"))
        print(f"| {name} | {mode} |", " | ".join(cells), "|")
    for family in "array", "neural", None:
        for mode in MODES:
            chosen = [
                x
                for (name, m), x in ratios.items()
                if m == mode and family in (None, cases.module_of(name).WORKLOAD.family)
            ]
            print(
                family or "all",
                mode,
                f"{statistics.geometric_mean(chosen) if chosen else math.nan:.2f}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", nargs="+", choices=INPUTS, default=list(INPUTS), help="workloads")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--rounds", type=int, default=2, help="more need less device memory")
    parser.add_argument("--json", type=Path, help="keeps the figures, and supplies other systems'")
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    results = json.loads(options.json.read_text()) if options.json and options.json.exists() else {}
    groups = [options.k[k :: options.rounds] for k in range(min(options.rounds, len(options.k)))]
    # JAX then multiplies with cuBLAS, as the others do, and tunes no kernels of its own for it.
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    with spawn.Manager() as manager:
        for system, names in itertools.product(options.systems, groups):
            shared = manager.Lock(), manager.Barrier(len(names), timeout=PATIENCE + 5)
            with contextlib.ExitStack() as stack:
                pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in names]
                jobs = [
                    x.submit(measure, system, name, *shared)
                    for x, name in zip(pools, names, strict=True)
                ]
            for name, job in zip(names, jobs, strict=True):
                if job.exception():
                    print(f"{system} failed on {name}: {job.exception()!r:.300}", flush=True)
                results.setdefault(system, {})[name] = {} if job.exception() else job.result()
            if options.json:
                options.json.write_text(json.dumps(results))
    report(results, options.k)
    for dtype, (copy, fused) in bandwidths().items():
        print(f"{dtype}: a copy {copy / 1e12:.2f} TB/s, a fused kernel {fused / copy:.0%} of that")


if __name__ == "__main__":
    main()
