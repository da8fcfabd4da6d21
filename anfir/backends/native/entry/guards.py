"""The guards of `passes.guards`, in machine code. A failed one jumps to the label `miss`."""

import abc
import functools
import importlib
import itertools
import operator
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import I8, I32, I64, PTR, WORD
from anfir.backends.native.host import (
    LENGTH,
    LIST_ITEMS,
    SCALAR_VALUE,
    TUPLE_ITEMS,
    TYPE_VERSION,
)
from anfir.backends.native.runtime.ndarrays import ALIGNED, WRITEABLE, Descriptor, NDArray
from anfir.calling import ambient, guards
from anfir.calling.sources import Argument, Attribute, Entry, Fixed, Inherited, Item, Source

_FOREIGN_ORDER = ord(">")
_EQUAL = 2


class Guards:
    def __init__(self, code: Code, arguments: Val, miss: str) -> None:
        self.code, self._arguments, self._miss = code, arguments, miss
        self._found: dict[Source, Val] = {}
        self._stamps = itertools.count()
        self._abc_token: Val | None = None

    def require(self, condition: Val) -> None:
        self.code.jump_if(~condition, self._miss, rare=True)

    def fetch(self, source: Source) -> Val:
        """A borrowed reference, or null."""
        if source not in self._found:
            self._found[source] = _FETCHES[type(source)](self, source)
        return self._found[source]

    def _inherited(self, source: Inherited) -> Val:
        code = self.code
        name = code.python_object(sys.intern(source.name))
        return code.call(PTR, "_PyType_Lookup", code.python_object(source.cls), name)

    def _item(self, source: Item) -> Val:
        code, whole = self.code, self.fetch(source.whole)
        is_list = whole.load(PTR, NDArray.TYPE) == code.python_object(list)
        items = code.select(is_list, whole.load(PTR, LIST_ITEMS), whole + WORD * TUPLE_ITEMS)
        return items.load(PTR, source.position)

    def _entry(self, source: Entry) -> Val:
        code, whole = self.code, self.fetch(source.whole)
        if type(source.key) is not str:
            return code.call(PTR, "PyDict_GetItem", whole, code.python_object(source.key))
        # A string's look-up cannot fail, and this does not set the current exception aside.
        key = code.python_object(sys.intern(source.key))
        return code.call(PTR, "PyDict_GetItemWithError", whole, key)

    def _attribute(self, source: Attribute) -> Val:
        code, whole = self.code, self.fetch(source.whole)
        found = code.call(
            PTR, "PyObject_GetAttr", whole, code.python_object(sys.intern(source.name))
        )
        code.do("Py_DecRef", found)  # its owner holds it
        with code.when(found == 0, rare=True):
            code.do("PyErr_Clear")
        return found

    def check(self, guard: guards.Guard) -> None:
        _CHECKS[type(guard)](self, guard, self.fetch(guard.source))

    def has_type(self, found: Val, kind: type) -> None:
        self.require(found != 0)
        self.require(found.load(PTR, NDArray.TYPE) == self.code.python_object(kind))

    def equals(self, found: Val, value: object) -> None:
        code = self.code
        wanted = code.python_object(value)
        with code.when(found != wanted):
            self.has_type(found, type(value))
            if isinstance(value, tuple):
                self.require(found.load(I64, LENGTH) == tuple.__len__(value))
                for k, item in enumerate(tuple.__iter__(value)):
                    self.equals(found.load(PTR, TUPLE_ITEMS + k), item)
            elif type(value) is float:
                self.require(found.load(I64, SCALAR_VALUE) == wanted.load(I64, SCALAR_VALUE))
            else:
                operands = found, wanted, code.const(_EQUAL, I32)
                self.require(code.call(I32, "PyObject_RichCompareBool", *operands) == 1)

    def _typed(self, guard: guards.HasType, found: Val) -> None:
        self.has_type(found, guard.type)
        if guard.type is int:
            overflow = self.code.words(1)
            self.code.call(I64, "PyLong_AsLongLongAndOverflow", found, overflow)
            self.require(overflow.load(I32) == 0)

    def _sized(self, guard: guards.HasLength, found: Val) -> None:
        self.has_type(found, guard.type)
        self.require(found.load(I64, LENGTH) == guard.length)

    def _list_of(self, guard: guards.IsListOf, found: Val) -> None:
        self.has_type(found, list)
        with self.code.count(0, found.load(I64, LENGTH)) as k:
            self._typed(
                guards.HasType(guard.source, guard.type), found.load(PTR, LIST_ITEMS).load(PTR, k)
            )

    def _keyed(self, guard: guards.HasKeys, found: Val) -> None:
        code = self.code
        self._sized(guards.HasLength(guard.source, dict, len(guard.keys)), found)
        cursor, key = code.packed([0]), code.words(1)
        for wanted in guard.keys:
            code.call(I32, "PyDict_Next", found, cursor, key, code.const(0, PTR))
            self.equals(key.load(PTR), wanted)

    def _distinct(self, guard: guards.AreDistinct, found: Val) -> None:
        code, count = self.code, 1 + len(guard.others)
        objects = code.packed([found, *map(self.fetch, guard.others)])
        with code.count(0, count) as first, code.count(first + 1, count) as second:
            self.require(objects.load(PTR, first) != objects.load(PTR, second))

    def _ask_python(self, guard: ambient.Ambient) -> None:
        code = self.code
        answer = code.call(PTR, "PyObject_CallNoArgs", code.python_object(guard.holds))
        with code.when(answer == 0):  # as when Ctrl-C arrives there
            code.return_(0)
        code.do("Py_DecRef", answer)
        self.require(answer == code.python_object(True))

    def _new_stamp(self) -> Val:
        """A word that outlives the call. It starts as -1, which no version or token is."""
        name = f"stamp{next(self._stamps)}"
        return self.code.pointer(self.code.module.data(name, "internal global i64 -1"))

    def _unchanged_class(self, guard: ambient.ClassIsUnchanged, found: Val) -> None:
        """CPython clears the version when a class or a base changes, and a look-up renews it."""
        code, stamp = self.code, self._new_stamp()
        with code.when(found.load(I32, TYPE_VERSION).to(I64) != stamp.load(), rare=True):
            self._inherited(Inherited(guard.source.value, "__init__"))
            version = found.load(I32, TYPE_VERSION).to(I64)
            self._ask_python(guard)
            stamp.store(code.select(version == 0, code.const(-1), version))

    def _not_registered(self, guard: ambient.IsNotRegistered, found: Val) -> None:
        code, stamp = self.code, self._new_stamp()
        if self._abc_token is None:
            token = code.call(PTR, "PyObject_CallNoArgs", code.python_object(abc.get_cache_token))
            with code.when(token == 0, rare=True):
                code.return_(0)
            self._abc_token = code.call(I64, "PyLong_AsLongLong", token)
            code.do("Py_DecRef", token)
        with code.when(self._abc_token != stamp.load(), rare=True):
            self._ask_python(guard)
            stamp.store(self._abc_token)

    def _quiet(self, guard: ambient.ErrorsAreQuiet, found: Val) -> None:
        """Only if the settings were ever changed in this context is it worth asking NumPy."""
        code, settings = self.code, self.code.words(1)
        variable = importlib.import_module("numpy._core.umath")._extobj_contextvar
        unset = code.python_object(None)
        code.call(I32, "PyContextVar_Get", code.python_object(variable), unset, settings)
        code.do("Py_DecRef", settings.load(PTR))
        with code.when(settings.load(PTR) != unset, rare=True):
            self._ask_python(guard)

    def _same_faults(self, guard: ambient.FaultsRaise, found: Val) -> None:
        """Where no filter raises, it is enough that the filters are the same objects."""
        code, changed, done = self.code, self.code.label(), self.code.label()
        if guard.faults is None and ambient.FILTERS_ARE_GLOBAL:
            now = self._entry(Entry(Fixed(vars(warnings), "warnings"), "filters"))
            before = code.python_object(guard.accepted_filters)
            code.jump_if(now == 0, changed, rare=True)
            code.jump_if(
                now.load(PTR, NDArray.TYPE) != code.python_object(list), changed, rare=True
            )
            code.jump_if(now.load(I64, LENGTH) != before.load(I64, LENGTH), changed, rare=True)
            items, accepted = now.load(PTR, LIST_ITEMS), before.load(PTR, LIST_ITEMS)
            size = now.load(I64, LENGTH) * WORD
            code.jump_if(code.call(I32, "memcmp", items, accepted, size) != 0, changed, rare=True)
            code.jump(done)
        code.begin(changed)
        self._ask_python(guard)
        code.begin(done)

    def _cut_extent(self, guard: guards.HasCutExtent, found: Val) -> None:
        size = found.load(PTR, NDArray.SHAPE).load(I64, guard.axis)
        self.require(self.code.minimum(size, guard.limit) == guard.extent)

    def _array(self, guard: guards.IsArray, found: Val) -> None:
        code = self.code
        self.has_type(found, np.ndarray)
        # Equal dtypes need not be one object, nor even have one type number.
        dtype = found.load(PTR, NDArray.DTYPE)
        number, accepted = (dtype + Descriptor.TYPE_NUMBER).load(I32), code.const(0, I8) != 0
        for alias in {
            np.dtype(c).num for c in np.typecodes["All"] if np.dtype(c) == guard.type.dtype
        }:
            accepted |= number == alias
        flags = found.load(I32, NDArray.FLAGS) & (ALIGNED | WRITEABLE)
        accepted &= flags == (ALIGNED | WRITEABLE * guard.writeable)
        accepted &= (dtype + Descriptor.BYTE_ORDER).load(I8) != _FOREIGN_ORDER
        self.require(accepted & (found.load(I32, NDArray.NDIM) == guard.type.ndim))
        shape, strides = found.load(PTR, NDArray.SHAPE), found.load(PTR, NDArray.STRIDES)
        if guard.dense:
            step = code.const(guard.type.dtype.itemsize)
            for axis in reversed(guard.order):
                self.require(strides.load(I64, axis) == step)
                step *= shape.load(I64, axis)
            return
        steps = []
        for axis in guard.order:
            stride = strides.load(I64, axis)
            steps.append(code.select(shape.load(I64, axis) > 1, code.maximum(stride, -stride), 0))
        for outer, inner in itertools.combinations(steps, 2):
            self.require((outer >= inner if guard.may_tie else outer > inner) | (outer == 0))
        if steps and not guard.may_repeat:
            sizes = [shape.load(I64, axis) for axis in guard.order]
            repeats = ((size > 1) & (step == 0) for size, step in zip(sizes, steps, strict=True))
            is_empty = functools.reduce(operator.or_, (size == 0 for size in sizes))
            self.require(is_empty | ~functools.reduce(operator.or_, repeats))
        if not guard.is_c_order:
            each = (strides.load(I64, axis) for axis in guard.order)
            self.require(functools.reduce(operator.or_, each) != 0)


_FETCHES: dict[type, Callable[[Guards, Any], Val]] = {
    Argument: lambda self, source: self._arguments.load(PTR, source.position),
    Fixed: lambda self, source: self.code.python_object(source.value),
    Inherited: Guards._inherited,
    Item: Guards._item,
    Entry: Guards._entry,
    Attribute: Guards._attribute,
}
_CHECKS: dict[type, Callable[[Guards, Any, Val], None]] = {
    guards.IsUndefined: lambda self, guard, found: self.require(found == 0),
    guards.Is: lambda self, guard, found: self.require(found == self.fetch(guard.other)),
    guards.Equals: lambda self, guard, found: self.equals(found, guard.value),
    guards.HasType: Guards._typed,
    guards.HasLength: Guards._sized,
    guards.IsListOf: Guards._list_of,
    guards.HasKeys: Guards._keyed,
    guards.AreDistinct: Guards._distinct,
    ambient.ClassIsUnchanged: Guards._unchanged_class,
    ambient.IsNotRegistered: Guards._not_registered,
    ambient.ErrorsAreQuiet: Guards._quiet,
    ambient.FaultsRaise: Guards._same_faults,
    guards.IsArray: Guards._array,
    guards.HasCutExtent: Guards._cut_extent,
}
