"""The type rule of `grad`: a call of a gradient becomes `J` on a typed graph."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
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
from anfir.library.staging import Raises, call, current
from anfir.library.transforms import GradientOptions
from anfir.library.values import (
    ABSENT,
    NONE,
    Array,
    Cell,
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
from anfir.passes.specialize.snapshots import Snapshot, is_bookkeeping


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

    originals, snapshot = [args[position] for position in positions], Snapshot()

    def objective(everything: Record) -> Value:
        *values, function, named = everything.items
        assert isinstance(named, Record)
        own = snapshot.with_own_cells(originals, [values[position] for position in positions])
        for position, value in zip(positions, own, strict=True):
            values[position] = value
        keywords = dict(zip(named.detail, named.items, strict=True))
        returned = current.stage.call(function, values, keywords)
        return tuple_of([_differentiable(returned, options), returned, snapshot.assigned()])

    def differentiate(chosen: Value) -> Value:
        given = dict(zip(positions, _items(chosen), strict=True))
        values = [given.get(k, arg) for k, arg in enumerate(args)]
        everything = tuple_of(
            [*values, gradient.items[0], Record(dict, (*kwargs.values(),), (*kwargs,))]
        )
        facts = current.stage.facts
        outer, facts.differentiated = facts.differentiated, facts.differentiated | snapshot.sites
        try:
            results, gradients = _apply_j(instances, origin, everything, positions, objective)
        finally:
            facts.differentiated = outer
        _, value, assigned = _items(results)
        snapshot.copy_back(assigned)
        slopes = tuple_of(gradients) if isinstance(options.argnums, tuple) else gradients[0]
        if options.with_value:
            return tuple_of([value, slopes])
        return tuple_of([slopes, _items(value)[1]]) if options.has_aux else slopes

    return without_inner_unions(tuple_of(map(snapshot.take, originals)), differentiate)


def _items(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, Record)
    return value.items


def _apply_j(
    instances: Instances,
    origin: DebugInfo,
    everything: Record,
    positions: list[int],
    objective: Callable[[Record], Value],
) -> tuple[Value, list[Value]]:
    """What `objective` returns, and the gradients of the first of that."""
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
    instance = instances.get(object(), tuple_of(kinds), objective, info)
    if instance.result is ABSENT:
        call_instance(instance, everything, frameless=True)
    wrt = tuple(one.leaf for k in positions for one in floats[k])
    operands = as_leaves(everything, instance.arguments)
    for parameter, operand in zip(instance.graph.parameters, operands, strict=True):
        parameter.debug_info.name = operand.debug_info.root_name * (operand.func_graph is not None)
    node = ops.j(instance.graph, wrt, *operands)
    results = iter(ops.current_builder().items(node))
    returned = from_leaves(instance.result, results)
    parts = itertools.count()
    return returned, [_gradient(kinds[k], _totals(floats[k], results), parts) for k in positions]


def _is_container(kind: Value) -> bool:
    return isinstance(kind, Record) and (is_record(kind, tuple) or bool(kind.sites))


def _variable(kind: Value) -> Value:
    """A float that is differentiated cannot be built in as a constant."""
    require_fixed_length(kind)
    if is_bookkeeping(kind):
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
        shown = (not (isinstance(item, Cell) and item.may_be_empty) for item in kind.items)
        named = itertools.compress(zip(kind.detail, items, strict=True), shown)
        return make_record(kind.form, dict(named), site)
    return next(totals) if isinstance(kind, Number | Array) and is_float(kind.type) else NONE


def _differentiable(returned: Value, options: GradientOptions) -> Value:
    """The float to differentiate."""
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
    return Number(node, python=True)


def _is_scalar(value: Value) -> bool:
    return value.ndim == 0 if isinstance(value, Array) else is_numeric(value)


def _is_float(value: Value) -> bool:
    return (
        is_float(value.type) if isinstance(value, Number | Array) else python_type(value) is float
    )
