"""The native forms of the primitives that handle views, buffers and lists."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from anfir import ops
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Array, Held, retained
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.function import Function
from anfir.backends.native.lifetimes import borrows, is_counted
from anfir.backends.native.runtime.memory import HEADER, Block, Context, List, nothing
from anfir.backends.native.runtime.strides import meet
from anfir.backends.native.values import BIT, I64, PTR, WORD, Val, form_of
from anfir.backends.native.vectors import scatter
from anfir.ir import CNode, Node
from anfir.ir.types import Numeric, Scalar, Type, is_tiny, without_sizes

Emit = Callable[..., object]
OPERATIONS: dict[Any, Emit] = {}  # called with the function, the node and its operands


def native(*prims: object) -> Callable[[Emit], Emit]:
    def register(emit: Emit) -> Emit:
        OPERATIONS.update(dict.fromkeys(prims, emit))
        return emit

    return register


def _with(items: tuple[Val, ...], axis: int, replaced: int, *new: Val) -> tuple[Val, ...]:
    return (*items[:axis], *new, *items[axis + replaced :])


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


@native(ops.diagonal)
def _diagonal(f: Function, node: CNode, x: Node) -> Array:
    array = f.array(x)
    *outer, down, across = array.strides
    return array._replace(sizes=array.sizes[:-1], strides=(*outer, down + across))


@native(ops.transpose)
def _transpose(f: Function, node: CNode, x: Node, order: Node) -> Array:
    array = _in_memory(f, node, x)
    sizes, strides = (
        tuple(parts[k] for k in order.value) for parts in (array.sizes, array.strides)
    )
    return array._replace(sizes=sizes, strides=strides)


def _in_memory(f: Function, node: CNode, x: Node) -> Array:
    """An operand as an array. One in registers gets a block, on which the caller has a count."""
    code, value = f.code, f.held(x)
    if isinstance(value, Array):
        return value
    if isinstance(x.type, Scalar) and value.constant is not None and value.kind != "b":
        name = f"constant{len(code.module.declarations)}"
        data = code.pointer(code.module.data(name, f"private constant {value}"))
        return Array(x.type.dtype, nothing(code), data, (), ())
    return f.on_heap(node, value, x.type)


@native(ops.expand_dims)
def _expand_dims(f: Function, node: CNode, x: Node, axis: Node) -> Array:
    array, k = _in_memory(f, node, x), axis.value
    one, zero = f.code.const(1), f.code.const(0)
    return array._replace(
        sizes=_with(array.sizes, k, 0, one), strides=_with(array.strides, k, 0, zero)
    )


@native(ops.squeeze)
def _squeeze(f: Function, node: CNode, x: Node, axis: Node) -> Held:
    array = _without_axis(_in_memory(f, node, x), axis.value)
    return array if array.sizes else array.data.load(form_of(array.dtype))


@native(ops.broadcast_to)
def _broadcast_to(f: Function, node: CNode, x: Node, *sizes: Node) -> Array:
    array, code = _in_memory(f, node, x), f.code
    strides = [
        code.select(size == 1, 0, stride)
        for size, stride in zip(array.sizes, array.strides, strict=True)
    ]
    return array._replace(
        sizes=f.scalars(sizes), strides=tuple(strides or [code.const(0)] * len(sizes))
    )


@native(ops.sum_to)
def _sum_to(f: Function, node: CNode, x: Node, *sizes: Node) -> Held:
    """Extents that are only known at run time nearly always turn out to be equal."""
    array, type_ = _in_memory(f, node, x), without_sizes(node.type)
    same = functools.reduce(operator.and_, map(operator.eq, array.sizes, f.scalars(sizes)))

    def summed() -> Held:
        result = call_numpy(f, node)
        assert result is not None
        return f.converted(node, result, node.type, type_)

    return _done_with(f, x, array, f.either(type_, same, lambda: retained(array), summed))


def _done_with(f: Function, x: Node, array: Array, result: Held) -> Held:
    if not is_counted(x.type):
        f.code.do("anfir_release", array.block)
    return result


def _restrided(
    f: Function, array: Array, sizes: Sequence[Node], is_dense: bool
) -> tuple[Val, Array]:
    code, extents = f.code, f.scalars(sizes)
    if is_dense or arrays.is_known_dense(array):
        view = arrays.laid_out(array._replace(sizes=extents), range(len(sizes)))
        return code.const(True, BIT), view
    out = code.words(len(sizes))
    new = len(sizes), code.packed(extents), out
    ok = code.call(BIT, "anfir_restride", *array.layout(), *new, array.dtype.itemsize)
    return ok, array._replace(
        sizes=extents, strides=tuple(out.load(I64, k) for k in range(len(sizes)))
    )


@native(ops.can_reshape)
def _can_reshape(f: Function, node: CNode, x: Node, *sizes: Node) -> Val:
    return _restrided(f, f.array(x), sizes, f.unit.storage.is_dense(x))[0]


@native(ops.regroup)
def _regroup(f: Function, node: CNode, x: Node, *sizes: Node) -> Array:
    ok, view = _restrided(f, f.array(x), sizes, f.unit.storage.is_dense(x))
    if ok.constant is None:
        with f.code.when(~ok, rare=True):
            call_numpy(f, node)  # which raises
    return view


@native(ops.reshape)
def _reshape(f: Function, node: CNode, x: Node, *sizes: Node) -> Held:
    array = _in_memory(f, node, x)
    if isinstance(node.type, Scalar):
        return array.data.load(form_of(array.dtype))
    ok, view = _restrided(f, array, sizes, f.unit.storage.is_dense(x))
    if not is_counted(x.type):
        return view
    copied = lambda: _restrided(f, f.dense_copy(node, array), sizes, True)[1]  # noqa: E731
    return f.either(without_sizes(node.type), ok, lambda: retained(view), copied)


@native(ops.is_contiguous)
def _is_contiguous(f: Function, node: CNode, x: Node) -> Val:
    return f.code.call(BIT, "anfir_is_dense", *f.array(x).layout(), x.numeric.dtype.itemsize)


def reach(array: Array, out: Val) -> Val:
    out.code.do("anfir_reach", *array.layout(), array.dtype.itemsize, array.data, out)
    return out


@native(ops.overlaps)
def _overlaps(f: Function, node: CNode, a: Node, b: Node) -> Held:
    near = meet(*(reach(f.array(x), f.code.words(2)) for x in (a, b)))
    return f.either(node.type, near, lambda: call_numpy(f, node), lambda: f.code.const(0, BIT))


# Buffers


def _buffer(f: Function, node: CNode, sizes: Sequence[Val]) -> Array:
    if node in f.unit.storage.on_stack:
        return f.on_stack(node.type)
    return f.allocate(node, node.numeric.dtype, sizes)


def _filled(f: Function, buffer: Array, x: Node) -> Array:
    if not is_tiny(x.type):
        return f.copy_into(buffer, f.array(x))
    scatter(buffer, arrays.shape_of(x.type), f.scalar(x))
    return buffer


@native(ops.new, ops.load, ops.as_ref)
def _copy_unless_planned(f: Function, node: CNode, x: Node) -> Array:
    if borrows(node) and node not in f.unit.storage.on_stack:
        return f.array(x)
    sizes = [*map(f.code.const, arrays.shape_of(x.type))] if is_tiny(x.type) else f.array(x).sizes
    return _filled(f, _buffer(f, node, sizes), x)


@native(ops.empty)
def _empty(f: Function, node: CNode, dtype: Node, *sizes: Node) -> Array:
    return _buffer(f, node, f.scalars(sizes))


@native(ops.zeros_like)
def _zeros_like(f: Function, node: CNode, x: Node) -> Array:
    buffer = _buffer(f, node, f.array(x).sizes)
    length = arrays.dense_strides(f.code, buffer.dtype, buffer.sizes)[1]
    f.code.clear(buffer.data, length)
    return _laid_out_like(f, buffer, x)


@native(ops.new_like)
def _new_like(f: Function, node: CNode, x: Node, model: Node) -> Array:
    return _filled(f, _laid_out_like(f, _buffer(f, node, f.array(model).sizes), model), x)


def _laid_out_like(f: Function, array: Array, like: Node) -> Array:
    code, model = f.code, f.array(like)
    if f.unit.storage.is_dense(like):
        return array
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


@native(ops.check)
def _check(f: Function, node: CNode, ok: Node, error: Node, message: Node, *details: Node) -> None:
    with f.code.when(~f.scalar(ok), rare=True):
        for k, detail in enumerate(f.scalars(details[: Context.DETAILS_SIZE])):
            f.context.store(detail, Context.DETAILS + k)
        f.fail(node)


# Lists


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
    rows.store(f.code.pointer(_destructor(f, f.unit.storage.fields(node))), Block.DESTRUCTOR)
    for word, value in ((List.LENGTH, 0), (List.CAPACITY, 0), (List.STORAGE, nothing(f.code))):
        rows.store(value, word)
    return rows


@native(ops.rows_length)
def _rows_length(f: Function, node: CNode, rows: Node) -> Val:
    return f.scalar(rows).load(I64, List.LENGTH)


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
    code, block, fields = f.code, f.scalar(rows), f.unit.storage.fields(rows)
    length = block.load(I64, List.LENGTH)
    with code.when(length == block.load(I64, List.CAPACITY), rare=True):
        f.fail_if(
            ~code.call(BIT, "anfir_grow", f.context, block, WORD * arrays.word_count(fields)), node
        )
    row = [f.passed(node, value, field) for value, field in zip(values, fields, strict=True)]
    arrays.store_all(row, _field_address(block, fields, length))
    block.store(length + 1, List.LENGTH)


@native(ops.rows_pop)
def _rows_pop(f: Function, node: CNode, rows: Node) -> None:
    block, fields = f.scalar(rows), f.unit.storage.fields(rows)
    last = block.load(I64, List.LENGTH) - 1
    block.store(last, List.LENGTH)
    for field in (k for k, type_ in enumerate(fields) if is_counted(type_)):
        f.code.do("anfir_release", _field_address(block, fields, last, field).load(PTR))


@native(ops.publish)
def _publish(f: Function, node: CNode, *leaves: Node) -> None:
    arrays.store_all([retained(f.held(x)) for x in leaves], f.context.load(PTR, Context.PUBLISHED))
    f.context.store(0, Context.PUBLISHED)
