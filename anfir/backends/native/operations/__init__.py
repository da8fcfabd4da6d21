"""The native forms of the primitives that handle views, buffers, lists and retries."""

from anfir.backends.native.operations import buffers, retries, rows, views
from anfir.backends.native.operations.table import OPERATIONS, native

__all__ = ["OPERATIONS", "buffers", "native", "retries", "rows", "views"]
