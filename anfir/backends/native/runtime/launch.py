"""Runs a kernel. A kernel sees only rows that are contiguous, and no overlap that could matter.

Operands that are otherwise go through a temporary here, so each kernel needs one loop nest.
"""

import enum
from typing import TypeVar

from anfir.backends.native.code import Code, Module
from anfir.backends.native.runtime.memory import HEADER
from anfir.backends.native.runtime.strides import meet
from anfir.backends.native.runtime.threads import MAX_CHUNKS
from anfir.backends.native.values import BIT, I64, PTR, WORD, Val

Number = TypeVar("Number", int, Val)
CHUNK_WORK = 1 << 17  # in a kernel's units of cost: a few microseconds


class Frame:
    """The words that describe one run. Then: the shape, the loop extents, operands, scalars."""

    KERNEL, NDIM, OPERANDS, COST, CAN_SPLIT_ROWS, CAN_FLATTEN, PARTIALS, CHUNKS, IS_FLAT, SHAPE = (
        range(10)
    )


class Slot:
    """The words of one operand. Then: its strides, and room for those it had."""

    DATA, ITEMSIZE, ROLE, TEMPORARY, HOME, STRIDES = range(6)


class Role(enum.IntEnum):
    READ = 0
    REPEATED = 1  # read, with one element for the whole of each row
    STORED = 2
    FRESH = 3


def slot_offset(ndim: Number, position: Number) -> Number:
    """In words. The scalars start at the position after the last operand."""
    return position * (ndim * 2 + Slot.STRIDES) + ndim * 2 + Frame.SHAPE


def define(module: Module) -> None:
    _must_buffer(module.function("anfir_must_buffer", BIT, [PTR, PTR]))
    _launch(module.function("anfir_launch", BIT, [PTR, PTR]))


class _View:
    def __init__(self, frame: Val) -> None:
        self.frame, self.ndim = frame, frame.load(I64, Frame.NDIM)
        self.operands, self.shape = frame.load(I64, Frame.OPERANDS), frame + Frame.SHAPE * WORD

    def slot(self, position: Val) -> Val:
        return self.frame + slot_offset(self.ndim, position) * WORD

    def layout(self, slot: Val) -> tuple[Val, Val, Val, Val]:
        return self.ndim, self.shape, slot + Slot.STRIDES * WORD, slot.load(I64, Slot.ITEMSIZE)

    def copy(self, slot: Val, homeward: bool) -> None:
        ndim, shape, strides, itemsize = self.layout(slot)
        ends = [
            (slot.load(PTR, Slot.DATA), strides),
            (slot.load(PTR, Slot.HOME), strides + ndim * WORD),
        ]
        slot.code.do("anfir_copy", ndim, shape, itemsize, *ends[homeward], *ends[not homeward])


def _overlaps_itself(code: Code, view: _View, slot: Val) -> Val:
    """As a sliding window does: some axis steps within the span of a finer one."""
    ndim, shape, strides, _ = view.layout(slot)
    found = code.variable(code.const(0, BIT))
    with code.count(0, ndim) as a, code.count(0, ndim) as b:
        fine, coarse = (
            code.maximum(step, -step) for step in (strides.load(I64, k) for k in (a, b))
        )
        is_within = (a != b) & (fine <= coarse) & (coarse < fine * shape.load(I64, a))
        are_axes = (shape.load(I64, a) > 1) & (shape.load(I64, b) > 1)
        found.set(found.get() | (are_axes & (is_within | (fine == 0))))
    return found.get()


def _must_buffer(code: Code) -> None:
    """Whether storing in place could spoil an element that is still to be read."""
    frame, stored = code.parameters
    view, written, read = _View(frame), code.words(2), code.words(2)
    code.do("anfir_reach", *view.layout(stored), stored.load(PTR, Slot.DATA), written)
    with code.count(0, view.operands) as position:
        slot = view.slot(position)
        with code.when(slot.load(I64, Slot.ROLE) <= Role.REPEATED):
            code.do("anfir_reach", *view.layout(slot), slot.load(PTR, Slot.DATA), read)
            with code.when(meet(written, read)):
                with code.when(_overlaps_itself(code, view, stored)):
                    code.return_(True)
                for word in (Slot.DATA, Slot.ITEMSIZE):
                    with code.when(slot.load(I64, word) != stored.load(I64, word)):
                        code.return_(True)
                with code.count(Slot.STRIDES, view.ndim + Slot.STRIDES) as word_of_stride:
                    with code.when(
                        slot.load(I64, word_of_stride) != stored.load(I64, word_of_stride)
                    ):
                        code.return_(True)
    code.return_(False)


