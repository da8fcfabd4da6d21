"""Finds the first pass, and in it the first rewrite, that changes what a program computes."""

import bisect
import contextlib
import copy
import io
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir.api import standalone
from anfir.api.functions import CompiledFunction
from anfir.calling.interface import Interface
from anfir.compiling import compiling
from anfir.errors import InternalError, compile_error
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.dump import value_text
from anfir.ir.ration import Rewrite, ration
from anfir.ops.attributes import TYPED
from anfir.ops.effects import PUBLISHED
from anfir.passes.observers import Snapshots
from anfir.passes.pipeline import EXPANDED, facts_of, typed_pipeline
from anfir.passes.specialize import SizeHistory

_UNLIMITED = 2**62
_OPTIONAL = "find_aliases", "simplify", "split_columns", "fuse", "plan_buffers"
Outcome = dict[str, Any]  # all that a run shows, by what to call it


class Finding(NamedTuple):
    stage: str
    difference: str
    rewrite: Rewrite | None

    def __str__(self) -> str:
        lines = [f"the pass `{self.stage}` changes the result: {self.difference}"]
        if self.rewrite is None:
            return "\n".join([*lines, "it does so without any rewrite rule or Rewriter method"])
        rule, old, new = self.rewrite
        lines.append(f"the first rewrite that does is by `{rule}`: {_call(old)} -> {_call(new)}")
        if at := old.debug_info.source_location:
            lines.append(f"  {at}: {at.text.strip()}")
        return "\n".join(lines)


def _call(node: Node, depth: int = 2) -> str:
    if not isinstance(node, CNode):
        return (node.debug_info.root_name or "_") if node.func_graph else value_text(node.value)
    operands = ", ".join(_call(x, depth - 1) for x in node.operands) if depth else "..."
    return f"{node.prim or node.callee}({operands})"


class _Enough(Exception):
    pass


class _Rationed(Snapshots):
    """Lets one pass make only so many rewrites, and stops after it."""

    def __init__(self, stage: str, limit: int) -> None:
        super().__init__()
        self._stage, self._limit = stage, limit
        self.made: list[Rewrite] = []

    def before(self, name: str, graph: FuncGraph) -> None:
        ration.start(self._limit if name == self._stage else None)

    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        if name == self._stage:
            self.made = ration.made
            super().after(name, graph, changed, seconds)
            raise _Enough


class Bisection:
    def __init__(
        self,
        function: CompiledFunction,
        args: Sequence[Any],
        rtol: float | None,
        atol: float | None,
    ) -> None:
        self._function, self._args, self._rtol, self._atol = function, args, rtol, atol
        self._interface = Interface(0, ())
        self._reference: Outcome = {}
        self.checked = 0  # how many stages have been run

    def find(self) -> Finding | None:
        snapshots = Snapshots()
        _, self._interface = self._function.lower(self._args, (), SizeHistory(), [snapshots])
        if self._interface.boundary is not None:
            cause = "`bisect` runs the function many times, so it must not call unknown Python"
            raise compile_error(cause, self._interface.path, "`explain` shows those calls")
        typed = {name: graph for name, graph in snapshots.stages.items() if TYPED.of(graph)}
        for stage, graph in typed.items():
            outcome, self.checked = self._outcome(graph), self.checked + 1
            self._reference = self._reference or outcome
            if difference := self._difference(outcome):
                return Finding(stage, difference, self._rewrite_at_fault(stage))
        return None

    def _rationed(self, stage: str, limit: int) -> _Rationed:
        observer = _Rationed(stage, limit)
        try:
            self._function.lower(self._args, (), SizeHistory(), [observer])
        except _Enough:
            pass
        finally:
            ration.start(None)
        return observer

    def _rewrite_at_fault(self, stage: str) -> Rewrite | None:
        def differs(limit: int) -> bool:
            graph = self._rationed(stage, limit).stages[stage]
            return bool(self._difference(self._outcome(graph)))

        count = len(self._rationed(stage, _UNLIMITED).made)
        first = bisect.bisect_left(range(count), True, key=differs)
        return self._rationed(stage, first).made[first - 1] if first else None

    def _outcome(self, graph: FuncGraph) -> Outcome:
        """On the NumPy back end, after only the passes that it cannot do without."""
        with compiling():
            if EXPANDED not in facts_of(graph):
                pipeline = typed_pipeline(backend=standalone.to_numpy)
                for name in _OPTIONAL:
                    pipeline.remove(name)
                pipeline.run(graph)
            run = standalone.build_numpy(graph)
        inputs = list(map(_copied, self._interface.values(self._args)))
        outcome: Outcome = {"the exception": None}
        random.seed(0)
        np.random.seed(0)
        token = PUBLISHED.set([])
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                outcome |= {f"result {k}": x for k, x in enumerate(run(*inputs))}
        except InternalError:
            raise
        except Exception as error:
            outcome["the exception"] = type(error).__name__
        finally:
            PUBLISHED.reset(token)
        for source, given in zip(self._interface.inputs, inputs, strict=True):
            outcome |= {f"`{source}` afterwards": given} if isinstance(given, np.ndarray) else {}
        return outcome | {"what is printed": printed.getvalue()}

    def _difference(self, outcome: Outcome) -> str:
        for what, old in self._reference.items():
            if not self._agree(old, new := outcome.get(what)):
                return f"{what} was {value_text(old)}, and is now {value_text(new)}"
        return ""

    def _agree(self, old: Any, new: Any) -> bool:
        if isinstance(old, tuple | list):
            return len(old) == len(new) and all(map(self._agree, old, new))
        if not isinstance(old, np.ndarray | np.number | np.bool_ | int | float | complex):
            return bool(old == new) if isinstance(old, str | None) else True
        old, new = np.asarray(old), np.asarray(new)
        if old.shape != new.shape or old.dtype.kind not in "fc":
            return np.array_equal(old, new)
        rtol = np.finfo(old.dtype).eps ** 0.5 if self._rtol is None else self._rtol
        scale = np.abs(old[np.isfinite(old)]).max(initial=0)
        atol = 1000 * np.finfo(old.dtype).eps if self._atol is None else self._atol
        return np.allclose(new, old, rtol, max(atol, rtol * scale), equal_nan=True)


def _copied(value: Any) -> Any:
    is_state = isinstance(value, np.random.Generator | np.random.RandomState | random.Random)
    is_data = isinstance(value, np.ndarray | list | dict)
    return copy.deepcopy(value) if is_state else copy.copy(value) if is_data else value
