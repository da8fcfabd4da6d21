"""Rewrites the rarer statements of Python in terms of the common ones."""

import ast
import copy
import importlib
import itertools
import operator
import re
from collections.abc import Callable
from typing import Any, NoReturn

from anfir.frontend import generators, syntax
from anfir.frontend.flow import Exit, exits, forget_exits
from anfir.frontend.patterns import Patterns, conjunction
from anfir.frontend.scopes import own_nodes
from anfir.frontend.source import Function
from anfir.frontend.trees import (
    Finally,
    Guarded,
    Mentions,
    assign,
    build,
    call,
    load,
    negation,
    placed,
)

# Calls that are done with their functions and generators by the time they return. The
# specialiser checks that a user's function of such a name is too.
_EAGER = {"all", "any", "array", "dict", "extend", "fsum", "join", "list", "max", "min", "next"}
_EAGER |= {"prod", "reduce", "set", "sort", "sorted", "sum", "tuple", "update"}
_SUGAR = (ast.Match, ast.Try, ast.With, ast.Import, ast.ImportFrom, ast.Lambda, ast.NamedExpr)
_SUGAR += (ast.Yield, ast.YieldFrom, ast.comprehension, ast.Raise)  # type: ignore[assignment]


def desugared(
    function: Function, owner: str, refuse: Callable[[ast.AST, str], NoReturn]
) -> Function:
    """The desugared copy, or `function` if it has no sugar. `owner` names any enclosing class."""
    if not owner and not any(
        isinstance(node, _SUGAR) or _has_mentions(node) for node in ast.walk(function)
    ):
        return function
    rewritten: Function = _Desugar(owner.lstrip("_"), refuse).visit(copy.deepcopy(function))
    forget_exits()
    return rewritten


def _transient_arguments(node: ast.Call, name: str) -> list[bool]:
    """For each argument of an eager call, whether it is a function that cannot escape."""

    def is_flat(function: ast.AST) -> bool:  # a nested lambda could escape
        inner = (x for x in ast.walk(function) if x is not function)
        return not any(isinstance(x, ast.Lambda) for x in inner)

    called = ast.Lambda | ast.GeneratorExp if name == "reduce" else ast.GeneratorExp
    takes_key = name in ("max", "min", "sort", "sorted")
    return [isinstance(x, called) and is_flat(x) for x in node.args] + [
        takes_key and k.arg == "key" and isinstance(k.value, ast.Lambda) and is_flat(k.value)
        for k in node.keywords
    ]


def _mentioned(argument: ast.AST, call: ast.Call) -> list[str]:
    """As in `table.query("x > @least")` or `ols("y ~ scale(x)")`, which read the caller's frame."""
    parts = argument.values if isinstance(argument, ast.JoinedStr) else [argument]
    text = " ".join(x.value for x in parts if isinstance(x, ast.Constant) and type(x.value) is str)
    is_expression = "~" in text or _name_of(call) in ("eval", "evaluate")
    words = re.findall(r"[^\W\d]\w*" if is_expression else r"@([^\W\d]\w*)", text)
    return [] if _name_of(call) == "print" else list(dict.fromkeys(words))


def _name_of(call: ast.Call) -> str | None:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", None)


