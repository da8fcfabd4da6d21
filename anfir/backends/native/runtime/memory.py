"""The arena: counted blocks that go back to free lists, so that later calls find warm pages."""

import mmap
import os
import platform
import sys

from anfir.backends.llvm.code import Code, Module, Operand, Val
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, U64, WORD
from anfir.ir.types import LAZY_ZEROS_FROM

HEADER = 64  # bytes before a block's data
MAX_KEPT = 512 << 20  # bytes in the free lists of the callers; each worker keeps an eighth of it
MAX_BLOCK = 1 << 46
TAPE_IS_FULL = -1  # for the length that could not be allocated. See Note [Budget]
IMMORTAL = 1 << 60  # a count that never reaches zero
NOTHING = "anfir_nothing"  # the block of constants, and of what is undefined
ARENAS = "anfir_arenas"  # one for all callers, then one for each worker
MAX_THREADS = 64
_HUGE_PAGES_FROM = 4 << 20
_MAP_FIXED = 0x10
_SLOW_TO_FILL = 1 << 18  # bytes


class Arena:
    """The words of one. The lock is nearly always free, and stays in its own thread's cache."""

    LOCK, BYTES_KEPT, FREE_LISTS, SIZE = 0, 1, 2, 256


class Block:
    """The words of a header. A block is free once it has neither a count nor an ndarray."""

    COUNT, FREE_LIST, NDARRAY, PREVIOUS, NEXT, DESTRUCTOR, LENGTH, CAPACITY = range(8)
    UNPOOLED = 0  # for `FREE_LIST`, a word of the arenas: the block goes back to the system


class List:
    """The words of a list's block, counted from its header."""

    LENGTH, CAPACITY, STORAGE = range(8, 11)
    BYTES = 11  # of a tape's arrays so far. Only a list on the heap has this word


OBJECT_WORD = 8  # of the block that holds a Python object


class Context:
    """The words of one call's state. It heads the ring of live blocks, as if it were one."""

    MAX_DEPTH, STACK_LIMIT, POLL, PREVIOUS, NEXT, TRAIL_LENGTH = range(6)
    PUBLISHED = 6  # where the values that are written back go; null once they are there
    THREAD_STATE = 7  # Python's, while the GIL is released
    CLOCK = 8  # when the call last had the GIL, in nanoseconds; zero before its first poll
    JOB = 9  # in a trip of a parallel loop, what its trips share
    THREAD = 10  # of the pool; zero for the caller
    DEFERRING = 11  # how many of the open `try` blocks hear signals. See Note [Signals]
    SIGNAL = 12  # the block of the exception that waits for one of them
    FRAME_ROOM = 13  # the bytes for the program's largest frames, which STACK_LIMIT allows for
    DETAILS, DETAILS_SIZE = 14, 31  # the numbers for the message of a failed check
    TRAIL, TRAIL_SIZE = 45, 128  # the sites that an exception has passed
    SIZE = TRAIL + TRAIL_SIZE


def start_context(context: Val) -> None:
    for word in (Context.PREVIOUS, Context.NEXT):
        context.store(context, word)
    for word in (
        Context.POLL,
        Context.TRAIL_LENGTH,
        *range(Context.THREAD_STATE, Context.FRAME_ROOM),
    ):
        context.store(0, word)


def is_stack_full(context: Val) -> Val:
    """Whether a call from here might not fit."""
    return context.code.stack_pointer() < context.load(PTR, Context.STACK_LIMIT)


def has_guard_pages() -> bool:
    """For tests: an access past the end of a block, or to a freed one, kills the process."""
    return os.environ.get("ANFIR_GUARD_PAGES") == "1"


def pause(code: Code) -> None:
    if platform.machine() in ("x86_64", "AMD64"):
        code.do("llvm.x86.sse2.pause")


def lock(word: Val) -> None:
    code = word.code
    with code.forever() as taken:
        code.jump_if(code.op(I64, f"atomicrmw xchg {word}, i64 1 acquire") == 0, taken)
        pause(code)


