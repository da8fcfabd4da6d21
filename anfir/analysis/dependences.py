"""Dependence analysis: where two trips of a loop may touch one element, and one of them writes it.

An index that is affine in the counter (`affine.py`) often shows that they cannot. Where that hangs
on values that only a run has, the result is a test to make before the loop.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from anfir import ops
from anfir.analysis.affine import NOTHING, Affine, Assumed, Assumptions, LoopForms
from anfir.analysis.aliases import Aliases, Memory, has_memory
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import called_function, raises
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.types import Ref
from anfir.ops.attributes import REPEATING

Index = Assumed | None  # along one axis. None may be any element


@attrs.frozen(eq=False)
class Access:
    """A read or a write by `node`, which is or lies in `statement` of the loop's body."""

    node: CNode
    statement: CNode
    memory: Memory
    array: Node | None  # from outside the loop. None if the access is not to one fixed array
    indices: Sequence[Index]  # for the axes of `array`
    is_write: bool
    loops: Sequence[ops.Loop]  # those around it, inside the loop


class Test(NamedTuple):
    """It passes if the two arrays lie apart, or if any of the forms is not negative on any trip."""

    arrays: tuple[Node, Node] | None = None
    forms: tuple[Affine, ...] = ()


@attrs.frozen(eq=False)
class Conflict:
    """Two accesses to memory of one alias class. `first` is no later in the body than `second`."""

    first: Access
    second: Access
    is_carried: bool  # whether different trips may touch the same element
    assumptions: Assumptions = NOTHING  # needed for all that is said here
    test: Test | None = None  # needed if it is not carried
    distance: int | None = None  # if it is fixed: the trip of `second` minus that of `first`


