"""NumPy's element-wise functions. NumPy itself is asked for dtypes and memory order."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node, NodeDebugInfo, TraceDoSignature, TraceGuard
from anfir.ir.types import BOOL, FLOAT, DType, is_complex
from anfir.library.abstract import releases
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import Raises, known, prefer_unrolled, refuse_unless, require
from anfir.library.abstract.values import (
    NONE,
    TRUE,
    Array,
    Dynamic,
    Known,
    Number,
    Record,
    Value,
    checked_dtype,
    is_complex_value,
    is_python_number,
    lift,
    python_type,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.numbers import small_power
from anfir.ops import slopes
from anfir.ops.base import STANDS_FOR

Compute = Callable[..., Node]
_SHORT_CUTS = (-1.0, 0.0, 0.5, 1.0, 2.0)  # the exponents for which `**` may call another ufunc
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def _power(x: Node, y: Node, takes_root: Node | bool = False) -> Node:
    """For an exponent of 0.5 NumPy may take the root, which -0.0 and -inf show."""
    exponent = ops.constant_or(y)
    if is_complex(x.type):
        return ops.power(x, y)
    if x.numeric.dtype.kind != "f":
        valid = ops.reduce_min(ops.greater_equal(y, 0), arrays.c_order(y.numeric.ndim))
        if ops.constant_or(valid) is not True:
            valid = ops.bitwise_or(valid, ops.equal(arrays.product(ops.shape(x)), 0))
        require(valid, ValueError, "Integers to negative integer powers are not allowed.")
    elif takes_root is not False and exponent in (0.5, None):
        if exponent and takes_root is True:
            return ops.sqrt(x)
        shows = ops.bitwise_and(ops.equal(y, 0.5), ops.bitwise_or(ops.equal(x, 0), ops.isinf(x)))
        shows = shows if takes_root is True else ops.bitwise_and(shows, takes_root)
        return ops.select(shows, ops.sqrt(x), ops.power(x, y))
    return small_power(x, exponent) or ops.power(x, y)


def _is_one_exponent(base: Value, exponent: Value) -> Node | bool:
    """Whether NumPy's loop is handed one exponent for all elements, and not an array of them."""
    if not (isinstance(exponent, Array) and exponent.ndim):
        return True
    extents = exponent.type.shape
    is_longer = any(isinstance(n, int) and n != 1 for n in extents)
    if is_longer or not (isinstance(base, Array) and base.ndim):
        return False
    count, whole = (arrays.product(ops.shape(x.node)) for x in (exponent, base))
    if base.ndim != exponent.ndim:
        return ops.equal(count, 1)
    if None not in extents and extents == base.type.shape:
        return False
    return ops.bitwise_and(ops.equal(count, 1), ops.not_equal(whole, 1))


def _square(x: Node) -> Node:
    return ops.multiply(x, x)


def _logical(combine: ops.Primitive) -> Compute:
    return lambda *operands: combine(*(ops.cast(operand, BOOL.dtype) for operand in operands))


def _absolute(x: Node) -> Node:
    return ops.hypot(ops.real(x), ops.imag(x)) if is_complex(x.type) else ops.absolute(x)


def _reciprocal(x: Node) -> Node:
    if is_complex(x.type):
        return ops.reciprocal(x)
    if x.numeric.dtype.kind != "f":
        raise Unsupported("`reciprocal` of ints is not supported")
    return ops.divide(1, x)


def _ignoring_nan(extremum: ops.Primitive) -> Compute:
    def compute(x: Node, y: Node) -> Node:
        return ops.select(ops.isnan(y), x, ops.select(ops.isnan(x), y, extremum(x, y)))

    return compute


def _signbit(x: Node) -> Node:
    return ops.less(ops.copysign(1, x), 0)


def _to_degrees(x: Node) -> Node:
    return ops.multiply(x, ops.divide(180, ops.cast(np.pi, x.numeric.dtype)))


def _to_radians(x: Node) -> Node:
    return ops.multiply(x, ops.divide(ops.cast(np.pi, x.numeric.dtype), 180))


def _heaviside(x: Node, at_zero: Node) -> Node:
    step = ops.select(ops.isnan(x), x, ops.cast(ops.greater(x, 0), x.numeric.dtype))
    return ops.select(ops.equal(x, 0), at_zero, step)


