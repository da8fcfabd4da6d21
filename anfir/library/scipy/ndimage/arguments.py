"""The arguments that many functions of `ndimage` have."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import one_axis, refuse

MODULE = "scipy.ndimage"


@definition()
def for_axis(option: Any, k: int) -> Any:
    """An option is the same for all axes, or a sequence."""
    is_array = isinstance(option, np.ndarray) and option.ndim > 0
    return option[k] if is_array or isinstance(option, (tuple, list)) else option


@definition()
def chosen_axes(axes: Any, ndim: int) -> Any:
    if axes is None:
        return tuple(range(ndim))
    given = fixed(axes if isinstance(axes, (tuple, list)) else (axes,), "`axes`")
    return tuple([one_axis(axis, ndim) for axis in given])


@definition()
def as_output(result: Any, input: Any, output: Any) -> Any:
    if isinstance(output, np.ndarray):
        refuse("an array as `output` is not supported")
    dtype = np.asarray(input).dtype if output is None else np.dtype(output)
    if np.iscomplexobj(result) and dtype.kind != "c":
        return result.astype(np.result_type(dtype, np.complex64))
    return result.astype(dtype)
