"""The ints of a loop as affine functions of its counter, and what that assumes.

`a[i - 1]` compiles to an index that wraps around if it is negative, and a check. Neither is affine,
but on most trips neither does anything. So a result here comes with *assumptions*: affine forms
that must not be negative. They mention only the loop's counter and values from outside the loop,
so the trips on which they hold can be worked out before it starts.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import attrs

from anfir import ops
from anfir.analysis.structure import regions
from anfir.ir import CNode, Node
from anfir.ir.types import BOOL, INT

# While the counter and every other node in a form are smaller than this, no form overflows.
MAX_NODE = 2**40
_MAX_FACTOR, _MAX_CONSTANT, _MAX_TERMS = 2**12, 2**50, 8


@attrs.frozen
class Affine:
    """`constant` plus the sum of `factor * node`."""

    terms: frozenset[tuple[Node, int]] = frozenset()
    constant: int = 0

    @staticmethod
    def of(node: Node) -> Affine:
        return Affine(frozenset([(node, 1)]))

    def factor(self, node: Node) -> int:
        return dict(self.terms).get(node, 0)

    @property
    def nodes(self) -> list[Node]:
        return [node for node, _ in self.terms]

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        sums = dict(self.terms)
        for node, factor in other.terms:
            sums[node] = sums.get(node, 0) + factor
        return Affine(frozenset(x for x in sums.items() if x[1]), self.constant + other.constant)

    def __mul__(self, number: int) -> Affine:
        terms = frozenset((node, factor * number) for node, factor in self.terms if number)
        return Affine(terms, self.constant * number)

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    def with_value(self, node: Node, value: Affine) -> Affine:
        return self + (value - Affine.of(node)) * self.factor(node)

    @property
    def is_modest(self) -> bool:
        are_small = all(abs(factor) <= _MAX_FACTOR for _, factor in self.terms)
        return are_small and len(self.terms) <= _MAX_TERMS and abs(self.constant) <= _MAX_CONSTANT


Assumptions: TypeAlias = frozenset[Affine]
NOTHING: Assumptions = frozenset()


class Assumed(NamedTuple):
    form: Affine
    assumptions: Assumptions = NOTHING


class LoopForms:
    def __init__(self, loop: ops.Loop) -> None:
        self.counter, self.regions = loop.counter, set(regions(loop.body))
        inner = (ops.Loop.of(node) for graph in regions(loop.body) for node in graph.order)
        # The trip count for each counter inside, outermost first.
        self.inner_counts: dict[Node, Node] = {x.counter: x.trip_count for x in inner if x}
        self.equals: dict[Node, Node] = {}  # an index that is assumed not to wrap -> the plain one
        self._forms: dict[Node, Assumed] = {}

    def is_invariant(self, node: Node) -> bool:
        return node.func_graph not in self.regions

    def is_predictable(self, form: Affine) -> bool:
        """Whether it has only counters, and values from outside the loop."""
        return all(
            x is self.counter or x in self.inner_counts or self.is_invariant(x) for x in form.nodes
        )

    def form(self, node: Node) -> Assumed:
        if node not in self._forms:
            self._forms[node] = Assumed(Affine.of(node))
            try:
                found = self._parts(node)
            except RecursionError:  # a chain of thousands of sums
                found = None
            if found and found.form.is_modest:
                self._forms[node] = found
        return self._forms[node]

    def _parts(self, node: Node) -> Assumed | None:
        if node.func_graph is None:
            return Assumed(Affine(constant=int(node.value)))
        if not isinstance(node, CNode) or node.type != INT:
            return None
        if node.prim in (ops.add, ops.subtract, ops.multiply):
            (a, first), (b, second) = map(self.form, node.operands)
            if node.prim is not ops.multiply:
                return Assumed(a + b if node.prim is ops.add else a - b, first | second)
            if not (a.terms and b.terms):
                return Assumed(a * b.constant if a.terms else b * a.constant, first | second)
        elif node.prim is ops.negative:
            form, assumptions = self.form(node.operands[0])
            return Assumed(form * -1, assumptions)
        return None if self.is_invariant(node) else self._unwrapped(node)

    def _unwrapped(self, node: CNode) -> Assumed | None:
        if node.prim is ops.select and is_wrap(node):
            plain = node.operands[2]
            needed = self._at_least_zero(self.form(plain))
        elif node.prim is ops.remainder and node.operands[1].func_graph is not None:
            plain = node.operands[0]
            if not self.inner_counts.keys().isdisjoint(self.form(plain).form.nodes):
                return None  # it would wrap in every trip
            needed = _all(
                self._at_least_zero(self.form(plain)), self._ordered(plain, node.operands[1], 1)
            )
        else:
            return None
        if needed is None:
            return None
        self.equals[node] = plain
        return Assumed(self.form(plain).form, needed)

    def _ordered(self, low: Node, high: Node, gap: int) -> Assumptions | None:
        (a, first), (b, second) = self.form(low), self.form(high)
        return self._at_least_zero(Assumed(b - a - gap, first | second))

    def _at_least_zero(self, given: Assumed) -> Assumptions | None:
        """For every trip of the loops inside. None if that is unknown, or false."""
        form, assumptions = given
        for counter, count in reversed(self.inner_counts.items()):
            if form.factor(counter) > 0:
                form = form.with_value(counter, Affine())
            elif form.factor(counter) < 0:
                trips, more = self.form(when_positive(count))
                if any(x.func_graph is None for x in trips.nodes):  # that of a `while`
                    return None
                form, assumptions = form.with_value(counter, trips - 1), assumptions | more
        if not (self.is_predictable(form) and form.is_modest):
            return None
        if not form.terms:
            return assumptions if form.constant >= 0 else None
        return assumptions | {form}

    def making_true(self, test: Node) -> Assumptions | None:
        """Assumptions under which a bool is true, or None if there are none."""
        if self.is_invariant(test):
            return None if test.func_graph is None else frozenset([Affine.of(test) - 1])
        if not isinstance(test, CNode):
            return None
        prim, operands = test.prim, test.operands
        if prim is ops.bitwise_and and test.type == BOOL:
            return _all(*map(self.making_true, operands))
        if prim is ops.invert and isinstance(inner := operands[0], CNode):
            return self._without_overflow(inner)
        if len(operands) != 2 or operands[0].type != INT:
            return None
        if prim in (ops.less, ops.less_equal):
            return self._ordered(operands[0], operands[1], int(prim is ops.less))
        if prim in (ops.greater, ops.greater_equal):
            return self._ordered(operands[1], operands[0], int(prim is ops.greater))
        return None

    def _without_overflow(self, test: CNode) -> Assumptions | None:
        if test.prim not in (ops.add_overflows, ops.subtract_overflows, ops.multiply_overflows):
            return None
        limit = 2**31 if test.prim is ops.multiply_overflows else MAX_NODE
        bounds = (
            self._at_least_zero(Assumed(form * sign + limit, assumptions))
            for form, assumptions in map(self.form, test.operands)
            for sign in (1, -1)
        )
        return _all(*bounds)


def _all(*each: Assumptions | None) -> Assumptions | None:
    return None if None in each else NOTHING.union(*filter(None, each))


def is_wrap(select: CNode) -> bool:
    """Whether it is `select(index < 0, ..., index)`."""
    test, _, index = select.operands
    if not (isinstance(test, CNode) and test.prim is ops.less):
        return False
    return test.operands[0] is index and ops.constant_or(test.operands[1]) == 0


def when_positive(count: Node) -> Node:
    if isinstance(count, CNode) and count.prim is ops.maximum:
        return count.operands[0] if ops.constant_or(count.operands[1]) == 0 else count
    return count
