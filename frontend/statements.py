"""Statements. A branch or loop is one call that returns the variables it changed.

`break`, `continue` and `return` set two hidden variables, and the code that they skip is guarded.
"""

import abc
import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from anfir import ir
from anfir.frontend import syntax
from anfir.frontend.expressions import BINARY, Expressions
from anfir.frontend.flow import Exit, Liveness, exits, is_endless
from anfir.frontend.scopes import assigned
from anfir.frontend.sharing import is_unshared
from anfir.frontend.syntax import Missing
from anfir.ir import Node, NodeDebugInfo, TraceInfo, ValueNode, make_tuple, tuple_getitem

EXIT, RESULT = "<exit>", "<result>"
_GOING_ON = frozenset([Exit.NEXT, Exit.CONTINUE])
_ACCESSORS: dict[type, tuple[object, object, object]] = {
    ast.Subscript: (operator.getitem, operator.setitem, operator.delitem),
    ast.Attribute: (getattr, setattr, delattr),
}
Side = tuple[type[TraceInfo], Callable[[], object], frozenset[Exit]]


def _is_absent(node: Node) -> bool:
    return isinstance(node, ValueNode) and node.value is Missing.ABSENT


class Statements(Expressions, abc.ABC):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.liveness = Liveness()
        self.loops: list[ast.stmt] = []
        self.pending: set[str] = set()  # what the enclosing `finally` blocks read
        self.values[EXIT] = ValueNode(int(Exit.NEXT))
        self.values[RESULT] = ValueNode(Missing.ABSENT)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            ways = exits([statement])
            if ways == {Exit.NEXT}:
                self.visit(statement)
                continue
            rest = statements[position + 1 :] if Exit.NEXT in ways else []
            if rest and isinstance(statement, ast.If) and self._nest(statement, rest):
                return
            self.visit(statement)
            if rest:
                self._unless_exited(statement, rest)
            return

    def _nest(self, node: ast.If, rest: Sequence[ast.stmt]) -> bool:
        """If one side of an `if` always exits, put `rest` in the other, to avoid an exit code."""
        if Exit.NEXT not in exits(node.body):
            self._if(node, node.body, [*node.orelse, *rest], rest[-1])
        elif Exit.NEXT not in exits(node.orelse):
            self._if(node, [*node.body, *rest], node.orelse, rest[-1])
        else:
            return False
        return True

    def _unless_exited(self, statement: ast.stmt, rest: Sequence[ast.stmt]) -> None:
        def go_on() -> None:
            self.values[EXIT] = ValueNode(int(Exit.NEXT))
            self.block(rest)

        after = _after_trace(statement)
        test = self.emit(statement, operator.eq, self.values[EXIT], int(Exit.NEXT))
        skipped = ir.TraceIfStmtFalseBranch, lambda: None, exits([statement]) - {Exit.NEXT}
        self._merge(statement, test, [(after, go_on, exits(rest)), skipped], rest[-1])

    def _needed(self, ways: Iterable[Exit], live_next: set[str]) -> set[str]:
        """The variables that matter to code that ends in one of these ways."""
        names = {EXIT} | self.pending if ways else set()
        for way in ways:
            if way in (Exit.NEXT, Exit.RETURN):
                names |= live_next if way == Exit.NEXT else {RESULT}
            else:
                table = self.liveness.after if way == Exit.BREAK else self.liveness.at_header
                names |= table[self.loops[-1]]
        return names

    def _outgoing(self, names: Iterable[str], needed: set[str]) -> dict[str, Node]:
        absent = ValueNode(Missing.ABSENT)
        return {name: self.current(name) if name in needed else absent for name in names}

    def _merge(
        self, at: ast.stmt, test: Node | None, sides: Sequence[Side], last: ast.stmt
    ) -> None:
        """Run one of two sides, and bring back what is needed after the statement `last`.

        Without a test, the second side runs if the first raises.
        """
        names = [EXIT, RESULT, *sorted(self.scope.local - self.scope.cells)]
        before = {name: self.current(name) for name in names}
        graphs, ends = [], []
        for trace, fill, ways in sides:
            graphs.append(self.derive_graph(at, trace))
            with self.inside(graphs[-1]):
                fill()
                ends.append(self._outgoing(names, self._needed(ways, self.liveness.after[last])))
        changed = [
            name
            for name in names
            if any(end[name] is not before[name] and not _is_absent(end[name]) for end in ends)
        ]
        for graph, end in zip(graphs, ends, strict=True):
            with self.inside(graph):
                graph.output = self.emit(at, make_tuple, *(end[name] for name in changed))
        head = [syntax.try_] if test is None else [syntax.if_, test]
        self._receive(at, self.emit(at, *head, *graphs), changed, ends)

    def _receive(
        self, at: ast.stmt, results: Node, names: list[str], sources: list[dict[str, Node]]
    ) -> None:
        for position, name in enumerate(names):
            phi = self.emit(at, tuple_getitem, results, position)
            phi.debug_info.name = name
            self.values[name] = self.mark(self.mark(phi, _after_trace(at)), ir.TracePhi)
            if any(self.may_be_unbound(source[name]) for source in sources):
                self.origin.maybe_unbound.add(phi)

    def visit_If(self, node: ast.If) -> None:
        self._if(node, node.body, node.orelse, node)

    def _if(
        self, node: ast.If, body: list[ast.stmt], orelse: list[ast.stmt], last: ast.stmt
    ) -> None:
        sides = [
            (ir.TraceIfStmtTrueBranch, lambda: self.block(body), exits(body)),
            (ir.TraceIfStmtFalseBranch, lambda: self.block(orelse), exits(orelse)),
        ]
        self._merge(node, self.test(node.test), sides, last)

    def visit_While(self, node: ast.While) -> None:
        self._loop(node, self.test(node.test, ir.TraceForceWhileCond))

    def visit_For(self, node: ast.For) -> None:
        self._loop(node, self.value(node.iter))

    def _loop(self, node: ast.For | ast.While, head: Node) -> None:
        is_for, ways = isinstance(node, ast.For), exits(node.body)
        header = self.liveness.at_header[node]
        self.loops.append(node)
        needed = self._needed(ways, header)
        changing = assigned([*node.body, *([node.target] if isinstance(node, ast.For) else [])])
        carried = sorted(changing & (needed | header) & self.scope.local - self.scope.cells)
        if Exit.RETURN in ways:
            carried += [EXIT, RESULT]
        elif Exit.BREAK in ways and node.orelse:
            carried.append(EXIT)
        initial = self._outgoing(carried, header | {EXIT})
        body = self.derive_graph(node, ir.TraceForBody if is_for else ir.TraceWhileBody)
        with self.inside(body):
            self._enter_body(node, initial)
            self.block(node.body)
            final = self._outgoing(carried, needed)
            body.output = self.emit(node, make_tuple, self._go_on(node, ways), *final.values())
            if Exit.BREAK in ways:
                self.mark(body.output, ir.TraceLoopEnd)
        self.loops.pop()
        call = self.emit(
            node, syntax.for_ if is_for else syntax.while_, head, body, *initial.values()
        )
        self.mark(call, ir.TraceForHeader if is_for else ir.TraceWhileHeader)
        self._receive(node, call, carried, [initial, final])
        self._leave_loop(node, ways, EXIT in carried)

    def _enter_body(self, node: ast.For | ast.While, initial: dict[str, Node]) -> None:
        def parameter(name: str, trace: type[TraceInfo]) -> Node:
            origin = NodeDebugInfo(name, self.location(node))
            return self.graph.add_parameter(debug_info=NodeDebugInfo(trace_info=trace(origin)))

        item = parameter("item", ir.TraceIterator) if isinstance(node, ast.For) else None
        for name, value in initial.items():
            self.values[name] = parameter(name, ir.TracePhi)
            if self.may_be_unbound(value):
                self.origin.maybe_unbound.add(self.values[name])
        self.values[EXIT] = ValueNode(int(Exit.NEXT))
        if item is not None and isinstance(node, ast.For):
            self.assign(node.target, item)

    def _go_on(self, node: ast.For | ast.While, ways: frozenset[Exit]) -> Node:
        """Whether another trip follows. A `while` tests again here, at the end of its body."""

        def again() -> Node:
            if isinstance(node, ast.For):
                return ValueNode(True)
            return self.test(node.test, ir.TraceForceWhileCond)

        if not ways & _GOING_ON:
            return ValueNode(False)
        if ways <= _GOING_ON:
            return again()
        unbroken = self.emit(node, operator.lt, self.values[EXIT], int(Exit.BREAK))
        return self.choose(node, unbroken, again, lambda: ValueNode(False))

    def _leave_loop(self, node: ast.For | ast.While, ways: frozenset[Exit], has_code: bool) -> None:
        code = self.values[EXIT]

        def finished() -> None:
            self.values[EXIT] = ValueNode(int(Exit.NEXT))
            self.block([] if is_endless(node) else node.orelse)

        def interrupted() -> None:
            self.values[EXIT] = ValueNode(int(Exit.NEXT))
            if Exit.RETURN in ways:
                returned = self.emit(node, operator.eq, code, int(Exit.RETURN))
                left = self.emit(node, operator.mul, returned, int(Exit.RETURN))
                self.values[EXIT] = self.mark(left, ir.TraceLoopEnd)

        if not has_code:
            finished()
        elif not node.orelse or is_endless(node):
            interrupted()
        else:
            stopped = ways & {Exit.RETURN} | ({Exit.NEXT} if Exit.BREAK in ways else set())
            sides: list[Side] = [
                (_after_trace(node), finished, exits(node.orelse)),
                (ir.TraceLoopEnd, interrupted, stopped),
            ]
            self._merge(node, self.emit(node, operator.lt, code, int(Exit.BREAK)), sides, node)

    def visit_Return(self, node: ast.Return) -> None:
        self.values[RESULT] = self.value(node.value)
        self.values[EXIT] = ValueNode(int(Exit.RETURN))

    def visit_Break(self, node: ast.Break) -> None:
        self.values[EXIT] = ValueNode(int(Exit.BREAK))

    def visit_Continue(self, node: ast.Continue) -> None:
        self.values[EXIT] = ValueNode(int(Exit.CONTINUE))

    def visit_Raise(self, node: ast.Raise) -> None:
        self.emit(node, syntax.raise_, self.value(node.exc))

    def visit_Assert(self, node: ast.Assert) -> None:
        def fail() -> Node:
            message = [self.value(node.msg)] if node.msg else []
            return self.emit(node, syntax.raise_, self.emit(node, AssertionError, *message))

        if __debug__:
            self.choose(node, self.test(node.test), lambda: ValueNode(None), fail)

    def visit_Expr(self, node: ast.Expr) -> None:
        self.value(node.value)

    def visit_Pass(self, node: ast.Pass | ast.Nonlocal | ast.Global) -> None:
        pass

    visit_Nonlocal = visit_Global = visit_Pass

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.value(node.value))

    def _place(self, target: ast.Subscript | ast.Attribute) -> tuple[Node, Node | str]:
        whole = self.value(target.value)
        return whole, target.attr if isinstance(target, ast.Attribute) else self.value(target.slice)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        update, target = getattr(operator, f"i{BINARY[type(node.op)]}"), node.target
        if isinstance(target, ast.Name):
            self.assign(target, self.emit(node, update, self.value(target), self.value(node.value)))
            return
        place, (read, write, _) = self._place(target), _ACCESSORS[type(target)]
        old = self.emit(target, read, *place)
        self.emit(target, write, *place, self.emit(node, update, old, self.value(node.value)))

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript | ast.Attribute):
                self.emit(target, _ACCESSORS[type(target)][2], *self._place(target))
            elif isinstance(target, ast.Name) and target.id in self.scope.local | self.cell_names:
                self.read(target, target.id)
                self.write(target, target.id, ValueNode(Missing.UNBOUND))
            else:
                self.refuse(target, "this form of `del`")

    def _set_shape(self, at: ast.expr, whole: Node, shape: Node) -> None:
        """An array's shape is part of its type, so its variables get another array."""
        reshaped = self.emit(at, syntax.set_shape, whole, shape)
        for name in [name for name, node in self.values.items() if node is whole]:
            self.write(at, name, reshaped)

    def assign(self, target: ast.expr, value: Node) -> None:
        if isinstance(target, ast.Name):
            self.write(target, target.id, value)
        elif isinstance(target, ast.Subscript | ast.Attribute):
            whole, key = self._place(target)
            if key == "shape" and value is not whole and is_unshared(whole, self.graph):
                self._set_shape(target, whole, value)
            else:
                self.emit(target, _ACCESSORS[type(target)][1], whole, key, value)
        elif isinstance(target, ast.Tuple | ast.List):
            stars = (k for k, part in enumerate(target.elts) if isinstance(part, ast.Starred))
            parts = self.emit(target, syntax.unpack, value, len(target.elts), next(stars, None))
            for position, part in enumerate(target.elts):
                inner = part.value if isinstance(part, ast.Starred) else part
                self.assign(inner, self.emit(part, tuple_getitem, parts, position))


def _after_trace(statement: ast.stmt) -> type[TraceInfo]:
    if isinstance(statement, ast.For | ast.While):
        return ir.TraceForAfter if isinstance(statement, ast.For) else ir.TraceWhileAfter
    return ir.TraceIfStmtAfterBranch
