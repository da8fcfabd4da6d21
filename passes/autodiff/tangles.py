"""Whether a loop may make two of its arrays share memory, which their copies would not."""

from collections.abc import Callable, Sequence

from anfir import ops
from anfir.analysis.aliases import base_of
from anfir.analysis.structure import regions
from anfir.ir import Node
from anfir.ir.traits import Trait

_MAX_BRANCHES = 8  # whose paths are followed


def may_tangle(loop: ops.Loop, matters: Callable[[Node], bool]) -> bool:
    """Of the carried arrays for which `matters` holds, if they are apart at the start."""
    own = regions(loop.body)

    def along(refs: Sequence[Node], depth: int) -> bool:
        bases = [x for x in map(base_of, refs) if not x.is_apply(ops.undefined)]
        if len(set(bases)) < len(bases) or any(x.func_graph not in own for x in bases):
            return True
        items = {x: item for x in bases if (item := ops.Item.of(x))}
        if not items:
            return not all(x in loop.carried or x.has(Trait.ALLOCATES) for x in bases)
        call = next(iter(items.values())).call
        if depth == _MAX_BRANCHES or call.prim not in (ops.cond, ops.loop):
            return True
        inner = ops.Loop.of(call)
        if inner and may_tangle(inner, matters):
            return True
        sources = [inner.initial_values] if inner else [side.results for side in call.subgraphs]
        chosen = {x: item.position for x, item in items.items() if item.call is call}
        return any(
            along([given[chosen[x]] if x in chosen else x for x in bases], depth + 1)
            for given in sources
        )

    pairs = zip(loop.carried, loop.next_values, strict=True)
    return along([following for carried, following in pairs if matters(carried)], 0)
