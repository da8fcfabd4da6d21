"""`scipy.fft`. SciPy computes the transforms, through the rule that those of `np.fft` have."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import FALSE, NONE, Array, Known, Value, lift
from anfir.library.emit.numbers import index_node
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.fourier import MANY_AXES, ONE_AXIS, default_axes, samples_of, transform
from anfir.library.numpy.long_tail import call_pure
from anfir.library.scipy.twins import twin_of

_MODULE = "scipy.fft"


@definition()
def _in_place(x: Any, result: Any) -> Any:
    """SciPy writes over a complex operand, unless it had to pad a copy of it."""
    for axis in range(x.ndim):
        if result.shape[axis] > x.shape[axis]:
            return result
    corner = x[tuple(slice(size) for size in result.shape)]
    corner[...] = result
    return corner


def _rule_for(name: str) -> Callable[..., Value]:
    usual = default_axes(name)

    def over_many(
        x: Value,
        s: Value = NONE,
        axes: Value = usual,
        norm: Value = NONE,
        overwrite_x: Value = FALSE,
        workers: Value = NONE,
        *,
        plan: Value = NONE,
    ) -> Value:
        if plan != NONE:
            raise Unsupported("a transform with a `plan` is not supported")
        result = transform(_MODULE, name, x, s, axes, norm, workers)
        is_complex = isinstance(x, Array) and x.dtype.kind == "c"
        if is_complex and name.startswith(("fft", "ifft")) and known(overwrite_x, "`overwrite_x`"):
            return call(_in_place, x, result)
        return result

    def over_one(
        x: Value,
        n: Value = NONE,
        axis: Value = Known(-1),
        norm: Value = NONE,
        overwrite_x: Value = FALSE,
        workers: Value = NONE,
        *,
        plan: Value = NONE,
    ) -> Value:
        return over_many(x, n, axis, norm, overwrite_x, workers, plan=plan)

    return over_one if name in ONE_AXIS else over_many


def _cosine_rule_for(name: str) -> Callable[..., Value]:
    def compile_it(*args: Value, **kwargs: Value) -> Value:
        function = getattr(sys.modules[_MODULE], name)
        try:
            given = inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            return call_pure(function, args, kwargs)
        given.apply_defaults()
        x, type_, lengths, axes, norm, overwrite_x, workers, orthogonalize = map(
            lift, given.arguments.values()
        )
        is_usual = known(orthogonalize, "`orthogonalize`") in (None, norm == Known("ortho"))
        if not is_usual or known(overwrite_x, "`overwrite_x`"):
            return call_pure(function, args, kwargs)
        number: Any = known(type_, "`type`")
        return transform(_MODULE, name, x, lengths, axes, norm, workers, number)

    return compile_it


def _next_fast_len(target: Value, real: Value = FALSE) -> Value:
    function, length = sys.modules[_MODULE].next_fast_len, ops.constant_or(index_node(target))
    if length is not None and isinstance(real, Known):
        return lift(ask(function, length, real.value))
    return python_call(function, [target, real], like=1)


@definition()
def fftshift(x: Any, axes: Any = None) -> Any:
    return np.fft.fftshift(x, axes)


@definition()
def ifftshift(x: Any, axes: Any = None) -> Any:
    return np.fft.ifftshift(x, axes)


@definition()
def fftfreq(n: int, d: float = 1.0) -> Any:
    return np.fft.fftfreq(n, d)


@definition()
def rfftfreq(n: int, d: float = 1.0) -> Any:
    return np.fft.rfftfreq(n, d)


@twin_of(_MODULE, "hfft2", "hfftn", "ihfft2", "ihfftn", takes_name=True)
def _hermitian(name: str, x: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    """The real transform in the other direction, with the spectrum conjugated."""
    other: Any = "backward" if norm == "forward" else norm if norm == "ortho" else "forward"
    chosen = (-2, -1) if axes is None and name.endswith("2") else axes
    if name.startswith("i"):
        return np.fft.rfftn(x, s, chosen, other).conj()
    return np.fft.irfftn(np.conj(x), s, chosen, other)


for _name in (*ONE_AXIS, *MANY_AXES):
    _build = _rule_for(_name)
    STAND_INS[_MODULE, _name] = rule(_build, samples=samples_of(_name))(_build)
for _name in ["dct", "idct", "dst", "idst", "dctn", "idctn", "dstn", "idstn"]:
    _build = _cosine_rule_for(_name)
    STAND_INS[_MODULE, _name] = rule(_build, samples=["f(matrix)", "f(stack, 3, 5, 1, 'ortho')"])(
        _build
    )
STAND_INS[_MODULE, "next_fast_len"] = _next_fast_len
rule(_next_fast_len, samples=["f(97)", "f(int(vector[0]) + 131, real=True)"])(_next_fast_len)
STAND_INS.update({(_MODULE, f.__name__): f for f in (fftshift, ifftshift, fftfreq, rfftfreq)})
