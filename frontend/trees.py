"""The few kinds of syntax that desugaring adds, and short ways to write syntax."""

import ast
from typing import Any, TypeVar

T = TypeVar("T", bound=ast.AST)


class Guarded(ast.stmt):
    """If `body` raises, the exception is bound to `target` and `orelse` runs."""

    _fields = ("body", "target", "orelse")
    body: list[ast.stmt]
    target: ast.Name
    orelse: list[ast.stmt]


class Finally(ast.stmt):
    """`orelse` runs however `body` ends, unless it raises."""

    _fields = ("body", "orelse")
    body: list[ast.stmt]
    orelse: list[ast.stmt]


class Collect(ast.stmt):
    """The innermost statement of a comprehension: calls `add(container, *parts)`."""

    _fields = ("parts",)
    parts: list[ast.expr]
    add: Any
    container: Any


class Mentions(ast.expr):
    """An argument that is a query or a formula, with the words in it that may be variables."""

    _fields = ("text", "names")
    text: ast.expr
    names: list[ast.Name]


def build(kind: type[T], **fields: Any) -> T:
    node = kind.__new__(kind)  # the constructor warns of fields that are ours, or are left out
    vars(node).update(fields)
    return node


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def expression(value: Any) -> ast.expr:
    """The value as an AST expression. Any object may be wrapped as a constant."""
    return value if isinstance(value, ast.expr) else ast.Constant(value)


def call(function: Any, *args: Any) -> ast.Call:
    return ast.Call(expression(function), list(map(expression, args)), [])


def assign(name: str, value: Any) -> ast.Assign:
    return build(ast.Assign, targets=[ast.Name(name, ast.Store())], value=expression(value))


def pair(first: Any, second: Any) -> ast.Tuple:
    return ast.Tuple([expression(first), expression(second)], ast.Load())


def negation(test: ast.expr) -> ast.UnaryOp:
    return ast.UnaryOp(ast.Not(), test)


def placed(nodes: Any, at: ast.AST) -> Any:
    """Give the new parts of a node, or of a list of them, the position of `at`."""
    pending = list(nodes) if isinstance(nodes, list) else [nodes]
    for node in pending:
        if "lineno" in node._attributes and not hasattr(node, "lineno"):
            ast.copy_location(node, at)
            pending += ast.iter_child_nodes(node)
        elif "lineno" not in node._attributes:
            pending += ast.iter_child_nodes(node)
    return nodes


def as_loops(generators: list[ast.comprehension], innermost: ast.stmt) -> ast.stmt:
    """The nested statements that run `innermost` once for each item of a comprehension."""
    statement = innermost
    for part in reversed(generators):
        for test in reversed(part.ifs):
            statement = ast.If(test, [statement], [])
        statement = build(ast.For, target=part.target, iter=part.iter, body=[statement], orelse=[])
    return statement
