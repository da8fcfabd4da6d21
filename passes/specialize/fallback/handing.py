"""Prepares the operands of a call of Python. See Note [Fallback]."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import attrs

from anfir import ops
from anfir.calling.origins import module_name, package_of
from anfir.calling.sources import Fixed, Source
from anfir.calling.transforms import Transformed
from anfir.errors import Unsupported
from anfir.frontend.syntax import Missing
from anfir.ir import CNode
from anfir.ir.types import OBJECT, is_inexact
from anfir.library.abstract.control import split
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.layouts import Made, layout_of
from anfir.library.abstract.registry import DEFINITIONS, LIBRARY_CLASSES
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Array,
    Body,
    Cell,
    Closure,
    Growing,
    Heap,
    Held,
    Known,
    Method,
    Number,
    Opaque,
    Record,
    Union,
    Value,
    a_or_an,
    describe,
    dict_of,
    is_record,
)
from anfir.library.attributes import Draw
from anfir.library.emit import fields
from anfir.library.python import objects
from anfir.library.scipy import distributions
from anfir.ops.attributes import NEVER_RAISES
from anfir.passes.specialize.fallback import closures
from anfir.passes.specialize.fallback.live import make_live, makers_of, sites_of
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.reading import leave_to_python
from anfir.passes.specialize.state import Specializer

_MAKERS: dict[type, Callable[..., Any]] = {
    Method: MethodType,
    Draw: getattr,
    functools.partial: lambda function, args, named: functools.partial(function, *args, **named),
}


def within(value: Value) -> Iterator[Value]:
    """The value, and the values or kinds of all that it may hold."""
    yield value
    if isinstance(value, Heap):
        yield from within(current.stage.facts.item_kind(value.site))
    for part in value.items if isinstance(value, Record) else getattr(value, "options", ()):
        yield from within(part)


def holds_floats(value: Value) -> bool:
    """Whether it may hold a float that is computed at run time."""
    return any(isinstance(x, Number | Array) and is_inexact(x.type) for x in within(value))


def _is_container(value: Value) -> bool:
    is_record_of_parts = isinstance(value, Record) and value.form not in _MAKERS
    return isinstance(value, Heap) or (is_record_of_parts and bool(sites_of(value)))


def is_code(value: Value) -> bool:
    is_function = isinstance(value, Known) and isinstance(value.value, UserFunction)
    return is_function or is_record(value, Closure, Transformed, *_MAKERS)


def is_plain_data(value: Value) -> bool:
    """Numbers, arrays and strings, in lists and tuples. NumPy would keep any other part."""
    if any(is_record(x, dict, *LIBRARY_CLASSES) for x in list(within(value))[1:]):
        return False
    return not any(is_code(x) or isinstance(x, Held) or _is_users(x) for x in within(value))


def _is_users(value: Value) -> bool:
    """An instance of one of the program's classes."""
    is_instance = objects.class_of(value) is not None and _is_container(value)
    return is_instance and not is_record(value, *LIBRARY_CLASSES)


def _is_ours(found: object) -> bool:
    """A function or class of the library's, which stands for another only in compiled code."""
    is_named = isinstance(found, FunctionType | type)
    is_listed = is_named and (found in DEFINITIONS or found in LIBRARY_CLASSES)
    return is_listed and module_name(found).startswith("anfir.library")


def can_be_built(value: Value) -> bool:
    try:
        layout_of(value, as_copy=True)
    except Unsupported:
        return False
    return True


def _boxed(value: Value) -> Value:
    node = ops.current_builder().emit(
        ops.python, layout_of(value), OBJECT, *leaves(value), attrs=NEVER_RAISES.on()
    )
    return Held(node)


