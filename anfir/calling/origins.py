"""Whose code an object is: the user's own, or that of an installed package."""

import functools
import site
import sys
import sysconfig
from types import FunctionType, ModuleType


@functools.cache
def installed_folders() -> tuple[str, ...]:
    return sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()


def module_name(found: object) -> str:
    """Of the module in which a function or class was written, or an instance's class."""
    if isinstance(found, FunctionType):  # `functools.wraps` copies `__module__`
        return str(found.__globals__.get("__name__"))
    if isinstance(found, ModuleType):
        return found.__name__
    return str(getattr(found, "__module__", None) or type(found).__module__)


def package_of(found: object) -> str:
    return module_name(found).partition(".")[0]


@functools.lru_cache(4096)
def _is_users_module(name: str, place: str) -> bool:
    package = name.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package != "__main__"
    return not (is_standard or package == "anfir" or place.startswith(installed_folders()))


def is_users_own(found: FunctionType | type | ModuleType) -> bool:
    """Whether it was written outside the standard library and the installed packages."""
    name = module_name(found)
    if isinstance(found, type) and found.__flags__ & 1 << 8:  # immutable, so written in C
        return False
    namespace = getattr(found, "__globals__", None) or getattr(
        sys.modules.get(name), "__dict__", {}
    )
    place = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), "")
    return _is_users_module(name, str(place))
