"""The native forms of the primitives that handle views, buffers and lists."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from anfir import ops
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Array, Held
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.code import Variable
from anfir.backends.native.function import Function
from anfir.backends.native.lifetimes import is_counted
from anfir.backends.native.runtime.memory import HEADER, Block, Context, List, nothing, retain
from anfir.backends.native.runtime.strides import meet
from anfir.backends.native.values import BIT, I32, I64, PTR, WORD, Val, form_of
from anfir.ir import CNode, Node
from anfir.ir.types import Numeric, Rows, Scalar, Type

Emit = Callable[..., object]
OPERATIONS: dict[Any, Emit] = {}  # called with the function, the node and its operands


def native(*prims: object) -> Callable[[Emit], Emit]:
    def register(emit: Emit) -> Emit:
        OPERATIONS.update(dict.fromkeys(prims, emit))
        return emit

    return register


def _with(items: tuple[Val, ...], axis: int, replaced: int, *new: Val) -> tuple[Val, ...]:
    return (*items[:axis], *new, *items[axis + replaced :])


def either(f: Function, type_: Type, test: Val, *sides: Callable[[], Any]) -> Held:
    code = f.code
    variables, done = [Variable(code, form) for form in arrays.forms(type_)], code.label()

    def take(side: Callable[[], Held]) -> None:
        for variable, part in zip(variables, arrays.flatten(side()), strict=True):
            variable.set(part)

    with code.when(test):
        take(sides[0])
        code.jump(done)
    take(sides[1])
    code.begin(done)
    return arrays.unflatten(type_, (variable.get() for variable in variables))


def retained(held: Held) -> Held:
    if (block := arrays.block_of(held)) is not None:
        retain(block)
    return held


# Views


@native(ops.dim)
def _dim(f: Function, node: CNode, x: Node, axis: Node) -> Val:
    return f.array(x).sizes[axis.value]  # type: ignore[no-any-return]


@native(ops.broadcast_size)
def _broadcast_size(f: Function, node: CNode, a: Node, b: Node) -> Val:
    return f.code.select(f.scalar(a) == 1, f.scalar(b), f.scalar(a))


def _without_axis(array: Array, axis: int) -> Array:
    return array._replace(sizes=_with(array.sizes, axis, 1), strides=_with(array.strides, axis, 1))


@native(ops.index)
def _index(f: Function, node: CNode, x: Node, axis: Node, i: Node) -> Array:
    array = f.array(x)
    moved = array._replace(data=array.data + f.scalar(i) * array.strides[axis.value])
    return _without_axis(moved, axis.value)


@native(ops.slice_)
def _slice(f: Function, node: CNode, x: Node, axis: Node, *span: Node) -> Array:
    array, k, (start, count, step) = f.array(x), axis.value, f.scalars(span)
    return array._replace(
        data=array.data + start * array.strides[k],
        sizes=_with(array.sizes, k, 1, count),
        strides=_with(array.strides, k, 1, array.strides[k] * step),
    )


@native(ops.transpose)
def _transpose(f: Function, node: CNode, x: Node, order: Node) -> Array:
    array = f.array(x)
    sizes, strides = (
        tuple(parts[k] for k in order.value) for parts in (array.sizes, array.strides)
    )
    return array._replace(sizes=sizes, strides=strides)


def _in_memory(f: Function, node: CNode, x: Node) -> Array:
    """An operand as an array. A scalar gets a block, on which the caller then has a count."""
    if not isinstance(x.type, Scalar):
        return f.array(x)
    code, value = f.code, f.scalar(x)
    if value.constant is not None and value.kind != "b":
        name = f"constant{len(code.module.declarations)}"
        data = code.pointer(code.module.data(name, f"private constant {value}"))
        return Array(x.type.dtype, nothing(code), data, (), ())
    array = f.allocate(node, x.type.dtype, ())
    array.data.store(value)
    return array


@native(ops.expand_dims)
def _expand_dims(f: Function, node: CNode, x: Node, axis: Node) -> Array:
    array, k = _in_memory(f, node, x), axis.value
    one, zero = f.code.const(1), f.code.const(0)
    return array._replace(
        sizes=_with(array.sizes, k, 0, one), strides=_with(array.strides, k, 0, zero)
    )


@native(ops.squeeze)
def _squeeze(f: Function, node: CNode, x: Node, axis: Node) -> Held:
    array = _without_axis(f.array(x), axis.value)
    return array if array.sizes else array.data.load(form_of(array.dtype))


@native(ops.broadcast_to)
def _broadcast_to(f: Function, node: CNode, x: Node, *sizes: Node) -> Array:
    array, code = _in_memory(f, node, x), f.code
    strides = [
        code.const(0) if known == 1 else code.select(size == 1, 0, stride)
        for known, size, stride in zip(x.numeric.shape, array.sizes, array.strides, strict=True)
    ]
    return array._replace(
        sizes=f.scalars(sizes), strides=tuple(strides or [code.const(0)] * len(sizes))
    )


@native(ops.sum_to)
def _sum_to(f: Function, node: CNode, x: Node, *sizes: Node) -> Held:
    """Extents that are only known at run time nearly always turn out to be equal."""
    array = f.array(x)
    same = functools.reduce(operator.and_, map(operator.eq, array.sizes, f.scalars(sizes)))
    return either(f, node.type, same, lambda: retained(array), lambda: call_numpy(f, node))


def _restrided(f: Function, array: Array, sizes: Sequence[Node]) -> tuple[Val, Array]:
    code, extents = f.code, f.scalars(sizes)
    out = code.words(len(sizes))
    new = len(sizes), code.packed(extents), out
    ok = code.call(BIT, "anfir_restride", *array.layout(), *new, array.dtype.itemsize)
    return ok, array._replace(
        sizes=extents, strides=tuple(out.load(I64, k) for k in range(len(sizes)))
    )


@native(ops.can_reshape)
def _can_reshape(f: Function, node: CNode, x: Node, *sizes: Node) -> Val:
    return _restrided(f, f.array(x), sizes)[0]


@native(ops.regroup)
def _regroup(f: Function, node: CNode, x: Node, *sizes: Node) -> Array:
    ok, view = _restrided(f, f.array(x), sizes)
    with f.code.when(~ok, rare=True):
        call_numpy(f, node)  # which raises
    return view


@native(ops.reshape)
def _reshape(f: Function, node: CNode, x: Node, *sizes: Node) -> Held:
    array = _in_memory(f, node, x)
    if isinstance(node.type, Scalar):
        return array.data.load(form_of(array.dtype))
    ok, view = _restrided(f, array, sizes)
    if isinstance(x.type, Scalar):
        return view
    copied = lambda: _restrided(f, f.dense_copy(node, array), sizes)[1]  # noqa: E731
    return either(f, node.type, ok, lambda: retained(view), copied)


@native(ops.is_contiguous)
def _is_contiguous(f: Function, node: CNode, x: Node) -> Val:
    return f.code.call(BIT, "anfir_is_dense", *f.array(x).layout(), x.numeric.dtype.itemsize)


def reach(array: Array, out: Val) -> Val:
    out.code.do("anfir_reach", *array.layout(), array.dtype.itemsize, array.data, out)
    return out


@native(ops.overlaps)
def _overlaps(f: Function, node: CNode, a: Node, b: Node) -> Held:
    near = meet(*(reach(f.array(x), f.code.words(2)) for x in (a, b)))
    return either(f, node.type, near, lambda: call_numpy(f, node), lambda: f.code.const(0, BIT))


# Buffers


@native(ops.new, ops.load)
def _copy_unless_planned(f: Function, node: CNode, x: Node) -> Array:
    is_shared = "reuse" in node.attrs or "borrow" in node.attrs
    return f.array(x) if is_shared else f.dense_copy(node, f.array(x))


@native(ops.empty)
def _empty(f: Function, node: CNode, dtype: Node, *sizes: Node) -> Array:
    return f.allocate(node, dtype.value, f.scalars(sizes))


@native(ops.as_ref)
def _as_ref(f: Function, node: CNode, x: Node) -> Array:
    return f.array(x)


@native(ops.zeros_like)
def _zeros_like(f: Function, node: CNode, x: Node) -> Array:
    array = _laid_out_like(f, node, f.array(x))
    length = array.block.load(I64, Block.LENGTH)
    f.code.call(PTR, "memset", array.block + HEADER, f.code.const(0, I32), length)
    return array


@native(ops.new_like)
def _new_like(f: Function, node: CNode, x: Node, model: Node) -> Array:
    return f.copy_into(_laid_out_like(f, node, f.array(model)), f.array(x))


def _laid_out_like(f: Function, node: CNode, model: Array) -> Array:
    code, array = f.code, f.allocate(node, model.dtype, model.sizes)
    steps = [code.select(stride < 0, -stride, stride) for stride in model.strides]
    # An axis that repeats one element has no place in the order; outermost suits the loops.
    steps = [code.select(step == 0, 2**62, step) for step in steps]
    strides = []
    for k, mine in enumerate(steps):
        stride = code.const(model.dtype.itemsize)
        for other, (step, size) in enumerate(zip(steps, model.sizes, strict=True)):
            if other != k:
                stride *= code.select(step <= mine if other > k else step < mine, size, 1)
        is_backwards = model.strides[k] < 0
        strides.append(code.select(is_backwards, -stride, stride))
        array = array._replace(
            data=array.data + code.select(is_backwards, (model.sizes[k] - 1) * stride, 0)
        )
    return array._replace(strides=tuple(strides))


@native(ops.iota)
def _iota(f: Function, node: CNode, n: Node) -> Array:
    array = f.allocate(node, node.numeric.dtype, [f.scalar(n)])
    with f.code.count(0, f.scalar(n)) as i:
        array.data.store(i, i)
    return array


@native(ops.get)
def _get(f: Function, node: CNode, ref: Node, *indices: Node) -> Val:
    return f.array(ref).address(f.scalars(indices)).load(form_of(node.numeric.dtype))


@native(ops.set_)
def _set(f: Function, node: CNode, ref: Node, value: Node, *indices: Node) -> None:
    f.array(ref).address(f.scalars(indices)).store(f.scalar(value))


@native(ops.undefined)
def _undefined(f: Function, node: CNode, type_: Node) -> Held:
    block = nothing(f.code)
    if not isinstance(node.type, Numeric):
        return block
    zeros = (f.code.const(0),) * node.type.ndim
    return Array(node.type.dtype, block, block + HEADER, zeros, zeros)


@native(ops.matmul)
def _matmul(f: Function, node: CNode, x: Node, y: Node) -> Array:
    a, b = f.array(x), f.array(y)
    out = f.allocate(node, a.dtype, (a.sizes[0], b.sizes[1]))
    operands = a.data, *a.strides, b.data, *b.strides, out.data
    ok = f.code.call(
        BIT, "anfir_matmul", f.context, a.dtype.itemsize, *out.sizes, a.sizes[1], *operands
    )
    f.fail_if(~ok, node)
    return out


@native(ops.check)
def _check(f: Function, node: CNode, ok: Node, error: Node, message: Node, *details: Node) -> None:
    with f.code.when(~f.scalar(ok), rare=True):
        for k, detail in enumerate(f.scalars(details[: Context.DETAILS_SIZE])):
            f.context.store(detail, Context.DETAILS + k)
        f.fail(node)


# Lists


def _fields(rows: Node) -> list[Type]:
    assert isinstance(rows.type, Rows)
    return rows.type.fields


def _field_address(rows: Val, fields: Sequence[Type], row: Val, field: int = 0) -> Val:
    offset = row * (WORD * arrays.word_count(fields)) + (
        HEADER + WORD * arrays.word_count(fields[:field])
    )
    return rows.load(PTR, List.STORAGE) + offset


def _destructor(f: Function, fields: Sequence[Type]) -> str:
    code = f.unit.helper("destroy", [PTR])
    (rows,) = code.parameters
    if counted := [k for k, field in enumerate(fields) if is_counted(field)]:
        with code.count(0, rows.load(I64, List.LENGTH)) as row:
            for field in counted:
                code.do("anfir_release", _field_address(rows, fields, row, field).load(PTR))
    code.do("anfir_release", rows.load(PTR, List.STORAGE))
    return f.unit.shared(code)


@native(ops.rows_new)
def _rows_new(f: Function, node: CNode, type_: Node) -> Val:
    rows = f.allocate_block(node, 3 * WORD)
    rows.store(f.code.pointer(_destructor(f, _fields(node))), Block.DESTRUCTOR)
    for word, value in ((List.LENGTH, 0), (List.CAPACITY, 0), (List.STORAGE, nothing(f.code))):
        rows.store(value, word)
    return rows


@native(ops.rows_length)
def _rows_length(f: Function, node: CNode, rows: Node) -> Val:
    return f.scalar(rows).load(I64, List.LENGTH)


@native(ops.rows_get)
def _rows_get(f: Function, node: CNode, rows: Node, row: Node, field: Node) -> Held:
    address = _field_address(f.scalar(rows), _fields(rows), f.scalar(row), field.value)
    return retained(arrays.load_all([node.type], address)[0])


@native(ops.rows_set)
def _rows_set(f: Function, node: CNode, rows: Node, row: Node, field: Node, value: Node) -> None:
    address = _field_address(f.scalar(rows), _fields(rows), f.scalar(row), field.value)
    held = retained(f.held(value))
    if is_counted(value.type):
        f.code.do("anfir_release", address.load(PTR))
    arrays.store_all([held], address)


@native(ops.rows_append)
def _rows_append(f: Function, node: CNode, rows: Node, *values: Node) -> None:
    code, block, fields = f.code, f.scalar(rows), _fields(rows)
    length = block.load(I64, List.LENGTH)
    with code.when(length == block.load(I64, List.CAPACITY), rare=True):
        f.fail_if(
            ~code.call(BIT, "anfir_grow", f.context, block, WORD * arrays.word_count(fields)), node
        )
    arrays.store_all([retained(f.held(x)) for x in values], _field_address(block, fields, length))
    block.store(length + 1, List.LENGTH)


@native(ops.rows_pop)
def _rows_pop(f: Function, node: CNode, rows: Node) -> None:
    block, fields = f.scalar(rows), _fields(rows)
    last = block.load(I64, List.LENGTH) - 1
    block.store(last, List.LENGTH)
    for field in (k for k, type_ in enumerate(fields) if is_counted(type_)):
        f.code.do("anfir_release", _field_address(block, fields, last, field).load(PTR))


@native(ops.publish)
def _publish(f: Function, node: CNode, *leaves: Node) -> None:
    arrays.store_all([retained(f.held(x)) for x in leaves], f.context.load(PTR, Context.PUBLISHED))
    f.context.store(0, Context.PUBLISHED)
