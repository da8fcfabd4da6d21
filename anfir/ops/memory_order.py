"""Memory order as a run-time value. See Note [Memory order] in `library/emit/orders.py`."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.memory_order import (
    code_of_array,
    code_of_order,
    miniature,
    order_in,
    order_of,
    strided_copy,
)
from anfir.ir.types import INT, Type
from anfir.ops.base import Primitive
from anfir.ops.memory import Holds
from anfir.ops.shapes import inverse_order

# A call as plain data, so that IR text and the cache can hold it: `(function, args, keywords)`.
# An argument is `("array", dtype, ndim)`, `("tuple", *arguments)` or `("constant", value)`.
Question = tuple[Any, tuple[Any, ...], tuple[tuple[str, Any], ...]]


def _argument(described: tuple[Any, ...], facts: Iterator[int]) -> Any:
    match described:
        case "array", dtype, ndim:
            return miniature(dtype, next(facts), [next(facts) for _ in range(ndim)])
        case "tuple", *items:
            return tuple(_argument(item, facts) for item in items)
    return described[1]


def trial_result(question: Question, facts: Sequence[int]) -> Any:
    """NumPy's result for miniature arrays, or None if they do not fit together.

    `facts` has, for each array in turn, its stride code and then its extents.
    """
    function, args, keywords = question
    given = iter(map(int, facts))
    positional = [_argument(x, given) for x in args]
    named = {name: _argument(x, given) for name, x in keywords}
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return np.asarray(function(*positional, **named))
    except (ValueError, IndexError, ArithmeticError):
        return None


class _StrideCode(Primitive):
    """`stride_code(ref, ranks_units=False)`: see `ir/memory_order.py`."""

    samples = ("np.array(matrix if number > 0 else matrix.T)",)

    def infer(self, ref: Node, *ranks_units: Node) -> Type:
        return INT

    def evaluate(self, ref: Any, ranks_units: bool = False) -> Any:
        return np.int64(code_of_array(ref, ranks_units))


class _ResultOrder(Primitive):
    """`result_order(question, answers, *facts)`: the stride code of NumPy's result.

    `answers` pairs the likely facts with their codes, so that a back end need not ask NumPy.
    """

    samples = _StrideCode.samples

    def infer(self, question: Node, answers: Node, *facts: Node) -> Type:
        return INT

    def evaluate(self, question: Question, answers: Sequence[Any], *facts: int) -> Any:
        known = (code for likely, code in answers if likely == facts)
        return np.int64(next(known, None) or _asked(_ByIdentity(question), facts) or answers[0][1])


class _ByIdentity:
    """Wraps a question to hash it by identity, since it may hold an unhashable slice."""

    def __init__(self, question: Question) -> None:
        self.question = question

    def __hash__(self) -> int:
        return id(self.question)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.question is self.question


@functools.lru_cache(1024)
def _asked(key: _ByIdentity, facts: Sequence[int]) -> int | None:
    result = trial_result(key.question, facts)
    return None if result is None else code_of_order(order_of(result))


class _NewInOrder(Holds):
    """`new_in_order(value, code)`. With the attr `reuse` it may be the value's memory."""

    samples = _StrideCode.samples

    def evaluate(self, value: Any, code: int) -> Any:
        order = order_in(int(code), value.ndim)
        return np.array(value.transpose(order), order="C").transpose(inverse_order(order))


class _NewStrided(Holds):
    """`new_strided(value, *steps)` has these strides, in elements. It may have the attr `reuse`."""

    samples = ("anfir.callback(np.square, indices, like=indices) * number",)

    def evaluate(self, value: Any, *steps: int) -> Any:
        return strided_copy(value, steps)


stride_code, result_order = _StrideCode("stride_code"), _ResultOrder("result_order")
new_in_order, new_strided = _NewInOrder("new_in_order"), _NewStrided("new_strided")
