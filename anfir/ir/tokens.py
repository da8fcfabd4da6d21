"""Reads the tokens, types and constants of one line of IR text."""

import ast
import contextlib
import re
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from anfir import loading
from anfir.ir import types
from anfir.ir.constants import PLAIN_NAME, WELL_KNOWN, Named, float_from_bits
from anfir.ir.dump import RESERVED
from anfir.ir.extents import SPELLING
from anfir.ir.nodes import OPERATORS, FuncGraph
from anfir.ir.types import DType, Size, Type

T = TypeVar("T")
MAX_NESTING = 100
_TOKEN = re.compile(
    rf"""\s*+(?:
        (?P<node>%[^{RESERVED}]+) | (?P<graph>@[^{RESERVED}]+) | (?P<object><{PLAIN_NAME}>)
      | (?P<string>b?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"))
      | (?P<number>-?(?:0x[0-9a-f]+|[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?|inf\b|nan\b))
      | (?P<word>[^\W\d]\w*) | (?P<end>\#.*|$) | (?P<mark>->|.)
    )""",
    re.VERBOSE,
)
DTYPES: dict[str, DType] = {types.dtype_name(np.dtype(c)): np.dtype(c) for c in "?bhilBHILefdFD"}
_WORDS = {"True": True, "False": False, "None": None, "Ellipsis": ...}
_SIMPLE_TYPES = {str(t): t for t in (types.U, types.IO, types.STATIC, types.OBJECT, types.UNKNOWN)}


class ParseError(ValueError):
    """Malformed IR text. `line` and `column` count from 1."""

    def __init__(self, cause: str, file: str, line: int, column: int, text: str) -> None:
        start = max(column - 60, 0)
        excerpt = "".join(c if c.isprintable() else " " for c in text[start : start + 120])
        super().__init__(
            f"{file}:{line}:{column}: {cause}\n  {excerpt}\n  {' ' * (column - 1 - start)}^"
        )
        self.line, self.column = line, column


