"""`out=` of the functions that are no elementwise ufuncs: the result is made, then stored.

NumPy may compute in the dtype of `out`, or write to it while it still reads an operand. Wherever
that could give other numbers, the call is refused.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.registry import definition, without_unions
from anfir.library.abstract.staging import Raises, call, refuse_unless, require
from anfir.library.abstract.values import NONE, Array, Growing, Known, Record, Value, is_record
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import intrinsic


def _named(names: str, module: Any = np) -> set[Any]:
    return {getattr(module, name) for name in names.split()}


# These compute in the dtype of an `out` that is wider than their operand.
_ACCUMULATING = _named("sum prod cumsum cumprod mean nansum nanprod nancumsum nancumprod trace")
_EXTREMES = _named("max min amax amin any all")
_JOINING = _named("concatenate stack")
_DOTS = {np.dot}
# These cast their result to any dtype of the same kind, as a ufunc does.
_CASTING = _named("matmul vecdot outer ldexp gcd lcm nextafter spacing bitwise_count")
_REDUCING = _ACCUMULATING | _EXTREMES | _named("var std")
_EXACT_IN_SHAPE = _REDUCING | _JOINING | _DOTS | _named("take argmax argmin")
_SAFE_FROM_OVERLAP = _REDUCING | _DOTS | _CASTING | {np.take}
FUNCTIONS = (
    _EXACT_IN_SHAPE
    | _CASTING
    | _named("einsum round around fix isposinf isneginf choose compress ptp nanargmax nanargmin")
    | _named("nanmax nanmin nanmean nanvar nanstd median nanmedian")
    | _named("quantile percentile nanquantile nanpercentile")
    | _named("fft ifft rfft irfft", np.fft)
)


def call_into(
    out: Value,
    function: Any,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    leading: Mapping[str, Value],
) -> Value:
    """`leading` has `args` by name."""
    is_ufunc = isinstance(function, np.ufunc)
    if is_ufunc and isinstance(out, Record) and is_record(out, tuple) and len(out.items) == 1:
        (out,) = out.items
    if not isinstance(out, Array):
        raise Unsupported("`out` must be one array")
    if not out.writeable:
        raise Unsupported("`out` must be writeable")
    if not out.ndim and function not in _REDUCING:  # some give a scalar in place of `out`
        raise Unsupported(f"the `out` of `{function.__name__}` must have an axis")
    given = {**leading, **kwargs}
    if function in _DOTS and not all(arrays.as_array(given[name]).ndim for name in "ab"):
        raise Unsupported("`out` is not supported in the `dot` of a number", "use `np.multiply`")
    if function in (np.round, np.around) and out.dtype.kind not in "fc":  # it may divide in `out`
        raise Unsupported("rounding into an `out` of ints is not supported", "assign the result")
    if function not in _SAFE_FROM_OVERLAP:
        for operand in (*args, *kwargs.values()):
            _require_apart(operand, out)
    if _takes_dtype_of(out, function, given):
        position = [*leading, "dtype"].index("dtype")
        if position < len(args):
            args = [*args[:position], Known(out.dtype), *args[position + 1 :]]
        else:
            kwargs = {**kwargs, "dtype": Known(out.dtype)}
    result = call(function, *args, **kwargs)
    return without_unions([result], lambda one: _stored(function, arrays.as_array(*one), out))


def _takes_dtype_of(out: Array, function: Any, given: Mapping[str, Value]) -> bool:
    has_dtype = given.get("dtype", NONE) != NONE
    if function in _JOINING:
        if has_dtype:
            raise Raises(TypeError("concatenate() only takes `out` or `dtype`, not both"))
        return True
    if function not in _ACCUMULATING or has_dtype:
        return False
    own = arrays.as_array(given["a"]).dtype
    if function is np.mean and own.kind not in "fc":  # it sums these as float64
        return False
    return own != out.dtype and np.can_cast(own, out.dtype)


@intrinsic
def _require_apart(operand: Value, out: Array) -> Value:
    if isinstance(operand, Array):
        cause = "an `out` that shares memory with an operand is not supported here"
        refuse_unless(ops.invert(ops.overlaps(operand.node, out.node)), cause, "assign the result")
    elif isinstance(operand, Growing):
        call(_require_each_apart, operand, out)
    elif isinstance(operand, Record):
        for item in operand.items:
            call(_require_apart, item, out)
    return NONE


@definition()
def _require_each_apart(operands: list[Any], out: Any) -> None:
    for operand in operands:
        _require_apart(operand, out)


def _stored(function: Any, result: Array, out: Array) -> Value:
    if function in _DOTS:
        message = "output array is not acceptable (must have the right datatype, number of "
        message += "dimensions, and be a C-Array)"
        if (result.dtype, result.ndim) != (out.dtype, out.ndim):
            raise Raises(ValueError(message))
        require(ops.is_contiguous(out.node), ValueError, message)
    rule: Any = "same_kind" if function in _CASTING else "safe" if function in _EXTREMES else "no"
    if not np.can_cast(result.dtype, out.dtype, rule):
        cause = f"an `out` of {out.dtype} for a result of {result.dtype} is not supported"
        raise Unsupported(cause, "assign the result")
    pairs = zip(ops.shape(result.node), ops.shape(out.node), strict=False)
    fits = arrays.all_of(
        [ops.constant(result.ndim == out.ndim), *(arrays.same_size(*x) for x in pairs)]
    )
    if function in _EXACT_IN_SHAPE:
        require(fits, ValueError, "the output array has the wrong shape")
    else:  # the others differ in what they broadcast, and in what they raise
        refuse_unless(fits, "an `out` of another shape than the result is not supported")
    arrays.overwrite(out.node, arrays.contents(result, out.dtype))
    return out
