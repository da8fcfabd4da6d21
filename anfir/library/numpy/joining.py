"""One array from several, or from repeats of its own elements."""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.memory_order import code_of_order, miniature, order_of
from anfir.ir.types import INT
from anfir.library.abstract.control import loop
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import (
    METHODS,
    definition,
    rule,
    without_inner_unions,
    without_unions,
)
from anfir.library.abstract.staging import Raises, call, current, known, require
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Array,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    checked_dtype,
    is_numeric,
    is_python_number,
    is_record,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.indexing import with_new_axis
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.axes import EVERYTHING
from anfir.library.numpy.shaping import axes_of
from anfir.library.python.iteration import Counted, counted, items_of

_NO_PARTS = "need at least one array to concatenate"
_SAME_KIND = Known("same_kind")


def _model(function: Callable[..., Any], parts: Sequence[Value]) -> Any:
    """What NumPy makes of such parts. Whether their extents agree is a run-time matter."""
    examples = [np.asarray(example(part)) for part in parts]
    for extent in (None, 2):
        with contextlib.suppress(Raises):
            return ask(function, [_resized(x, extent) if extent else x for x in examples])
    return ask(function, [_resized(x, 1) for x in examples])  # as when a number meets a vector


def _resized(model: Any, extent: int) -> Any:
    return np.ones_like(model, shape=(extent,) * model.ndim)


def _model_of_list(function: Callable[..., Any], parts: Growing) -> Any:
    kind = current.stage.facts.item_kind(parts.site)
    if kind is ABSENT:
        raise Raises(ValueError(_NO_PARTS))
    options = kind.options if isinstance(kind, Union) else [kind]
    if not all(map(is_numeric, options)):
        raise Unsupported("joining a growing list of sequences is not supported", "append arrays")
    models = [_model(function, [option, option]) for option in options]
    if len({(model.dtype, model.ndim) for model in models}) > 1:
        raise Unsupported("joining a growing list of unlike arrays is not supported")
    return models[0]


def _joined_order(
    parts: Value, block: Callable[[Value], Array], axis: int, ndim: int
) -> arrays.MemoryOrder:
    if isinstance(parts, Record):
        return orders.of_result(np.concatenate, tuple(map(block, parts.items)), axis)
    assert isinstance(parts, Growing)
    kind = current.stage.facts.item_kind(parts.site)
    given = [
        x for x in (kind.options if isinstance(kind, Union) else [kind]) if isinstance(x, Array)
    ]
    if all(map(orders.is_in_c_order, given)):
        return ()
    table = ops.empty(INT.dtype, counted(items_of(parts)).length(), 1 + ndim)

    def note(row: Node, part: Value) -> Node:
        for column, fact in enumerate(orders.facts_of(block(part))):
            ops.set_(table, fact, row, column)
        return ops.add(row, 1)

    _fold(parts, note)
    code = python_call(_order_of_join, [Array(table, (0, 1)), axis], like=0, is_pure=True)
    likely = next((x.order for x in given if x.ndim == ndim), arrays.c_order(ndim))
    return arrays.RunTimeOrder(likely, number_node(code))


def _order_of_join(facts: Any, axis: int) -> int:
    return _order_of_distinct_parts(frozenset(map(tuple, facts.tolist())), axis)


@functools.lru_cache(256)
def _order_of_distinct_parts(facts: frozenset[tuple[int, ...]], axis: int) -> int:
    """Neither their number nor their sequence matters."""
    parts = [miniature(bool, code, extents) for code, *extents in facts]
    return code_of_order(order_of(np.concatenate(parts, axis)))


