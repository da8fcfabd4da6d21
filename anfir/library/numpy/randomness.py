"""NumPy's random numbers. NumPy itself draws them, so the stream is its own and it advances."""

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.basics.python_calls import python_call
from anfir.library.model.staging import call
from anfir.library.model.trials import first_result
from anfir.library.model.values import NONE, Array, Value


def is_source(kind: type) -> bool:
    """Without loading np.random, which takes a while."""
    random = sys.modules.get("numpy.random")
    return random is not None and kind in (random.Generator, random.RandomState)


def makes_source(function: object) -> bool:
    random = sys.modules.get("numpy.random")
    names = ("default_rng", "RandomState", "seed") if random else ()
    return any(function is getattr(random, name) for name in names)


def draw(
    kind: type, name: str, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    """Call a method of a generator. A scratch one shows the type of the result."""
    if "out" in kwargs:
        raise Unsupported(f"`{name}` with `out` is not supported")
    if name == "shuffle":
        return _shuffle(function, *args, *kwargs.values())
    scratch = getattr(kind(np.random.PCG64(0)) if name != "seed" else kind(), name)
    for model in first_result(scratch, args, kwargs):
        if model is None or isinstance(model, np.ndarray | np.generic | int | float):
            return python_call(function, args, kwargs, like=model, only_looks=False)
    raise Unsupported(f"the type of the result of this call of `{name}` cannot be worked out")


def _shuffled_positions(shuffle: Any, count: int) -> Any:
    shuffle(positions := np.arange(count))
    return positions


def _shuffle(function: Value, array: Value = NONE, *axis: Value) -> Value:
    """The same swaps, made on positions, so that the data and its gradient stay native."""
    if axis:
        raise Unsupported("`shuffle` with an axis is not supported", "shuffle a transposed view")
    if not (isinstance(array, Array) and array.ndim and array.writeable):
        raise Unsupported("shuffling anything but a writeable array is not supported")
    order = python_call(_shuffled_positions, [function, call(len, array)], like=np.arange(1))
    return call(operator.setitem, array, ..., call(operator.getitem, array, order))


def new_source(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """`default_rng(seed)`, `RandomState(seed)`, or `seed(seed)` for the global one."""
    like = None if function.__name__ == "seed" else function(0)
    return python_call(function, args, kwargs, like=like)
