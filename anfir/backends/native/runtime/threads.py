"""The thread pool. A job has up to 64 chunks; the caller and the workers claim them bit by bit.

Each thread starts at its own share, so in a time loop it meets the data that is in its cache.
"""

import functools
import os

from anfir.backends.llvm.code import Code, Module, Operand, Val
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, U64, WORD
from anfir.backends.native.runtime.gil import Job, has_failed, mark_failed, start_job
from anfir.backends.native.runtime.memory import MAX_THREADS, Context, pause

STATE = "anfir_pool"
MAX_CHUNKS = 64
_SPINS = 4000  # before an idle worker sleeps: about 100 microseconds
_ALL_CLAIMED = -1
_STACK = 4 << 20  # bytes of a worker
_LONG_WORK = 1 << 26  # in additions of float32: a millisecond or more
_WATCHED_WORK = 1 << 31  # enough to keep Ctrl-C waiting


class Pool:
    """The words of the pool's state. What threads contend for has a cache line to itself."""

    CLAIMED, KERNEL, FRAME, CHUNKS = range(4)
    UNFINISHED, STARTED, IS_BUSY = 8, 16, 17
    WATCH = 18  # the key under which a thread keeps the context of its chunk of very long work
    ASLEEP, LOCKS, SIZE = 24, 24 + MAX_CHUNKS, 24 + 2 * MAX_CHUNKS


