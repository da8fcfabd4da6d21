"""What the models need beyond plain NumPy. See Note [Emulated objects]."""

from typing import Any

import attrs

from anfir.library.abstract.registry import rule
from anfir.library.abstract.values import (
    FALSE,
    Array,
    Known,
    Value,
    is_record,
)
from anfir.passes.specialize.fallback.live import Emulated


def is_emulated(value: Any) -> bool:
    """`isinstance` cannot tell, since it answers for the real class."""
    return isinstance(value, Emulated)


@rule(is_emulated)
def _is_emulated(value: Value) -> Value:
    return Known(is_record(value, Emulated))


def read_only(array: Any, is_refused: bool = False) -> Any:
    """A view. A write to it raises NumPy's error, or with `is_refused` a `CompileError`."""
    return array


@rule(read_only)
def _read_only(array: Array, is_refused: Value = FALSE) -> Value:
    return attrs.evolve(array, writeable=False if is_refused == FALSE else None, is_view=True)
