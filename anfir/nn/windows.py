"""Convolutions and pools: what slides a window over an image."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anfir.library.abstract.registry import definition
from anfir.nn.dispatch import layer

Pair = tuple[int, int]


@definition()
def pair(size: Any) -> Any:
    """One number for each spatial axis."""
    if isinstance(size, (tuple, list)):
        if len(size) != 1 and len(size) != 2:
            raise ValueError("give one size, or one for each spatial axis")
        return size[0], size[-1]
    return size, size


@definition()
def _batched(input: Any) -> Any:
    if np.ndim(input) not in (3, 4):
        raise ValueError(
            "the input must have channels, each spatial axis, and at most a batch axis"
        )
    if input.shape[-2] == 0 or input.shape[-1] == 0:
        raise ValueError("a spatial axis of the input is empty")
    return input if input.ndim == 4 else input[None]


@definition()
def _places(size: int, kernel: int, step: int, pad: int, gap: int, ceil_mode: bool) -> int:
    """How many windows fit along one axis. With `ceil_mode` the last may hang over the end."""
    if min(kernel, step, gap) < 1 or pad < 0:
        raise ValueError("kernel, stride and dilation must be positive, and padding not negative")
    count = (size + 2 * pad - gap * (kernel - 1) - 1 + (step - 1 if ceil_mode else 0)) // step + 1
    if ceil_mode and (count - 1) * step >= size + pad:
        count -= 1
    if count < 1:
        raise ValueError("the kernel is larger than the padded input")
    return count


@definition()
def _padded(image: Any, before: Pair, after: Pair, fill: Any) -> Any:
    height, width = before[0] + image.shape[-2], before[1] + image.shape[-1]
    result = np.full((*image.shape[:-2], height + after[0], width + after[1]), fill, image.dtype)
    result[..., before[0] : height, before[1] : width] = image
    return result


@definition()
def _tap(padded: Any, row: int, column: int, places: Pair, step: Pair) -> Any:
    """The cell at one offset in every window."""
    bottom, right = row + (places[0] - 1) * step[0], column + (places[1] - 1) * step[1]
    return padded[..., row : bottom + 1 : step[0], column : right + 1 : step[1]]


@definition()
def _margins(padding: Any, kernel: Pair, step: Pair, gap: Pair) -> tuple[Pair, Pair]:
    if not isinstance(padding, str):
        return pair(padding), pair(padding)
    if padding == "valid":
        return (0, 0), (0, 0)
    if padding != "same" or step != (1, 1):
        raise ValueError('padding must be a size, "valid", or at stride 1, "same"')
    rows, columns = gap[0] * (kernel[0] - 1), gap[1] * (kernel[1] - 1)
    return (rows // 2, columns // 2), (rows - rows // 2, columns - columns // 2)


@layer
def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Input `(N, C, H, W)`, weight `(F, C / groups, KH, KW)`. The kernel is not flipped."""
    images, step, gap = _batched(input), pair(stride), pair(dilation)
    if np.ndim(weight) != 4:
        raise ValueError("the weight must have filters, channels and each spatial axis")
    count, channels, _, _ = images.shape
    filters, depth, height, width = weight.shape
    if groups < 1 or channels != depth * groups or filters % groups:
        raise ValueError("the channels of the input and the weight do not fit the groups")
    if bias is not None and np.shape(bias) != (filters,):
        raise ValueError("the bias must have one element for each filter")
    before, after = _margins(padding, (height, width), step, gap)
    if min(before) < 0:
        raise ValueError("padding cannot be negative")
    bottom, right = before[0] + images.shape[2], before[1] + images.shape[3]
    # With the channels last, a product reads each window where it lies.
    padded = np.zeros((count, bottom + after[0], right + after[1], channels), input.dtype)
    padded[:, before[0] : bottom, before[1] : right] = images.transpose(0, 2, 3, 1)
    rows = _places(padded.shape[1], height, step[0], 0, gap[0], False)
    columns = _places(padded.shape[2], width, step[1], 0, gap[1], False)
    spans = gap[0] * (height - 1) + 1, gap[1] * (width - 1) + 1
    windows = sliding_window_view(padded, spans, (1, 2))
    taps = windows[:, :: step[0], :: step[1], :, :: gap[0], :: gap[1]].transpose(0, 1, 2, 4, 5, 3)
    kernels, each = np.asarray(weight, input.dtype), filters // groups
    result = np.empty((count, filters, rows, columns), input.dtype)
    for k in range(groups):
        own = taps[..., k * depth :][..., :depth], kernels[k * each :][:each]
        products = np.tensordot(own[0], own[1], ((3, 4, 5), (2, 3, 1)))
        result[:, k * each : (k + 1) * each] = products.transpose(0, 3, 1, 2)
    if bias is not None:
        result += bias.reshape(filters, 1, 1)
    return result if input.ndim == 4 else result[0]