def unlock(word: Val) -> None:
    word.code.emit(f"store atomic i64 0, {word} release, align 8")


def arena_of(block: Val) -> Val:
    word = block.load(I64, Block.FREE_LIST) & -Arena.SIZE
    return block.code.pointer(f"@{ARENAS}") + word * WORD


def nothing(code: Code) -> Val:
    code.module.declarations.setdefault(NOTHING, f"@{NOTHING} = external global i8")
    return code.pointer(f"@{NOTHING}")


def uncounted_block(code: Code) -> Val:
    """A header on the stack, for memory that outlives the function."""
    block = code.words(Block.DESTRUCTOR + 1)
    block.store(IMMORTAL, Block.COUNT)
    block.store(0, Block.DESTRUCTOR)
    return block


def drop_object(code: Code) -> Val:
    code.module.declarations.setdefault("anfir_drop_object", "declare void @anfir_drop_object(ptr)")
    return code.pointer("@anfir_drop_object")


def retain(block: Val) -> None:
    block.store(block.load(I64, Block.COUNT) + 1, Block.COUNT)


def define(module: Module) -> None:
    module.data(
        NOTHING, f"global {{i64, [79 x i64]}} {{i64 {IMMORTAL}, [79 x i64] zeroinitializer}}"
    )
    module.data(ARENAS, f"global [{MAX_THREADS * Arena.SIZE} x i64] zeroinitializer, align 64")
    obtain = _guarded_block if has_guard_pages() else _system_block
    obtain(module.function("anfir_system_block", PTR, [I64]))
    _allocate(module.function("anfir_allocate", PTR, [PTR, I64]))
    _give_up(module.function("anfir_give_up", None, [PTR, I64]))
    _trim(module.function("anfir_trim", None, []))
    _retire(module.function("anfir_retire", None, [PTR]))
    _release(module.function("anfir_release", None, [PTR]))
    _sweep(module.function("anfir_sweep", None, [PTR]))
    _drop_object(module.function("anfir_drop_object", None, [PTR]))
    _clear(module.function("anfir_clear", None, [PTR, I64]))
    _grow(module.function("anfir_grow", BIT, [PTR, PTR, I64]))
    _note_site(module.function("anfir_note_site", None, [PTR, I64]))
    define_int_power(module)


def _start_block(block: Val, capacity: Val) -> None:
    for word in (Block.COUNT, Block.FREE_LIST, Block.NDARRAY):
        block.store(0, word)
    block.store(capacity, Block.CAPACITY)


def _map(start: Val, length: Val, protection: int, flags: int = 0) -> Val:
    code, flags = start.code, flags | mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return code.call(
        PTR, "mmap", start, length, *(code.const(x, I32) for x in (protection, flags, -1)), 0
    )


