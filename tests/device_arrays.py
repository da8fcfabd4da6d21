"""The device that the tests use, and a minimal library of arrays on it."""

import functools
import types
import weakref

import numpy as np

import anfir
from anfir.backends.cuda import devices, dlpack
from anfir.backends.cuda.strided import Strided
from anfir.calling.devices import CUDA


@functools.cache
def has_gpu():
    try:
        devices._gpu(0)
    except anfir.CompileError:
        return False
    return True


class DeviceArray:
    def __init__(self, view, owner, writeable=True):
        self.view, self._shell = view, view.as_ndarray(owner, writeable)

    @classmethod
    def of(cls, array, writeable=True):
        """With the same strides."""
        device, host, owner = devices.device_numbered(0), Strided.of(array), _Owner()
        with device.in_use():
            start = device.allocate(len(host.span))
            device.upload(start, host.span.start, len(host.span))
        weakref.finalize(owner, device.returned.append, start)
        return cls(host.at(host.address - host.span.start + start), owner, writeable)

    def __getitem__(self, key):
        return DeviceArray(Strided.of(self._shell[key]), self._shell)

    def get(self):
        device, span = devices.device_numbered(0), self.view.span
        memory = np.empty(len(span), np.uint8)
        with device.in_use():
            device.download(memory.ctypes.data, span.start, len(span))
        return self.view.at(self.view.address - span.start + memory.ctypes.data).as_ndarray(memory)

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, max_version=None, stream=None):
        export = lambda version: self._shell.__dlpack__(max_version=version)
        return dlpack._Relabelled(export, (CUDA, 0)).__dlpack__(max_version=max_version)

    def __array_namespace__(self):
        def from_dlpack(other):
            imported = dlpack.Imported(other)
            return DeviceArray(imported.array, imported)

        return types.SimpleNamespace(from_dlpack=from_dlpack)


class _Owner:
    pass
