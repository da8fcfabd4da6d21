"""Nodes and graphs."""

from __future__ import annotations

import html
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Protocol

from anfir.ir.attributes import MONADS, PARALLEL
from anfir.ir.debug import DebugInfo, GraphDebugInfo, NodeDebugInfo
from anfir.ir.effects import PURE, EffectInfo
from anfir.ir.traits import Trait
from anfir.ir.types import UNKNOWN, Monad, Numeric, Tuple, Type, type_of_constant
from anfir.loading import is_importing_anfir

OPERATORS: dict[str, Operator] = {}


class Operator:
    """A callee that is built in. `anfir.ops.Primitive` adds the rules that give it meaning."""

    effect: ClassVar[EffectInfo] = PURE
    is_primitive: ClassVar[bool] = True  # False for those that only parsed graphs have
    traits: ClassVar[Trait] = Trait.NONE
    can_freeze: ClassVar[bool] = False  # its calls may have the attr `frozen`
    costly = False  # about as slow as a division, so passes avoid repeating it

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_built_in = is_importing_anfir()  # False for a plugin's operator
        self.node = ValueNode(self)
        OPERATORS[name] = self

    def effect_of(self, node: CNode) -> EffectInfo:
        return self.effect

    def traits_of(self, node: CNode) -> Trait:
        return self.traits

    def infer(self, *operands: Any, **_: Any) -> Type:
        """The type of a call with these operands."""
        return UNKNOWN

    def coerce(self, operands: Sequence[object]) -> Sequence[object]:
        """Give the plain Python numbers among the operands their dtype."""
        return operands

    def from_text(self, node: CNode) -> None:
        """Turn the constants of a parsed call into the objects that they stand for."""

    def __repr__(self) -> str:
        return self.name


class Node:
    __slots__ = ("debug_info", "func_graph", "type")
    debug_info: NodeDebugInfo
    func_graph: FuncGraph | None
    type: Type

    @property
    def numeric(self) -> Numeric:
        """The type of a node that is a scalar or an array."""
        if not isinstance(self.type, Numeric):
            raise TypeError(f"expected a scalar or an array, not {self.type}")
        return self.type

    @property
    def value(self) -> Any:
        """The constant that a ValueNode holds."""
        raise TypeError(f"{self!r} is not a constant")

    def is_apply(self, prim: Operator) -> bool:
        return False

    def has(self, trait: Trait) -> bool:
        """Whether this node is a call of a primitive with the trait."""
        return False


class Var(Node):
    """In a pattern, any one node. It may also stand for the graph that owns a pattern."""

    __slots__ = ("name",)

    def __init__(self, name: str = "") -> None:
        self.name, self.func_graph, self.type = name, None, UNKNOWN

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class ValueNode(Node):
    __slots__ = ("value",)
    value: Any

    def __init__(self, value: object, debug_info: NodeDebugInfo | None = None) -> None:
        self.value = value
        self.type = type_of_constant(value)
        self.func_graph = None
        self.debug_info = debug_info or NodeDebugInfo()

    def __repr__(self) -> str:
        return f"ValueNode({self.value!r})"


class Parameter(Node):
    __slots__ = ()

    def __init__(
        self, func_graph: FuncGraph, type: Type = UNKNOWN, debug_info: NodeDebugInfo | None = None
    ) -> None:
        self.func_graph, self.type = func_graph, type
        self.debug_info = debug_info or NodeDebugInfo()

    def __repr__(self) -> str:
        return f"Parameter({self.debug_info.label!r}: {self.type})"


