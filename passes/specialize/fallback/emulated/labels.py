"""The part of an emulated Series that runs in Python: its index and its name."""

import sys
from typing import Any

import numpy as np

from anfir.calling.replay.log import current_log
from anfir.calling.replay.profile import (
    Constant,
    NDArray,
    Other,
    Parts,
    Private,
    Scalar,
    is_native_dtype,
)
from anfir.library.abstract.asking import usually_gives

_OBJECT_BYTES = 2048  # roughly what a Series takes beside its numbers


class Labels(Private):
    __slots__ = ("index", "name")

    def __init__(self, index: Any, name: Any) -> None:
        self.index, self.name = index, name

    def on(self, values: Any) -> Any:
        return sys.modules["pandas"].Series(values, index=self.index, name=self.name, copy=True)


def _is_real(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and is_native_dtype(dtype) and dtype.kind != "c"


@usually_gives(Parts(tuple, (NDArray(np.dtype(float), (0,), True, True, True), Other(Labels))))
def unpack(table: Any) -> tuple[Any, Labels] | None:
    """The numbers and labels of a Series or a DataFrame, unless it is more than those."""
    current_log().spend(_OBJECT_BYTES)  # the log keeps it alive
    dtypes, name = ([table.dtype], table.name) if table.ndim == 1 else (list(table.dtypes), None)
    is_plain = table.flags.allows_duplicate_labels and not table.attrs
    if not (is_plain and all(map(_is_real, dtypes)) and (name is None or type(name) in (str, int))):
        return None
    values = np.array(table.to_numpy())
    return (values, Labels(table.index, name)) if _is_real(values.dtype) else None


@usually_gives(Parts(tuple, (Other(Labels), Constant(None), Constant(None))))
def align(left: Labels, right: Labels, may_differ: bool) -> tuple[Labels, Any, Any] | None:
    """The labels of a binary operation's result, and where each operand has them, or else -1."""
    name = left.name if left.name == right.name else None
    if left.index.equals(right.index):
        return Labels(left.index, name), None, None
    if not (may_differ and all(x.index.is_unique and x.index.nlevels == 1 for x in (left, right))):
        return None
    first, second = (x.on(np.arange(len(x.index), dtype=float)) for x in (left, right))
    first, second = first.align(second)
    from_left, from_right = (x.fillna(-1).to_numpy().astype(np.intp) for x in (first, second))
    return Labels(first.index, name), from_left, from_right


@usually_gives(Scalar(bool))
def are_equal(left: Labels, right: Labels) -> bool:
    return bool(left.index.equals(right.index))


@usually_gives(Other(Labels))
def select(labels: Labels, positions: Any) -> Labels:
    return Labels(labels.index[positions], labels.name)


@usually_gives(Scalar(int))
def position_of(labels: Labels, key: Any) -> int:
    """Or -1, unless the key is just one label, as it is not where a string names a month."""
    index = labels.index
    is_simple = index.nlevels == 1 and index.inferred_type in ("integer", "string")
    found = index.get_loc(key) if is_simple and key in index else None
    return int(found) if isinstance(found, int | np.integer) else -1
