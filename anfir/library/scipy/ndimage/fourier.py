"""The filters that multiply a spectrum."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import one_axis
from anfir.library.scipy.filtering import on_axis
from anfir.library.scipy.ndimage.arguments import MODULE, for_axis
from anfir.library.scipy.twins import twin_of

_twin = twin_of(MODULE)


@definition()
def _phases(x: Any, lengths: Any, n: int, axis: int) -> Any:
    """For each axis, the angular frequencies times a length. With `n`, `axis` has only half."""
    found: Any = ()
    for k in tuple(range(x.ndim)):
        is_half = k == one_axis(axis, x.ndim) and n >= 0
        cycles = np.arange(x.shape[k]) / n if is_half else np.fft.fftfreq(x.shape[k])
        found = (*found, on_axis(2 * np.pi * for_axis(lengths, k) * cycles, k, x.ndim))
    return found


@_twin
def fourier_gaussian(input: Any, sigma: Any, n: int = -1, axis: int = -1) -> Any:
    x = np.asarray(input)
    found = x * np.exp(-0.5 * sum([each * each for each in _phases(x, sigma, n, axis)]))
    return found.astype(x.dtype) if x.dtype.kind in "fc" else found


@_twin
def fourier_shift(input: Any, shift: Any, n: int = -1, axis: int = -1) -> Any:
    x = np.asarray(input)
    found = x * np.exp(-1j * sum(_phases(x, shift, n, axis)))
    return found.astype(x.dtype) if x.dtype.kind == "c" else found
