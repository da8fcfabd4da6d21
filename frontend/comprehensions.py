"""Gives the variables of each list comprehension names of their own, so it can be a loop."""

import ast
import copy
import itertools

from anfir.frontend.scopes import assigned, scope_of
from anfir.frontend.source import Function


def with_private_names(function: Function) -> Function:
    if not any(isinstance(node, ast.ListComp) for node in ast.walk(function)):
        return function
    function = copy.deepcopy(function)
    found = [node for node in ast.walk(function) if isinstance(node, ast.ListComp)]
    for number, node in zip(itertools.count(1), reversed(found)):  # inner ones first
        first = node.generators[0]
        # The first iterable is evaluated outside the comprehension's scope.
        inside = [node.elt, first.target, *first.ifs, *node.generators[1:]]
        _rename(inside, assigned(part.target for part in node.generators), f".{number}")
    scope_of.cache_clear()  # it has seen lambdas under their old names
    return function


def _rename(roots: list[ast.AST], names: set[str], suffix: str) -> None:
    for node in roots:
        if isinstance(node, ast.Name) and node.id in names:
            node.id += suffix
        elif isinstance(node, ast.Lambda):
            _rename([node.args], names, suffix)
            _rename([node.body], names - scope_of(node).local, suffix)
        else:
            _rename(list(ast.iter_child_nodes(node)), names, suffix)


def as_loop(node: ast.ListComp, append: ast.stmt) -> ast.stmt:
    """The nested statements that run `append` once for each item."""
    statement = append
    for part in reversed(node.generators):
        for test in reversed(part.ifs):
            statement = ast.copy_location(ast.If(test, [statement], []), test)
        statement = ast.copy_location(ast.For(part.target, part.iter, [statement], []), node)
    return statement
