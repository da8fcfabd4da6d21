"""The data behind the HTML page: every stage, and how its nodes descend from the source."""

import json
import linecache
from importlib import resources
from typing import Any

from anfir.ir import CNode, DebugInfo, FuncGraph, Location, Node, depend, graph_of, update_state
from anfir.ir.constants import constant_key
from anfir.ir.dump import Printer
from anfir.ir.types import Monad
from anfir.passes.observers import AfterOnly

NEW, EDITED, PLUMBING, BACKWARD = 1, 2, 4, 8  # the bits of a row's marks
_MAX_CONTEXT = 400  # lines; of a longer file, only the parts around the compiled functions show
_MARGIN = 3


class Page(AfterOnly):
    """Observes the live graph, so that a node is the same node from one stage to the next."""

    def __init__(self) -> None:
        self._infos: dict[DebugInfo, int] = {}
        self._info_rows: list[list[Any]] = []
        self._files: dict[str, set[int]] = {}
        self._identities: dict[Node, int] = {}
        self._previous: dict[Node, object] = {}
        self._stages: list[dict[str, Any]] = []

    def _place(self, at: Location | None) -> list[int]:
        if at is None:
            return [-1, 0]
        self._files.setdefault(at.file, set()).update(range(at.line, at.end_line + 1))
        return [list(self._files).index(at.file), at.line]

    def _info(self, newest: DebugInfo) -> int:
        """Its row: origin, call site, link, file and line. Origins come first."""
        pending = [newest]
        while pending:
            info, link = pending[-1], pending[-1].trace_info
            parents = [link.debug_info, link.call_site] if link else [None, None]
            if unknown := [x for x in parents if x is not None and x not in self._infos]:
                pending += unknown
            elif pending.pop() not in self._infos:
                self._infos[info] = len(self._info_rows)
                numbers = [-1 if x is None else self._infos[x] for x in parents]
                self._info_rows.append(
                    [*numbers, type(link).__name__ if link else "", *self._place(info.location)]
                )
        return self._infos[newest]

    def _identity(self, node: Node) -> int:
        return self._identities.setdefault(node, len(self._identities))

    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        printer, rows = Printer(graph), list[dict[str, Any]]()
        current: dict[Node, object] = {}
        for inner in printer.graphs:
            self._info(inner.debug_info)
            rows.append({"head": f"subgraph {printer.graph_names[inner]}"})
            for node in [*inner.parameters, *inner.order]:
                current[node] = _state(node)
                rows.append(self._row(node, printer, current[node]))
        kept = {node for node in current if not _is_plumbing(node)}
        gone = sum(node not in kept and not _is_plumbing(node) for node in self._previous)
        self._stages.append(
            {"name": name, "changed": changed, "ms": 1000 * seconds, "removed": gone, "rows": rows}
        )
        self._previous = current

    def _row(self, node: Node, printer: Printer, state: object) -> dict[str, Any]:
        marks = NEW if node not in self._previous else EDITED * (self._previous[node] != state)
        row = {
            "id": self._identity(node),
            "info": self._info(node.debug_info),
            "type": str(node.type),
        }
        if not isinstance(node, CNode):
            return row | {
                "text": printer.names[node],
                "marks": PLUMBING if _is_plumbing(node) else marks,
            }
        also = (*node.fused_debug_infos, *node.primal_debug_infos)
        return row | {
            "text": printer.statement(node, labelled=False).partition(" primal_attrs: ")[0],
            "marks": PLUMBING
            if _is_plumbing(node)
            else marks | BACKWARD * bool(node.primal_debug_infos),
            "also": list(map(self._info, also)),
            "uses": [self._identity(x) for x in (node.inputs[0], *node.operands) if x.func_graph],
        }

    def _source(self, file: str, used: set[int]) -> dict[str, Any]:
        lines = linecache.getlines(file)
        shown = {k + d for k in used for d in range(-_MARGIN, _MARGIN + 1)}
        numbered = enumerate((line.rstrip() for line in lines), 1)
        return {
            "name": file,
            "lines": [x for x in numbered if len(lines) <= _MAX_CONTEXT or x[0] in shown],
        }

    def html(self) -> str:
        files = [self._source(*pair) for pair in self._files.items()]
        data = json.dumps(
            {"files": files, "infos": self._info_rows, "stages": self._stages},
            separators=(",", ":"),
        )
        page, style, script = (
            (resources.files(__package__) / f"page.{kind}").read_text("utf-8")
            for kind in ("html", "css", "js")
        )
        page = page.replace("/*STYLE*/", style).replace("/*SCRIPT*/", script)
        # Users' text goes in last, and with no `<`, so that it can never be anything but data.
        return page.replace("/*DATA*/", data.replace("<", "\\u003c"))


def _is_plumbing(node: Node) -> bool:
    return node.is_apply(update_state) or node.is_apply(depend) or type(node.type) is Monad


def _state(node: Node) -> object:
    """What a pass may change of a node that it keeps."""
    if not isinstance(node, CNode):
        return node.type
    inputs = [
        x if x.func_graph else constant_key(x.value) if not graph_of(x) else x.value
        for x in (node.inputs[0], *node.operands)
    ]
    return inputs, dict(node.attrs), node.func_graph
