"""Parses the forms that `try` and `with` are desugared to."""

import abc

from anfir import ir
from anfir.frontend import syntax
from anfir.frontend.flow import Exit, exits
from anfir.frontend.scopes import assigned
from anfir.frontend.statements import EXIT, RESULT, Side, Statements
from anfir.frontend.trees import Finally, Guarded
from anfir.ir import NodeDebugInfo, ValueNode


class Handlers(Statements, abc.ABC):
    def visit_Guarded(self, node: Guarded) -> None:
        """Variables that the body assigns and the handler reads are also copied to cells."""
        shared = self.liveness.on_the_way_out[node] & assigned(node.body) & self.scope.local
        cells = {
            name: self.emit(node, syntax.make_cell) for name in sorted(shared - self.scope.cells)
        }
        for name, cell in cells.items():
            self.emit(node, syntax.cell_set, cell, self.current(name))

        def attempt() -> None:
            self.snapshots.append(dict(cells))
            self.block(node.body)
            self.snapshots.pop()

        def handle() -> None:
            info = NodeDebugInfo("error", self.location(node))
            self.values[node.target.id] = self.graph.add_parameter(debug_info=info)
            for name, cell in cells.items():
                self.values[name] = self.emit(node, syntax.cell_get, cell, name, UnboundLocalError)
                self.origin.maybe_unbound.add(self.values[name])
            self.block(node.orelse)

        sides: list[Side] = [
            (ir.TraceIfStmtTrueBranch, attempt, exits(node.body)),
            (ir.TraceIfStmtFalseBranch, handle, exits(node.orelse)),
        ]
        self._merge(node, None, sides, node)

    def visit_Finally(self, node: Finally) -> None:
        outer = self.pending
        self.pending = outer | self.liveness.on_the_way_out[node]
        self.block(node.body)
        self.pending = outer
        if exits(node.body):
            leaving = {name: self.values[name] for name in (EXIT, RESULT)}
            self.values[EXIT] = ValueNode(int(Exit.NEXT))
            self.block(node.orelse)
            self.values.update(leaving)
