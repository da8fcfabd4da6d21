"""The guards of `passes.guards`, in machine code. A failed one jumps to the label `miss`."""

import functools
import importlib
import itertools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.backends.native.calling.host import LENGTH, LIST_ITEMS, TUPLE_ITEMS
from anfir.backends.native.llvm.code import Code, Val
from anfir.backends.native.llvm.forms import I8, I32, I64, PTR, WORD
from anfir.backends.native.runtime.ndarrays import ALIGNED, WRITEABLE, Descriptor, NDArray
from anfir.passes import guards
from anfir.passes.sources import Argument, Attribute, Entry, Fixed, Inherited, Item, Source

_FOREIGN_ORDER = ord(">")
_EQUAL = 2


class Guards:
    def __init__(self, code: Code, arguments: Val, miss: str) -> None:
        self.code, self._arguments, self._miss = code, arguments, miss
        self._found: dict[Source, Val] = {}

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
        key = sys.intern(source.key) if type(source.key) is str else source.key
        return code.call(PTR, "PyDict_GetItem", whole, code.python_object(key))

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
        self.has_type(found, type(value))
        operands = found, code.python_object(value), code.const(_EQUAL, I32)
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
            with code.when(key.load(PTR) != code.python_object(wanted)):
                self.equals(key.load(PTR), wanted)

    def _distinct(self, guard: guards.AreDistinct, found: Val) -> None:
        code, count = self.code, 1 + len(guard.others)
        objects = code.packed([found, *map(self.fetch, guard.others)])
        with code.count(0, count) as first, code.count(first + 1, count) as second:
            self.require(objects.load(PTR, first) != objects.load(PTR, second))

    def _quiet(self, guard: guards.ErrorsAreQuiet, found: Val) -> None:
        """Only if the settings were ever changed in this context is it worth asking NumPy."""
        code, settings = self.code, self.code.words(1)
        variable = importlib.import_module("numpy._core.umath")._extobj_contextvar
        unset = code.python_object(None)
        code.call(I32, "PyContextVar_Get", code.python_object(variable), unset, settings)
        code.do("Py_DecRef", settings.load(PTR))
        with code.when(settings.load(PTR) != unset, rare=True):
            answer = code.call(PTR, "PyObject_CallNoArgs", code.python_object(guard.holds))
            with code.when(answer == 0):  # as when Ctrl-C arrives there
                code.return_(0)
            code.do("Py_DecRef", answer)
            self.require(answer == code.python_object(True))

    def _unit_extent(self, guard: guards.HasUnitExtent, found: Val) -> None:
        is_unit = found.load(PTR, NDArray.SHAPE).load(I64, guard.axis) == 1
        self.require(is_unit if guard.is_unit else ~is_unit)

    def _array(self, guard: guards.IsArray, found: Val) -> None:
        code = self.code
        self.has_type(found, np.ndarray)
        # Equal dtypes need not be one object, nor even have one type number.
        dtype = found.load(PTR, NDArray.DTYPE)
        number, accepted = (dtype + Descriptor.TYPE_NUMBER).load(I32), code.const(0, I8) != 0
        for twin in {
            np.dtype(c).num for c in np.typecodes["All"] if np.dtype(c) == guard.type.dtype
        }:
            accepted |= number == twin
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
        for axis in guard.order if len(guard.order) > 1 else ():
            stride = strides.load(I64, axis)
            steps.append(code.select(shape.load(I64, axis) > 1, code.maximum(stride, -stride), 0))
        for outer, inner in itertools.combinations(steps, 2):
            self.require((outer >= inner) | (outer == 0))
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
    guards.ErrorsAreQuiet: Guards._quiet,
    guards.IsArray: Guards._array,
    guards.HasUnitExtent: Guards._unit_extent,
}
