"""Loads the parts of anfir that a warm start does without, when they are first needed.

The modules are named by strings, since the layers below them ask for them too.
"""

import contextlib
import functools
import importlib
import pkgutil
import sys
from collections.abc import Iterator
from types import ModuleType

from anfir import collector

_HAVE_RULES = """bisect builtins cmath collections copy dataclasses datetime functools heapq
    importlib itertools math operator time numpy numpy.fft numpy.lib.stride_tricks numpy.linalg"""
_NAMESPACES = [vars(importlib.import_module(name)) for name in _HAVE_RULES.split()]
_ORIGINALS = [{k: x for k, x in names.items() if callable(x)} for names in _NAMESPACES]


@contextlib.contextmanager
def _unpatched() -> Iterator[None]:
    """A rule written for `math.exp` must not be given to a mock that stands there at the moment."""
    patches = [
        (names, name, original, names[name])
        for names, originals in zip(_NAMESPACES, _ORIGINALS, strict=True)
        for name, original in originals.items()
        if names.get(name, original) is not original
    ]
    for names, name, original, _ in patches:
        names[name] = original
    try:
        yield
    finally:
        for names, name, _, patch in patches:
            names[name] = patch


@functools.cache
def load(module: str) -> ModuleType:
    with _unpatched(), collector.making_long_lived():
        return importlib.import_module(module)


def _import_all(package: str, but: str = "") -> None:
    """Importing a module of the library registers its rules."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if module.name != but:
            _import_all(module.name) if module.ispkg else importlib.import_module(module.name)


@functools.cache
def load_rules() -> None:
    with _unpatched(), collector.making_long_lived():
        _import_all("anfir.library", but="anfir.library.scipy")
        importlib.import_module("anfir.api.inner_calls")


@functools.cache
def _load_scipy_modules() -> dict[str, str]:
    """Gives the folders that are left, by the subpackages of SciPy that they import."""
    package = importlib.import_module("anfir.library.scipy")
    found = list(pkgutil.iter_modules(package.__path__))
    with _unpatched():
        for module in found:
            if not module.ispkg:
                importlib.import_module(f"{package.__name__}.{module.name}")
    return {f"scipy.{x.name}": f"{package.__name__}.{x.name}" for x in found if x.ispkg}


def load_scipy_rules(is_all_wanted: bool = False) -> None:
    """A folder such as `integrate/` waits until the program has imported `scipy.integrate`."""
    waiting = _load_scipy_modules()
    for name in [x for x in waiting if is_all_wanted or x in sys.modules]:
        if folder := waiting.pop(name, None):
            with _unpatched(), collector.making_long_lived():
                _import_all(folder)


def load_everything() -> None:
    """For whoever looks operators up by name: the front end and SciPy's rules define some."""
    load_rules()
    load_scipy_rules()
    load("anfir.passes.resolve")


def is_importing_anfir() -> bool:
    """Whether the top level of one of our modules is running, with no user's code in between."""
    frame = sys._getframe()
    while frame.f_globals.get("__name__", "").startswith("anfir.") and frame.f_back:
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False
