"""What the models are made of: calls of SciPy, plans and products. See Note [Sparse matrices]."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir.types import is_inexact
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Array,
    Growing,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    is_numeric,
    is_record,
    lift,
    tuple_of,
)
from anfir.library.emit import arrays, lists
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.scipy.sparse.runtime import plans
from anfir.library.scipy.sparse.runtime.matrices import Operand, Real
from anfir.library.scipy.sparse.runtime.patterns import Plan
from anfir.ops import activity
from anfir.ops.sparse import sparse_product, sparse_solve


def blank(cls: type) -> Any:
    """An example for `python_call`, which needs only its class."""
    return object.__new__(cls)


def field(operand: Value, name: str) -> Value:
    assert isinstance(operand, Record)
    return operand.items[Operand._fields.index(name)]


def entries_of(operand: Value) -> Array | Number:
    """A constant that only meets dense arrays has one number in their place."""
    entries = field(operand, "entries")
    assert isinstance(entries, Array | Number)
    return entries


def shape_of(operand: Value) -> tuple[Value, ...]:
    shape = field(operand, "shape")
    assert isinstance(shape, Record)
    return shape.items


def class_of(operand: Value) -> Any:
    return known(field(operand, "cls"), "a class")


@intrinsic
def real_from(function: Value, *args: Value) -> Value:
    return python_call(function, args, like=blank(Real))


@intrinsic
def plan_from(function: Value, *args: Value) -> Value:
    """A plan depends on `is_differentiated`, and so may differ between the runs of a transform."""
    return python_call(function, args, like=blank(Plan), is_journalled=False)


@intrinsic
def vector_from(function: Value, dtype: Value, *args: Value) -> Value:
    wanted: Any = known(dtype, "a dtype")
    return python_call(function, args, like=np.zeros(1, wanted), is_journalled=False)


@intrinsic
def truth_from(function: Value, *args: Value) -> Value:
    return python_call(function, args, like=True)


@intrinsic
def is_differentiated(x: Value) -> Value:
    if not (isinstance(x, Array | Number) and is_inexact(x.type)):
        return FALSE
    return Number(activity.is_differentiated(x.node), python=True)


def _applied(prim: ops.Primitive, operator: Value, twin: list[Value], x: Array, *rest: Any) -> Any:
    pattern, entries = twin
    assert isinstance(operator, Opaque) and isinstance(pattern, Opaque)
    has_derivative = isinstance(entries, Array | Number) and is_inexact(entries.type)
    numbers = arrays.contents(entries, x.dtype) if has_derivative else ops.constant(0.0)
    return prim(operator.node, pattern.node, numbers, arrays.contents(x), *rest)


@intrinsic
def mapped(plan: Value, entries: Array) -> Value:
    return arrays.allocate(_applied(sparse_product, plan, [plan, NONE], entries, False))


@intrinsic
def times(matrix: Value, x: Array, is_transposed: Known) -> Value:
    """`x` has the dtype of the result."""
    twin = [field(matrix, "pattern"), field(matrix, "entries")]
    node = _applied(sparse_product, field(matrix, "real"), twin, x, is_transposed.value)
    return arrays.allocate(node)


@intrinsic
def solved(inverse: Value, pattern: Value, entries: Value, b: Array, is_transposed: Known) -> Value:
    """`b` has the dtype of the result, whose columns are contiguous, as SuperLU's are."""
    length = ops.size(b.node, 0)
    node = _applied(sparse_solve, inverse, [pattern, entries], b, is_transposed.value, length)
    return arrays.allocate(node, arrays.c_order(b.ndim)[::-1])


# Operands in lists


@definition()
def _fill(results: list[Any], function: Any, items: Any) -> list[Any]:
    for item in items:
        results.append(function(item))
    return results


def is_sequence(value: Value) -> bool:
    return isinstance(value, Growing) or (isinstance(value, Record) and value.form in (list, tuple))


