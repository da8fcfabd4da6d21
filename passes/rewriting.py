"""Rewrite rules: a pattern, and a function that builds what replaces a match."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable

import attrs

from anfir.blame import internal_error, is_ours, raised
from anfir.errors import PassError
from anfir.ir import CNode, Node, Operator, TraceGuard, TraceOpt, Var, match, tuple_getitem
from anfir.ir.inference import infer
from anfir.ir.library_calls import ResultOf
from anfir.ir.patterns import Match, is_pattern
from anfir.ir.ration import ration
from anfir.ir.types import UNKNOWN, without_sizes
from anfir.ir.visitor import as_node
from anfir.ops import current_builder

Replace = Callable[..., object]


@attrs.frozen
class Rule:
    patterns: tuple[Node, ...]
    replace: Replace
    wanted: tuple[str, ...]
    is_once: bool = False
    drops_checks: bool = False

    @property
    def name(self) -> str:
        return self.replace.__name__

    def apply(self, pattern: Node, node: CNode) -> Node | None:
        try:
            bound = match(pattern, node)
            if bound is None or ration.is_spent:
                return None
            if self.is_once and self.name in node.debug_info.rules:
                return None
            new = self._build(pattern, node, bound)
        except Exception as error:
            raise self.fault(node, raised(error)) from error
        if new is None or new is node:
            return None
        if new.type != node.type and without_sizes(new.type) != without_sizes(node.type):
            raise self.fault(node, f"broke the graph: it replaced {node.type} with {new.type}")
        ration.spend(self.name, node, new)
        return new

    def _build(self, pattern: Node, node: CNode, bound: Match) -> Node | None:
        builder = current_builder()
        if isinstance(pattern, CNode) and pattern.func_graph_as_var is not None:
            bound[pattern.func_graph_as_var] = builder.graph  # a branch may be merging into it
        named = {variable.name: found for variable, found in bound.items()} | {"node": node}
        start, outer, builder.notes = len(builder.graph.order), builder.notes, node
        with TraceGuard(TraceOpt(node.debug_info, self.name)):
            result = self.replace(*(named[name] for name in self.wanted))
        builder.notes = outer
        for new in builder.graph.order[start:]:
            if new.type is UNKNOWN:  # made by `CNode`, not by calling a primitive
                infer(new)
        return None if result is None else builder.node(as_node(result, node))

    def fault(self, node: CNode, what: str) -> Exception:
        if is_ours(self.replace):
            return internal_error(f"the rule `{self.name}` {what}", node.debug_info.call_path)
        at = node.debug_info.source_location
        return PassError(f"the rewrite rule `{self.name}` {what}\n  while rewriting {at}")


def rewrite(
    *patterns: Node, once: bool = False, drops_checks: bool = False
) -> Callable[[Replace], Rule]:
    """Make a rule of a function, which takes pattern variables by name and the match as `node`.

    It returns a node or constant of the same type, or None to decline. With `once`, it leaves
    alone what it has built. With `drops_checks`, what it replaces no longer raises its errors.
    """
    if not patterns or not all(map(is_pattern, patterns)):
        raise TypeError("@rewrite takes patterns, such as ops.log(ops.add(1, Var('x')))")

    def make(replace: Replace) -> Rule:
        wanted = tuple(inspect.signature(replace).parameters)
        for pattern in patterns:
            if unknown := set(wanted) - {"node", *_variable_names(pattern)}:
                raise TypeError(
                    f"`{replace.__name__}` takes {sorted(unknown)}, which its pattern lacks"
                )
        return Rule(patterns, replace, wanted, once, drops_checks)

    return make


def _variable_names(pattern: Node | None) -> list[str]:
    if isinstance(pattern, CNode):
        return [
            name
            for part in (pattern.func_graph_as_var, *pattern.inputs)
            for name in _variable_names(part)
        ]
    return [pattern.name] if isinstance(pattern, Var) else []


class RuleSet:
    """Rules, indexed by the primitive at the root of their patterns."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_root: defaultdict[Operator | None, list[tuple[Rule, Node]]] = defaultdict(list)
        for rule in rules:
            for pattern in rule.patterns:
                root = pattern.prim if isinstance(pattern, CNode) else None
                root = tuple_getitem if isinstance(root, ResultOf) else root
                self._by_root[root].append((rule, pattern))

    def apply(self, node: CNode) -> tuple[Rule, Node] | None:
        for root in (node.prim, None):
            for rule, pattern in self._by_root.get(root, ()):
                if (result := rule.apply(pattern, node)) is not None:
                    return rule, result
        return None