def _buffer(code: Code, context: Val, view: _View, slot: Val) -> None:
    ndim, shape, strides, itemsize = view.layout(slot)
    code.call(PTR, "memcpy", strides + ndim * WORD, strides, ndim * WORD)
    length = code.call(I64, "anfir_make_dense", ndim, shape, strides, itemsize)
    block = code.call(PTR, "anfir_allocate", context, length)
    with code.when(block == 0):
        code.return_(False)
    slot.store(block, Slot.TEMPORARY)
    slot.store(slot.load(PTR, Slot.DATA), Slot.HOME)
    slot.store(block + HEADER, Slot.DATA)
    with code.when(slot.load(I64, Slot.ROLE) == Role.READ):
        view.copy(slot, homeward=False)


def _prepare(code: Code, context: Val, view: _View) -> Val:
    """Buffer what needs it. Gives whether all operands are dense."""
    dense = code.variable(view.frame.load(I64, Frame.CAN_FLATTEN) != 0)
    has_rows = view.shape.load(I64, view.ndim - 1) > 1
    with code.count(0, view.operands) as position:
        slot = view.slot(position)
        role, last_stride = (
            slot.load(I64, Slot.ROLE),
            slot.load(I64, view.ndim + (Slot.STRIDES - 1)),
        )
        is_strided = has_rows & (last_stride != slot.load(I64, Slot.ITEMSIZE))
        needed = code.variable(is_strided & ((role == Role.READ) | (role == Role.STORED)))
        with code.when((role == Role.STORED) & ~is_strided):
            needed.set(code.call(BIT, "anfir_must_buffer", view.frame, slot))
        slot.store(0, Slot.TEMPORARY)
        with code.when(needed.get()):
            _buffer(code, context, view, slot)
        with code.when(dense.get() & (view.ndim > 1)):
            dense.set(code.call(BIT, "anfir_is_dense", *view.layout(slot)))
    return dense.get()


def _launch(code: Code) -> None:
    context, frame = code.parameters
    view, total = _View(frame), code.variable(code.const(1))
    with code.count(0, view.ndim) as axis:
        total.set(total.get() * view.shape.load(I64, axis))
    frame.store(0, Frame.CHUNKS)
    with code.when(total.get() == 0):
        code.return_(True)
    is_flat = _prepare(code, context, view)
    with code.count(0, view.ndim) as axis:
        flat = code.select(axis == view.ndim - 1, total.get(), 1)
        view.shape.store(code.select(is_flat, flat, view.shape.load(I64, axis)), view.ndim + axis)
    # The chunks depend on the data alone, so that sums round alike on any number of threads.
    rows = code.select(frame.load(I64, Frame.CAN_SPLIT_ROWS) != 0, view.shape.load(), 1)
    worth = code.minimum(total.get() * frame.load(I64, Frame.COST) / CHUNK_WORK, MAX_CHUNKS)
    most = code.maximum(code.select(is_flat, worth, code.minimum(worth, rows)), 1)
    chunks = code.const(1) << (63 - code.call(I64, "llvm.ctlz.i64", most, code.const(0, BIT)))
    frame.store(chunks, Frame.CHUNKS)
    frame.store(is_flat.to(I64), Frame.IS_FLAT)
    with code.when(chunks == 1):
        code.do(frame.load(PTR, Frame.KERNEL), frame, 0)
    with code.when(chunks > 1):
        code.do(
            "anfir_run_chunks", frame.load(PTR, Frame.KERNEL), frame, chunks, code.const(0, PTR)
        )
    with code.count(0, view.operands) as position:
        slot = view.slot(position)
        with code.when(slot.load(PTR, Slot.TEMPORARY) != 0):
            with code.when(slot.load(I64, Slot.ROLE) == Role.STORED):
                view.copy(slot, homeward=True)
            code.do("anfir_release", slot.load(PTR, Slot.TEMPORARY))
    code.return_(True)
