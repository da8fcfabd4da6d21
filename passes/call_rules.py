"""Applies the rewrite rules that match library calls, which `inline` is about to take apart."""

from collections.abc import Callable, Iterator, Sequence

from anfir.ir import CNode, FuncGraph, Node, Rewriter, statements, tuple_getitem
from anfir.ir.library_calls import LibraryCall, ResultOf
from anfir.passes.auto_monad import on_statements
from anfir.passes.rewriting import Rule, RuleSet


def _names_a_call(pattern: Node) -> bool:
    if not isinstance(pattern, CNode):
        return False
    return isinstance(pattern.prim, ResultOf) or any(map(_names_a_call, pattern.operands))


def matches_calls(rule: Rule) -> bool:
    return any(map(_names_a_call, rule.patterns))


def _matched_calls(pattern: Node, node: Node) -> Iterator[Node]:
    """Outermost first."""
    if isinstance(pattern, CNode) and isinstance(node, CNode):
        parts: Sequence[Node] | None = node.operands
        if isinstance(pattern.prim, ResultOf) and (parts := pattern.prim.arguments_in(node)):
            yield node.operands[0]
        for pair in zip(pattern.operands, parts or (), strict=False):
            yield from _matched_calls(*pair)


class _Applier(Rewriter):
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = RuleSet(rules)
        self.unwanted: list[Node] = []  # the calls to drop, if nothing else uses their results

    def visit_cnode(self, node: CNode) -> Node:
        rule, new = self._rules.apply(node) or (None, node)
        for pattern in rule.patterns if rule and rule.drops_checks else ():
            self.unwanted += _matched_calls(pattern, node)
        return new


def call_rewriter(rules: Sequence[Rule]) -> Callable[[FuncGraph], bool]:
    @on_statements
    def rewrite_calls(root: FuncGraph) -> bool:
        """Apply the rules that match calls of library functions."""
        applier = _Applier(rules)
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
