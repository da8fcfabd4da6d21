"""How a function that only computes gets its value from SciPy, and its derivatives from a twin.

The twin is a definition that takes the same arguments, and gives the same dtypes. SciPy's call
comes first, so the twin need not check its arguments. What no derivative needs of it is dead code.
"""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from anfir import ops
from anfir.calling.transforms import stop_gradient
from anfir.errors import CompileError, Unsupported
from anfir.ir.types import is_inexact
from anfir.library.abstract.models import Model
from anfir.library.abstract.registry import ONLY_UNDER_DERIVATIVES, STAND_INS, definition, rule
from anfir.library.abstract.staging import Raises, call, current, known
from anfir.library.abstract.values import (
    Record,
    Value,
    is_record,
    python_number,
)
from anfir.library.emit import arrays, slopes
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.numpy.long_tail import is_data
from anfir.ops.slopes import differentiated_as

F = TypeVar("F", bound=Callable[..., Any])


@intrinsic
def constants_from(function: Value, ndim: Value, *args: Value) -> Value:
    """A Python function's array of float64, through which no derivative passes."""
    count: Any = known(ndim, "a number of axes")
    return python_call(function, list(map(_held, args)), like=np.zeros((1,) * count))


@definition()
def unknown_by(parameter: Any) -> Any:
    """1, with NaN for all its derivatives: the factor for a constant that is not quite one."""
    return np.exp(slopes.differentiated_as(0.0, np.nan * parameter))


def _plain(value: Value) -> Value:
    """A model may have a tuple that SciPy takes in its place."""
    method = getattr(value.form, "as_argument", None) if is_record(value, Model) else None  # type: ignore[attr-defined]
    return call(method, value) if method else value


def _held(value: Value) -> Value:
    return call(stop_gradient, value)


def _run(module: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(importlib.import_module(module), name)(*args, **kwargs)


def _part(whole: Any, path: Sequence[int], dtype: Any, *shape: int) -> Any:
    for position in path:
        whole = whole[position]
    if (np.result_type(whole), np.shape(whole)) != (dtype, shape):
        raise CompileError("the derivative of this call of SciPy is not supported")
    return whole


def _joined(found: Value, twin: Value, path: tuple[int, ...] = ()) -> Value:
    if isinstance(twin, Record):
        items = (_joined(found, x, (*path, k)) for k, x in enumerate(twin.items))
        return Record(twin.form, tuple(items))
    node = arrays.contents(twin)
    dtype, sizes = node.numeric.dtype, ops.shape(node)
    if not is_inexact(node.type):
        raise Unsupported("this call gives integers, which have no derivative")
    like = np.zeros((1,) * len(sizes), dtype)[()]
    value = arrays.contents(
        python_call(_part, [found, path, dtype, *map(python_number, sizes)], like=like, acts=False)
    )
    value = ops.reshape(value, *sizes) if sizes else value
    return arrays.result(differentiated_as(ops.stop_gradient(value), node))


def twin_of(module: str, *names: str, takes_name: bool = False) -> Callable[[F], F]:
    """Register a definition as the twin of the function of its name, or of those of these names."""

    def register(twin: F) -> F:
        definition()(twin)
        for name in names or (twin.__name__,):
            STAND_INS[module, name] = build = _rule_for(module, name, twin, *[name] * takes_name)
            ONLY_UNDER_DERIVATIVES.add(rule(build)(build))
        return twin

    return register


def _rule_for(
    module: str, name: str, twin: Callable[..., Any], *first: str
) -> Callable[..., Value]:
    def compile_it(*args: Value, **kwargs: Value) -> Value:
        if not current.stage.serves_derivative:
            raise Unsupported(f"calling `{module}.{name}` is supported only under a derivative")
        args = tuple(map(_plain, args))
        kwargs = {key: _plain(value) for key, value in kwargs.items()}
        if not all(map(is_data, (*args, *kwargs.values()))):
            raise Unsupported(f"this call of `{name}` is not supported")
        named = {key: _held(value) for key, value in kwargs.items()}
        found = python_call(
            _run, [module, name, *map(_held, args)], named, like=object(), acts=False
        )
        try:
            return _joined(found, call(twin, *first, *args, **kwargs))
        except Raises as failure:  # only SciPy knows its error
            raise Unsupported(f"this call of `{name}` is not supported: {failure}") from None

    return compile_it
