"""Turns the objects of one call into values. Data becomes parameters, and the rest is guarded."""

import enum
import functools
import inspect
import sys
import types
from collections.abc import Hashable
from types import FunctionType, MethodType, ModuleType, UnionType
from typing import Any

import attrs
import numpy as np

from anfir.calling import definitions, guards
from anfir.calling.interface import Interface
from anfir.calling.recordings import Recording
from anfir.calling.replay.watching import Variable
from anfir.calling.sources import (
    UNDEFINED,
    Arguments,
    Attribute,
    Entry,
    Fixed,
    Inherited,
    Item,
    Source,
)
from anfir.calling.transforms import Compiled, Transformed
from anfir.errors import Unsupported
from anfir.frontend.source import is_profiling_wrapper
from anfir.ir import FuncGraph, Node
from anfir.ir.memory_order import has_tied_strides, order_of, repeats_elements
from anfir.ir.types import Ref, type_of_constant
from anfir.library.abstract import models
from anfir.library.abstract.layouts import Internal
from anfir.library.abstract.registry import DEFINITIONS
from anfir.library.abstract.staging import Facts, Restart
from anfir.library.abstract.values import (
    Array,
    Cell,
    Certainty,
    Known,
    Method,
    Number,
    Record,
    Value,
    a_or_an,
    checked_dtype,
    is_named_tuple,
    lift,
)
from anfir.library.distributed import Blocks, DaskArray, is_dask_array
from anfir.library.emit import fields
from anfir.library.emit.primitives import rule_for
from anfir.library.numpy import randomness
from anfir.library.scipy import distributions
from anfir.library.stdlib import reports
from anfir.passes.specialize.containers import Containers, is_container
from anfir.passes.specialize.reading import Reader
from anfir.passes.specialize.sizes import SizeHistory

MAX_VARIANTS = 12  # of a string, a length or a dict's keys, each with a program of its own
_NATIVE_PACKAGES = ("numpy", "scipy", "math", "anfir")  # their functions are never parsed
_BY_IDENTITY = (type, ModuleType, enum.Enum, type(sys.float_info), UnionType)
_LAZY_IMPORT = getattr(types, "LazyImportType", None)  # from Python 3.15 on
_WRAPPERS: dict[type, tuple[Any, ...]] = {  # the form, and the attributes that are its parts
    MethodType: (Method, "__func__", "__self__"),
    property: (property, "fget", "fset"),
    functools.cached_property: (functools.cached_property, "func", "attrname"),
    staticmethod: (staticmethod, "__func__"),
    classmethod: (classmethod, "__func__"),
}


@attrs.define(eq=False)
class UserFunction(Internal):
    """A Python function with this code and these globals. Its cells and defaults are inputs."""

    function: Any
    source: Source
    graph: FuncGraph | None = None


def _is_native(value: object) -> bool:
    module = getattr(value, "__module__", None) or type(value).__module__
    # `functools.wraps` copies the module's name, but a function's globals are its own.
    home = value.__globals__.get("__name__") if type(value) is FunctionType else module
    return all(str(name).partition(".")[0] in _NATIVE_PACKAGES for name in (module, home))


def _load_lazy_import(namespace: dict[str, Any], name: str) -> None:
    try:
        namespace[name] = namespace[name].resolve()
    except Exception as error:
        raise Unsupported(f"the lazy import of `{name}` fails: {error}") from None
    raise Restart  # loading may have changed what has been read so far


