"""Expressions. Operators become calls of the `operator` module, evaluated in source order."""

import abc
import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from anfir.frontend import syntax
from anfir.frontend.trees import Mentions
from anfir.frontend.variables import Variables
from anfir.ir import (
    Node,
    TraceForceBool,
    TraceIfExpFalseBranch,
    TraceIfExpTrueBranch,
    TraceInfo,
    ValueNode,
    make_tuple,
)

BINARY: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_OTHERS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
Thunk = Callable[[], Node]


class Expressions(Variables, ast.NodeVisitor, abc.ABC):
    def generic_visit(self, node: ast.AST) -> Node:
        self.refuse(node, f"`{type(node).__name__.lower()}` in this place")

    def value(self, node: ast.expr | None) -> Node:
        result: Node = ValueNode(None) if node is None else self.visit(node)
        return result

    def test(self, node: ast.expr, trace: type[TraceInfo] = TraceForceBool) -> Node:
        """The truth value of an expression. `and` and `or` merge bools here, not their operands."""
        if (
            isinstance(node, ast.UnaryOp)
            and isinstance(node.op, ast.Not)
            and trace is not TraceForceBool
        ):
            return self.mark(self.emit(node, operator.not_, self.test(node.operand, trace)), trace)
        if isinstance(node, ast.BoolOp):
            parts = [lambda part=part: self.test(part, trace) for part in node.values]
            return self._short_circuit(node, isinstance(node.op, ast.And), parts)
        return self.mark(self.emit(node, operator.truth, self.value(node)), trace)

    def choose(self, at: ast.AST, test: Node, if_true: Thunk, if_false: Thunk) -> Node:
        arms = []
        for trace, arm in ((TraceIfExpTrueBranch, if_true), (TraceIfExpFalseBranch, if_false)):
            arms.append(self.derive_graph(at, trace))
            with self.inside(arms[-1]):
                self.graph.output = arm()
        return self.emit(at, syntax.if_, test, *arms)

    def _short_circuit(self, at: ast.AST, is_and: bool, parts: Sequence[Thunk]) -> Node:
        first = parts[0]()
        if len(parts) == 1:
            return first
        truth = self.mark(self.emit(at, operator.truth, first), TraceForceBool)
        arms = [lambda: self._short_circuit(at, is_and, parts[1:]), lambda: first]
        return self.choose(at, truth, *(arms if is_and else reversed(arms)))

    def visit_Constant(self, node: ast.Constant) -> Node:
        return ValueNode(node.value)

    def visit_Name(self, node: ast.Name) -> Node:
        return self.read(node, node.id)

    def visit_BinOp(self, node: ast.BinOp) -> Node:
        function = getattr(operator, f"__{BINARY[type(node.op)]}__")
        return self.emit(node, function, self.value(node.left), self.value(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Node:
        if isinstance(node.op, ast.Not):
            return self.emit(node, operator.not_, self.test(node.operand))
        return self.emit(node, _OTHERS[type(node.op)], self.value(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> Node:
        parts = [lambda part=part: self.value(part) for part in node.values]
        return self._short_circuit(node, isinstance(node.op, ast.And), parts)

    def visit_IfExp(self, node: ast.IfExp) -> Node:
        arms = lambda: self.value(node.body), lambda: self.value(node.orelse)
        return self.choose(node, self.test(node.test), *arms)

    def visit_Compare(self, node: ast.Compare) -> Node:
        operands = [self.value(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Node:
            operands.append(self.value(right))
            a, b = operands[-2:]
            if not isinstance(op, ast.In | ast.NotIn):
                return self.emit(node, _OTHERS[type(op)], a, b)
            found = self.emit(node, operator.contains, b, a)
            return found if isinstance(op, ast.In) else self.emit(node, operator.not_, found)

        pairs = zip(node.ops, node.comparators, strict=True)
        return self._short_circuit(node, True, [lambda pair=pair: link(*pair) for pair in pairs])

    def visit_Call(self, node: ast.Call) -> Node:
        function = self.value(node.func)
        passing: list[str | None] = []
        arguments = []
        for argument in node.args:
            starred = isinstance(argument, ast.Starred)
            passing.append("*" if starred else None)
            arguments.append(self._spread(argument) if starred else self._argument(argument))
        for keyword in node.keywords:
            passing.append(keyword.arg or "**")
            arguments.append(self._argument(keyword.value))
        if any(passing):
            return self.emit(node, syntax.call_with, function, tuple(passing), *arguments)
        return self.emit(node, function, *arguments)

    def _argument(self, node: ast.expr) -> Node:
        """A library may look the names in a query or a formula up in the frame of its caller."""
        if not isinstance(node, Mentions):
            return self.value(node)
        names = (x.id for x in node.names if x.id not in self.cell_names)
        found = {
            x: self.current(x) if x in self.scope.local else self.captured.get(x) for x in names
        }
        values = {name: value for name, value in found.items() if isinstance(value, Node)}
        return self.emit(
            node, syntax.mentions, self.value(node.text), tuple(values), *values.values()
        )

    def _spread(self, node: Any) -> Node:
        return self.emit(node, tuple, self.value(node.value))

    def visit_Attribute(self, node: ast.Attribute) -> Node:
        return self.emit(node, getattr, self.value(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Node:
        return self.emit(node, operator.getitem, self.value(node.value), self.value(node.slice))

    def visit_Slice(self, node: ast.Slice) -> Node:
        return self.emit(node, slice, *map(self.value, (node.lower, node.upper, node.step)))

    def visit_Tuple(self, node: ast.Tuple | ast.List | ast.Set) -> Node:
        if not any(isinstance(item, ast.Starred) for item in node.elts):
            return self.emit(node, make_tuple, *map(self.value, node.elts))
        whole: Node = ValueNode(())
        for item in node.elts:
            if isinstance(item, ast.Starred):
                part = self._spread(item)
            else:
                part = self.emit(item, make_tuple, self.value(item))
            whole = self.emit(node, operator.add, whole, part)
        return whole

    def visit_List(self, node: ast.List) -> Node:
        if any(isinstance(item, ast.Starred) for item in node.elts):
            return self.emit(node, list, self.visit_Tuple(node))
        return self.emit(node, syntax.make_list, *map(self.value, node.elts))

    def visit_Dict(self, node: ast.Dict) -> Node:
        result = self.emit(node, syntax.make_dict)
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                self.emit(value, syntax.merge_dict, result, self.value(value))
            else:
                self.emit(key, operator.setitem, result, self.value(key), self.value(value))
        return result

    def visit_Set(self, node: ast.Set) -> Node:
        span = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
        if (constant := self.origin.constant_sets.get(span)) is not None:
            members = ValueNode(constant.members)
            return self.emit(node, set, members) if constant.is_copied else members
        if not any(isinstance(item, ast.Starred) for item in node.elts):
            return self.emit(node, set, self.visit_Tuple(node))
        result = self.emit(node, set)
        for item in node.elts:
            if isinstance(item, ast.Starred):
                self.emit(item, set.update, result, self.value(item.value))
            else:
                self.emit(item, set.add, result, self.value(item))
        return result

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Node:
        self.write(node.target, node.target.id, value := self.value(node.value))
        return value

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Node:
        return self.emit(node, syntax.make_text, *map(self.value, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Node:
        value = self.value(node.value)
        specification = self.value(node.format_spec) if node.format_spec else ""
        conversion = chr(node.conversion) if node.conversion > 0 else ""
        return self.emit(node, syntax.format_value, value, conversion, specification)
