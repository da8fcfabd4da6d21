"""Builds Python objects from machine values, through the C API."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir.backends.llvm.code import Code, Val, Variable
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, WORD
from anfir.backends.native.arrays import Array, Held, load_all, word_count
from anfir.backends.native.runtime.memory import HEADER, OBJECT_WORD, Block, List
from anfir.backends.native.runtime.ndarrays import NDArray, api
from anfir.ir.types import Rows, Scalar, Type
from anfir.ops import layouts
from anfir.ops.boxing import checked
from anfir.ops.packed_rows import MIN_PACKED, PackedRows

Maker = Callable[[], Val]
Leaves = Iterator[tuple[Type, Any]]
_MOST_PARTS = 64  # of a dict or a call; more would cost more to compile than they save


def is_plain(layout: layouts.Layout) -> bool:
    """Whether native code can build the object by itself."""
    match layout:
        case layouts.Tuple(items) | layouts.List(items):
            return all(map(is_plain, items))
        case layouts.Call(_, items) | layouts.Dict(_, items):
            return len(items) <= _MOST_PARTS and all(map(is_plain, items))
        case layouts.Rows(item):
            return is_plain(item)
        case layouts.Union(_, options):
            return len(options) <= _MOST_PARTS and all(is_plain(x.layout) for x in options)
        case layouts.Invoke(_, layouts.Tuple([_, layouts.Tuple(), layouts.Dict()]) as parts):
            return is_plain(parts)
    return isinstance(layout, layouts.Constant | layouts.PythonNumber | layouts.Leaf | layouts.View)


class Boxer:
    """Each method gives a new reference, or null with an exception set."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._lists: Val | None = None  # from address to list, so that one list stays one
        self._is_in_list = False

    def prepare(self, types: Sequence[Type]) -> None:
        if any(isinstance(type_, Rows) for type_ in types):
            self._lists = self.code.call(PTR, "PyDict_New")

    def finish(self) -> None:
        if self._lists is not None:
            self.code.do("Py_DecRef", self._lists)

    def constant(self, value: object) -> Val:
        return self.shared(self.code.python_object(value))

    def python_number(self, value: Val) -> Val:
        if value.form.lanes == 2:
            return self.code.call(PTR, "PyComplex_FromDoubles", value.lane(0), value.lane(1))
        if value.kind == "f":
            return self.code.call(PTR, "PyFloat_FromDouble", value)
        name = "PyBool_FromLong" if value.kind == "b" else "PyLong_FromLongLong"
        return self.code.call(PTR, name, value.to(I64))

    def leaf(self, type_: Type, held: Held) -> Val:
        """As the NumPy back end would hold it."""
        code = self.code
        if isinstance(held, Array):
            return self._array(held)
        if isinstance(type_, Rows):
            return self._rows(type_, held)
        if not isinstance(type_, Scalar):
            found = held.load(PTR, OBJECT_WORD)  # null in a filler
            return self.shared(code.select(found == 0, code.python_object(None), found))
        operands = code.packed([held]), code.python_object(type_.dtype), code.const(0, PTR)
        return code.call(PTR, api(code, "PyArray_Scalar"), *operands)

    def _array(self, array: Array) -> Val:
        dtype = self.code.python_object(array.dtype), array.dtype.itemsize
        return self.code.call(PTR, "anfir_box", array.block, *dtype, *array.layout(), array.data)

    def sequence(self, kind: str, items: Sequence[Maker]) -> Val:
        """A "Tuple" or a "List"."""
        code = self.code
        whole = code.variable(code.call(PTR, f"Py{kind}_New", len(items)))
        with code.when(whole.get() != 0) as done:
            failed = code.label()
            for position, make in enumerate(items):
                item = make()
                code.jump_if(item == 0, failed, rare=True)
                code.call(I32, f"Py{kind}_SetItem", whole.get(), position, item)
            code.jump(done)
            code.begin(failed)
            code.do("Py_DecRef", whole.get())
            whole.set(0)
        return whole.get()

    def plain(self, layout: layouts.Layout, leaves: Leaves) -> Val:
        """What `Assembler.build` gives, for a layout that `is_plain`."""

        def each(items: Sequence[layouts.Layout]) -> list[Maker]:
            return [functools.partial(self.plain, item, leaves) for item in items]

        match layout:
            case layouts.Tuple(items):
                return self.sequence("Tuple", each(items))
            case layouts.List(items):
                return self.sequence("List", each(items))
            case layouts.Call(function, items):
                return self.call(function, each(items))
            case layouts.Dict(keys, items):
                return self.using(each(items), functools.partial(self._dict, keys))
            case layouts.Rows(item):
                return self._list(item, *next(leaves))
            case layouts.Union():
                return self._option(layout, leaves)
            case layouts.Invoke(expected, layouts.Tuple([function, args, kwargs])):
                assert isinstance(args, layouts.Tuple) and isinstance(kwargs, layouts.Dict)
                parts = each([function, *args.items, *kwargs.items])
                invoke = functools.partial(self._vectorcall, keywords=tuple(kwargs.keys))
                return self._of_class(self.using(parts, invoke), expected)
            case layouts.View():
                return self.call(np.ndarray.view, each([layouts.LEAF]))
            case layouts.Constant(value):
                return self.constant(value)
            case layouts.PythonNumber():
                return self.python_number(next(leaves)[1])
        return self.leaf(*next(leaves))

    def using(self, items: Sequence[Maker], use: Callable[..., Val]) -> Val:
        """`use` borrows the items. It does not run if one of them fails."""
        code, made, exits = self.code, [], []
        result = code.variable(code.const(0, PTR))
        for make in items:
            made.append(make())
            exits.append(code.label())
            code.jump_if(made[-1] == 0, exits[-1], rare=True)
        result.set(use(*made))
        for item, failed in zip(made[::-1], exits[::-1], strict=True):
            code.do("Py_DecRef", item)
            code.begin(failed)
        return result.get()

    def _vectorcall(self, function: Val, *operands: Val, keywords: tuple[object, ...] = ()) -> Val:
        code = self.code
        names = code.python_object(keywords) if keywords else code.const(0, PTR)
        count = len(operands) - len(keywords)
        return code.call(PTR, "PyObject_Vectorcall", function, code.packed(operands), count, names)

    def _of_class(self, found: Val, expected: type) -> Val:
        if expected is object:
            return found
        code, result = self.code, self.code.variable(found)
        with code.when(found != 0):
            with code.when(found.load(PTR, NDArray.TYPE) != code.python_object(expected), True):
                result.set(self.call(checked, [lambda: found, lambda: self.constant(expected)]))
        return result.get()

    def _dict(self, keys: Sequence[object], *values: Val) -> Val:
        code = self.code
        whole = code.variable(code.call(PTR, "PyDict_New"))
        for key, value in zip(keys, values, strict=True):
            with code.when(whole.get() != 0):
                self._enter(whole.get(), code.python_object(key), value, whole)
        return whole.get()

    def _enter(self, table: Val, key: Val, value: Val, result: Variable) -> None:
        """Set an item of a dict. If that fails, so does `result`."""
        with self.code.when(self.code.call(I32, "PyDict_SetItem", table, key, value) != 0, True):
            self.code.do("Py_DecRef", result.get())
            result.set(0)

    def _option(self, union: layouts.Union, leaves: Leaves) -> Val:
        (_, tag), *slots = itertools.islice(leaves, 1 + union.width)
        result = self.code.variable(self.code.const(0, PTR))
        for k, option in enumerate(union.items):
            with self.code.when(tag == k):
                result.set(self.plain(option.layout, (slots[at] for at in option.slots)))
        return result.get()

    def _filled(self, type_: Rows, rows: Val, length: Val, make: Callable[[Leaves], Val]) -> Val:
        """A list with an item for each of the first rows."""
        code = self.code
        result = code.variable(code.call(PTR, "PyList_New", length))
        with code.when(result.get() != 0) as done, code.count(0, length) as i:
            start = rows.load(PTR, List.STORAGE) + HEADER + i * (WORD * word_count(type_.fields))
            item = make(zip(type_.fields, load_all(type_.fields, start), strict=True))
            with code.when(item == 0, rare=True):
                code.do("Py_DecRef", result.get())
                result.set(0)
                code.jump(done)
            code.call(I32, "PyList_SetItem", result.get(), i, item)
        return result.get()

    def _list(self, item: layouts.Layout, type_: Type, rows: Val) -> Val:
        assert isinstance(type_, Rows) and self._lists is not None
        code, lists, is_inner = self.code, self._lists, self._is_in_list

        def filled() -> Val:
            self._is_in_list = True
            make = functools.partial(self.plain, item)
            made = self._filled(type_, rows, rows.load(I64, List.LENGTH), make)
            self._is_in_list = is_inner
            return made

        # An inner list that only its row holds cannot be met again.
        may_recur = rows.load(I64, Block.COUNT) > 1 if is_inner else code.const(True, BIT)
        key, result = (code.variable(code.const(0, PTR)) for _ in range(2))
        with code.when(may_recur):
            key.set(code.call(PTR, "PyLong_FromVoidPtr", rows + 1))  # `_rows` has the address
            with code.when(key.get() != 0):
                result.set(self.shared(code.call(PTR, "PyDict_GetItem", lists, key.get())))
        with code.when((result.get() == 0) & (~may_recur | (key.get() != 0))):
            result.set(filled())
            with code.when((result.get() != 0) & (key.get() != 0)):
                self._enter(lists, key.get(), result.get(), result)
        code.do("Py_DecRef", key.get())
        return result.get()

    def leaves(self, types: Sequence[Type], values: Sequence[Held]) -> list[Maker]:
        pairs = zip(types, values, strict=True)
        return [lambda pair=pair: self.leaf(*pair) for pair in pairs]  # type: ignore[misc]

    def call(self, function: Callable[..., Any], items: Sequence[Maker]) -> Val:
        callee = self.code.python_object(function)
        if len(items) <= _MOST_PARTS:
            return self.using(items, functools.partial(self._vectorcall, callee))
        # A tuple holds many items with less code.
        call = functools.partial(self.code.call, PTR, "PyObject_CallObject", callee)
        return self.using([lambda: self.sequence("Tuple", items)], call)

    def _rows(self, type_: Rows, rows: Val) -> Val:
        code, length = self.code, rows.load(I64, List.LENGTH)
        is_numbers = bool(type_.fields) and all(isinstance(x, Scalar) for x in type_.fields)
        is_packed = code.const(is_numbers, BIT) & (length >= MIN_PACKED)
        row = functools.partial(self.plain, layouts.Tuple([layouts.LEAF] * len(type_.fields)))
        result = code.variable(self._filled(type_, rows, code.select(is_packed, 0, length), row))
        if is_numbers:
            with code.when(is_packed):
                code.do("Py_DecRef", result.get())
                result.set(self._packed(type_.fields, rows))
        with code.when(result.get() != 0):
            made, lists = result.get(), self._lists
            assert lists is not None
            key = lambda: code.call(PTR, "PyLong_FromVoidPtr", rows)  # noqa: E731
            result.set(self.call(dict.setdefault, [lambda: self.shared(lists), key, lambda: made]))
        return result.get()

    def _packed(self, fields: Sequence[Any], rows: Val) -> Val:
        *offsets, size = (WORD * word_count(fields[:k]) for k in range(len(fields) + 1))
        names, formats = list(map(str, offsets)), [field.dtype for field in fields]
        row_type = np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
        )
        stored = rows.load(PTR, List.STORAGE) + HEADER, rows.load(I64, List.LENGTH) * size
        copy = functools.partial(self.code.call, PTR, "PyBytes_FromStringAndSize", *stored)
        return self.call(functools.partial(PackedRows, row_type), [copy])

    def shared(self, pointer: Val) -> Val:
        self.code.do("Py_IncRef", pointer)
        return pointer
