"""One sweep in program order that folds, rewrites, shares, hoists and flattens branches."""

import functools
from collections.abc import Callable, Sequence
from typing import NoReturn

from anfir import ops
from anfir.analysis.aliases import Aliases
from anfir.analysis.intervals import Intervals
from anfir.analysis.structure import functions, regions
from anfir.errors import PassError
from anfir.ir import (
    CNode,
    EffectInfo,
    FuncGraph,
    Node,
    NodeDebugInfo,
    TraceGuard,
    TraceOpt,
    ValueNode,
    Var,
    make_tuple,
    match,
    tuple_getitem,
)
from anfir.ir.clone import clone_graphs
from anfir.ir.traits import Trait
from anfir.ir.types import (
    INT,
    Numeric,
    Scalar,
    Tensor,
    has_few_elements,
    is_complex,
    is_tiny,
    static_shape,
)
from anfir.ops.attributes import FROZEN
from anfir.passes.auto_monad import on_statements
from anfir.passes.dead_code import remove_dead_code
from anfir.passes.find_aliases import freeze
from anfir.passes.rewriting import Rule, RuleSet
from anfir.passes.simplification.complex_parts import keep_parts_apart
from anfir.passes.simplification.contents import Contents, may_write, written_by_callee
from anfir.passes.simplification.filled_lists import make_lists_arrays
from anfir.passes.simplification.private_buffers import trim_private_buffers
from anfir.passes.simplification.promote import promote_tiny_arrays
from anfir.passes.simplification.settling import settle_buffers
from anfir.passes.simplification.stale_checks import drop_checks_of

MAX_SWEEPS = 12
MAX_FLATTENED = 24  # nodes in the two sides of a branch that becomes selects
MAX_UNROLLED_TRIPS, MAX_UNROLLED_NODES = 4, 240  # of a loop inside another
MAX_REWRITE_DEPTH = 100  # rewrites of what a rewrite has just built


def simplifier(rules: Sequence[Rule]) -> Callable[[FuncGraph], bool]:
    rule_set = RuleSet(rules)

    @on_statements
    def simplify(root: FuncGraph) -> bool:
        """Fold, rewrite, share, hoist, and drop dead code, to a fixed point."""
        return _to_fixed_point(root, rule_set)

    return simplify


def _to_fixed_point(root: FuncGraph, rules: RuleSet) -> bool:
    changed = remove_dead_code(root)
    for _ in range(MAX_SWEEPS):
        aliases = Aliases(root)
        is_reshaped = False
        for reshape in (settle_buffers, make_lists_arrays, trim_private_buffers):
            if reshape(root, aliases):
                is_reshaped, aliases = True, Aliases(root)
        changed |= freeze(root, aliases) | promote_tiny_arrays(root, aliases)
        if keep_parts_apart(root):
            remove_dead_code(root)
            is_reshaped, aliases = True, Aliases(root)
        written = functools.cache(written_by_callee)
        sweeps = [
            _Simplifier(function, rules, aliases, Contents(function, aliases, written))
            for function in functions(root)
        ]
        for sweep in sweeps:
            sweep.run()
        if unchecked := [node for sweep in sweeps for node in sweep.unchecked]:
            drop_checks_of(root, unchecked)
        changed |= remove_dead_code(root) | any(sweep.changed for sweep in sweeps) | is_reshaped
        if not is_reshaped and not any(sweep.worth_repeating for sweep in sweeps):
            break
    return changed


