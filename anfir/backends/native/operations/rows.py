"""Growing lists and tapes."""

import functools
from collections.abc import Sequence

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64, PTR, WORD
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Array, Held, retained
from anfir.backends.native.function import Function
from anfir.backends.native.lifetimes import is_counted
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import (
    HEADER,
    IMMORTAL,
    TAPE_IS_FULL,
    Block,
    Context,
    List,
    nothing,
)
from anfir.ir import CNode, Node, depend, make_tuple, update_state
from anfir.ir.types import Numeric, Rows, Scalar, Type
from anfir.ops.attributes import TAPE

_PLUMBING = make_tuple, update_state, depend
_MOST_HOLDERS = 8
_BYTES_ON_STACK = 128  # of a list's rows, beyond which they move to the heap


def _field_address(rows: Val, fields: Sequence[Type], row: Val, field: int = 0) -> Val:
    offset = row * (WORD * arrays.word_count(fields)) + (
        HEADER + WORD * arrays.word_count(fields[:field])
    )
    return rows.load(PTR, List.STORAGE) + offset


def length(f: Function, rows: Node) -> Val:
    return f.scalar(rows).load(I64, List.LENGTH)


def column(f: Function, rows: Node, field: int) -> Array:
    """A field of numbers or tiny arrays, as an array that lasts until the list changes."""
    code, block, fields = f.code, f.scalar(rows), f.unit.storage.fields(rows)
    start, stride = (
        _field_address(block, fields, code.const(0), field),
        WORD * arrays.word_count(fields),
    )
    type_ = fields[field]
    assert isinstance(type_, Numeric)
    sizes = [*map(code.const, arrays.shape_of(type_))]
    strides = code.const(stride), *arrays.dense_strides(code, type_.dtype, sizes)[0]
    return Array(type_.dtype, block, start, (length(f, rows), *sizes), strides)


def _destructor(f: Function, fields: Sequence[Type]) -> str:
    code = f.unit.helper("destroy", [PTR])
    (rows,) = code.parameters
    if counted := [k for k, field in enumerate(fields) if is_counted(field)]:
        with code.count(0, rows.load(I64, List.LENGTH)) as row:
            for field in counted:
                code.do("anfir_release", _field_address(rows, fields, row, field).load(PTR))
    code.do("anfir_release", rows.load(PTR, List.STORAGE))
    return f.unit.shared(code)


def on_stack(f: Function, row_bytes: int) -> Val:
    """A list whose first rows follow its own words. Its header also serves as theirs."""
    capacity, own = _BYTES_ON_STACK // max(row_bytes, 1), (List.STORAGE + 1) * WORD
    size = own + capacity * row_bytes
    with f.code.at_entry():
        rows = f.lasting_stack(f"[{size} x i8], align 8", size)
    (storage := rows + (own - HEADER)).store(IMMORTAL, Block.COUNT)
    for word, value in ((List.LENGTH, 0), (List.CAPACITY, capacity), (List.STORAGE, storage)):
        rows.store(value, word)
    return rows


def release_from_stack(rows: Val) -> None:
    storage = rows.load(PTR, List.STORAGE)
    with rows.code.when(storage.load(I64, Block.COUNT) == 1, rare=True):
        rows.code.do("anfir_release", storage)


def _require_within_budget(f: Function, node: CNode, length: Val) -> None:
    if f.unit.tape_limit:
        with f.code.when(length > f.unit.tape_limit, rare=True):
            f.context.store(TAPE_IS_FULL, Context.DETAILS)
            f.fail(node)


def new_row(f: Function, node: CNode, rows: Val, row_bytes: int) -> Val:
    """Makes the list one longer, and gives the address of the row."""
    code, count = f.code, rows.load(I64, List.LENGTH)
    with code.when(count == rows.load(I64, List.CAPACITY), rare=True):
        if TAPE.is_on(node):  # the next storage is four times as large
            _require_within_budget(f, node, count * (3 * row_bytes))
        f.fail_if(~code.call(BIT, "anfir_grow", f.context, rows, row_bytes), node)
    rows.store(count + 1, List.LENGTH)
    return rows.load(PTR, List.STORAGE) + (count * row_bytes + HEADER)


@native(ops.rows_new)
def _rows_new(f: Function, node: CNode, type_: Node) -> Val:
    if node in f.unit.storage.local_lists:
        return on_stack(f, WORD * arrays.word_count(f.unit.storage.fields(node)))
    rows = f.allocate_block(node, 4 * WORD)
    rows.store(0, List.BYTES)
    rows.store(f.code.pointer(_destructor(f, f.unit.storage.fields(node))), Block.DESTRUCTOR)
    for word, value in ((List.LENGTH, 0), (List.CAPACITY, 0), (List.STORAGE, nothing(f.code))):
        rows.store(value, word)
    return rows