class CNode(Node):
    """One application: `inputs[0]` is the callee, the rest are operands, then monads."""

    __slots__ = (
        "_inputs",
        "_names_graph",
        "assigned_name",
        "attrs",
        "derived_name",
        "effect_handled",
        "effect_info",
        "forward",
        "func_graph_as_var",
        "fused_debug_infos",
        "in_forward_flag",
        "load_flag",
        "operands",
        "prim",
        "primal_attrs",
        "primal_debug_infos",
        "stop_gradient",
        "subgraphs",
    )
    prim: Operator | None  # the callee, if it is built in
    operands: tuple[Node, ...]  # the inputs without the callee and the trailing monads
    # the graphs among the inputs: a callee, two branches, a loop body
    subgraphs: Sequence[FuncGraph]

    def __init__(
        self,
        inputs: Iterable[Node],
        func_graph: FuncGraph | Var,
        debug_info: NodeDebugInfo | None = None,
    ) -> None:
        self.debug_info = debug_info or NodeDebugInfo()
        self.type = UNKNOWN
        self.attrs: dict[str, Any] = {}
        self.primal_attrs: dict[str, Any] = {}
        self.primal_debug_infos: tuple[DebugInfo, ...] = ()
        self.fused_debug_infos: tuple[DebugInfo, ...] = ()
        self.effect_info = PURE
        self.effect_handled = False
        self.in_forward_flag = False
        self.stop_gradient = False
        self.load_flag = False  # read from text, so inference keeps the recorded type
        self.forward: tuple[ValueNode, int] | None = None  # a recorded value, and when it was made
        self.assigned_name: str | None = None
        self.derived_name: str | None = None
        self._inputs: tuple[Node, ...] = ()
        self.func_graph_as_var: Var | None = None
        if isinstance(func_graph, Var):
            self.func_graph, self.func_graph_as_var = None, func_graph
        else:
            self.func_graph = func_graph
            func_graph.order.append(self)
        self.inputs = inputs

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self._inputs

    @inputs.setter
    def inputs(self, nodes: Iterable[Node]) -> None:
        old, new = self._inputs, tuple(nodes)
        self._inputs = new
        callee = new[0].value if new and type(new[0]) is ValueNode else None
        self.prim = callee if isinstance(callee, Operator) else None
        end = len(new)
        while end > 1 and type(new[end - 1].type) is Monad:
            end -= 1
        self.operands = new[1:end]
        self.subgraphs = [
            x.value for x in new if type(x) is ValueNode and type(x.value) is FuncGraph
        ]
        self._names_graph = False  # cached, since every walk asks and few nodes have subgraphs
        for used in new:
            if type(used) is ValueNode and type(used.value) is FuncGraph:
                self._names_graph = True
        if self.func_graph is not None and self.func_graph.manager is not None:
            self.func_graph.manager.rewire(self, old)

    @property
    def size(self) -> int:
        return len(self._inputs)

    @property
    def input_tensor_num(self) -> int:
        """The number of operands, without the callee and the monads."""
        return len(self.operands)

    @input_tensor_num.setter
    def input_tensor_num(self, count: int) -> None:
        if count < 0:
            self.inputs = self._inputs
        else:
            self.operands = self._inputs[1 : 1 + count]

    @property
    def fullname_with_scope(self) -> str:
        """A unique name such as `Default/f/helper/mul-op3`. See `name_nodes`."""
        if self.assigned_name is None and self.derived_name is None and self.func_graph is not None:
            name_nodes([self.func_graph], afresh=False)
        return self.assigned_name or self.derived_name or ""

    @fullname_with_scope.setter
    def fullname_with_scope(self, name: str) -> None:
        self.assigned_name = name

    @property
    def is_parallel(self) -> bool:
        """Whether a back end may make this call for several trips of its loop at once."""
        return PARALLEL.is_on(self)

    @is_parallel.setter
    def is_parallel(self, allowed: bool) -> None:
        PARALLEL.pop(self)
        self.attrs.update(PARALLEL.on(allowed))

    @property
    def is_statement(self) -> bool:
        """Whether the node may have an effect that only `graph.order`, and no token, orders."""
        if self.effect_handled:
            return False
        if self.prim is not None and self.prim.effect_of(self).ordered:
            return True
        if self.prim is None or not self.subgraphs:
            return self.prim is None
        return not all(graph and MONADS.of(graph) for graph in (self.func_graph, *self.subgraphs))

    @property
    def is_view(self) -> bool:
        return self.has(Trait.VIEW)

    @property
    def is_costly(self) -> bool:
        return self.prim is not None and self.prim.costly

    @property
    def monads(self) -> tuple[Node, ...]:
        return self._inputs[1 + len(self.operands) :]

    @property
    def callee(self) -> FuncGraph | None:
        """The graph that this node calls directly."""
        return graph_of(self._inputs[0]) if self._inputs else None

    def add_input(self, node: Node) -> None:
        self.inputs = (*self._inputs, node)

    def set_input(self, index: int, node: Node) -> None:
        inputs = list(self._inputs)
        inputs[index] = node
        self.inputs = inputs

    def is_apply(self, prim: Operator) -> bool:
        return self.prim is prim

    def has(self, trait: Trait) -> bool:
        return self.prim is not None and trait in self.prim.traits_of(self)

    def add_primal_debug_info(self, info: DebugInfo) -> None:
        if info not in self.primal_debug_infos:
            self.primal_debug_infos += (info,)

    def add_fused_debug_info(self, member: Node | DebugInfo) -> None:
        self.add_fused_debug_infos([member])

    def add_fused_debug_infos(self, members: Iterable[Node | DebugInfo]) -> None:
        """Record what this node absorbed. A member that is itself fused adds its own members."""
        fused = dict.fromkeys(self.fused_debug_infos)
        primal = dict.fromkeys(self.primal_debug_infos)
        for member in members:
            if isinstance(member, DebugInfo):
                fused[member] = None
            elif isinstance(member, CNode):
                fused.update(dict.fromkeys(member.fused_debug_infos or [member.debug_info]))
                primal.update(dict.fromkeys(member.primal_debug_infos))
        self.fused_debug_infos, self.primal_debug_infos = tuple(fused), tuple(primal)

    def copy_notes(self, other: CNode) -> None:
        """Copy the attributes and marks that passes have put on `other`."""
        self.attrs = dict(other.attrs)
        self.primal_attrs = dict(other.primal_attrs)
        self.primal_debug_infos = other.primal_debug_infos
        self.fused_debug_infos = other.fused_debug_infos
        self.in_forward_flag, self.stop_gradient = other.in_forward_flag, other.stop_gradient

    def __repr__(self) -> str:
        return f"CNode({self.prim or self.callee or 'call'}: {self.type})"


