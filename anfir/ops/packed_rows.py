"""A long list of rows of numbers, as native code hands it to Python: its bytes, and no objects."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from anfir.ir.types import DType

MIN_PACKED = 32  # rows; for fewer, tuples of NumPy scalars cost less


class PackedRows(Sequence[Any]):
    """It reads as a list of tuples of NumPy scalars."""

    def __init__(self, row_type: DType, stored: bytes) -> None:
        self._rows = np.frombuffer(stored, row_type)
        self.columns = [self._rows[name] for name in row_type.names or ()]

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return zip(*self.columns, strict=True)

    def __getitem__(self, position: Any) -> Any:
        return tuple(column[position] for column in self.columns)


def column_of(rows: Sequence[Sequence[Any]], field: int) -> list[Any]:
    """One field of all rows, as Python numbers."""
    if isinstance(rows, PackedRows):
        return rows.columns[field].tolist()  # type: ignore[no-any-return]
    return [row[field].item() for row in rows]
