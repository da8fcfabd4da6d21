"""Takes other libraries' device arrays, and gives them ours, by DLPack and with no copy.

NumPy reads and writes the protocol, but only for the host's memory. So a capsule is relabelled on
its way, and the ndarray in between, whose address is the device's, is never read.
"""

import ctypes
import mmap
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from anfir.backends.cuda.strided import Strided
from anfir.backends.native.runtime.ndarrays import capsule_pointer
from anfir.calling import devices
from anfir.errors import CompileError

_HOST = 1, 0
_DEFAULT_STREAM = 1  # ours. A library that is told of it makes it wait for its own
_VERSIONED = b"dltensor_versioned"
_TENSOR_IF_VERSIONED, _DEVICE_IN_TENSOR = 32, 8  # offsets in bytes
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


class _Relabelled:
    def __init__(self, export: Callable[[Any], Any], device: tuple[int, int]) -> None:
        self._export, self._device = export, device

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, *, max_version: Any = None, **_: Any) -> Any:
        capsule = self._export(max_version)
        name = _capsule_name(capsule)
        tensor = capsule_pointer(capsule, name) + _TENSOR_IF_VERSIONED * (name == _VERSIONED)
        (ctypes.c_int32 * 2).from_address(tensor + _DEVICE_IN_TENSOR)[:] = list(self._device)
        return capsule


def _library_of(array: object) -> str:
    return type(array).__module__.partition(".")[0]


class Imported:
    """A device array that a call has been given."""

    def __init__(self, original: Any) -> None:
        def export(version: Any) -> Any:
            return original.__dlpack__(stream=_DEFAULT_STREAM, max_version=version)

        self.original, self.device_number = original, int(original.__dlpack_device__()[1])
        self._lease = np.from_dlpack(_Relabelled(export, _HOST))
        self.array = array = Strided.of(self._lease)
        self.is_immutable = _library_of(original) in ("jax", "jaxlib")
        span = array.span
        pages = mmap.mmap(-1, len(span) or 1, mmap.MAP_PRIVATE)  # untouched, unless the host reads
        offset = array.address - span.start
        self.stand_in = np.ndarray(array.sizes, array.dtype, pages, offset, array.strides)
        self.stand_in.flags.writeable = self._lease.flags.writeable and not self.is_immutable

    def can_show(self, view: Strided) -> bool:
        """Whether its library has arrays with these strides."""
        if self.is_immutable:
            return bool(view.as_ndarray().flags.c_contiguous)
        return _library_of(self.original) != "torch" or min(view.strides, default=0) >= 0

    def sibling(self, view: Strided, owner: object) -> Any:
        """An array of the same library, over memory that `owner` keeps."""
        original, export = self.original, view.as_ndarray(owner).__dlpack__
        has_namespace = hasattr(original, "__array_namespace__")
        library = (
            original.__array_namespace__() if has_namespace else sys.modules[_library_of(original)]
        )
        device = devices.CUDA, self.device_number
        return library.from_dlpack(_Relabelled(lambda x: export(max_version=x), device))


class Imports(dict[int, Imported]):
    """Within `with`, the compiler takes device arrays. It holds those of one call, by their id."""

    def _stand_in_for(self, found: Any) -> Any:
        if id(found) not in self:
            if not devices.is_imported(found):  # such as a tensor that is now on the CPU
                return None
            try:
                self[id(found)] = Imported(found)
            except (BufferError, RuntimeError) as error:
                raise CompileError(f"cannot take this {type(found).__name__}: {error}") from None
        return self[id(found)].stand_in

    def __enter__(self) -> Self:
        self._scope = devices.importing(self._stand_in_for)
        self._scope.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._scope.__exit__(None, None, None)
        del self._scope  # it refers to us, and the arrays must not wait for the collector
