"""Defers pure array work until a statement needs its result or may overwrite its inputs.

The pending calls are then scheduled, and each connected group within a level becomes one segment.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import functions, is_lazy_zeros, regions
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    GraphManager,
    Node,
    NodeDebugInfo,
    TraceCopy,
    TraceOpt,
    TraceSegmentTransform,
    ValueNode,
    free_variables,
    tuple_getitem,
)
from anfir.ir.inference import detect_effects
from anfir.ir.traits import Trait
from anfir.ir.types import Ref, Tensor, is_float
from anfir.ops.attributes import FROZEN, SEGMENT
from anfir.passes.auto_monad import on_statements
from anfir.passes.dead_code import remove_dead_code
from anfir.passes.fusion.axes import (
    Access,
    Link,
    is_fusable,
    is_large,
    is_step,
    is_tiny_step,
    link,
    reads,
    real_axes,
)
from anfir.passes.fusion.halos import lower_rolls
from anfir.passes.fusion.masks import lower_masks
from anfir.passes.fusion.matmul_forms import lower_products
from anfir.passes.fusion.ownership import owns_its_memory
from anfir.passes.fusion.positions import lower_positions
from anfir.passes.fusion.schedule import MAX_RECOMPUTED, Schedule, Slot, connected, cost_to_repeat
from anfir.passes.fusion.sinking import Sinking


@on_statements
def fuse(root: FuncGraph) -> bool:
    """Gather array operations into segments, each one pass over memory."""
    if changed := lower_masks(root) | lower_rolls(root):
        remove_dead_code(root)
    own = [function for function in functions(root) if not SEGMENT.of(function)]
    with GraphManager(root) as manager:
        sinking = Sinking(manager, _plain_views(own), functools.cache(lambda: Aliases(root)))
        for graph in (graph for function in own for graph in regions(function)):
            changed |= sinking.run(graph) | lower_products(graph, manager) | lower_positions(graph)
        detect_effects(root)
        free, plain, aliases = free_variables(root), _plain_views(own), Aliases(root)
        for graph in (graph for function in own for graph in regions(function)):
            changed |= _Fuser(graph, manager, free, plain, aliases).run()
    if changed:
        remove_dead_code(root)  # the views that segments have copied
    return changed


def _plain_views(own: list[FuncGraph]) -> set[CNode]:
    return {view for function in own for view in _plain_views_in(function)}


def _plain_views_in(function: FuncGraph) -> Iterator[CNode]:
    """A broadcast is not plain if only run time can tell whether it stretches an axis."""
    sizes = ops.Builder(function)

    def origin(array: Node, axis: int) -> object:
        found = array.numeric.shape[axis] or sizes.size_origin(array, axis)
        if isinstance(found, Node) and (dim := ops.Dim.of(found)):
            return origin(dim.array, dim.axis)
        return found.value if isinstance(found, ValueNode) else found

    for view in (node for graph in regions(function) for node in graph.order):
        if view.has(Trait.MOVES_AXES) and type(view.type) is not Ref:
            axes = real_axes(view.operands[0]) if view.prim is ops.broadcast_to else []
            if all(origin(view.operands[0], axis) == origin(view, axis) for axis in axes):
                yield view


class _Fuser:
    def __init__(
        self,
        graph: FuncGraph,
        manager: GraphManager,
        free: dict[FuncGraph, list[Node]],
        plain: set[CNode],
        aliases: Aliases,
    ) -> None:
        self.graph, self.manager, self.free, self.aliases = graph, manager, free, aliases
        self._is_plain_view = plain.__contains__
        self.pending: dict[CNode, None] = {}
        # of written memory
        self.loads: defaultdict[Memory, list[CNode]] = defaultdict(list)
        self.changed = False

    def run(self) -> bool:
        order, self.graph.order = self.graph.order, []
        self.positions = {node: k for k, node in enumerate(order)}
        for node in order:
            needs_copy = (
                node.prim is ops.new and is_large(node.operands[0]) and not is_lazy_zeros(node)
            )
            if needs_copy and not owns_its_memory(node.operands[0], node, self.manager):
                node.set_input(1, self._pending_copy(node.operands[0], node))
            captured = [variable for inner in node.subgraphs for variable in self.free[inner]]
            waits = any(used in self.pending for used in (*node.operands, *captured))
            is_pure = not (node.effect_info.ordered or node.subgraphs or node is self.graph.output)
            if node.prim is ops.store and is_fusable(node):
                self._save_overwritten(node)
            if is_fusable(node) or (waits and is_pure):
                self.pending[node] = None
                if node.prim is ops.store:
                    self._flush_for(node)
                continue
            if waits and node.prim is ops.check and (due := self._index_work(node)):
                self._flush_only(due)
            elif waits or self._may_spoil(node) or node is self.graph.output:
                self._flush()
            if node.prim is ops.load and not FROZEN.is_on(node) and is_large(node):
                self.loads[self.aliases[ops.accessed(node)]].append(node)
            self.graph.order.append(node)
        self._cut_tiny_runs()
        return self.changed

    def _cut_tiny_runs(self) -> None:
        order, self.graph.order = self.graph.order, []
        for are_tiny, (*run,) in itertools.groupby(order, is_tiny_step):
            if are_tiny and len(run) > 1:
                self._cut(run)
            else:
                self.graph.order += run

    def _may_spoil(self, node: CNode) -> bool:
        """Whether the node may overwrite memory that pending work would rather read in place."""
        if isinstance(node.prim, ops.Write):
            return bool(self.loads.get(self.aliases[ops.accessed(node)]))
        return node.effect_info.memory

    def _save_overwritten(self, store: CNode) -> None:
        """Copy the overwritten values that are still needed after the store, in the same loop."""
        for load in self.loads[self.aliases[ops.accessed(store)]]:
            uses = [(x, k) for x, k in self.manager.uses(load) if self._comes_after(x, store)]
            if uses and ops.accessed(load) is ops.accessed(store):
                copy = self._pending_copy(load, load)
                for user, index in uses:
                    user.set_input(index, copy)

    def _comes_after(self, node: CNode, other: CNode) -> bool:
        return self.positions.get(node, -1) > self.positions[other]

    def _pending_copy(self, value: Node, reason: CNode) -> CNode:
        info = NodeDebugInfo(trace_info=TraceOpt(reason.debug_info))
        copy = CNode([ops.copy.node, value], self.graph, info)
        copy.type = value.type
        self.pending[self.graph.order.pop()] = None
        return copy

    def _reads(self, node: CNode) -> dict[Node, Access]:
        return reads(node, self._is_plain_view)

    def _flush_for(self, store: CNode) -> None:
        """Schedule the pending work that is tied to the store. The rest can still fuse later."""
        overwritten = set(self.loads[self.aliases[ops.accessed(store)]])

        def ties(node: CNode) -> Iterator[Node]:
            for operand in node.operands:
                while isinstance(operand, CNode) and operand not in self.pending:
                    if not (operand.is_view and is_large(operand)):
                        break
                    operand = operand.operands[0]
                if operand in self.pending or is_large(operand):
                    yield store if operand in overwritten else operand

        self._flush_only(connected(list(self.pending), ties)[-1])

    def _index_work(self, check: CNode) -> list[CNode]:
        """The pending work that a check needs, if none is on floats, as for a gather's bounds."""
        needed = reachable(check.operands, lambda x: x.operands if x in self.pending else ())
        due = [node for node in self.pending if node in needed]
        return [] if any(is_float(node.type) for node in due) else due

    def _flush_only(self, nodes: list[CNode]) -> None:
        due = dict.fromkeys(nodes)
        later, self.pending = {node: None for node in self.pending if node not in due}, due
        self._flush()
        self.pending = later

    def _flush(self) -> None:
        nodes, self.pending = list(self.pending), {}
        if not nodes:
            return
        schedule = Schedule(nodes, self._reads)
        seen_through = set(self._views_only_read(nodes, schedule))
        for readers in schedule.readers.values():
            readers[:] = [pair for pair in readers if pair[0] not in seen_through]
        kept = {
            x for x in nodes if any(user not in schedule.slots for user in self.manager.users(x))
        }
        nodes = self._delay_and_repeat(nodes, schedule, kept)
        by_level: defaultdict[int, list[CNode]] = defaultdict(list)
        for node in nodes:
            by_level[schedule.slots[node][0]].append(node)
        for _, level in sorted(by_level.items()):
            self.graph.order += [x for x in level if not is_fusable(x) and x not in seen_through]
            members = [node for node in level if is_fusable(node)]
            for group in connected(members, functools.partial(self._shared, set(members))):
                self._cut(group)

    def _views_only_read(self, nodes: list[CNode], schedule: Schedule) -> Iterator[CNode]:
        """The views used only by pending fusable calls, each of which gets its own copy."""
        found: set[CNode] = set()
        for node in reversed(nodes):
            if (
                node.has(Trait.MOVES_AXES)
                and type(node.type) is Tensor
                and self._is_plain_view(node)
            ):
                users = self.manager.users(node)
                if all(x in found or (x in schedule.slots and is_fusable(x)) for x in users):
                    found.add(node)
                    yield node

    def _delay_and_repeat(
        self, nodes: list[CNode], schedule: Schedule, kept: set[CNode]
    ) -> list[CNode]:
        """A step that is cheaper to repeat than to keep is computed in each loop that reads it."""
        costs: dict[Node, int] = {}
        for node in filter(is_step, nodes):
            each = self._reads(node).values()
            if all(read.base in costs if read.is_whole else None in read.axes for read in each):
                bases = {read.base for read in each if read.is_whole}
                own = cost_to_repeat(node)
                if (cost := own + max((costs[x] for x in bases), default=0)) <= MAX_RECOMPUTED:
                    costs[node] = cost
        result: list[CNode] = []
        for node in reversed(nodes):
            if node in costs:
                result += self._repeats(node, schedule, node in kept)
            if is_step(node) and node not in kept and schedule.readers[node]:
                schedule.move(node, schedule.latest(node, schedule.readers[node]))
            result.append(node)
        return result[::-1]

    def _repeats(self, node: CNode, schedule: Schedule, is_kept: bool) -> list[CNode]:
        by_slot: defaultdict[Slot, list[CNode]] = defaultdict(list)
        for reader, how in schedule.readers[node]:
            if how is Link.ELEMENT and node in reader.operands:
                by_slot[schedule.slots[reader]].append(reader)
        later = sorted(by_slot)[0 if is_kept else 1 :]
        copies = []
        for slot in (slot for slot in later if slot > schedule.slots[node]):
            copies.append(copy := self._copy(node, node.inputs))
            schedule.slots[copy] = slot
            for reader in by_slot[slot]:
                reader.inputs = [copy if used is node else used for used in reader.inputs]
            schedule.readers[node] = [
                x
                for x in schedule.readers[node]
                if x[0] not in by_slot[slot] or self._still_reads(x[0], node)
            ]
            for read in self._reads(copy).values():
                schedule.readers[read.base].append((copy, link(read)))
        return copies

    def _still_reads(self, reader: CNode, base: Node) -> bool:
        return any(read.base is base for read in self._reads(reader).values())

    def _copy(self, node: CNode, inputs: tuple[Node, ...] | list[Node]) -> CNode:
        """Create the copy without adding it to the graph's schedule."""
        copy = CNode(inputs, self.graph, NodeDebugInfo(trace_info=TraceCopy(node.debug_info)))
        copy.type = node.type
        copy.copy_notes(node)
        return self.graph.order.pop()

    def _shared(self, members: set[CNode], node: CNode) -> Iterator[Node]:
        """The keys that group calls: one reads the other, or both read all of one array."""
        for read in self._reads(node).values():
            if read.base in members or (read.is_whole and is_large(read.base)):
                yield read.base

    def _cut(self, group: list[CNode]) -> None:
        """Move these nodes into a segment, and call it in their place."""
        self.changed = True
        origin, members, views = group[-1].debug_info, list[CNode](), dict[Node, Node]()

        def own_view(operand: Node) -> Node:
            is_view = isinstance(operand, CNode) and operand.has(Trait.MOVES_AXES)
            if (
                isinstance(operand, CNode)
                and is_view
                and operand not in views
                and self._is_plain_view(operand)
            ):
                source = own_view(operand.operands[0])
                members.append(
                    self._copy(operand, [operand.inputs[0], source, *operand.operands[1:]])
                )
                views[operand] = members[-1]
            return views.get(operand, operand)

        for node in group:
            if is_fusable(node):
                node.inputs = [own_view(x) if type(x.type) is Tensor else x for x in node.inputs]
            members.append(node)
        inside = set(members)
        outside_uses = {
            node: uses for node in group if (uses := list(self._uses_outside(node, inside)))
        }
        segment = FuncGraph(GraphDebugInfo(trace_info=TraceSegmentTransform(origin)))
        SEGMENT.set(segment, True)
        parameters: dict[Node, Node] = {}
        for node in members:
            for used in node.operands:
                if used.func_graph is not None and used not in inside and used not in parameters:
                    info = NodeDebugInfo(trace_info=TraceSegmentTransform(used.debug_info))
                    parameters[used] = segment.add_parameter(used.type, info)
        for node in members:
            node.inputs = [parameters.get(used, used) for used in node.inputs]
            node.func_graph = segment
        segment.order = list(members)
        segment.set_results(list(outside_uses))
        call = self._append(origin, [ops.fused.node, ValueNode(segment), *parameters])
        call.add_fused_debug_infos(group)
        call.primal_attrs = {k: v for node in group for k, v in node.primal_attrs.items()}
        call.in_forward_flag = all(node.in_forward_flag for node in group)
        for position, (node, uses) in enumerate(outside_uses.items()):
            item = self._append(node.debug_info, [tuple_getitem.node, call, ValueNode(position)])
            item.copy_notes(node)
            FROZEN.pop(item)
            for user, index in uses:
                user.set_input(index, item)

    def _uses_outside(self, node: CNode, inside: set[CNode]) -> Iterator[tuple[CNode, int]]:
        for user, index in self.manager.uses(node):
            if user not in inside and self._is_needed(user):
                yield user, index

    def _is_needed(self, node: CNode) -> bool:
        """Whether a node is still needed. A view is dead once its readers all have copies."""
        return not node.has(Trait.MOVES_AXES) or any(map(self._is_needed, self.manager.users(node)))

    def _append(self, origin: NodeDebugInfo, inputs: list[Node]) -> CNode:
        node = CNode(inputs, self.graph, NodeDebugInfo(trace_info=TraceSegmentTransform(origin)))
        assert node.prim is not None
        node.type = node.prim.infer(*node.operands)
        return node
