"""The lowerings of the primitives. Importing a module enters its own in the table."""

from anfir.backends.native.operations import (
    buffers,
    numpy_calls,
    retries,
    rows,
    tiny,
    views,
)
from anfir.backends.native.operations.table import emitter, native

__all__ = ["buffers", "emitter", "native", "numpy_calls", "retries", "rows", "tiny", "views"]
