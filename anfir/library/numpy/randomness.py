"""NumPy's random numbers. NumPy itself draws them, so the stream is its own and it advances."""

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import example
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.staging import call, require
from anfir.library.abstract.values import NONE, Array, Value
from anfir.library.emit import arrays
from anfir.library.numpy.choices import chosen
from anfir.library.numpy.draw_slopes import reparameterised
from anfir.library.numpy.draws import Sampler, acting_call, sample

_BEFORE_OUT = {  # the parameters of each method that can fill an array
    "random": ("size", "dtype"),
    "standard_normal": ("size", "dtype"),
    "standard_exponential": ("size", "dtype", "method"),
    "standard_gamma": ("shape", "size", "dtype"),
}


def is_source(kind: type) -> bool:
    """Without loading np.random, which takes a while."""
    random = sys.modules.get("numpy.random")
    return random is not None and kind in (random.Generator, random.RandomState)


def makes_source(function: object) -> bool:
    random = sys.modules.get("numpy.random")
    names = ("default_rng", "RandomState", "seed") if random else ()
    return any(function is getattr(random, name) for name in names)


def draw(
    kind: type, name: str, holder: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    """Call a method of a generator. `holder` is the generator, or the bound method if known."""
    sampler, count = Sampler(kind, name, holder), len(args)
    return without_unions(
        [*args, *kwargs.values()],
        lambda xs: _draw(sampler, xs[:count], dict(zip(kwargs, xs[count:], strict=True))),
    )


def _draw(sampler: Sampler, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    kind, name, _ = sampler
    if kind.__name__ == "Generator" and name in _BEFORE_OUT:
        named = dict(zip((*_BEFORE_OUT[name], "out"), args, strict=False))
        is_valid = len(named) == len(args) and named.keys().isdisjoint(kwargs)
        if is_valid and (named | dict(kwargs)).get("out", NONE) != NONE:
            return _draw_into(sampler.method(), **named, **kwargs)
    if kwargs.get("out", NONE) != NONE:
        raise Unsupported(f"`{name}` with `out` is not supported")
    if name == "shuffle":
        return _shuffle(sampler.method(), *args, *kwargs.values())
    for rewrite in (reparameterised, chosen):
        if (found := rewrite(sampler, args, kwargs)) is not None:
            return found
    return sample(sampler, args, kwargs)


def _filled_copy(method: Any, out: Any, /, **options: Any) -> Any:
    return np.ascontiguousarray(method(**options, out=np.empty_like(out))).reshape(out.shape)


def _draw_into(function: Value, /, out: Value, **options: Value) -> Value:
    """Python fills an array of its own, so that the write to `out` is one that we see."""
    if not isinstance(out, Array):
        raise Unsupported("`out` must be one array")
    arrays.require_writeable(out, "output array")
    sides = out.node, ops.transpose(out.node, arrays.c_order(out.ndim)[::-1])
    require(ops.bitwise_or(*map(ops.is_contiguous, sides)), ValueError, "`out` must be contiguous")
    drawn = acting_call(_filled_copy, [function, out], options, like=example(out), only_looks=False)
    call(operator.setitem, out, ..., drawn)
    return out


def _shuffled_positions(shuffle: Any, count: int) -> Any:
    shuffle(positions := np.arange(count))
    return positions


def _shuffle(function: Value, array: Value = NONE, *axis: Value) -> Value:
    """The same swaps, made on positions, so that the data and its gradient stay native."""
    if axis:
        raise Unsupported("`shuffle` with an axis is not supported", "shuffle a transposed view")
    if not (isinstance(array, Array) and array.ndim and array.writeable):
        raise Unsupported("shuffling anything but a writeable array is not supported")
    order = acting_call(_shuffled_positions, [function, call(len, array)], {}, like=np.arange(1))
    return call(operator.setitem, array, ..., call(operator.getitem, array, order))


def new_source(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """`default_rng(seed)`, `RandomState(seed)`, or `seed(seed)` for the global one."""
    like = None if function.__name__ == "seed" else function(0)
    return acting_call(function, args, kwargs, like=like)
