"""Describes an object so that another process can tell whether its own would compile alike.

Within a process, guards hold functions, classes and modules fixed by identity, and the
specialiser reads them freely. Across processes a description stands in for the identity, so it
must cover all that can be read. What cannot be described so has no warm start.
"""

import builtins
import enum
import hashlib
import sys
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

_PLAIN = bool, int, str, bytes, types.NoneType, types.EllipsisType, types.NotImplementedType
_MAX_PARTS = 5000
_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_LIBRARIES = {"numpy", "scipy", "anfir", *sys.stdlib_module_names}
_UFUNC_HOMES = "numpy", "scipy.special", "scipy.stats"  # some objects do not know their module
# Caches that Python fills, and lazy annotations, which compiled code cannot read.
_NOTES = (
    "__slotnames__",
    "_abc_impl",
    "__annotations_cache__",
    "__annotate_func__",
    "__classdictcell__",
)
_MAPPINGS = dict, types.MappingProxyType, getattr(builtins, "frozendict", dict)  # from Python 3.15


class NotPortable(Exception):
    """The object has no description."""


def published(found: Any) -> tuple[str, str] | None:
    """The module and the name under which a library offers this very object."""
    name = next(
        (
            x
            for key in ("__qualname__", "__name__", "name")
            if type(x := _stored(found, key)) is str
        ),
        None,
    )
    if name is None:
        return None
    for home in (_stored(found, "__module__"), type(found).__module__, *_UFUNC_HOMES):
        if type(home) is str and home.partition(".")[0] in _LIBRARIES and home in sys.modules:
            for path in (name, name.rpartition(".")[2]):
                if by_name(home, path) is found:
                    return home, path
    return None


def _stored(found: object, name: str) -> object:
    """No code of the user's runs for it."""
    is_library = type(found).__module__.partition(".")[0] in _LIBRARIES
    return getattr(found, name, None) if is_library else None


def by_name(module: str, path: str) -> object:
    """A module's `__getattr__` is not asked, since it may warn or import."""
    found: object = sys.modules.get(module)
    for part in path.split("."):
        is_module = isinstance(found, types.ModuleType)
        found = vars(found).get(part) if is_module else getattr(found, part, None)
    return found


def _version(module: str) -> object:
    return by_name(module.partition(".")[0], "__version__")


def code_digest(code: types.CodeType) -> str:
    """With its file and positions, which tracebacks show."""
    return hashlib.sha256(repr(_Describer().code(code)).encode()).hexdigest()


def description(found: object) -> str:
    return hashlib.sha256(repr(_Describer().of(found)).encode()).hexdigest()


class _Describer:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, object]] = {}

    def of(self, found: Any) -> Hashable:
        kind = type(found)
        if kind in _PLAIN:
            return hex(found) if kind is int else found
        if kind in (float, complex) or isinstance(found, np.number | np.bool_):
            return kind.__name__, np.asarray(found).tobytes()
        if kind in (tuple, frozenset):  # a set's order shows, and may differ between processes
            return kind.__name__, *map(self.of, found)
        if id(found) in self._seen:
            return "seen", self._seen[id(found)][0]
        if len(self._seen) == _MAX_PARTS:
            raise NotPortable
        self._seen[id(found)] = len(self._seen), found
        return self._whole(found, kind)

    def _whole(self, found: Any, kind: type) -> Hashable:
        if kind is types.CodeType:
            return self.code(found)
        if kind is types.ModuleType:
            name = vars(found).get("__name__")
            return "module", name, name in sys.modules and _version(name)
        if kind in (list, set, *_MAPPINGS):
            items = list(found) if kind in (list, set) else list(found.items())
            return kind.__name__, *map(self.of, items)
        if name := published(found):  # a wrapper may have taken the original's name and place
            code = found.__code__ if kind is types.FunctionType else None
            return kind.__name__, *name, _version(name[0]), code and self.code(code)
        if kind is types.FunctionType:
            cells = [_contents(cell) for cell in found.__closure__ or ()]
            return "function", self.of(
                (found.__code__, found.__defaults__, found.__kwdefaults__, cells)
            )
        if isinstance(found, type) and found.__flags__ & _IMMUTABLE:
            if found.__module__.partition(".")[0] not in _LIBRARIES:
                raise NotPortable
            return "built-in class", found.__module__, found.__qualname__
        if isinstance(found, type):
            own = {key: x for key, x in vars(found).items() if key not in _NOTES}
            return "class", found.__qualname__, self.of((kind, found.__bases__, own))
        return self._instance(found, kind)

    def _instance(self, found: Any, kind: type) -> Hashable:
        if kind in (types.MemberDescriptorType, types.GetSetDescriptorType):
            return kind.__name__, found.__name__
        if kind in (types.WrapperDescriptorType, types.MethodDescriptorType):
            return kind.__name__, found.__name__, self.of(found.__objclass__)
        if kind is property:
            return "property", self.of((found.fget, found.fset, found.fdel))
        if kind in (staticmethod, classmethod):
            return kind.__name__, self.of(found.__func__)
        if kind is types.BuiltinFunctionType:
            return "method", found.__name__, self.of(found.__self__)
        if kind is types.UnionType or kind is types.GenericAlias or kind.__module__ == "typing":
            return repr(found), self.of(getattr(found, "__args__", None))
        if isinstance(found, np.dtype) or kind is type(sys.float_info):
            return repr(found)
        if kind.__module__ in ("collections", "_collections") and kind.__name__ == "_tuplegetter":
            return "field", found.__reduce__()[1]
        if isinstance(found, enum.Enum) or kind.__module__ in ("dataclasses", "functools", "enum"):
            state: Any = object.__getstate__(found)
            if kind.__module__ == "functools" and kind.__name__ != "cached_property":
                raise NotPortable
            parts = state if isinstance(state, tuple) else (state,)
            kept = [{k: x for k, x in part.items() if k != "lock"} for part in parts if part]
            return "instance", self.of((kind, kept))
        raise NotPortable

    def code(self, code: types.CodeType) -> Hashable:
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
        place = code.co_filename, code.co_qualname, code.co_name, code.co_firstlineno
        tables = code.co_code, code.co_linetable, code.co_exceptiontable
        return names, counts, place, tables, self.of(code.co_consts)


def _contents(cell: types.CellType) -> object:
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()
