"""Runs what a plugin's back end has built, and checks that it gives the graph's results."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from anfir.api.standalone import Build
from anfir.backends.program import Program
from anfir.blame import blaming
from anfir.errors import PassError
from anfir.ir import FuncGraph
from anfir.ir.types import Numeric, Scalar, Type


class PluginProgram(Program):
    def __init__(self, name: str, build: Build, graph: FuncGraph) -> None:
        self._who, self._types = f"the back end `{name}`", [x.type for x in graph.results]
        with blaming(self._who):
            self._run = build(graph.clone())
        if not callable(self._run):
            raise PassError(f"{self._who} built {self._run!r}, which cannot be called")

    def evaluate(
        self, inputs: Sequence[Any], handled: Collection[type[BaseException]] = ()
    ) -> tuple[Any, ...]:
        results, count = self._run(*inputs), len(self._types)
        if not isinstance(results, tuple | list) or len(results) != count:
            raise PassError(f"{self._who} must give a tuple of {count} results")
        return tuple(map(self._checked, results, self._types))

    def _checked(self, result: Any, type_: Type) -> Any:
        if not isinstance(type_, Numeric):
            return result
        found = np.asanyarray(result)
        if (found.dtype, found.ndim) != (type_.dtype, type_.ndim):
            raise PassError(f"{self._who} gave {found.dtype}{list(found.shape)} for {type_}")
        return found[()] if isinstance(type_, Scalar) else found
