"""The pass manager, and the pipeline that it runs."""

import os
from collections import Counter
from collections.abc import Callable, Sequence

import attrs

from anfir.ir import FuncGraph, VerifyError, reschedule, verify
from anfir.passes.aliases import find_aliases
from anfir.passes.auto_monad import auto_monad
from anfir.passes.autodiff import expand_j
from anfir.passes.buffers import plan_buffers
from anfir.passes.closures import lift_closures
from anfir.passes.fuse import fuse
from anfir.passes.inline import inline
from anfir.passes.simplify import simplify
from anfir.passes.specialize import Request

Observer = Callable[[str, FuncGraph], None]


@attrs.frozen
class Pass:
    """`run(graph)` changes the graph in place, and says whether it did.

    Unless the pass keeps each `graph.order` right itself, the order is derived again afterwards.
    """

    run: Callable[[FuncGraph], bool]
    keeps_order: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__


@attrs.frozen
class Repeat:
    """Runs `first`, and for as long as that changes the graph, `then` and `first` again."""

    first: Pass
    then: Sequence[Pass]


class Pipeline:
    def __init__(self, *steps: Pass | Repeat) -> None:
        self.steps = list(steps)

    def run(self, observer: Observer | None = None) -> FuncGraph:
        """A pass that runs again is observed as `name.2`, and so on."""
        graph, runs = FuncGraph(), Counter[str]()

        def apply(step: Pass) -> bool:
            runs[step.name] += 1
            name = step.name + (f".{runs[step.name]}" if runs[step.name] > 1 else "")
            changed = step.run(graph)
            if changed and not step.keeps_order:
                reschedule(graph)
            if os.environ.get("ANFIR_VERIFY") == "1":
                _verify_after(name, graph)
            if observer is not None:
                observer(name, graph)
            return changed

        for step in self.steps:
            if isinstance(step, Pass):
                apply(step)
                continue
            while apply(step.first):
                for follower in step.then:
                    apply(follower)
        return graph


def _verify_after(name: str, graph: FuncGraph) -> None:
    try:
        verify(graph)
    except VerifyError as error:
        raise VerifyError(f"after the pass `{name}`: {error}") from error


def _passes(*functions: Callable[[FuncGraph], bool]) -> list[Pass]:
    return [Pass(function, keeps_order=True) for function in functions]


def standard_pipeline(request: Request) -> Pipeline:
    # Inlining comes first, so that aliases are told apart at each call.
    optimize = _passes(inline, find_aliases, simplify)
    return Pipeline(
        *_passes(request.parse, request.resolve, request.specialize),
        *_passes(auto_monad, lift_closures),
        *optimize,  # before differentiation: less code, and less to save
        Repeat(Pass(expand_j, keeps_order=True), optimize),  # innermost first
        *_passes(fuse, plan_buffers),
    )
