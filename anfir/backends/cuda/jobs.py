"""What each kind of operation asks of a device."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from anfir import ops
from anfir.backends.cuda.kinds import Kind
from anfir.backends.cuda.session import Work
from anfir.backends.cuda.work import moves
from anfir.backends.cuda.work.products import Product
from anfir.backends.cuda.work.scans import Scan
from anfir.backends.cuda.work.scatters import ScatterAdd
from anfir.backends.cuda.work.segments import Segment, array_parameters, scalar_parameters
from anfir.backends.kernels.planning import Operands
from anfir.backends.llvm.code import Code, Val
from anfir.backends.native.function import Function
from anfir.ir import CNode, Node
from anfir.ir.types import is_tiny
from anfir.passes.fusion.axes import real_axes

_PRODUCTS_IN_AN_ELEMENT = 64  # multiplications that cost the host as much as one element does


class Job(NamedTuple):
    """What a device needs for one operation."""

    work: Work
    operands: Sequence[Node]
    elements: Val
    results: Sequence[Sequence[Val]] = ()  # the extents of each
    numbers: Sequence[Val] = ()


def element_count(code: Code, sizes: Sequence[Val]) -> Val:
    return math.prod(sizes, start=code.const(1))


def _sizes(f: Function, array: Node) -> Sequence[Val]:
    shape = array.numeric.shape
    return (
        [f.code.const(int(x or 0)) for x in shape] if is_tiny(array.type) else f.array(array).sizes
    )


def _segment(f: Function, node: CNode) -> Job:
    segment, operands = ops.Fused(node).segment, Operands(f, node)
    work = Segment(segment)
    domains = [
        [operands.extent(x.domain, axis) for axis in real_axes(x.domain)] for x in work.nests
    ]
    counts = [element_count(f.code, sizes) for sizes in domains]
    is_empty = functools.reduce(operator.or_, (count == 0 for count in counts))
    scalars = f.scalars([operands.given[x] for x in scalar_parameters(segment)])
    return Job(
        work,
        [operands.given[x] for x in array_parameters(segment)],
        f.code.select(is_empty, 0, sum(counts[1:], counts[0])),
        [[operands.extent(x, axis) for axis in range(x.numeric.ndim)] for x in segment.results],
        [*scalars, *(extent for sizes in domains for extent in sizes)],
    )


def _product(f: Function, node: CNode) -> Job:
    a, b = (_sizes(f, x) for x in node.operands[:2])
    elements = f.code.units(element_count(f.code, [*a, b[-1]]), _PRODUCTS_IN_AN_ELEMENT)
    return Job(Product(node.numeric.dtype), node.operands, elements, [[*a[:-1], b[-1]]])


def _gather(f: Function, node: CNode) -> Job:
    table, *indices = node.operands
    sizes = *_sizes(f, indices[0]), *_sizes(f, table)[len(indices) :]
    work = moves.Gather(node.numeric.dtype, len(indices))
    return Job(work, node.operands, element_count(f.code, sizes), [sizes])


def _scatter_add(f: Function, node: CNode) -> Job:
    table, terms, *indices = node.operands
    work = ScatterAdd(table.numeric.dtype, len(indices))
    return Job(work, node.operands, element_count(f.code, _sizes(f, terms)))


def _scan(f: Function, node: CNode) -> Job:
    (x, axis, backwards), prim = node.operands, node.prim
    assert isinstance(prim, ops.Scan)
    work = Scan(prim, x.numeric.dtype, int(axis.value), bool(backwards.value))
    return Job(work, [x], element_count(f.code, _sizes(f, x)), [_sizes(f, x)])


def _nan_search(f: Function, node: CNode) -> Job:
    (x,) = node.operands
    work = moves.FindNan(x.numeric.dtype, x.numeric.ndim)
    return Job(work, [x], element_count(f.code, _sizes(f, x)), [[]])


JOBS: dict[Kind, Callable[[Function, CNode], Job]] = {
    Kind.SEGMENT: _segment,
    Kind.PRODUCT: _product,
    Kind.GATHER: _gather,
    Kind.SCATTER_ADD: _scatter_add,
    Kind.SCAN: _scan,
    Kind.NAN_SEARCH: _nan_search,
}
