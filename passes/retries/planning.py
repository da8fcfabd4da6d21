"""Chooses the transforms that may be rerun, and adds the NaN test that triggers the rerun.

The outermost transform keeps a copy of itself, which is compiled only if it is ever needed. The
usual path pays for one look at its results, and a copy of any argument that it reads and writes.
A `vmap` or `shard` has no test in its items, where that would prevent batching: it runs again as a
whole, this time with the test in each item.
"""

import functools
from collections.abc import Sequence
from typing import Any

from anfir import ops
from anfir.analysis.aliases import Aliases, has_memory
from anfir.ir import CNode, FuncGraph, Node, graphs, make_tuple, statements
from anfir.ir.types import Ref, is_inexact, is_tiny
from anfir.ops.attributes import RETRY
from anfir.ops.transforms import value_of
from anfir.passes.autodiff.poles import AT_POLES
from anfir.passes.closures import close_functions
from anfir.passes.retries.jobs import RETRIED, Backend, Job, Limits
from anfir.passes.retries.splits import Splits, inner_slopes, may_refuse, without_refusals
from anfir.passes.wrappers import (
    as_reference,
    as_value,
    call,
    function_of,
    parts_of,
    types,
    written_parameters,
)

_DERIVATIVES = ops.j, ops.jvp
_NO_READS = (
    None,
    make_tuple,
    ops.loop,
    ops.dim,
    ops.rows_append,
    ops.store,
    ops.set_,
    ops.store_where,
)


def plan_retries(root: FuncGraph, backend: Backend) -> None:
    """Attach a job to each outermost transform that needs one. The graphs have no monads."""
    for node in _outermost(root):
        function = ops.Application(node).function
        prims = {x.prim for x in (node, *statements(function))}
        if prims.isdisjoint(_DERIVATIVES) or ops.grad_into in prims:
            continue
        state = _state(function)
        if state is None:
            continue
        inner = None if node.prim is ops.shard else inner_slopes(function)
        if node.prim in _DERIVATIVES:
            job: Job = Limits(node, backend, state)
            job.earlier = None if inner is None else Splits(node, backend, state, inner)
        else:
            job = _Items(node, backend, state)
            job.waits_with_refusals = inner is not None
        RETRY.set(node, job)


def _outermost(root: FuncGraph) -> list[CNode]:
    transforms = [x for x in statements(root) if isinstance(x.prim, ops.Applies)]
    inner = {graph for node in transforms for own in node.subgraphs for graph in graphs(own)}
    return [x for x in transforms if x.prim in RETRIED and x.func_graph not in inner]


def _state(function: FuncGraph) -> list[int] | None:
    """The arguments both read and written, counted from the end. None if copying cannot work."""
    if not (written := written_parameters(function)):
        return []
    aliases = Aliases(function)
    users = (x for x in statements(function) if x.prim not in _NO_READS and not x.is_view)
    read = {aliases[x] for node in users for x in node.operands if has_memory(x)}
    memories = {k - len(function.parameters): aliases[function.parameters[k]] for k in written}
    state = {k: memory for k, memory in memories.items() if memory in read}
    return None if any(memory.holds_written for memory in state.values()) else list(state)


def with_retry(function: FuncGraph, job: object) -> FuncGraph:
    """Wrap `function`, a transform's expansion, so that a NaN in its slopes runs the job."""
    if not isinstance(job, Job):  # IR text has only the job's name
        return function
    may_have_poles = any(
        node.prim in (*AT_POLES, ops.shard, *_DERIVATIVES) for node in statements(function)
    )
    function = with_retry(function, job.earlier)
    waits = job.waits_with_refusals and may_refuse(function)
    if not (waits or (may_have_poles and not isinstance(job, Splits))):
        return function

    def build(*arguments: Node) -> list[Node]:
        saved = list(arguments)
        for k in job.state:
            saved[k] = ops.duplicate(saved[k])
        if waits:
            flag = as_reference(ops.constant(False))
            results = call(without_refusals(function, flag), arguments)
        else:
            results = call(function, arguments)
        is_refused = ops.read(flag) if waits else ops.constant(False)
        slopes = [results[k] for k in job.slopes]
        # Tiny arrays stay in registers, and large ones must not be copied.
        usual = [x if _is_large_buffer(x) else as_value(x) for x in slopes]
        tests = (ops.may_hold_nan(part) for x in usual for part in parts_of(as_value(x)))

        def again() -> list[Node]:
            found = [*slopes, *(results[k] for k in job.values)]
            found += [is_refused] if job.waits_with_refusals else []
            better = ops.retry(job, len(found), *map(as_value, (*found, *saved)))
            items = (ops.retried(better, k, value_of(x)) for k, x in enumerate(slopes))
            pairs = zip(items, usual, strict=True)
            return [ops.new(x) if type(y.type) is Ref else x for x, y in pairs]

        has_nan = functools.reduce(ops.bitwise_or, tests, is_refused)
        for k, chosen in zip(job.slopes, ops.branch(has_nan, again, lambda: usual), strict=True):
            is_rewrapped = type(results[k].type) is Ref and type(chosen.type) is not Ref
            results[k] = _in_place_of(results[k], chosen) if is_rewrapped else chosen
        return results

    wrapper = function_of(types(function.parameters), build)
    if waits:  # the copy has captured the flag
        close_functions(wrapper)
    return wrapper


def _in_place_of(shadow: Node, value: Node) -> Node:
    """A single number gets a new shadow, which the caller may take for memory that is finished."""
    if value.numeric.ndim:
        return ops.new(value)
    ops.set_(new := ops.zeros_like(shadow), value)
    return new


def _is_large_buffer(node: Node) -> bool:
    return type(node.type) is Ref and node.type.ndim > 0 and not is_tiny(value_of(node))


class _Items(Job):
    """The job of a `vmap` or `shard` that takes derivatives."""

    def __init__(self, node: CNode, backend: Backend, state: Sequence[int]) -> None:
        floats = [
            k for k, x in enumerate(ops.Application(node).function.results) if is_inexact(x.type)
        ]
        super().__init__(node, backend, state, floats, [])

    def prepare(self, transform: CNode) -> None:
        plan_retries(ops.Application(transform).function, self.backend)

    def __call__(self, results: Sequence[Any], arguments: Sequence[Any]) -> Sequence[Any]:
        program = self.program_unless_refused(self.waits_with_refusals and results[-1])
        return program(*arguments) if program else results
