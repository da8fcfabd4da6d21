"""Runs the generated Python."""

import traceback
from typing import Any

import numpy as np

from anfir.backends.numpy.codegen import Generated
from anfir.backends.tracebacks import with_user_frames
from anfir.ir import FuncGraph
from anfir.ir.types import Scalar
from anfir.ops.boxing import assemble
from anfir.passes.guards import Arguments, Interface


class NumPyProgram:
    def __init__(self, graph: FuncGraph, interface: Interface) -> None:
        self._interface = interface
        self._generated = generated = Generated(graph)
        exec(compile("\n".join(generated.lines), "<anfir>", "exec"), generated.namespace)

    def run(self, arguments: Arguments) -> Any:
        """The interface must accept the arguments."""
        pairs = zip(self._interface.types, self._interface.fetch(arguments), strict=True)
        inputs = [type_.dtype.type(x) if isinstance(type_, Scalar) else x for type_, x in pairs]
        generated = self._generated
        try:
            with np.errstate(all="ignore"):
                leaves = generated.namespace[generated.entry](*inputs)
        except Exception as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_globals is generated.namespace]
            nodes = filter(None, (generated.nodes[line - 1] for line in reversed(lines)))
            raise with_user_frames(error, nodes)  # noqa: B904
        return assemble(self._interface.result, *leaves)