@native(ops.rows_length)
def _rows_length(f: Function, node: CNode, rows: Node) -> Val:
    return length(f, rows)


@native(ops.rows_get)
def _rows_get(f: Function, node: CNode, rows: Node, row: Node, field: Node) -> Held:
    fields = f.unit.storage.fields(rows)
    address = _field_address(f.scalar(rows), fields, f.scalar(row), field.value)
    held = retained(arrays.load_all([fields[field.value]], address)[0])
    return f.converted(node, held, fields[field.value], node.type)


@native(ops.rows_set)
def _rows_set(f: Function, node: CNode, rows: Node, row: Node, field: Node, value: Node) -> None:
    fields = f.unit.storage.fields(rows)
    held = f.passed(node, value, fields[field.value])
    address = _field_address(f.scalar(rows), fields, f.scalar(row), field.value)
    if is_counted(fields[field.value]):
        f.code.do("anfir_release", address.load(PTR))
    arrays.store_all([held], address)


@native(ops.rows_append)
def _rows_append(f: Function, node: CNode, rows: Node, *values: Node) -> None:
    fields = f.unit.storage.fields(rows)
    row = [f.passed(node, value, field) for value, field in zip(values, fields, strict=True)]
    block, kept = f.scalar(rows), [x for x in row if isinstance(x, Array)]
    arrays.store_all(row, new_row(f, node, block, WORD * arrays.word_count(fields)))
    if kept and TAPE.is_on(node) and f.unit.tape_limit:
        lengths = (_unshared_bytes(x) for x in kept)
        block.store(total := sum(lengths, block.load(I64, List.BYTES)), List.BYTES)
        _require_within_budget(f, node, total)


def _unshared_bytes(array: Array) -> Val:
    """One that many rows hold, as when a loop only passes it on, soon counts for nothing."""
    code = array.block.code
    length = arrays.dense_strides(code, array.dtype, array.sizes)[1]
    return code.select(array.block.load(I64, Block.COUNT) > _MOST_HOLDERS, 0, length)


def append_if(f: Function, node: CNode) -> bool:
    """Writes `if test: rows.append(number)` with no jump, which a filter would often mispredict.

    False if the branch is not of that kind.
    """
    cond = ops.Cond(node)
    steps = [x for side in cond.sides for x in side.order if x.prim not in _PLUMBING]
    if len(steps) != 1 or steps[0].prim is not ops.rows_append or cond.if_true.results:
        return False
    rows, *values = (append := steps[0]).operands
    if not f.unit.storage.has_spare_row(rows) or any(type(x.type) is not Scalar for x in values):
        return False
    block, count, test = f.scalar(rows), length(f, rows), f.scalar(cond.test)
    _rows_append(f, append, rows, *values)
    block.store(count + (test if append.func_graph is cond.if_true else ~test).to(I64), List.LENGTH)
    return True


@native(ops.rows_pop)
def _rows_pop(f: Function, node: CNode, rows: Node) -> None:
    block, fields = f.scalar(rows), f.unit.storage.fields(rows)
    last = block.load(I64, List.LENGTH) - 1
    block.store(last, List.LENGTH)
    for field in (k for k, type_ in enumerate(fields) if is_counted(type_)):
        f.code.do("anfir_release", _field_address(block, fields, last, field).load(PTR))


@native(ops.rows_move)
def _rows_move(f: Function, node: CNode, rows: Node, source: Node, target: Node) -> None:
    code, fields, (old, new) = f.code, f.unit.storage.fields(rows), f.scalars([source, target])
    address = functools.partial(_field_address, f.scalar(rows), fields)
    words, is_later = arrays.word_count(fields), new > old
    first = code.select(is_later, old + 1, new)
    count, shift = code.maximum(new - old, old - new), code.select(is_later, -1, 1)
    code.call(PTR, "memcpy", saved := code.words(words), address(old), WORD * words)
    code.call(PTR, "memmove", address(first + shift), address(first), count * (WORD * words))
    code.call(PTR, "memcpy", address(new), saved, WORD * words)


@native(ops.overlaps, when=lambda node: isinstance(node.operands[0].type, Rows))
def _are_same_list(f: Function, node: CNode, a: Node, b: Node) -> Val:
    return (f.scalar(a) == f.scalar(b)) & (f.scalar(a) != nothing(f.code))


@native(ops.publish)
def _publish(f: Function, node: CNode, *leaves: Node) -> None:
    arrays.store_all([retained(f.held(x)) for x in leaves], f.context.load(PTR, Context.PUBLISHED))
    f.context.store(0, Context.PUBLISHED)
