"""Rewrite rules: a pattern, and a function that builds what replaces a match."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable

import attrs

from anfir.ir import CNode, Node, Operator, TraceGuard, TraceOpt, match
from anfir.ops import current_builder

Replace = Callable[..., object]


@attrs.frozen
class Rule:
    patterns: tuple[Node, ...]
    replace: Replace
    wanted: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.replace.__name__

    def apply(self, pattern: Node, node: CNode) -> Node | None:
        if (bound := match(pattern, node)) is None:
            return None
        named = {variable.name: found for variable, found in bound.items()} | {"node": node}
        builder = current_builder()
        outer, builder.notes = builder.notes, node
        with TraceGuard(TraceOpt(node.debug_info)):
            result = self.replace(*(named[name] for name in self.wanted))
        builder.notes = outer
        return None if result is None else builder.node(result)


def rewrite(*patterns: Node) -> Callable[[Replace], Rule]:
    """The function takes the variables it wants by name, and the match itself as `node`.

    It returns a node or constant of the same type, or None to decline.
    """
    return lambda replace: Rule(patterns, replace, tuple(inspect.signature(replace).parameters))


class RuleSet:
    """Rules, indexed by the primitive at the root of their patterns."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_root: defaultdict[Operator | None, list[tuple[Rule, Node]]] = defaultdict(list)
        for rule in rules:
            for pattern in rule.patterns:
                self._by_root[pattern.prim if isinstance(pattern, CNode) else None].append(
                    (rule, pattern)
                )

    def apply(self, node: CNode) -> Node | None:
        for root in (node.prim, None):
            for rule, pattern in self._by_root.get(root, ()):
                if (result := rule.apply(pattern, node)) is not None:
                    return result
        return None
