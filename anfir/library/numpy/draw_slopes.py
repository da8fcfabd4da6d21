"""The derivatives of a draw by its location and scale.

NumPy makes such a draw as `location + scale * noise`, and the noise takes the same bits from the
stream whatever the two are. So under a derivative we ask NumPy for the noise alone, which is the
draw with a location of 0 and a scale of 1, and do its arithmetic ourselves.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import FLOAT
from anfir.library.abstract.staging import Raises, call, current, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Number,
    Value,
    is_complex_value,
    is_list,
    is_numeric,
    is_record,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.numpy.creation import given_sizes
from anfir.library.numpy.draws import Named, Sampler, require_accepted, sample, scratch, trial
from anfir.ops import draws
from anfir.ops.slopes import differentiated_as

_SHIFTED = "normal", "lognormal", "uniform", "laplace", "logistic", "gumbel"
_SCALED = "exponential", "rayleigh", "gamma"  # by their last parameter
_ZERO, _ONE = Known(0.0), Known(1.0)


def reparameterised(sampler: Sampler, args: Sequence[Value], kwargs: Named) -> Value | None:
    """None if no derivative can reach a location or a scale."""
    if not current.stage.derivative_order:
        return None
    if sampler.name not in (*_SHIFTED, *_SCALED, "multivariate_normal"):
        return None
    if (named := sampler.bind(args, kwargs)) is None:
        return None
    if sampler.name == "multivariate_normal":
        return _around_mean(sampler, named)
    size = named.pop("size")
    if all(isinstance(x, Known) for x in named.values()) or not all(map(_is_data, named.values())):
        return None
    given = {key: arrays.numeric(value) for key, value in named.items()}
    if any(map(is_complex_value, given.values())):
        return None
    nodes = {key: arrays.contents(value, FLOAT.dtype) for key, value in given.items()}
    require_accepted(sampler, nodes, ())
    sizes = _shape([*nodes.values()], size)
    drawn = _from_noise(sampler, given, [*nodes.values()], sizes)
    return arrays.allocate(drawn) if sizes or size != NONE else Number(drawn, python=True)


def _is_data(value: Value) -> bool:
    return is_numeric(value) or is_list(value) or is_record(value, tuple)


def _shape(parameters: Sequence[Node], size: Value) -> list[Node]:
    common = arrays.common_shape(parameters)
    if size == NONE:
        return common
    sizes = given_sizes(size)
    message = "the size is not compatible with the shape of the parameters"
    if len(common) > len(sizes):
        raise Raises(ValueError(message))
    require(arrays.fits(common, sizes), ValueError, message)
    return sizes


def _from_noise(
    sampler: Sampler, given: Named, parameters: Sequence[Node], sizes: Sequence[Node]
) -> Node:
    kind, name, _ = sampler
    if name == "lognormal":
        sampler = sampler.sibling("normal")
    standard = [_ZERO, _ONE] if name in _SHIFTED else [*[*given.values()][:-1], _ONE]
    noise = _floats(sampler, standard, sizes)
    *rest, scale = (arrays.stretched(x, sizes) if x.numeric.ndim else x for x in parameters)
    if name in _SCALED:
        return ops.multiply(scale, noise)
    (location,) = rest
    if name == "uniform":
        scale = ops.subtract(scale, location)
    if rounds_once(kind, sampler.name):
        drawn = draws.multiply_add(scale, noise, location)
    else:
        drawn = ops.add(location, ops.multiply(scale, noise))
    return _exponential(drawn) if name == "lognormal" else drawn


def _floats(sampler: Sampler, parameters: Sequence[Value], sizes: Sequence[Node]) -> Node:
    if not sizes:
        return arrays.contents(sample(sampler, parameters, {}, like=0.0))
    size, like = tuple_of(Number(x, python=True) for x in sizes), np.zeros([1] * len(sizes))
    return ops.reshape(arrays.contents(sample(sampler, parameters, {"size": size}, like)), *sizes)


@functools.cache
def rounds_once(kind: type, name: str) -> bool:
    """Whether this build of NumPy fuses the product and the sum, as those for Arm do."""
    noise, drawn = (
        getattr(kind(np.random.PCG64(0)), name)(*parameters, 64)
        for parameters in ((0.0, 1.0), (0.25, 1.95))
    )
    scale = 1.95 - 0.25 if name == "uniform" else 1.95
    return not np.array_equal(drawn, 0.25 + scale * noise)


def _exponential(x: Node) -> Node:
    """With the rounding of `lognormal`, which is C's and not that of `np.exp`."""
    kind = np.random.Generator
    sampler = Sampler(kind, "lognormal", Known(scratch(kind).lognormal))
    value = _floats(sampler, [arrays.result(ops.stop_gradient(x)), _ZERO], ops.shape(x))
    return differentiated_as(value, ops.exp(x))


def _around_mean(sampler: Sampler, named: Named) -> Value | None:
    if not _is_data(named["mean"]):
        return None
    mean = arrays.numeric(named["mean"])
    if not isinstance(mean, Array) or mean.ndim != 1 or mean.dtype.kind != "f":
        return None
    zeros, like = call(np.zeros, call(len, mean)), trial(sampler, [], named)
    centred = sample(sampler, [], {**named, "mean": zeros}, like)
    return call(operator.iadd, centred, mean)
