"""What `vmap` and `shard` expand to."""

from anfir import ops
from anfir.ir import CNode, FuncGraph
from anfir.ops.attributes import SEEDS
from anfir.passes.mapping.batching import batched
from anfir.passes.mapping.items import loop_over_items
from anfir.passes.mapping.lockstep import in_lockstep
from anfir.passes.mapping.parts import map_parts

__all__ = ["map_items", "map_parts"]


def map_items(node: CNode) -> FuncGraph:
    """The expansion of a `vmap`, as a graph `(count, *arguments) -> stacks`."""
    are_seeds = SEEDS.pop(node)
    found = batched(ops.Application(node).function) or (are_seeds and in_lockstep(node))
    return found or loop_over_items(node)