@definition()
def _in_a_row(size: Any, across: int) -> Any:
    if isinstance(size, (tuple, list)) and len(size) != 1:
        raise ValueError("give one size for the one spatial axis")
    return size if isinstance(size, str) else (across, pair(size)[1])


@layer
def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Input `(N, C, L)`, weight `(F, C / groups, K)`. The kernel is not flipped."""
    if np.ndim(input) not in (2, 3) or np.ndim(weight) != 3:
        raise ValueError("the input must be (N, C, L) or (C, L), and the weight (F, C / groups, K)")
    step, pad, gap = _in_a_row(stride, 1), _in_a_row(padding, 0), _in_a_row(dilation, 1)
    return conv2d(input[..., None, :], weight[:, :, None], bias, step, pad, gap, groups)[..., 0, :]


@definition()
def _pooling(
    input: Any, kernel_size: Any, stride: Any, padding: Any, gap: Pair, ceil_mode: bool
) -> tuple[Pair, Pair, Pair, Pair, Pair]:
    """The kernel, the stride, the padding before and after, and the size of the result."""
    _, _, height, width = _batched(input).shape
    kernel, pad = pair(kernel_size), pair(padding)
    step = kernel if stride is None else pair(stride)
    if 2 * pad[0] > kernel[0] or 2 * pad[1] > kernel[1]:
        raise ValueError("padding must be at most half the kernel")
    rows = _places(height, kernel[0], step[0], pad[0], gap[0], ceil_mode)
    columns = _places(width, kernel[1], step[1], pad[1], gap[1], ceil_mode)
    after = (pad[0] + step[0], pad[1] + step[1]) if ceil_mode else pad
    return kernel, step, pad, after, (rows, columns)


@layer
def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The first maximum of each window. An index is `row * W + column` in the unpadded plane."""
    gap, (height, width) = pair(dilation), _batched(input).shape[-2:]
    kernel, step, pad, after, places = _pooling(input, kernel_size, stride, padding, gap, ceil_mode)
    padded = _padded(input, pad, after, 0)
    positions = _padded(np.arange(height * width).reshape(height, width), pad, after, -1)
    # With dilation a window may hold padding alone. It keeps this value, and the index -1.
    lowest = -np.inf if input.dtype.kind == "f" else 0
    best = np.full((*input.shape[:-2], *places), lowest, input.dtype)
    found = np.full(best.shape, -1)
    for i in range(kernel[0]):
        for j in range(kernel[1]):
            cell = _tap(padded, i * gap[0], j * gap[1], places, step)
            position = _tap(positions, i * gap[0], j * gap[1], places, step)
            wins = (position >= 0) & ((found < 0) | (cell > best) | (cell != cell))
            best, found = np.where(wins, cell, best), np.where(wins, position, found)
    return (best, found) if return_indices else best


@definition()
def _window_sums(padded: Any, kernel: Pair, places: Pair, step: Pair) -> Any:
    total = np.zeros((*padded.shape[:-2], *places), padded.dtype)
    for i in range(kernel[0]):
        for j in range(kernel[1]):
            total += _tap(padded, i, j, places, step)
    return total


@layer
def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    """The mean of each window. Padding counts as zeros, unless `count_include_pad` is false."""
    kernel, step, pad, after, places = _pooling(
        input, kernel_size, stride, padding, (1, 1), ceil_mode
    )
    total = _window_sums(_padded(input, pad, after, 0), kernel, places, step)
    if divisor_override is not None:
        if divisor_override == 0:
            raise ValueError("divisor_override cannot be 0")
        return total / int(divisor_override)
    counted = _padded(np.ones(input.shape[-2:], input.dtype), pad, pad, int(count_include_pad))
    return total / _window_sums(_padded(counted, (0, 0), step, 0), kernel, places, step)
