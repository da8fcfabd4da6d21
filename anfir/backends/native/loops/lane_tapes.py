"""The tape of a loop inside a trip that runs in lanes. A row holds a vector for each number."""

import itertools
import math
from collections.abc import Sequence

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import I64, PTR
from anfir.backends.native.arrays import dense_strides
from anfir.backends.native.function import Function
from anfir.backends.native.loops.lane_views import View, real_dtype, real_shape
from anfir.backends.native.operations import rows
from anfir.backends.native.runtime.memory import HEADER, List
from anfir.ir import CNode
from anfir.ir.types import Numeric, Rows


class Tape:
    """It is made before the loop, so that each vector of trips finds the last one's memory."""

    def __init__(self, f: Function, made: CNode, lanes: int) -> None:
        assert isinstance(made.type, Rows)
        self._f, self._lanes = f, lanes
        self._fields = [x for x in made.type.fields if isinstance(x, Numeric)]
        sizes = (
            math.prod(real_shape(x)) * lanes * real_dtype(x.dtype).itemsize for x in self._fields
        )
        *self._offsets, self._row_bytes = itertools.accumulate(
            (-(-n // 8) * 8 for n in sizes), initial=0
        )
        self._list = rows.on_stack(f, self._row_bytes)

    def cleared(self) -> "Tape":
        self._list.store(0, List.LENGTH)
        return self

    def release(self) -> None:
        rows.release_from_stack(self._list)

    @property
    def length(self) -> Val:
        return self._list.load(I64, List.LENGTH)

    def _in_row(self, row: Val, field: int) -> View:
        code, type_ = self._f.code, self._fields[field]
        sizes, dtype = [*map(code.const, real_shape(type_))], real_dtype(type_.dtype)
        *strides, step = dense_strides(code, dtype, [*sizes, code.const(self._lanes)])[0]
        data = row + self._offsets[field]
        return View(dtype, data, step, None, sizes, strides, self._lanes, is_private=True)

    def column(self, field: int) -> View:
        first = self._in_row(self._list.load(PTR, List.STORAGE) + HEADER, field)
        return first.with_axis(0, 0, [self.length], [self._f.code.const(self._row_bytes)])

    def push(self, node: CNode, values: Sequence[Sequence[Val]]) -> None:
        row = rows.new_row(self._f, node, self._list, self._row_bytes)
        for field, numbers in enumerate(values):
            self._in_row(row, field).write(real_shape(self._fields[field]), numbers, None)
