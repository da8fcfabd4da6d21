"""The C entries of `scipy.special`. For single numbers they cost far less than its ufuncs."""

import functools
import importlib

from anfir.backends.native.runtime.ndarrays import capsule_pointer

_PREFIX = "special_"  # of the primitives that stand for SciPy's functions
_MOST_VARIANTS = 8  # that Cython makes of one function, for other types of arguments


@functools.cache
def address(primitive: str) -> int | None:
    """Of the function that takes doubles and then an unused int, if SciPy has one."""
    if not primitive.startswith(_PREFIX):
        return None
    name = primitive.removeprefix(_PREFIX)
    count = getattr(getattr(importlib.import_module("scipy.special"), name, None), "nin", 0)
    signature = f"double ({'double, ' * count}int __pyx_skip_dispatch)"
    entries = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    for key in (name, *(f"__pyx_fuse_{k}{name}" for k in range(_MOST_VARIANTS))):
        if key in entries and f'"{signature}"' in repr(entries[key]):
            return capsule_pointer(entries[key], signature.encode())
    return None
