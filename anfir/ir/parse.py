"""Reads IR text. Nothing that the text names is imported, opened or run."""

import re
from collections import defaultdict

import attrs

from anfir.ir.attributes import TYPED
from anfir.ir.debug import GraphDebugInfo, Location, NodeDebugInfo
from anfir.ir.dump import FORMAT_VERSION, MARKS
from anfir.ir.inference import INFERENCE_ERRORS, detect_effects, infer
from anfir.ir.nodes import CNode, FuncGraph, Node, ValueNode, depend, make_tuple, update_state
from anfir.ir.tokens import Line, ParseError
from anfir.ir.traces import TraceCopy, TraceOpt
from anfir.ir.traversal import walk
from anfir.ir.types import UNKNOWN, Tensor, Type

MAX_TEXT = 256 << 20  # characters
_VERSION = re.compile(r"# anfir IR, format ([0-9]{1,9})")
_PLACE = re.compile(
    r"# (In file|Defined in|Forward node in|Fused node in) (.*?)"
    r":([0-9]{1,9}):([0-9]{1,9})-([0-9]{1,9}):([0-9]{1,9}), in ([^/]*)/(.*)/"
)


def parse_ir(text: str, file: str = "<ir>", lines: dict[object, int] | None = None) -> FuncGraph:
    """Parse IR text and return its first graph. Missing types and positions are filled in.

    `file` is for messages. `lines` receives the line on which each graph and node is defined.
    """
    if len(text) > MAX_TEXT:
        raise ParseError(f"the text is longer than {MAX_TEXT:,} characters", file, 1, 1, "")
    reader = _Reader(file, {} if lines is None else lines)
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff")), 1):
        reader.read(Line(file, number, line.rstrip(), reader.graph))
    return reader.finish()


@attrs.frozen
class _Reference:
    """A use of a node, which may be defined further down."""

    graph: FuncGraph | None
    name: str
    line: Line
    column: int


@attrs.define
class _Statement:
    inputs: list[Node | _Reference]
    line: Line
    path: list[Location] = attrs.Factory(list)
    rule: str = ""


