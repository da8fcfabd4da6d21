"""Calling a library function on made-up arguments, to see the type of its result."""

import contextlib
import itertools
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from anfir.library.abstract.examples import example
from anfir.library.abstract.values import Array, Known, Number, Record, Value, python_type

_MAX_ATTEMPTS, _LONG = 200, 64


def _filled(shape: Sequence[int], dtype: Any) -> Any:
    """A sample array. Float rows sum to 1, as probabilities must, and squares are invertible."""
    diagonal = np.eye(shape[-2], shape[-1]) if len(shape) > 1 else 0
    if dtype.kind not in "fc" or not shape or 0 in shape:
        return np.asarray(np.full(shape, 2) - diagonal, dtype)
    weights = np.ones(shape) + diagonal
    phase = 1 + 1j if dtype.kind == "c" and len(shape) == 1 else 1  # or a result may come out real
    return (phase * weights / weights.sum(-1, keepdims=True)).astype(dtype)


def _candidates(value: Value, sizes: Sequence[int]) -> Sequence[Any]:
    """Stand-ins for an argument, of which some combination should be valid."""
    if isinstance(value, Number):
        numbers = (0.5, 2, 1e6, -1e6) if value.dtype.kind in "fc" else (2, 1, 100)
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


def _trial_arguments(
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


class _Muted:
    """A stream that drops what the compiling thread writes."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._thread = stream, threading.get_ident()

    def write(self, text: str) -> Any:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _without_effects() -> Iterator[None]:
    """No warning or text comes out, and NumPy's global random stream stays where it is."""
    random = sys.modules.get("numpy.random")  # if it is not loaded, nobody has seeded it
    state = random and random.get_state(legacy=False)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            contextlib.redirect_stdout(_Muted(sys.stdout)),
            contextlib.redirect_stderr(_Muted(sys.stderr)),
        ):
            yield
    finally:
        if random:
            random.set_state(state)


def arrays_in(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return [value]
    is_nested = isinstance(value, (tuple, list))
    return [array for item in value for array in arrays_in(item)] if is_nested else []


def first_result(
    function: Callable[..., Any], args: Sequence[Value], kwargs: Mapping[str, Value]
) -> list[Any]:
    """What the first trial that succeeds gives, in a list; an empty one if all fail.

    A failure says nothing about the real data, so it never becomes a raise. The arrays are
    read-only, so a function that writes to an argument always fails.
    """
    with _without_effects():
        for some_args, some_kwargs in _trial_arguments(args, kwargs):
            for array in arrays_in([some_args, [*some_kwargs.values()]]):
                array.flags.writeable = False
            try:
                return [function(*some_args, **some_kwargs)]
            except Exception:  # any library's complaint about arguments that were made up
                continue
    return []
