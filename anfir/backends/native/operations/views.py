"""Views, which are only descriptors, and questions about them."""

import functools
import operator
from collections.abc import Sequence

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64, form_of
from anfir.backends.marks import ROUGH
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Array, Held, retained
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.function import Function
from anfir.backends.native.lifetimes import is_counted
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import nothing
from anfir.backends.native.runtime.strides import meet
from anfir.ir import CNode, Node
from anfir.ir.types import Scalar, without_sizes


def _with(items: tuple[Val, ...], axis: int, replaced: int, *new: Val) -> tuple[Val, ...]:
    return (*items[:axis], *new, *items[axis + replaced :])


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


@native(ops.windows)
def _windows(f: Function, node: CNode, x: Node, axis: Node, count: Node, width: Node) -> Array:
    array, k = f.array(x), axis.value
    return array._replace(
        sizes=(*_with(array.sizes, k, 1, f.scalar(count)), f.scalar(width)),
        strides=(*array.strides, array.strides[k]),
    )


@native(ops.diagonal)
def _diagonal(f: Function, node: CNode, x: Node) -> Array:
    array = f.array(x)
    *outer, down, across = array.strides
    return array._replace(sizes=array.sizes[:-1], strides=(*outer, down + across))


@native(ops.transpose)
def _transpose(f: Function, node: CNode, x: Node, permutation: Node) -> Array:
    array = _in_memory(f, node, x)
    sizes, strides = (
        tuple(parts[k] for k in permutation.value) for parts in (array.sizes, array.strides)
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
        view = arrays.laid_out(array._replace(sizes=extents), range(len(sizes)), is_view=True)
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
    if ROUGH.is_on(node):
        return near
    return f.either(node.type, near, lambda: call_numpy(f, node), lambda: f.code.const(0, BIT))


@native(ops.rereads)
def _rereads(f: Function, node: CNode, target: Node, source: Node) -> Val:
    """In ascending order, the side with the longer stride must start no later and overtake."""
    code, written, read = f.code, f.array(target), f.array(source)
    count, to_step, from_step = written.sizes[0], written.strides[0], read.strides[-1]
    found = code.variable(code.const(0, BIT))
    is_one_way = ((to_step > 0) & (from_step > 0)) | ((to_step < 0) & (from_step < 0))
    with code.when((to_step != from_step) & is_one_way & (count == read.sizes[-1])) as done:
        to_start, from_start = (
            x.data.to(I64) + code.select(step < 0, (count - 1) * step, 0)
            for x, step in ((written, to_step), (read, from_step))
        )
        to_step, from_step = (code.maximum(step, -step) for step in (to_step, from_step))
        writes_faster = to_step > from_step
        long = code.maximum(to_step, from_step)
        short = to_step + from_step - long
        lead = code.select(writes_faster, from_start - to_start, to_start - from_start)
        code.jump_if((lead < 0) | ((lead == 0) & ~writes_faster), done)
        with code.count(lead / (long - short) + 1, count) as i:
            offset = i * long - lead
            code.jump_if(offset >= count * short, done)
            found.set(offset % short == 0)
            code.jump_if(found.get(), done)
    return found.get()
