"""Moves the views that fusion cannot see through from a result to the arrays that it is made of.

    (a * b)[1:]                 ->      a[1:] * b[1:]
    broadcast(a * b, n) + c     ->      broadcast(a, n) * broadcast(b, n) + c

The product then needs no array of its own. The second is for an extent that only a run can tell
from 1, and that nearly always turns out to be `n` already.
"""

import functools
from collections.abc import Callable, Sequence, Set

from anfir import ops
from anfir.analysis.aliases import Aliases
from anfir.ir import CNode, FuncGraph, GraphManager, Node, TraceGuard, TraceOpt
from anfir.ir.types import Tensor
from anfir.ops.attributes import FROZEN
from anfir.passes.editing import inserting_before
from anfir.passes.fusion.axes import is_large, is_step
from anfir.passes.fusion.schedule import MAX_RECOMPUTED, cost_to_repeat


class Sinking:
    def __init__(
        self, manager: GraphManager, plain: Set[CNode], aliases: Callable[[], Aliases]
    ) -> None:
        """`plain` are the views that fusion does see through."""
        self._manager, self._plain, self._aliases = manager, plain, aliases

    def run(self, graph: FuncGraph) -> bool:
        """From the end, so that a view can sink through one result after another."""
        changed, work = False, [x for x in graph.order if x.prim in (ops.new, ops.broadcast_to)]
        while work:
            node = work.pop()
            if node.inputs and node not in self._plain and (steps := self._steps(node)):
                if node.prim is ops.new:
                    changed |= self._sink_slices(node, steps)
                elif _may_stretch_nothing(node):
                    work += self._sink_broadcast(node, steps)
                    changed = True
        return changed

    def _steps(self, user: CNode) -> list[CNode]:
        """The element-wise calls that serve only `user`, operands first."""
        found, work = {user: None}, list(user.operands[:1])
        for node in work:
            if not isinstance(node, CNode) or node.func_graph is not user.func_graph:
                continue
            is_elementwise = is_step(node) and isinstance(node.prim, ops.Elementwise)
            if (
                is_elementwise
                and node not in found
                and found.keys() >= {*self._manager.users(node)}
            ):
                found[node] = None
                work += node.operands
        return list(found)[:0:-1]

    def _rebuild(self, old: CNode, steps: Sequence[CNode], view: Callable[[Node], Node]) -> None:
        with inserting_before(old):
            new = {x: view(x) for x in _sources(steps)}
            for step in steps:
                assert isinstance(step.prim, ops.Primitive)
                ops.current_builder().notes = step
                with TraceGuard(TraceOpt(step.debug_info)):
                    new[step] = step.prim(*(new.get(x, x) for x in step.operands))
        for user, index in list(self._manager.uses(old)):
            user.set_input(index, new[steps[-1]])
        self._drop(old)

    def _drop(self, unused: Node) -> None:
        """With whatever only it has needed, so that the users of the rest are known."""
        work = [unused]
        for node in work:
            if isinstance(node, CNode) and node.inputs and not self._manager.users(node):
                is_pure = not (node.effect_info.observable or node.subgraphs)
                if is_pure and node.func_graph and node.func_graph is unused.func_graph:
                    work += node.operands
                    node.inputs = ()
                    node.func_graph.order.remove(node)

    def _sink_broadcast(self, node: CNode, steps: Sequence[CNode]) -> list[CNode]:
        made: list[Node] = []

        def view(x: Node) -> Node:
            source = x.operands[0] if isinstance(x, CNode) and x.prim is ops.broadcast_to else x
            with TraceGuard(TraceOpt(node.debug_info)):
                made.append(ops.broadcast_to(source, *sizes))
            return made[-1]

        sizes = node.operands[1:]
        self._rebuild(node, steps, view)
        return [x for x in made if isinstance(x, CNode)]

    def _sink_slices(self, buffer: CNode, steps: Sequence[CNode]) -> bool:
        loads = self._sliced_loads(buffer) if FROZEN.is_on(buffer) else None
        if not loads or (
            len(loads) > 1 and len(loads) * sum(map(cost_to_repeat, steps)) > MAX_RECOMPUTED
        ):
            return False
        if not all(self._can_slice(x, load, steps) for x in _sources(steps) for load in loads):
            return False
        for load in loads:
            self._rebuild(load, steps, functools.partial(_sliced_as, load))
        return True

    def _sliced_loads(self, buffer: CNode) -> list[CNode] | None:
        """The reads of a buffer, if it has no other use than in slices."""
        loads, work = [], [buffer]
        for ref in work:
            for user in self._manager.users(ref):
                if user.func_graph is not buffer.func_graph:
                    return None
                if user.prim is ops.slice_:
                    work.append(user)
                elif user.prim is ops.load and is_large(user):
                    loads.append(user)
                else:
                    return None
        return loads

    def _can_slice(self, source: Node, at: CNode, steps: Sequence[CNode]) -> bool:
        """Whether it is in memory anyway, and still will be at this point."""
        if not isinstance(source, CNode):
            return True
        if source.prim is not ops.load or FROZEN.is_on(source):
            is_kept = not (is_step(source) and set(self._manager.users(source)) <= set(steps))
            return is_kept and not source.is_view
        graph, aliases = at.func_graph, self._aliases()
        if graph is None or source.func_graph is not graph:
            return False
        between = graph.order[graph.order.index(source) : graph.order.index(at)]
        memory = aliases.known(ops.accessed(source))
        return all(
            isinstance(x.prim, ops.Write) and aliases.known(ops.accessed(x)) is not memory
            for x in between
            if x.effect_info.memory
        )


def _sources(steps: Sequence[CNode]) -> list[Node]:
    arrays = (x for step in steps for x in step.operands if type(x.type) is Tensor)
    return [x for x in dict.fromkeys(arrays) if x not in steps]


def _may_stretch_nothing(view: CNode) -> bool:
    pairs = zip(view.operands[0].numeric.shape, view.numeric.shape, strict=True)
    return all(old != 1 or new == 1 for old, new in pairs)


def _sliced_as(load: CNode, value: Node) -> Node:
    emit, is_loaded = ops.current_builder().emit, value.is_apply(ops.load)

    def sliced(ref: Node) -> Node:
        assert isinstance(ref, CNode)
        if ref.prim is ops.slice_:
            return ops.slice_(sliced(ref.operands[0]), *ref.operands[1:])
        if is_loaded and isinstance(value, CNode):
            return ops.accessed(value)
        return emit(ops.as_ref, value, attrs=FROZEN.on())

    is_frozen = not (is_loaded and isinstance(value, CNode)) or FROZEN.is_on(value)
    with TraceGuard(TraceOpt(load.debug_info)):
        return emit(ops.load, sliced(ops.accessed(load)), attrs=FROZEN.on(is_frozen))
