"""Observers that record the output of each pass."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from anfir.ir import FuncGraph, dump_ir, graphs, name_nodes

# Compilations that share a folder go on counting, so that none overwrites another.
_file_numbers: defaultdict[Path, Iterator[int]] = defaultdict(itertools.count)


class AfterOnly:
    def before(self, name: str, graph: FuncGraph) -> None:
        pass


def snapshot(graph: FuncGraph) -> FuncGraph:
    copy = graph.clone()
    name_nodes(graphs(copy))
    return copy


@attrs.define
class Snapshots(AfterOnly):
    stages: dict[str, FuncGraph] = attrs.Factory(dict)

    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        self.stages[name] = snapshot(graph)


@attrs.define
class Statistics(AfterOnly):
    # name, whether it changed the graph, seconds, node count
    rows: list[tuple[str, bool, float, int]] = attrs.Factory(list)

    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        self.rows.append((name, changed, seconds, sum(len(g.order) for g in graphs(graph))))


def stage_file(number: int, name: str) -> str:
    return f"{number:03}_{''.join(c if c.isalnum() or c in '._' else '_' for c in name)}.ir"


@attrs.define
class Saver(AfterOnly):
    folder: Path
    plugins: Sequence[str] = ()

    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / stage_file(next(_file_numbers[self.folder]), name)
        path.write_text(dump_ir(graph, plugins=self.plugins), encoding="utf-8")