class Dependences:
    """Of a loop in a closed, typed graph. `conflicts` has each pair that may touch one element."""

    def __init__(self, root: FuncGraph, loop: ops.Loop, aliases: Aliases | None = None) -> None:
        self.loop, self.forms, self._root = loop, LoopForms(loop), root
        self._aliases = aliases or Aliases(root)
        self._outer: set[Memory] = {self._aliases[x] for x in loop.carried if has_memory(x)}
        found = [x for node in loop.body.order for x in self._accesses(node, node, ())]
        outer = reachable(self._outer, lambda x: [held.root for held in x.fields.values()])
        self.accesses = [x for x in found if x.memory in outer]  # the rest is the trip's own

    @functools.cached_property
    def conflicts(self) -> list[Conflict]:
        classes: defaultdict[Memory, list[Access]] = defaultdict(list)
        for access in self.accesses:
            classes[access.memory].append(access)
        pairs = (
            (a, b)
            for group in classes.values()
            if any(x.is_write for x in group)
            for a, b in itertools.combinations_with_replacement(group, 2)
            if a.is_write or b.is_write
        )
        return list(filter(None, itertools.starmap(self._conflict, pairs)))

    @functools.cached_property
    def sums(self) -> set[Memory]:
        """The memory that the loop only accumulates into, which it may do in any order."""
        others = (x for x in self.accesses if x.node.prim is not ops.accumulate or not x.array)
        return {x.memory for x in self.accesses}.difference(x.memory for x in others)

    # Accesses

    def _accesses(self, node: CNode, top: CNode, loops: Sequence[ops.Loop]) -> Iterator[Access]:
        used = [(k, x) for k, x in enumerate(node.operands) if has_memory(x)]
        self._outer.update(self._aliases[x] for _, x in used if self.forms.is_invariant(x))
        if node.prim in (ops.cond, ops.loop):
            around = (*loops, ops.Loop(node)) if node.prim is ops.loop else loops
            for region in (x for x in node.subgraphs if not raises(x)):
                for inner in region.order:
                    yield from self._accesses(inner, top, around)
        elif function := called_function(node):
            written = {m for x in statements(function) for m in self._aliases.written_by(x)}
            for _, x in used:
                own = self._aliases[x]
                for memory in reachable([own], lambda x: [y.root for y in x.fields.values()]):
                    array, indices = self._element(x, ()) if memory is own else (None, [])
                    yield Access(node, top, memory, array, indices, memory in written, loops)
        elif node.effect_info.load or node.effect_info.memory or isinstance(node.prim, ops.Read):
            at: Sequence[Node] = node.operands[1:] if node.prim is ops.get else ()
            at = ops.BufferWrite(node).indices if node.prim in (ops.set_, ops.accumulate) else at
            for k, x in used:
                is_write = node.effect_info.memory and (
                    k == 0 or not isinstance(node.prim, ops.Write)
                )
                array, indices = self._element(x, list(map(self.forms.form, at)))
                yield Access(node, top, self._aliases[x], array, indices, is_write, loops)

    def _element(self, ref: Node, at: Sequence[Index]) -> tuple[Node | None, list[Index]]:
        """The array outside the loop that `ref` is a view of, and the indices into that."""
        if not isinstance(ref.type, Ref):
            return None, []
        indices = list(at) or [None] * ref.type.ndim
        while not self.forms.is_invariant(ref):
            if not (isinstance(ref, CNode) and ref.is_view and has_memory(ref.operands[0])):
                return None, []
            base, *options = ref.operands
            indices, ref = self._in_base(ref, options, indices) or [None] * base.numeric.ndim, base
        return ref, [x if x and self.forms.is_predictable(x.form) else None for x in indices]

    def _in_base(self, view: CNode, options: Sequence[Node], at: list[Index]) -> list[Index]:
        if view.prim in (ops.real, ops.imag):
            return at
        if view.prim is ops.transpose:
            return [at[options[0].value.index(axis)] for axis in range(len(at))]
        if view.prim not in (ops.index, ops.slice_, ops.expand_dims):
            return []
        before, after = at[: options[0].value], at[options[0].value :]
        if view.prim is ops.index:
            return [*before, self.forms.form(options[1]), *after]
        if view.prim is ops.expand_dims:
            return [*before, *after[1:]]
        start, step = self.forms.form(options[1]), ops.constant_or(options[3])
        if after[0] is None or step is None:
            return [*before, None, *after[1:]]
        moved = Assumed(start.form + after[0].form * step, start.assumptions | after[0].assumptions)
        return [*before, moved, *after[1:]]

    # Pairs

    def _may_repeat(self, array: Node) -> bool:
        return REPEATING.of(self._root) or self._aliases.may_repeat(array)

    def _conflict(self, a: Access, b: Access) -> Conflict | None:
        if a.array is None or b.array is None:
            return Conflict(a, b, True)
        if a.array is not b.array:
            return Conflict(a, b, False, test=Test((a.array, b.array)))
        if self._may_repeat(a.array):
            return Conflict(a, b, True)
        counter, inner = self.loop.counter, self.forms.inner_counts.keys()
        carried, apart, assumed = Conflict(a, b, True), list[Affine](), NOTHING
        for x, y in zip(a.indices, b.indices, strict=True):
            if not (x and y and inner.isdisjoint([*x.form.nodes, *y.form.nodes])):
                continue
            gap, step, needed = x.form - y.form, x.form.factor(counter), x[1] | y[1]
            if gap.terms:
                apart, assumed = [*apart, *self._gaps(x.form, y.form)], assumed | needed
            elif step and not gap.constant:
                return Conflict(a, b, False, needed)
            elif gap.constant % step if step else gap.constant:
                return Conflict(a, b, False, needed) if needed else None
            elif step:
                carried = Conflict(a, b, True, needed, distance=gap.constant // step)
        if carried.distance is None and apart:
            return Conflict(a, b, False, assumed, Test(forms=tuple(apart)))
        return carried

    def _gaps(self, x: Affine, y: Affine) -> Iterator[Affine]:
        """If either is not negative, the two indices have ranges that do not meet."""
        counter, count = self.loop.counter, self.forms.form(self.loop.trip_count).form
        for high, low in (x, y), (y, x):
            lowest = high.with_value(counter, count - 1 if high.factor(counter) < 0 else Affine())
            highest = low.with_value(counter, count - 1 if low.factor(counter) > 0 else Affine())
            if (gap := lowest - highest - 1).is_modest and (gap.terms or gap.constant >= 0):
                yield gap

    # Waves

    def skew(self, conflict: Conflict) -> tuple[int, Assumptions] | None:
        """How far a trip's inner loop must lag behind the last trip's, for both to run at once."""
        a, b = conflict.first, conflict.second
        if a.array is None or a.array is not b.array or self._may_repeat(a.array):
            return None
        if not (a.loops and b.loops and a.loops[0].node is b.loops[0].node is a.statement):
            return None
        if (found := self._inner_distance(a, b, a.loops[0].counter)) is None:
            return None
        across, assumptions = found
        if (down := conflict.distance) is None:
            return abs(across) + 1, assumptions
        across, down = (across, down) if down > 0 else (-across, -down)
        return max(-across // down + 1, 0), assumptions | conflict.assumptions

    def _inner_distance(
        self, a: Access, b: Access, counter: Node
    ) -> tuple[int, Assumptions] | None:
        for x, y in zip(a.indices, b.indices, strict=True):
            if x and y and (step := x.form.factor(counter)) and not (x.form - y.form).terms:
                others = (node for node in x.form.nodes if node is not counter)
                gap = x.form.constant - y.form.constant
                if all(map(self.forms.is_invariant, others)) and not gap % step:
                    return gap // step, x.assumptions | y.assumptions
        return None

    def is_repeatable(self, memory: Memory) -> Assumptions | None:
        """Assumptions under which trips that have begun to write `memory` can start again.

        They can if they never read it, or read only elements that they have written for good.
        """
        own = [x for x in self.accesses if x.memory is memory]
        writes, reads = [x for x in own if x.is_write], [x for x in own if not x.is_write]
        if any(x.node.prim not in (ops.set_, ops.store, ops.fused) for x in writes):
            return None
        assumed = NOTHING
        for read, write in itertools.product(reads, writes):
            if read.array is not None and write.array is not None and read.array is not write.array:
                continue  # a test has shown that they lie apart
            if (found := self._is_earlier(write, read)) is None:
                return None
            assumed |= found
        return assumed

    def _is_earlier(self, write: Access, read: Access) -> Assumptions | None:
        """Whether `write`, if it ever reaches the element of `read`, does so before it."""
        if write.array is None or read.array is None or self._may_repeat(write.array):
            return None
        counters = [self.loop.counter]
        for ours, theirs in zip(write.loops, read.loops, strict=False):
            counters += [ours.counter] if ours.node is theirs.node else []
        assumed = NOTHING
        for counter in counters:
            if (found := self._inner_distance(write, read, counter)) is None:
                return None
            assumed |= found[1]
            if found[0]:
                return assumed if found[0] > 0 else None
        is_same_nest = len(write.loops) == len(read.loops) == len(counters) - 1
        is_before = self.accesses.index(write) < self.accesses.index(read)
        return assumed if is_same_nest and is_before else None
