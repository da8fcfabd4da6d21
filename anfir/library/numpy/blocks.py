"""`np.block`: the innermost lists are joined along the last axis, and so on outwards."""

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import rule, without_inner_unions
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Array, Record, Value, is_numeric


def _depth(value: Value) -> int:
    return 1 + max(map(_depth, value.items), default=0) if isinstance(value, Record) else 0


def _outline(value: Value, depth: int) -> object:
    """The same nesting, for NumPy to judge. Its blocks are empty, so that any number fit a row."""
    if is_numeric(value):
        return np.empty((0,) * depth)
    if isinstance(value, Record) and value.form in (list, tuple):
        return value.form(_outline(item, depth) for item in value.items)
    raise Unsupported("`np.block` takes nested lists of a fixed length")


def _rank(value: Value) -> int:
    if isinstance(value, Record):
        return max(map(_rank, value.items))
    return value.ndim if isinstance(value, Array) else 0


def _joined(value: Value, depth: int, ndim: int) -> Value:
    if isinstance(value, Record):
        parts = tuple(_joined(item, depth - 1, ndim) for item in value.items)
        return call(np.concatenate, parts, -depth)
    return call(np.expand_dims, value, tuple(range(ndim - _rank(value))))


@rule(np.block, samples=["f([[square, matrix], [matrix.T, np.eye(4)]])", "f([vector, number])"])
def _block(arrays: Value) -> Value:
    def build(nested: Value) -> Value:
        depth = _depth(nested)
        ask(np.block, _outline(nested, depth))
        return (
            _joined(nested, depth, max(depth, _rank(nested))) if depth else call(np.array, nested)
        )

    return without_inner_unions(arrays, build)
