"""What the whole program shows of where its arrays and lists can lie."""

from collections import defaultdict
from collections.abc import Hashable

from anfir import ops
from anfir.analysis.aliases import Aliases, row_fields
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import flows
from anfir.backends.marks import SCRATCH
from anfir.backends.native.lifetimes import is_counted
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.traits import Trait
from anfir.ir.types import Numeric, Rows, Tensor, Type, has_few_elements, is_tiny, without_sizes
from anfir.ops.attributes import BORROW, DENSE

_LIST_ACCESSES = (
    *(ops.rows_length, ops.rows_get),
    *(ops.rows_set, ops.rows_append, ops.rows_pop, ops.rows_move),
)


class Storage:
    def __init__(self, root: FuncGraph) -> None:
        self.aliases, self._nodes = Aliases(root), list(statements(root))
        self._stored: defaultdict[Hashable, set[Type]] = defaultdict(set)
        self.on_stack = self._unescaped()
        self._gappy = self._with_gaps(root)
        self.local_lists = self._local_lists()
        popped = (ops.accessed(x) for x in self._nodes if x.prim is ops.rows_pop)
        fillers = (x for x in self._nodes if x.prim is ops.undefined and type(x.type) is Rows)
        self._closed = {self.aliases[x] for x in (*popped, *fillers)}

    def fields(self, rows: Node) -> list[Type]:
        """A list keeps a tiny value in its row, if all that go there have the one shape."""
        assert isinstance(rows.type, Rows)
        found = []
        for k, field in enumerate(rows.type.fields):
            stored = self._stored[self.aliases[rows], k] if type(field) is Tensor else set()
            is_inline = len(stored) == 1 and all(map(is_tiny, stored))
            found.append(next(iter(stored)) if is_inline else without_sizes(field))
        return found

    def has_spare_row(self, rows: Node) -> bool:
        """Not so if a row that has been popped can still be read, or the list may be a filler."""
        return self.aliases[rows] not in self._closed

    def is_dense(self, array: Node) -> bool:
        """In C order."""
        return array not in self._gappy

    def _unescaped(self) -> set[Node]:
        """The small buffers that nothing can refer to once their graph has ended."""
        owners: dict[Node, Node] = {}
        escaped = set()
        for node in self._nodes:
            for position, operand in enumerate(node.operands):
                if owner := owners.get(operand):
                    if _only_views(node) and not is_tiny(node.type):
                        owners[node] = owner
                    elif not (
                        node.has(Trait.TRANSIENT) or node.prim is ops.load or is_tiny(node.type)
                    ):
                        escaped.update([] if node.prim is ops.new_like and position else [owner])
            is_dense_buffer = node.has(Trait.ALLOCATES) and node.prim is not ops.new_strided
            if is_dense_buffer and (has_few_elements(node.type) or SCRATCH.is_on(node)):
                owners[node] = node
        return set(owners.values()) - escaped

    def _local_lists(self) -> set[Node]:
        """The lists of numbers that are only read, written, and lent to functions that do so."""
        lenders: defaultdict[Node, list[Node]] = defaultdict(list)
        kept = []
        for node in self._nodes:
            for k, rows in enumerate(node.operands):
                if type(rows.type) is not Rows or (k == 0 and node.prim in _LIST_ACCESSES):
                    continue
                if node.callee and not node.is_parallel:
                    lenders[node.callee.arguments[k]].append(rows)
                else:
                    kept.append(rows)
        made = {x for x in self._nodes if x.prim is ops.rows_new}
        local = made - reachable(kept, lenders.__getitem__)
        return {x for x in local if not any(map(is_counted, self.fields(x)))}

    def _with_gaps(self, root: FuncGraph) -> set[Hashable]:
        inherits: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        for source, target in flows(root):
            inherits[source].append(target)
        permutations = DENSE.of(root)
        work: list[Hashable] = [
            parameter
            for k, parameter in enumerate(root.arguments)
            if k not in permutations or list(permutations[k]) != sorted(permutations[k])
        ]
        for node in self._nodes:
            for field, held in row_fields(node):
                key = self.aliases[ops.accessed(node)], field
                inherits[key if held is node else held].append(node if held is node else key)
                if held is not node:
                    self._stored[key].add(held.type)
            if not isinstance(node.type, Numeric) or is_tiny(node.type) or not node.type.ndim:
                continue
            if _keeps_layout(node):
                inherits[node.operands[-1 if node.prim is ops.new_like else 0]].append(node)
            elif node.is_view or node.prim in (ops.new_in_order, ops.new_strided, ops.shared_array):
                work.append(node)

        def heirs(gappy: Hashable) -> list[Hashable]:
            return [x for x in inherits[gappy] if not (isinstance(x, Node) and is_tiny(x.type))]

        return reachable(work, heirs)


def _only_views(node: CNode) -> bool:
    """A view that may copy takes a count of its own, which a buffer on the stack cannot give."""
    return (isinstance(node.prim, ops.View) and node.has(Trait.BORROWS)) or node.prim is ops.load


def _keeps_layout(node: CNode) -> bool:
    """Whether it is dense if its operand is. Any other call but a view makes a dense array."""
    return node.has(Trait.KEEPS_DENSE) or node.prim is ops.new_like or BORROW.is_on(node)