def _fold(parts: Value, visit: Callable[[Node, Value], Node]) -> Node:
    """Hand an int, at first 0, from each part to the next."""
    items = items_of(parts)
    if not isinstance(items, Counted):
        return functools.reduce(visit, items, ops.constant(0))

    def trip(i: Node, carried: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
        def step(part: Sequence[Value]) -> Value:
            return Number(visit(number_node(carried[0]), part[0]), python=True)

        return ops.constant(True), [without_unions([items.item(i)], step)]

    return number_node(loop(items.length(), [Known(0)], trip)[0])


def _join(function: Callable[..., Any], parts: Value, axis: Value, new_axis: int | None) -> Value:
    """A part that lacks axes of the result gets them at `new_axis`, or else at `axis`."""
    if isinstance(parts, Array):
        parts = call(list, parts)
    if isinstance(parts, Growing):
        model = _model_of_list(function, parts)
    elif isinstance(parts, Record) and is_record(parts, tuple, list):
        parts = tuple_of(map(arrays.as_array, parts.items))
        model = _model(function, parts.items)
    else:
        raise Unsupported("the arrays to join must be in a tuple or a list")
    (along,) = axes_of(axis, model.ndim)
    dtype, items = checked_dtype(model.dtype), counted(items_of(parts))
    require(ops.greater(items.length(), 0), ValueError, _NO_PARTS)

    def block(part: Value) -> Array:
        array = arrays.as_array(part)
        while array.ndim < model.ndim:
            array = with_new_axis(array, min(along if new_axis is None else new_axis, array.ndim))
        return array

    first = without_unions([items.item(ops.constant(0))], lambda one: call(np.shape, block(one[0])))
    assert isinstance(first, Record)
    sizes = list(map(number_node, first.items))

    def measure(total: Node, part: Value) -> Node:
        own = ops.shape(block(part).node)
        same = [arrays.same_size(own[k], sizes[k]) for k in range(model.ndim) if k != along]
        message = "all the input array dimensions except for the concatenation axis must match"
        require(arrays.all_of(same), ValueError, message)
        return ops.add(total, own[along])

    sizes[along] = _fold(parts, measure)
    order = _joined_order(parts, block, along, model.ndim) if model.ndim > 1 else ()
    out = arrays.uninitialised(dtype, sizes, order)

    def place(start: Node, part: Value) -> Node:
        node = arrays.contents(block(part), dtype)
        count = ops.size(node, along)
        ops.store(ops.slice_(out.node, along, start, count, 1), node)
        return ops.add(start, count)

    _fold(parts, place)
    return out


@definition()
def _each_flat(parts: Any) -> list[Any]:
    return [np.asarray(part).flatten() for part in parts]


def _casting(function: Callable[..., Any], dtype: Value, casting: Value) -> Callable[..., Any]:
    if (how := known(casting, "`casting`")) == "same_value":
        raise Unsupported("the `casting` 'same_value' is not supported")
    return functools.partial(function, dtype=known(dtype, "a dtype"), casting=how)


def _along(
    function: Callable[..., Any],
    arrays: Value,
    axis: Value = Known(0),
    *,
    dtype: Value = NONE,
    casting: Value = _SAME_KIND,
) -> Value:
    if axis == NONE and function is np.concatenate:
        if isinstance(arrays, Record) and is_record(arrays, tuple, list):
            if any(map(is_python_number, arrays.items)):  # these would adapt to the others' dtype
                raise Unsupported("joining Python's numbers with `axis=None` is not supported")
            flat: Value = tuple_of(call(np.ravel, part) for part in arrays.items)
        else:
            flat = call(_each_flat, arrays)
        return _along(function, flat, dtype=dtype, casting=casting)
    bound = functools.partial(_casting(function, dtype, casting), axis=known(axis, "an axis"))
    return without_inner_unions(arrays, lambda parts: _join(bound, parts, axis, None))


rule(
    np.concatenate,
    samples=["f([square, matrix], 1)", "f((vector, matrix), None)", "f([matrix, waves])"],
)(functools.partial(_along, np.concatenate))
rule(np.stack, samples=["f([vector, other], -1)", "f([waves, matrix])"])(
    functools.partial(_along, np.stack)
)


@rule(np.vstack, samples=["f([line, matrix])", "f([x * vector for x in other])"])
def _vstack(tup: Value, *, dtype: Value = NONE, casting: Value = _SAME_KIND) -> Value:
    bound = _casting(np.vstack, dtype, casting)
    return without_inner_unions(tup, lambda parts: _join(bound, parts, Known(0), 0))


@rule(np.column_stack)
def _column_stack(tup: Value) -> Value:
    return without_inner_unions(tup, lambda parts: _join(np.column_stack, parts, Known(1), 1))


@rule(np.hstack)
def _hstack(tup: Value, *, dtype: Value = NONE, casting: Value = _SAME_KIND) -> Value:
    def join(parts: Value) -> Value:
        if isinstance(parts, Growing):
            ndim = _model_of_list(np.hstack, parts).ndim
        elif isinstance(parts, Record) and is_record(parts, tuple, list):
            ndim = max((arrays.as_array(part).ndim for part in parts.items), default=1)
        else:
            ndim = parts.ndim - 1 if isinstance(parts, Array) else 1
        return _join(_casting(np.hstack, dtype, casting), parts, Known(int(ndim > 1)), 0)

    return without_inner_unions(tup, join)


@definition()
def _each_in_3d(parts: Any) -> list[Any]:
    return [np.atleast_3d(part) for part in parts]


@rule(np.dstack)
def _dstack(tup: Value) -> Value:
    if isinstance(tup, Record) and is_record(tup, tuple, list):
        return call(np.concatenate, tuple(call(np.atleast_3d, part) for part in tup.items), 2)
    if not isinstance(tup, Growing | Array):
        raise Unsupported("the arrays to join must be in a tuple or a list")
    return call(np.concatenate, call(_each_in_3d, tup), 2)


@definition()
def _sources(length: int, repeats: Any) -> Any:
    """For each position of the result, the one that it repeats."""
    counts = np.empty(length, np.int64)
    counts[:] = repeats
    if (counts < 0).any():
        raise ValueError("repeats may not contain negative values.")
    total = 0
    for count in counts:
        total += int(count)
    # Counting the runs that have ended needs no inner loop, whose trips would be few.
    endings, end = np.zeros(total + 1, np.int64), 0
    for count in counts:
        end += int(count)
        endings[end] += 1
    return np.cumsum(endings[:total])


def _repeated(array: Array, count: Node, axis: int) -> Value:
    """Each item equally often: a new axis is broadcast, and merged with the one before it."""
    node = arrays.contents(array)
    *before, length = ops.shape(node)[: axis + 1]
    after = ops.shape(node)[axis + 1 :]
    is_valid = ops.bitwise_or(ops.greater_equal(count, 0), ops.equal(length, 0))
    require(is_valid, ValueError, "repeats may not contain negative values.")
    spread = [*before, length, count := ops.maximum(count, 0), *after]
    arrays.require_addressable(spread, array.dtype)
    copies = ops.copy(ops.broadcast_to(ops.expand_dims(node, axis + 1), *spread))
    return arrays.allocate(ops.reshape(copies, *before, ops.multiply(length, count), *after))


@rule(np.repeat, samples=["f(matrix, indices, 0)", "f(vector, 2)", "f(vector, 2.5)"])
def _repeat(a: Value, repeats: Value, axis: Value = NONE) -> Value:
    if python_type(repeats) is float:  # as `2**k` may be
        repeats = call(int, repeats)
    array, counts = arrays.as_array(a), arrays.as_array(repeats)
    if not np.can_cast(counts.dtype, np.int64):
        raise Unsupported(f"`repeats` of {counts.dtype} is not supported")
    if counts.ndim > 1:
        raise Raises(ValueError("object too deep for desired array"))
    ask(np.repeat, example(array), 1, known(axis, "an axis"))
    if axis == NONE or not array.ndim:
        array = arrays.allocate(arrays.flattened(arrays.contents(array)))
    (along,) = axes_of(axis, array.ndim)
    if not counts.ndim:
        return _repeated(array, ops.cast(arrays.contents(counts), np.dtype(np.int64)), along)
    sources = call(_sources, Number(ops.size(array.node, along), python=True), counts)
    key = (*[EVERYTHING] * along, sources)
    return arrays.allocate(arrays.contents(call(operator.getitem, array, key)))


METHODS[np.ndarray, "repeat"] = np.repeat
