"""Resampling an image to another size."""

import math
from typing import Any

import numpy as np

from anfir.library.registry import definition
from anfir.nn.dispatch import layer
from anfir.nn.windows import pair


@definition()
def _nearest(old: int, new: int, ratio: float) -> Any:
    return np.minimum((np.arange(new) * ratio).astype(np.int64), old - 1)


@definition()
def _between(old: int, new: int, ratio: float, align_corners: Any) -> tuple[Any, Any, Any]:
    """The two neighbours of each sample, and the share of the second."""
    if align_corners:
        place = np.arange(new) * ((old - 1) / max(new - 1, 1))
    else:
        place = np.maximum((np.arange(new) + 0.5) * ratio - 0.5, 0)
    first = np.minimum(place.astype(np.int64), old - 1)
    return first, np.minimum(first + 1, old - 1), place - first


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
    _, _, height, width = input.shape
    if size is None:
        down, across = pair(scale_factor)
        rows, columns = math.floor(height * down), math.floor(width * across)
    else:
        rows, columns = pair(size)
    if min(rows, columns, height, width) < 1:
        raise ValueError("an image cannot be resized from or to nothing")
    ratios = (1 / down, 1 / across) if size is None else (height / rows, width / columns)
    if mode == "nearest" and align_corners is None:
        tall = input[:, :, _nearest(height, rows, ratios[0])]
        return tall[..., _nearest(width, columns, ratios[1])].copy()
    if mode != "bilinear":
        raise ValueError('mode must be "bilinear", or without align_corners, "nearest"')
    top, bottom, share = _between(height, rows, ratios[0], align_corners)
    share = share.astype(input.dtype)[:, None]
    tall = input[:, :, top] * (1 - share) + input[:, :, bottom] * share
    left, right, share = _between(width, columns, ratios[1], align_corners)
    share = share.astype(input.dtype)
    return (tall[..., left] * (1 - share) + tall[..., right] * share).copy()
