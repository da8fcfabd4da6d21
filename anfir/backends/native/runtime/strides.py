"""Routines on arrays of any rank. Extents and strides come as arrays of words."""

from anfir.backends.llvm.code import Code, Module, Val
from anfir.backends.llvm.forms import BIT, I64, PTR, WORD, Form


def define(module: Module) -> None:
    _make_dense(module.function("anfir_make_dense", BIT, [I64, PTR, PTR, I64]))
    _is_dense(module.function("anfir_is_dense", BIT, [I64, PTR, PTR, I64]))
    _restride(module.function("anfir_restride", BIT, [I64, PTR, PTR, I64, PTR, PTR, I64]))


def define_copy(module: Module) -> None:
    _copy(module.function("anfir_copy", None, [I64, PTR, I64, PTR, PTR, PTR, PTR]))


def define_overlap(module: Module) -> None:
    _reach(module.function("anfir_reach", None, [I64, PTR, PTR, I64, PTR, PTR]))
    _clashes(module.function("anfir_clashes", BIT, [I64, PTR, PTR, I64, PTR] * 2))


def meet(a: Val, b: Val) -> Val:
    """Whether two ranges that `anfir_reach` wrote share a byte."""
    (a_low, a_high), (b_low, b_high) = ((x.load(I64, 0), x.load(I64, 1)) for x in (a, b))
    return (a_low < b_high) & (b_low < a_high) & (a_low < a_high) & (b_low < b_high)


def _make_dense(code: Code) -> None:
    """Write the strides of C order, and tell whether it is empty. See `arrays.laid_out`."""
    ndim, sizes, strides, itemsize = code.parameters
    stride, is_empty = code.variable(itemsize), code.variable(code.const(0, BIT))
    with code.count(0, ndim) as k:
        strides.store(stride.get(), ndim - 1 - k)
        size = sizes.load(I64, ndim - 1 - k)
        stride.set(stride.get() * code.maximum(size, 1))
        is_empty.set(is_empty.get() | (size == 0))
    code.return_(is_empty.get())


def _is_dense(code: Code) -> None:
    ndim, sizes, strides, itemsize = code.parameters
    expected, dense = code.variable(itemsize), code.variable(code.const(1, BIT))
    with code.count(0, ndim) as k:
        size, stride = (words.load(I64, ndim - 1 - k) for words in (sizes, strides))
        dense.set(dense.get() & ((size == 1) | (stride == expected.get())))
        expected.set(expected.get() * size)
    code.return_(dense.get() | (expected.get() == 0))


def _reach(code: Code) -> None:
    """Write the lowest address of an array and the one past its highest."""
    ndim, sizes, strides, itemsize, data, out = code.parameters
    out.store(data.to(I64), 0)
    out.store(data.to(I64) + itemsize, 1)
    with code.count(0, ndim) as k:
        with code.when(sizes.load(I64, k) == 0):
            out.store(out.load(I64, 0), 1)
            code.return_()
        span = (sizes.load(I64, k) - 1) * strides.load(I64, k)
        end = (span > 0).to(I64)
        out.store(out.load(I64, end) + span, end)


def _copy(code: Code) -> None:
    """The two arrays do not overlap."""
    ndim, sizes, itemsize, target, target_strides, source, source_strides = code.parameters
    with code.when(ndim == 0):
        code.call(PTR, "memcpy", target, source, itemsize)
        code.return_()
    size, to_step, from_step = sizes.load(), target_strides.load(), source_strides.load()
    with code.when(ndim > 1):
        with code.count(0, size) as i:
            inner = target + i * to_step, target_strides + WORD, source + i * from_step
            code.do(code.name, ndim - 1, sizes + WORD, itemsize, *inner, source_strides + WORD)
        code.return_()
    with code.when((to_step == itemsize) & (from_step == itemsize)):
        code.call(PTR, "memcpy", target, source, size * itemsize)
        code.return_()
    for width in (8, 4, 2, 1, 16):
        form = Form("i", 8 * min(width, 8), max(width // 8, 1))
        with code.when(itemsize == width), code.count(0, size) as i:
            (target + i * to_step).store((source + i * from_step).load(form))


def _restride(code: Code) -> None:
    """Write the strides that view an array in other extents, if there are any.

    From the last axis on, old axes are merged while they lie end to end, and new ones cut off.
    """
    ndim, sizes, strides, new_ndim, new_sizes, new_strides, itemsize = code.parameters
    with code.when(code.call(BIT, "anfir_make_dense", new_ndim, new_sizes, new_strides, itemsize)):
        code.return_(True)
    axis, run, step = code.variable(ndim), code.variable(code.const(1)), code.variable(itemsize)
    with code.count(0, new_ndim) as k:
        wanted = new_sizes.load(I64, new_ndim - 1 - k)
        with code.forever() as enough:
            code.jump_if(run.get() % wanted == 0, enough)
            axis.set(axis.get() - 1)
            size, stride = sizes.load(I64, axis.get()), strides.load(I64, axis.get())
            step.set(code.select(run.get() == 1, stride, step.get()))
            with code.when((size != 1) & (stride != step.get() * run.get())):
                code.return_(False)
            run.set(run.get() * size)
        new_strides.store(step.get(), new_ndim - 1 - k)
        step.set(step.get() * wanted)
        run.set(run.get() / wanted)
    code.return_(True)


def _overlaps_itself(ndim: Val, sizes: Val, strides: Val) -> Val:
    """As a sliding window does: some axis steps within the span of a finer one."""
    code = ndim.code
    found = code.variable(code.const(0, BIT))
    with code.count(0, ndim) as a, code.count(0, ndim) as b:
        steps = (strides.load(I64, k) for k in (a, b))
        fine, coarse = (code.maximum(step, -step) for step in steps)
        is_within = (a != b) & (fine <= coarse) & (coarse < fine * sizes.load(I64, a))
        are_axes = (sizes.load(I64, a) > 1) & (sizes.load(I64, b) > 1)
        found.set(found.get() | (are_axes & (is_within | (fine == 0))))
    return found.get()


def _clashes(code: Code) -> None:
    """Whether two arrays may share memory, other than each element with its counterpart."""
    stored, read, ranges = code.parameters[:5], code.parameters[5:], (code.words(2), code.words(2))
    for array, out in zip((stored, read), ranges, strict=True):
        code.do("anfir_reach", *array, out)
    with code.when(~meet(*ranges)):
        code.return_(False)
    itemsize, gap = stored[3], stored[4].to(I64) - read[4].to(I64)
    are_parts = code.maximum(gap, -gap) == itemsize  # as the real and the imaginary ones are
    with code.when((stored[0] != read[0]) | (itemsize != read[3]) | ((gap != 0) & ~are_parts)):
        code.return_(True)
    with code.count(0, stored[0]) as axis:
        for k in (1, 2):
            with code.when(stored[k].load(I64, axis) != read[k].load(I64, axis)):
                code.return_(True)
        with code.when(are_parts & ((stored[2].load(I64, axis) & (2 * itemsize - 1)) != 0)):
            code.return_(True)
    code.return_(_overlaps_itself(*stored[:3]))
