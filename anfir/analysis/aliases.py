"""Alias analysis: which references and lists may share memory, and which are ever written."""

from __future__ import annotations

import attrs

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import call_arguments, flows, regions
from anfir.analysis.union_find import DisjointSet
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.traits import Trait
from anfir.ir.types import Ref, Rows
from anfir.ops.attributes import FROZEN, OVERLAPPING, SHARES, WRITTEN


@attrs.define(eq=False, slots=False)
class Memory(DisjointSet):
    """An alias class: buffers, or lists, that the analysis cannot tell apart."""

    written: bool = False
    in_pieces: bool = False  # accessed in part, or passed where its accesses are not followed
    escapes: bool = False  # passed to or from a graph, or kept in a list
    collects: bool = False  # `grad_into` adds to it
    repeats: bool = False  # some view of it shows one element in several places
    # for a list, the alias class that each field refers to
    fields: dict[int, Memory] = attrs.Factory(dict)

    @property
    def holds_written(self) -> bool:
        """Whether any memory that is reachable from this list's rows is written."""
        return any(memory.written for memory in reachable(self._held(), Memory._held))

    def _held(self) -> list[Memory]:
        return [inner.root for inner in self.fields.values()]


def _unify(first: Memory, second: Memory) -> None:
    pairs = [(first, second)]
    for a, b in pairs:
        kept, gone = a.root, b.root
        if kept is not gone:
            kept.absorb(gone)
            kept.written |= gone.written
            kept.in_pieces |= gone.in_pieces
            kept.escapes |= gone.escapes
            kept.collects |= gone.collects
            kept.repeats |= gone.repeats
            pairs += [(kept.fields.setdefault(k, inner), inner) for k, inner in gone.fields.items()]


def has_memory(node: Node) -> bool:
    return type(node.type) is Ref or type(node.type) is Rows


def base_of(node: Node) -> Node:
    """The reference that `node` is a view of, through any chain of views, or `node` itself."""
    while isinstance(node, CNode) and node.is_view:
        if not has_memory(node.operands[0]):
            break
        node = node.operands[0]
    return node


def row_fields(node: CNode) -> list[tuple[int, Node]]:
    """The fields that a call moves into or out of a list, each with the node that it holds."""
    if node.prim is ops.rows_append:
        return list(enumerate(ops.RowAppend(node).values))
    if node.prim is ops.rows_set or node.prim is ops.rows_get:
        access = ops.FieldAccess(node)
        return [(access.field, access.value)]
    return []


