"""The call of a fused segment: allocates its results, describes its operands, and launches it."""

from anfir.backends.native.arrays import Array, Held
from anfir.backends.native.function import Function
from anfir.backends.native.kernels import Kernel, accumulator_form, combine, identity
from anfir.backends.native.loop_nest import Fold, LoopNest
from anfir.backends.native.runtime.launch import Frame, Role, Slot, slot_offset
from anfir.backends.native.runtime.memory import Block
from anfir.backends.native.runtime.threads import MAX_CHUNKS
from anfir.backends.native.values import BIT, I64, PTR, Operand, Val, form_of
from anfir.ir import CNode, FuncGraph, Node


def run_segment(f: Function, node: CNode, *_: Node) -> list[Held]:
    segment: FuncGraph = node.operands[0].value
    code, nest = f.code, LoopNest.of(segment)
    f.values.update(zip(segment.arguments, map(f.held, node.operands[1:]), strict=True))
    sizes = f.array(nest.reads[0]).sizes
    repeated = [read for read in nest.reads if f.array(read).strides[-1].constant == 0]
    results: dict[Node, Held] = {}
    streams = [(f.array(x), Role.REPEATED if x in repeated else Role.READ) for x in nest.reads]
    streams += [(f.array(store.operands[0]), Role.STORED) for store in nest.stores]
    for output in nest.outputs:
        results[output] = array = f.allocate(node, output.numeric.dtype, sizes)
        streams.append((array, Role.FRESH))
    for fold in nest.partial_folds:
        results[fold.node], spread = _start_fold(f, node, fold, sizes)
        streams.append((spread, Role.FRESH))

    kernel = f.unit.helper("kernel", [PTR, I64])
    Kernel(kernel, nest, repeated).write()
    partials = code.words(MAX_CHUNKS * len(nest.totals))
    words: dict[int, Operand] = {
        Frame.KERNEL: code.pointer(f.unit.shared(kernel)),
        Frame.NDIM: nest.ndim,
        Frame.OPERANDS: len(streams),
        Frame.COST: nest.cost,
        Frame.CAN_SPLIT_ROWS: nest.can_split_rows,
        Frame.CAN_FLATTEN: nest.ndim == 1 or not (repeated or nest.partial_folds),
        Frame.PARTIALS: partials,
    }
    words.update(enumerate(sizes, Frame.SHAPE))
    for k, (array, role) in enumerate(streams):
        slot = slot_offset(nest.ndim, k)
        fields: dict[int, Operand] = {
            Slot.DATA: array.data,
            Slot.ITEMSIZE: array.dtype.itemsize,
            Slot.ROLE: role,
        }
        fields.update(enumerate(array.strides, Slot.STRIDES))
        words.update((slot + word, value) for word, value in fields.items())
    first_scalar = slot_offset(nest.ndim, len(streams))
    words.update(enumerate(f.scalars(nest.scalars), first_scalar))
    frame = code.words(first_scalar + len(nest.scalars))
    for word, value in words.items():
        frame.store(value, word)
    f.fail_if(~code.call(BIT, "anfir_launch", f.context, frame), node)

    for k, fold in enumerate(nest.totals):
        total = code.variable(identity(code, fold, accumulator_form(fold)))
        with code.count(0, frame.load(I64, Frame.CHUNKS)) as chunk:
            total.set(
                combine(fold, total.get(), partials.load(total.form, chunk * len(nest.totals) + k))
            )
        results[fold.node] = total.get().to(form_of(fold.node.numeric.dtype))
    return [results[result] for result in segment.results]


def _start_fold(
    f: Function, node: CNode, fold: Fold, sizes: tuple[Val, ...]
) -> tuple[Array, Array]:
    """The result, filled with the identity, and a view that stays put along the folded axes."""
    code, dtype = f.code, fold.node.numeric.dtype
    out = f.allocate(node, dtype, [size for k, size in enumerate(sizes) if k not in fold.axes])
    with code.count(0, out.block.load(I64, Block.LENGTH), dtype.itemsize) as offset:
        (out.data + offset).store(identity(code, fold, form_of(dtype)))
    kept = iter(out.strides)
    strides = tuple(code.const(0) if k in fold.axes else next(kept) for k in range(len(sizes)))
    return out, out._replace(sizes=sizes, strides=strides)
