"""How constants are written in IR text, and when two of them are the same."""

import builtins
import operator
import re
import struct
from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numpy as np

from anfir.ir.nodes import FuncGraph, Operator
from anfir.ir.types import Type, dtype_name

PLAIN_NAME = r"[\w. \[\]]+"


@attrs.frozen
class Named:
    """Stands for an object in parsed IR text that is not in `WELL_KNOWN`. Only its name is kept."""

    name: str


class TupleInText:
    """A constant that IR text, structural equality and the cache know as a tuple.

    The primitive that takes it reads it back, in `from_text`.
    """

    __slots__ = ()

    def as_tuple(self) -> tuple[object, ...]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.as_tuple())


def as_in_text(value: Any) -> Any:
    return value.as_tuple() if isinstance(value, TupleInText) else value


def _is_exception(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


# The objects that IR text may name. The parser looks here, and never imports.
WELL_KNOWN: dict[str, object] = {
    **{name: value for name, value in vars(builtins).items() if _is_exception(value)},
    **{f.__name__: f for f in (ascii, format, getattr, list, range, repr, slice, str, tuple)},
    **{f"operator.{name}": getattr(operator, name) for name in operator.__all__},
    **{f.__name__: f for f in (bool, float, int, isinstance, print)},
    "list.append": list.append,
    "numpy.linalg.LinAlgError": np.linalg.LinAlgError,
}


def name_of(value: Any) -> str:
    if isinstance(value, Named):
        return value.name
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(name, str):
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    module = (getattr(value, "__module__", None) or "builtins").removeprefix("_")
    return name if module == "builtins" else f"{module}.{name}"


def _is_machine_data(value: object) -> bool:
    """A NumPy number, array or dtype that the text can spell."""
    dtype = value.dtype if isinstance(value, np.ndarray | np.generic) else value
    return isinstance(dtype, np.dtype) and dtype.char in "?bhilqBHILQefdFD" and dtype.isnative


def _float_text(value: Any) -> str:
    """The shortest text that reads back to the same bits."""
    number, text = np.asarray(value), str(value)
    for candidate in (text, f"-{text}"):
        if np.asarray(float(candidate), number.dtype).tobytes() == number.tobytes():
            return candidate
        if text.startswith("-"):
            break
    return f"bits(0x{number.view(f'u{number.itemsize}').item():x})"


def _complex_text(value: Any) -> str:
    return f"complex({_float_text(value.real)}, {_float_text(value.imag)})"


def float_from_bits(bits: int, dtype: np.dtype[Any]) -> Any:
    return np.array(bits, f"u{dtype.itemsize}").view(dtype)[()]


def constant_text(value: Any, graph_names: Mapping[FuncGraph, str]) -> str:
    def text(value: Any) -> str:
        value = as_in_text(value)
        kind = type(value)
        if kind is FuncGraph or isinstance(value, Operator):
            return graph_names[value] if kind is FuncGraph else str(value.name)
        if kind is int:
            return str(value) if value.bit_length() <= 256 else hex(value)
        if kind is float:
            return _float_text(value)
        if kind is complex:
            return _complex_text(value)
        if kind in (bool, str, bytes) or value is None or value is ...:
            return repr(value)
        if kind is tuple:
            return f"({', '.join(map(text, value))}{',' * (len(value) == 1)})"
        if kind is list:
            return f"[{', '.join(map(text, value))}]"
        if kind is dict:
            return "{" + ", ".join(f"{key(k)}: {text(v)}" for k, v in value.items()) + "}"
        if _is_machine_data(value):
            if isinstance(value, np.dtype):
                return f"dtype({dtype_name(value)})"
            shape = f"[{','.join(map(str, value.shape))}]" if isinstance(value, np.ndarray) else ""
            digits = map(
                {"f": _float_text, "c": _complex_text}.get(value.dtype.kind, str), value.flat
            )
            return f"{dtype_name(value.dtype)}{shape}({', '.join(digits)})"
        if isinstance(value, Type):
            return f"type({value})"
        name = name_of(value)
        return f"<{name}>" if re.fullmatch(PLAIN_NAME, name) else f"object({name!r})"

    def key(name: Any) -> str:
        is_word = type(name) is str and re.fullmatch(r"[a-z_][a-z0-9_]*", name)
        return name if is_word and name not in ("inf", "nan") else text(name)

    return text(value)


def _contents(value: Any) -> Hashable:
    return isinstance(value, np.ndarray), value.dtype.str, value.shape, value.tobytes()


def constant_key(value: Any) -> Hashable:
    """A key that is equal for constants with the same type and bits. Other objects go by name."""
    if _is_machine_data(value):
        return ("dtype", value.str) if isinstance(value, np.dtype) else _contents(value)
    if type(value) in (float, complex):
        return type(value).__name__, struct.pack("<dd", value.real, value.imag)
    if type(value) is int:
        return "int", hex(value)
    if type(value) in (bool, str, bytes) or isinstance(value, Type | Operator):
        return type(value).__name__, str(value) if isinstance(value, Type) else repr(value)
    return "object", name_of(value)


def same_constant(a: Any, b: Any) -> bool:
    if constant_key(a) != constant_key(b):
        return False
    if a is b or isinstance(a, Named) or isinstance(b, Named):
        return True
    if isinstance(a, np.ndarray | np.generic) and isinstance(b, np.ndarray | np.generic):
        return _contents(a) == _contents(b)  # the name of an array may leave elements out
    # Two functions, two classes, or two objects that do not print their state may have one name.
    printer: object = type(a).__repr__
    return bool(a == b) if callable(a) or printer is object.__repr__ else True
