"""Looks at the objects of one call. Data becomes parameters; all the rest is guarded."""

import contextlib
import enum
import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator
from types import FunctionType, MethodType, ModuleType, UnionType
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.frontend.recordings import Recording
from anfir.ir import FuncGraph, Node, NodeDebugInfo
from anfir.ir.types import OBJECT, Ref, Size, Type, type_of_constant
from anfir.library import complex_values, distributions, fields, objects, reports
from anfir.library.distributed import DaskArray, is_dask_array
from anfir.library.examples import order_of
from anfir.library.layouts import Internal
from anfir.library.primitives import rule_for
from anfir.library.registry import DEFINITIONS
from anfir.library.staging import Facts, Restart
from anfir.library.transforms import Compiled, Transformed
from anfir.library.values import (
    COMPLEX_SCALARS,
    Array,
    Cell,
    Known,
    Method,
    Number,
    Opaque,
    Record,
    Value,
    a_or_an,
    checked_dtype,
    lift,
)
from anfir.passes import guards
from anfir.passes.guards import UNDEFINED, Arguments, Attribute, Entry, Fixed, Item, Source
from anfir.passes.specialize.observing import Containers, is_container

MAX_SMALL_EXTENT, MAX_MATRIX_EXTENT = 8, 4096
MAX_INPUTS = 2000
MAX_NESTING = 200  # of containers and objects; each level makes every guard below it longer
_NATIVE_PACKAGES = ("numpy", "scipy", "math", "anfir")  # their functions are never parsed
_BY_IDENTITY = (type, ModuleType, enum.Enum, type(sys.float_info), UnionType)
_WRAPPERS: dict[type, tuple[Any, ...]] = {  # the form, and the attributes that are its parts
    MethodType: (Method, "__func__", "__self__"),
    property: (property, "fget", "fset"),
    functools.cached_property: (functools.cached_property, "func", "attrname"),
    staticmethod: (staticmethod, "__func__"),
    classmethod: (classmethod, "__func__"),
}


class SizeHistory:
    """The extents of one function's arrays in each of its compilations.

    A small extent, or one that a matrix has, is a constant until it is seen to vary. Others share
    a name while they are equal. Once those of matrices have varied twice, none is a constant.
    """

    def __init__(self) -> None:
        self._seen: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)
        self._lengths: defaultdict[Hashable, dict[int, set[int]]] = defaultdict(dict)
        self._names: dict[Hashable, str] = {}
        self._of_matrices: set[int] = set()
        self._of_vectors: set[int] = set()
        self._surprises: set[int] = set()  # the compilations in which a constant came to vary
        self._strided: set[Hashable] = set()
        self._compilation = 0

    def begin_compilation(self) -> None:
        self._compilation += 1
        self._of_matrices.clear()

    def begin_attempt(self) -> None:
        self._names.clear()
        self._of_vectors.clear()

    def has_varied(self, site: Hashable, length: int) -> bool:
        """Whether a length or an int from this place was another in an earlier compilation."""
        seen = self._lengths[site]
        seen.setdefault(self._compilation, set()).add(length)
        return any(length not in lengths for lengths in seen.values())

    def is_always_dense(self, source: Hashable, is_dense: bool) -> bool:
        self._strided.update(() if is_dense else [source])
        return source not in self._strided

    def describe(self, extent: Hashable, size: int, ndim: int) -> Size:
        seen = self._seen[extent]
        seen[self._compilation] = size
        *earlier, _ = seen.values()
        is_steady = len(set(seen.values())) == 1
        if not is_steady and len(set(earlier)) == 1 and ndim > 1:
            self._surprises.add(self._compilation)
        if is_steady and size <= MAX_SMALL_EXTENT:
            return size
        if is_steady and size <= MAX_MATRIX_EXTENT and len(self._surprises) < 2:
            (self._of_matrices if ndim > 1 else self._of_vectors).add(size)
            if ndim > 1 and size in self._of_vectors:  # that one must be a constant too
                raise Restart
            if size in self._of_matrices:
                self._of_vectors.discard(size)
                return size
        return self._names.setdefault(tuple(seen.items()), f"n{len(self._names)}")


@attrs.define(eq=False)
class UserFunction(Internal):
    """A Python function with this code and these globals. Its cells and defaults are inputs."""

    function: Any
    source: Source
    graph: FuncGraph | None = None


def _is_native(value: object) -> bool:
    module = getattr(value, "__module__", None) or type(value).__module__
    return str(module).partition(".")[0] in _NATIVE_PACKAGES


