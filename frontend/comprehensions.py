"""Gives the variables of each comprehension names of their own, so that it can be a loop."""

import ast

from anfir.frontend.scopes import assigned, parameters
from anfir.frontend.source import Function


def give_private_names(function: Function) -> None:
    kinds = ast.ListComp | ast.SetComp | ast.DictComp
    found = [node for node in ast.walk(function) if isinstance(node, kinds)]
    for number, node in enumerate(reversed(found), 1):  # inner ones first
        first, *others = node.generators
        # The first iterable is evaluated outside the comprehension's scope.
        inside: list[ast.AST] = [*parts_of(node), first.target, *first.ifs, *others]
        _rename(inside, assigned(part.target for part in node.generators), f".{number}")


def parts_of(node: ast.ListComp | ast.SetComp | ast.DictComp) -> list[ast.expr]:
    return [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]


def _rename(roots: list[ast.AST], names: set[str], suffix: str) -> None:
    for node in roots:
        if isinstance(node, ast.Name) and node.id in names:
            node.id += suffix
        elif isinstance(node, ast.Lambda):
            body = node.body if isinstance(node.body, list) else [node.body]
            own = assigned(body) | {parameter.arg for parameter in parameters(node)}
            _rename([node.args], names, suffix)
            _rename(list(body), names - own, suffix)
        else:
            _rename(list(ast.iter_child_nodes(node)), names, suffix)
