"""Runs the trips of a parallel loop on the pool. Each chunk of them has a context of its own."""

from anfir.backends.llvm.code import Code, Module, Val
from anfir.backends.llvm.forms import BIT, I64, PTR, WORD
from anfir.backends.native.runtime.gil import Job, has_failed, mark_failed, start_job
from anfir.backends.native.runtime.memory import Block, Context, lock, start_context, unlock
from anfir.backends.native.runtime.threads import MAX_CHUNKS

_STACK = 2 << 20  # bytes that a trip may use; one that needs more makes the loop run in turn


def define(module: Module) -> None:
    _chunk(module.function("anfir_trips_of_chunk", None, [PTR, I64, I64]))
    _run(module.function("anfir_run_trips", None, [PTR, PTR]))


def _run(code: Code) -> None:
    context, job = code.parameters
    start_job(job, context)
    job.store(chunks := code.minimum(job.load(I64, Job.TRIPS), MAX_CHUNKS), Job.CHUNKS)
    code.do("anfir_run_chunks", code.pointer("@anfir_trips_of_chunk"), job, chunks, job)


def _chunk(code: Code) -> None:
    job, chunk, thread = code.parameters
    parent, context = job.load(PTR, Job.PARENT), code.words(Context.SIZE)
    start_context(context)
    context.store(job, Context.JOB)
    context.store(thread, Context.THREAD)
    context.store(parent.load(I64, Context.MAX_DEPTH), Context.MAX_DEPTH)
    own = context.to(I64) - _STACK + parent.load(I64, Context.FRAME_ROOM)
    inherited = parent.load(I64, Context.STACK_LIMIT)
    context.store(code.select(thread == 0, code.maximum(own, inherited), own), Context.STACK_LIMIT)
    trips, chunks = job.load(I64, Job.TRIPS), job.load(I64, Job.CHUNKS)
    done = code.label()
    with code.count(trips * chunk / chunks, trips * (chunk + 1) / chunks) as i:
        code.jump_if(has_failed(job), done)
        with code.when(~code.call(BIT, job.load(PTR, Job.TRIP), context, i, job), rare=True):
            mark_failed(job)
    code.begin(done)
    _hand_over(context, parent, job + Job.LOCK * WORD)


def _hand_over(context: Val, parent: Val, guard: Val) -> None:
    """The blocks that are still alive join the parent's ring."""
    first, last = context.load(PTR, Context.NEXT), context.load(PTR, Context.PREVIOUS)
    with context.code.when(first != context):
        lock(guard)
        old = parent.load(PTR, Context.NEXT)
        last.store(old, Block.NEXT)
        old.store(last, Block.PREVIOUS)
        first.store(parent, Block.PREVIOUS)
        parent.store(first, Context.NEXT)
        unlock(guard)