def _logaddexp2(x: Node, y: Node) -> Node:
    is_first = ops.greater(x, y)
    high, low = ops.select(is_first, x, y), ops.select(is_first, y, x)
    gap = ops.select(ops.bitwise_and(ops.equal(x, y), ops.isinf(x)), 0, ops.subtract(low, high))
    rest = STANDS_FOR[np.log1p](STANDS_FOR[np.exp2](gap))
    return ops.add(high, ops.multiply(rest, math.log2(math.e)))


# What is not simply the primitive that stands for the ufunc.
_COMPUTATIONS: dict[np.ufunc, Compute] = {
    np.power: _power,
    np.float_power: ops.power,
    np.heaviside: _heaviside,
    np.logaddexp2: _logaddexp2,
    np.square: _square,
    np.positive: lambda x: x,
    np.conjugate: ops.conjugate,
    np.absolute: _absolute,
    np.signbit: _signbit,
    np.fmax: _ignoring_nan(ops.maximum),
    np.fmin: _ignoring_nan(ops.minimum),
    **dict.fromkeys([np.degrees, np.rad2deg], _to_degrees),
    **dict.fromkeys([np.radians, np.deg2rad], _to_radians),
    np.fabs: ops.absolute,
    np.reciprocal: _reciprocal,
    np.logical_and: _logical(ops.bitwise_and),
    np.logical_or: _logical(ops.bitwise_or),
    np.logical_xor: _logical(ops.bitwise_xor),
    np.logical_not: _logical(ops.invert),
}


def _promotes_as(value: Value) -> Any:
    if is_python_number(value):
        return BOOL.dtype if python_type(value) is bool else python_type(value)
    assert isinstance(value, Dynamic)
    return value.dtype


