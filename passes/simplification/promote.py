"""Lets loops and branches pass a tiny array as a value, so that it needs no buffer."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory
from anfir.analysis.structure import functions, regions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    TraceGuard,
    TraceOpt,
    graphs,
    make_tuple,
    statements,
    tuple_getitem,
)
from anfir.ir.traits import Trait
from anfir.ir.types import Ref, Tuple, is_tiny, static_shape
from anfir.ops.attributes import FROZEN
from anfir.ops.transforms import value_of
from anfir.passes.editing import inserting_before, substitute

_PASSING = None, make_tuple, ops.loop, ops.j, ops.jvp, ops.vmap
_MAX_BUILT = 9  # elements


def _is_candidate(node: Node) -> bool:
    return type(node.type) is Ref and node.type.ndim > 0 and is_tiny(value_of(node))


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


def build_as_values(root: FuncGraph, aliases: Aliases) -> bool:
    """Make an array such as `np.array([x, y])` from one value, if it is passed on.

    Filling it would count as writing, which keeps all that it meets out of registers.
    """
    changed = False
    for graph in graphs(root):
        filling: dict[Node, list[CNode]] = {}
        for node in list(graph.order):
            if node.prim is ops.empty and _is_candidate(node) and aliases[node].escapes:
                filling[node] = []
            elif node.prim is ops.set_ and (ref := node.operands[0]) in filling:
                filling[ref].append(node)
                if _fill_it(ref, filling[ref]):
                    _rebuild(ref, filling.pop(ref))
                    changed = True
            else:
                for ref in list(filling) if node.subgraphs else node.operands:
                    filling.pop(ref, None)
    return changed


def _fill_it(ref: Node, writes: Sequence[CNode]) -> bool:
    places = [tuple(map(ops.constant_or, ops.BufferWrite(x).indices)) for x in writes]
    is_short = len(writes) == math.prod(shape := static_shape(ref.type) or ()) <= _MAX_BUILT
    return is_short and places == list(np.ndindex(*shape))


def _rebuild(ref: Node, writes: Sequence[CNode]) -> None:
    graph = ref.func_graph
    assert graph is not None and isinstance(ref, CNode)
    first, *rest = (ops.BufferWrite(x).value for x in writes)
    with inserting_before(writes[-1]), TraceGuard(TraceOpt(ref.debug_info)):
        value = ops.broadcast_to(first, len(writes))
        for k, number in enumerate(rest, 1):
            value = ops.select(ops.equal(ops.iota(len(writes)), k), number, value)
        ref.inputs = ops.new.node, ops.reshape(value, *ref.numeric.shape)
    kept = (x for x in graph.order if x is not ref and x not in writes[:-1])
    graph.order = [ref if x is writes[-1] else x for x in kept]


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
