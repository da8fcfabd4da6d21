"""What a plugin's pass needs to rebuild loops and branches."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from anfir import ops
from anfir.analysis.structure import regions
from anfir.ir import CNode, FuncGraph, GraphDebugInfo, Node, NodeDebugInfo
from anfir.ir.clone import clone_graphs
from anfir.ir.types import INT, without_sizes
from anfir.ir.visitor import as_node
from anfir.passes.auto_monad import unthread
from anfir.passes.editing import substitute


def copy_body(
    graph: FuncGraph,
    arguments: Sequence[object] = (),
    substitutions: Mapping[Node, Node] | None = None,
) -> list[Node]:
    """Build a copy of a loop's body, a branch's side or a function here, and give its results.

    `arguments` take the place of its parameters, and `substitutions` of nodes that it captures.
    """
    if len(arguments) != len(graph.arguments):
        raise TypeError(f"{graph} takes {len(graph.arguments)} arguments, not {len(arguments)}")
    builder, copies = ops.current_builder(), clone_graphs(regions(graph))
    for region in copies.values():
        unthread(region)
    copy = copies[graph]
    given = {p: as_node(x, p) for p, x in zip(copy.parameters, arguments, strict=True)}
    substitute(copy, substitutions or {}, is_final=True)
    substitute(copy, dict(given.items()))
    for node in copy.order:
        if node is not copy.output:
            node.func_graph = builder.graph
            builder.graph.order.append(node)
    return list(copy.results)


def retype_carried(loop: CNode, dtypes: Mapping[int, DTypeLike]) -> list[Node]:
    """Build a copy of a loop that carries the values at these positions in other dtypes.

    They are cast at each border, so the body and the results, which it gives, keep their types.
    """
    old, builder = ops.Loop(loop), ops.current_builder()

    def narrowed(values: Sequence[Node]) -> list[Node]:
        return [
            ops.cast(x, np.dtype(dtypes[k])) if k in dtypes else x for k, x in enumerate(values)
        ]

    def restored(values: Sequence[Node]) -> list[Node]:
        pairs = enumerate(zip(values, old.carried, strict=True))
        return [ops.cast(x, like.numeric.dtype) if k in dtypes else x for k, (x, like) in pairs]

    initial, body = narrowed(old.initial_values), FuncGraph(GraphDebugInfo())
    counter = body.add_parameter(INT, NodeDebugInfo())
    carried = [body.add_parameter(without_sizes(x.type), NodeDebugInfo()) for x in initial]
    with builder.region(body):
        continues, *values = copy_body(old.body, [counter, *restored(carried)])
        body.set_results([continues, *narrowed(values)])
    return restored(builder.items(ops.loop(body, old.trip_count, *initial)))
