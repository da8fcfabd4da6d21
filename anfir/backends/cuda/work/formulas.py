"""What a sweep computes at each index."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from anfir import ops
from anfir.backends.cuda.devices.base import Grid
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import Form
from anfir.ir.types import DType


class Point(NamedTuple):
    grid: Grid
    values: Sequence[Val]  # the element of each array that is read
    cursors: Sequence[Val]
    numbers: Sequence[Val]  # words that are the same at every index

    def load(self, address: Val, form: Form) -> Val:
        return self.grid.pointer(address).load(form)

    def store(self, address: Val, value: Val) -> None:
        self.grid.pointer(address).store(value)


class Fold(NamedTuple):
    prim: ops.Reduction
    dtype: DType

    @property
    def wide(self) -> DType:
        """Long sums of float32 are kept in float64."""
        is_sum = self.dtype.kind == "f" and self.prim.combine is ops.add
        return np.dtype(np.float64) if is_sum else self.dtype


@attrs.frozen(eq=False)
class Formula:
    """A sweep has a *stream*, which is a start and a stride for each loop, for each of these.

    Its streams come in the order of the fields. A cursor is a stream that is not loaded: the
    formula gets its position as an int, to use as an index or an address.
    """

    compute: Callable[[Point], Sequence[Val]]  # a value for each write, then one for each fold
    reads: Sequence[DType] = ()
    cursors: int = 0
    writes: Sequence[DType] = ()
    folds: Sequence[Fold] = ()
    numbers: int = 0
    cost: int = 1  # in additions
    has_effects: bool = False  # it writes memory by itself, so it must run once for each index


def from_word(word: Val, form: Form) -> Val:
    """A number from the low bytes of a word."""
    bits = word.to(Form("u", form.in_memory.bits))
    return bits.cast("bitcast", form) if form.kind == "f" else bits.to(form)


def copying(dtype: DType) -> Formula:
    return Formula(lambda at: at.values, [dtype], writes=[dtype])
