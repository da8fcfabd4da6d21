"""Running results along an axis. A thread takes each line, so its terms stay in order."""

import math
from collections.abc import Sequence

from anfir import ops
from anfir.backends.cuda.strided import Numbers, Strided
from anfir.backends.cuda.work.formulas import Formula, Point
from anfir.backends.cuda.work.sweeps import Sweep
from anfir.backends.cuda.work.workspace import Workspace
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import form_of
from anfir.ir.types import DType

# A thread of a GPU is slow. With fewer lines than this, a long scan is quicker on the host.
_MIN_LINES, _LONG = 64, 4096


class Scan:
    def __init__(self, prim: ops.Scan, dtype: DType, axis: int, backwards: bool) -> None:
        self._axis, self._backwards, form = axis, backwards, form_of(dtype)

        def compute(at: Point) -> list[Val]:
            code, (source, target), (length, from_step, to_step) = (
                at.grid.code,
                at.cursors,
                at.numbers,
            )
            total = code.variable(at.load(source, form))
            at.store(target, total.get())
            with code.count(1, length) as i:
                term = at.load(source + i * from_step, form)
                total.set(prim.combine.scalar(at.grid.elements, total.get(), term))
                at.store(target + i * to_step, total.get())
            return []

        self._sweep = Sweep(Formula(compute, cursors=2, numbers=3, has_effects=True))

    def __call__(self, space: Workspace, arrays: Sequence[Strided], _: Numbers) -> bool:
        axis, length = self._axis, arrays[0].sizes[self._axis]
        lines = *arrays[0].sizes[:axis], 1, *arrays[0].sizes[axis + 1 :]
        if math.prod(lines) < _MIN_LINES and length > _LONG:
            return False
        first, direction = (length - 1, -1) if self._backwards else (0, 1)
        starts = [x.address + first * x.strides[axis] for x in arrays]
        steps = [direction * x.strides[axis] for x in arrays]
        self._sweep.run(space, lines, starts, tuple(x.strides for x in arrays), [length, *steps])
        return True
