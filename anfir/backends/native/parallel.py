"""Loops whose trips may run at once. If any fails, the loop runs again in turn, and raises then."""

from anfir import ops
from anfir.analysis.structure import callee_of
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64, PTR, WORD
from anfir.backends.marks import RESTORES, RUNS_ONCE
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Array
from anfir.backends.native.function import Function
from anfir.backends.native.runtime.gil import Job, has_failed
from anfir.backends.native.runtime.memory import (
    TAPE_IS_FULL,
    Context,
    is_stack_full,
    uncounted_block,
)
from anfir.ir import CNode, Node, depend, make_tuple, statements, update_state
from anfir.ir.types import Numeric, Scalar, is_tiny


def parallel_call(loop: ops.Loop) -> CNode | None:
    """The one call that a trip makes, if threads can share all that it is given."""
    calls = [
        node for node in loop.body.order if node.prim not in (update_state, depend, make_tuple)
    ]
    if len(calls) != 1 or not calls[0].is_parallel or loop.carried:
        return None
    function = callee_of(calls[0])
    pairs = zip(calls[0].operands, function.arguments, strict=True)
    if any(is_tiny(operand.type) != is_tiny(parameter.type) for operand, parameter in pairs):
        return None
    others = {p for p in function.arguments if not isinstance(p.type, Numeric)}
    uses = (node for node in statements(function) if not others.isdisjoint(node.operands))
    # A list may take a trip's result. Any other use of one, or of an object, would count it.
    return calls[0] if all(map(_counts_nothing, uses)) else None


def _counts_nothing(use: CNode) -> bool:
    is_read = use.prim in (ops.rows_get, ops.rows_length) and type(use.type) is Scalar
    return is_read or use.prim is ops.rows_set


def try_in_parallel(f: Function, loop: ops.Loop, call: CNode, done: str) -> None:
    """Jumps to `done` if all trips have run."""
    code, counter = f.code, loop.counter
    trips, given = f.scalar(loop.trip_count), [x for x in call.operands if x is not counter]
    shared = [x for x in map(f.held, given) if isinstance(x, Array)]
    is_free = f.unit.placement.are_on_host(f, shared) & (f.context.load(PTR, Context.JOB) == 0)
    with code.when((trips > 1) & is_free):
        job = code.words(Job.ARGUMENTS + 1 + arrays.word_count([x.type for x in given]))
        job.store(trips, Job.TRIPS)
        job.store(code.pointer(_trip(f, call, counter)), Job.TRIP)
        arrays.store_all([f.depth, *map(f.held, given)], job + Job.ARGUMENTS * WORD)
        written = list(map(f.array, call.operands[1 : 1 + (RESTORES.of(call) or 0)]))
        saved = [f.dense_copy(call, array) for array in written]
        code.do("anfir_run_trips", f.context, job)
        for array, copy in zip(written, saved, strict=True):
            with code.when(has_failed(job), rare=True):
                f.copy_into(array, copy)
            code.do("anfir_release", copy.block)
        f.fail_if(job.load(I64, Job.IS_INTERRUPTED) != 0, loop.node)
        code.jump_if(~has_failed(job), done)
        if RUNS_ONCE.is_on(call):
            f.context.store(TAPE_IS_FULL if f.unit.tape_limit else 0, Context.DETAILS)
            f.fail(loop.node)


def _trip(f: Function, call: CNode, counter: Node) -> str:
    """`ok = trip(context, i, job)`. The arrays outlive the loop, so a trip need not count them."""
    module = f.unit.module
    code = module.function(f"trip{len(module.functions)}", BIT, [PTR, I64, PTR], private=True)
    context, i, job = code.parameters
    with code.when(is_stack_full(context), rare=True):
        code.return_(False)
    uncounted = uncounted_block(code)
    types = [counter.type, *(x.type for x in call.operands if x is not counter)]
    depth, *shared = arrays.load_all(types, job + Job.ARGUMENTS * WORD)
    given = iter(x._replace(block=uncounted) if isinstance(x, Array) else x for x in shared)
    parts = (
        part for x in call.operands for part in arrays.flatten(i if x is counter else next(given))
    )
    assert isinstance(depth, Val)
    name = f.unit.names[callee_of(call)]
    code.return_(code.call(BIT, name, context, depth + 1, code.words(1), *parts))
    return f"@{code.name}"
