"""Works out the types and effects of nodes from their operands."""

from collections import defaultdict

from anfir.ir.effects import PURE, EffectInfo, EffectState, effect
from anfir.ir.nodes import CNode, FuncGraph, Node, ValueNode
from anfir.ir.traversal import graphs
from anfir.ir.types import Tuple, Type, without_sizes

# What a primitive's rule may raise on operands that it was not written for.
INFERENCE_ERRORS = TypeError, ValueError, LookupError, AttributeError

_CALL = effect(raises=True)  # any call can be the one that goes too deep


def _own_effect(node: CNode) -> EffectInfo:
    return _CALL if node.prim is None else node.prim.effect_of(node)


def detect_effects(root: FuncGraph) -> None:
    """Set `effect_info` on every graph and call, to a fixed point through recursion."""
    everything = graphs(root)
    namers: defaultdict[FuncGraph, list[FuncGraph]] = defaultdict(list)
    compound = []
    for graph in everything:
        graph.effect_info = EffectInfo(state=EffectState.DETECTING)
        for node in graph.order:
            node.effect_info = own = _own_effect(node)
            if own is not PURE:
                graph.effect_info.merge(own)
            if inner := node.subgraphs:
                compound.append((node, inner))
                for named in inner:
                    namers[named].append(graph)
    work = everything[::-1]
    for graph in work:
        for outer in namers[graph]:
            before = outer.effect_info.names
            outer.effect_info.merge(graph.effect_info)
            if outer.effect_info.names != before:
                work.append(outer)
    for node, inner in compound:
        own, node.effect_info = node.effect_info, EffectInfo(state=EffectState.DETECTED)
        for part in (own, *(graph.effect_info for graph in inner)):
            node.effect_info.merge(part)
    for graph in everything:
        graph.effect_info.state = EffectState.DETECTED


def inferred_type(node: CNode) -> Type:
    if node.prim is not None:
        return node.prim.infer(*node.operands)
    if node.callee is None:
        raise TypeError("the callee is neither a primitive nor a graph")
    given = Tuple(tuple(operand.type for operand in node.operands))
    wanted = Tuple(tuple(parameter.type for parameter in node.callee.arguments))
    if without_sizes(given) != without_sizes(wanted):
        raise TypeError(f"{node.callee} takes {wanted}, not {given}")
    return node.callee.result.type


def infer(node: CNode) -> None:
    """Infer the type of a hand-built or edited node. A plain `2.0` takes its peers' dtype."""
    if node.prim is not None:
        plain = [
            x.value if type(x) is ValueNode and type(x.value) in (int, float) else x
            for x in node.operands
        ]
        for k, (old, new) in enumerate(zip(plain, node.prim.coerce(plain), strict=True)):
            if not isinstance(new, Node) and (typed := ValueNode(new)).type != ValueNode(old).type:
                node.set_input(1 + k, typed)
    if not node.load_flag:
        node.type = inferred_type(node)
