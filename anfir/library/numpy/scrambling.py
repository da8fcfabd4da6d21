"""`overwrite_input` of medians and quantiles, which leaves the input partly sorted.

The order depends on NumPy's release and on the processor, so NumPy is asked for it. The elements
are then moved by compiled code, which keeps their derivatives.
"""

import math
import operator
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anfir import ops
from anfir.errors import CompileError, Unsupported
from anfir.library.abstract.staging import call, refuse_unless
from anfir.library.abstract.values import Array, Value
from anfir.library.emit.python_calls import python_call

_HINT = "leave `overwrite_input` out"


def _sources(function: Any, /, a: Any, axis: Any = None, **options: Any) -> Any:
    """For each element of `a` after the call, its flat position before."""
    before, after = np.array(a, order="C"), np.array(a, order="C")
    with warnings.catch_warnings(action="ignore"):
        function(after, axis=axis, overwrite_input=True, **options)
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    others = [k for k in range(a.ndim) if k not in axes]
    positions = np.arange(a.size).reshape(a.shape)
    lanes = positions.transpose(*others, *axes).reshape(
        -1, math.prod(a.shape[k] for k in axes) or 1
    )
    old, new = (x.reshape(-1).view(f"u{a.itemsize}") for x in (before, after))

    def by_rank(bits: Any) -> Any:
        return np.take_along_axis(lanes, np.argsort(bits[lanes], kind="stable"), -1)

    sources = np.empty(a.size, np.intp)
    sources[by_rank(new)] = by_rank(old)
    if not np.array_equal(old[sources], new):
        raise CompileError(f"overwriting an input that holds NaN is not supported\nhint: {_HINT}")
    return sources.reshape(a.shape)


def scramble(function: Any, arguments: Mapping[str, Value]) -> None:
    """Leave the operand of this call as NumPy does."""
    a = arguments["a"]
    if not isinstance(a, Array) or not a.ndim:
        return
    if not a.writeable or a.dtype.kind == "c":
        raise Unsupported("overwriting a read-only or complex input is not supported", _HINT)
    cause = "overwriting an input that is not C-contiguous is not supported"
    refuse_unless(ops.is_contiguous(a.node), cause, _HINT)
    sources = python_call(_sources, [function], arguments, like=np.zeros((1,) * a.ndim, np.intp))
    moved = call(operator.getitem, call(np.ndarray.flatten, a), sources)
    call(operator.setitem, a, ..., moved)
