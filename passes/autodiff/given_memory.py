"""The arrays, lists and cells that a differentiated function is given.

What a list holds at the call is constant, so its shadow starts at zero. An array or a list in it
needs a shadow of its own only if the function reads such a field back.

Each gets a separate shadow, so a write to one must not show in another. The run checks that.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from anfir import ops
from anfir.analysis.aliases import Memory, has_memory
from anfir.ir import FuncGraph, Node, statements
from anfir.ir.types import Ref, Rows, Type
from anfir.passes.autodiff.activity import Activity
from anfir.passes.wrappers import refuse_unless


class Place(NamedTuple):
    """A parameter, or all that is reached from it through these fields of lists."""

    parameter: Node
    fields: tuple[int, ...]
    type: Type
    memory: Memory


def _for_each_row(rows: Node, action: Callable[[Node], object]) -> None:
    def trip(i: Node) -> list[Node]:
        action(i)
        return []

    ops.repeat(ops.rows_length(rows), trip)


def _for_each_item(place: Place, action: Callable[[Node, Sequence[Node]], object]) -> None:
    """`action` also gets the rows that lead to the item."""

    def descend(item: Node, rows: Sequence[Node]) -> None:
        if len(rows) == len(place.fields):
            action(item, rows)
        else:
            field = place.fields[len(rows)]
            _for_each_row(item, lambda i: descend(ops.rows_get(item, i, field), [*rows, i]))

    descend(place.parameter, [])


class GivenMemory:
    def __init__(self, root: FuncGraph, activity: Activity) -> None:
        self._root, self._activity, aliases = root, activity, activity.aliases
        reads = {x: aliases[ops.accessed(x)] for x in statements(root) if x.prim is ops.rows_get}
        self._read_lists = set(reads.values())
        self._shadowed_fields = {
            (rows, ops.FieldAccess(x).field) for x, rows in reads.items() if activity.has_shadow(x)
        }

    def _inner(self, place: Place) -> dict[int, Place]:
        """The fields of a list from which the function reads memory that has a shadow."""
        parameter, fields, type_, memory = place
        return {
            k: Place(parameter, (*fields, k), held, memory.fields[k].root)
            for k, held in enumerate(type_.fields if isinstance(type_, Rows) else ())
            if (memory, k) in self._shadowed_fields
        }

    def _place(self, parameter: Node) -> Place:
        return Place(parameter, (), parameter.type, self._activity.aliases[parameter])

    def zero_rows(self, rows: Node, place: Place | None = None) -> Node:
        """The shadow of a list."""
        type_, inner = rows.type, self._inner(place or self._place(rows))
        assert isinstance(type_, Rows)
        shadow = ops.rows_new(type_)

        def part(i: Node, field: int) -> Node:
            if field not in inner:
                return ops.filler(type_.fields[field])
            item = ops.rows_get(rows, i, field)
            is_array = type(item.type) is Ref
            return ops.zeros_like(item) if is_array else self.zero_rows(item, inner[field])

        fields = range(len(type_.fields))
        _for_each_row(rows, lambda i: ops.rows_append(shadow, *(part(i, k) for k in fields)))
        return shadow

    def require_apart(self, is_active: Callable[[Node], bool]) -> None:
        def within(place: Place) -> Iterator[Place]:
            yield place
            for inner in self._inner(place).values():
                yield from within(inner)

        def is_differentiated(place: Place) -> bool:
            return bool(place.fields) or is_active(place.parameter)

        def matters(written: Place, other: Place) -> bool:
            if isinstance(written.type, Rows):
                is_read = other.type == written.type and other.memory in self._read_lists
                return is_read and written.memory.written and is_differentiated(written)
            is_seen = type(other.type) is Ref and any(map(is_differentiated, (written, other)))
            return is_seen and written.memory.written

        given = map(self._place, filter(has_memory, self._root.parameters))
        places = [place for whole in given for place in within(whole)]
        for a, b in itertools.combinations_with_replacement(places, 2):
            if (a is not b or a.fields) and (matters(a, b) or matters(b, a)):
                self._require_apart(a, b)

    def _require_apart(self, a: Place, b: Place) -> None:
        what = "lists" if isinstance(a.type, Rows) else "arrays"
        cause = f"the gradient is not defined: {what} that this function writes share memory"

        def compare(x: Node, these: Sequence[Node], y: Node, those: Sequence[Node]) -> None:
            is_same_row = functools.reduce(
                ops.bitwise_and, map(ops.equal, these, those), ops.constant(a is b)
            )
            (is_shared,) = ops.branch(
                is_same_row, lambda: [ops.constant(False)], lambda: [ops.overlaps(x, y)]
            )
            refuse_unless(
                ops.invert(is_shared), cause, self._root.debug_info.call_path, "pass copies"
            )

        _for_each_item(a, lambda *first: _for_each_item(b, functools.partial(compare, *first)))