def items_of(sequence: Value) -> tuple[Value, ...]:
    """The items, or the kind that they all have."""
    if isinstance(sequence, Growing):
        kind = current.stage.facts.item_kind(sequence.site)
        return getattr(kind, "options", (kind,))
    assert isinstance(sequence, Record)
    return tuple(x for item in sequence.items for x in getattr(item, "options", (item,)))


def is_numbers(sequence: Value) -> bool:
    return all(is_numeric(x) and not isinstance(x, Array) for x in items_of(sequence))


def for_each(function: Callable[..., Value], sequence: Value) -> Value:
    """`function` must be a rule."""
    if isinstance(sequence, Record):
        return tuple_of(call(function, item) for item in sequence.items)
    assert isinstance(sequence, Growing)
    # The lists of one site have items of one kind, so each needs its own.
    results = lists.empty_rows((current.stage.site, function, sequence.site))
    return call(_fill, results, function, sequence)


@intrinsic
def _marked(value: Value) -> Value:
    """With each dense part as a `Dense`."""
    if value == NONE or is_record(value, Operand):
        return value
    if is_sequence(value) and not is_numbers(value):
        return for_each(_marked, value)
    if not (is_numeric(value) or is_sequence(value)):
        raise Unsupported("this operand of a sparse operation is not supported")
    array = call(np.asarray, value)
    return Record(plans.Dense, (array, is_differentiated(array)))


@intrinsic
def _joined(value: Value) -> Value:
    """All the entries of marked operands."""
    if is_record(value, Operand):
        return field(value, "entries")
    if isinstance(value, Record) and value.form is plans.Dense:
        return call(np.ravel, value.items[0])
    if value == NONE:
        return call(np.zeros, 0, bool)
    return call(np.concatenate, for_each(_joined, value))


Twin = Callable[[Value, Value], tuple[Value, Value]]  # (real, shape) -> (pattern, entries)


def rearranged(probe: Callable[..., Any], operands: Value, *options: object) -> Twin:
    def twin(real: Value, shape: Value) -> tuple[Value, Value]:
        marked = call(_marked, operands)
        given = map(lift, (plans.rearranging, probe, shape, marked, *options))
        plan = plan_from(*given)
        return plan, call(mapped, plan, call(_joined, marked))

    return twin


@definition()
def _terms(factors: Any) -> Any:
    count = len(factors) // 2
    return factors[:count] * factors[count:]


def paired(pair: Callable[..., Any], a: Value, b: Value) -> Twin:
    def twin(real: Value, shape: Value) -> tuple[Value, Value]:
        marked = call(_marked, tuple_of([a, b]))
        first = plan_from(Known(plans.pairing), Known(pair), shape, marked)
        second = plan_from(Known(plans.next_plan), first)
        return second, call(mapped, second, call(_terms, mapped(first, call(_joined, marked))))

    return twin


def with_entries(operand: Value, entries: Value, pattern: Value | None = None) -> Value:
    real, pattern = field(operand, "real"), pattern or field(operand, "pattern")
    return Record(Operand, (real, pattern, entries, field(operand, "shape"), field(operand, "cls")))


def on_same_pattern(operand: Value, entries: Callable[[], Value]) -> Twin:
    return lambda real, shape: (field(operand, "pattern"), entries())


def as_stored(real: Value, dtype: np.dtype[Any]) -> tuple[Value, Value]:
    """The twin of a constant."""
    plan = plan_from(Known(plans.from_triplets), real)
    return plan, mapped(plan, vector_from(Known(plans.triplet_values), Known(dtype), real))


def tiny(value: Value) -> Any:
    """An example with extents of 1, from which SciPy tells the kind of an operation's result."""
    if is_record(value, Operand):
        ones, cls = np.ones((1,) * len(shape_of(value)), entries_of(value).dtype), class_of(value)
        return cls(ones) if ones.ndim == 2 else sparse.coo_array(ones).asformat(cls._format)
    if isinstance(value, Array):
        return np.ones((1,) * value.ndim, value.dtype)
    if isinstance(value, Number):
        number = value.dtype.type(1)
        return number.item() if value.python else number
    if is_sequence(value):
        return list(map(tiny, items_of(value)))
    return known(value, "this argument")
