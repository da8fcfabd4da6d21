"""The type rule of `grad`: a call of a gradient becomes `J` on a typed graph."""

import itertools
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import DebugInfo, GraphDebugInfo, Node, TraceGradOperation
from anfir.ir.types import FLOAT, is_float
from anfir.library import lists
from anfir.library.arrays import c_order
from anfir.library.complex_values import is_complex
from anfir.library.fields import make_record
from anfir.library.kinds import as_leaves, from_leaves, generalised, kind_of, leaf_types
from anfir.library.lists import make_list, require_fixed_length
from anfir.library.registry import LIBRARY_CLASSES, without_inner_unions
from anfir.library.staging import Raises, call, current, refuse_unless
from anfir.library.transforms import GradientOptions
from anfir.library.values import (
    ABSENT,
    NONE,
    Array,
    Cell,
    Growing,
    Heap,
    Known,
    Method,
    Number,
    Record,
    Union,
    Value,
    a_or_an,
    describe,
    is_numeric,
    is_record,
    python_type,
    tuple_of,
)
from anfir.passes.specialize.instances import Instances, call_instance


def call_gradient(
    instances: Instances,
    origin: DebugInfo,
    gradient: Record,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
) -> Value:
    options: GradientOptions = gradient.detail
    wanted = options.argnums if isinstance(options.argnums, tuple) else (options.argnums,)
    if not all(-len(args) <= position < len(args) for position in wanted):
        message = f"argnums={options.argnums}, but there are {len(args)} positional arguments"
        raise Raises(TypeError(message))
    positions = [position % len(args) for position in wanted]

    def differentiate(chosen: Value) -> Value:
        given = dict(zip(positions, _items(chosen), strict=True))
        values = [given.get(k, arg) for k, arg in enumerate(args)]
        everything = tuple_of(
            [*values, gradient.items[0], Record(dict, (*kwargs.values(),), (*kwargs,))]
        )
        return _apply_j(instances, origin, everything, positions, options)

    facts, cells = current.stage.facts, set[Hashable]()
    chosen = tuple_of(_as_it_is_now(args[position], cells, {}) for position in positions)
    outer, facts.differentiated = facts.differentiated, facts.differentiated | cells
    try:
        return without_inner_unions(chosen, differentiate)
    finally:
        facts.differentiated = outer


def _is_bookkeeping(value: Value) -> bool:
    """A counter or a log with no float in it, which the function is free to change."""
    if not isinstance(value, Heap):
        return False
    kind = current.stage.facts.item_kind(value.site)
    options = kind.options if isinstance(kind, Union) else [kind]
    return all(x is ABSENT or python_type(x) in (bool, int, str, type(None)) for x in options)


def _as_it_is_now(value: Value, cells: set[Hashable], seen: dict[int, Value]) -> Value:
    """With the contents in place of each cell, so that a training loop can update its fields."""
    if _is_bookkeeping(value):
        return value
    if isinstance(value, Cell) and not value.may_be_empty:
        cells.add(value.site)
        return _as_it_is_now(lists.read(value, ops.constant(0)), cells, seen)
    if isinstance(value, Growing):
        value = _spelled_out(value, cells, seen)
    if not isinstance(value, Record) or value.form in LIBRARY_CLASSES:
        return value
    if id(value) not in seen:
        items = tuple(_as_it_is_now(item, cells, seen) for item in value.items)
        is_same = all(map(operator.is_, items, value.items))
        if not is_same and value.sites and value.detail:
            pairs = zip(value.detail, value.items, strict=True)
            keys = [key for key, item in pairs if isinstance(item, Cell) and item.site in cells]
            cells.update(itertools.product(value.sites, keys))
        seen[id(value)] = value if is_same else attrs.evolve(value, items=items, home=None)
        seen[~id(value)] = value  # keeps its id from being used again
    return seen[id(value)]


def _spelled_out(rows: Growing, cells: set[Hashable], seen: dict[int, Value]) -> Value:
    """A list whose items are replaced between gradients, if it keeps its length and one type."""
    facts = current.stage.facts
    length = facts.first_lengths.get(rows.site)
    if not length or isinstance(facts.item_kind(rows.site), Union):
        return rows
    if id(rows) not in seen:
        cause = "the gradient by a list whose length has changed is not supported"
        refuse_unless(ops.equal(ops.rows_length(rows.node), length), cause, "use an array")
        items = tuple(lists.read(rows, ops.constant(k)) for k in range(length))
        seen[id(rows)], seen[~id(rows)] = Record(list, items, None, frozenset([rows.site])), rows
        cells.add(rows.site)
    return seen[id(rows)]


def _items(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, Record)
    return value.items


