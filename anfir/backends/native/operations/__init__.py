"""The lowerings of the primitives. Importing a module enters its own in the table."""

from anfir.backends.native.operations import (
    buffers,
    complex_numbers,
    draws,
    factors,
    hashing,
    indexed,
    masks,
    memory_order,
    numpy_calls,
    python_calls,
    retries,
    rows,
    signals,
    sparse,
    text,
    tiny,
    views,
)
from anfir.backends.native.operations.table import emitter, native

__all__ = [
    "buffers",
    "complex_numbers",
    "draws",
    "emitter",
    "factors",
    "hashing",
    "indexed",
    "masks",
    "memory_order",
    "native",
    "numpy_calls",
    "python_calls",
    "retries",
    "rows",
    "signals",
    "sparse",
    "text",
    "tiny",
    "views",
]
