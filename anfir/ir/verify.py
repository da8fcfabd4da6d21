"""The invariants that every pass must keep."""

from anfir.ir.attributes import MONADS, TYPED, flag_misuse, misuse
from anfir.ir.inference import INFERENCE_ERRORS, inferred_type
from anfir.ir.nodes import CNode, FuncGraph, Node, make_tuple, tuple_getitem, update_state
from anfir.ir.traversal import free_variables, graphs
from anfir.ir.types import UNKNOWN, Monad, Tuple, Type, without_sizes


class VerifyError(Exception):
    """A graph is malformed: a fault of the pass that made it, not of the user's program."""


def verify(root: FuncGraph) -> None:
    free = free_variables(root)
    if free[root]:
        raise _fault(free[root][0], "is used outside the graph that owns it")
    typed = TYPED.of(root)
    for graph in graphs(root):
        if wrong := flag_misuse(graph):
            raise VerifyError(f"{graph} {wrong}")
        _check_scope(graph, free, typed)
        for node in graph.order:
            if node.debug_info.source_location is None:
                raise _fault(node, "does not lead back to source")
            if wrong := misuse(node):
                raise _fault(node, wrong)
            if typed:
                _check_type(node)
        returns_tuple = graph.result.is_apply(make_tuple) and graph.result.func_graph is graph
        if typed and graph is not root and not returns_tuple:
            raise VerifyError(f"{graph} must return a MakeTuple of its own")
        if MONADS.of(graph):
            _check_monads(graph)


def _fault(node: Node, what: str) -> VerifyError:
    return VerifyError(f"{node!r} in {node.func_graph} {what} ({node.debug_info.source_location})")


def _check_scope(graph: FuncGraph, free: dict[FuncGraph, list[Node]], typed: bool) -> None:
    defined: set[Node] = set()
    for node in [*graph.parameters, *graph.order]:
        if node.func_graph is not graph or node in defined:
            raise _fault(node, f"is listed wrongly in {graph}")
        if isinstance(node, CNode):
            if not node.inputs:
                raise _fault(node, "has no callee")
            # A Python closure may be made before the variables that it captures.
            captured = [used for inner in node.subgraphs for used in free[inner]] if typed else []
            for used in [*node.inputs, *captured]:
                if used.func_graph is graph and used not in defined:
                    raise _fault(node, f"uses {used!r} before it is computed")
        defined.add(node)
    if graph.output.func_graph is graph and graph.output not in defined:
        raise _fault(graph.output, "is returned but never computed")


def _holds_values(type_: Type) -> bool:
    return isinstance(type_, Tuple) and bool(type_.items)


def _check_type(node: CNode) -> None:
    if node.prim is tuple_getitem and node.operands[0].func_graph is not node.func_graph:
        raise _fault(node, "must be in the graph of the call whose result it takes")
    is_result = node.prim is make_tuple and node.func_graph and node is node.func_graph.result
    if (is_result or node.subgraphs) and any(_holds_values(x.type) for x in node.operands):
        raise _fault(node, "passes a tuple to or from a graph; pass its items")
    try:
        expected = inferred_type(node)
    except INFERENCE_ERRORS as error:
        raise _fault(node, f"has wrong operands: {error}") from error
    if expected is UNKNOWN or without_sizes(expected) != without_sizes(node.type):
        raise _fault(node, f"should have type {expected}")


def _check_monads(graph: FuncGraph) -> None:
    """Check that every effect is on one unbroken chain of tokens, which the output keeps alive."""
    current = {p.type: p for p in graph.parameters if isinstance(p.type, Monad)}
    tokens: dict[Type, Node] = dict(current.items())
    for node in graph.order:
        if node.prim is update_state:
            if node.inputs[1] is not tokens.get(node.type):
                raise _fault(node, "forks the chain of effects")
            tokens[node.type] = node
            continue
        effectful = node.prim is not None and node.prim.effect_of(node).ordered
        effectful |= any(inner.effect_info.ordered for inner in node.subgraphs)
        if effectful and not (node.effect_handled and node.monads):
            raise _fault(node, "has an effect but no monad")
        if node.is_parallel and node.effect_info.io:
            raise _fault(node, "is marked parallel, but acts on the outside world")
        if any(token is not tokens.get(token.type) for token in node.monads):
            raise _fault(node, "takes a stale token")
    if tokens and graph.output is graph.result:
        raise VerifyError(f"the output of {graph} does not depend on its effects")