class _Simplifier:
    def __init__(
        self, function: FuncGraph, rules: RuleSet, aliases: Aliases, contents: Contents
    ) -> None:
        self.function, self.rules = function, rules
        self.builder, self.intervals = ops.Builder(function), Intervals()
        self.changed = self.worth_repeating = False
        self.replaced: dict[Node, Node] = {}
        self.cancelled: set[Node] = set()  # replaced by a rule that had to build nothing
        self.unchecked: list[CNode] = []  # replaced by a rule that drops their checks
        self.items: dict[tuple[Node, int], Node] = {}  # results known without running a region
        self.aliases, self.contents = aliases, contents
        self.rewriting: list[tuple[CNode, Rule | None]] = []  # whose replacements are being visited
        self.depths = {function: 0}
        self.loop_homes: list[FuncGraph] = []  # the graph around each enclosing loop

    def run(self) -> None:
        with self.builder:
            self._rebuild(self.function)

    def _current(self, node: Node) -> Node:
        while node in self.replaced:
            node = self.replaced[node]
        return self.builder.node(node)

    def _rebuild(self, graph: FuncGraph) -> None:
        order, graph.order = graph.order, []
        for node in order:
            self._visit(node)

    def _region(self, graph: FuncGraph) -> None:
        outer, self.contents = self.contents, self.contents.for_region()
        self.depths[graph] = self.depths[self.builder.graph] + 1
        with self.builder.region(graph):
            self._rebuild(graph)
        self.contents = outer

    def _keep(self, node: CNode, graph: FuncGraph | None = None) -> None:
        node.func_graph = graph = graph or self.builder.graph
        graph.order.append(node)
        if node.prim is not None and not node.load_flag:
            node.type = node.prim.infer(*node.operands)

    def _visit(self, node: CNode) -> None:
        operands = tuple(map(self._current, node.operands))
        if operands != node.operands:
            if not self.cancelled.isdisjoint(node.operands):  # record the rewrite in its provenance
                node.debug_info = NodeDebugInfo(trace_info=TraceOpt(node.debug_info))
            node.inputs = (node.inputs[0], *operands)
        if node.subgraphs or node.prim is make_tuple:
            node.load_flag = False  # its type follows the graphs, which may change here
        if node.prim is ops.cond:
            self._cond(ops.Cond(node))
        elif node.prim is ops.loop:
            self._loop(ops.Loop(node))
        elif node.prim in (None, make_tuple) or isinstance(node.prim, ops.Applies):
            self._keep_compound(node)
        elif (simpler := self._simpler(node)) is not None:
            self.replaced[node], self.changed = simpler, True
        else:
            self._place(node)

    def _keep_compound(self, node: CNode) -> None:
        self._keep(node)
        self.contents.observe()
        if may_write(node):
            self.contents.forget_writes_of(node)

    def _simpler(self, node: CNode) -> Node | None:
        prim, operands, builder = node.prim, node.operands, self.builder
        if prim is tuple_getitem and (key := ops.Item(node).key) in self.items:
            return self.items[key]
        if prim is ops.store and self.contents.holds(*operands):
            return operands[1]  # which nothing uses
        known: Node | None = builder.lookup((prim, operands))
        if known is None and (isinstance(prim, ops.Read) or prim is ops.rows_length):
            known = self.contents.value(node)
        if known is not None and known is not node:
            if isinstance(known, CNode) and known.prim is prim:
                known.add_fused_debug_infos([known, node])
            return known
        built = len(builder.graph.order)
        result, rule = self._folded(node), None
        if result is None and (fired := self.rules.apply(node)):
            rule, result = fired
            self.unchecked += [node] * rule.drops_checks
        if result is None:  # a rule may have built something before it declined
            return None
        self.rewriting.append((node, rule))
        if len(self.rewriting) > MAX_REWRITE_DEPTH or any(
            result is old for old, _ in self.rewriting
        ):
            self._give_up(node)
        # What a rule has built goes through the same sweep.
        new = builder.graph.order[built:]
        del builder.graph.order[built:]
        self.cancelled.update([node] if rule and not new else [])
        for inner in new:
            self._visit(inner)
        if self._current(result) is node:
            self._give_up(node)
        self.rewriting.pop()
        return result

    def _give_up(self, node: CNode) -> NoReturn:
        names = " and ".join(dict.fromkeys(f"`{rule.name}`" for _, rule in self.rewriting if rule))
        at = node.debug_info.source_location
        raise PassError(f"rewriting by {names} never reaches a fixed point (at {at})")

    def _folded(self, node: CNode) -> Node | None:
        prim, operands, builder = node.prim, node.operands, self.builder
        if prim is tuple_getitem and (item := ops.Item(node)).call.prim is make_tuple:
            return item.call.operands[item.position]  # a rule has built it
        if prim is ops.dim:
            dim = ops.Dim(node)
            asked = dim.array, dim.axis
            if builder.size_origin(*asked) == asked:
                return None
            with TraceGuard(TraceOpt(node.debug_info)):
                return builder.size(*asked)
        if prim is ops.rereads:
            first, second = map(self.aliases.known, operands)
            if first and second and first is not second:
                self.worth_repeating = True  # they may now live in registers
                return builder.constant(False)
        if prim in (ops.real, ops.imag):  # this fold may build a broadcast
            with TraceGuard(TraceOpt(node.debug_info)):
                part = prim.fold(*operands)
            return None if part is None else builder.node(part)
        folded = prim.fold(*operands) if isinstance(prim, ops.Primitive) else None
        folded = self.intervals.decide(node) if folded is None else folded
        return None if folded is None else builder.node(folded)

    def _place(self, node: CNode) -> None:
        prim, key = node.prim, (node.prim, node.operands)
        assert prim is not None
        home = self._home(node) if _can_speculate(node) else self._outside(node)
        if home is None and (steps := self._invariant_reduction(node)) is not None:
            home, self.changed, self.worth_repeating = self.loop_homes[-1], True, True
            for step in [x for x in self.builder.graph.order if x in steps] if steps else ():
                self.builder.graph.order.remove(step)
                self._keep(step, home)
        self._keep(node, home)
        self.intervals.note(node)
        if overwritten := self.contents.note(node):
            self.builder.graph.order.remove(overwritten)
            self.changed = self.worth_repeating = True
        if not ((isinstance(prim, ops.Primitive) and prim.fresh) or _is_tied(prim.effect_of(node))):
            self.builder.remember(key, node)

    def _outside(self, node: CNode) -> FuncGraph | None:
        """Where to hoist invariant array work that is safe without its checks, or None."""
        graph = self.builder.graph
        if not self._runs_in_every_trip():
            return None
        is_invariant = all(operand.func_graph is not graph for operand in node.operands)
        return self.loop_homes[-1] if is_invariant and _is_total(node) else None

    def _runs_in_every_trip(self) -> bool:
        depth = self.depths[self.builder.graph]
        return bool(self.loop_homes) and depth == self.depths[self.loop_homes[-1]] + 1

    def _invariant_reduction(self, node: CNode) -> set[Node] | None:
        """The array work that leaves the loop with a reduction to one number, if it all can.

        By itself, work on arrays of unknown length stays where it can fuse with its users.
        """
        is_number = isinstance(node.prim, ops.Reduction) and type(node.type) is Scalar
        if not (is_number and self._runs_in_every_trip()):
            return None
        graph, steps, work = self.builder.graph, set[Node](), list(node.operands)
        for step in (x for x in work if x.func_graph is graph and x not in steps):
            if not (isinstance(step, CNode) and _needs_no_check(step)):
                return None
            steps.add(step)
            work += step.operands
        return steps

    def _home(self, node: CNode) -> FuncGraph | None:
        """The graph around the outermost loop that the node does not depend on."""
        depth = max((self.depths[x.func_graph] for x in node.operands if x.func_graph), default=0)
        return next((home for home in self.loop_homes if self.depths[home] >= depth), None)

    def _splice(self, side: FuncGraph) -> list[Node]:
        for node in side.order:
            if node is not side.output:
                self._visit(node)
        return list(map(self._current, side.results))

    def _settle(self, node: CNode, results: Sequence[Node | None]) -> None:
        known: dict[tuple[Node, int], Node] = {
            (node, k): result for k, result in enumerate(results) if result is not None
        }
        self.items.update(known)
        self.changed |= bool(known)

    def _cond(self, cond: ops.Cond) -> None:
        node, sides = cond.node, cond.sides
        if (taken := ops.constant_or(cond.test)) is not None:
            self.changed = True
            self._settle(node, self._splice(cond.if_true if taken else cond.if_false))
            return
        for side in sides:
            self._region(side)
        pairs = list(zip(cond.if_true.results, cond.if_false.results, strict=True))
        if _is_cheap(sides) and all(a is b or _can_select(a) for a, b in pairs):
            self._flatten(cond)
            return
        self._settle(node, [a if a is b else None for a, b in pairs])
        self._keep_compound(node)

    def _flatten(self, cond: ops.Cond) -> None:
        """Compute both sides and select. A check in one side passes when the other is taken."""
        node, test, results = cond.node, cond.test, []
        self.changed = self.worth_repeating = True
        with TraceGuard(TraceOpt(node.debug_info)):
            for side, is_taken_if in zip(cond.sides, (True, False), strict=True):
                for inner in side.order[:-1]:
                    if check := ops.Check.of(inner):
                        other = ops.invert(test) if is_taken_if else test
                        check.ok = ops.bitwise_or(self._current(check.ok), other)
                    self._visit(inner)
                results.append(list(map(self._current, side.results)))
            pairs = zip(*results, strict=True)
            self._settle(node, [a if a is b else ops.select(test, a, b) for a, b in pairs])

    def _loop(self, loop: ops.Loop) -> None:
        node = loop.node
        if ops.constant_or(loop.trip_count) == 0:
            self.changed = True
            self._settle(node, loop.initial_values)
            return
        if self.loop_homes and _is_short(loop):
            self._unroll(loop)
            return
        unchanging = self._unchanging(loop)
        self.replaced.update((p, x) for p, x in zip(loop.carried, unchanging, strict=True) if x)
        self._settle(node, unchanging)
        self.intervals.note_counter(loop.counter, loop.trip_count)
        self.loop_homes.append(self.builder.graph)
        if may_write(node):
            self.contents.forget_writes_of(node)
        self._region(loop.body)
        self.loop_homes.pop()
        self.worth_repeating |= self._unchanging(loop) != unchanging
        if _make_counted(loop):
            self.changed = self.worth_repeating = True
        self._settle_tags(loop)
        self._keep_compound(node)

    def _settle_tags(self, loop: ops.Loop) -> None:
        """An int that each trip sets to one constant, as a type's tag is, need not be carried."""
        pairs = zip(loop.initial_values, loop.next_values, strict=True)
        for k, (start, final) in enumerate(pairs):
            if type(final) is ValueNode and final.type == INT and (loop.node, k) not in self.items:
                with TraceGuard(TraceOpt(loop.node.debug_info)):
                    has_run = ops.greater(loop.trip_count, 0)
                    self.items[loop.node, k] = ops.select(has_run, final, start)

    def _unroll(self, loop: ops.Loop) -> None:
        """Unroll a short loop. Constant indices keep tiny arrays in registers, and need no tape."""
        self.changed = self.worth_repeating = True
        body, carried = loop.body, loop.initial_values
        for i in range(loop.trip_count.value):
            trip = clone_graphs(regions(body))[body]
            given = self.builder.constant(i), *carried
            self.replaced.update(zip(trip.parameters, given, strict=True))
            _, *carried = self._splice(trip)
        self._settle(loop.node, carried)

    def _unchanging(self, loop: ops.Loop) -> list[Node | None]:
        finals = map(self._current, loop.next_values)
        triples = zip(loop.carried, loop.initial_values, finals, strict=True)
        return [
            start if final in (parameter, start) else None for parameter, start, final in triples
        ]


