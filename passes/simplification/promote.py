"""Lets loops and branches pass a tiny array as a value, so that it needs no buffer."""

import itertools
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory
from anfir.analysis.structure import functions, regions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    TraceGuard,
    TraceOpt,
    make_tuple,
    statements,
    tuple_getitem,
)
from anfir.ir.traits import Trait
from anfir.ir.types import Ref, Tuple, has_few_elements
from anfir.ops.attributes import FROZEN
from anfir.ops.transforms import value_of
from anfir.passes.editing import inserting_before, substitute

_PASSING = None, make_tuple, ops.loop, ops.j, ops.jvp, ops.vmap


def _is_candidate(node: Node) -> bool:
    return type(node.type) is Ref and node.type.ndim > 0 and has_few_elements(node.type)


def _passed(node: CNode) -> Sequence[Node]:
    """One node for each result of a branch or a loop: a side's result, or a carried value."""
    return ops.Loop(node).carried if node.prim is ops.loop else ops.Cond(node).if_true.results


def promote_tiny_arrays(root: FuncGraph, aliases: Aliases) -> bool:
    """Pass tiny arrays as values. The graphs must have no monads, and be marked `frozen`."""
    nodes = list(statements(root))
    exposed: set[Memory] = {aliases[x] for x in root.results if type(x.type) is Ref}
    for node in nodes:
        if not node.has(Trait.LAYOUT_BLIND) and node.prim not in _PASSING:
            exposed.update(aliases[x] for x in node.operands if type(x.type) is Ref)
    changed = False
    for function in functions(root):
        views: dict[Node, Node] = {}
        own = {node for graph in regions(function) for node in graph.order}
        for node in (x for x in nodes if x.prim in (ops.loop, ops.cond) and x in own):
            assert isinstance(node.type, Tuple)
            chosen = [
                k
                for k, (x, type_) in enumerate(zip(_passed(node), node.type.items, strict=True))
                if _is_candidate(x) and type_ == x.type
                if not (aliases[x].written or aliases[x] in exposed)
            ]
            with TraceGuard(TraceOpt(node.debug_info)):
                for k in chosen:
                    _promote(node, k, views)
        changed |= bool(views)
        _use_views(function, views)
    return changed


def _loaded(ref: Node, user: Node) -> Node:
    assert isinstance(user, CNode)
    with inserting_before(user):
        return ops.current_builder().emit(ops.load, ref, attrs=FROZEN.on())


def _promote(node: CNode, k: int, views: dict[Node, Node]) -> None:
    graph, loop = node.func_graph, ops.Loop.of(node)
    assert graph is not None
    received: list[tuple[Node, CNode]] = [
        (item, following)
        for item, following in itertools.pairwise(graph.order)
        if item.prim is tuple_getitem and ops.Item(item).key == (node, k)
    ]
    if loop:
        loop.set_next_value(k, _loaded(loop.next_values[k], loop.body.output))
        loop.set_initial_value(k, _loaded(loop.initial_values[k], node))
        received.append((loop.carried_at(k), loop.body.order[0]))
    else:
        for side in ops.Cond(node).sides:
            side.set_result(k, _loaded(side.results[k], side.output))
    for value, following in received:
        ref, value.type = value.type, value_of(value)
        with inserting_before(following):
            views[value] = ops.current_builder().emit(ops.as_ref, value, attrs=FROZEN.on())
        value.type = ref


def _use_views(function: FuncGraph, views: dict[Node, Node]) -> None:
    """Apply the promotions. Types change last, as one promotion may load another's result."""
    substitute(function, views)
    for value, view in views.items():
        assert isinstance(view, CNode)
        value.type = value_of(value)
        view.set_input(1, value)
    for graph in reversed(regions(function)) if views else ():
        for node in graph.order:
            if node.prim in (ops.loop, ops.cond):
                node.type = node.prim.infer(*node.operands)
