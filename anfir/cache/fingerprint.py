"""A text that is the same, in any process, for typed graphs that compile to the same program."""

from typing import Any

import numpy as np

from anfir.ir.constants import as_in_text
from anfir.ir.debug import Location
from anfir.ir.nodes import FuncGraph, Node, Operator
from anfir.ir.traversal import graphs
from anfir.ir.types import Type

_PLAIN = bool, int, str, bytes, type(None)


class Fingerprint:
    """`objects` are the constants that no pass looks into. The text has only their numbers."""

    def __init__(self, root: FuncGraph) -> None:
        self.objects: list[Any] = []
        self.operators: set[Operator] = set()
        self._numbers: dict[int, int] = {}
        self._places: dict[int, tuple[Location, int]] = {}
        self._parts: list[str] = []
        everything = graphs(root)
        nodes = (x for graph in everything for x in (graph, *graph.parameters, *graph.order))
        self._positions: dict[object, str] = {x: str(k) for k, x in enumerate(nodes)}
        for graph in everything:
            types = " ".join(str(parameter.type) for parameter in graph.parameters)
            self._parts.append(f"graph {types} {graph.flags!r} {self._path(graph)}")
            for node in graph.order:
                inputs = " ".join(map(self._edge, node.inputs))
                self._parts.append(f"{inputs} {node.type} {node.attrs!r} {self._path(node)}")
        self.text = "\n".join(self._parts)

    def _path(self, thing: Node | FuncGraph) -> list[int]:
        """Tracebacks and messages are made from it."""
        path = thing.debug_info.call_path
        for at in path:
            if id(at) not in self._places:
                self._places[id(at)] = at, len(self._places)
                self._parts.append(repr(at))
        return [self._places[id(at)][1] for at in path]

    def _edge(self, node: Node) -> str:
        return self._positions[node] if node.func_graph else self._constant(as_in_text(node.value))

    def _constant(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, Operator):
            self.operators.add(value)
            return value.name
        if kind is FuncGraph:
            return "@" + self._positions[value]
        if kind is tuple:
            return f"({','.join(map(self._constant, value))})"
        if kind in (float, complex) or isinstance(value, np.number | np.bool_):
            return f"{kind.__name__}:{np.asarray(value).tobytes().hex()}"
        if kind in _PLAIN or isinstance(value, Type):
            return hex(value) if kind is int else repr(value)
        if self._numbers.setdefault(id(value), len(self.objects)) == len(self.objects):
            self.objects.append(value)
        name = (value.__module__, value.__qualname__) if isinstance(value, type) else kind.__name__
        return f"<{self._numbers[id(value)]} {value if isinstance(value, np.dtype) else name}>"
