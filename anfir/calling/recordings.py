"""A graph that was recorded from running code, standing in for a function with source."""

from anfir.ir import FuncGraph
from anfir.ir.clone import clone_graphs


class Recording:
    __defaults__ = __kwdefaults__ = None

    def __init__(self, graph: FuncGraph) -> None:
        self._graph, self.__name__ = graph, graph.debug_info.name

    def copy_of_graph(self) -> FuncGraph:
        copy = clone_graphs([self._graph])[self._graph]
        copy.debug_info.name = self.__name__
        return copy
