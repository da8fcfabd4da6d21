"""Augments a program: gives nodes a second value, which is passed wherever they are.

That *augmentation* is a shadow in reverse mode, a tangent in forward mode, and the value at moved
inputs for a limit. This module threads it through calls, branches and loops.
"""

from collections.abc import Sequence

from anfir import ops
from anfir.analysis.structure import functions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    TraceGradFprop,
    TraceGuard,
    clone,
    statements,
    tuple_getitem,
)
from anfir.ir.types import Numeric, Rows, Tuple, Type
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.given_memory import GivenMemory


def working_copy(function: FuncGraph) -> FuncGraph:
    root = clone(function)
    for node in statements(root):
        node.is_parallel = False  # tapes and shadows are shared by all trips
    return root


class Augmenter:
    def __init__(self, root: FuncGraph, activity: Activity) -> None:
        self.of: dict[Node, Node] = {}
        # For each `(call, result position)`, the position at which its augmentation is returned.
        self.positions: dict[tuple[Node, int], int] = {}
        # augmentations of results that a separate call computes
        self.of_results: dict[tuple[Node, int], Node] = {}
        self.activity, self._given = activity, GivenMemory(root, activity)
        callees = functions(root)[1:]
        self._results = {function: function.results for function in callees}
        self._passed = {function: self._add_parameters(function) for function in callees}
        for function in callees:
            with ops.Builder(function):
                self._extend(function, [x for x in function.results if self.is_augmented(x)])
        with ops.Builder(root):
            results, order, root.order = root.results, root.order[:-1], []
            with TraceGuard(TraceGradFprop(root.debug_info)):
                self._start(root)
            self._rebuild(root, order)
            with TraceGuard(TraceGradFprop(root.debug_info)):
                root.set_results([*results, *self._finish(results)])

    def is_augmented(self, node: Node) -> bool:
        raise NotImplementedError

    def augmentation_type(self, node: Node) -> Type:
        return node.type

    def augmentation(self, node: Node) -> Node:
        """The augmentation of a node that flows into an augmented node."""
        return self.of[node]

    def blank(self, ref: Node) -> Node:
        """A zero shadow for a buffer."""
        return ops.zeros_like(ref)

    def _finish(self, results: Sequence[Node]) -> list[Node]:
        """The extra results of the root."""
        return []

    def _simple(self, node: CNode) -> None:
        """Emit the augmentation of a call that has no subgraphs."""
        raise NotImplementedError

    def _augmented_positions(self, nodes: Sequence[Node]) -> list[int]:
        return [k for k, node in enumerate(nodes) if self.is_augmented(node)]

    def _add_parameters(self, graph: FuncGraph) -> list[int]:
        positions = self._augmented_positions(graph.parameters)
        for parameter in [graph.parameters[k] for k in positions]:
            info = NodeDebugInfo(trace_info=TraceGradFprop(parameter.debug_info))
            self.of[parameter] = graph.add_parameter(self.augmentation_type(parameter), info)
        return positions

    def _extend(self, graph: FuncGraph, returned: Sequence[Node]) -> None:
        """Rebuild a graph, and let it return the augmentations of these nodes too."""
        results, order, graph.order = graph.results, graph.order[:-1], []
        self._rebuild(graph, order)
        with TraceGuard(TraceGradFprop(graph.debug_info)):
            graph.set_results([*results, *map(self.augmentation, returned)])

    def _rebuild(self, graph: FuncGraph, order: Sequence[CNode]) -> None:
        for node in order:
            with TraceGuard(TraceGradFprop(node.debug_info)):
                if is_compound := bool(node.subgraphs):
                    self._compound(node)
                graph.order.append(node)
                if node.prim is tuple_getitem:
                    self._item(node)
                elif not is_compound:
                    self._simple(node)

    def _item(self, node: CNode) -> None:
        item = ops.Item(node)
        if item.key in self.positions:
            self.of[node] = ops.current_builder().item(item.call, self.positions[item.key])
        elif item.key in self.of_results:
            self.of[node] = self.of_results[item.key]

    def _start(self, root: FuncGraph) -> None:
        """Give each input a dense shadow of its own, and refuse written inputs that overlap."""
        activity = self.activity
        for parameter in filter(activity.has_shadow, root.parameters):
            if parameter not in self.of:
                is_list = isinstance(parameter.type, Rows)
                self.of[parameter] = (
                    self._given.zero_rows(parameter) if is_list else self.blank(parameter)
                )
        self._given.require_apart(lambda x: x in self.of or activity.has_cotangent(x))

    def _result_type(self, type_: Type, source: Node) -> Type:
        """The type of a result's augmentation, with the extents of `type_`, not of `source`."""
        own = self.augmentation_type(source)
        if isinstance(own, Numeric) and isinstance(type_, Numeric):
            return type(own)(own.dtype, type_.shape)
        return own

    def _compound(self, node: CNode) -> None:
        builder = ops.current_builder()
        assert isinstance(node.type, Tuple)
        passed: list[Node] = []
        if (callee := node.callee) is not None:
            results: Sequence[Node] = self._results[callee]
            passed = [node.operands[k] for k in self._passed[callee]]
            kept = self._augmented_positions(results)
        elif loop := ops.Loop.of(node):
            results, initial, following = loop.carried, loop.initial_values, loop.next_values
            kept = self._augmented_positions(results)
            passed = [initial[k] for k in kept]
            self._add_parameters(loop.body)
            with builder.region(loop.body):
                self._extend(loop.body, [following[k] for k in kept])
        else:
            sides = ops.Cond(node).sides
            kept = sorted({k for side in sides for k in self._augmented_positions(side.results)})
            results = [
                next(filter(self.is_augmented, pair), pair[0])
                for pair in zip(*(side.results for side in sides), strict=True)
            ]
            for side in sides:
                with builder.region(side):
                    self._extend(side, [side.results[k] for k in kept])
        node.inputs = (*node.inputs, *map(self.augmentation, passed))
        self.positions.update(((node, k), len(results) + n) for n, k in enumerate(kept))
        types = (self._result_type(node.type.items[k], results[k]) for k in kept)
        node.type = Tuple((*node.type.items, *types))
