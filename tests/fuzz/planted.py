"""Bugs that a compiler could plausibly have, to show that the fuzzer finds them.

Each is an edit of one function's source. It is made in a worker's memory, and never on disk.
"""

import functools
import importlib
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple


class Bug(NamedTuple):
    module: str  # within anfir
    function: str
    old: str
    new: str
    kind: str = "arrays"  # of the programs that find it

    def plant(self) -> None:
        module = importlib.import_module(f"anfir.{self.module}")
        function = functools.reduce(getattr, self.function.split("."), module)
        source = inspect.getsource(function)
        if source.count(self.old) != 1:
            raise LookupError(f"`{self.function}` no longer has exactly one `{self.old}`")
        edited = inspect.getsource(module).replace(source, source.replace(self.old, self.new))
        # New code in the old function reaches those who have imported it by name too.
        inside = _within(compile(edited, module.__name__, "exec"))
        function.__code__ = next(code for code in inside if code.co_qualname == self.function)


def _within(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from (constant, *_within(constant))


BUGS = {
    "later-trips-never-overwrite": Bug(
        "analysis.overwrites",
        "Overwrites._may_overwrite",
        "if loop.node not in around",
        "if False",
        "tapes",
    ),
    "else-lost-after-a-jump": Bug(
        "frontend.statements", "Statements._nest", "[*node.orelse, *rest]", "[*rest]"
    ),
    "index-check-off-by-one": Bug(
        "library.emit.slices",
        "position",
        "ops.less(wrapped, size)",
        "ops.less_equal(wrapped, size)",
    ),
    "stale-read-in-a-loop": Bug(
        "passes.simplification.simplifier",
        "_Simplifier._loop",
        "self.contents.forget_writes_of(node)",
        "pass",
    ),
    "counter-range-too-narrow": Bug(
        "analysis.intervals", "Intervals._is_less", "limit - 1", "limit - 2"
    ),
    "arguments-never-overlap": Bug(
        "analysis.aliases", "Aliases.__init__", "OVERLAPPING.of(root)", "False"
    ),
    "load-borrowed-past-a-write": Bug(
        "passes.buffers", "_Planner.can_borrow", "following < len(writes)", "False"
    ),
    "shadow-not-cleared": Bug(
        "passes.autodiff.adjoints",
        "ReverseSweep._set",
        "ops.set_(shadow, zeros(value.numeric, (), self._zero_in(node)), *at)",
        "pass",
    ),
    "stretching-taken-for-plain": Bug(
        "passes.fusion.segments", "_plain_views_in", "for axis in axes", "for axis in ()"
    ),
    "members-share-their-axes": Bug(
        "backends.kernels.planning",
        "Planner._start",
        "self._result(node, loop_axes(node))",
        "self._result(node, real_axes(nest.domain))",
    ),
    "last-partial-sum-dropped": Bug(
        "backends.native.loops.segments", "_join_partials", "chunks - 1", "chunks - 2"
    ),
    "unlike-types-never-equal": Bug(
        "library.python.comparisons",
        "compare",
        "a, b) and declines(",
        "a, b) or declines(",
        "comparisons",
    ),
    "computed-zero-beats-a-pole": Bug(
        "passes.autodiff.poles",
        "Rules._step_back",
        "zero = COMPUTED",
        "zero = UNUSED",
        "edges",
    ),
    "discarded-value-poisons": Bug(
        "passes.autodiff.poles",
        "Rules._step_back",
        "(cotangent, UNUSED)",
        "(cotangent, COMPUTED)",
        "edges",
    ),
    "distance-taken-for-none": Bug(
        "analysis.dependences",
        "Dependences._conflict",
        "step and not gap.constant",
        "step",
        "loops",
    ),
    "wrap-assumed-away": Bug(
        "analysis.affine",
        "LoopForms._at_least_zero",
        "assumptions | {form}",
        "assumptions",
        "loops",
    ),
    "wave-without-a-lag": Bug(
        "analysis.dependences", "Dependences.skew", "-across // down + 1", "0", "loops"
    ),
    "idle-lanes-write": Bug(
        "backends.native.loops.lanes",
        "_cond",
        "lanes.mask if own is None else own",
        "lanes.mask",
        "loops",
    ),
    "writes-before-checks": Bug(
        "backends.loops.stages",
        "_Stages.statements",
        "self.late.__contains__",
        "lambda node: node not in self.late and node.prim is ops.check",
        "loops",
    ),
    "nothing-put-back": Bug(
        "backends.native.parallel", "try_in_parallel", "f.copy_into(array, copy)", "pass", "loops"
    ),
    "replay-of-overwritten-memory": Bug(
        "passes.autodiff.replays",
        "Trip._is_overwritten",
        "not all(map(self._is_own, written))",
        "False",
        "loops",
    ),
    "halo-without-corners": Bug(
        "passes.fusion.halos",
        "_as_slices",
        "any(border[1:])",
        "any(border[1:]) and not any(before[:axis])",
        "stencils",
    ),
    "slice-of-overwritten-memory": Bug(
        "passes.fusion.sinking",
        "Sinking._can_slice",
        "if x.effect_info.memory",
        "if False",
        "stencils",
    ),
    "pivots-too-seldom": Bug(
        "backends.native.operations.solvers",
        "_Elimination.__init__",
        "there > here",
        "there > here * 1e6",
        "matrices",
    ),
}
