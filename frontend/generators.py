"""Generators as functions that call their consumer, so that a loop can inline them.

The function takes two hidden arguments. `consumer(item, state)` runs one trip of the loop and
gives `(go_on, state)`; the function gives the same pair when it ends.
"""

import ast
from collections.abc import Callable
from typing import Any, NoReturn

from anfir.frontend.scopes import own_nodes
from anfir.frontend.trees import (
    Finally,
    Guarded,
    as_loops,
    build,
    call,
    load,
    negation,
    pair,
    placed,
)

_CONSUMER, _STATE, _GO_ON, _ITEM, _SOURCE = "<consumer>", "<state>", "<go_on>", "<item>", ".0"


class _Yields(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_Lambda = visit_FunctionDef

    def visit_Return(self, node: ast.Return) -> Any:
        evaluated = [ast.Expr(node.value)] if node.value else []
        return placed([*evaluated, ast.Return(pair(True, load(_STATE)))], node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.YieldFrom):
            each = ast.comprehension(ast.Name(_ITEM, ast.Store()), node.value.value, [], 0)
            return self.visit(placed(as_loops([each], ast.Expr(ast.Yield(load(_ITEM)))), node))
        if not isinstance(node.value, ast.Yield):
            return node
        targets = ast.Tuple([ast.Name(name, ast.Store()) for name in (_GO_ON, _STATE)], ast.Store())
        trip = call(load(_CONSUMER), node.value.value, load(_STATE))
        stop = ast.If(negation(load(_GO_ON)), [ast.Return(pair(False, load(_STATE)))], [])
        return placed([build(ast.Assign, targets=[targets], value=trip), stop], node)


def _yields(roots: Any) -> list[ast.AST]:
    return [node for node in own_nodes(roots) if isinstance(node, ast.Yield | ast.YieldFrom)]


def invert(function: Any, refuse: Callable[[ast.AST, str], NoReturn]) -> None:
    """If the function is a generator, make it call its consumer."""
    if not isinstance(function.body, list) or not _yields(function.body):
        return
    for node in own_nodes(function.body):
        # The generator's handlers would catch what the consumer raises.
        if isinstance(node, Guarded | Finally) and (inside := _yields(node.body)):
            refuse(inside[0], "`yield` inside `try` or `with`")
    block = ast.Module([*function.body, placed(ast.Return(None), function)], [])
    function.body = _Yields().visit(block).body
    function.consumer_parameters = placed([ast.arg(_CONSUMER), ast.arg(_STATE)], function)
    for node in _yields(function.body):
        refuse(node, "using the value of `yield`")


def from_expression(node: ast.GeneratorExp) -> ast.Call:
    """The call of a generator function. As in Python, the first iterable is evaluated at once."""
    first, *others = node.generators
    inner = ast.comprehension(first.target, load(_SOURCE), first.ifs, 0)
    bound = [x.target.id for x in own_nodes([node]) if isinstance(x, ast.NamedExpr)]
    body = [ast.Nonlocal(bound), as_loops([inner, *others], ast.Expr(ast.Yield(node.elt)))]
    parameters = ast.arguments([], [ast.arg(_SOURCE)], None, [], [], None, [])
    function = build(ast.Lambda, args=parameters, body=body, name="<genexpr>")
    return placed(call(function, first.iter), node)  # type: ignore[no-any-return]
