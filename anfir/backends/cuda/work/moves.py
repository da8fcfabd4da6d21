"""Operations that move elements, or look at each: copies, fills, gathers and the search for NaN."""

from collections.abc import Sequence

from anfir import ops
from anfir.backends.cuda.strided import Numbers, Strided
from anfir.backends.cuda.work.formulas import Fold, Formula, Point, copying
from anfir.backends.cuda.work.sweeps import Sweep
from anfir.backends.cuda.work.workspace import Workspace
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import form_of
from anfir.ir.types import BOOL, INT, DType


class Copy:
    """Each place in the program has its own, since a sweep adapts to the layouts that it sees."""

    def __init__(self, dtype: DType) -> None:
        self._sweep = Sweep(copying(dtype))

    def __call__(self, space: Workspace, arrays: Sequence[Strided], _: Numbers = ()) -> bool:
        source, target = arrays
        streams = (source.address, target.address), (source.strides, target.strides)
        self._sweep.run(space, target.sizes, *streams)
        return True

    def dense(self, space: Workspace, source: Strided) -> Strided:
        self(space, [source, target := space.empty(source.dtype, source.sizes)])
        return target


class Fill:
    def __init__(self, dtype: DType, zero: float) -> None:
        def compute(at: Point) -> list[Val]:
            return [at.grid.code.const(zero, form_of(dtype))]

        self._sweep = Sweep(Formula(compute, writes=[dtype]))

    def __call__(self, space: Workspace, arrays: Sequence[Strided], _: Numbers) -> bool:
        (target,) = arrays
        self._sweep.run(space, target.sizes, [target.address], (target.strides,))
        return True


def reserve(space: Workspace, arrays: Sequence[Strided], _: Numbers) -> bool:
    """A buffer with no contents needs only the mirror that every result gets."""
    return True


def picked(indices: Sequence[Val], steps: Sequence[Val]) -> Val:
    """The offset of the element at these indices."""
    first, *others = (i * step for i, step in zip(indices, steps, strict=True))
    return sum(others, first)


def by_picks(table: Strided, indices: Sequence[Strided]) -> tuple[Numbers, ...]:
    """The strides of the indices and of the table, along the indices' axes and the table's rest."""
    rest = table.strides[len(indices) :]
    return *(x.strides + (0,) * len(rest) for x in indices), (0,) * len(indices[0].sizes) + rest


class Gather:
    def __init__(self, dtype: DType, count: int) -> None:
        def compute(at: Point) -> list[Val]:
            return [at.load(at.cursors[0] + picked(at.values, at.numbers), form_of(dtype))]

        self._sweep = Sweep(Formula(compute, [INT.dtype] * count, 1, [dtype], numbers=count))

    def __call__(self, space: Workspace, arrays: Sequence[Strided], _: Numbers) -> bool:
        table, *indices, out = arrays
        starts = [x.address for x in (*indices, table, out)]
        strides = *by_picks(table, indices), out.strides
        self._sweep.run(space, out.sizes, starts, strides, table.strides[: len(indices)])
        return True


class FindNan:
    def __init__(self, dtype: DType, ndim: int) -> None:
        def compute(at: Point) -> list[Val]:
            return [ops.isnan.scalar(at.grid.elements, *at.values)]

        formula = Formula(compute, [dtype], folds=[Fold(ops.reduce_max, BOOL.dtype)])
        self._sweep = Sweep(formula, tuple(range(ndim)))

    def __call__(self, space: Workspace, arrays: Sequence[Strided], _: Numbers) -> bool:
        x, found = arrays
        strides = x.strides, (0,) * len(x.sizes)
        self._sweep.run(space, x.sizes, [x.address, found.address], strides)
        return True
