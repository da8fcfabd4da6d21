"""Rewrite rules: a pattern, and a function that builds what replaces a match."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable

import attrs

from anfir.errors import PassError
from anfir.ir import CNode, Node, Operator, TraceGuard, TraceOpt, Var, match
from anfir.ir.patterns import is_pattern
from anfir.ir.types import Scalar, without_sizes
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
        try:
            with TraceGuard(TraceOpt(node.debug_info)):
                result = self.replace(*(named[name] for name in self.wanted))
        except Exception as error:
            raise self.fault(node, f"raised {type(error).__name__}: {error}") from error
        builder.notes = outer
        if result is None or result is node:
            return None
        if isinstance(result, int | float) and isinstance(node.type, Scalar):
            result = node.type.dtype.type(result)
        new = builder.node(result)
        if new.type != node.type and without_sizes(new.type) != without_sizes(node.type):
            raise self.fault(node, f"broke the graph: it replaced {node.type} with {new.type}")
        return new

    def fault(self, node: CNode, what: str) -> PassError:
        return PassError(
            f"the rewrite rule `{self.name}` {what} (at {node.debug_info.source_location})"
        )


def rewrite(*patterns: Node) -> Callable[[Replace], Rule]:
    """The function takes the variables it wants by name, and the match itself as `node`.

    It returns a node or constant of the same type, or None to decline.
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
        return Rule(patterns, replace, wanted)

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
                self._by_root[pattern.prim if isinstance(pattern, CNode) else None].append(
                    (rule, pattern)
                )

    def apply(self, node: CNode) -> tuple[Rule, Node] | None:
        for root in (node.prim, None):
            for rule, pattern in self._by_root.get(root, ()):
                if (result := rule.apply(pattern, node)) is not None:
                    return rule, result
        return None
