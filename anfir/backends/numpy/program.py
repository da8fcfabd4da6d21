"""Runs the generated Python."""

import itertools
import traceback
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from anfir.backends.numpy.codegen import Generated, Watch
from anfir.backends.program import Program
from anfir.blame import owning
from anfir.calling.replay.log import current_log
from anfir.ir import CNode, FuncGraph, ValueNode
from anfir.ir.tracebacks import frames_of, with_user_frames
from anfir.ops.effects import CATCHABLE
from anfir.ops.limits import located, past_handlers
from anfir.ops.signals import DEFERRAL


class NumPyProgram(Program):
    def __init__(self, graph: FuncGraph, record: bool = False, watch: Watch | None = None) -> None:
        """With `record`, a run leaves each node's latest value in its `forward`."""
        with owning("the NumPy back end"):
            self._generated = generated = Generated(graph, _recorder() if record else None, watch)
            exec(compile("\n".join(generated.lines), "<anfir>", "exec"), generated.namespace)

    def evaluate(
        self, inputs: Sequence[Any], handled: Collection[type[BaseException]] = ()
    ) -> tuple[Any, ...]:
        """From the graph's arguments to its results."""
        log = current_log()
        log.errors = log.errors or dict(np.geterr())  # the program's own Python runs under these
        generated, depth = self._generated, DEFERRAL.depth
        try:
            with np.errstate(all="ignore"):
                return generated.namespace[generated.entry](*inputs)  # type: ignore[no-any-return]
        except BaseException as error:
            DEFERRAL.abandon(depth)
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_globals is generated.namespace]
            nodes = [*filter(None, (generated.nodes[line - 1] for line in reversed(lines)))]
            if isinstance(error, RecursionError) or not (nodes and nodes[0].prim in CATCHABLE):
                error = past_handlers(error, handled)
            error = located(error, [frame for node in nodes for frame in frames_of(node)])
            raise with_user_frames(error, nodes)  # noqa: B904


def _recorder() -> Any:
    moments = itertools.count()

    def frozen(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(frozen, value))
        return value.copy() if isinstance(value, np.ndarray) else value

    def record(node: CNode, value: Any) -> None:
        node.forward = ValueNode(frozen(value)), next(moments)

    return record
