"""What a transform makes of a Series or a masked array. See Note [Emulated objects]."""

from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.errors import Unsupported
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Held, Value, a_or_an, describe, is_record
from anfir.passes.specialize.fallback.emulated.masked import Masked
from anfir.passes.specialize.fallback.emulated.series import Column, as_array


def differentiable(leaf: Value) -> Value:
    """The numbers to differentiate in a leaf of a function's result. Masked ones count as 0."""
    if isinstance(leaf, Held):
        raise Unsupported(
            f"the derivative of {a_or_an(describe(leaf))} that Python has made is not supported",
            "return an array",
        )
    if is_record(leaf, Masked):
        return call(_unmasked, leaf)
    return call(as_array, leaf) if is_record(leaf, Column) else leaf


@definition()
def _unmasked(array: Masked) -> Any:
    return np.where(array.mask_, False, array.values_)[()]


def without_gradient(leaf: Value) -> Value | None:
    """None if the value is neither of the two."""
    if is_record(leaf, Masked):
        return call(_stopped_masked, leaf)
    return call(_stopped_column, leaf) if is_record(leaf, Column) else None


@definition()
def _stopped_column(column: Column) -> Column:
    return Column(stop_gradient(column.values_), column.labels_)


@definition()
def _stopped_masked(array: Masked) -> Masked:
    return Masked(stop_gradient(array.values_), array.mask_, array.has_mask_, array.fill_)
