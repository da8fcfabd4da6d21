"""Hashes and slots. See Note [Slots]. A program gets one copy of each routine that it uses."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import BIT, I8, I64, PTR, U64, WORD, Form
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import HEADER, List
from anfir.ir import CNode, Node
from anfir.ops import hashing
from anfir.ops.hashing import EMPTY, HEADER_ROWS, NO_HASH, VACATED

# A number's hash is its value modulo this prime, which is a power of two less one.
_PRIME = sys.hash_info.modulus
_PRIME_BITS = _PRIME.bit_length()
_FRACTION_BITS, _EXPONENT_MASK, _UNIT_EXPONENT = 52, 0x7FF, 1075  # of a float64
_SLOT_BYTES, _ROW = 2 * WORD, 1  # a slot is a hash and a row
_USED, _FILL, _CHANGES = (2 * row + k for row, k in (hashing.USED, hashing.FILL, hashing.CHANGES))


def _call_routine(caller: Code, write: Callable[..., None], result: Form, *arguments: Val) -> Val:
    module, name = caller.module, f"hashing{write.__name__}"
    if name not in module.declarations:
        code = module.function(name, result, [x.form for x in arguments], private=True)
        write(*code.parameters)
    return caller.call(result, name, *arguments)


def _signed(word: int) -> int:
    return word - 2**64 if word >= 2**63 else word


def _shift_right(x: Val, bits: Val | int) -> Val:
    return (x.to(U64) >> x.like(bits).to(U64)).to(I64)


def _with_sign(residue: Val, is_negative: Val) -> Val:
    code = residue.code
    signed = code.select(is_negative, -residue, residue)
    return code.select(signed == NO_HASH, NO_HASH - 1, signed)


def _hash_float(x: Val) -> None:
    """Doubling a residue rotates its bits, so the exponent says how far to rotate the mantissa."""
    code, bits = x.code, x.cast("bitcast", I64)
    exponent, fraction = (bits >> _FRACTION_BITS) & _EXPONENT_MASK, bits & (2**_FRACTION_BITS - 1)
    with code.when(exponent == _EXPONENT_MASK, rare=True):
        code.return_(_with_sign(code.select(fraction == 0, sys.hash_info.inf, 0), bits < 0))
    mantissa = code.select(exponent == 0, fraction, fraction | 2**_FRACTION_BITS)
    turn = (code.maximum(exponent, 1) + -_UNIT_EXPONENT % _PRIME_BITS) % _PRIME_BITS
    residue = ((mantissa << turn) & _PRIME) | (mantissa >> (_PRIME_BITS - turn))
    code.return_(_with_sign(residue, bits < 0))


@native(hashing.hash_number)
def _hash_number(f: Function, node: CNode, number: Node) -> Val:
    code, x = f.code, f.scalar(number)
    if x.kind == "f":
        return _call_routine(code, _hash_float, I64, x)
    is_negative = x < 0
    size = code.select(is_negative, -x, x).to(I64)
    folded = (size & _PRIME) + _shift_right(size, _PRIME_BITS)
    return _with_sign(code.select(folded >= _PRIME, folded - _PRIME, folded), is_negative)


@native(hashing.hash_tuple)
def _hash_tuple(f: Function, node: CNode, *hashes: Node) -> Val:
    state = f.code.const(hashing.XX_START)
    for item in f.scalars(hashes):
        state += item * _signed(hashing.XX_ITEM_FACTOR)
        state = f.code.call(I64, "llvm.fshl.i64", state, state, hashing.XX_ROTATION)
        state *= _signed(hashing.XX_FACTOR)
    state += len(hashes) ^ hashing.XX_LENGTH_MASK
    return f.code.select(state == NO_HASH, hashing.XX_IN_PLACE_OF_NO_HASH, state)


def _header(slots: Val) -> Val:
    return slots.load(PTR, List.STORAGE) + HEADER


def _mask(slots: Val) -> Val:
    return slots.load(I64, List.LENGTH) - (HEADER_ROWS + 1)


def _count(header: Val, word: int, step: Val | int) -> Val:
    header.store(total := header.load(I64, word) + step, word)
    return total


@contextlib.contextmanager
def _probing(slots: Val, wanted: Val) -> Iterator[tuple[Val, str]]:
    """Yields the address of each slot to try, and the label that ends the search."""
    code, mask, first = slots.code, _mask(slots), _header(slots) + HEADER_ROWS * _SLOT_BYTES
    start, perturb = code.variable(wanted & mask), code.variable(wanted)
    with code.forever() as done:
        run_end = start.get() + hashing.RUN_LENGTH
        with code.count(
            start.get(), code.select(run_end - 1 <= mask, run_end, start.get() + 1)
        ) as i:
            yield first + i * _SLOT_BYTES, done
        perturb.set(_shift_right(perturb.get(), hashing.PERTURB_SHIFT))
        start.set((start.get() * 5 + 1 + perturb.get()) & mask)


def _fill_slot(slot: Val, hash_: Val, row: Val) -> None:
    slot.store(hash_)
    slot.store(row, _ROW)


def _find(slots: Val, wanted: Val, skipped: Val) -> None:
    code = slots.code
    left = code.variable(skipped)
    with _probing(slots, wanted) as (slot, done):
        with code.when(slot.load() == wanted):
            with code.when(left.get() == 0):
                code.return_(slot.load(I64, _ROW))
            left.set(left.get() - 1)
        code.jump_if(slot.load(I64, _ROW) == EMPTY, done)
    code.return_(EMPTY)


def _add(context: Val, slots: Val, hash_: Val, row: Val) -> None:
    code, header = slots.code, _header(slots)
    vacated = code.variable(code.const(0, PTR))
    used = _count(header, _USED, 1)
    _count(header, _CHANGES, 1)
    with _probing(slots, hash_) as (slot, done):
        held = slot.load(I64, _ROW)
        with code.when(held == EMPTY):
            _fill_slot(code.select(vacated.get() == 0, slot, vacated.get()), hash_, row)
            code.jump(done)
        vacated.set(code.select(held == VACATED, slot, vacated.get()))
    with code.when(vacated.get() == 0):
        with code.when(_count(header, _FILL, 1) * 5 >= _mask(slots) * 3, rare=True):
            count = used * code.select(used > hashing.LARGE_TABLE, 2, 4)
            code.return_(_call_routine(code, _resize, BIT, context, slots, count))
    code.return_(True)


def _replace(slots: Val, hash_: Val, row: Val, other: Val) -> None:
    code = slots.code
    with _probing(slots, hash_) as (slot, done), code.when(slot.load(I64, _ROW) == row):
        _fill_slot(slot, code.select(other == VACATED, NO_HASH, hash_), other)
        code.jump(done)
    _count(_header(slots), _USED, code.select(other == VACATED, -1, 0))
    code.return_(True)


def _resize(context: Val, slots: Val, count: Val) -> None:
    """A new list's storage reads as zeros, which serve as its old header."""
    code, old_storage, old = slots.code, slots.load(PTR, List.STORAGE), _header(slots)
    used, old_length = old.load(I64, _USED), slots.load(I64, List.LENGTH)
    zeros = code.call(I64, "llvm.ctlz.i64", count | (hashing.MIN_SLOTS - 1), code.const(0, BIT))
    length = (code.const(1) << (64 - zeros)) + HEADER_ROWS
    storage = code.call(PTR, "anfir_allocate", context, length * _SLOT_BYTES)
    with code.when(storage == 0):
        code.return_(False)
    header, all_ones = storage + HEADER, code.const(EMPTY, I8)
    code.do("llvm.memset.p0.i64", header, all_ones, length * _SLOT_BYTES, code.const(0, BIT))
    for word in range(2 * HEADER_ROWS):
        header.store(used if word == _FILL else old.load(I64, word), word)
    _count(header, _CHANGES, 1)
    for word, value in ((List.STORAGE, storage), (List.LENGTH, length), (List.CAPACITY, length)):
        slots.store(value, word)
    with code.count(HEADER_ROWS, code.select(used == 0, 0, old_length)) as i:
        hash_, row = old.load(I64, 2 * i), old.load(I64, 2 * i + _ROW)
        with code.when(row >= 0), _probing(slots, hash_) as (slot, done):
            with code.when(slot.load(I64, _ROW) == EMPTY):
                _fill_slot(slot, hash_, row)
                code.jump(done)
    code.do("anfir_release", old_storage)
    code.return_(True)


@native(hashing.slot_find)
def _slot_find(f: Function, node: CNode, *operands: Node) -> Val:
    return _call_routine(f.code, _find, I64, *f.scalars(operands))


@native(hashing.slot_replace)
def _slot_replace(f: Function, node: CNode, *operands: Node) -> None:
    _call_routine(f.code, _replace, BIT, *f.scalars(operands))


@native(hashing.slot_add, hashing.slots_resize)
def _may_allocate(f: Function, node: CNode, *operands: Node) -> None:
    routine = _add if node.prim is hashing.slot_add else _resize
    f.fail_if(~_call_routine(f.code, routine, BIT, f.context, *f.scalars(operands)), node)


@native(hashing.same_slots)
def _same_slots(f: Function, node: CNode, a: Node, b: Node) -> Val:
    return f.scalar(a) == f.scalar(b)
