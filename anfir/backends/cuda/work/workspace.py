"""The device on which one operation runs, and the memory that it needs meanwhile."""

import math

from anfir.backends.cuda.devices.base import Device
from anfir.backends.cuda.strided import Numbers, Strided, dense_strides
from anfir.ir.types import DType


class Workspace:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._addresses: list[int] = []

    def allocate(self, length: int) -> int:
        self._addresses.append(address := self.device.allocate(length))
        return address

    def empty(self, dtype: DType, sizes: Numbers) -> Strided:
        address = self.allocate(math.prod(sizes) * dtype.itemsize)
        return Strided(dtype, address, sizes, dense_strides(sizes, dtype.itemsize))

    def clear(self) -> None:
        while self._addresses:
            self.device.free(self._addresses.pop())
