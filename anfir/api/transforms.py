"""The transforms that give a compiled function. Each also works inside compiled code."""

import abc
import functools
import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import attrs
import numpy as np

from anfir.api.compile import Function, require_callable
from anfir.api.functions import inherited
from anfir.backends.native.runtime.threads import thread_count
from anfir.calling import transforms
from anfir.calling.transforms import ByName, Transformed

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])
Positions = int | Sequence[int]


class CustomFunction(Function[P, R_co], Protocol[P, R_co]):
    def defvjp(self, fwd: Callable[P, tuple[Any, Any]], bwd: Callable[[Any, Any], Any]) -> None: ...


class CustomForward(Function[P, R_co], Protocol[P, R_co]):
    def defjvp(self, rule: F) -> F: ...


TRANSFORMS: list[Callable[..., Any]] = []


class InCompiledCode(abc.ABC):
    """What a transform is given for `fn` when compiled code calls it. See `inner_calls.py`."""

    @abc.abstractmethod
    def transformed(self, *layers: object) -> object: ...


def _transformed(fn: Any, *layers: object) -> Any:
    """`layers` are the options of each transform, innermost first."""
    if isinstance(fn, InCompiledCode):
        return fn.transformed(*layers)
    require_callable(fn)
    kind, options = inherited(fn)
    return kind(functools.reduce(Transformed, layers, fn), options)


def _also_compiled(transform: F) -> F:
    TRANSFORMS.append(transform)
    return transform


def _positions(argnums: Any) -> int | tuple[int, ...]:
    if isinstance(argnums, Sequence):
        return tuple(map(operator.index, argnums))
    return operator.index(argnums)


def _bytes(memory: Any) -> int | None:
    if memory is None:
        return None
    if not isinstance(memory, numbers.Real) or isinstance(memory, bool):
        raise TypeError(f"`memory` must be a number of bytes, not {memory!r}")
    if not float(memory) >= 0:
        raise ValueError(f"`memory` cannot be {memory!r} bytes")
    return max(int(min(float(memory), 2**60)), 1)


def _axes(axes: Any, *words: object) -> Any:
    if isinstance(axes, Mapping):
        return ByName((key, _axes(inner, *words)) for key, inner in axes.items())
    if isinstance(axes, tuple | list):
        return tuple(_axes(inner, *words) for inner in axes)
    if (axes is None or isinstance(axes, str)) and axes not in words:
        raise ValueError(f"an axis here is an int or {' or '.join(map(repr, words))}, not {axes!r}")
    return axes if axes in words else operator.index(axes)


@_also_compiled
def grad(
    fn: Callable[P, Any], argnums: Positions = 0, has_aux: bool = False, memory: int | None = None
) -> Function[P, Any]:
    """The gradient of a function that returns one float, by the arguments at `argnums`.

    With `has_aux`, `fn` returns `(value, aux)` and the result is `(gradient, aux)`.
    A loop that would store more than `memory` bytes runs parts of itself twice instead.
    """
    options = transforms.Gradient(_positions(argnums), False, bool(has_aux), _bytes(memory))
    return cast("Function[P, Any]", _transformed(fn, options))


@_also_compiled
def value_and_grad(
    fn: Callable[P, R], argnums: Positions = 0, has_aux: bool = False, memory: int | None = None
) -> Function[P, tuple[R, Any]]:
    """Like `grad`, but the result is `(what fn returns, gradient)`."""
    options = transforms.Gradient(_positions(argnums), True, bool(has_aux), _bytes(memory))
    return cast("Function[P, tuple[R, Any]]", _transformed(fn, options))


@_also_compiled
def jacobian(
    fn: Callable[P, Any], argnums: Positions = 0, has_aux: bool = False, sparse: bool = False
) -> Function[P, Any]:
    """The derivative of each output by each argument, of shape `out.shape + arg.shape`.

    It takes forward mode where there are no more inputs than outputs, and otherwise reverse mode.
    With `sparse`, it is a `scipy.sparse.csr_array` of shape `(out.size, arg.size)`.
    """
    options = transforms.Jacobian(_positions(argnums), bool(has_aux), is_sparse=bool(sparse))
    return cast("Function[P, Any]", _transformed(fn, options))


@_also_compiled
def hessian(
    fn: Callable[P, Any], argnums: Positions = 0, has_aux: bool = False, sparse: bool = False
) -> Function[P, Any]:
    """The Jacobian of the Jacobian."""
    inner = transforms.Jacobian(_positions(argnums), bool(has_aux))
    layers = inner, attrs.evolve(inner, is_square=True, is_sparse=bool(sparse))
    return cast("Function[P, Any]", _transformed(fn, *layers))


@_also_compiled
def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Function[..., Any]:
    """`fn` for each item along `in_axes`, with the results stacked along `out_axes`.

    Both mirror the arguments or results as far down as need be. None is for what is not mapped.
    """
    options = transforms.Vmap(_axes(in_axes, None), _axes(out_axes, None))
    return cast("Function[..., Any]", _transformed(fn, options))


@_also_compiled
def shard(
    fn: Callable[P, R], in_axes: Any = 0, out_axes: Any = 0, parts: int | None = None
) -> Function[P, R]:
    """`fn` on parts of the arguments, cut along `in_axes`, on threads.

    The results are concatenated along `out_axes`, or added where that is "sum". There are as many
    parts as threads, unless `parts` says otherwise. A Dask array has one for each chunk, on Dask.
    """
    from anfir.api.dask_tasks import Chunks  # which loads the compiler

    count = thread_count() if parts is None else operator.index(parts)
    if count < 1:
        raise ValueError(f"`parts` must be at least 1, not {count}")
    options = transforms.Shard(_axes(in_axes, None), _axes(out_axes, "sum"), count, Chunks)
    return cast("Function[P, R]", _transformed(fn, options))


@_also_compiled
def checkpoint(fn: Callable[P, R]) -> Function[P, R]:
    """`fn` itself, except that a gradient runs it again in place of storing its values."""
    return cast("Function[P, R]", _transformed(fn, transforms.Checkpoint()))


@_also_compiled
def custom_vjp(fn: Callable[P, R]) -> CustomFunction[P, R]:
    """`fn`, with the derivative that `.defvjp(fwd, bwd)` then gives it.

    `fwd(*args)` returns `(out, saved)`, and `bwd(saved, g)` one gradient for each argument.
    """
    return cast("CustomFunction[P, R]", _transformed(fn, transforms.CustomVjp()))


@_also_compiled
def custom_jvp(fn: Callable[P, R]) -> CustomForward[P, R]:
    """`fn`, with the derivative that `.defjvp(rule)` then gives it.

    `rule(primals, tangents)` returns `(out, tangent)`, and is linear in the tangents.
    """
    return cast("CustomForward[P, R]", _transformed(fn, transforms.CustomJvp()))


@_also_compiled
def mixed_precision(fn: Callable[P, R], dtype: Any) -> Function[P, R]:
    """`fn` on float arguments cast to `dtype`. Results come back in the caller's dtype."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"the working precision must be float32 or float64, not {np.dtype(dtype)}")
    options = transforms.MixedPrecision(np.dtype(np.dtype(dtype).str))
    return cast("Function[P, R]", _transformed(fn, options))
