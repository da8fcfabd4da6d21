"""The filters that pick an element by its rank. Filtering the ranks shows which one they pick."""

from typing import Any

import numpy as np
from scipy import ndimage

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import integers_from
from anfir.library.scipy.ndimage.arguments import MODULE, as_output
from anfir.library.scipy.twins import twin_of


def _sources(
    name: str, shape: Any, values: Any, before: Any, mode: Any, origin: Any, axes: Any
) -> Any:
    order = np.argsort(values)
    ranks = np.empty(len(values))
    ranks[order] = np.arange(len(values))
    named = {} if axes is None else {"axes": axes}
    found = getattr(ndimage, name)(
        ranks[:-1].reshape(shape), *before, None, mode, ranks[-1], origin, **named
    )
    return order[found.astype(np.intp)]


@definition()
def picked(name: str, input: Any, before: Any, output: Any, cval: Any, *after: Any) -> Any:
    """`before` has the arguments that come before `output`."""
    x = np.asarray(input)
    values = np.append(x, cval)
    sources = integers_from(
        _sources, x.ndim, name, x.shape, *stop_gradient((values, before, *after))
    )
    return as_output(values[sources], x, output)


@twin_of(MODULE, "median_filter", "minimum_filter", "maximum_filter", takes_name=True)
def _by_footprint(
    name: str,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    return picked(name, input, (size, footprint), output, cval, mode, origin, axes)


@twin_of(MODULE, "minimum_filter1d", "maximum_filter1d", takes_name=True)
def _along_axis(
    name: str,
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    return picked(name, input, (size, axis), output, cval, mode, origin, None)


@twin_of(MODULE)
def percentile_filter(
    input: Any,
    percentile: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    return picked(
        "percentile_filter", input, (percentile, size, footprint), output, cval, mode, origin, axes
    )