class _Reader:
    def __init__(self, file: str, lines: dict[object, int]) -> None:
        self.file, self.lines = file, lines
        self.graphs: dict[str, FuncGraph] = {}
        self.undefined: dict[str, tuple[Line, int]] = {}
        self.nodes: defaultdict[str, dict[FuncGraph, Node]] = defaultdict(dict)
        self.statements: dict[CNode, _Statement] = {}
        self.returns: dict[FuncGraph, _Statement] = {}
        self.open: tuple[FuncGraph, Line] | None = None
        self.last: CNode | None = None

    def graph(self, line: Line) -> FuncGraph:
        column, name = line.column, line.expect_kind("graph", "the name of a graph, such as @f")
        if name not in self.graphs:
            self.graphs[name] = FuncGraph(GraphDebugInfo(re.sub(r"\.[0-9]+$", "", name[1:])))
            self.undefined[name] = line, column
        return self.graphs[name]

    def read(self, line: Line) -> None:
        if line.kind == "end":
            self._comment(line)
        elif self.open is None:
            self._head(line)
        elif (graph := self.open[0]) in self.returns:
            line.expect("}")
            self.open = self.last = None
        elif line.accept("Return"):
            self.returns[graph] = _Statement(line.items(lambda: self._operand(line)), line)
        elif self.last is not None and line.accept(":"):
            type_ = line.type()
            self.last.type = line.type() if line.accept("->") else type_
        else:
            self._statement(graph, line)
        line.expect_kind("end", "the end of the line")

    def _here(self, line: Line, graph: FuncGraph) -> Location:
        span = (
            len(line.text) - len(line.text.lstrip()),
            line.number,
            len(line.text.encode(errors="replace")),
        )
        return Location(self.file, line.number, *span, graph.debug_info.name, line.text)

    def _define(self, node: Node, name: str, line: Line, column: int) -> None:
        assert node.func_graph is not None
        self.lines[node] = line.number
        if self.nodes[name].setdefault(node.func_graph, node) is not node:
            line.fail(f"{name} is defined twice", column)

    def _head(self, line: Line) -> None:
        line.expect("subgraph")
        column, name, graph = line.column, line.token, self.graph(line)
        if self.undefined.pop(name, None) is None:
            line.fail(f"{name} is defined twice", column)
        graph.debug_info.location, self.lines[graph] = self._here(line, graph), line.number

        def parameter() -> None:
            column, name = line.column, line.expect_kind("node", "a parameter, such as %x")
            info = NodeDebugInfo(re.sub(r"^%(para[0-9]+_)?", "", name), graph.debug_info.location)
            node = graph.add_parameter(line.type() if line.accept(":") else UNKNOWN, info)
            self._define(node, name, line, column)

        line.items(parameter)
        if line.accept("parent"):  # ignored: the parent follows from the free variables
            line.expect(":")
            self.graph(line)
        graph.flags = self._notes(line, "flags")
        line.expect("{")
        self.open = graph, line

    def _notes(self, line: Line, title: str) -> dict[str, object]:
        if not line.accept(title):
            return {}
        line.expect(":")
        return line.mapping()

    def _operand(self, line: Line) -> Node | _Reference:
        column, graph = line.column, None
        if line.kind != "node" and not line.accept("$"):
            return ValueNode(line.constant())
        if line.accept("("):
            graph = self.graph(line)
            line.expect(":")
        name = line.expect_kind("node", "a node, such as %0")
        if graph is not None:
            line.expect(")")
        return _Reference(graph, name, line, column)

    def _statement(self, graph: FuncGraph, line: Line) -> None:
        column, name = line.column, line.expect_kind("node", "a statement or `Return`")
        own_label = "" if name[1:].isdecimal() else name[1:]
        label = line.label() if line.token == "(" else own_label
        node = self.last = CNode((), graph, NodeDebugInfo(label, self._here(line, graph)))
        self._define(node, name, line, column)
        line.expect("=")
        is_wrapped = line.accept("(")  # a constant that is called, though it is no function
        inputs = [self._operand(line)]
        if is_wrapped:
            line.expect(")")
        self.statements[node] = _Statement(inputs + line.items(lambda: self._operand(line)), line)
        node.attrs, node.primal_attrs = (
            self._notes(line, "attrs"),
            self._notes(line, "primal_attrs"),
        )
        while line.token in MARKS:
            setattr(node, MARKS[line.take()], True)

    def _comment(self, line: Line) -> None:
        if (version := _VERSION.fullmatch(line.token)) and int(version[1]) > FORMAT_VERSION:
            line.fail(
                f"format {version[1]} is newer than this anfir reads ({FORMAT_VERSION}); upgrade it"
            )
        if self.last is not None and line.token.startswith("# Scope: "):
            self.last.assigned_name = line.token.removeprefix("# Scope: ")
        if self.last is not None and line.token.startswith("# Rule: "):
            self.statements[self.last].rule = line.token.removeprefix("# Rule: ")
        if self.open is None or not (found := _PLACE.fullmatch(line.token)):
            return
        title, file, *span, function, text = found.groups()
        row, column, end_row, end_column = map(int, span)
        location = Location(file, row, column, end_row, end_column, function, text)
        if title == "Defined in" or self.last is None:
            graph = self.open[0]
            for info in (graph.debug_info, *(node.debug_info for node in graph.parameters)):
                info.location = location
        elif title == "In file":
            self.statements[self.last].path.append(location)
        elif title == "Forward node in":
            self.last.primal_debug_infos += (NodeDebugInfo("", location),)
        else:
            self.last.fused_debug_infos += (NodeDebugInfo("", location),)

    def _resolve(self, used: Node | _Reference, user: FuncGraph | None) -> Node:
        if isinstance(used, Node):
            return used
        candidates, owner = self.nodes[used.name], used.graph or user
        if owner in candidates:
            return candidates[owner]
        if used.graph is None and len(candidates) == 1:
            return next(iter(candidates.values()))
        cause = "is defined in several graphs; write $(@graph:%name)"
        is_ambiguous = candidates and used.graph is None
        used.line.fail(f"{used.name} {cause if is_ambiguous else 'is not defined'}", used.column)

    def finish(self) -> FuncGraph:
        if self.open is not None:
            self.open[1].fail("this graph has no `Return` and closing `}`", 0)
        if not self.returns:
            raise ParseError("expected `subgraph`, found no graph", self.file, 1, 1, "")
        for name, (line, column) in self.undefined.items():
            line.fail(f"{name} is not defined", column)
        root = next(iter(self.returns))
        if any(parameter.type is not UNKNOWN for parameter in root.parameters):
            root.flags.setdefault(TYPED.name, True)
        for node, statement in self.statements.items():
            self._link(node, statement)
        for graph, statement in self.returns.items():
            self._link_output(graph, statement, TYPED.of(root))
        if TYPED.of(root):
            self._supply_types(root)
        for node in self.statements:
            node.load_flag = True
        return root

    def _link(self, node: CNode, statement: _Statement) -> None:
        node.inputs = [self._resolve(used, node.func_graph) for used in statement.inputs]
        if node.prim is not None:
            try:
                node.prim.from_text(node)
            except (TypeError, ValueError) as error:
                line = statement.line
                line.fail(str(error), len(line.text) - len(line.text.lstrip()))
        if node.prim is update_state and node.size > 1:  # later nodes must see that it is a token
            node.type = node.inputs[1].type
        node.effect_handled = bool(node.monads) and node.prim not in (update_state, depend)
        if statement.path:
            label = node.debug_info.name
            *inner, outermost = statement.path
            node.debug_info = NodeDebugInfo(label, outermost)
            for location in reversed(inner):
                link = TraceCopy(NodeDebugInfo(label, location), node.debug_info)
                node.debug_info = NodeDebugInfo(trace_info=link)
        if statement.rule:
            node.debug_info = NodeDebugInfo(trace_info=TraceOpt(node.debug_info, statement.rule))

    def _link_output(self, graph: FuncGraph, statement: _Statement, is_typed: bool) -> None:
        results = [self._resolve(used, graph) for used in statement.inputs]
        if len(results) == 1:
            graph.output = results[0]
            if not is_typed or graph.output.is_apply(make_tuple) or graph.output.is_apply(depend):
                return
        info = NodeDebugInfo("", self._here(statement.line, graph))
        graph.output = node = CNode([make_tuple.node, *results], graph, info)
        self.statements[node] = statement

    def _supply_types(self, root: FuncGraph) -> None:
        for node in [*walk(root), *self.statements]:
            if isinstance(node, CNode) and node.type is UNKNOWN:
                line = self.statements[node].line
                try:
                    infer(node)
                except (*INFERENCE_ERRORS, OverflowError) as error:
                    line.fail(
                        f"cannot infer a type: {error}", len(line.text) - len(line.text.lstrip())
                    )
                has_no_axes = isinstance(node.type, Tensor) and not node.type.ndim
                if node.type is UNKNOWN or not isinstance(node.type, Type) or has_no_axes:
                    line.fail("cannot infer a type; give it on the next line, after `:`", 0)
        detect_effects(root)
