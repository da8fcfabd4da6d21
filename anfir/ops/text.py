"""The operations on strings that loops repeat. The operands are of the exact class `str`."""

from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.types import BOOL, INT, OBJECT, Type
from anfir.ops.base import Primitive


class _OfText(Primitive):
    result: Type
    samples = ("len([k for k in indices if 'abc'[k:] + 'a' == 'ca' * ord('abc'[k])])",)

    def infer(self, *operands: Node) -> Type:
        return self.result


class _TextLength(_OfText):
    result = INT

    def evaluate(self, text: str) -> Any:
        return np.int64(len(text))


class _TextCode(_OfText):
    """`text_code(text, position)`: the code point there. The position is within bounds."""

    result = INT

    def evaluate(self, text: str, position: int) -> Any:
        return np.int64(ord(text[position]))


class _TextEqual(_OfText):
    result = BOOL

    def evaluate(self, a: str, b: str) -> Any:
        return np.bool_(a == b)


class _TextLess(_OfText):
    result = BOOL
    samples = ("len([k for k in indices if 'abc'[k] < 'b'])",)

    def evaluate(self, a: str, b: str) -> Any:
        return np.bool_(a < b)


class _TextSlice(_OfText):
    """`text_slice(text, start, count)`. Neither is negative, and the end clips the slice."""

    result = OBJECT

    def evaluate(self, text: str, start: int, count: int) -> str:
        return text[start : start + count]


class _TextConcatenate(_OfText):
    result = OBJECT

    def evaluate(self, a: str, b: str) -> str:
        return a + b


text_length, text_code = _TextLength("text_length"), _TextCode("text_code")
text_equal, text_slice = _TextEqual("text_equal"), _TextSlice("text_slice")
text_less, text_concatenate = _TextLess("text_less"), _TextConcatenate("text_concatenate")
