"""How statements can end, and which variables are still needed after them."""

import ast
import enum
import functools
from collections.abc import Iterable, Sequence

from anfir.frontend.scopes import own_nodes, scope_of
from anfir.frontend.trees import Finally, Guarded


class Exit(enum.IntEnum):
    """The exit codes that stand for `continue`, `break` and `return` in the graph."""

    NEXT = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


_JUMPS = {ast.Continue: Exit.CONTINUE, ast.Break: Exit.BREAK, ast.Return: Exit.RETURN}


def is_endless(loop: ast.stmt) -> bool:
    test = getattr(loop, "test", None)
    return isinstance(test, ast.Constant) and bool(test.value)


def exits(block: Sequence[ast.stmt]) -> frozenset[Exit]:
    """The ways in which a block can end. One that always raises has none."""
    found = frozenset([Exit.NEXT])
    for statement in block:
        if Exit.NEXT not in found:
            break
        found = found - {Exit.NEXT} | _exits(statement)
    return found


@functools.lru_cache(maxsize=4096)
def _exits(statement: ast.stmt) -> frozenset[Exit]:
    if isinstance(statement, Finally):
        return exits(statement.body) if exits(statement.orelse) else frozenset()
    if isinstance(statement, ast.If | Guarded):
        return exits(statement.body) | exits(statement.orelse)
    if isinstance(statement, ast.For | ast.While):
        inside = exits(statement.body)
        after = frozenset() if is_endless(statement) else exits(statement.orelse)
        return after | inside & {Exit.RETURN} | ({Exit.NEXT} if Exit.BREAK in inside else set())
    if isinstance(statement, ast.Raise):
        return frozenset()
    return frozenset([_JUMPS.get(type(statement), Exit.NEXT)])


def forget_exits() -> None:
    """Clear the cache of `exits`. Call this after editing statements."""
    _exits.cache_clear()


def _reads(roots: Iterable[ast.AST]) -> set[str]:
    names: set[str] = set()
    for node in own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.FunctionDef | ast.Lambda):
            names |= scope_of(node).free
    return names


def _binds(node: ast.AST) -> set[str]:
    """The names that a simple statement or a target is certain to bind."""
    if isinstance(node, ast.Name | ast.FunctionDef):
        return {node.id if isinstance(node, ast.Name) else node.name}
    if isinstance(node, ast.AnnAssign):
        return _binds(node.target) if node.value else set()
    parts = getattr(node, "targets", None) or getattr(node, "elts", None) or []
    return set().union(*map(_binds, [node.value] if isinstance(node, ast.Starred) else parts))


class Liveness:
    """Live variables. Only those are merged and carried, so a dead one may change type freely."""

    def __init__(self) -> None:
        self.after: dict[ast.stmt, set[str]] = {}
        self.at_header: dict[ast.stmt, set[str]] = {}
        self.on_the_way_out: dict[ast.stmt, set[str]] = {}  # what a handler or a `finally` reads
        self._pending: set[str] = set()  # what the enclosing `finally` blocks read

    def analyse(
        self, block: Sequence[ast.stmt], live: set[str], loop: ast.stmt | None = None
    ) -> set[str]:
        """What is live before `block`, given what is live after it."""
        for statement in reversed(block):
            self.after[statement] = live
            live = self._before(statement, live, loop)
        return live

    def _before(self, node: ast.stmt, live: set[str], loop: ast.stmt | None) -> set[str]:
        if isinstance(node, ast.If):
            sides = self.analyse(node.body, live, loop) | self.analyse(node.orelse, live, loop)
            return sides | _reads([node.test])
        if isinstance(node, ast.For | ast.While):
            return self._before_loop(node, live, loop)
        if isinstance(node, Guarded):
            handled = self.analyse(node.orelse, live, loop) - {node.target.id}
            self.on_the_way_out[node] = handled
            return handled | self.analyse(node.body, live, loop)
        if isinstance(node, Finally):
            return self._before_finally(node, live, loop)
        if isinstance(node, ast.Break | ast.Continue) and loop:
            return (self.after if isinstance(node, ast.Break) else self.at_header)[
                loop
            ] | self._pending
        if isinstance(node, ast.Return | ast.Raise):
            return _reads([node]) | self._pending
        return live - _binds(node) | _reads([node])

    def _before_finally(self, node: Finally, live: set[str], loop: ast.stmt | None) -> set[str]:
        outer = self._pending
        self.on_the_way_out[node] = reads = self.analyse(node.orelse, set())
        jumps = self.after[loop] | self.at_header[loop] if loop else set()
        self.analyse(node.orelse, live | jumps | outer)
        self._pending = outer | reads
        before = self.analyse(node.body, live | reads, loop)
        self._pending = outer
        return before

    def _before_loop(
        self, node: ast.For | ast.While, live: set[str], outer: ast.stmt | None
    ) -> set[str]:
        header = set() if is_endless(node) else self.analyse(node.orelse, live, outer)
        header = header | _reads([node.target if isinstance(node, ast.For) else node.test])
        header |= self.at_header.get(node, set())
        while True:
            self.at_header[node] = header
            inside = self.analyse(node.body, header, node)
            inside = inside - _binds(node.target) if isinstance(node, ast.For) else inside
            if inside <= header:
                return header | _reads([node.iter] if isinstance(node, ast.For) else [])
            header = header | inside
