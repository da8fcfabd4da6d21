"""One call of a method of a NumPy generator: natively if it is plain, and otherwise in Python."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import BOOL, FLOAT, INT, DType
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import example
from anfir.library.abstract.staging import current
from anfir.library.abstract.trials import first_result
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    is_python_number,
    is_record,
    lift,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.ops import draws

Named = Mapping[str, Value]
Tests = Callable[..., Sequence[Any]]


def _unsigned(x: Any) -> Any:
    """Finite and not negative. NumPy counts -0.0 as negative."""
    return ops.greater(ops.divide(1.0, x), 0.0)


def _any(*_: Node) -> list[Node]:
    return []


def _positive(*parameters: Node) -> list[Node]:
    return [ops.greater(x, 0) for x in parameters]


def _scaled(*parameters: Node) -> list[Node]:
    return [_unsigned(parameters[-1])]


def _ascending(low: Node, high: Node, *_: Node) -> list[Node]:
    return [ops.less(low, high)]


# For each method: the dtypes of its parameters, and tests under which NumPy accepts them. They may
# be stricter than NumPy's, which is asked about whatever fails them.
_F, _I = FLOAT.dtype, INT.dtype
_PLAIN: dict[str, tuple[Sequence[DType], Tests]] = {
    **dict.fromkeys(["random", "random_sample", *draws.TAKE_EXTENTS], ((), _any)),
    **dict.fromkeys(["standard_normal", "standard_exponential", "standard_cauchy"], ((), _any)),
    **dict.fromkeys(["exponential", "rayleigh"], ([_F], _scaled)),
    **dict.fromkeys(["normal", "lognormal", "laplace", "logistic"], ([_F, _F], _scaled)),
    **dict.fromkeys(["gumbel", "vonmises"], ([_F, _F], _scaled)),
    **dict.fromkeys(["standard_gamma", "standard_t", "chisquare"], ([_F], _positive)),
    **dict.fromkeys(["pareto", "power", "weibull"], ([_F], _positive)),
    **dict.fromkeys(["beta", "f", "wald"], ([_F, _F], _positive)),
    "gamma": ([_F, _F], lambda shape, scale: [_unsigned(shape), _unsigned(scale)]),
    "uniform": ([_F, _F], lambda low, high: [_unsigned(ops.subtract(high, low))]),
    "triangular": (
        [_F, _F, _F],
        lambda a, mode, b: [ops.less_equal(a, mode), ops.less_equal(mode, b), ops.less(a, b)],
    ),
    "poisson": ([_F], lambda rate: [_unsigned(rate), ops.less(rate, 1e18)]),
    "geometric": ([_F], lambda p: [ops.greater(p, 0.0), ops.less_equal(p, 1.0)]),
    "binomial": (
        [_I, _F],
        lambda n, p: [ops.greater_equal(n, 0), _unsigned(p), ops.less_equal(p, 1.0)],
    ),
    "integers": ([_I, _I, BOOL.dtype], _ascending),
    "randint": ([_I, _I], _ascending),
    "choice": ([_I], _positive),
}


class Sampler(NamedTuple):
    """A method of a generator. `holder` is the generator, or the bound method if that is known."""

    kind: type
    name: str
    holder: Value

    def method(self) -> Value:
        if isinstance(self.holder, Known):
            return self.holder
        return python_call(getattr, [self.holder, self.name], like=object(), is_pure=True)

    def sibling(self, name: str) -> Sampler:
        """Another method of the same generator."""
        if not isinstance(self.holder, Known):
            return self._replace(name=name)
        method, published = getattr(example(self.holder).__self__, name), getattr(np.random, name)
        # A warm start finds the global generator's methods by their names.
        return Sampler(self.kind, name, Known(published if published == method else method))

    def bind(self, args: Sequence[Value], kwargs: Named) -> dict[str, Value] | None:
        """Every parameter by name, in NumPy's order. None if the arguments do not fit."""
        if self.name in draws.TAKE_EXTENTS:
            return None if kwargs else {"size": tuple_of(args) if args else NONE}
        try:
            bound = _signature(self.kind, self.name).bind(*args, **kwargs)
        except (TypeError, ValueError):
            return None
        bound.apply_defaults()
        return {name: lift(value) for name, value in bound.arguments.items()}


@functools.cache
def scratch(kind: type) -> Any:
    """A generator whose stream nobody sees."""
    return kind(np.random.PCG64(0))


@functools.cache
def _signature(kind: type, name: str) -> inspect.Signature:
    return inspect.signature(getattr(scratch(kind), name))


