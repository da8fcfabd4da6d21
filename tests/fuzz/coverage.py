"""Which primitives and built-in rewrite rules the programs reach."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import anfir
from anfir import ir
from anfir.ops.base import PRIMITIVES
from anfir.passes.rewriting import Rule
from anfir.passes.rules import RULES


class Coverage:
    """A plugin that notes what it sees in `reached`."""

    def __init__(self) -> None:
        self.reached: set[str] = set()

    @anfir.hookimpl
    def anfir_after_pass(self, graph, changed):
        if changed and graph.flags.get("typed"):
            self.reached.update(f"primitive {n.prim.name}" for n in ir.statements(graph) if n.prim)

    @contextlib.contextmanager
    def watching_rules(self) -> Iterator[None]:
        apply = Rule.apply

        def noting(rule, *args):
            if (result := apply(rule, *args)) is not None:
                self.reached.add(f"rule {rule.name}")
            return result

        with mock.patch.object(Rule, "apply", noting):
            yield


def report(reached: set[str]) -> str:
    lines = []
    for sort, names in (("primitive", list(PRIMITIVES)), ("rule", [r.name for r in RULES])):
        missed = sorted(name for name in names if f"{sort} {name}" not in reached)
        count = f"{len(names) - len(missed)} of {len(names)} {sort}s reached"
        lines.append(f"{count}; never: {', '.join(missed)}" if missed else count)
    return "\n".join(lines)