class Handing:
    """Each method gives a value that `layout_of` can describe, and that Python may have."""

    def __init__(
        self,
        specializer: Specializer,
        given_away: Collection[CNode],
        only_reads: bool,
        takes_copies: bool = False,
    ) -> None:
        """`only_reads`: the callee keeps and changes no container, so that a copy will do.

        It may still keep what a container holds, as NumPy does, unless it `takes_copies`.
        """
        self._takes_copies = takes_copies
        self._specializer, self._given_away, self._only_reads = specializer, given_away, only_reads
        self.has_copied = False  # since this was last reset
        self.functions: list[FunctionType | Any] = []  # the functions and codes that Python may run

    def of(self, value: Value) -> Value:
        if isinstance(value, Known):
            return self._constant(value)
        if isinstance(value, Union):
            is_simple = not any(_is_container(x) or is_code(x) for x in within(value))
            return value if is_simple else split(value, lambda one: _boxed(self.of(one)))
        if _is_container(value):
            return self._container(value)
        if not isinstance(value, Record):
            return value
        if value.form is Closure and value.detail_as(Body).is_user:
            return self._closure(value)
        if value.form in _MAKERS:
            return self._wrapper(value)
        if value.form is distributions.Frozen and self._takes_copies:
            return _made(distributions.Frozen.rebuild, list(map(self.of, value.items)))
        if value.form is Transformed and isinstance(value.maker, Source):
            return self._root(value.maker)
        if sources := self._specializer.facts.tuples_with_attributes.get(value.form):
            leave_to_python(self._specializer.facts, sources)  # a copy would lack the attributes
        if issubclass(value.form, tuple | range | slice | BaseException | dict):
            return attrs.evolve(value, items=tuple(map(self.of, value.items)), home=None)
        return self._unbuilt(value)

    def _unbuilt(self, value: Value) -> Value:
        if isinstance(value, Record) and isinstance(value.handle, Opaque):
            return value.handle
        make_live(self._specializer, value, can_be_copied=False)
        raise Unsupported(f"handing {a_or_an(describe(value).lower())} to Python is not supported")

    def _root(self, source: Source, code: Any = None) -> Value:
        inputs = self._specializer.inputs
        inputs.roots[source, code] = None
        return inputs.shared_handle(source)

    def _constant(self, value: Known) -> Value:
        found = value.value
        if isinstance(found, UserFunction):
            self.functions.append(found.function)
            return self._root(found.source)
        if _is_ours(found):
            raise Unsupported("handing this function to Python is not supported")
        is_runnable = isinstance(found, type | ModuleType) or inspect.isroutine(found)
        if is_runnable and not module_name(found).startswith(
            ("anfir.", "numpy", "builtins", "_operator")
        ):
            self._specializer.inputs.roots[Fixed(found, "a constant"), None] = None
        return value

    def _wrapper(self, record: Record) -> Value:
        if (name := distributions.method_name(record)) is not None:
            return _made(getattr, [self.of(record.items[1]), name])
        if record.form is Method and isinstance(record.items[0], Known):
            function = record.items[0].value
            if isinstance(function, type(list.append)):  # a method that is written in C
                return _made(getattr, [self.of(record.items[1]), Known(function.__name__)])
            is_real = isinstance(function, FunctionType) and package_of(function) != "anfir"
            if not (is_real or isinstance(function, UserFunction)):
                return self._unbuilt(record)
        return _made(_MAKERS[record.form], list(map(self.of, record.items)))

    def _closure(self, closure: Record) -> Value:
        found = closures.nested(self._specializer, closure)
        for code in found.codes.values():
            outer = self._root(found.outer.source, code)
            self.functions.append((found.outer.function, code))
        variables, shared = {}, []
        for name, value in found.variables.items():
            is_copied = self._takes_copies or self._is_frozen(value)
            is_copied |= self._specializer.facts.profile.is_strict
            if isinstance(value, Cell) and is_copied and not found.assigns(name):
                value = fields.read_cell(value, lambda: Known(Missing.UNBOUND))
            elif name in found.cells:
                shared.append(name)
                if isinstance(value, Cell):
                    make_live(self._specializer, value)
                    raise Unsupported(f"Python cannot share the variable `{name}`")
            variables[name] = NONE if value is ABSENT else self.of(value)
        defaults = {name: self.of(dict_of(given)) for name, given in found.defaults.items()}
        parts = Known(found.codes), Known(tuple(shared)), dict_of(defaults), dict_of(variables)
        function, body = _made(closures.real_function, [outer, *parts]), closure.detail_as(Body)
        if body.graph in self._specializer.facts.with_attributes:
            function = _made(_with_attributes, [function, self.of(closure.items[-1])])
        if body.wrapped is not None:
            return _made(functools.update_wrapper, [function, self.of(closure.items[body.wrapped])])
        if body.graph in self._specializer.facts.wrappers:
            raise Unsupported("handing Python a function that `wraps` has changed is not supported")
        return function

    def _is_frozen(self, value: Value) -> bool:
        """Inside a transform, floats that went live could never come back."""
        return self._specializer.transforms > 0 and holds_floats(value)

    def _may_copy(self, value: Value) -> bool:
        is_read = self._only_reads and is_plain_data(value)
        return self._takes_copies or is_read or self._is_frozen(value)

    def _container(self, value: Value) -> Value:
        specializer = self._specializer
        if isinstance(value, Record) and isinstance(value.handle, Opaque):
            if self._only_reads and is_plain_data(value) and can_be_built(value):
                return _made(_itself, [value], as_copy=True)
            for source in specializer.inputs.containers.sources_at(value.sites):
                specializer.inputs.handed[source] = None
            return value if self._is_frozen(value) and can_be_built(value) else value.handle
        if not (can_be_built(value) or is_record(value, list, dict) or _is_users(value)):
            return self._unbuilt(value)
        makers = makers_of(value)
        if makers and all(maker in self._given_away for maker in makers):
            return self.given_away(value)
        if not self._may_copy(value):
            make_live(specializer, value)
        self.has_copied = True
        if isinstance(value, Record) and not can_be_built(value):
            return self.given_away(value)
        return value

    def given_away(self, value: Value) -> Value:
        """A container that compiled code will not use again. What it holds may be used."""
        if isinstance(value, Record) and not any(isinstance(x, Heap) for x in value.items):
            return attrs.evolve(value, items=tuple(map(self.of, value.items)), home=None)
        own = [value] if isinstance(value, Heap) else getattr(value, "items", ())
        for part in own:
            is_storage = (
                isinstance(part, Cell) or part is value or is_record(value, *LIBRARY_CLASSES)
            )
            if isinstance(part, Heap) and is_storage:
                self._require_shareable(current.stage.facts.item_kind(part.site))
            elif not isinstance(part, Opaque):
                self._require_shareable(part)
        return value

    def _require_shareable(self, kind: Value) -> None:
        """For the items of rows, which are built without a look at each."""
        if _is_container(kind) and not isinstance(getattr(kind, "handle", None), Opaque):
            makers = makers_of(kind)
            if not (makers and all(maker in self._given_away for maker in makers)):
                if not self._may_copy(kind):
                    make_live(self._specializer, kind)
                self.has_copied = True
        elif isinstance(kind, Record) and _is_container(kind):
            for source in self._specializer.inputs.containers.sources_at(kind.sites):
                self._specializer.inputs.handed[source] = None
            return
        elif is_code(kind):
            self._unbuilt(kind)
        if isinstance(kind, Growing | Cell):
            self._require_shareable(current.stage.facts.item_kind(kind.site))
        for part in kind.items if isinstance(kind, Record) else getattr(kind, "options", ()):
            self._require_shareable(part)


def _itself(found: object) -> object:
    return found


def _with_attributes(function: FunctionType, namespace: object) -> FunctionType:
    function.__dict__ = vars(namespace)
    return function


def _made(make: Callable[..., Any], parts: Sequence[Value], as_copy: bool = False) -> Value:
    """An object that is made as a part of the call's operands, and so is seen to hold theirs."""
    return Record(Made, tuple(parts), Made(make, as_copy))