class Inputs:
    def __init__(
        self,
        entry: FuncGraph,
        interface: guards.Interface,
        arguments: Arguments,
        facts: Facts,
        history: SizeHistory,
        functions: dict[Source, UserFunction],
    ) -> None:
        self._entry, self._interface, self._arguments = entry, interface, arguments
        self.facts, self.history, self._functions = facts, history, functions
        self._values: dict[Source, Value | None] = {}
        self._depth = 0
        self._cells: dict[Hashable, Cell] = {}
        self._closure_cells: dict[Source, Hashable] = {}
        self._function_sources: dict[int, Source] = {}
        self._named_extents: dict[str, guards.HasUnitExtent] = {}
        self.guard = interface.guards.append
        self.containers = Containers(self)
        self.builder = ops.current_builder()
        self.dense: dict[int, tuple[int, ...]] = {}  # inputs with no gaps, and their axes' order
        self.prologue_length = 0  # the nodes at the start of the entry that set up its containers

    @contextlib.contextmanager
    def prologue(self) -> Iterator[None]:
        """Build at the start of the program, whichever function is being specialised."""
        with self.builder, self.builder.at(self._entry):
            yield
        self.prologue_length = len(self._entry.order)

    def handle(self, source: Source, kind: type, name: str) -> Opaque:
        return Opaque(self._parameter(source, OBJECT, name), kind)

    def storage(self, source: Entry | Attribute) -> Hashable:
        """Names a variable, however it is reached: two closures may share one cell."""
        return id(source.whole.fetch(self._arguments)), getattr(source, "key", None)

    def variable(self, source: Source, name: str, is_constant: bool = False) -> Value | None:
        """A global or a cell of an outer function. If compiled code assigns to it, a `Cell`."""
        assert isinstance(source, Entry | Attribute)
        value, storage = self.read(source, name, is_constant), self.storage(source)
        is_global = isinstance(source, Entry)
        if not is_global:
            self._closure_cells[source.whole] = storage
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

    def guard_identities(self) -> None:
        """What changes must be shared, in a later call, exactly as it is in this one."""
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

    def read(self, source: Source, name: str = "", is_constant: bool = False) -> Value | None:
        """The value at `source`, or None if there is none."""
        if source not in self._values:
            found = source.fetch(self._arguments)
            if found is UNDEFINED:
                self.guard(guards.IsUndefined(source))
                self._values[source] = None
            elif is_constant and isinstance(found, float):
                self._values[source] = self._identical(source, found)
            elif self._depth == MAX_NESTING:
                raise Unsupported(f"an argument is nested too deeply: past {MAX_NESTING} levels")
            else:
                self._depth += 1
                try:
                    self._values[source] = self._observe(source, found, name or str(source))
                finally:
                    self._depth -= 1
        return self._values[source]

    def is_unit_extent(self, name: str) -> bool:
        if (guard := self._named_extents[name]) not in self._interface.guards:
            self.guard(guard)
        return guard.is_unit

    def require(self, source: Source, name: str = "") -> Value:
        value = self.read(source, name)
        assert value is not None
        return value

    def defaults(self, user: UserFunction, signature: inspect.Signature) -> dict[str, Source]:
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
                names = list(signature.parameters)[: user.function.__code__.co_argcount]
                pairs = zip(reversed(names), reversed(range(len(given))), strict=False)
                found |= {name: Item(source, position) for name, position in pairs}
        return found

    def _observe(self, source: Source, found: Any, name: str) -> Value:
        kind = type(found)
        if kind in COMPLEX_SCALARS:
            return self._complex(source, found, name)
        if kind in (bool, int, float) or isinstance(found, np.number | np.bool_):
            return self._number(source, found, name)
        if isinstance(found, np.ndarray):
            return self._array(source, found, name)
        if kind is tuple or objects.is_named_tuple(kind):
            self.guard(guards.HasLength(source, kind, len(found)))
            return Record(
                kind, tuple(self.require(Item(source, k), f"{name}_{k}") for k in range(len(found)))
            )
        if kind in (str, bytes) or isinstance(found, np.dtype):
            self.guard(guards.Equals(source, found))
            return Known(found)
        if kind in (range, slice):
            return Record(kind, self._fields(source, kind, "start", "stop", "step"))
        if any(found is x for x in (None, ..., NotImplemented)) or isinstance(found, _BY_IDENTITY):
            return self._identical(source, found)
        if kind is frozenset and all(type(item) is str for item in found):
            return self._identical(source, found)  # like one string, it chooses among branches
        if kind is Recording:
            self._identical(source, found)
            return Known(self._functions.setdefault(source, UserFunction(found, source)))
        if kind in _WRAPPERS and not _is_native(getattr(found, "__self__", None)):
            form, *names = _WRAPPERS[kind]
            return Record(form, self._fields(source, kind, *names))
        if (callable(found) or kind is Transformed) and (value := self._callable(source, found)):
            return value
        if is_dask_array(kind):
            self.guard(guards.HasType(source, kind))
            self.guard(guards.HasElements(source, found.dtype, found.ndim))
            detail = checked_dtype(found.dtype), found.ndim
            return Record(DaskArray, (self.handle(source, kind, name),), detail)
        if (family := distributions.family_of(found)) is not None:
            self.guard(guards.HasType(source, kind))
            self.guard(guards.HasType(Attribute(source, "dist"), type(family)))
            args = self.require(Attribute(source, "args"))
            parts = Known(family), args, self._keywords(Attribute(source, "kwds"), found.kwds)
            return Record(distributions.Frozen, parts, handle=self.handle(source, kind, name))
        if is_container(found) and not reports.is_logger(kind):
            return self.containers.observe(source, found, name)
        self.guard(guards.HasType(source, kind))
        return self.handle(source, kind, name)

    def _identical(self, source: Source, found: object) -> Value:
        self.guard(guards.Is(source, Fixed(found, getattr(found, "__name__", "constant"))))
        return Known(found)

    def _fields(self, source: Source, kind: type, *names: str) -> tuple[Value, ...]:
        self.guard(guards.HasType(source, kind))
        return tuple(self.require(Attribute(source, name)) for name in names)

    def _parameter(self, source: Source, type_: Type, name: str) -> Node:
        if len(self._interface.inputs) == MAX_INPUTS:
            raise Unsupported(
                f"the arguments hold more than {MAX_INPUTS} separate numbers and arrays",
                "pass a long list of numbers as an array",
            )
        self._interface.inputs.append(source)
        info = NodeDebugInfo(name, self._entry.debug_info.source_location)
        return self._entry.add_parameter(type_, info)

    def _number(self, source: Source, found: Any, name: str) -> Value:
        is_python = not isinstance(found, np.generic)
        dtype = None if is_python else checked_dtype(found.dtype)
        typed = guards.HasType(source, type(found))
        is_steady = source in self.facts.steady and not self.history.has_varied(
            (source, "value"), int(found)
        )
        if source in self.facts.pinned or is_steady or not typed.holds(found, self._arguments):
            self.guard(guards.Equals(source, found))
            return Known(found) if is_python else lift(found)
        self.guard(typed)
        type_ = type_of_constant(found if dtype is None else dtype.type(found))
        can_pin = not isinstance(found, float | np.floating)
        return Number(self._parameter(source, type_, name), is_python, source if can_pin else None)

    def _complex(self, source: Source, found: Any, name: str) -> Value:
        self.guard(guards.HasType(source, type(found)))
        type_ = type_of_constant(found.real)
        nodes = [self._parameter(guards.Part(source, k), type_, name) for k in range(2)]
        return complex_values.scalar(type(found), *nodes)

    def _array(self, source: Source, found: Any, name: str) -> Value:
        if type(found) is not np.ndarray:
            raise Unsupported(
                f"`{name}` is {a_or_an(type(found).__name__)}; array subclasses are not supported",
                "pass `np.asarray` of it if its own behaviour does not matter",
            )
        if not found.flags.aligned:
            raise Unsupported(f"`{name}` is not aligned in memory", "pass a copy")
        extents = (((source, found.ndim, axis), size) for axis, size in enumerate(found.shape))
        is_complex = found.dtype in (np.complex64, np.complex128)
        dtype = found.dtype if is_complex else checked_dtype(found.dtype)
        type_ = Ref(dtype, tuple(self.history.describe(*e, found.ndim) for e in extents))
        for axis, size in enumerate(type_.shape):
            if isinstance(size, str):
                guard = guards.HasUnitExtent(source, axis, found.shape[axis] == 1)
                self._named_extents.setdefault(size, guard)
        order, writeable = order_of(found), found.flags.writeable
        is_dense = self.history.is_always_dense(source, guards.is_dense(found, order))
        is_dense &= not is_complex and any(isinstance(size, int) for size in type_.shape)
        self.guard(guards.IsArray(source, type_, order, writeable, is_dense))
        if is_dense:
            self.dense[len(self._interface.inputs)] = order
        if is_complex:
            ref = Ref(checked_dtype(found.real.dtype), (*type_.shape, 2))
            node = self._parameter(guards.Pairs(source), ref, name)
            pairs = Array(node, (*order, found.ndim), writeable)
            return complex_values.from_pairs(pairs, self.handle(source, np.ndarray, name))
        return Array(self._parameter(source, type_, name), order, writeable)

    def _callable(self, source: Source, found: Any) -> Value | None:
        if isinstance(found, Compiled):
            return self._fields(source, type(found), "function")[0]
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
        return Known(self._functions.setdefault(source, UserFunction(found, source)))
