"""What steers a derivative without changing a value: `stop_gradient`, `grad_into`, `checkpoint`."""

import attrs

from anfir import ops
from anfir.calling.transforms import (
    Checkpoint,
    grad_into,
    stop_gradient,
)
from anfir.errors import Unsupported
from anfir.ir import (
    TraceGradFprop,
)
from anfir.ir.types import is_inexact
from anfir.library.abstract.kinds import kind_of
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import Raises, current, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Number,
    Value,
    describe,
    is_complex_value,
)
from anfir.library.emit import arrays
from anfir.ops.attributes import CHECKPOINT, FRAMELESS
from anfir.passes.specialize.fallback.emulated.outputs import without_gradient
from anfir.passes.specialize.instances import call_instance
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.snapshots import Snapshot
from anfir.passes.specialize.transforms.staged import Call


@rule(stop_gradient)
def _stop_gradient(x: Value) -> Value:
    def stopped(leaf: Value) -> Value:
        if (emulated := without_gradient(leaf)) is not None:
            return emulated
        if not isinstance(leaf, Number | Array | Known):
            raise Unsupported(f"`stop_gradient` of this {describe(leaf)} is not supported")
        if isinstance(leaf, Number | Array) and is_inexact(leaf.type):
            return attrs.evolve(leaf, leaf=ops.stop_gradient(leaf.node))
        return leaf

    return trees.Trees(stop_gradient).like(Snapshot().take(x), stopped)


@rule(grad_into)
def _grad_into(x: Value, buffer: Value) -> Value:
    def tapped(leaf: Number | Array) -> Value:
        target = next(buffers)
        if target == NONE:
            return leaf
        if not (isinstance(target, Array) and trees.has_floats(target)):
            raise trees.misfit(
                target, TypeError(f"the buffer must be an array of floats, not {describe(target)}")
            )
        if is_complex_value(leaf) and not is_complex_value(target):
            raise Raises(TypeError("the buffer of a complex value must be complex"))
        arrays.require_writeable(target, "the buffer")
        ref = target.node
        if not leaf.type.ndim and target.ndim == 1:
            require(ops.equal(ops.size(ref, 0), 1), ValueError, "the buffer must hold one number")
            ref = ops.index(ref, 0, 0)
        trees.conformed(
            Array(ref, arrays.c_order(ref.numeric.ndim)),
            target.dtype,
            ops.shape(leaf.node),
            "the buffer",
        )
        return attrs.evolve(leaf, leaf=ops.grad_into(leaf.node, ref))

    if not current.stage.derivative_order:
        return x
    tree = trees.with_floats(Snapshot().take(x), lambda leaf: leaf)
    buffers = iter(trees.matched(tree, buffer, "the buffer"))
    return trees.with_floats(tree, tapped)


def checkpoint(target: Call, options: Checkpoint) -> Value:
    if not target.specializer.derivative_order:
        return target.run()
    given = target.packed()
    instance = target.instance(kind_of(given), lambda x: target.unpacked(x).run(), TraceGradFprop)
    return call_instance(instance, given, FRAMELESS.on() | CHECKPOINT.given(True))
