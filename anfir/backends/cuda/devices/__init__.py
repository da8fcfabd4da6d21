"""What runs kernels: a GPU through NVIDIA's driver, or an emulator of one."""

import functools
import importlib
import os

from anfir.backends.cuda.devices.base import Device
from anfir.backends.cuda.devices.emulator import Emulator
from anfir.errors import CompileError

_emulator = functools.cache(Emulator)


def device_numbered(number: int) -> Device:
    return _emulator(number) if os.environ.get("ANFIR_CUDA_EMULATE") == "1" else _gpu(number)


@functools.cache
def _gpu(number: int) -> Device:
    try:
        driver = importlib.import_module("anfir.backends.cuda.devices.driver")
    except ImportError as error:
        raise CompileError(
            f'backend="cuda" needs NVIDIA\'s packages: {error}\nhint: pip install "anfir[cuda]"'
        ) from None
    return driver.Gpu(number)  # type: ignore[no-any-return]