def acting_call(function: Any, args: Sequence[object], kwargs: Named, **how: Any) -> Value:
    """A call of Python that moves a generator on."""
    return python_call(function, args, kwargs, acts=True, **how)


def _may_be_native() -> bool:
    """A replay takes each draw from the log."""
    return not current.stage.facts.is_open


def sample(sampler: Sampler, args: Sequence[Value], kwargs: Named, like: Any = None) -> Value:
    """The draw as it is written. `like` is an example of its result, if the caller has one."""
    named = sampler.bind(args, kwargs) if sampler.name in _PLAIN and _may_be_native() else None
    if named and (plain := _plain(sampler, named)) is not None:
        return plain
    like = trial(sampler, args, kwargs) if like is None else like
    keeps_order = any(isinstance(x, Array) and x.ndim > 1 for x in (*args, *kwargs.values()))
    return acting_call(
        sampler.method(), args, kwargs, like=like, only_looks=False, keeps_order=keeps_order
    )


def trial(sampler: Sampler, args: Sequence[Value], kwargs: Named) -> Any:
    """An example of a method's result, from a new generator."""
    kind, name, _ = sampler
    method = getattr(kind(np.random.PCG64(0)) if name != "seed" else kind(), name)
    for model in first_result(method, args, kwargs):
        if model is None or isinstance(model, np.ndarray | np.generic | int | float):
            return model
    raise Unsupported(f"the type of the result of this call of `{name}` cannot be worked out")


def is_single(value: Value) -> bool:
    """Whether it is one number, of a size that the machine can hold."""
    if isinstance(value, Known) and type(value.value) is int:
        return -(2**63) <= value.value < 2**63
    return isinstance(value, Number) or is_python_number(value)


def _single(value: Value, dtype: DType) -> Node | None:
    """A number as NumPy's C routine gets it, if converting it cannot fail."""
    if not is_single(value):
        return None
    given = np.dtype(python_type(value))
    fits = np.can_cast(given, dtype) and (given.kind != "b" or dtype.kind != "i")
    return arrays.contents(value, dtype) if fits else None


def _plain(sampler: Sampler, named: dict[str, Value]) -> Value | None:
    kind, name, holder = sampler
    size, (dtypes, _) = named.pop("size"), _PLAIN[name]
    if named.get("high") == NONE and name != "uniform":
        named |= {"low": Known(0), "high": named["low"]}
    keys = sorted(named, key=lambda key: key == "dtype")  # in `integers` a number follows it
    numbers, options = keys[: len(dtypes)], keys[len(dtypes) :]
    if any(named[key] != lift(_signature(kind, name).parameters[key].default) for key in options):
        return None
    extents = size.items if isinstance(size, Record) and is_record(size, tuple, list) else [size]
    if not extents:  # the result is an array without axes
        return None
    sizes: Any = [] if size == NONE else [_single(extent, _I) for extent in extents]
    nodes: Any = {key: _single(named[key], x) for key, x in zip(numbers, dtypes, strict=True)}
    if any(node is None for node in (*sizes, *nodes.values())):
        return None
    require_accepted(sampler, nodes, sizes)
    held = holder.node if isinstance(holder, Opaque) else example(holder)
    is_whole = name in ("poisson", "geometric") or _I in dtypes
    dtype = _I if is_whole else _F
    if sizes:
        arrays.require_addressable(sizes, dtype)
    drawn = draws.PlainDraw(kind.__name__, name, held, sizes, nodes).emit(dtype)
    return arrays.allocate(drawn) if sizes else Number(drawn, python=name != "integers")


def _rehearse(kind: type, name: str, shape: Sequence[int], given: Mapping[str, Any]) -> None:
    draws.draw(kind.__name__, name, scratch(kind), shape, given)


def require_accepted(sampler: Sampler, given: Mapping[str, Node], sizes: Sequence[Node]) -> None:
    """Raise what NumPy raises for these parameters, before anything is drawn."""
    kind, name, _ = sampler
    nodes = [ops.stop_gradient(node) for node in given.values()]
    tests = [*_PLAIN[name][1](*nodes), *(ops.greater_equal(size, 0) for size in sizes)]
    every = [ops.reduce_min(x, arrays.c_order(x.numeric.ndim)) for x in tests]

    def ask_numpy() -> Value:
        shape = tuple_of(Number(size, python=True) for size in sizes)
        values = Record(dict, tuple(map(arrays.result, nodes)), tuple(given))
        return python_call(_rehearse, [kind, name, shape, values], like=None)

    branch(arrays.all_of(every), lambda: NONE, ask_numpy)
