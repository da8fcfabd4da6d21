"""The native forms of the primitives that handle views, buffers and lists."""

from anfir.backends.native.operations import buffers, rows, views
from anfir.backends.native.operations.table import OPERATIONS, native

__all__ = ["OPERATIONS", "buffers", "native", "rows", "views"]
