"""Runs a parsed graph on values, which emits the typed nodes that do the same at run time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from anfir import ops
from anfir.errors import Unsupported
from anfir.frontend import syntax
from anfir.frontend.syntax import Missing
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    TraceForRolledBody,
    TraceGuard,
    TraceSpecialize,
    make_tuple,
    tuple_getitem,
)
from anfir.library import control, lists, sequences
from anfir.library.builtins_ import formatted
from anfir.library.iteration import Counted, for_a_loop, items_of
from anfir.library.kinds import ITERATORS, iterator_refusal, leaves, number_node
from anfir.library.layouts import layout_of
from anfir.library.registry import without_unions
from anfir.library.staging import Raises, Unreachable, require
from anfir.library.values import (
    ABSENT,
    NONE,
    Growing,
    Known,
    Record,
    Union,
    Value,
    is_record,
    lift,
    tuple_of,
)
from anfir.ops.control import FOREVER
from anfir.passes.resolve import captured

if TYPE_CHECKING:
    from anfir.passes.specialize.calls import Specializer

_UNBOUND = Known(Missing.UNBOUND)


class Closure:
    """The form of a nested function: what it captured, then its defaults."""


def _items(value: Value) -> tuple[Value, ...]:
    if value is ABSENT:
        raise Unreachable
    assert isinstance(value, Record)
    return value.items


def _is_iterator(value: Value) -> bool:
    return is_record(value, *ITERATORS)


class Frame:
    """One activation of a function. Its branches and loops share its values."""

    def __init__(self, specializer: Specializer, values: dict[Node, Value], is_user: bool) -> None:
        self.specializer, self.values, self.is_user = specializer, values, is_user
        self._loop_kinds: dict[CNode, list[Value]] = {}

    def run(self, graph: FuncGraph, arguments: Sequence[Value] = ()) -> Value:
        self.values.update(zip(graph.parameters, arguments, strict=True))
        for node in graph.order:
            self.values[node] = self._traced(node) if self.is_user else self._evaluate(node)
        return self.value(graph.output)

    def value(self, node: Node) -> Value:
        if node.func_graph is not None:
            return self.values[node]
        return ABSENT if node.value is Missing.ABSENT else lift(node.value)

    def _traced(self, node: CNode) -> Value:
        """Library code runs without this, so that its nodes and errors lead to the user's call."""
        specializer = self.specializer
        outer, specializer.node = specializer.node, node
        try:
            with TraceGuard(TraceSpecialize(node.debug_info, specializer.instance_number)):
                try:
                    value = self._evaluate(node)
                except Raises as failure:
                    control.emit_raise(failure.error)
                    raise Unreachable from None
            if _is_iterator(value) and not specializer.parsed.is_used_once(node):
                raise iterator_refusal(value)
            return value
        except Unsupported as refusal:
            raise specializer.located(refusal) from None
        finally:
            specializer.node = outer

    def _evaluate(self, node: CNode) -> Value:
        if node.prim is None:
            function, *args = map(self.value, node.inputs)
            return self.specializer.call(function, args, {})
        return _OPERATORS[node.prim](self, node, *map(self.value, node.operands))

    def _info(self, graph: FuncGraph) -> GraphDebugInfo:
        if not self.is_user:
            return GraphDebugInfo()
        link = TraceSpecialize(graph.debug_info, self.specializer.instance_number)
        return GraphDebugInfo(trace_info=link)

    def _make_tuple(self, node: CNode, *items: Value) -> Value:
        for item in items:
            if _is_iterator(item):
                raise iterator_refusal(item)
        return tuple_of(items)

    def _make_list(self, node: CNode, *items: Value) -> Value:
        return lists.make_list(_items(self._make_tuple(node, *items)), node)

    def _item(self, node: CNode, whole: Value, position: Known) -> Value:
        return _items(whole)[position.value]  # type: ignore[no-any-return]

    def _unpack(self, node: CNode, iterable: Value, count: Known, star: Known) -> Value:
        if iterable is ABSENT:
            raise Unreachable
        return without_unions(
            [iterable], lambda one: sequences.unpack(one[0], count.value, star.value)
        )

    def _captured(self, node: CNode, name: Known, *sources: Known) -> Value:
        for source in sources:
            if (value := self.specializer.read(source.value, name.value, self.is_user)) is not None:
                return value
        raise Raises(NameError(f"name '{name.value}' is not defined"))

    def _bound(self, node: CNode, value: Value, name: Known, error: Known) -> Value:
        if value == _UNBOUND:
            raise Raises(error.value(_unbound_message(name.value)))
        if isinstance(value, Union) and _UNBOUND in value.options:
            return control.split(value, lambda one: self._bound(node, one, name, error))
        return value

    def _call_with(self, node: CNode, function: Value, passing: Value, *given: Value) -> Value:
        args: list[Value] = []
        kwargs: dict[str, Value] = {}
        for how, value in zip(node.operands[1].value, given, strict=True):
            if how == "*" and isinstance(value, Union):
                raise Unsupported("`*` on a sequence whose length depends on the data")
            if how in (None, "*"):
                args += _items(value) if how else [value]
                continue
            for key, item in _keywords(value).items() if how == "**" else [(how, value)]:
                if key in kwargs:
                    raise Raises(TypeError(f"got multiple values for keyword argument '{key}'"))
                kwargs[key] = item
        return self.specializer.call(function, args, kwargs)

    def _make_text(self, node: CNode, *parts: Value) -> Value:
        return Record(str, parts)

    def _format(self, node: CNode, value: Value, conversion: Known, specification: Value) -> Value:
        return formatted(value, conversion.value, specification)

    def _closure(self, node: CNode, graph: Known, *defaults: Value) -> Value:
        free = self.specializer.parsed.free[graph.value]
        items = (*(self.values[variable] for variable in free), *defaults)
        return Record(Closure, items, (graph.value, self.is_user))

    def _make_cell(self, node: CNode) -> Value:
        return lists.empty_rows((self.specializer.site, node))

    def _cell_get(self, node: CNode, cell: Growing, name: Known, error: Known) -> Value:
        require(
            ops.greater(ops.rows_length(cell.node), 0), error.value, _unbound_message(name.value)
        )
        return lists.read(cell, ops.constant(0))

    def _cell_set(self, node: CNode, cell: Growing, value: Value) -> Value:
        lists.set_cell(cell, value)
        return NONE

    def _raise(self, node: CNode, error: Value) -> Value:
        ops.raise_(layout_of(error), *leaves(error))
        raise Unreachable

    def _if(self, node: CNode, test: Value, if_true: Known, if_false: Known) -> Value:
        a, b = if_true.value, if_false.value
        infos = self._info(a), self._info(b)
        return control.branch(number_node(test), lambda: self.run(a), lambda: self.run(b), infos)

    def _trip(self, body: FuncGraph, arguments: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
        go_on, *carried = _items(self.run(body, arguments))
        return number_node(go_on), carried

    def _while(self, node: CNode, test: Value, body: Known, *initial: Value) -> Value:
        count = ops.select(number_node(test), FOREVER, 0)
        kinds = self._loop_kinds.setdefault(node, [])
        graph: FuncGraph = body.value
        return tuple_of(
            control.loop(
                count,
                initial,
                lambda _, now: self._trip(graph, now),
                lambda: self._info(graph),
                kinds,
                graph.parameters if self.is_user else (),
            )
        )

    def _for(self, node: CNode, iterable: Value, body: Known, *initial: Value) -> Value:
        if iterable is ABSENT:
            raise Unreachable
        if isinstance(iterable, Union):
            return control.split(iterable, lambda one: self._for(node, one, body, *initial))
        items = for_a_loop(items_of(iterable))
        if not isinstance(items, Counted):
            return self._unrolled(body.value, items, initial)

        def trip(i: Node, carried: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
            go_on, carried = self._trip(body.value, [items.item(i), *carried])
            if items.may_change:
                go_on = ops.bitwise_and(go_on, ops.less(ops.add(i, 1), items.length()))
            return go_on, carried

        def info() -> GraphDebugInfo:
            return GraphDebugInfo(trace_info=TraceForRolledBody(self._info(body.value)))

        count = items.length()
        if items.may_change:
            count = ops.select(ops.greater(count, 0), FOREVER, 0)
        kinds = self._loop_kinds.setdefault(node, [])
        variables = body.value.parameters[1:] if self.is_user else ()
        return tuple_of(control.loop(count, initial, trip, info, kinds, variables))

    def _unrolled(self, body: FuncGraph, items: Sequence[Value], carried: Sequence[Value]) -> Value:
        for position, item in enumerate(items):
            self._loop_kinds = {}  # the loops inside may run on other types each time
            go_on, carried = self._trip(body, [item, *carried])
            if ops.constant_or(go_on) is not True:
                return control.branch(
                    go_on,
                    lambda: self._unrolled(body, items[position + 1 :], carried),  # noqa: B023
                    lambda: tuple_of(carried),  # noqa: B023
                )
        return tuple_of(carried)


def _unbound_message(name: str) -> str:
    return f"cannot access variable '{name}' where it is not associated with a value"


def _keywords(value: Value) -> Mapping[str, Value]:
    if not (isinstance(value, Record) and value.form is dict):
        raise Unsupported("`**` is only supported for passing on a function's own `**kwargs`")
    return dict(zip(value.detail, value.items, strict=True))


_OPERATORS: dict[Any, Callable[..., Value]] = {
    make_tuple: Frame._make_tuple,
    tuple_getitem: Frame._item,
    captured: Frame._captured,
    syntax.bound: Frame._bound,
    syntax.call_with: Frame._call_with,
    syntax.make_list: Frame._make_list,
    syntax.unpack: Frame._unpack,
    syntax.make_text: Frame._make_text,
    syntax.format_value: Frame._format,
    syntax.closure: Frame._closure,
    syntax.make_cell: Frame._make_cell,
    syntax.cell_get: Frame._cell_get,
    syntax.cell_set: Frame._cell_set,
    syntax.raise_: Frame._raise,
    syntax.if_: Frame._if,
    syntax.while_: Frame._while,
    syntax.for_: Frame._for,
}
