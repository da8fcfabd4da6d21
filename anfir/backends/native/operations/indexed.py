"""Gathers that no kernel has taken, scatter-adds and scans: loops that keep their order."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from anfir import ops
from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import I64, form_of
from anfir.backends.llvm.jit import vector_bits
from anfir.backends.llvm.vectors import each_vector, joined, load_lanes, store_lanes
from anfir.backends.native.arrays import Array, gathered, scatter, shape_of
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.ir import CNode, Node
from anfir.ir.types import is_tiny

_MAX_UNROLLED = 8  # elements of a row
Combine = Callable[..., Val]


def each_index(code: Code, sizes: Sequence[Val], body: Callable[[list[Val]], None]) -> None:
    if not sizes:
        body([])
        return
    with code.count(0, sizes[0]) as i:
        each_index(code, sizes[1:], lambda rest: body([i, *rest]))


def part_at(array: Array, at: Sequence[Val]) -> Array:
    """What is left when the leading axes are fixed."""
    count = len(at)
    data = array._replace(strides=array.strides[:count]).address(at)
    return array._replace(data=data, sizes=array.sizes[count:], strides=array.strides[count:])


def _assign(target: Array, combine: Combine, *sources: Array) -> None:
    """`target[...] = combine(*sources)`, in vectors where all the rows are contiguous."""
    code, form, size = target.data.code, form_of(target.dtype), target.dtype.itemsize
    lanes = min(vector_bits() // (8 * size), 16)

    def element(*cells: Array) -> None:
        cells[0].data.store(combine(*(cell.data.load(form) for cell in cells[1:])))

    def row(*rows: Array) -> None:
        def vector(j: Val, mask: Val | None) -> None:
            given = (load_lanes(x.data + j * size, form.times(lanes), mask) for x in rows[1:])
            store_lanes(rows[0].data + j * size, combine(*given), mask)

        (length,) = rows[0].sizes
        if length.constant is not None and length.constant <= _MAX_UNROLLED:
            for position in range(int(length.constant)):
                element(*(part_at(x, [code.const(position)]) for x in rows))
            return
        is_contiguous = code.const(form.lanes) == 1  # a complex number is a vector already
        for x in rows:
            is_contiguous &= x.strides[0] == size
        with code.when(is_contiguous):
            each_vector(length, lanes, vector) if form.lanes == 1 else None
        with code.when(~is_contiguous), code.count(0, length) as k:
            element(*(part_at(x, [k]) for x in rows))

    visit = row if target.sizes else element
    each_index(
        code, target.sizes[:-1], lambda at: visit(*(part_at(x, at) for x in (target, *sources)))
    )


def _each_pick(
    f: Function,
    ref: Node,
    indices: Sequence[Node],
    own: Array,
    body: Callable[[Array, Array], None],
) -> None:
    """`body(the part of the buffer, the part of own)`, for each place in the indices."""
    table, given = f.array(ref), [f.array(x) for x in indices]

    def visit(at: list[Val]) -> None:
        body(part_at(table, [x.address(at).load(I64) for x in given]), part_at(own, at))

    each_index(f.code, given[0].sizes, visit)


@native(ops.gather)
def _gather(f: Function, node: CNode, ref: Node, *indices: Node) -> Array:
    sizes = *f.array(indices[0]).sizes, *f.array(ref).sizes[len(indices) :]
    result = f.allocate(node, node.numeric.dtype, sizes)
    _each_pick(f, ref, indices, result, lambda found, out: _assign(out, lambda x: x, found))
    return result


@native(ops.gather, when=lambda node: is_tiny(node.type))
def _gather_in_registers(f: Function, node: CNode, ref: Node, *indices: Node) -> Val:
    table, rank = f.array(ref), indices[0].numeric.ndim
    places, rest = shape_of(node.type)[:rank], shape_of(node.type)[rank:]
    vectors = [f.vector(x, places) for x in indices]
    count = int(np.prod(places))
    each = ([x.lane(k) if count > 1 else x for x in vectors] for k in range(count))
    return joined([gathered(part_at(table, at), rest) for at in each])


@native(ops.scatter_add)
def _scatter_add(f: Function, node: CNode, ref: Node, value: Node, *indices: Node) -> None:
    def add(a: Val, b: Val) -> Val:
        return ops.add.scalar(f.elements, a, b)

    _each_pick(f, ref, indices, f.array(value), lambda cell, term: _assign(cell, add, cell, term))


@native(ops.accumulate)
def _accumulate(f: Function, node: CNode, ref: Node, value: Node, *indices: Node) -> None:
    cells = part_at(f.array(ref), f.scalars(indices))
    if isinstance(term := f.held(value), Array):
        _assign(cells, operator.add, cells, term)
    else:
        shape = shape_of(value.type)
        scatter(cells, shape, gathered(cells, shape) + term)


def _along(array: Array, axis: int, backwards: bool) -> Array:
    """With this axis pointing the way in which the scan runs."""
    if not backwards:
        return array
    strides = list(array.strides)
    last = array.data + (array.sizes[axis] - 1) * strides[axis]
    strides[axis] = -strides[axis]
    return array._replace(data=last, strides=tuple(strides))


@native(ops.Scan)
def _scan(f: Function, node: CNode, x: Node, axis: Node, backwards: Node) -> Array:
    prim, code, given = node.prim, f.code, f.array(x)
    assert isinstance(prim, ops.Scan)
    result = f.allocate(node, given.dtype, given.sizes)
    source, target = (_along(array, axis.value, backwards.value) for array in (given, result))
    form, length = form_of(given.dtype), given.sizes[axis.value]

    def combine(a: Val, b: Val) -> Val:
        return prim.combine.scalar(f.elements, a, b)

    def run(at: list[Val]) -> None:
        terms, totals = part_at(source, at), part_at(target, at)
        _assign(part_at(totals, [code.const(0)]), lambda x: x, part_at(terms, [code.const(0)]))
        total = code.variable(terms.data.load(form)) if len(terms.sizes) == 1 else None
        with code.count(1, length) as i:
            if total is None:
                _assign(
                    part_at(totals, [i]), combine, part_at(totals, [i - 1]), part_at(terms, [i])
                )
            else:  # it stays in a register
                total.set(combine(total.get(), terms.address([i]).load(form)))
                totals.address([i]).store(total.get())

    with code.when(length > 0):
        each_index(code, given.sizes[: axis.value], run)
    return result
