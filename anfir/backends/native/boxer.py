"""Builds Python objects from machine values, through the C API."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir.backends.llvm.code import Code, Val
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
_MOST_PARTS = 64  # more would cost more to compile than they save
_SINGLE = layouts.Constant | layouts.PythonNumber | layouts.Leaf | layouts.View
# Added to the address of a list's block, for the key under which what it became is remembered.
_AS_LIST, _AS_IDENTITY = 1, 2


def is_plain(layout: layouts.Layout) -> bool:
    """Whether native code builds the object by itself."""
    return _parts(layout) <= _MOST_PARTS


def _parts(layout: layouts.Layout) -> float:
    """Infinite if only Python can build it. Tuples and lists need little code, and are free."""
    match layout:
        case layouts.Tuple(items) | layouts.List(items):
            return sum(map(_parts, items))
        case layouts.Call(function, items):
            return sum(map(_parts, items), 0 if function in (slice, range) else len(items))
        case layouts.Dict(_, items) | layouts.Instance(_, _, items):
            return sum(1 + _parts(x.item if isinstance(x, layouts.Cell) else x) for x in items)
        case layouts.Rows(inner) | layouts.Shared(_, _, inner):
            return 4 + _parts(inner)
        case layouts.Union(_, options):
            return sum(1 + _parts(option.layout) for option in options)
        case layouts.Invoke(_, layouts.Tuple([_, layouts.Tuple(), layouts.Dict()]) as parts):
            return _parts(parts)
    return 0 if isinstance(layout, _SINGLE) else math.inf


def _blank(cls: Any) -> object:
    return cls.__new__(cls)


class Boxer:
    """Each method gives a new reference, or null with an exception set."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._lists: Val | None = None  # from address to list, so that one list stays one
        self._is_in_row = False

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
                made = self.code.call(PTR, "PyDict_New")
                return self._with_entries(made, "PyDict_SetItem", keys, items, leaves)
            case layouts.Instance(cls, names, items):
                made = self.call(_blank, each([layouts.Constant(cls)]))
                return self._with_entries(made, "PyObject_GenericSetAttr", names, items, leaves)
            case layouts.Rows(item):
                type_, rows = next(leaves)
                length = rows.load(I64, List.LENGTH)
                return self._once(rows, _AS_LIST, lambda: self._list(item, type_, rows, length))
            case layouts.Shared(position, width, contents):
                own = list(itertools.islice(leaves, width))
                build = functools.partial(self.plain, contents, iter(own))
                return self._once(own[position][1], _AS_IDENTITY, build)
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

    def _with_entries(
        self,
        made: Val,
        setter: str,
        keys: Sequence[object],
        items: Sequence[layouts.Layout],
        leaves: Leaves,
    ) -> Val:
        """Fills a new dict or instance. The key of an empty cell is left out."""
        code, whole = self.code, self.code.variable(made)
        with code.when(made != 0) as done:
            failed = code.label()

            def enter(key: object, value: Val) -> None:
                code.jump_if(value == 0, failed, rare=True)
                status = code.call(I32, setter, made, code.python_object(key), value)
                code.do("Py_DecRef", value)
                code.jump_if(status != 0, failed, rare=True)

            for key, item in zip(keys, items, strict=True):
                if isinstance(item, layouts.Cell):
                    type_, cell = next(leaves)
                    with code.when(cell.load(I64, List.LENGTH) != 0):
                        enter(key, self._row(item.item, type_, cell, code.const(0)))
                else:
                    enter(key, self.plain(item, leaves))
            code.jump(done)
            code.begin(failed)
            code.do("Py_DecRef", made)
            whole.set(0)
        return whole.get()

    def _option(self, union: layouts.Union, leaves: Leaves) -> Val:
        (_, tag), *slots = itertools.islice(leaves, 1 + union.width)
        result = self.code.variable(self.code.const(0, PTR))
        for k, option in enumerate(union.items):
            with self.code.when(tag == k):
                result.set(self.plain(option.layout, (slots[at] for at in option.slots)))
        return result.get()

    def _row(self, item: layouts.Layout, type_: Type, rows: Val, i: Val) -> Val:
        assert isinstance(type_, Rows)
        start = rows.load(PTR, List.STORAGE) + HEADER + i * (WORD * word_count(type_.fields))
        was_in_row, self._is_in_row = self._is_in_row, True
        made = self.plain(item, zip(type_.fields, load_all(type_.fields, start), strict=True))
        self._is_in_row = was_in_row
        return made

    def _list(self, item: layouts.Layout, type_: Type, rows: Val, length: Val) -> Val:
        code = self.code
        result = code.variable(code.call(PTR, "PyList_New", length))
        with code.when(result.get() != 0) as done, code.count(0, length) as i:
            made = self._row(item, type_, rows, i)
            with code.when(made == 0, rare=True):
                code.do("Py_DecRef", result.get())
                result.set(0)
                code.jump(done)
            code.call(I32, "PyList_SetItem", result.get(), i, made)
        return result.get()

    def _once(self, block: Val, role: int, make: Maker) -> Val:
        """The same object each time that the block is met."""
        code, lists = self.code, self._lists
        assert lists is not None
        # What only its row holds cannot be met again.
        may_recur = block.load(I64, Block.COUNT) > 1 if self._is_in_row else code.const(True, BIT)
        key, result = (code.variable(code.const(0, PTR)) for _ in range(2))
        with code.when(may_recur):
            key.set(code.call(PTR, "PyLong_FromVoidPtr", block + role))
            with code.when(key.get() != 0):
                result.set(self.shared(code.call(PTR, "PyDict_GetItem", lists, key.get())))
        with code.when((result.get() == 0) & (~may_recur | (key.get() != 0))):
            result.set(made := make())
            with code.when((made != 0) & (key.get() != 0)):
                with code.when(code.call(I32, "PyDict_SetItem", lists, key.get(), made) != 0):
                    code.do("Py_DecRef", made)
                    result.set(0)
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
        row = layouts.Tuple([layouts.LEAF] * len(type_.fields))
        result = code.variable(self._list(row, type_, rows, code.select(is_packed, 0, length)))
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
