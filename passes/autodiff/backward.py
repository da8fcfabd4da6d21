"""What the rules of reverse mode work on: cotangents, shadows and saved values."""

import itertools
from collections.abc import Hashable, Iterator, Sequence

import attrs

from anfir import ops
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    NodeDebugInfo,
    TraceGetEnv,
    TraceGradBprop,
    TraceGradBpropApp,
    TraceGradSens,
    TraceGuard,
    TraceTransform,
    tuple_getitem,
)
from anfir.ir.types import Tuple
from anfir.ops.transforms import value_of
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.cotangents import Cotangents
from anfir.passes.autodiff.poles import UNUSED, Rules
from anfir.passes.autodiff.replays import Trip
from anfir.passes.autodiff.residuals import ForwardEdits, Residuals, Scope, Tape
from anfir.passes.wrappers import zeros


@attrs.frozen
class Checkpoint:
    function: FuncGraph  # the version that the backward pass runs, with a tape
    arguments: int  # how many arguments are primal; the others are shadows
    shadows: dict[int, int]  # from a shadow's position among the results to its primal's
    outputs: set[int]  # the positions of the arrays that it never reads, so that they need no copy


@attrs.define
class Program:
    """What the functions of one differentiated program share."""

    root: FuncGraph
    activity: Activity
    rules: Rules
    useful: set[Hashable]  # the activity keys that the differentiated result depends on
    shadows: dict[Node, Node]
    late: set[Node]  # the shadows that only the backward pass allocates
    edits: ForwardEdits
    backward_graphs: dict[FuncGraph, FuncGraph]  # for the functions that were not inlined
    checkpoints: dict[CNode, Checkpoint]
    replayed: dict[CNode, Trip]  # loops. See Note [Replayed trips]
    untaped: dict[FuncGraph, FuncGraph]  # copies of the functions that those loops call
    tapes: dict[FuncGraph, Tape]  # of functions, and of the loop bodies in recursive ones
    lasting: set[Node]  # the reads that the backward pass can repeat, besides the frozen ones
    unique_ids: Iterator[int] = attrs.Factory(itertools.count)

    def varying(self, nodes: Sequence[Node]) -> list[int]:
        return [k for k, node in enumerate(nodes) if self.activity.has_cotangent(node)]


def backward_graph(forward: FuncGraph) -> FuncGraph:
    return FuncGraph(GraphDebugInfo(trace_info=TraceGradBprop(forward.debug_info)))


def sensitivity(graph: FuncGraph, node: Node) -> Node:
    """A new parameter of a backward graph, for the cotangent of `node`."""
    origin = node.debug_info if node.func_graph else graph.debug_info
    return graph.add_parameter(value_of(node), NodeDebugInfo(trace_info=TraceGradSens(origin)))


class Backward:
    def __init__(self, program: Program, scope: Scope, tapes: Sequence[Node]) -> None:
        """`tapes` are the forward nodes that hold the tapes of all functions."""
        self.program, self.function, self.tapes = program, scope.forward, tapes
        self.residuals = Residuals(scope.forward, program.edits, program.late, program.lasting)
        self.residuals.scopes[scope.forward] = scope
        self.cotangents = Cotangents(scope.forward)
        self._of_results: dict[tuple[Node, int], Node] = {}

    def add(self, node: Node, cotangent: Node) -> None:
        """Add to the cotangent of `node`, if the differentiated result depends on it.

        Any other node would only get zeros, which a matrix rule turns to NaN if the node
        overflowed.
        """
        if node not in self.program.useful:
            return
        if node.numeric.ndim == 0:  # a scalar was broadcast, so its cotangent is a sum
            total = ops.sum_cotangents if self.program.rules.is_singular(node) else ops.reduce_sum
            cotangent = total(cotangent, tuple(range(cotangent.numeric.ndim)))
        self.cotangents.add(node, cotangent)

    def add_foreign(self, node: Node, cotangent: Node) -> None:
        """`add`, for a cotangent from code that does not follow Note [Zeros and poles]."""
        is_singular = self.program.rules.is_singular(node)
        self.add(node, ops.subtract(cotangent, UNUSED) if is_singular else cotangent)

    def zeros(self, node: Node, holder: Node | None = None) -> Node:
        """A zero cotangent shaped like `node`. The zero's sign is that for `holder`, or `node`."""
        extents = [self.residuals.extent(node, axis) for axis in range(node.numeric.ndim)]
        return zeros(node.numeric, extents, self.program.rules.zero_for(holder or node))

    def total(self, node: Node) -> Node:
        return self.cotangents.get(node) or self.zeros(node)

    def shadow(self, node: Node) -> Node:
        return self.residuals.value(self.program.shadows[node])

    def arrived(self, call: CNode, position: int) -> Node | None:
        """The cotangent of one result of a call, or None if nothing has added to it."""
        return self._of_results.get((call, position))

    def result(self, call: CNode, position: int) -> Node:
        """A forward node for one result."""
        assert call.func_graph is not None
        edits = self.program.edits
        return edits.make(edits.after[call], call.func_graph, tuple_getitem, call, position)

    def result_cotangent(self, call: CNode, position: int, like: Node) -> Node:
        if found := self.arrived(call, position):
            return found
        return self.zeros(self.result(call, position) if like.numeric.ndim else like, like)

    def call_backward(self, node: CNode, callee: FuncGraph, record: Sequence[Node]) -> None:
        """Call the callee's backward graph. `record` is the call's tape row, then the tapes."""
        program, builder = self.program, ops.current_builder()
        varying = program.varying(callee.parameters)
        incoming = [
            self.result_cotangent(node, k, callee.results[k])
            for k in program.varying(callee.results)
        ]
        type_ = Tuple(tuple(value_of(callee.parameters[k]) for k in varying))
        with TraceGuard(TraceGradBpropApp(node.debug_info)):
            call = builder.call(program.backward_graphs[callee], [*record, *incoming], type_)
        for k, cotangent in zip(varying, builder.items(call), strict=True):
            if is_captured(callee.parameters[k]):
                cotangent.debug_info = NodeDebugInfo(trace_info=TraceGetEnv(cotangent.debug_info))
            self.add(node.operands[k], cotangent)


def is_captured(parameter: Node) -> bool:
    links = parameter.debug_info.chain()
    return any(isinstance(link, TraceTransform) and link.tag == "lift" for link in links)
