"""Runs the parts of a `shard` as Dask tasks, one for each chunk. Dask is imported on first use."""

import functools
import importlib
import io
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.api.standalone import to_native
from anfir.backends.native.host import require_known_host
from anfir.ir import statements
from anfir.ir.packing import unpack
from anfir.ir.types import OBJECT, Scalar
from anfir.ops import python
from anfir.passes.mapping.parts import Job

_FAN_IN = 8  # parts that one task adds
_lock = threading.Lock()  # so that the threads of a worker wait for one compilation


@functools.lru_cache(maxsize=64)
def compiled_part(program: bytes) -> Callable[..., Any]:
    """On a worker. Its `cache_info` says how often that has compiled."""
    require_known_host()
    graph = unpack(pickle.loads(program))
    types = [parameter.type for parameter in graph.parameters]
    run = to_native(graph)

    def conformed(value: Any, type_: Any) -> Any:
        if type_ == OBJECT:
            return value
        array = np.require(value, type_.dtype, ["ALIGNED", "ENSUREARRAY"])
        if array.ndim != type_.ndim:
            raise ValueError(f"a chunk has {array.ndim} dimensions, but its array has {type_.ndim}")
        return array[()] if isinstance(type_, Scalar) else array

    return lambda *values: run(*map(conformed, values, types))


def _run_part(program: bytes, *values: Any) -> Any:
    with _lock:
        function = compiled_part(program)
    return function(*values)


def _join(sums: Sequence[bool], *parts: Sequence[Any]) -> list[Any]:
    joined = []
    for is_sum, values in zip(sums, zip(*parts, strict=True), strict=True):
        if is_sum and len({np.shape(value) for value in values}) > 1:
            raise ValueError("the sums of `shard` differ in an extent")
        joined.append(functools.reduce(np.add, values) if is_sum else np.concatenate(values))
    return joined


def _refuse_generator(value: object) -> None:
    if isinstance(value, np.random.Generator | np.random.RandomState):
        raise TypeError(
            "each Dask task would draw from a copy of one random generator; "
            "shard an array of keys from `anfir.random.split` instead"
        )


@functools.lru_cache(maxsize=64)
def _serialised(job: Job) -> tuple[bytes, bool]:
    """The program, and whether it can reach the Python objects among its arguments."""
    calls_python = any(node.prim is python for node in statements(unpack(job.packed)))
    program = io.BytesIO()

    class Pickler(importlib.import_module("cloudpickle").Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> None:
            _refuse_generator(value)  # the functions of `np.random` are methods of one

    Pickler(program).dump(job.packed)
    return program.getvalue(), calls_python


class Chunks:
    """A Dask array, cut along one axis alone, which comes first."""

    def __init__(self, array: Any, axis: int, like: "Chunks | None") -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        array = np.moveaxis(array, axis, 0)
        self.lengths: Any = np.array(array.chunks[0], np.int64) if like is None else like.lengths
        if len(array) != self.lengths.sum():
            raise ValueError(
                f"`shard` got axes of different lengths: {self.lengths.sum()} and {len(array)}"
            )
        array = array.rechunk((tuple(self.lengths.tolist()), *array.shape[1:]))
        self.blocks = list(array.to_delayed(optimize_graph=False).flat)

    def run_parts(self, job: Job, arguments: Sequence[Any]) -> Any:
        delayed = importlib.import_module("dask").delayed
        program, calls_python = _serialised(job)

        def parts_of(value: Any, split: int | None) -> Sequence[Any]:
            if isinstance(value, Chunks):
                return value.blocks
            if calls_python:
                _refuse_generator(value)
            if split is not None:
                cuts = np.cumsum(arguments[split])[:-1]
                return [delayed(part, traverse=False) for part in np.split(value, cuts)]
            is_needed = calls_python or isinstance(value, np.ndarray | np.generic)
            return [delayed(value if is_needed else None, traverse=False)] * len(self.blocks)

        code, run, join = delayed(program), delayed(_run_part), delayed(_join)
        each = zip(*map(parts_of, arguments, job.splits), strict=True)
        tasks = [run(code, *values) for values in each]
        while len(tasks) > 1:  # in a fixed order, so that the rounding is the same on each run
            tasks = [join(job.sums, *tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        return tasks[0].compute()
