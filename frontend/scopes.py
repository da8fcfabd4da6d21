"""Which names a function binds, which it takes from outside, and which need a cell."""

import ast
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from anfir.frontend.source import Function

_SINGLETONS = ast.expr_context | ast.operator | ast.unaryop | ast.boolop | ast.cmpop  # in a parse
_LOOPS = ast.For | ast.While | ast.ListComp | ast.SetComp | ast.DictComp


def parameters(function: Function) -> list[ast.arg]:
    given = function.args
    listed = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [*filter(None, listed), *getattr(function, "consumer_parameters", ())]


def defaults(function: Function) -> list[ast.expr]:
    return [*function.args.defaults, *filter(None, function.args.kw_defaults)]


def _children(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        return [*defaults(node), *getattr(node, "decorator_list", ())]
    return list(ast.iter_child_nodes(node))


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it stays out of the bodies of nested functions."""
    pending = list(roots)
    for node in pending:
        yield node
        pending += _children(node)


def _in_order(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    pending = list(roots)[::-1]
    while pending:
        yield (node := pending.pop())
        pending += reversed(_children(node))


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
    rebinds: frozenset[str]  # the free names that this or a nested function declares nonlocal
    cells: frozenset[str]  # locals that may change after a closure has captured them
    deleted: frozenset[str]
    global_names: frozenset[str]
    groups: dict[ast.AST, list[ast.FunctionDef]]
    lent: frozenset[ast.AST]  # non-escaping functions that capture by value, to avoid cells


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
    changed = _changed_after_capture(body, nested, groups)
    lasting = (names for inner, names in changed.items() if not hasattr(inner, "is_transient"))
    cells = rebound.union(*lasting, _bound_in_an_arm(nodes))
    lent = frozenset(inner for inner, names in changed.items() if names - cells)
    global_names = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    sets = local, used - local - global_names, rebound - local, cells & local, deleted, global_names
    return Scope(*map(frozenset, sets), groups, lent)  # type: ignore[call-arg,arg-type]


def _bound_in_an_arm(nodes: list[ast.AST]) -> set[str]:
    """The targets of each `:=` in a part of an expression that may run never, or many times."""
    arms: list[ast.AST] = []
    for node in nodes:
        if isinstance(node, ast.BoolOp | ast.Compare):
            arms += node.values[1:] if isinstance(node, ast.BoolOp) else node.comparators[1:]
        elif isinstance(node, ast.IfExp | ast.While):
            arms += [node.body, node.orelse] if isinstance(node, ast.IfExp) else [node.test]
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.Assert):
            arms.append(node)
    return {node.target.id for node in own_nodes(arms) if isinstance(node, ast.NamedExpr)}


def _changed_after_capture(
    body: list[Any], nested: list[Function], groups: dict[ast.AST, list[ast.FunctionDef]]
) -> dict[ast.AST, set[str]]:
    if not nested:
        return {}
    nodes = list(own_nodes(body))
    # An assignment binds last, and a loop may run any of its parts after any other.
    order = {node: position for position, node in enumerate(_in_order(body))}
    moments: dict[ast.AST, int] = dict(order)
    in_loops: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, _LOOPS | ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
            spanned = [part for part in own_nodes([node]) if not isinstance(part, _SINGLETONS)]
            end = max(map(order.__getitem__, spanned))
            moments.update((part, max(moments[part], end)) for part in spanned)
            in_loops.update(spanned if isinstance(node, _LOOPS) else ())
    bindings = defaultdict(list)
    for node in nodes:
        bindings[bound_name(node)].append(node)
    changed: defaultdict[ast.AST, set[str]] = defaultdict(set)
    for function in nested:
        created = order[function]
        # A later trip makes another function, which only its defaults or decorators can change.
        may_differ = getattr(function, "decorator_list", ()) or (
            function in in_loops and defaults(function)
        )
        group = [] if may_differ else groups.get(function, [])
        for name in scope_of(function).free:
            if any(moments[node] >= created and node not in group for node in bindings[name]):
                changed[function].add(name)
    return changed
