"""The pass `split_columns`: work on arrays with a short last axis becomes work on their columns.

    d = p[:, None] - q                      dx, dy, dz = p[:, None, 0] - q[:, 0], ...
    f = np.cross(d, e) / norm(d)[..., None] fx = (dy * ez - dz * ey) / sqrt(dx * dx + ...), ...

On the left, `d` must be in memory for its columns to be read, and the product is put together in
memory. On the right, all fuses into one loop along the long axes.
"""

import functools
import math
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.structure import functions, regions
from anfir.analysis.union_find import connected_components
from anfir.analysis.uses import Uses
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt
from anfir.ir.types import Numeric, Tensor, is_float, static_shape
from anfir.ops.attributes import FROZEN
from anfir.ops.elementwise import has_scalar_form
from anfir.ops.matrix_products import matmul_stacks
from anfir.passes.auto_monad import on_statements
from anfir.passes.dead_code import remove_dead_code
from anfir.passes.editing import substitute

_MAX_COLUMNS = 4
_LEAST_ROWS = 512  # below which the passes over memory cost little
_MAX_NODES = 500  # of one group, for the sake of compile time


@on_statements
def split_columns(root: FuncGraph) -> bool:
    """Split arrays with a short last axis into columns, so that they fuse."""
    uses, own = Uses(root), [graph for function in functions(root) for graph in regions(function)]
    splitters = [_Splitter(x, uses) for x in own if any(_width(node) > 1 for node in x.order)]
    if changed := any([splitter.run() for splitter in splitters]):  # noqa: C419
        remove_dead_code(root)
    return changed


def _width(node: Node) -> int:
    """The number of columns of an array that may be split, or else 0."""
    if not (isinstance(node.type, Numeric) and node.type.ndim > 1 and node.type.dtype.kind != "c"):
        return 0
    last, shape = node.type.shape[-1], static_shape(node.type)
    is_long = shape is None or math.prod(shape[:-1]) >= _LEAST_ROWS
    return last if is_long and isinstance(last, int) and last <= _MAX_COLUMNS else 0


def _column_of(view: Node) -> tuple[Node, int] | None:
    """The array and the number of the column that a view shows."""
    if not (isinstance(view, CNode) and view.prim is ops.index):
        return None
    whole, axis, k = view.operands
    is_last = axis.value == whole.numeric.ndim - 1 and _width(whole) > 1
    return (whole, k.value) if is_last and k.func_graph is None else None


def _sums_columns(node: CNode) -> bool:
    if node.prim is ops.reduce_sum and is_float(node.type) and _width(node.operands[0]):
        return node.operands[0].numeric.ndim - 1 in node.operands[1].value
    return False


