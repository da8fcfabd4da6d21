"""Which names a function binds, which it takes from outside, and which need a cell."""

import ast
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from anfir.frontend.source import Function


def parameters(function: Function) -> list[ast.arg]:
    given = function.args
    listed = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter for parameter in listed if parameter]


def defaults(function: Function) -> list[ast.expr]:
    return [*function.args.defaults, *filter(None, function.args.kw_defaults)]


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it stays out of the bodies of nested functions."""
    pending = list(roots)
    for node in pending:
        yield node
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            pending += [*defaults(node), *getattr(node, "decorator_list", ())]
        else:
            pending += ast.iter_child_nodes(node)


def bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return node.id
    return node.name if isinstance(node, ast.FunctionDef) else None


def assigned(roots: Iterable[ast.AST]) -> set[str]:
    return set(filter(None, map(bound_name, own_nodes(roots))))


def definition_groups(block: list[ast.stmt]) -> Iterator[list[ast.FunctionDef]]:
    """Runs of `def`s with nothing evaluated between them. They may call each other."""

    def is_plain(node: ast.stmt) -> bool:
        return isinstance(node, ast.FunctionDef) and not (node.decorator_list or defaults(node))

    for plain, run in itertools.groupby(block, is_plain):
        functions = [node for node in run if isinstance(node, ast.FunctionDef)]
        yield from [functions] if plain else ([function] for function in functions)


@attrs.frozen
class Scope:
    local: frozenset[str]
    free: frozenset[str]  # used here or further in, and bound further out
    rebinds: frozenset[str]  # the free names that it or a nested function declares nonlocal
    cells: frozenset[str]  # locals that may change after a closure has captured them
    deleted: frozenset[str]
    groups: dict[ast.AST, list[ast.FunctionDef]]


@functools.lru_cache(maxsize=256)
def scope_of(function: Function) -> Scope:
    body = function.body if isinstance(function.body, list) else [function.body]
    nodes = list(own_nodes(body))
    declared = {name for n in nodes if isinstance(n, ast.Nonlocal | ast.Global) for name in n.names}
    local = (assigned(body) | {parameter.arg for parameter in parameters(function)}) - declared
    nested = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    used = used.union(*(scope_of(inner).free for inner in nested))
    rebound = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    rebound = rebound.union(*(scope_of(inner).rebinds for inner in nested))
    blocks: list[Any] = [getattr(node, part, None) for node in nodes for part in ("body", "orelse")]
    blocks.append(body)
    groups: dict[ast.AST, list[ast.FunctionDef]] = {
        member: group
        for block in blocks
        if isinstance(block, list)
        for group in definition_groups(block)
        for member in group
    }
    deleted = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Del)}
    cells = (rebound | _changed_after_capture(nodes, nested, groups)) & local
    sets = local, used - local, rebound - local, cells, deleted
    return Scope(*map(frozenset, sets), groups)  # type: ignore[call-arg,arg-type]


def _changed_after_capture(
    nodes: list[ast.AST], nested: list[Function], groups: dict[ast.AST, list[ast.FunctionDef]]
) -> set[str]:
    if not nested:
        return set()
    # An assignment binds last, and a loop may run any of its parts after any other.
    moments: dict[ast.AST, tuple[int, int]] = {}
    for node in nodes:  # outer ones first
        spanned: list[ast.AST] = []
        if isinstance(node, ast.For | ast.While | ast.ListComp | ast.Assign | ast.AugAssign):
            spanned = list(own_nodes([node]))
        elif isinstance(node, ast.AnnAssign | ast.FunctionDef | ast.Name):
            spanned = [node, getattr(node, "target", node)]
        for part in spanned:
            moments.setdefault(part, (node.end_lineno, node.end_col_offset))  # type: ignore[attr-defined]
    bindings = defaultdict(list)
    for node in nodes:
        bindings[bound_name(node)].append(node)
    changed = set()
    for function in nested:
        created = function.lineno, function.col_offset
        group = [] if getattr(function, "decorator_list", ()) else groups.get(function, [])
        for name in scope_of(function).free:
            if any(moments[node] > created and node not in group for node in bindings[name]):
                changed.add(name)
    return changed
