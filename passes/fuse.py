"""Gathers array operations into segments, each of which a back end runs as one loop nest.

Pure array work is put off until something needs its result or may overwrite its inputs. What has
piled up by then is cut into levels, and what is connected within a level becomes one segment.
"""

from collections import defaultdict
from collections.abc import Iterable

from anfir import ops
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    GraphManager,
    Node,
    NodeDebugInfo,
    TraceOpt,
    TraceSegmentTransform,
    ValueNode,
    free_variables,
    tuple_getitem,
)
from anfir.ir.inference import detect_effects
from anfir.ir.types import Tensor
from anfir.passes.auto_monad import on_statements

MAX_SEGMENT = 400  # nodes; LLVM's time grows faster than the size of a loop body


def is_elementwise(node: Node) -> bool:
    is_array = type(node.type) is Tensor
    prim = node.prim if isinstance(node, CNode) else None
    return is_array and isinstance(prim, ops.Elementwise) and prim.has_scalar_form


def _is_fusable(node: CNode) -> bool:
    return is_elementwise(node) or isinstance(node.prim, ops.Reduction) or node.prim is ops.store


def owns_its_memory(value: Node, user: CNode, manager: GraphManager) -> bool:
    """Whether `value` is a dense, C-ordered array that exists for `user` alone."""
    if not isinstance(value, CNode) or value.func_graph is not user.func_graph:
        return False
    if len(manager.uses(value)) != 1:
        return False
    if value.prim in (ops.squeeze, ops.expand_dims):
        return type(value.operands[0].type) is Tensor and owns_its_memory(
            value.operands[0], value, manager
        )
    if value.prim is tuple_getitem:
        return value.operands[0].is_apply(ops.fused)
    return _is_fusable(value) or value.prim in (ops.matmul, ops.iota)


@on_statements
def fuse(root: FuncGraph) -> bool:
    """Gather array operations into segments, each one loop nest."""
    detect_effects(root)
    free = free_variables(root)
    with GraphManager(root) as manager:
        fusers = [_Fuser(graph, manager, free) for graph in list(manager.graphs)]
        for fuser in (fuser for fuser in fusers if "segment" not in fuser.graph.flags):
            fuser.run()
    return any(fuser.changed for fuser in fusers)


class _Fuser:
    def __init__(
        self, graph: FuncGraph, manager: GraphManager, free: dict[FuncGraph, list[Node]]
    ) -> None:
        self.graph, self.manager, self.free = graph, manager, free
        self.pending: dict[CNode, None] = {}
        self.changed = False

    def run(self) -> None:
        order, self.graph.order = self.graph.order, []
        for node in order:
            if node.prim is ops.new and not owns_its_memory(node.operands[0], node, self.manager):
                self._copy_operand(node)
            captured = [variable for inner in node.subgraphs for variable in self.free[inner]]
            waits = any(used in self.pending for used in (*node.operands, *captured))
            is_pure = not (node.effect_info.ordered or node.subgraphs or node is self.graph.output)
            if _is_fusable(node) or (waits and is_pure):
                self.pending[node] = None
                if node.prim is ops.store:
                    self._flush()
                continue
            if waits or node.effect_info.memory or node is self.graph.output:
                self._flush()
            self.graph.order.append(node)

    def _copy_operand(self, node: CNode) -> None:
        """Let a segment write the new buffer directly."""
        info = NodeDebugInfo(trace_info=TraceOpt(node.debug_info))
        copy = CNode([ops.copy.node, node.operands[0]], self.graph, info)
        copy.type = node.operands[0].type
        self.pending[self.graph.order.pop()] = None
        node.set_input(1, copy)

    def _levels(self) -> dict[CNode, int]:
        """A node is a level above each array that must be complete before it starts."""
        levels: dict[CNode, int] = {}
        sizes: defaultdict[int, int] = defaultdict(int)
        for node in self.pending:
            inner = [x for x in node.operands if isinstance(x, CNode) and x in levels]
            steps = (
                _is_fusable(x) and not (is_elementwise(x) and _is_fusable(node)) for x in inner
            )
            level = max((levels[x] + step for x, step in zip(inner, steps, strict=True)), default=0)
            while sizes[level] >= MAX_SEGMENT:
                level += 1
            levels[node] = level
            sizes[level] += 1
        for node in reversed(self.pending):  # wait for the first user, to be computed in its loop
            users = self.manager.users(node)
            if is_elementwise(node) and all(user in levels and _is_fusable(user) for user in users):
                level = min((levels[user] for user in users), default=levels[node])
                if sizes[level] < MAX_SEGMENT:
                    levels[node] = level
                    sizes[level] += 1
        return levels

    def _flush(self) -> None:
        by_level: defaultdict[int, list[CNode]] = defaultdict(list)
        for node, level in self._levels().items():
            by_level[level].append(node)
        self.pending = {}
        for _, nodes in sorted(by_level.items()):
            self.graph.order += [node for node in nodes if not _is_fusable(node)]
            for members in _connected(filter(_is_fusable, nodes)):
                self._cut(members)

    def _cut(self, members: list[CNode]) -> None:
        """Move these nodes into a segment, and call it in their place."""
        self.changed = True
        origin, inside = members[-1].debug_info, set(members)
        segment = FuncGraph(GraphDebugInfo(trace_info=TraceSegmentTransform(origin)))
        segment.flags["segment"] = True
        outside_uses = {
            node: uses
            for node in members
            if (uses := [use for use in self.manager.uses(node) if use[0] not in inside])
        }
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
        call.add_fused_debug_infos(members)
        call.primal_attrs = {k: v for node in members for k, v in node.primal_attrs.items()}
        call.in_forward_flag = all(node.in_forward_flag for node in members)
        for position, (node, uses) in enumerate(outside_uses.items()):
            item = self._append(node.debug_info, [tuple_getitem.node, call, ValueNode(position)])
            item.copy_notes(node)
            for user, index in uses:
                user.set_input(index, item)

    def _append(self, origin: NodeDebugInfo, inputs: list[Node]) -> CNode:
        node = CNode(inputs, self.graph, NodeDebugInfo(trace_info=TraceSegmentTransform(origin)))
        assert node.prim is not None
        node.type = node.prim.infer(*node.operands)
        return node


def _connected(nodes: Iterable[CNode]) -> list[list[CNode]]:
    """Groups of nodes that make or read the same arrays, and so have one shape."""
    leaders: dict[Node, Node] = {}

    def leader(node: Node) -> Node:
        while (above := leaders.setdefault(node, node)) is not node:
            leaders[node], node = leaders[above], above
        return node

    members = list(nodes)
    for node in members:
        for used in node.operands:
            if type(used.type) is Tensor:
                leaders[leader(used)] = leader(node)
    groups: defaultdict[Node, list[CNode]] = defaultdict(list)
    for node in members:
        groups[leader(node)].append(node)
    # The group with the store comes last, while the others can still read what it overwrites.
    return sorted(groups.values(), key=lambda group: group[-1].prim is ops.store)
