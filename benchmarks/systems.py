"""How each system is set up and called.

An adapter does everything that is not timed (imports, converting inputs). Its `wrap` and the
first call of the result are timed together, so it does not matter when a system compiles.
"""

import importlib
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from workload import Args, Function, Peer, Workload, leaves, tree_map


@dataclass(frozen=True)
class Runner:
    wrap: Callable[[], Function]  # the result returns `value`, or `(value, gradients)`
    convert: Callable[[Args], Args] = lambda args: args


def package(system: str) -> str:
    return {"numba-loops": "numba", "torch.compile": "torch"}.get(system, system)


def _function(workload: Workload, peer: Peer) -> Function:
    return peer.rewrite() if peer.rewrite else workload.fn


def _numpy(workload: Workload, peer: Peer, grad: bool) -> Runner:
    return Runner(lambda: workload.fn)


def _anfir(workload: Workload, peer: Peer, grad: bool) -> Runner:
    anfir = importlib.import_module("anfir")

    def wrap() -> Any:
        fn = anfir.value_and_grad(workload.fn, argnums=workload.wrt) if grad else workload.fn
        return anfir.compile(fn, backend="native")

    return Runner(wrap)


def _jax(workload: Workload, peer: Peer, grad: bool) -> Runner:
    os.environ["XLA_FLAGS"] = f"--xla_cpu_prefer_vector_width=512 {peer.xla_flags}"
    os.environ["JAX_ENABLE_X64"] = "1"
    import jax

    fn = _function(workload, peer)
    static = [i for i, arg in enumerate(workload.args()) if isinstance(arg, int)]

    def forward_mode(*args: Any) -> Any:
        gradients, value = jax.jacfwd(lambda *a: (fn(*a),) * 2, workload.wrt, has_aux=True)(*args)
        return value, gradients

    def wrap() -> Function:
        both = forward_mode if peer.forward else jax.value_and_grad(fn, workload.wrt)
        jitted = jax.jit(both if grad else fn, static_argnums=static)

        def call_grad(*args: Any) -> Any:
            result = jitted(*args)
            result[0].block_until_ready()  # the outputs of one executable are ready together
            return result

        return call_grad if grad else lambda *args: jitted(*args).block_until_ready()

    def put(x: Any) -> Any:
        return x if isinstance(x, int) else jax.device_put(np.asarray(x)).block_until_ready()

    return Runner(wrap, lambda args: tree_map(put, args))


def _numba(workload: Workload, peer: Peer, grad: bool) -> Runner:
    import numba
    import scipy.linalg  # noqa: F401  (Numba imports it while compiling)

    if peer.rewrite:
        rewritten = peer.rewrite()
        return Runner(lambda: rewritten)

    def wrap() -> Any:
        """As if the function and its callees had been decorated with `@njit`."""
        scope = workload.fn.__globals__
        for name, fn in list(scope.items()):
            if inspect.isfunction(fn) and fn.__globals__ is scope:
                scope[name] = numba.njit(fn, error_model="numpy")
        return scope[workload.fn.__name__]

    return Runner(wrap)


def _torch(workload: Workload, peer: Peer, grad: bool) -> Runner:
    import torch

    if peer.system == "torch.compile":
        importlib.import_module("torch._inductor.compile_fx")
    torch.set_grad_enabled(grad)
    fn = _function(workload, peer)
    sources: list[torch.Tensor] = []

    def convert(args: Args) -> Args:
        def tensor(x: Any) -> Any:
            return x if isinstance(x, int) else torch.tensor(np.asarray(x))

        tensors: Args = tree_map(tensor, args)
        sources[:] = [x.requires_grad_(grad) for i in workload.wrt for x in leaves(tensors[i])]
        return tensors

    def wrap() -> Function:
        run = fn
        if peer.system == "torch.compile":
            run = torch.compile(fn, dynamic=False, fullgraph=True)

        def call_grad(*args: Any) -> Any:
            value = run(*args)
            return value.detach(), torch.autograd.grad(value, sources)

        return call_grad if grad else run

    return Runner(wrap, convert)


ADAPTERS = {"numpy": _numpy, "anfir": _anfir, "jax": _jax, "numba": _numba, "torch": _torch}