def _make_counted(loop: ops.Loop) -> bool:
    """A loop over a list looks at its length after each trip. Here that has proved to be fixed."""
    length, counter, rest = Var("length"), Var("counter"), Var("rest")
    first = match(ops.select(ops.greater(length, 0), ops.FOREVER, 0), loop.trip_count)
    is_left = ops.less(ops.add(counter, 1), length)
    then = match(is_left, loop.continues) or match(ops.bitwise_and(rest, is_left), loop.continues)
    if not (first and then and then[counter] is loop.counter and then[length] is first[length]):
        return False
    loop.trip_count = first[length]
    loop.body.set_result(0, then.get(rest) or ValueNode(True))
    return True


def _is_tied(effect: EffectInfo) -> bool:
    """Whether the effect depends on or changes any state, so that equal calls cannot be shared."""
    return effect.load or effect.memory or effect.io or effect.back_mem


def _is_short(loop: ops.Loop) -> bool:
    trips = ops.constant_or(loop.trip_count, MAX_UNROLLED_TRIPS + 1)
    if trips > MAX_UNROLLED_TRIPS or not loop.runs_to_its_end:
        return False
    nodes = [node for graph in regions(loop.body) for node in graph.order]
    is_heavy = any(node.prim is None or _has_large_arrays(node) for node in nodes)
    return not is_heavy and trips * len(nodes) <= MAX_UNROLLED_NODES


