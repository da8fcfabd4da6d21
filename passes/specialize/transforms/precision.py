"""`mixed_precision`: the call on casts of its arguments."""

import attrs
import numpy as np

from anfir import ops
from anfir.calling.transforms import (
    MixedPrecision,
)
from anfir.ir import (
    NodeDebugInfo,
    TraceGuard,
    TraceMixedPrecision,
)
from anfir.library.abstract.examples import example
from anfir.library.abstract.kinds import from_leaves
from anfir.library.abstract.values import (
    Array,
    Number,
    Value,
    tuple_of,
)
from anfir.library.emit import arrays, orders
from anfir.passes import wrappers
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.snapshots import Snapshot, as_of_now
from anfir.passes.specialize.transforms.staged import Call


def mixed_precision(target: Call, options: MixedPrecision) -> Value:
    def cast(leaf: Number | Array, dtype: np.dtype[np.generic]) -> Value:
        if leaf.dtype == dtype or leaf.dtype.kind == "c":
            return leaf
        with TraceGuard(TraceMixedPrecision(NodeDebugInfo())):
            node = arrays.contents(leaf, dtype)
            return (
                arrays.allocate(node, orders.of_copy(leaf))
                if isinstance(leaf, Array)
                else Number(node, False)
            )

    snapshot, count = Snapshot(), len(target.args)
    given = trees.with_floats(
        as_of_now([*target.args, *target.kwargs.values()], snapshot), lambda x: x
    )
    lowered = trees.items(trees.with_floats(given, lambda leaf: cast(leaf, options.dtype)))
    kwargs = dict(zip(target.kwargs, lowered[count:], strict=True))
    everything = attrs.evolve(target, args=lowered[:count], kwargs=kwargs).packed()
    with target.unchanging(snapshot.sites):
        staged = target.stage(everything, lambda x: target.unpacked(x).run(), TraceMixedPrecision)
    positions, originals = wrappers.written_parameters(staged.graph), trees.floats_of(given)
    pairs = list(zip(originals, trees.floats_of(tuple_of(lowered)), strict=True))
    if sources := {copy.node: x.node for x, copy in pairs if copy is not x}:
        uncast = [sources.get(x, x) for x in staged.operands]
        copied = [k for k in positions if staged.operands[k] in sources]
        target.require_no_buffer(staged.graph, copied, "mixed_precision")
        wrappers.require_separate(uncast, positions, target.specializer.path)
    result = from_leaves(staged.result, iter(wrappers.call(staged.graph, staged.operands)))
    written = [staged.operands[k] for k in positions]
    for original, copy in pairs:
        if isinstance(original, Array) and copy is not original and copy.node in written:
            arrays.require_writeable(original)
            old, new = arrays.contents(original), arrays.contents(copy)
            # unchanged elements keep their precision
            is_same = ops.equal(ops.cast(old, copy.dtype), new)
            arrays.overwrite(original.node, ops.select(is_same, old, ops.cast(new, original.dtype)))
    if not (reals := [example(x) for x in originals if x.dtype.kind == "f"]):
        return result
    dtype = np.result_type(*reals)
    return trees.with_floats(target.trees.of_result(result), lambda leaf: cast(leaf, dtype))