class _Splitter:
    def __init__(self, graph: FuncGraph, uses: Uses) -> None:
        self._graph, self._uses = graph, uses
        self._parts = {x: parts for x in graph.order if (parts := self._stored_columns(x))}
        self._inputs = {x: found for x in graph.order if (found := self._split_operands(x))}
        groups = connected_components(list(self._inputs), self._split_inputs)
        self._chosen = {x for group in groups if self._is_worth_it(group) for x in group}
        self._columns: dict[Node, list[Node]] = {}
        self._refs: dict[Node, Node] = {}
        self._replaced: dict[Node, Node] = {}

    def _stored_columns(self, buffer: CNode) -> list[Node] | None:
        """Of a buffer that is written once, a column at a time, and then only read."""
        if buffer.prim is not ops.empty or _width(buffer) < 2:
            return None
        position, stored = self._uses.position, dict[int, CNode]()
        users = [x for x in self._uses.through_views(buffer)[1] if x.prim is not ops.dim]
        for write in (x for x in users if x.prim is not ops.load):
            column = _column_of(write.operands[0]) if write.prim is ops.store else None
            if not column or column[0] is not buffer or write.func_graph is not self._graph:
                return None
            if stored.setdefault(column[1], write) is not write:
                return None
        order = sorted(users, key=lambda x: position(x, self._graph))
        is_whole = len(stored) == _width(buffer) and {*order[: len(stored)]} == {*stored.values()}
        return [stored[k].operands[1] for k in range(len(stored))] if is_whole else None

    def _held_by(self, buffer: Node) -> Node | None:
        is_plain = isinstance(buffer, CNode) and buffer.prim is ops.new and FROZEN.is_on(buffer)
        return buffer.operands[0] if isinstance(buffer, CNode) and is_plain else None

    def _split_operands(self, node: CNode) -> Sequence[Node]:
        """Those whose columns give the node, or its columns. Empty if it cannot be split."""
        prim, first = node.prim, node.operands[0] if node.operands else node
        if prim is ops.load:
            whole = (_column_of(first) or [first])[0]
            held = self._held_by(whole)
            return (
                [whole] if whole in self._parts else [held] if held and whole is not first else []
            )
        if _sums_columns(node):
            return [first]
        if prim in (ops.squeeze, ops.reshape) and _width(first) == 1:
            if prim is ops.squeeze:
                return [first] * (node.operands[1].value == node.numeric.ndim)
            sizes = ops.Builder(self._graph).size_origin
            axes = range(first.numeric.ndim - 1)
            is_same = node.numeric.ndim == len(axes)
            return [first] * (is_same and all(sizes(node, k) == sizes(first, k) for k in axes))
        if type(node.type) is not Tensor or not _width(node):
            return []
        if isinstance(prim, ops.Elementwise) and has_scalar_form(node):
            return [x for x in node.operands if type(x.type) is Tensor]
        if prim in (ops.matmul, matmul_stacks):
            return [first] * (is_float(node.type) and _width(first) > 0)
        is_kept = prim in (ops.broadcast_to, ops.expand_dims, ops.reduce_sum)
        if prim is ops.broadcast_to and first.numeric.ndim:
            is_kept = first.numeric.shape[-1] in (1, _width(node))
        elif prim is ops.reduce_sum:
            is_kept = first.numeric.ndim - 1 not in node.operands[1].value
        return [first] * is_kept

    def _gives_columns(self, node: Node) -> bool:
        if not (isinstance(node, CNode) and node in self._inputs) or _sums_columns(node):
            return False
        is_one = node.prim is ops.load and _column_of(node.operands[0])
        return not (is_one or node.prim in (ops.squeeze, ops.reshape))

    def _split_inputs(self, node: CNode) -> list[Node]:
        return [x for x in self._inputs[node] if self._gives_columns(x) or x in self._parts]

    def _is_needed_whole(self, node: CNode, chosen: set[CNode]) -> bool:
        def takes_columns(user: CNode) -> bool:
            if self._held_by(user):
                readers = self._uses.through_views(user)[1]
                return all(x in chosen or x.prim is ops.dim for x in readers)
            is_right = user.prim in (ops.matmul, matmul_stacks) and user.operands[1] is node
            return user.prim is ops.dim or (node in self._inputs.get(user, ()) and not is_right)

        return not all(map(takes_columns, self._uses.of[node]))

    def _is_worth_it(self, group: Sequence[CNode]) -> bool:
        """Fusion copes with the rest, unless its arrays are large only by broadcasting."""
        computed = [x for x in group if self._gives_columns(x) and not x.is_view]
        steps = [x for x in computed if x.prim is not ops.load and _width(x) > 1]
        if not steps or len(group) > _MAX_NODES:
            return False
        if any(x.prim is ops.load for x in group):
            return True
        pairs = [x for x in steps if x.numeric.ndim > 2]
        is_stored = any(self._is_needed_whole(x, set(group)) for x in pairs)
        return bool(pairs) and not is_stored and any(map(_sums_columns, group))

    def run(self) -> bool:
        if not self._chosen:
            return False
        graph = self._graph
        order, graph.order = graph.order, []
        with ops.Builder(graph) as builder:
            for node in order:
                graph.order.append(node)
                if node in self._chosen:
                    builder.notes = node
                    with TraceGuard(TraceOpt(node.debug_info)):
                        self._split(node)
        substitute(graph, self._replaced)
        return True

    def _split(self, node: CNode) -> None:
        columns = self._computed(node)
        if not self._gives_columns(node):
            (self._replaced[node],) = columns
            return
        self._columns[node] = columns
        is_computed = not node.is_view and node.prim is not ops.load
        if is_computed and self._is_needed_whole(node, self._chosen):
            whole = ops.empty(node.numeric.dtype, *ops.shape(columns[0]), len(columns))
            for k, column in enumerate(columns):
                ops.store(ops.index(whole, node.numeric.ndim - 1, k), column)
            self._replaced[node] = ops.load(whole)

    def _of(self, array: Node) -> list[Node]:
        if array not in self._columns:
            count = array.numeric.shape[-1]
            assert isinstance(count, int)
            self._columns[array] = [
                self._layer(array, array.numeric.ndim - 1, k) for k in range(count)
            ]
        return self._columns[array]

    def _computed(self, node: CNode) -> list[Node]:
        prim, (first, *rest), width = node.prim, node.operands, _width(node)
        assert isinstance(prim, ops.Primitive)
        if prim is ops.load:
            (source,), column = self._inputs[node], _column_of(first)
            found = self._parts[source] if source in self._parts else self._of(source)
            return [found[column[1]]] if column else found
        if _sums_columns(node):
            zero = ops.constant(ops.reduce_sum.identity(node.numeric.dtype))
            total = functools.reduce(ops.add, self._of(first), ops.cast(zero, node.numeric.dtype))
            return [
                ops.reduce_sum(total, tuple(k for k in rest[0].value if k < total.numeric.ndim))
            ]
        if prim in (ops.squeeze, ops.reshape):
            return self._of(first)
        if prim in (ops.matmul, matmul_stacks):
            return [self._product(node, k) for k in range(width)]
        if isinstance(prim, ops.Elementwise):
            each = (self._of(x) if type(x.type) is Tensor else [x] * width for x in node.operands)
            return [prim(*operands) for operands in zip(*each, strict=True)]
        if prim is ops.broadcast_to:
            given = self._of(first) if first.numeric.ndim else [first]
            return [prim(given[k % len(given)], *rest[:-1]) for k in range(width)]
        if prim is ops.expand_dims and rest[0].value == first.numeric.ndim:
            return [first]
        return [prim(x, *rest) for x in self._of(first)]

    def _product(self, node: CNode, column: int) -> Node:
        a, b = node.operands
        last, terms = b.numeric.ndim - 1, []
        for k, left in enumerate(self._of(a)):
            right = self._layer(self._layer(b, last, column), last - 1, k)
            if right.numeric.ndim:
                right = ops.broadcast_to(ops.expand_dims(right, last - 1), *ops.shape(left))
            terms.append(ops.multiply(left, right))
        return functools.reduce(ops.add, terms)

    def _layer(self, array: Node, axis: int, k: int) -> Node:
        emit = ops.current_builder().emit
        if isinstance(array, CNode) and array.prim is ops.load and FROZEN.is_on(array):
            self._refs[array] = ops.accessed(array)
        elif array not in self._refs:
            self._refs[array] = emit(ops.as_ref, array, attrs=FROZEN.on())
        if array.numeric.ndim == 1:
            return emit(ops.get, self._refs[array], k, attrs=FROZEN.on())
        return emit(ops.load, ops.index(self._refs[array], axis, k), attrs=FROZEN.on())