def loop_dtypes(
    ufunc: np.ufunc,
    operands: Sequence[Value],
    out: DType | None,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> list[DType]:
    given = list(map(_promotes_as, operands))
    options = {} if dtype is None else {"signature": (*[None] * ufunc.nin, ask(np.dtype, dtype))}
    dtypes = list(
        map(checked_dtype, ask(ufunc.resolve_dtypes, (*given, out), casting=casting, **options))
    )
    if len(set(dtypes[:-1])) > 1 and ufunc not in _COMPARISONS:
        raise Unsupported(f"`{ufunc.__name__}` of {dtypes[0]} and {dtypes[1]} is not supported")
    return dtypes


def _comparable(operands: Sequence[Value]) -> list[Value]:
    """A Python int of any size can be compared with NumPy's ints."""
    if any(np.dtype(_promotes_as(operand)).kind not in "biu" for operand in operands):
        return list(operands)

    def strong(operand: Value) -> Value:
        if python_type(operand) is not int:
            return operand
        if isinstance(operand, Known) and not -(2**63) <= (whole := operand.as_a(int)) < 2**63:
            if 0 < whole < 2**64:
                return lift(np.uint64(whole))
            return lift(np.float64(np.inf if whole > 0 else -np.inf))
        return Number(number_node(operand), python=False)

    return list(map(strong, operands))


def _compare(prim: ops.Primitive, x: Node, y: Node) -> Node:
    """No dtype holds both an int64 and a uint64, so the sign is looked at first."""
    if x.numeric.dtype == y.numeric.dtype:
        return prim(x, y)
    signed = x if x.numeric.dtype.kind == "i" else y
    unsigned = prim(*(ops.cast(node, np.dtype(np.uint64)) for node in (x, y)))
    return ops.select(ops.less(signed, 0), prim(-1, 0) if signed is x else prim(0, -1), unsigned)


def computation(ufunc: np.ufunc) -> Compute:
    if ufunc in _COMPARISONS:
        return functools.partial(_compare, STANDS_FOR[ufunc])
    if ufunc not in _COMPUTATIONS and ufunc not in STANDS_FOR:
        raise Unsupported(f"`{ufunc.__name__}` is not supported")
    return _COMPUTATIONS.get(ufunc) or STANDS_FOR[ufunc]


def _promoted(operand: Value, dtype: DType) -> Node:
    if not isinstance(operand, Dynamic) or operand.dtype == dtype:
        return arrays.contents(operand, dtype)
    with TraceGuard(TraceDoSignature(NodeDebugInfo())):
        return arrays.contents(operand, dtype)


def elementwise(compute: Compute, operands: Sequence[Value], dtypes: Sequence[DType]) -> Value:
    nodes = arrays.broadcast(list(map(_promoted, operands, dtypes)))
    given = [operand for operand in operands if isinstance(operand, Array)]
    order = orders.of_ufunc(given)
    for temporary, other in (given[::-1], given) if len(given) == 2 else ():  # the left one wins
        order = orders.in_temporary(order, temporary, other) if temporary.is_temporary else order
    likely = order.likely if isinstance(order, arrays.RunTimeOrder) else order
    if likely == arrays.c_order(len(likely)):
        return arrays.result(compute(*nodes), order)
    # Computing in memory order keeps the inner loop contiguous.
    node = compute(*(ops.transpose(node, likely) if node.numeric.ndim else node for node in nodes))
    if likely is order:
        return arrays.in_order(ops.new(node), likely)
    return arrays.allocate(ops.transpose(node, ops.inverse_order(likely)), order)


def apply(
    ufunc: np.ufunc,
    /,
    *operands: Value,
    out: Value = NONE,
    where: Value = TRUE,
    dtype: Value = NONE,
    casting: Value = Known("same_kind"),
) -> Value:
    if len(operands) == ufunc.nin + 1 and out == NONE:
        operands, out = operands[:-1], operands[-1]
    elif isinstance(out, Record) and out.form is tuple and len(out.items) == 1:
        (out,) = out.items
    if len(operands) != ufunc.nin:
        raise Raises(TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs"))
    values, compute = list(map(arrays.numeric, operands)), computation(ufunc)
    if ufunc in _COMPARISONS:
        values = _comparable(values)
    if ufunc is np.power and releases.POWER_TAKES_ROOT:
        compute = functools.partial(_power, takes_root=_is_one_exponent(*values))
    casts = known(casting, "`casting`")
    is_plain = casts == "same_kind" or (casts == "unsafe" and dtype == NONE)
    if not is_plain and any(map(is_python_number, operands)):  # these have rules of their own
        raise Unsupported("this `casting` of a Python number is not supported")
    return _applied(ufunc, compute, values, out, where, known(dtype, "a dtype"), casts)


def _applied(
    ufunc: np.ufunc,
    compute: Compute,
    values: Sequence[Value],
    out: Value,
    where: Value = TRUE,
    wanted: object = None,
    casting: object = "same_kind",
) -> Value:
    if out == NONE and where == TRUE:
        return elementwise(compute, values, loop_dtypes(ufunc, values, None, wanted, casting))
    if out == NONE:
        raise Unsupported("`where` without `out` leaves elements undefined", "give `out`")
    if not isinstance(out, Array):
        raise Unsupported("`out` must be one array")
    arrays.require_writeable(out, "output array")
    dtypes = loop_dtypes(ufunc, values, out.dtype, wanted, casting)
    nodes = list(map(arrays.contents, values, dtypes))
    if where == TRUE:
        node = ops.cast(compute(*arrays.broadcast(nodes)), out.dtype)
    else:
        mask, old, *nodes = arrays.broadcast([_mask(where), arrays.contents(out), *nodes])
        if ufunc is np.power:  # an exponent that is left out must not raise
            nodes[1] = ops.select(mask, nodes[1], 1)
        node = ops.select(mask, ops.cast(compute(*nodes), out.dtype), old)
    if node.numeric.ndim > out.ndim:
        raise Raises(ValueError("non-broadcastable output operand"))
    arrays.overwrite(out.node, ops.cast(node, out.dtype))
    return out


def scalar_power(x: Value, y: Value) -> Value:
    """`**` of NumPy's scalars, which unlike the ufunc never takes a root in place of `pow`."""
    return elementwise(_power, [x, y], loop_dtypes(np.power, [x, y], None))


def scalar_ordering(ufunc: np.ufunc, x: Value, y: Value) -> Value:
    """`<` and its like. Unlike the ufunc, a complex scalar ignores a NaN that does not decide."""

    def by_parts(z: Node, w: Node) -> Node:
        compare, (a, b) = STANDS_FOR[ufunc], map(ops.real, (z, w))
        return ops.select(ops.equal(a, b), compare(ops.imag(z), ops.imag(w)), compare(a, b))

    if is_complex_value(x) or is_complex_value(y):
        dtypes = loop_dtypes(ufunc, [x, y], None)
        if dtypes[0].type in (python_type(x), python_type(y)):  # or else it calls the ufunc
            return elementwise(by_parts, [x, y], dtypes)
    return apply(ufunc, x, y)


def array_power(x: Array, y: Value, out: Value = NONE) -> Value:
    """`**` of an array, which has short cuts of its own for a single exponent."""
    y = arrays.numeric(y)
    if isinstance(y, Array) and y.ndim:
        return apply(np.power, x, y, out=out)
    if x.dtype.kind == "c" and python_type(y) in (int, float):
        return _applied(np.power, functools.partial(_complex_power, python_type(y)), [x, y], out)
    if (
        out == NONE
        and not is_complex_value(y)
        and not (isinstance(y, Known) and y.value not in _SHORT_CUTS)
    ):
        for exponent in _retyping_exponents(x, y):
            prefer_unrolled()
            is_other = ops.not_equal(arrays.contents(y, FLOAT.dtype), exponent)
            cause = f"the dtype of this power changes when the exponent is {exponent:g}"
            refuse_unless(is_other, cause, "use `np.power`")
    return _applied(np.power, functools.partial(_power, takes_root=True), [x, y], out)


def _complex_power(kind: type, z: Node, w: Node) -> Node:
    """For a Python exponent of -1, 2 or 0.5, `**` calls another ufunc."""
    general = ops.power(z, w)
    if kind is int:
        unless_two = ops.select(ops.equal(w, -1), ops.reciprocal(z), general)
        return ops.select(ops.equal(w, 2), _square(z), unless_two)
    root = ops.select(ops.equal(w, 0.5), ops.sqrt(z), general)
    return slopes.differentiated_as(root, general) if ops.constant_or(w) is None else root


def _retyping_exponents(x: Array, y: Value) -> Iterator[float]:
    """Those for which `**` gives another dtype than `np.power` does."""
    base, model = example(x, extent=1), example(y)
    dtype = np.asarray(model).dtype
    least = 0 if dtype.kind in "bu" or "f" not in (dtype.kind, x.dtype.kind) else -1
    for exponent in _SHORT_CUTS:
        if exponent >= least and (number := np.array(exponent, dtype)) == exponent:
            given = number if isinstance(y, Array) else type(model)(number)
            if ask(operator.pow, base, given).dtype != ask(np.power, base, given).dtype:
                yield exponent


def _mask(where: Value) -> Node:
    if isinstance(where, Array) and where.dtype != BOOL.dtype:
        raise Raises(TypeError(f"Cannot cast array data from {where.dtype!r} to dtype('bool')"))
    return arrays.contents(arrays.numeric(where), BOOL.dtype)


for _ufunc in _COMPUTATIONS:
    rule(_ufunc)(functools.partial(apply, _ufunc))


def _wrapped(choice: Value, dtype: DType) -> Value:
    """Unlike a ufunc, `np.where` may wrap a Python int that does not fit."""
    if isinstance(choice, Known):
        return lift(np.asarray(ask(np.where, True, choice.value, dtype.type(0)))[()])
    if not is_python_number(choice):
        return choice
    try:
        np.where(True, -1, np.uint8(0))
    except OverflowError:
        return choice
    return Number(number_node(choice), python=False)


def choose(condition: Value, x: Value, y: Value, /) -> Value:
    operands = list(map(arrays.numeric, (condition, x, y)))
    dtype = checked_dtype(np.result_type(*map(example, operands[1:])))
    if dtype.kind in "iu":
        operands[1:] = (_wrapped(operand, dtype) for operand in operands[1:])
    chosen = elementwise(ops.select, operands, (BOOL.dtype, dtype, dtype))
    return chosen if isinstance(chosen, Array) else arrays.allocate(arrays.contents(chosen))
