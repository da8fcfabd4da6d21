"""Patterns: CNodes with variables for inputs, and the matcher that binds them."""

from collections.abc import Callable, Sequence
from typing import Any

from anfir.ir.library_calls import ResultOf
from anfir.ir.nodes import CNode, Node, ValueNode, Var

Match = dict[Var, Any]


class CondVar(Var):
    """One node that passes a test."""

    __slots__ = ("predicate",)

    def __init__(self, predicate: Callable[[Node], bool], name: str = "") -> None:
        super().__init__(name)
        self.predicate = predicate


class SeqVar(Var):
    """A run of zero or more inputs; it binds to a list."""

    __slots__ = ()


def is_constant(node: Node) -> bool:
    return type(node) is ValueNode


def is_pattern(node: object) -> bool:
    return isinstance(node, Var) or (type(node) is CNode and node.func_graph_as_var is not None)


def match(pattern: Node, node: Node) -> Match | None:
    """The bindings under which `pattern` is `node`, monads aside; None if there are none."""
    bound: Match = {}
    if not _match(pattern, node, bound):
        return None
    if isinstance(pattern, CNode) and pattern.func_graph_as_var is not None:
        bound[pattern.func_graph_as_var] = node.func_graph
    return bound


def _match(pattern: Node, node: Node, bound: Match) -> bool:
    if isinstance(pattern, CNode):
        if not isinstance(node, CNode):
            return False
        if type(pattern.prim) is ResultOf:
            arguments = pattern.prim.arguments_in(node)
            return arguments is not None and _match_run(pattern.operands, arguments, bound)
        if pattern.prim is not None:
            return pattern.prim is node.prim and _match_run(pattern.operands, node.operands, bound)
        return _match_run(pattern.inputs, (node.inputs[0], *node.operands), bound)
    if isinstance(pattern, Var):
        if isinstance(pattern, CondVar) and not pattern.predicate(node):
            return False
        return bound.setdefault(pattern, node) is node
    return type(node) is ValueNode and bool(node.value == pattern.value)


def _match_run(patterns: Sequence[Node], nodes: Sequence[Node], bound: Match) -> bool:
    for index, pattern in enumerate(patterns):
        if isinstance(pattern, SeqVar):
            return _match_sequence(pattern, patterns[index + 1 :], nodes[index:], bound)
        if index == len(nodes) or not _match(pattern, nodes[index], bound):
            return False
    return len(patterns) == len(nodes)


def _match_sequence(run: SeqVar, rest: Sequence[Node], nodes: Sequence[Node], bound: Match) -> bool:
    for length in range(len(nodes), -1, -1):
        trial, taken = dict(bound), list(nodes[:length])
        if trial.setdefault(run, taken) == taken and _match_run(rest, nodes[length:], trial):
            bound.update(trial)
            return True
    return False
