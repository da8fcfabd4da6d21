"""The forward half: each shadow is made, viewed and passed along just as its primal is."""

import itertools
from collections.abc import Sequence

from anfir import ops
from anfir.errors import CompileError, compile_error
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    TraceGradFprop,
    TraceGuard,
    statements,
    tuple_getitem,
)
from anfir.ir.types import Numeric, Ref, Rows, Tuple, is_float
from anfir.passes.aliases import Aliases, row_fields
from anfir.passes.autodiff.activity import Activity
from anfir.passes.structure import functions


def zeros(type_: Numeric, sizes: Sequence[Node]) -> Node:
    return ops.broadcast_to(ops.constant(type_.dtype.type(0)), *sizes)


def copy_broadcasts(root: FuncGraph) -> None:
    """A broadcast can have no shadow, but a copy can. That is the same if nothing writes it."""
    stretched = [node for node in statements(root) if node.prim is ops.broadcast_to]
    if not (views := [node for node in stretched if type(node.type) is Ref]):
        return
    aliases = Aliases(root)
    for node in views:
        if aliases[node].in_pieces and not aliases[node].written and is_float(node.type):
            graph, (source, *sizes) = node.func_graph, node.operands
            assert graph is not None
            position = graph.order.index(node)
            graph.order, rest = graph.order[:position], graph.order[position:]
            with ops.Builder(graph), TraceGuard(TraceGradFprop(node.debug_info)):
                node.inputs = ops.new.node, ops.broadcast_to(ops.load(source), *sizes)
            node.effect_info = ops.new.effect
            graph.order += rest


def _zero_rows(rows: Node, type_: Rows) -> Node:
    shadow = ops.rows_new(type_)

    def add_row(_: Node) -> list[Node]:
        ops.rows_append(shadow, *map(ops.filler, type_.fields))
        return []

    ops.repeat(ops.rows_length(rows), add_row)
    return shadow


class Shadows:
    def __init__(self, root: FuncGraph, activity: Activity) -> None:
        self.of: dict[Node, Node] = {}
        self._activity = activity
        self._positions: dict[tuple[Node, int], int] = {}  # where a result's shadow is returned
        callees = functions(root)[1:]
        self._results = {function: function.results for function in callees}
        for function in callees:
            self._add_parameters(function)
        for function in [root, *callees]:
            with ops.Builder(function):
                self._extend(function, is_root=function is root)

    def _shadowed(self, nodes: Sequence[Node]) -> list[Node]:
        return [node for node in nodes if self._activity.has_shadow(node)]

    def _add_parameters(self, graph: FuncGraph) -> None:
        for parameter in self._shadowed(graph.parameters):
            info = NodeDebugInfo(trace_info=TraceGradFprop(parameter.debug_info))
            self.of[parameter] = graph.add_parameter(parameter.type, info)

    def _extend(self, graph: FuncGraph, is_root: bool = False) -> None:
        results, order, graph.order = graph.results, graph.order[:-1], []
        if is_root:
            with TraceGuard(TraceGradFprop(graph.debug_info)):
                self._shadow_inputs(graph)
        for node in order:
            with TraceGuard(TraceGradFprop(node.debug_info)):
                if node.subgraphs:
                    self._compound(node)
                graph.order.append(node)
                if not node.subgraphs:
                    self._simple(node)
        extra = [] if is_root else [self.of[result] for result in self._shadowed(results)]
        graph.set_results([*results, *extra])

    def _shadow_inputs(self, root: FuncGraph) -> None:
        """Each gets a dense shadow of its own, which is right unless written inputs overlap."""
        path, aliases = root.debug_info.call_path, self._activity.aliases
        for parameter in self._shadowed(root.parameters):
            if isinstance(parameter.type, Rows) and not self._activity.holds_shadows(parameter):
                self.of[parameter] = _zero_rows(parameter, parameter.type)
                continue
            if type(parameter.type) is Rows:
                raise compile_error(
                    "a list or closure variable from outside the differentiated function "
                    "cannot take arrays that depend on its arguments",
                    path,
                    "return the values instead, with `has_aux=True`",
                )
            self.of[parameter] = ops.zeros_like(parameter)
        message = str(
            compile_error(
                "the gradient is not defined: arrays that this function writes share memory",
                path,
                "pass copies",
            )
        )
        arrays = [parameter for parameter in root.parameters if type(parameter.type) is Ref]
        for pair in itertools.combinations(arrays, 2):
            is_active = any(p in self.of or self._activity.has_cotangent(p) for p in pair)
            if is_active and any(aliases[parameter].written for parameter in pair):
                escaped = message.replace("{", "{{").replace("}", "}}")
                ops.check(ops.invert(ops.overlaps(*pair)), CompileError, escaped)

    def _compound(self, node: CNode) -> None:
        graph = node.subgraphs[0]
        passed: Sequence[Node] = ()
        if node.callee is not None:
            results, passed = self._results[graph], node.operands
        elif node.prim is ops.loop:
            results, passed = graph.results[1:], node.operands[2:]
            self._add_parameters(graph)
        else:
            results = graph.results
        for region in node.subgraphs if node.callee is None else ():
            with ops.current_builder().region(region):
                self._extend(region)
        node.inputs = (*node.inputs, *(self.of[x] for x in self._shadowed(passed)))
        kept = [k for k, result in enumerate(results) if self._activity.has_shadow(result)]
        self._positions.update(((node, k), len(results) + n) for n, k in enumerate(kept))
        assert isinstance(node.type, Tuple)
        node.type = Tuple((*node.type.items, *(node.type.items[k] for k in kept)))

    def _simple(self, node: CNode) -> None:
        prim, operands = node.prim, node.operands
        if prim in (ops.rows_append, ops.rows_set) and operands[0] in self.of:
            self._write_row(node)
        elif prim is ops.rows_pop and operands[0] in self.of:
            ops.rows_pop(self.of[operands[0]])
        elif not self._activity.has_shadow(node):
            return
        elif prim is ops.broadcast_to:  # the elements of its shadow would share cells
            cause = "`broadcast_to` of an array that is written has no derivative"
            raise compile_error(cause, node.debug_info.call_path, "use `np.zeros(shape) + array`")
        elif prim is tuple_getitem:
            position = self._positions[operands[0], operands[1].value]
            self.of[node] = ops.current_builder().item(operands[0], position)
        elif prim in (ops.new, ops.empty, ops.zeros_like, ops.stop_gradient):
            self.of[node] = ops.zeros_like(node)
        else:
            assert isinstance(prim, ops.Primitive)
            self.of[node] = prim(self.of.get(operands[0], operands[0]), *operands[1:])

    def _write_row(self, node: CNode) -> None:
        rows, fields = node.operands[0], []
        for field, held in row_fields(node):
            if self._activity.field_has_cotangent(rows, field):
                fields.append(zeros(held.numeric, ops.shape(held)))
            else:
                fields.append(self.of.get(held) or ops.filler(held.type))
        if node.prim is ops.rows_append:
            ops.rows_append(self.of[rows], *fields)
        else:
            ops.rows_set(self.of[rows], *node.operands[1:3], *fields)