def _guarded_block(code: Code) -> None:
    (capacity,) = code.parameters
    with code.when(capacity.to(U64) > 2 * MAX_BLOCK):
        code.return_(0)
    length = code.units(capacity, WORD) * WORD + HEADER
    pages = code.units(length, mmap.PAGESIZE) * mmap.PAGESIZE
    start = _map(code.const(0, PTR), pages + mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    with code.when(start.to(I64) == -1):
        code.return_(0)
    _map(start + pages, code.const(mmap.PAGESIZE), 0, _MAP_FIXED)
    _start_block(block := start + (pages - length), capacity)
    code.return_(block)


def _free(block: Val) -> None:
    if not has_guard_pages():
        block.code.do("free", block)
        return
    start = block.to(I64) & -mmap.PAGESIZE  # the addresses stay taken, so that none is used again
    length = block.to(I64) - start + HEADER + block.load(I64, Block.CAPACITY)
    _map(start.to(PTR), length, 0, _MAP_FIXED)


def _system_block(code: Code) -> None:
    (capacity,) = code.parameters
    with code.when(capacity.to(U64) > 2 * MAX_BLOCK):
        code.return_(0)
    block = code.call(PTR, "aligned_alloc", HEADER, (capacity + (2 * HEADER - 1)) & -HEADER)
    with code.when(block != 0):
        _start_block(block, capacity)
        if sys.platform == "linux":
            with code.when(capacity >= _HUGE_PAGES_FROM):
                page, huge_pages = (block.to(I64) + 4095) & -4096, code.const(14, I32)
                code.call(I32, "madvise", page, capacity - 4096, huge_pages)
    code.return_(block)


def _allocate(code: Code) -> None:
    """A block with a count of 1, or null. Sizes go up in quarter steps."""
    context, length = code.parameters
    highest = code.minimum(code.maximum(length, 64), 4 * MAX_BLOCK) - 1
    shift = 61 - code.call(I64, "llvm.ctlz.i64", highest, code.const(0, BIT))
    steps = (highest >> shift) + 1
    capacity, first_word = steps << shift, context.load(I64, Context.THREAD) * Arena.SIZE
    capacity = length if has_guard_pages() else capacity
    with code.when(length > _SLOW_TO_FILL, rare=True):
        context.store(1, Context.POLL)  # the loop around looks for Ctrl-C after this trip
    arena = code.pointer(f"@{ARENAS}") + first_word * WORD
    size_class = shift * 4 + steps + Arena.FREE_LISTS
    lock(arena)
    found = code.variable(arena.load(PTR, size_class))
    with code.when(found.get() != 0):
        arena.store(found.get().load(PTR, Block.NEXT), size_class)
        arena.store(arena.load(I64, Arena.BYTES_KEPT) - capacity, Arena.BYTES_KEPT)
    unlock(arena)
    with code.when(found.get() == 0):
        found.set(code.call(PTR, "anfir_system_block", capacity))
        with code.when(found.get() == 0):
            context.store(length, Context.DETAILS)
            code.return_(0)
    block, first = found.get(), context.load(PTR, Context.NEXT)
    fields: dict[int, Operand] = {
        Block.COUNT: 1,
        Block.FREE_LIST: first_word + size_class,
        Block.DESTRUCTOR: 0,
        Block.LENGTH: length,
    }
    for word, value in (fields | {Block.PREVIOUS: context, Block.NEXT: first}).items():
        block.store(value, word)
    first.store(block, Block.PREVIOUS)
    context.store(block, Context.NEXT)
    code.return_(block)


def _give_up(code: Code) -> None:
    """Clear a block's count or its ndarray, which two threads may do at once. The last frees it."""
    block, word = code.parameters
    arena, free_list = arena_of(block), block.load(I64, Block.FREE_LIST)
    lock(arena)
    block.store(0, word)
    is_free = (block.load(I64, Block.COUNT) | block.load(I64, Block.NDARRAY)) == 0
    total = arena.load(I64, Arena.BYTES_KEPT) + block.load(I64, Block.CAPACITY)
    limit = code.select(free_list < Arena.SIZE, MAX_KEPT, MAX_KEPT // 8)
    is_kept = (free_list != Block.UNPOOLED) & (total <= (-1 if has_guard_pages() else limit))
    with code.when(is_free & is_kept):
        head = code.pointer(f"@{ARENAS}") + free_list * WORD
        block.store(head.load(PTR), Block.NEXT)
        head.store(block)
        arena.store(total, Arena.BYTES_KEPT)
    unlock(arena)
    with code.when(is_free & ~is_kept):
        _free(block)


def _trim(code: Code) -> None:
    with code.count(0, MAX_THREADS) as thread:
        arena = code.pointer(f"@{ARENAS}") + thread * (Arena.SIZE * WORD)
        lock(arena)
        with code.count(Arena.FREE_LISTS, Arena.SIZE) as word, code.forever() as empty:
            block = arena.load(PTR, word)
            code.jump_if(block == 0, empty)
            arena.store(block.load(PTR, Block.NEXT), word)
            _free(block)
        arena.store(0, Arena.BYTES_KEPT)
        unlock(arena)


def _retire(code: Code) -> None:
    """Compiled code is done with the block."""
    (block,) = code.parameters
    previous, following = block.load(PTR, Block.PREVIOUS), block.load(PTR, Block.NEXT)
    previous.store(following, Block.NEXT)
    following.store(previous, Block.PREVIOUS)
    code.do("anfir_give_up", block, Block.COUNT)


def _release(code: Code) -> None:
    (block,) = code.parameters
    count = block.load(I64, Block.COUNT)
    with code.when(count > 1):
        block.store(count - 1, Block.COUNT)
        code.return_()
    destructor = block.load(PTR, Block.DESTRUCTOR)
    with code.when(destructor != 0):
        code.do(destructor, block)
    code.do("anfir_retire", block)


def _drop_object(code: Code) -> None:
    code.parameters[0].store(0, Block.NDARRAY)  # set if it stands for an array of Python's
    state = code.call(I32, "PyGILState_Ensure")
    code.do("Py_DecRef", code.parameters[0].load(PTR, OBJECT_WORD))
    code.do("PyGILState_Release", state)


def _sweep(code: Code) -> None:
    """Ends a call. This is why the paths of exceptions need release nothing."""
    (context,) = code.parameters
    with code.forever() as done:
        block = context.load(PTR, Context.NEXT)
        code.jump_if(block == context, done)
        with code.when(block.load(PTR, Block.DESTRUCTOR) == code.pointer("@anfir_drop_object")):
            code.do("anfir_drop_object", block)
        code.do("anfir_retire", block)


def _clear(code: Code) -> None:
    """Many pages go back to the system, which gives zeros for those that are touched again."""
    start, length = code.parameters
    if sys.platform == "linux":
        with code.when(length >= LAZY_ZEROS_FROM, rare=True):
            head = -start.to(I64) & (mmap.PAGESIZE - 1)
            pages, advice = (length - head) & -mmap.PAGESIZE, code.const(mmap.MADV_DONTNEED, I32)
            with code.when(code.call(I32, "madvise", start + head, pages, advice) == 0):
                code.clear(start, head)
                code.clear(start + head + pages, length - head - pages)
                code.return_()
    code.clear(start, length)


def _grow(code: Code) -> None:
    """Make room in a list. Pages that are never touched cost nothing, so it grows fast."""
    context, rows, row_bytes = code.parameters
    capacity = code.maximum(rows.load(I64, List.CAPACITY) * 4, 4)
    storage, old = (
        code.call(PTR, "anfir_allocate", context, capacity * row_bytes),
        rows.load(PTR, List.STORAGE),
    )
    with code.when(storage == 0):
        code.return_(False)
    used = rows.load(I64, List.LENGTH) * row_bytes
    code.call(PTR, "memcpy", storage + HEADER, old + HEADER, used)
    code.do("anfir_release", old)
    rows.store(capacity, List.CAPACITY)
    rows.store(storage, List.STORAGE)
    code.return_(True)


def _note_site(code: Code) -> None:
    context, site = code.parameters
    length = context.load(I64, Context.TRAIL_LENGTH)
    with code.when(length < Context.TRAIL_SIZE):
        context.store(site, length + Context.TRAIL)
        context.store(length + 1, Context.TRAIL_LENGTH)


def define_int_power(module: Module, private: bool = False) -> None:
    code = module.function("anfir_int_pow", I64, [I64, I64], private)
    base, exponent = map(code.variable, code.parameters)
    result = code.variable(code.const(1))
    with code.forever() as done:
        code.jump_if(exponent.get() == 0, done)
        result.set(result.get() * code.select((exponent.get() & 1) != 0, base.get(), 1))
        base.set(base.get() * base.get())
        exponent.set((exponent.get().to(U64) >> 1).to(I64))
    code.return_(result.get())
