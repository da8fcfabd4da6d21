"""Finds objects that only local variables refer to, so that a change can rebind those."""

import operator

from anfir.frontend import syntax
from anfir.ir import CNode, FuncGraph, Node, ValueNode

_PLAIN_ATTRIBUTES = {"shape", "size", "ndim", "dtype", "T"}  # of an array


def _only_looks(user: CNode, node: Node) -> bool:
    """Whether the call keeps no reference to `node`, if that is an array."""
    callee, others = user.inputs[0], user.inputs[2:]
    if not isinstance(callee, ValueNode):
        return False
    if node in others:  # the specialiser sees to it that what is indexed is an array
        return callee.value is operator.getitem
    if callee.value is getattr:
        return others[0].value in _PLAIN_ATTRIBUTES
    return callee.value is operator.getitem or callee.value is operator.setitem


def _is_shared_in(graph: FuncGraph, node: Node, may_look: bool, seen: set[FuncGraph]) -> bool:
    """Inside a nested function, which may run later, `may_look` is false."""
    seen.add(graph)
    for user in graph.order:
        if node in user.inputs and not (may_look and _only_looks(user, node)):
            return True
        is_region = may_look and user.prim is not syntax.closure
        nested = (inner for inner in user.subgraphs if inner not in seen)
        if any(_is_shared_in(inner, node, is_region, seen) for inner in nested):
            return True
    return False


def is_unshared(node: Node, graph: FuncGraph) -> bool:
    """Whether `graph`, as parsed so far, has made the object and handed it to nothing."""
    return (
        isinstance(node, CNode)
        and node.func_graph is graph
        and not _is_shared_in(graph, node, True, set())
    )
