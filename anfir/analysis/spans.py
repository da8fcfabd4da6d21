"""Proves that two accesses to one buffer share no element, from bounds on their indices.

Unlike `dependences.py`, it assumes nothing that a run would have to test, and it follows slices.
"""

from collections.abc import Callable, Iterator, Sequence

from anfir import ops
from anfir.analysis.affine import Affine, is_wrap, when_positive
from anfir.analysis.aliases import base_of
from anfir.analysis.uses import Uses
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import INT

_MAX_DEPTH = 12  # of the arithmetic that is followed
_UPPER, _LOWER = 1, -1


class Spans:
    """In a form, a slice stands for the position within that slice."""

    def __init__(self, uses: Uses) -> None:
        self._uses = uses
        self._indices: dict[CNode, list[Affine | None]] = {}

    def are_apart(self, a: CNode, b: CNode) -> bool:
        """In one run of the innermost graph that holds both."""
        shared = self._graphs_around(a) & self._graphs_around(b)
        return self._are_apart(a, b, lambda x: x.func_graph in shared and x.type == INT, None)

    def stay_apart(self, a: CNode, b: CNode, loop: ops.Loop) -> bool:
        """`a` in one trip of the loop, and `b` in any later one."""
        outer = self._graphs_around(loop.node)

        def is_fixed(node: Node) -> bool:
            return node is loop.counter or (node.func_graph in outer and node.type == INT)

        return self._are_apart(a, b, is_fixed, loop.counter)

    def _graphs_around(self, node: CNode) -> set[FuncGraph | None]:
        return {x.func_graph for x in self._uses.path(node)}

    def _are_apart(
        self, a: CNode, b: CNode, is_fixed: Callable[[Node], bool], counter: Node | None
    ) -> bool:
        def gaps(x: Affine, y: Affine, side: int) -> Iterator[Affine]:
            for edge in self._bounds(y, -side, is_fixed):
                step = edge.factor(counter) if counter else 0
                if step * side >= 0:  # later trips move away
                    each = self._bounds(x, side, is_fixed)
                    yield from ((edge + step - other) * side - 1 for other in each)

        pairs = ((x, y) for x, y in zip(self._of(a), self._of(b), strict=True) if x and y)
        found = (gap for x, y in pairs for side in (_UPPER, _LOWER) for gap in gaps(x, y, side))
        return any(map(self._is_natural, found))

    def _is_natural(self, form: Affine) -> bool:
        return any(x.constant >= 0 for x in self._bounds(form, _LOWER, lambda node: False))

    def _bounds(
        self, form: Affine, side: int, is_fixed: Callable[[Node], bool], depth: int = 0
    ) -> Iterator[Affine]:
        if not (moving := [x for x in form.nodes if not is_fixed(x)]):
            yield form
        elif depth < _MAX_DEPTH and form.is_modest:
            node = max(moving, key=self._lateness)  # so that its limit can cancel the others
            for limit in self._limits(node, side * form.factor(node) > 0):
                yield from self._bounds(form.with_value(node, limit), side, is_fixed, depth + 1)

    def _lateness(self, node: Node) -> list[int]:
        at = node if isinstance(node, CNode) else self._uses.owners.get(node.func_graph)
        return [self._uses.position(x, x.func_graph) for x in self._uses.path(at)] if at else []

    def _limits(self, node: Node, is_upper: bool) -> Sequence[Affine]:
        if (count := self._count(node)) is not None:
            return [self._form(when_positive(count)) - 1 if is_upper else Affine()]
        if isinstance(node, CNode) and node.prim is (ops.minimum if is_upper else ops.maximum):
            return list(map(self._form, node.operands))
        return [Affine()] if node.is_apply(ops.dim) and not is_upper else []

    def _count(self, node: Node) -> Node | None:
        """How many values a counter, or the position in a slice, takes."""
        if isinstance(node, CNode):
            return node.operands[3] if node.prim is ops.slice_ else None
        owner = self._uses.owners.get(node.func_graph)
        loop = ops.Loop.of(owner) if owner else None
        return loop.trip_count if loop and loop.counter is node else None

    def _form(self, node: Node, depth: int = 0) -> Affine:
        if node.func_graph is None:
            return Affine(constant=int(node.value))
        if not isinstance(node, CNode) or node.type != INT or depth == _MAX_DEPTH:
            return Affine.of(node)
        if node.prim in (ops.add, ops.subtract, ops.multiply):
            a, b = (self._form(x, depth + 1) for x in node.operands)
            if node.prim is not ops.multiply:
                return a + b if node.prim is ops.add else a - b
            if not (a.terms and b.terms):
                return a * b.constant if a.terms else b * a.constant
        elif node.prim is ops.select and is_wrap(node):
            plain = self._form(node.operands[2], depth + 1)
            return plain if self._is_natural(plain) else Affine.of(node)
        return Affine.of(node)

    def _of(self, access: CNode) -> list[Affine | None]:
        """Its index along each axis of the whole buffer. None may be any."""
        if access not in self._indices:
            ref = ops.accessed(access)
            at: list[Affine | None] = [None] * ref.numeric.ndim
            if access.prim in (ops.get, ops.set_):
                at = list(map(self._form, access.operands[len(access.operands) - len(at) :]))
            base = base_of(ref)
            while ref is not base and isinstance(ref, CNode):
                at, ref = self._in_operand(ref, at), ref.operands[0]
            self._indices[access] = at
        return self._indices[access]

    def _in_operand(self, view: CNode, at: list[Affine | None]) -> list[Affine | None]:
        whole, *options = view.operands
        if view.prim not in (ops.index, ops.slice_, ops.expand_dims):
            return [None] * whole.numeric.ndim
        before, after = at[: options[0].value], at[options[0].value :]
        if view.prim is ops.index:
            return [*before, self._form(options[1]), *after]
        if view.prim is ops.expand_dims:
            return [*before, *after[1:]]
        step = ops.constant_or(options[3])
        moved = step and self._form(options[1]) + (after[0] or Affine.of(view)) * step
        return [*before, moved or None, *after[1:]]
