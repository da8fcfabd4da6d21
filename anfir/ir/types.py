"""The types of nodes after specialisation. They describe machine data, not Python objects."""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

import attrs
import numpy as np

DType: TypeAlias = np.dtype[Any]
# A constant, a sum of the arguments' named extents (`extents.py`), or None for "known at run time".
Size: TypeAlias = int | str | None


class Type:
    __slots__ = ()


def dtype_name(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


@attrs.frozen
class Numeric(Type):
    dtype: DType = attrs.field(validator=attrs.validators.instance_of(np.dtype))
    shape: tuple[Size, ...] = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _extents(self) -> str:
        return "[" + ",".join("?" if size is None else str(size) for size in self.shape) + "]"


@attrs.frozen
class Scalar(Numeric):
    def __str__(self) -> str:
        return dtype_name(self.dtype)


@attrs.frozen
class Tensor(Numeric):
    """An immutable array of at least one dimension."""

    def __str__(self) -> str:
        return dtype_name(self.dtype) + self._extents()


@attrs.frozen
class Ref(Numeric):
    """A view of a mutable buffer: what an ndarray is."""

    def __str__(self) -> str:
        return "&" + dtype_name(self.dtype) + self._extents()


@attrs.define
class Rows(Type):
    """A mutable, growing list of rows: a Python list, a closure cell or a gradient's tape.

    Differentiation adds fields to a tape while it learns what the backward pass needs.
    """

    fields: list[Type]

    def __hash__(self) -> int:
        return hash(Rows)

    def __str__(self) -> str:
        return f"rows({', '.join(map(str, self.fields))})"


@attrs.frozen
class Tuple(Type):
    """The results of a call. Tuples are taken apart at once and never nest."""

    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.items))})"


@attrs.frozen
class Monad(Type):
    name: str

    def __str__(self) -> str:
        return self.name


@attrs.frozen
class Static(Type):
    """An operand that exists only at compile time: a graph, a dtype, a tuple of axes."""

    def __str__(self) -> str:
        return "static"


@attrs.frozen
class Object(Type):
    """A reference to a Python object."""

    def __str__(self) -> str:
        return "object"


@attrs.frozen
class Unknown(Type):
    """Any Python object; the type of every node before specialisation."""

    def __str__(self) -> str:
        return "?"


U, IO, STATIC, UNKNOWN, NOTHING = Monad("U"), Monad("IO"), Static(), Unknown(), Tuple(())
OBJECT = Object()
scalar_type = functools.cache(Scalar)
BOOL, INT, FLOAT, COMPLEX = (scalar_type(np.dtype(code)) for code in ("?", "i8", "f8", "c16"))
_PYTHON_TYPES: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}


def value_type(dtype: DType, shape: tuple[Size, ...]) -> Numeric:
    return Tensor(dtype, shape) if shape else scalar_type(dtype)


def type_of_constant(value: object) -> Type:
    if isinstance(value, np.generic):
        return scalar_type(value.dtype)
    return value if isinstance(value, Monad) else _PYTHON_TYPES.get(type(value), STATIC)


def without_sizes(type_: Type) -> Type:
    """The type with its extents erased. Two types are compatible if this makes them equal."""
    if isinstance(type_, Tensor | Ref):
        return type(type_)(type_.dtype, (None,) * type_.ndim)
    if isinstance(type_, Tuple):
        return Tuple(tuple(map(without_sizes, type_.items)))
    if isinstance(type_, Rows):
        return Rows([without_sizes(field) for field in type_.fields])
    return type_


def join_types(a: Type, b: Type) -> Type:
    """The join of two compatible types: it keeps the extents on which they agree."""
    if isinstance(a, Tensor | Ref) and isinstance(b, Tensor | Ref) and a != b:
        shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
        return type(a)(a.dtype, shape)
    return a


def is_float(type_: Type) -> bool:
    return isinstance(type_, Numeric) and type_.dtype.kind == "f"


def is_complex(type_: Type) -> bool:
    return isinstance(type_, Numeric) and type_.dtype.kind == "c"


def is_inexact(type_: Type) -> bool:
    """Whether the type is float or complex, and so can have a derivative."""
    return isinstance(type_, Numeric) and type_.dtype.kind in "fc"


def part_dtype(dtype: DType) -> DType:
    """The dtype of the real part. A real dtype is returned unchanged."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def complex_dtype(dtype: DType) -> DType:
    return np.promote_types(dtype, np.complex64)


LAZY_ZEROS_FROM = 32 << 20  # bytes of an array of zeros whose pages are left untouched
MAX_TINY = 64  # elements


def static_shape(type_: Type) -> tuple[int, ...] | None:
    shape = type_.shape if isinstance(type_, Numeric) else (None,)
    return shape if all(type(size) is int for size in shape) else None  # type: ignore[return-value]


def has_few_elements(type_: Type) -> bool:
    shape = static_shape(type_)
    return shape is not None and 0 < math.prod(shape) <= MAX_TINY


def is_tiny(type_: Type) -> bool:
    """Whether the type is an array value that fits in registers."""
    return type(type_) is Tensor and type_.dtype.kind != "c" and has_few_elements(type_)
