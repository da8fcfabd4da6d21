"""Native code is refused on a host whose object layouts it does not know."""

import sys

import pytest

import anfir
from anfir.backends.native import host
from anfir.backends.native.runtime.ndarrays import Descriptor, NDArray


@pytest.mark.parametrize(
    ("owner", "name", "value", "need"),
    [
        (sys, "platform", "win32", "Linux or macOS"),
        (sys, "maxsize", 2**31 - 1, "64-bit"),
        (sys, "byteorder", "big", "little-endian"),
        (sys, "abiflags", "t", "free-threaded"),
        (host, "TUPLE_ITEMS", host.TUPLE_ITEMS - 1, "CPython's objects"),
        (host, "_NUMPY_ABI", 0x03000000, "NumPy 2"),
        (NDArray, "HANDLER", 10, "NumPy's objects"),
        (Descriptor, "BYTE_ORDER", 25, "NumPy's objects"),
    ],
)
def test_an_unknown_host_is_refused(owner, name, value, need, monkeypatch):
    host.require_known_host.cache_clear()
    monkeypatch.setattr(owner, name, value)
    gradient = anfir.grad(lambda x: x * x)
    with pytest.raises(anfir.CompileError, match=f"native code needs .*{need}"):
        gradient(3.0)
    assert anfir.compile(gradient, backend="numpy")(3.0) == 6.0
