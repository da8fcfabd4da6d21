"""Finds the objects that Python code can get at, given the objects that it is handed."""

import dis
import functools
import gc
import itertools
import operator
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from anfir.calling.origins import is_users_own, package_of
from anfir.calling.replay.arrays import root_of
from anfir.calling.sources import UNDEFINED
from anfir.calling.transforms import Compiled

MAX_OBJECTS = 100_000
_LEAVES = frozenset([bool, int, float, complex, str, bytes, type(None), np.float64])
_LEAVES |= {FrameType, weakref.ref}


class Slot(NamedTuple):
    """A place that holds one object: a global, a closure's cell or an attribute."""

    holder: Any
    name: str

    def get(self) -> Any:
        if type(self.holder) is dict:
            return self.holder.get(self.name, UNDEFINED)
        try:
            return getattr(self.holder, self.name)
        except (AttributeError, ValueError):  # an empty cell raises the latter
            return UNDEFINED

    def set(self, value: object) -> None:
        is_dict = type(self.holder) is dict
        if value is not UNDEFINED:
            (operator.setitem if is_dict else setattr)(self.holder, self.name, value)
        elif self.get() is not UNDEFINED:
            (operator.delitem if is_dict else delattr)(self.holder, self.name)


class NestedCode(NamedTuple):
    """The part of a function that Python runs: one of its nested functions."""

    outer: FunctionType
    code: CodeType


@functools.lru_cache(4096)
def global_names(code: CodeType) -> tuple[str, ...]:
    """The global names that the code uses, also in nested functions."""
    own = (x.argval for x in dis.get_instructions(code) if x.opname.endswith("_GLOBAL"))
    inner = (global_names(x) for x in code.co_consts if isinstance(x, CodeType))
    return tuple(dict.fromkeys(itertools.chain(own, *inner)))


def _branches(parts: Sequence[object]) -> Sequence[object]:
    """Those that may hold others. Most long lists hold only numbers, which is quick to see."""
    if _LEAVES.issuperset(map(type, parts)):
        return ()
    return [x for x in parts if type(x) not in _LEAVES]


class Reach:
    """Ids of objects, and `(id of a namespace, name)` for global variables.

    An installed package is taken to hold the user's objects only where it has been given them,
    and not in its modules or classes.
    """

    def __init__(self, roots: Iterable[object]) -> None:
        self._found: set[Hashable] = set()
        roots = list(roots)
        work = [part for root in roots for part in _branches(self._parts(root, is_root=True))]
        work += roots
        while work and len(self._found) < MAX_OBJECTS:
            if type(found := work.pop()) not in _LEAVES and id(found) not in self._found:
                self._found.add(id(found))
                work += _branches(self._parts(found, False))
        self._is_everything = bool(work)

    def __len__(self) -> int:
        return len(self._found)

    def has_any(self, identities: Iterable[Hashable]) -> bool:
        return self._is_everything or not self._found.isdisjoint(identities)

    def _parts(self, found: Any, is_root: bool) -> Sequence[object]:
        cls = type(found)
        if cls is Slot:
            self._found.add((id(found.holder), found.name))
            return [found.get()]
        if cls is NestedCode:
            cells = zip(
                found.outer.__code__.co_freevars, found.outer.__closure__ or (), strict=True
            )
            own = [cell for name, cell in cells if name in found.code.co_freevars]
            return [*own, *self._globals(found.outer, found.code)]
        if cls is FunctionType:
            own = [found.__closure__, found.__defaults__, found.__kwdefaults__, vars(found)]
            is_followed = is_users_own(found) or (is_root and package_of(found) != "anfir")
            return [*own, *(self._globals(found, found.__code__) if is_followed else ())]
        if issubclass(cls, ModuleType):
            if is_root or is_users_own(found):
                self._found.add(id(vars(found)))
            return list(vars(found).values()) if is_users_own(found) else ()
        if issubclass(cls, type):
            return [*vars(found).values(), *found.__bases__] if is_users_own(found) else ()
        if issubclass(cls, np.ndarray):
            held = found.ravel().tolist() if cls is np.ndarray and found.dtype == object else ()
            return [root_of(found), found.base, *held, *gc.get_referents(found)]
        if issubclass(cls, Compiled):
            return [found.function]
        is_namespace = cls is dict and "__builtins__" in found  # as a generator refers to
        return () if is_namespace else gc.get_referents(found)

    def _globals(self, function: FunctionType, code: CodeType) -> Iterator[object]:
        if not {"globals", "eval", "exec"}.isdisjoint(global_names(code)):
            self._found.add(id(function.__globals__))
            yield from function.__globals__.values()
        for name in global_names(code):
            self._found.add((id(function.__globals__), name))
            yield function.__globals__.get(name)