@functools.cache
def thread_count() -> int:
    """Read once, since the pool and the scratch of every kernel must agree on it."""
    given = os.environ.get("ANFIR_NUM_THREADS", "").strip()
    if given and not (given.isdecimal() and int(given) > 0):
        raise ValueError(f"ANFIR_NUM_THREADS must be a positive whole number, not {given!r}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(given or cores or 1), MAX_THREADS)


def define(module: Module) -> None:
    rest = f"[{Pool.SIZE - 1} x i64]"
    module.data(
        STATE, f"global {{i64, {rest}}} {{i64 {_ALL_CLAIMED}, {rest} zeroinitializer}}, align 64"
    )
    threads = thread_count()
    _help(module.function("anfir_help", None, [I64]), threads)
    _work(module.function("anfir_work", None, [PTR]))
    _run(module.function("anfir_run_chunks", None, [PTR, PTR, I64, PTR]), threads)
    _watched_chunk(module.function("anfir_watched_chunk", None, [PTR, I64, I64]))
    _may_go_on(module.function("anfir_may_go_on", BIT, []))
    _launch(module.function("anfir_launch", BIT, [PTR, PTR, PTR, I64, I64]))


def _word(code: Code, word: Operand) -> Val:
    return code.pointer(f"@{STATE}") + word * WORD


def _read(code: Code, word: Operand) -> Val:
    return code.op(I64, f"load atomic i64, {_word(code, word)} seq_cst, align 8")


def _update(code: Code, operation: str, word: Operand, value: Operand) -> Val:
    return code.op(
        I64, f"atomicrmw {operation} {_word(code, word)}, {code.const(0).like(value)} seq_cst"
    )


def _help(code: Code, threads: int) -> None:
    """Run chunks until none is left. The job is read only after a claim, which keeps it alive."""
    (thread,) = code.parameters
    with code.forever() as done:
        free = ~_read(code, Pool.CLAIMED)
        code.jump_if(free == 0, done)
        start = _read(code, Pool.CHUNKS) * thread / threads
        rotated = code.call(I64, "llvm.fshr.i64", free, free, start)
        chunk = (code.call(I64, "llvm.cttz.i64", rotated, code.const(0, BIT)) + start) & 63
        bit = code.const(1) << chunk
        with code.when((_update(code, "or", Pool.CLAIMED, bit) & bit) == 0):
            kernel, frame = (_word(code, word).load(PTR) for word in (Pool.KERNEL, Pool.FRAME))
            code.do(kernel, frame, chunk, thread)
            _update(code, "sub", Pool.UNFINISHED, 1)


def _work(code: Code) -> None:
    thread = code.parameters[0].to(I64)
    idle = code.variable(code.const(0))
    with code.forever():
        with code.when(_read(code, Pool.CLAIMED) != _ALL_CLAIMED):
            code.do("anfir_help", thread)
            idle.set(0)
        pause(code)
        idle.set(idle.get() + 1)
        with code.when(idle.get() > _SPINS) as awake:
            idle.set(0)
            _update(code, "xchg", thread + Pool.ASLEEP, 1)
            with code.when(_read(code, Pool.CLAIMED) != _ALL_CLAIMED):
                # If a caller has cleared the flag already, its wake-up must be consumed.
                code.jump_if(_update(code, "xchg", thread + Pool.ASLEEP, 0) == 1, awake)
            lock = _word(code, thread + Pool.LOCKS).load(PTR)
            code.call(I32, "PyThread_acquire_lock", lock, code.const(1, I32))


def _start(code: Code, threads: int) -> None:
    """If a worker cannot be started, the others take its share."""
    _word(code, Pool.STARTED).store(1)
    # Python's own threads would have whatever stack `threading.stack_size` was last given.
    settings, handle = code.words(16), code.words(1)
    code.call(I32, "pthread_attr_init", settings)
    code.call(I32, "pthread_attr_setstacksize", settings, _STACK)
    with code.count(1, threads) as thread:
        lock = code.call(PTR, "PyThread_allocate_lock")
        _word(code, thread + Pool.LOCKS).store(lock)
        _word(code, thread + Pool.ASLEEP).store(0)
        with code.when(lock != 0):
            code.call(I32, "PyThread_acquire_lock", lock, code.const(1, I32))
            work = code.pointer("@anfir_work")
            code.call(I32, "pthread_create", handle, settings, work, thread.to(PTR))
    code.call(I32, "pthread_attr_destroy", settings)


def _run(code: Code, threads: int) -> None:
    """`kernel(frame, chunk, thread)`. With a `job`, the caller looks for Ctrl-C while it waits."""
    kernel, frame, chunks, job = code.parameters
    with code.when(_update(code, "xchg", Pool.IS_BUSY, 1) == 1):  # with another caller's job
        with code.count(0, chunks) as chunk:
            code.do(kernel, frame, chunk, 0)
        code.return_()
    with code.when(_word(code, Pool.STARTED).load() == 0, rare=True):
        _start(code, threads)
    for word, value in ((Pool.KERNEL, kernel), (Pool.FRAME, frame), (Pool.UNFINISHED, chunks)):
        _word(code, word).store(value)
    _update(code, "xchg", Pool.CHUNKS, chunks)
    _update(code, "xchg", Pool.CLAIMED, code.const(-2) << (chunks - 1))
    with code.count(1, code.minimum(chunks, threads)) as thread:
        with code.when(_read(code, thread + Pool.ASLEEP) == 1):
            with code.when(_update(code, "xchg", thread + Pool.ASLEEP, 0) == 1):
                code.do("PyThread_release_lock", _word(code, thread + Pool.LOCKS).load(PTR))
    code.do("anfir_help", 0)
    spins = code.variable(code.const(0))
    with code.forever() as done:
        code.jump_if(_read(code, Pool.UNFINISHED) == 0, done)
        pause(code)
        spins.set(spins.get() + 1)
        with code.when(spins.get() > _SPINS):
            spins.set(0)
            code.call(I32, "sched_yield")  # the worker may be waiting for this very core
            with code.when(job != 0), code.when(job.load(I64, Job.IS_INTERRUPTED) == 0):
                with code.when(~code.call(BIT, "anfir_poll", job.load(PTR, Job.PARENT))):
                    job.store(1, Job.IS_INTERRUPTED)
                    mark_failed(job)
    _update(code, "xchg", Pool.IS_BUSY, 0)


def _watch(code: Code, context: Val) -> None:
    code.call(I32, "PyThread_tss_set", _word(code, Pool.WATCH).load(PTR), context)


def _watched_chunk(code: Code) -> None:
    job, chunk, thread = code.parameters
    context = code.words(Context.THREAD + 1)  # all that a poll reads of it
    context.store(job, Context.JOB)
    context.store(thread, Context.THREAD)
    with code.when(code.call(BIT, "anfir_poll", context)):
        _watch(code, context)
        code.do(job.load(PTR, Job.TRIP), job.load(PTR, Job.ARGUMENTS), chunk, thread)
        _watch(code, code.const(0, PTR))


def _may_go_on(code: Code) -> None:
    """A kernel asks now and then. If not, it returns at once, and its results are dropped."""
    context = code.call(PTR, "PyThread_tss_get", _word(code, Pool.WATCH).load(PTR))
    with code.when(context == 0):
        code.return_(True)
    _watch(code, code.const(0, PTR))  # a signal's handler may run other kernels
    may = code.call(BIT, "anfir_poll", context)
    _watch(code, context)
    code.return_(may)


def _launch(code: Code) -> None:
    """Whether the call may go on. Other Python threads run during long work."""
    context, kernel, frame, chunks, work = code.parameters
    with code.when(work.to(U64) > _LONG_WORK):
        code.do("anfir_let_go", context)
    with code.when(work.to(U64) > _WATCHED_WORK):
        start_job(job := code.words(Job.ARGUMENTS + 1), context)
        job.store(kernel, Job.TRIP)
        job.store(frame, Job.ARGUMENTS)
        code.do("anfir_run_chunks", code.pointer("@anfir_watched_chunk"), job, chunks, job)
        code.return_(~has_failed(job))
    with code.when(chunks == 1):
        code.do(kernel, frame, 0, 0)
    with code.when(chunks > 1):
        code.do("anfir_run_chunks", kernel, frame, chunks, code.const(0, PTR))
    code.return_(code.call(BIT, "anfir_poll", context))
