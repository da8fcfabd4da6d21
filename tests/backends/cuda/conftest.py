import collections
import gc

import pytest
from device_arrays import has_gpu

from anfir.backends.cuda import devices
from anfir.backends.cuda.work.sweeps import Sweep


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """A GPU if there is one, or else the emulator. Even the smallest arrays go to it."""
    monkeypatch.setenv("ANFIR_CUDA_MIN_ELEMENTS", "1")
    monkeypatch.setenv("ANFIR_CUDA_EMULATE", "0" if has_gpu() else "1")
    return devices.device_numbered(0)


@pytest.fixture
def traffic(device, monkeypatch):
    """Counts the sweeps, the allocations that are live, and the bytes that go up and down."""
    counts = collections.Counter()

    def count(owner, name, key, amount):
        original = getattr(owner, name)

        def counted(*args):
            result = original(*args)
            counts[key] += amount(args)
            return result

        monkeypatch.setattr(owner, name, counted)

    gc.collect()
    with device.in_use():  # frees what earlier tests have dropped
        count(Sweep, "run", "sweeps", lambda _: 1)
        count(device, "allocate", "live", lambda _: 1)
        count(device, "free", "live", lambda _: -1)
        count(device, "upload", "up", lambda args: args[2])
        count(device, "download", "down", lambda args: args[2])
        count(device, "download", "waits", lambda _: 1)
    return counts