def _has_mentions(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return any(_mentioned(x, node) for x in (*node.args, *(k.value for k in node.keywords)))


def _with_mentions(argument: ast.expr, call: ast.Call) -> ast.expr:
    if not (names := list(map(load, _mentioned(argument, call)))):
        return argument
    return placed(build(Mentions, text=argument, names=names), argument)  # type: ignore[no-any-return]


def _copied(block: list[ast.stmt]) -> list[ast.stmt]:
    """A deep copy of a block. Constants may hold any object, and keep their identity."""
    nodes = ast.walk(ast.Module(block, []))
    return copy.deepcopy(block, {id(x.value): x.value for x in nodes if type(x) is ast.Constant})


class _Desugar(ast.NodeTransformer):
    def __init__(self, owner: str, refuse: Callable[[ast.AST, str], NoReturn]) -> None:
        self._owner, self._refuse = owner, refuse
        self._numbers = itertools.count(1)
        self._handling: list[str] = []  # the variables of the exceptions being handled
        self._first_parameter: list[ast.arg] = []

    def _temporary(self, role: str) -> str:
        return f"<{role}{next(self._numbers)}>"

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[attr-defined,no-any-return]

    def visit_FunctionDef(self, node: Any) -> Any:
        outer = self._handling, self._first_parameter
        self._handling = []
        self._first_parameter = [*node.args.posonlyargs, *node.args.args][:1]
        self.generic_visit(node)
        self._handling, self._first_parameter = outer
        generators.invert(node, self._refuse)
        return node

    visit_Lambda = visit_FunctionDef

    def _unpacking(self, node: Any) -> Any:
        """`[*x for ...]` and `{**x for ...}` get one more loop, over what they unpack."""
        item = self._temporary("item")
        if isinstance(node, ast.DictComp) and node.value is None:
            # Only a mapping can be unpacked into a dict, which also evaluates it once.
            iterable: ast.expr = call(call(getattr, ast.Dict([None], [node.key]), "items"))
            node.key, node.value = placed(
                [call(operator.getitem, load(item), k) for k in (0, 1)], node
            )
        elif isinstance(getattr(node, "elt", None), ast.Starred):
            iterable, node.elt = node.elt.value, placed(load(item), node)
        else:
            return node
        each = ast.comprehension(ast.Name(item, ast.Store()), iterable, [], 0)
        node.generators.append(placed(each, node))
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Any:
        return self.generic_visit(self._unpacking(node))

    visit_SetComp = visit_DictComp = visit_ListComp

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        return self.generic_visit(generators.from_expression(self._unpacking(node)))

    def _mangled(self, name: str) -> str:
        is_private = self._owner and name.startswith("__") and not name.endswith("__")
        return f"_{self._owner}{name}" if is_private else name

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        node.attr = self._mangled(node.attr)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        if self._mangled(node.id) != node.id:
            self._refuse(node, "a variable with a private name in a class")
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        name = _name_of(node)
        if name == "super" and self._owner and not node.args and self._first_parameter:
            node.args = placed([load("__class__"), load(self._first_parameter[0].arg)], node)
        transient = _transient_arguments(node, name) if name in _EAGER else []
        self.generic_visit(node)
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        for argument in itertools.compress(arguments, transient):
            # The function does not escape, so its captures cannot change while it lives.
            getattr(argument, "func", argument).is_transient = True  # type: ignore[union-attr]
        node.args = [_with_mentions(x, node) for x in node.args]
        for keyword in node.keywords:
            keyword.value = _with_mentions(keyword.value, node)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        """`f = lambda ...` may call itself, just as a `def` may."""
        (target, *others), value = node.targets, node.value
        if others or not (isinstance(target, ast.Name) and isinstance(value, ast.Lambda)):
            return self.generic_visit(node)
        body = [placed(ast.Return(value.body), value.body)]
        function = build(
            ast.FunctionDef,
            name=target.id,
            args=value.args,
            body=body,
            decorator_list=[],
            shown="<lambda>",
        )
        return self.visit(placed(function, node))

    def visit_While(self, node: ast.While) -> Any:
        if any(isinstance(x, ast.NamedExpr) for x in own_nodes([node.test])) and not node.orelse:
            node.body.insert(0, placed(ast.If(negation(node.test), [ast.Break()], []), node.test))
            node.test = placed(ast.Constant(True), node.test)
        return self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> Any:
        statements: list[ast.stmt] = []
        for alias in node.names:
            top = alias.name.partition(".")[0]
            statements.append(
                assign(alias.asname or top, call(importlib.import_module, alias.name))
            )
            statements += [] if alias.asname else [assign(top, call(importlib.import_module, top))]
        return placed(statements, node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        package = load("__package__") if node.level else None
        module = call(importlib.import_module, "." * node.level + (node.module or ""), package)
        bindings = [
            assign(x.asname or x.name, call(syntax.import_from, module, x.name)) for x in node.names
        ]
        return placed(bindings, node)

    def visit_Raise(self, node: ast.Raise) -> Any:
        if node.exc is None and not self._handling:
            self._refuse(node, "a bare `raise` outside `except`")
        self.generic_visit(node)
        error = node.exc or load(self._handling[-1])
        if node.exc and self._handling:
            error = call(syntax.with_context, error, load(self._handling[-1]))
        node.exc = placed(call(syntax.with_cause, error, node.cause) if node.cause else error, node)
        node.cause = None
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        subject, matched, otherwise = (
            self._temporary("subject"),
            self._temporary("matched"),
            list[ast.stmt](),
        )
        for case in reversed(node.cases):
            tests, bindings = Patterns(self._refuse).lower(case.pattern, load(subject))
            if case.guard is None:
                found = [*bindings, *case.body]
                otherwise = [ast.If(conjunction(tests), found, otherwise)] if tests else found
            else:
                guard = [*bindings, assign(matched, call(bool, case.guard))]
                attempt = ast.If(conjunction(tests), guard, [assign(matched, False)])
                otherwise = [attempt, ast.If(load(matched), case.body, otherwise)]
            placed(otherwise, case.pattern)
        return placed([assign(subject, node.subject), *otherwise], node)

    def _guarded(self, body: list[ast.stmt], handle: Callable[[str], list[ast.stmt]]) -> ast.stmt:
        self._handling.append(error := self._temporary("error"))
        handler = handle(error)
        self._handling.pop()
        return build(Guarded, body=body, target=ast.Name(error, ast.Store()), orelse=handler)

    def _handlers(self, handlers: list[ast.ExceptHandler], error: str) -> list[ast.stmt]:
        otherwise: list[ast.stmt] = [ast.Raise(load(error), None)]
        for handler in reversed(handlers):
            body = self._block(handler.body)
            if handler.name:
                unbind = ast.Delete([ast.Name(handler.name, ast.Del())])
                handled = build(Finally, body=body, orelse=[unbind])
                body = [assign(handler.name, load(error)), handled]
            classes = self.visit(handler.type) if handler.type else BaseException
            test = call(syntax.is_caught_by, load(error), classes)
            clause = [ast.If(test, body, otherwise)] if handler.type else [ast.Expr(test), *body]
            otherwise = placed(clause, handler)
        return otherwise

    def visit_Try(self, node: ast.Try) -> Any:
        body = self._block(node.body)
        if node.handlers:
            guarded: Any = self._guarded(body, lambda error: self._handlers(node.handlers, error))
            rest, fine = self._block(node.orelse), self._temporary("fine")
            if rest and Exit.NEXT in exits(guarded.orelse):
                guarded.orelse.insert(0, placed(assign(fine, False), node))
                body = [assign(fine, True), guarded, ast.If(load(fine), rest, [])]
            else:
                body = [guarded, *rest]
        if node.finalbody:
            handling, self._handling = self._handling, []  # a different exception may be in flight
            final = self._block(node.finalbody)
            self._handling = handling
            if exits(final) - {Exit.NEXT}:
                self._refuse(node.finalbody[0], "`return`, `break` or `continue` in `finally`")
            again = self._guarded(
                body, lambda error: [*_copied(final), ast.Raise(load(error), None)]
            )
            body = [build(Finally, body=[again], orelse=final)]
        return placed(body, node)

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        body = node.body
        for item in reversed(node.items):
            body = placed(self._managed(item, body), item.context_expr)
        return body

    def _managed(self, item: ast.withitem, body: list[ast.stmt]) -> list[ast.stmt]:
        manager, fine = self._temporary("manager"), self._temporary("fine")

        def method(name: str, *args: Any) -> ast.expr:
            return call(call(syntax.context_method, load(manager), name), *args)

        def handle(error: str) -> list[ast.stmt]:
            swallowed = method(
                "__exit__",
                call(type, load(error)),
                load(error),
                call(getattr, load(error), "__traceback__"),
            )
            return [
                assign(fine, False),
                ast.If(negation(swallowed), [ast.Raise(load(error), None)], []),
            ]

        target, entered = item.optional_vars, self._temporary("entered")
        if not isinstance(target, ast.Name):
            if target:  # storing to it may raise
                body = [build(ast.Assign, targets=[target], value=load(entered)), *body]
            target = ast.Name(entered, ast.Store())
        enter = build(ast.Assign, targets=[target], value=method("__enter__"))
        leave = ast.If(load(fine), [ast.Expr(method("__exit__", None, None, None))], [])
        managed = build(Finally, body=[self._guarded(body, handle)], orelse=[leave])
        can_leave = ast.Expr(call(syntax.context_method, load(manager), "__exit__"))
        return [assign(manager, item.context_expr), can_leave, enter, assign(fine, True), managed]
