"""Resampling an image to another size."""

import math
from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.nn.dispatch import layer
from anfir.nn.windows import pair


@definition()
def _nearest(old: int, new: int, factor: Any) -> Any:
    if factor is None:  # in ints, as `i * (old / new)` can round to just under a whole number
        return np.arange(new) * old // new
    return np.minimum((np.arange(new) * (1 / factor)).astype(np.int64), old - 1)


@definition()
def _places(old: int, new: int, factor: Any, align_corners: Any) -> Any:
    if align_corners:
        return np.arange(new) * ((old - 1) / max(new - 1, 1))
    return np.maximum(
        (np.arange(new) + 0.5) * (old / new if factor is None else 1 / factor) - 0.5, 0
    )


@definition()
def _resized(slabs: Any, new: int, factor: Any, mode: str, align_corners: Any) -> Any:
    """Along the first axis, where each sample is one run of memory and not a single element."""
    old = len(slabs)
    source = slabs.copy().reshape(old, slabs.size // old)
    if mode == "nearest":
        return source[_nearest(old, new, factor)].reshape(new, *slabs.shape[1:])
    places = _places(old, new, factor, align_corners)
    first = np.minimum(places.astype(np.int64), old - 1)
    share = (places - first).astype(slabs.dtype)[:, None]
    mixed = source[first] * (1 - share) + source[np.minimum(first + 1, old - 1)] * share
    return mixed.reshape(new, *slabs.shape[1:])


@layer
def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Any:
    """Resize `(N, C, H, W)` to `size` or by `scale_factor`, with "nearest" or "bilinear"."""
    if (size is None) == (scale_factor is None):
        raise ValueError("give exactly one of size and scale_factor")
    if mode != "bilinear" and (mode != "nearest" or align_corners is not None):
        raise ValueError('mode must be "bilinear", or without align_corners, "nearest"')
    if np.ndim(input) != 4:
        raise ValueError("the input must be (N, C, H, W)")
    if mode == "bilinear" and input.dtype.kind != "f":
        raise TypeError("bilinear resizing needs floats")
    _, _, height, width = input.shape
    down, across = pair(scale_factor)
    if size is None:
        rows, columns = math.floor(height * down), math.floor(width * across)
    else:
        rows, columns = pair(size)
    if min(rows, columns, height, width) < 1:
        raise ValueError("an image cannot be resized from or to nothing")
    wide = _resized(input.transpose(3, 0, 1, 2), columns, across, mode, align_corners)
    tall = _resized(wide.transpose(3, 1, 2, 0), rows, down, mode, align_corners)
    return tall.transpose(1, 2, 0, 3).copy()
