"""Builds the nodes that test, before a loop starts, what its plan has assumed."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from anfir import ops
from anfir.analysis.affine import MAX_NODE, Affine, Assumptions
from anfir.analysis.dependences import Test
from anfir.backends.marks import ROUGH
from anfir.ir import Node


class Conditions:
    """The assumptions hold from trip `first` up to trip `stop`. That is 0 if a test fails."""

    def __init__(
        self,
        loop: ops.Loop,
        order: dict[Node, int],
        assumptions: Assumptions,
        tests: Sequence[Test],
    ) -> None:
        """`order` numbers the nodes, so that the code is the same in every process."""
        self._order, self._used = order, {loop.trip_count: None}
        self.first, stop, passing = 0, loop.trip_count, list(map(self._passes, tests))
        for form in self._strongest(assumptions):
            step, at_start = form.factor(loop.counter), form.with_value(loop.counter, Affine())
            if step > 0 and not at_start.terms:
                self.first = max(self.first, -(at_start.constant // step))
            elif step < 0:
                stop = ops.minimum(stop, ops.add(ops.floor_divide(self._value(at_start), -step), 1))
            else:
                passing.append(ops.greater_equal(self._value(at_start), 0))
        for node in self._used:
            passing += [ops.less(node, MAX_NODE), ops.greater(node, -MAX_NODE)]
        self.stop = ops.select(functools.reduce(ops.bitwise_and, passing), stop, 0)

    def _terms(self, form: Affine) -> list[tuple[int, int]]:
        return sorted((self._order[node], factor) for node, factor in form.terms)

    def _strongest(self, forms: Iterable[Affine]) -> list[Affine]:
        ranked = sorted(forms, key=lambda form: (self._terms(form), -form.constant))
        return list({form.terms: form for form in ranked}.values())

    def _value(self, form: Affine) -> Node:
        total = ops.constant(form.constant)
        for node, factor in sorted(form.terms, key=lambda term: self._order[term[0]]):
            self._used[number := ops.cast(node, np.dtype(np.int64))] = None
            total = ops.add(total, ops.multiply(number, factor))
        return total

    def _passes(self, test: Test) -> Node:
        if test.arrays:
            return ops.invert(
                ops.current_builder().emit(ops.overlaps, *test.arrays, attrs=ROUGH.on())
            )
        each = (ops.greater_equal(self._value(form), 0) for form in test.forms)
        return functools.reduce(ops.bitwise_or, each)
