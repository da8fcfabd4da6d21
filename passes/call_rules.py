"""Applies the rewrite rules that match library calls, which `inline` is about to take apart."""

from collections.abc import Callable, Iterator, Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, has_memory
from anfir.ir import CNode, FuncGraph, Node, Rewriter, match, statements, tuple_getitem
from anfir.ir.library_calls import LibraryCall, ResultOf
from anfir.passes.auto_monad import on_statements
from anfir.passes.rewriting import Rule


def _names_a_call(pattern: Node) -> bool:
    if not isinstance(pattern, CNode):
        return False
    return isinstance(pattern.prim, ResultOf) or any(map(_names_a_call, pattern.operands))


def matches_calls(rule: Rule) -> bool:
    return any(map(_names_a_call, rule.patterns))


def _matched_calls(pattern: Node, node: Node) -> Iterator[CNode]:
    """Outermost first."""
    if isinstance(pattern, CNode) and isinstance(node, CNode):
        parts: Sequence[Node] | None = node.operands
        if isinstance(pattern.prim, ResultOf) and (parts := pattern.prim.arguments_in(node)):
            yield ops.Item(node).call
        for pair in zip(pattern.operands, parts or (), strict=False):
            yield from _matched_calls(*pair)


class _Applier(Rewriter):
    def __init__(self, root: FuncGraph, rules: Sequence[Rule]) -> None:
        self._rules, self._aliases = rules, Aliases(root)
        self._everything = list(statements(root))
        self.unwanted: list[Node] = []  # the calls to drop, if nothing else uses their results

    def visit_cnode(self, node: CNode) -> Node:
        for rule, pattern in ((one, x) for one in self._rules for x in one.patterns):
            calls = list(_matched_calls(pattern, node)) if match(pattern, node) else []
            if calls and not self._is_disturbed(calls, node) and (new := rule.apply(pattern, node)):
                self.unwanted += calls if rule.drops_checks else ()
                return new
        return node

    def _is_disturbed(self, calls: Sequence[CNode], end: CNode) -> bool:
        """Whether an array that the calls take or give may be written between them."""
        assert end.func_graph is not None
        order, between = end.func_graph.order, self._everything
        if all(call.func_graph is end.func_graph for call in calls):
            between = order[min(map(order.index, calls)) : order.index(end)]
        own = {x for call in calls for x in (call, *statements(call.subgraphs[0]))}
        inner = (x for node in between for graph in node.subgraphs for x in statements(graph))
        others = {*between, *inner} - own
        arrays = (x for call in calls for x in (*call.operands, *call.subgraphs[0].results))
        used = {self._aliases.known(x) for x in arrays if has_memory(x)}
        known = others.intersection(self._everything)  # a rule may have built the rest
        written = {memory for node in known for memory in self._aliases.written_by(node)}
        is_unknown = any(x.prim and x.prim.effect_of(x).memory for x in others - known)
        return is_unknown or bool(written and (None in used or written & used))


def call_rewriter(rules: Sequence[Rule]) -> Callable[[FuncGraph], bool]:
    @on_statements
    def rewrite_calls(root: FuncGraph) -> bool:
        """Apply the rules that match calls of library functions."""
        applier = _Applier(root, rules)
        applier.visit_graph(root)
        for call in applier.unwanted:
            _drop_if_unused(root, call)
        return applier.changed

    return rewrite_calls


def _drop_if_unused(root: FuncGraph, call: Node) -> None:
    graph, nodes = call.func_graph, list(statements(root))
    assert graph is not None
    items = {x for x in nodes if x.prim is tuple_getitem and x.operands[0] is call}
    is_used = any(not items.isdisjoint(x.operands) for x in nodes)
    if not is_used and "out" not in LibraryCall(call).kwargs:
        graph.order = [x for x in graph.order if x is not call and x not in items]