def _apply_j(
    instances: Instances,
    origin: DebugInfo,
    everything: Record,
    positions: list[int],
    options: GradientOptions,
) -> Value:
    kinds = [
        _variable(kind) if k in positions else kind
        for k, kind in enumerate(_items(kind_of(everything)))
    ]
    starts = list(itertools.accumulate((len(leaf_types(kind)) for kind in kinds), initial=0))
    floats = {k: _floats(everything.items[k], kinds[k], starts[k]) for k in positions}
    for k, found in floats.items():
        if not found:
            raise Unsupported(
                f"argument {k} has no gradient: it is {a_or_an(describe(kinds[k]))} with no float",
                "pass 2.0 rather than 2, or choose another `argnums`",
            )
    info = GraphDebugInfo(trace_info=TraceGradOperation(origin))
    # A key of its own each time: no recursion may widen what is being differentiated.
    instance = instances.get(object(), tuple_of(kinds), lambda a: _objective(a, options), info)
    if instance.result is ABSENT:
        call_instance(instance, everything, frameless=True)
    wrt = tuple(one.leaf for k in positions for one in floats[k])
    operands = as_leaves(everything, instance.arguments)
    for parameter, operand in zip(instance.graph.parameters, operands, strict=True):
        parameter.debug_info.name = operand.debug_info.root_name * (operand.func_graph is not None)
    node = ops.j(instance.graph, wrt, *operands)
    results = iter(ops.current_builder().items(node))
    _, value = _items(from_leaves(instance.result, results))
    parts = itertools.count()
    gradients = [_gradient(kinds[k], _totals(floats[k], results), parts) for k in positions]
    gradient = tuple_of(gradients) if isinstance(options.argnums, tuple) else gradients[0]
    if options.with_value:
        return tuple_of([value, gradient])
    return tuple_of([gradient, _items(value)[1]]) if options.has_aux else gradient


def _is_container(kind: Value) -> bool:
    return isinstance(kind, Record) and (is_record(kind, tuple) or bool(kind.sites))


def _variable(kind: Value) -> Value:
    """A float that is differentiated cannot be built in as a constant."""
    require_fixed_length(kind)
    if _is_bookkeeping(kind):
        return kind
    if is_complex(kind):
        raise Unsupported(
            "the gradient by a complex argument is not supported",
            "pass its real and imaginary parts as two arguments",
        )
    is_table = isinstance(kind, Record) and kind.form in LIBRARY_CLASSES
    if is_table or isinstance(kind, Heap | Union):
        raise lists.changed_while_differentiated()
    if isinstance(kind, Record) and _is_container(kind):
        return attrs.evolve(kind, items=tuple(map(_variable, kind.items)))
    return generalised(kind) if isinstance(kind, Known) and type(kind.value) is float else kind


class _Float(NamedTuple):
    """One way to reach a float of an argument. A container may be reached by several."""

    leaf: int
    kind: Number | Array
    place: Hashable  # the innermost mutable container that holds it, and where in there
    is_shown: bool  # in the gradient; what is reached through a bound method is not


def _floats(argument: Value, kind: Value, start: int) -> list[_Float]:
    def walk(value: Value, kind: Value, leaf: int, place: Hashable, is_shown: bool) -> None:
        if isinstance(kind, Number | Array) and is_float(kind.type):
            found.append(_Float(leaf, kind, place, is_shown))
        elif _is_container(kind) or is_record(kind, Method):
            assert isinstance(kind, Record)
            whole, is_shown = id(value) if kind.sites else place, is_shown and _is_container(kind)
            for k, (item, part) in enumerate(zip(_items(value), kind.items, strict=True)):
                walk(item, part, leaf, (whole, k), is_shown)
                leaf += len(leaf_types(part))

    found: list[_Float] = []
    walk(argument, kind, start, (), True)
    shown = {one.place for one in found if one.is_shown}
    return [one for one in found if one.place in shown]


def _totals(floats: Sequence[_Float], nodes: Iterator[Node]) -> Iterator[Value]:
    """The gradient by each float that is shown: the sum over every way to reach it."""
    totals: dict[Hashable, Value] = {}
    for _, kind, place, _ in floats:
        node = next(nodes)
        part = (
            Number(node, kind.python)
            if isinstance(kind, Number)
            else Array(node, c_order(kind.ndim))
        )
        if place in totals and isinstance(part, Array):
            call(operator.iadd, totals[place], part)
        else:
            totals[place] = call(operator.add, totals[place], part) if place in totals else part
    return (totals[one.place] for one in floats if one.is_shown)


def _gradient(kind: Value, totals: Iterator[Value], parts: Iterator[int]) -> Value:
    if isinstance(kind, Record) and _is_container(kind):
        items = [_gradient(item, totals, parts) for item in kind.items]
        if is_record(kind, tuple, list):
            return (
                make_list(items, next(parts))
                if kind.form is list
                else Record(kind.form, tuple(items))
            )
        site = current.stage.site, next(parts)
        return make_record(kind.form, dict(zip(kind.detail, items, strict=True)), site)
    return next(totals) if isinstance(kind, Number | Array) and is_float(kind.type) else NONE


def _objective(everything: Record, options: GradientOptions) -> Value:
    """The float to differentiate, then what the function returned."""
    *args, function, named = everything.items
    assert isinstance(named, Record)
    returned = current.stage.call(function, args, dict(zip(named.detail, named.items, strict=True)))
    if options.has_aux and not (is_record(returned, tuple, list) and len(_items(returned)) == 2):
        raise Unsupported(
            f"with `has_aux` the function must return a pair, not {describe(returned)}"
        )
    value = _items(returned)[0] if options.has_aux else returned
    choices = value.options if isinstance(value, Union) else [value]
    if not all(map(_is_scalar, choices)) or not any(map(_is_float, choices)):
        raise Unsupported(
            f"a gradient needs a function that returns one float, not {describe(value)}",
            "reduce the result, for example with `np.sum`",
        )
    (node,) = as_leaves(call(float, value), Number(FLOAT, python=True))
    return tuple_of([Number(node, python=True), returned])


def _is_scalar(value: Value) -> bool:
    return value.ndim == 0 if isinstance(value, Array) else is_numeric(value)


def _is_float(value: Value) -> bool:
    return (
        is_float(value.type) if isinstance(value, Number | Array) else python_type(value) is float
    )