def _has_large_arrays(node: CNode) -> bool:
    return any(type(x.type) is Tensor and not is_tiny(x.type) for x in (node, *node.operands))


def _is_total(node: CNode) -> bool:
    prim = node.prim
    if prim is ops.load and FROZEN.is_on(node):
        return static_shape(node.type) is not None
    if prim is ops.get and FROZEN.is_on(node):
        read = ops.BufferRead(node)
        pairs = zip(read.indices, static_shape(read.buffer.type) or (), strict=False)
        is_within = all(0 <= ops.constant_or(i, -1) < size for i, size in pairs)
        return has_few_elements(read.buffer.type) and is_within
    if not node.has(Trait.TOTAL):
        return False
    arrays = [x.type for x in (node, *node.operands) if isinstance(x.type, Numeric)]
    return all(static_shape(type_) is not None for type_ in arrays)


def _needs_no_check(node: CNode) -> bool:
    if node.prim is ops.load:
        return FROZEN.is_on(node)
    shapes = {x.type.shape for x in node.operands if type(x.type) is Tensor}
    are_alike = len(shapes) == 1 and None not in shapes.pop()
    return isinstance(node.prim, ops.Elementwise) and node.has(Trait.TOTAL) and are_alike


def _can_speculate(node: CNode) -> bool:
    prim = node.prim
    return prim is ops.dim or (isinstance(prim, ops.Primitive) and prim.can_speculate(node))


def _can_select(node: Node) -> bool:
    return type(node.type) is Scalar and not is_complex(node.type)


def _is_cheap(sides: Sequence[FuncGraph]) -> bool:
    nodes = [side.order[:-1] for side in sides]
    if sum(map(len, nodes)) > MAX_FLATTENED:
        return False
    if not all(node.prim is ops.check or _can_speculate(node) for part in nodes for node in part):
        return False
    # The options of a union often make the same costly call, which is then made once.
    costly = [[(n.prim, n.operands) for n in part if n.is_costly] for part in nodes]
    return costly[0] == costly[1]
