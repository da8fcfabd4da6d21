"""The older names of the transforms in `scipy.fft`."""

from typing import Any

from scipy import fft

from anfir.library.abstract.registry import definition
from anfir.library.scipy.twins import twin_of

_MODULE = "scipy.fftpack"


@twin_of(_MODULE, "fft", "ifft", takes_name=True)
def _over_one(name: str, x: Any, n: Any = None, axis: int = -1) -> Any:
    return getattr(fft, name)(x, n, axis)


@twin_of(_MODULE, "fft2", "ifft2", takes_name=True)
def _over_two(name: str, x: Any, shape: Any = None, axes: Any = (-2, -1)) -> Any:
    return getattr(fft, name)(x, shape, axes)


@twin_of(_MODULE, "fftn", "ifftn", takes_name=True)
def _over_many(name: str, x: Any, shape: Any = None, axes: Any = None) -> Any:
    return getattr(fft, name)(x, shape, axes)


@definition()
def _scaling(name: str, norm: Any) -> Any:
    """By default, an inverse is not scaled either."""
    return "forward" if norm is None and name.startswith("i") else norm


@twin_of(_MODULE, "dct", "idct", "dst", "idst", takes_name=True)
def _real_over_one(
    name: str, x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None
) -> Any:
    return getattr(fft, name)(x, type, n, axis, _scaling(name, norm))


@twin_of(_MODULE, "dctn", "idctn", "dstn", "idstn", takes_name=True)
def _real_over_many(
    name: str, x: Any, type: int = 2, shape: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    return getattr(fft, name)(x, type, shape, axes, _scaling(name, norm))