class Inputs(Reader):
    def __init__(
        self,
        entry: FuncGraph,
        interface: Interface,
        arguments: Arguments,
        facts: Facts,
        history: SizeHistory,
        functions: dict[Source, UserFunction],
    ) -> None:
        super().__init__(entry, interface, arguments, facts, history)
        self._functions = functions
        self._cells: dict[Hashable, Cell] = {}
        self._closure_cells: dict[Source, Hashable] = {}
        self._function_sources: dict[int, Source] = {}
        self._compared: list[UserFunction] = []
        self._named_extents: dict[str, tuple[Source, int, int]] = {}  # an array, its axis, the size
        self.cuts: tuple[tuple[str, int, int], ...] = ()  # see the flag `cuts`
        self._variables: dict[Source, bool] = {}  # whether compiled code assigns to each
        self.arrays: dict[Source, Node] = {}
        self.containers = Containers(self)
        self.dense: dict[int, tuple[int, ...]] = {}  # the axis order of each contiguous input

    def storage(self, source: Entry | Attribute) -> Hashable:
        """A key for a variable that ignores the path to it, since closures may share a cell."""
        return id(source.whole.fetch(self.arguments)), getattr(source, "key", None)

    def variable(self, source: Source, name: str, is_constant: bool = False) -> Value | None:
        """A global or a cell of an outer function. If compiled code assigns to it, a `Cell`."""
        assert isinstance(source, Entry | Attribute)
        if type(source.fetch(self.arguments)) is _LAZY_IMPORT and isinstance(source, Entry):
            _load_lazy_import(source.whole.fetch(self.arguments), source.key)
        value, storage = self.read(source, name, is_constant), self.storage(source)
        is_global = isinstance(source, Entry)
        if not is_global:
            self._closure_cells[source.whole] = storage
        if not is_constant:
            self.note_variable(source, is_changed=storage in self.facts.changing)
        if storage not in self.facts.changing:
            return value
        if storage not in self._cells:
            with self.prologue():
                cell = self._cells[storage] = fields.new_cell(storage, value)
            owner = self.handle(source.whole, object, name)
            key = name if is_global else "cell_contents"
            self.containers.note_cells(
                "entries" if is_global else "attributes",
                Record(object, (cell,), (key,), handle=owner),
            )
        return self._cells[storage]

    def note_variable(self, source: Entry | Attribute | Inherited, is_changed: bool) -> None:
        found = self.fetch(source)
        is_code = isinstance(found, ModuleType | type) or hasattr(type(found), "__get__")
        if is_changed or not (is_code or found is UNDEFINED or inspect.isroutine(found)):
            self._variables[Variable(source)] = is_changed

    def modelled(self) -> dict[Source, bool]:
        """The inputs that can change, each with whether it must be live if Python can reach it."""
        return {
            **self._variables,
            **self.containers.modelled(),
            **dict.fromkeys(self.arrays, False),
        }

    def function_at(self, function: FunctionType) -> Value:
        """A function of a package that is otherwise known only by its rules."""
        return self._function(Fixed(function, function.__qualname__), function)

    def guard_identities(self) -> None:
        """Guard that mutated containers and cells alias in later calls exactly as they do now."""
        self.containers.guard_identities()
        if self._cells.keys().isdisjoint(self._closure_cells.values()):
            return
        firsts: dict[Hashable, Source] = {}
        for source, storage in self._closure_cells.items():
            if (first := firsts.setdefault(storage, source)) != source:
                self.guard(guards.Is(source, first))
        first, *others = firsts.values()
        if others:
            self.guard(guards.AreDistinct(first, tuple(others)))

    def keep_distinct(self, user: UserFunction) -> None:
        """Guard that compared functions with the same code stay distinct objects.

        A function's own guard checks only its code, so it cannot tell two closures from one passed
        twice.
        """
        if user in self._compared:
            return
        for other in self._compared:
            if other.function.__code__ is user.function.__code__:
                self.guard(guards.AreDistinct(user.source, (other.source,)))
        self._compared.append(user)

    def _guard_extent(self, name: str, limit: int) -> int:
        source, axis, size = self._named_extents[name]
        guard = guards.HasCutExtent(source, axis, limit, min(size, limit))
        if (name, limit, guard.extent) not in self.cuts:
            self.cuts += ((name, limit, guard.extent),)
            self.guard(guard)
        return guard.extent

    @property
    def extents(self) -> dict[str, int]:
        return {name: size for name, (_, _, size) in self._named_extents.items()}

    def cut_extent(self, name: str) -> int:
        return self._guard_extent(name, 2)

    def extent_is_at_least(self, name: str, least: int) -> bool:
        return self.history.least(name) >= least and self._guard_extent(name, least) == least

    def defaults(self, user: UserFunction) -> dict[str, Source]:
        """Where the default of each optional parameter is found."""
        found: dict[str, Source] = {}
        positional, named = user.function.__defaults__, user.function.__kwdefaults__
        for attribute, given in (("__defaults__", positional), ("__kwdefaults__", named)):
            source = Attribute(user.source, attribute)
            if given is None:
                self.guard(guards.Is(source, Fixed(None, "None")))
                continue
            self.guard(guards.HasLength(source, type(given), len(given)))
            if isinstance(given, dict):
                found |= {key: Entry(source, key) for key in given}
            else:
                code = user.function.__code__
                names = code.co_varnames[: code.co_argcount]
                pairs = zip(reversed(names), reversed(range(len(given))), strict=False)
                found |= {name: Item(source, position) for name, position in pairs}
        return found

    def _observe(self, source: Source, found: Any, name: str) -> Value:
        kind = type(found)
        if kind in (bool, int, float, complex) or isinstance(found, np.number | np.bool_):
            return self._number(source, found, name)
        if isinstance(found, np.ndarray):
            return self._array(source, found, name)
        if kind is str and self._keeps_changing(source, hash(found)):
            self.guard(guards.HasType(source, str))
            return self.handle(source, str, name)
        if kind in (tuple, list, dict) and self._is_too_varied(source, found):
            return self.held(source, found, name)
        if kind is tuple or is_named_tuple(kind):
            length = tuple.__len__(found)  # a subclass may override `__len__`
            self.guard(guards.HasLength(source, kind, length))
            if getattr(found, "__dict__", None):
                self.facts.tuples_with_attributes.setdefault(kind, set()).add(source)
            elif kind.__dictoffset__:
                self.guard(guards.HasKeys(Attribute(source, "__dict__"), ()))
            return Record(
                kind, tuple(self.require(Item(source, k), f"{name}_{k}") for k in range(length))
            )
        if kind in (str, bytes) or isinstance(found, np.dtype):
            self.guard(guards.Equals(source, found))
            return Known(found)
        if kind in (range, slice):
            return Record(kind, self._fields(source, kind, "start", "stop", "step"))
        if any(found is x for x in (None, ..., NotImplemented)) or isinstance(found, _BY_IDENTITY):
            return self._identical(source, found)
        if kind is frozenset and all(type(item) is str for item in found):
            # such a set selects branches, so it is a constant
            return self._identical(source, found)
        if kind is Recording:
            self._identical(source, found)
            return Known(self._functions.setdefault(source, UserFunction(found, source)))
        if models.paths_in(found) is not None:
            return self.containers.observe(source, found, name)
        owner = getattr(found, "__self__", None) if kind in _WRAPPERS else None
        has_parts = models.paths_in(owner) or distributions.family_of(owner) is not None
        if kind in _WRAPPERS and (has_parts or not _is_native(owner)):
            form, *names = _WRAPPERS[kind]
            return Record(form, self._fields(source, kind, *names))
        if (callable(found) or kind is Transformed) and (value := self._callable(source, found)):
            return value
        if is_dask_array(kind):
            self.guard(guards.HasType(source, kind))
            self.guard(guards.HasElements(source, found.dtype, found.ndim))
            detail = Blocks(checked_dtype(found.dtype), found.ndim)
            return Record(DaskArray, (self.handle(source, kind, name),), detail)
        if (family := distributions.family_of(found)) is not None:
            self.guard(guards.HasType(source, kind))
            self.guard(guards.HasType(Attribute(source, "dist"), type(family)))
            args = self.require(Attribute(source, "args"))
            parts = Known(family), args, self._keywords(Attribute(source, "kwds"), found.kwds)
            return Record(distributions.Frozen, parts, handle=self.handle(source, kind, name))
        if is_container(found) and not reports.is_logger(kind):
            return self.containers.observe(source, found, name)
        is_ours = kind.__module__.startswith("anfir.")
        is_index_trick = any(
            found is x for x in (np.r_, np.c_, np.mgrid, np.ogrid, np.s_, np.index_exp)
        )
        has_rules = (
            is_ours or is_index_trick or reports.is_logger(kind) or randomness.is_source(kind)
        )
        if self.facts.is_open and not (has_rules or self.facts.profile.is_strict):
            return self.held(source, found, name)
        self.guard(guards.HasType(source, kind))
        return self.handle(source, kind, name)

    def _keeps_changing(self, source: Source, outline: int) -> bool:
        """Whether an input has differed in so many compilations that it is no constant."""
        is_steady = self.history.count_variants((source, "outline"), outline) <= MAX_VARIANTS
        return not (is_steady or self.facts.profile.is_strict)

    def _is_too_varied(self, source: Source, found: Any) -> bool:
        """Of a container, by its length or its keys. A list of like numbers has any length."""
        kinds = set(map(type, found))
        if type(found) is list and len(kinds) == 1 and kinds <= {float, int, np.float64}:
            return False
        keys = tuple(found) if type(found) is dict else len(found)
        return self._keeps_changing(source, hash(keys))

    def _fields(self, source: Source, kind: type, *names: str) -> tuple[Value, ...]:
        self.guard(guards.HasType(source, kind))
        return tuple(self.require(Attribute(source, name)) for name in names)

    def _number(self, source: Source, found: Any, name: str) -> Value:
        is_python = not isinstance(found, np.generic)
        dtype = None if is_python else checked_dtype(found.dtype)
        typed = guards.HasType(source, type(found))
        is_steady = source in self.facts.steady and not self.history.has_varied(
            (source, "value"), int(found)
        )
        if source in self.facts.pinned or is_steady or not typed.holds(found, self.arguments):
            self.guard(guards.Equals(source, found))
            return Known(found) if is_python else lift(found)
        self.guard(typed)
        type_ = type_of_constant(found if dtype is None else dtype.type(found))
        can_pin = not isinstance(found, float | complex | np.inexact)
        return Number(self._parameter(source, type_, name), is_python, source if can_pin else None)

    def _array(self, source: Source, found: Any, name: str) -> Value:
        if type(found) is not np.ndarray:
            raise Unsupported(
                f"`{name}` is {a_or_an(type(found).__name__)}; array subclasses are not supported",
                "pass `np.asarray` of it if its own behaviour does not matter",
            )
        if not found.flags.aligned:
            raise Unsupported(f"`{name}` is not aligned in memory", "pass a copy")
        extents = (((source, found.ndim, axis), size) for axis, size in enumerate(found.shape))
        dtype = checked_dtype(found.dtype)
        type_ = Ref(dtype, tuple(self.history.describe(*e, found.ndim) for e in extents))
        for axis, size in enumerate(type_.shape):
            if isinstance(size, str):
                self._named_extents.setdefault(size, (source, axis, found.shape[axis]))
        order, writeable = order_of(found), found.flags.writeable
        is_dense = self.history.is_always_dense(source, guards.is_dense(found, order))
        is_dense &= any(isinstance(size, int) for size in type_.shape)
        repeats, ties = repeats_elements(found), has_tied_strides(found)
        self.guard(guards.IsArray(source, type_, order, writeable, is_dense, repeats, ties))
        if is_dense:
            self.dense[len(self._interface.inputs)] = order
        certainty = Certainty.MAY_REPEAT if repeats else Certainty.KNOWN
        # An empty array in another order is a view, which has strides where a new one has none.
        if ties or (found.size == 0 and order != tuple(range(found.ndim))):
            certainty = Certainty.LIKELY
        self.arrays[source] = node = self._parameter(source, type_, name)
        return Array(node, order, writeable, certainty=certainty)

    def _callable(self, source: Source, found: Any) -> Value | None:
        if (given := definitions.given_for(found)) is not None:
            self._identical(source, found)
            return self.function_at(given)
        if isinstance(found, Compiled):
            (value,) = self._fields(source, type(found), "function")
            if isinstance(value, Record):
                value.maker = source
            return value
        if type(found) is Transformed:
            function, rules = self._fields(source, Transformed, "function", "rules")
            self.guard(guards.Equals(Attribute(source, "options"), found.options))
            assert isinstance(rules, Record)
            return Record(Transformed, (function, *rules.items), found.options)
        if type(found) is functools.partial:
            return self._partial(source, found)
        is_function = type(found) is FunctionType
        has_rule = isinstance(found, Hashable) and (rule_for(found) or found in DEFINITIONS)
        if is_function and not (has_rule or _is_native(found) or reports.is_report(found)):
            return self._function(source, found)
        if has_rule or inspect.isroutine(found) or _is_native(type(found)):
            return self._identical(source, found)
        return None

    def _partial(self, source: Source, found: functools.partial[Any]) -> Value:
        function, args = self._fields(source, functools.partial, "func", "args")
        named = self._keywords(Attribute(source, "keywords"), found.keywords)
        return Record(functools.partial, (function, args, named))

    def _keywords(self, source: Source, found: dict[str, Any]) -> Value:
        self.guard(guards.HasKeys(source, tuple(found)))
        values = tuple(self.require(Entry(source, key), key) for key in found)
        return Record(dict, values, tuple(found))

    def _function(self, source: Source, found: FunctionType) -> Value:
        # A recursive closure holds itself; without this its path would never end.
        first = self._function_sources.setdefault(id(found), source)
        if first != source:
            self.guard(guards.Is(source, first))
            return self.require(first)
        self.guard(guards.HasType(source, FunctionType))
        for name in ("__code__", "__globals__"):
            self.guard(guards.Is(Attribute(source, name), Fixed(getattr(found, name), name)))
        if is_profiling_wrapper(found):
            return self.require(Attribute(source, "__wrapped__"))
        return Known(self._functions.setdefault(source, UserFunction(found, source)))
