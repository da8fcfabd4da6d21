"""When each block that a graph holds a count on can be released."""

from collections import defaultdict
from typing import TypeAlias

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node, tuple_getitem, update_state
from anfir.ir.traits import Trait
from anfir.ir.types import Object, Ref, Rows, Tensor, Tuple, Type, is_tiny
from anfir.ops.attributes import BORROW, REUSE

Holder: TypeAlias = tuple[Node, int | None]  # a node, or one result of it


def is_counted(type_: Type) -> bool:
    return type(type_) in (Ref, Tensor, Rows, Object) and not is_tiny(type_)


def borrows(node: CNode) -> bool:
    """Whether the node lives on the count of its first operand."""
    shares = (
        node.has(Trait.BORROWS)
        or BORROW.is_on(node)
        or (node.prim is ops.new and REUSE.is_on(node))
    )
    return shares and is_counted(node.operands[0].type)


def releases(
    graph: FuncGraph, free: dict[FuncGraph, list[Node]], owned: list[Node], on_stack: set[Node]
) -> dict[Node | None, list[Holder]]:
    """What to release after each node, and under None, at the start.

    `owned` are the parameters that come with a count. Results are retained before the end.
    """
    holders: dict[Node, Holder] = {p: (p, None) for p in owned if is_counted(p.type)}
    last_use: dict[Holder, Node | None] = dict.fromkeys(holders.values())
    for node in graph.order:
        if node.prim is update_state:
            continue
        for used in (*node.operands, *(x for inner in node.subgraphs for x in free[inner])):
            if used in holders:
                last_use[holders[used]] = node
        if node is graph.result:
            break
        if isinstance(node.type, Tuple):
            last_use |= {
                (node, k): node for k, item in enumerate(node.type.items) if is_counted(item)
            }
        elif not is_counted(node.type) or node in on_stack:
            continue
        elif node.prim is tuple_getitem:
            holders[node] = ops.Item(node).key
            last_use[holders[node]] = node
        elif not borrows(node):
            holders[node] = node, None
            last_use[node, None] = node
        elif node.operands[0] in holders:
            holders[node] = holders[node.operands[0]]
    schedule = defaultdict(list)
    for holder, user in last_use.items():
        schedule[user].append(holder)
    return schedule
