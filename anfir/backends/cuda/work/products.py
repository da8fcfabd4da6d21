"""Matrix products, with their operands brought into the forms that BLAS takes."""

import math
from collections.abc import Sequence

from anfir.backends.cuda.strided import Numbers, Strided, merged
from anfir.backends.cuda.work.moves import Copy
from anfir.backends.cuda.work.workspace import Workspace
from anfir.ir.types import DType


def _as_stack(x: Strided) -> Strided | None:
    """With one axis before those of the matrices, if BLAS can take it as it lies."""
    _, (steps,) = merged(x.sizes[:-2], [x.strides[:-2]])
    turned = x._replace(sizes=x.sizes[:-3:-1], strides=x.strides[:-3:-1])
    if len(steps) > 1 or sum(steps) < 0 or not (x.lies_by_rows or turned.lies_by_rows):
        return None
    sizes = math.prod(x.sizes[:-2]), *x.sizes[-2:]
    return Strided(x.dtype, x.address, sizes, (sum(steps), *x.strides[-2:]))


class Product:
    def __init__(self, dtype: DType) -> None:
        self._copies = [Copy(dtype) for _ in range(3)]

    def __call__(self, space: Workspace, arrays: Sequence[Strided], _: Numbers) -> bool:
        first, second, *addend, out = arrays
        a, b, target = (
            _as_stack(x) or _as_stack(copy.dense(space, x))
            for x, copy in zip((first, second, out), self._copies, strict=True)
        )
        assert a and b and target
        if addend:
            self._copies[2](space, [*addend, out])
        space.device.multiply(a, b, target, adds=bool(addend))
        return True