class Line:
    """A tokeniser for one line. `kind` and `token` describe the next token."""

    def __init__(
        self, file: str, number: int, text: str, graph: Callable[["Line"], FuncGraph]
    ) -> None:
        self.file, self.number, self.text, self._graph = file, number, text, graph
        self._end = self._depth = self.column = 0
        self.kind = self.token = ""
        self.take()

    def fail(self, cause: str, column: int | None = None) -> NoReturn:
        raise ParseError(
            cause,
            self.file,
            self.number,
            1 + (self.column if column is None else column),
            self.text,
        )

    def expected(self, what: str) -> NoReturn:
        found = "the end of the line" if self.kind == "end" else repr(self.token[:40])
        self.fail(f"expected {what}, found {found}")

    def take(self) -> str:
        taken, found = self.token, _TOKEN.match(self.text, self._end)
        assert found is not None and found.lastgroup is not None
        self.kind, self._end = found.lastgroup, found.end()
        self.token, self.column = found[self.kind], found.start(self.kind)
        return taken

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.expected(repr(token))

    def expect_kind(self, kind: str, what: str) -> str:
        return self.take() if self.kind == kind else self.expected(what)

    def label(self) -> str:
        """Read raw text from the next token, an opening bracket, up to the closing bracket."""
        close = self.text.find(")", self._end)
        if close < 0:
            self.fail("this bracket is never closed")
        label, self._end = self.text[self._end : close], close + 1
        self.take()
        return label

    def items(self, read: Callable[[], T], brackets: str = "()") -> list[T]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.fail(f"brackets are nested more than {MAX_NESTING} deep")
        self.expect(brackets[0])
        found = []
        while not self.accept(brackets[1]):
            found.append(read())
            if self.token != brackets[1] and not self.accept(","):
                self.expected(f"',' or {brackets[1]!r}")
        self._depth -= 1
        return found

    def _single(self, read: Callable[[], T]) -> T:
        column, found = self.column, self.items(read)
        return (
            found[0]
            if len(found) == 1
            else self.fail("expected one item in these brackets", column)
        )

    def _dtype(self) -> DType:
        return (
            DTYPES[self.take()] if self.token in DTYPES else self.expected("a type, such as f64[3]")
        )

    def _size(self) -> Size:
        if named := SPELLING.match(self.text, self.column):
            self._end = named.end()
            self.take()
            return named[0]
        if self.token.isdecimal() and self.token.isascii() and len(self.token) < 20:
            return int(self.take())
        return None if self.accept("?") else self.expected("an extent")

    def type(self) -> Type:
        if self.token in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[self.take()]
        if self.token == "(":
            return types.Tuple(tuple(self.items(self.type)))
        if self.accept("rows"):
            return types.Rows(self.items(self.type))
        make = types.Ref if self.accept("&") else types.value_type
        dtype = self._dtype()
        return make(dtype, tuple(self.items(self._size, "[]")) if self.token == "[" else ())

    def _number(self, dtype: DType | None = None) -> Any:
        column = self.column
        if dtype is not None and dtype.kind == "c":
            self.expect("complex")
            return self._complex(dtype)
        try:
            if self.accept("bits"):
                bits = float_from_bits(self._single(self._number), dtype or types.FLOAT.dtype)
                return bits if dtype else float(bits)
            if dtype is not None and dtype.kind == "b" and self.token in ("True", "False"):
                return np.bool_(self.take() == "True")
            text = self.expect_kind("number", "a number")
            is_whole = "x" in text or text.lstrip("-").isdecimal()
            value = int(text, 16 if "x" in text else 10) if is_whole else float(text)
            with np.errstate(all="ignore"):
                return value if dtype is None else dtype.type(value)
        except ParseError:
            raise
        except (ValueError, OverflowError, TypeError) as error:
            self.fail(f"bad number: {error}", column)

    def _complex(self, dtype: DType, column: int | None = None) -> Any:
        part = types.part_dtype(dtype)
        if len(parts := self.items(lambda: self._number(part))) != 2:
            self.fail("expected two parts", column)
        return np.array(parts, part).view(dtype)[0]

    def _array(self, dtype: DType) -> Any:
        column, shape = self.column, self.items(self._size, "[]")
        elements = np.array(self.items(lambda: self._number(dtype)), dtype)
        if all(isinstance(size, int) for size in shape):
            with contextlib.suppress(ValueError):
                return elements.reshape(cast("list[int]", shape))
        self.fail(f"these are not the extents of {elements.size} elements", column)

    def _string(self) -> Any:
        column, text = self.column, self.expect_kind("string", "a string")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text)
        except (SyntaxError, ValueError) as error:
            self.fail(f"bad string: {error}", column)

    def _entry(self) -> tuple[Any, Any]:
        column = self.column
        is_name = (
            self.kind == "word"
            and self.text.startswith(":", self._end)
            and self.token not in _WORDS
        )
        key = self.take() if is_name else self.constant()
        try:
            hash(key)
        except TypeError:
            self.fail("this cannot be a key", column)
        self.expect(":")
        return key, self.constant()

    def mapping(self) -> dict[Any, Any]:
        return dict(self.items(self._entry, "{}"))

    def constant(self) -> Any:
        kind, token, column = self.kind, self.token, self.column
        if kind == "number" or token == "bits":
            return self._number()
        if kind in ("string", "graph"):
            return self._string() if kind == "string" else self._graph(self)
        if kind == "object" or self.accept("object"):
            name = self.take()[1:-1] if kind == "object" else str(self._single(self._string))
            return WELL_KNOWN.get(name, Named(name))
        if token in ("(", "["):
            return (
                tuple(self.items(self.constant))
                if token == "("
                else self.items(self.constant, "[]")
            )
        if token == "{":
            return self.mapping()
        self.expect_kind("word", "an operand")
        if token in DTYPES and self.token == "[":
            return self._array(DTYPES[token])
        if token in DTYPES:
            return self._single(lambda: self._number(DTYPES[token]))
        if token in ("dtype", "type"):
            return self._single(self._dtype if token == "dtype" else self.type)
        if token == "complex":
            return complex(self._complex(types.COMPLEX.dtype, column))
        if token not in _WORDS and token not in OPERATORS:
            loading.load_everything()
        if token in _WORDS or token in OPERATORS:
            return _WORDS[token] if token in _WORDS else OPERATORS[token]
        self.fail(f"unknown primitive `{token}`; if a plugin defines it, load the plugin", column)
