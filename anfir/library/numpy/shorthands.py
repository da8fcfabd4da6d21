"""NumPy's objects that are subscripted to build something: `r_`, `c_`, `s_`, `mgrid`, `ogrid`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, without_inner_unions
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import (
    NONE,
    Known,
    Record,
    Value,
    is_complex_value,
    is_record,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.indexing import entries_of
from anfir.library.numpy.grids import on_axis


def _bounds(span: Value) -> tuple[Value, Value, Value]:
    """Start, stop and step. An imaginary step is a number of points."""
    if not (isinstance(span, Record) and span.form is slice) or span.items[1] == NONE:
        raise Unsupported("a range of a grid must be a slice with a stop")
    start, stop, step = span.items
    bounds = Known(0) if start == NONE else start, stop, Known(1) if step == NONE else step
    kinds = [python_type(x) for x in bounds[: 2 if is_complex_value(step) else 3]]
    if not all(issubclass(kind, int | float | np.int64) for kind in kinds):
        raise Unsupported("a range of a grid is supported for 64-bit ints and floats")
    return bounds


def _points(step: Value) -> Value | None:
    return call(int, call(abs, step)) if is_complex_value(step) else None


def _line(span: Value) -> Value:
    start, stop, step = _bounds(span)
    if (count := _points(step)) is not None:
        return call(np.linspace, start, stop, count)
    return call(np.arange, start, stop, step)


def _string_together(as_columns: bool, key: Value) -> Value:
    def join(key: Value) -> Value:
        entries = entries_of(key)
        if any(python_type(entry) is str for entry in entries):
            raise Unsupported("a directive in `np.r_` or `np.c_` is not supported")
        parts = [_line(x) if is_record(x, slice) else arrays.numeric(x) for x in entries]
        dtype = ask(np.result_type, *map(example, parts))
        blocks = tuple(call(np.atleast_1d, call(np.asarray, part, dtype)) for part in parts)
        if not as_columns:
            return call(np.concatenate, blocks)
        columns = (call(_as_column, x) if example(x).ndim == 1 else x for x in blocks)
        return call(np.concatenate, tuple(columns), -1)

    return without_inner_unions(key, join)


@definition()
def _as_column(line: Any) -> Any:
    return line[:, None]


@definition()
def _by_step(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    count = math.ceil((stop - start) / step)
    refuse_if(count < 0, "a range of a grid that runs backwards is not supported")
    return np.arange(count, dtype=dtype) * step + start


@definition()
def _by_count(start: Any, stop: Any, count: int) -> Any:
    step = (stop - start) / float(count - 1) if count != 1 else 1.0
    return np.arange(count, dtype=float) * step + start


def _make_grid(is_sparse: bool, key: Value) -> Value:
    def make(key: Value) -> Value:
        spans = list(map(_bounds, entries_of(key)))
        is_whole = all(issubclass(python_type(x), int | np.int64) for span in spans for x in span)
        dtype = int if is_whole else float

        def line(start: Value, stop: Value, step: Value) -> Value:
            if (count := _points(step)) is not None:
                return call(_by_count, start, stop, count)
            if is_record(key, slice):
                return call(np.arange, start, stop, step)
            return call(_by_step, start, stop, step, dtype)

        if is_record(key, slice):
            return line(*spans[0])
        grids = [on_axis(line(*span), k, len(spans)) for k, span in enumerate(spans)]
        if is_sparse:
            return tuple_of(grids)
        full = arrays.broadcast(list(map(arrays.contents, grids)))
        return call(np.stack, tuple(map(arrays.allocate, full)))

    return without_inner_unions(key, make)


_BUILDERS: dict[type, Callable[[Value], Value]] = {
    type(np.r_): functools.partial(_string_together, False),
    type(np.c_): functools.partial(_string_together, True),
    type(np.mgrid): functools.partial(_make_grid, False),
    type(np.ogrid): functools.partial(_make_grid, True),
}


def subscripted(whole: Value, key: Value) -> Value | None:
    """None if `whole` is no shorthand. Only `s_` shares its class, so it must be a constant."""
    if whole == Known(np.s_):
        return key
    build = _BUILDERS.get(python_type(whole))
    return build(key) if build else None