class Aliases:
    """Alias classes by unification, as in Steensgaard's analysis: flow- and context-insensitive.

    The root's parameters are distinct unless its flag `overlapping` is set.
    """

    def __init__(self, root: FuncGraph, cut: ops.Primitive | None = None) -> None:
        """A view made by the primitive `cut` starts a new alias class."""
        self._cut = cut
        self._memory: dict[Node, Memory] = {}
        arrays = [parameter for parameter in root.parameters if type(parameter.type) is Ref]
        for parameter in arrays if OVERLAPPING.of(root) else ():
            _unify(self[arrays[0]], self[parameter])
        for source, target in flows(root):
            if has_memory(target):
                _unify(self[source], self[target])
                self[target].escapes = True
        self._shared: list[Node] = []  # the arrays and lists that Python may write at any call
        self._has_pythons = False
        for node in statements(root):
            self._visit(node)
        self._share()

    def _share(self) -> None:
        """An array that comes from Python may be any that has gone there."""
        held = reachable((self[x] for x in self._shared), Memory._held)
        lists = {memory for memory in held if memory.fields}
        lists.update(self[x] for x in self._shared if type(x.type) is Rows)
        self._pythons = [memory for memory in held if memory not in lists]
        for memory in self._pythons:
            memory.written = memory.in_pieces = memory.escapes = True
        for memory in self._pythons if self._has_pythons else ():
            _unify(self._pythons[0], memory)

    def written_by(self, node: CNode) -> list[Memory]:
        """The alias classes that a call of a primitive may write."""
        if isinstance(node.prim, ops.Write):
            return [self[ops.accessed(node)]]
        return [memory.root for memory in self._pythons] if SHARES.is_on(node) else []

    def __getitem__(self, node: Node) -> Memory:
        if node not in self._memory:
            is_single_element = isinstance(node.type, Ref) and node.type.ndim == 0
            self._memory[node] = Memory(in_pieces=is_single_element)
        return self._memory[node].root

    def known(self, node: Node) -> Memory | None:
        """A node's alias class, even if it is a view added since the analysis. None if unknown."""
        memory = self._memory.get(base_of(node))
        return memory and memory.root

    def _note_choices(self, body: FuncGraph) -> None:
        """Mark as `in_pieces` the outer arrays that a loop body only passes on.

        That gives them shadows. Passing on a shadow is free, where a cotangent would be added to in
        each trip.
        """
        for graph in regions(body):
            for result in graph.results:
                result = base_of(result)
                if type(result.type) is Ref and result.func_graph is not graph:
                    self[result].in_pieces = True

    def may_repeat(self, ref: Node) -> bool:
        """Whether two elements of `ref` may share an address."""
        view = ref
        while isinstance(view, CNode) and view.has(Trait.VIEW | Trait.DISTINCT):
            view = view.operands[0]
        return self[ref].repeats and not view.has(Trait.ALLOCATES)

    def _visit(self, node: CNode) -> None:
        prim = node.prim
        if prim is ops.grad_into:
            collector = self[ops.GradInto(node).buffer]
            collector.written = collector.collects = True
        if prim is ops.duplicate and isinstance(node.type, Rows):
            for field in range(len(node.type.fields)):  # what the rows refer to is still shared
                _unify(
                    *(self[x].fields.setdefault(field, Memory()) for x in (node, *node.operands))
                )
        elif prim is None:
            for argument in filter(has_memory, call_arguments(node)):
                self[argument].in_pieces = True
        elif prim is ops.python:
            self._shared += filter(has_memory, node.operands if SHARES.is_on(node) else ())
        elif prim is ops.shared_array:
            self._shared.append(node)
            self._has_pythons = self[node].repeats = True
        elif prim is ops.undefined:
            self[node].in_pieces = True
        elif prim is ops.loop:
            self._note_choices(ops.Loop(node).body)
        elif isinstance(prim, ops.Primitive) and node.operands and has_memory(node.operands[0]):
            target = node.operands[0]
            self[target].written |= prim.effect.memory
            reaches_elements = node.is_view or isinstance(prim, ops.Read)
            self[target].in_pieces |= reaches_elements and not node.has(Trait.WHOLE)
            self[target].repeats |= node.is_view and not node.has(Trait.DISTINCT)
            if node.is_view and prim is not self._cut:
                _unify(self[target], self[node])
            for field, held in row_fields(node):
                if has_memory(held):
                    self[held].in_pieces = self[held].escapes = True
                    _unify(self[target].fields.setdefault(field, self[held]), self[held])


def visible_memory(root: FuncGraph, aliases: Aliases) -> set[Memory]:
    """The memory that Python can see during the call, or after an exception."""
    outward = (ops.publish, ops.python, ops.shared_array)
    shown = (x for n in statements(root) if n.prim in outward for x in (n, *n.operands))
    found = (aliases[x] for x in (*root.arguments, *shown) if has_memory(x))
    return reachable(found, Memory._held)


def frozen_memory(node: CNode) -> Node:
    """The buffer or list that must never be written, if this call is to be `frozen`."""
    return ops.accessed(node) if isinstance(node.prim, ops.Read) else node


def falsely_frozen(root: FuncGraph, trust_shadows: bool = False) -> list[CNode]:
    """The `frozen` calls for which a write to their memory cannot be ruled out.

    A gradient may return a shadow, which it has finished writing by then. This analysis is blind to
    order, so `trust_shadows` leaves out the memory that a shadow may be.
    """
    nodes = list(statements(root))
    if not (frozen := list(filter(FROZEN.is_on, nodes))):
        return []
    aliases = Aliases(root)
    trusted = {aliases[x] for x in nodes if x.prim is ops.zeros_like} if trust_shadows else set()
    memories = ((node, aliases[frozen_memory(node)]) for node in frozen)
    return [node for node, memory in memories if memory.written and memory not in trusted]


def written_inputs(root: FuncGraph, aliases: Aliases) -> tuple[int, ...]:
    """The positions of the arrays that the graph may write."""
    # What an earlier pass found stays, since the program may have relied on it.
    now = {k for k, p in enumerate(root.parameters) if type(p.type) is Ref and aliases[p].written}
    return tuple(sorted(now.union(WRITTEN.of(root))))
