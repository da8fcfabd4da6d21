"""Small real objects that stand in for values, so that Python and NumPy can be asked."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from anfir.errors import Unsupported
from anfir.library.model.staging import Raises
from anfir.library.model.values import (
    COMPLEX_SCALARS,
    Array,
    Growing,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    a_or_an,
    describe,
    python_type,
)
from anfir.ops import inverse_order

T = TypeVar("T")

_MAX_ATTEMPTS, _LONG = 200, 64


def laid_out(shape: Sequence[int], order: tuple[int, ...], dtype: Any) -> Any:
    return np.ones([shape[axis] for axis in order], dtype).transpose(inverse_order(order))


def example(value: Value) -> Any:
    if isinstance(value, Known):
        return value.value
    if isinstance(value, Number):
        return python_type(value)(1)
    if isinstance(value, Array):
        return laid_out([1 if n == 1 else 2 for n in value.type.shape], value.order, value.dtype)
    if isinstance(value, Record) and value.form in (tuple, list):
        return value.form(map(example, value.items))
    if isinstance(value, Record) and value.form is slice:
        return slice(*map(example, value.items))
    if isinstance(value, Record) and value.form in COMPLEX_SCALARS:
        return value.form(1)
    if isinstance(value, Record) and value.form is np.ndarray:
        return example(value.items[0])[..., 0].astype(value.detail.dtype)
    if isinstance(value, Opaque) and value.kind is str:
        return ""
    if isinstance(value, Growing):
        return []
    raise Unsupported(f"this use of {a_or_an(describe(value))} is not supported")


def ask(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call Python or NumPy now. If that fails, so will the compiled code."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (TypeError, ValueError, ArithmeticError, LookupError) as error:
        raise Raises(error) from None


def mismatch(function: Callable[..., Any], *args: Value) -> NoReturn:
    """No rule fits these arguments: a TypeError if Python says so, otherwise a refusal."""
    examples = [example(arg) for arg in args]
    try:
        ask(function, *examples)
    except Raises as failure:
        if isinstance(failure.error, TypeError):
            raise
    types = " and ".join(map(describe, args))
    raise Unsupported(f"`{function.__name__}` of {types} is not supported")


def fits_order(array: Any, order: tuple[int, ...]) -> bool:
    strides = [abs(array.strides[k]) for k in order if array.shape[k] > 1 and array.strides[k]]
    return all(a >= b for a, b in itertools.pairwise(strides))


def order_of(array: Any) -> tuple[int, ...]:
    """The axes from the longest stride to the shortest; C order wherever that is not wrong."""
    axes = tuple(range(array.ndim))
    if fits_order(array, axes):
        return axes
    return tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))


def _filled(shape: Sequence[int], dtype: Any) -> Any:
    """Floats sum to 1 along each row, as probabilities must. A square of numbers is invertible."""
    diagonal = np.eye(shape[-2], shape[-1]) if len(shape) > 1 else 0
    if dtype.kind != "f" or not shape or 0 in shape:
        return np.asarray(np.full(shape, 2) - diagonal, dtype)
    weights = np.ones(shape) + diagonal
    return (weights / weights.sum(-1, keepdims=True)).astype(dtype)


def _candidates(value: Value, sizes: Sequence[int]) -> Sequence[Any]:
    """Stand-ins for an argument, of which some combination should be valid."""
    if isinstance(value, Number):
        numbers = (0.5, 2, 1e6, -1e6) if value.dtype.kind == "f" else (2, 1, 100)
        return [python_type(value)(number) for number in numbers]
    if isinstance(value, Array):
        shapes = (
            [n if isinstance(n, int) and n <= _LONG else size for n in value.type.shape]
            for size in sizes
        )
        return [_filled(shape, value.dtype) for shape in shapes]
    if isinstance(value, Record) and value.form in (tuple, list):
        items = [_candidates(item, sizes) for item in value.items]
        return [value.form(each[k % len(each)] for each in items) for k in range(3)]
    return [example(value)]


def trial_arguments(
    args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Made-up arguments for a function that we can only try, to see what it gives."""
    values = [*args, *kwargs.values()]
    given = [
        v.value for v in values if isinstance(v, Known) and type(v.value) is int and v.value > 0
    ]
    combinations = itertools.product(
        *(_candidates(value, [2, 1, *given, _LONG]) for value in values)
    )
    for each in itertools.islice(combinations, _MAX_ATTEMPTS):
        yield each[: len(args)], dict(zip(kwargs, each[len(args) :], strict=True))
