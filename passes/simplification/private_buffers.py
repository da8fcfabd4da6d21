"""Drops needless passes over a large buffer that only its own reads and writes can reach.

out = np.zeros(n); out[:] = x           the zeros are never read
out = np.zeros(n); out[1:-1] = x        only two of them are
y = out[1:]; out[1:] = 0                nothing reads the last write, as is usual in a shadow
"""

import math
from collections.abc import Iterator

from anfir import ops
from anfir.analysis.aliases import Aliases
from anfir.analysis.spans import Spans
from anfir.analysis.uses import Uses, keeps
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, statements
from anfir.ir.types import Scalar, has_few_elements, is_complex, static_shape
from anfir.passes.boxes import Box
from anfir.passes.editing import inserting_before, replace_nodes

_MAX_USES = 64  # whose pairs are compared
_LEAST_SPARED = 8192  # elements, for which filling the margins by themselves pays


def trim_private_buffers(root: FuncGraph, aliases: Aliases) -> bool:
    made = (x for x in statements(root) if x.prim in (ops.new, ops.empty) and x.numeric.ndim)
    buffers = [x for x in made if aliases[x].written and not has_few_elements(x.type)]
    trimmer = _Trimmer(root)
    edits = [(buffer, trimmer.accesses(buffer)) for buffer in buffers]
    dead = [x for buffer, accesses in edits for x in trimmer.dead_writes(buffer, accesses)]
    changed = bool(dead)
    for buffer, accesses in edits:
        changed |= trimmer.trim_start(buffer, [x for x in accesses if x not in dead])
    replace_nodes(root, trimmer.replaced | dict.fromkeys(dead, root.output))
    return changed


class _Trimmer:
    def __init__(self, root: FuncGraph) -> None:
        self._uses = Uses(root)
        self._spans = Spans(self._uses)
        self.replaced: dict[Node, Node] = {}

    def accesses(self, buffer: CNode) -> list[CNode]:
        """The calls that use it or its views, in order."""
        users = (x for x in self._uses.through_views(buffer)[1] if x.prim is not ops.dim)
        return sorted(users, key=lambda x: self._uses.position(x, buffer.func_graph))

    def dead_writes(self, buffer: CNode, accesses: list[CNode]) -> Iterator[CNode]:
        are_plain = all(isinstance(x.prim, ops.Read | ops.Write) for x in accesses)
        if not are_plain or len(accesses) > _MAX_USES or any(map(keeps, accesses)):
            return
        for k, write in enumerate(accesses):
            if write.prim in (ops.store, ops.set_) and write.func_graph is buffer.func_graph:
                reads = (x for x in accesses[k + 1 :] if x.prim not in (ops.store, ops.set_))
                if all(self._spans.are_apart(write, read) for read in reads):
                    yield write

    def trim_start(self, buffer: CNode, accesses: list[CNode]) -> bool:
        """Looks at the first access, which meets what the buffer was made with."""
        if not accesses or (first := accesses[0]).func_graph is not buffer.func_graph:
            return False
        fill = _number_in(buffer)
        if first.prim is ops.load and fill:
            with inserting_before(first), TraceGuard(TraceOpt(first.debug_info)):
                ops.current_builder().notes = first
                self.replaced[first] = ops.broadcast_to(fill, *ops.shape(ops.accessed(first)))
            return True
        if first.prim is not ops.store:
            return False
        if ops.accessed(first) is buffer and self._is_first_use(first, buffer):
            with inserting_before(first), TraceGuard(TraceOpt(buffer.debug_info)):
                ops.current_builder().notes = first
                self.replaced[buffer] = self.replaced[first] = ops.new(first.operands[1])
            return True
        box = Box.of(ops.accessed(first))
        if not (fill and box and box.whole is buffer and _is_worth_margins(box)):
            return False
        with TraceGuard(TraceOpt(buffer.debug_info)), inserting_before(buffer):
            ops.current_builder().notes = buffer
            self.replaced[buffer] = bare = ops.empty(buffer.numeric.dtype, *ops.shape(buffer))
            box._replace(whole=bare).fill_margins(fill)
        return True

    def _is_first_use(self, store: CNode, buffer: CNode) -> bool:
        position, graph = self._uses.position, buffer.func_graph
        is_alike = store.operands[1].numeric.shape == buffer.numeric.shape
        return is_alike and all(
            position(x, graph) >= position(store, graph) for x in self._uses.of[buffer]
        )


def _number_in(buffer: CNode) -> Node | None:
    value = buffer.operands[0]
    if buffer.prim is ops.new and isinstance(value, CNode) and value.prim is ops.broadcast_to:
        number = value.operands[0]
        return number if type(number.type) is Scalar and not is_complex(number.type) else None
    return None


def _is_worth_margins(box: Box) -> bool:
    shape = static_shape(box.whole.type)
    if shape is None:
        return max(*box.before, *box.after) <= 4
    inner = (n - a - b for n, a, b in zip(shape, box.before, box.after, strict=True))
    return math.prod(inner) >= max(_LEAST_SPARED, 0.8 * math.prod(shape))
