"""A long call lets other Python threads run. It takes the GIL back for Python, and for Ctrl-C."""

import functools
import time

from anfir.backends.llvm.code import Code, Module, Val
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, WORD
from anfir.backends.native.runtime.memory import OBJECT_WORD, Block, Context, drop_object

# Taking the GIL back from a busy thread costs 5 ms, so short work keeps it.
_HELD_NS, _BETWEEN_SIGNAL_CHECKS_NS = 1_000_000, 100_000_000


class Job:
    """The words that the trips of a parallel loop or the chunks of a long kernel share."""

    PARENT, HAS_FAILED, IS_INTERRUPTED, LOCK, TRIPS, CHUNKS, TRIP, ARGUMENTS = range(8)


def define(module: Module) -> None:
    _now(module.function("anfir_now", I64, []))
    _let_go(module.function("anfir_let_go", None, [PTR]))
    _enter_python(module.function("anfir_enter_python", BIT, [PTR]))
    _defer_error(module.function("anfir_defer_error", BIT, [PTR]))
    _poll(module.function("anfir_poll", BIT, [PTR]))


def start_job(job: Val, parent: Val) -> None:
    job.store(parent, Job.PARENT)
    for word in (Job.HAS_FAILED, Job.IS_INTERRUPTED, Job.LOCK):
        job.store(0, word)


def has_failed(job: Val) -> Val:
    return job.code.op(I64, f"load atomic i64, {job + Job.HAS_FAILED * 8} monotonic, align 8") != 0


def mark_failed(job: Val) -> None:
    job.code.emit(f"store atomic i64 1, {job + Job.HAS_FAILED * 8} monotonic, align 8")


def set_aside(code: Code) -> Val:
    """Take the exception that is set, if any: its type, itself and its traceback."""
    pending = code.words(3)
    for function in ("PyErr_Fetch", "PyErr_NormalizeException"):
        code.do(function, *(pending + WORD * k for k in range(3)))
    with code.when((traceback := pending.load(PTR, 2)) != 0):  # Python 3.11 keeps the two apart
        code.call(I32, "PyException_SetTraceback", pending.load(PTR, 1), traceback)
    return pending


def take_error(code: Code) -> Val:
    """Clear the exception that is set, and give a reference to it."""
    kind, error, traceback = map(functools.partial(set_aside(code).load, PTR), range(3))
    for reference in (kind, traceback):
        code.do("Py_DecRef", reference)
    return error


def _now(code: Code) -> None:
    moment = code.words(2)
    code.call(I32, "clock_gettime", code.const(time.CLOCK_MONOTONIC, I32), moment)
    code.return_(moment.load() * 1_000_000_000 + moment.load(I64, 1))


def _let_go(code: Code) -> None:
    (context,) = code.parameters
    is_held = (context.load(I64, Context.THREAD_STATE) | context.load(I64, Context.JOB)) == 0
    with code.when(is_held):
        context.store(code.call(PTR, "PyEval_SaveThread"), Context.THREAD_STATE)
        with code.when(context.load(I64, Context.CLOCK) == 0):
            context.store(code.call(I64, "anfir_now"), Context.CLOCK)


def _enter_python(code: Code) -> None:
    """False in a trip of a parallel loop, which must then fail, so that the loop runs in turn."""
    (context,) = code.parameters
    state = context.load(PTR, Context.THREAD_STATE)
    with code.when(state != 0):
        code.do("PyEval_RestoreThread", state)
        context.store(0, Context.THREAD_STATE)
    code.return_(context.load(PTR, Context.JOB) == 0)


def _defer_error(code: Code) -> None:
    """Keep Python's current exception for a `try` that hears signals. False if there is none."""
    (context,) = code.parameters
    is_heard = context.load(I64, Context.DEFERRING) > 0
    with code.when(~is_heard | (context.load(PTR, Context.SIGNAL) != 0)):
        code.return_(False)
    block = code.call(PTR, "anfir_allocate", context, WORD)
    with code.when(block == 0):
        code.return_(False)
    block.store(take_error(code), OBJECT_WORD)
    block.store(drop_object(code), Block.DESTRUCTOR)
    context.store(block, Context.SIGNAL)
    code.return_(True)


def _poll(code: Code) -> None:
    """Whether the call may go on."""
    (context,) = code.parameters
    job = context.load(PTR, Context.JOB)
    with code.when(job != 0):
        is_caller = context.load(I64, Context.THREAD) == 0
        with code.when(is_caller & (job.load(I64, Job.IS_INTERRUPTED) == 0)):
            with code.when(~code.call(BIT, code.name, job.load(PTR, Job.PARENT))):
                job.store(1, Job.IS_INTERRUPTED)
                mark_failed(job)
        code.return_(~has_failed(job))
    now, clock = code.call(I64, "anfir_now"), context.load(I64, Context.CLOCK)
    with code.when(clock == 0):
        context.store(now, Context.CLOCK)
        code.return_(True)
    with code.when(now - clock > _BETWEEN_SIGNAL_CHECKS_NS):
        code.call(BIT, "anfir_enter_python", context)
        with code.when(code.call(I32, "PyErr_CheckSignals") != 0):
            code.return_(code.call(BIT, "anfir_defer_error", context))
        context.store(code.call(I64, "anfir_now"), Context.CLOCK)
    with code.when(now - clock > _HELD_NS):
        code.do("anfir_let_go", context)
    code.return_(True)
