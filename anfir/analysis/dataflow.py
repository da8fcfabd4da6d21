"""Forward dataflow analyses, written as visitors."""

import abc
from collections import defaultdict
from typing import Generic, TypeVar

from anfir.analysis.structure import flows
from anfir.ir import FuncGraph, Node, Visitor, walk

R = TypeVar("R")
MAX_ROUNDS = 1000


class Dataflow(Visitor[R], Generic[R], abc.ABC):
    """Define `join`, and `visit_` methods that give a node's fact from `self.visit(operand)`.

    Facts cross into and out of loops, branches and calls by themselves. `generic_visit` gives the
    fact of all else, such as the program's arguments and what is read from memory.
    """

    @abc.abstractmethod
    def join(self, first: R, second: R) -> R:
        """A fact that covers both. A chain of joins must come to an end."""

    def solve(self, root: FuncGraph) -> dict[Node, R]:
        """The fact of each node. Those that only an endless recursion reaches have none."""
        sources: defaultdict[Node, list[Node]] = defaultdict(list)
        for source, target in flows(root):
            sources[target].append(source)
        nodes, facts = list(walk(root)), self.results
        facts.clear()
        for _ in range(MAX_ROUNDS):
            has_changed = False
            for node in nodes:
                for fact in self._candidates(node, sources.get(node)):
                    if node in facts:
                        fact = self.join(facts[node], fact)
                    if node not in facts or fact != facts[node]:
                        facts[node], has_changed = fact, True
            if not has_changed:
                return dict(facts)
        raise RuntimeError(f"{type(self).__name__} still changes after {MAX_ROUNDS} rounds")

    def _candidates(self, node: Node, sources: list[Node] | None) -> list[R]:
        if sources is not None:
            return [self.results[source] for source in sources if source in self.results]
        is_ready = all(x in self.results for x in getattr(node, "operands", ()))
        return [self._dispatch(node)] if is_ready else []