class EdgeKeeper(Protocol):
    """What a graph needs of its `GraphManager`."""

    def rewire(self, node: CNode, old_inputs: tuple[Node, ...]) -> None: ...


class FuncGraph:
    """A function, a branch or a loop body. One that uses nodes of another is a closure over it.

    `order` lists the graph's CNodes as they execute. A new CNode joins at its end; after editing
    edges, `reschedule` moves such nodes ahead of their users and drops those left without any.
    """

    def __init__(self, debug_info: GraphDebugInfo | None = None) -> None:
        self.debug_info = debug_info or GraphDebugInfo()
        self.parameters: list[Parameter] = []
        self.order: list[CNode] = []
        self.output: Node = ValueNode(None)
        self.flags: dict[str, Any] = {}
        self.effect_info = EffectInfo()
        self.manager: EdgeKeeper | None = None

    def add_parameter(
        self, type_: Type = UNKNOWN, debug_info: NodeDebugInfo | None = None
    ) -> Parameter:
        self.parameters.append(Parameter(self, type_, debug_info))
        return self.parameters[-1]

    @property
    def arguments(self) -> list[Parameter]:
        """The parameters without the trailing monads."""
        return [p for p in self.parameters if type(p.type) is not Monad]

    @property
    def result(self) -> Node:
        """The output, without the `Depend` that keeps effects alive."""
        node = self.output
        while isinstance(node, CNode) and node.prim is depend:
            node = node.inputs[1]
        return node

    @property
    def results(self) -> tuple[Node, ...]:
        """The items of the tuple that a typed graph returns."""
        node = self.result
        return node.operands if isinstance(node, CNode) and node.prim is make_tuple else (node,)

    def set_results(self, results: Sequence[Node]) -> None:
        """Make a graph that has no monads return this tuple."""
        old = self.output
        if isinstance(old, CNode) and old.prim is make_tuple and old.func_graph is self:
            self.order = [node for node in self.order if node is not old]
        info = NodeDebugInfo(location=self.debug_info.source_location)
        self.output = CNode([make_tuple.node, *results], self, info)
        self.output.type = make_tuple.infer(*results)

    def set_result(self, position: int, result: Node) -> None:
        """Replace one item of the tuple that a graph without monads returns."""
        assert isinstance(self.output, CNode)
        self.output.set_input(1 + position, result)
        self.output.type = make_tuple.infer(*self.output.operands)

    def take_over(self, other: FuncGraph) -> None:
        """Move the contents of `other` into this graph. No node may refer to `other`."""
        self.debug_info, self.flags, self.output = other.debug_info, other.flags, other.output
        self.parameters, self.order = other.parameters, other.order
        other.parameters, other.order, other.flags = [], [], {}
        for node in [*self.parameters, *self.order]:
            node.func_graph = self

    def clone(self) -> FuncGraph:
        """A copy of this graph and of every graph that it reaches."""
        return _tool("clone").clone(self)  # type: ignore[no-any-return]

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(_tool('dump').dump_ir(self, brief=True))}</pre>"

    def __repr__(self) -> str:
        return f"@{self.debug_info.label}"


def _tool(name: str) -> Any:
    """A sibling module that imports this one, and so cannot be imported here."""
    return sys.modules[f"{__package__}.{name}"]


def name_nodes(graphs: Iterable[FuncGraph], afresh: bool = True) -> None:
    """Derive a name for each node from its call path and operator, unique among these graphs."""
    nodes = [node for graph in graphs for node in graph.order]
    taken = {node.assigned_name for node in nodes}
    taken.update(() if afresh else (node.derived_name for node in nodes))
    counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    for node in nodes:
        if afresh or node.derived_name is None:
            operator = node.prim.name if node.prim else "call"
            scopes = ["Gradients", "Default"] if node.primal_debug_infos else ["Default"]
            scopes += [location.function for location in reversed(node.debug_info.call_path)]
            names = ("/".join([*scopes, f"{operator}-op{k}"]) for k in counters[operator])
            node.derived_name = node.assigned_name or next(n for n in names if n not in taken)


def graph_of(node: Node) -> FuncGraph | None:
    return node.value if type(node) is ValueNode and type(node.value) is FuncGraph else None


class _MakeTuple(Operator):
    def infer(self, *operands: Node) -> Type:
        return Tuple(tuple(operand.type for operand in operands))


class _TupleGetItem(Operator):
    def infer(self, *operands: Node) -> Type:
        whole, index = operands
        return whole.type.items[index.value] if isinstance(whole.type, Tuple) else UNKNOWN


class _FirstOperand(Operator):
    def infer(self, *operands: Node) -> Type:
        return operands[0].type


make_tuple = _MakeTuple("MakeTuple")
tuple_getitem = _TupleGetItem("TupleGetItem")
update_state = _FirstOperand("UpdateState")  # (token, node): the token after `node` has happened
depend = _FirstOperand("Depend")  # (value, token): `value`, once the token's effects are done
