"""Finds the derivative of a smooth function of a decomposition that is not unique.

Note [Repeated values]
----------------------
    w, v = np.linalg.eigh(a)
    log_a = (v * np.log(w)) @ v.T

Where an eigenvalue repeats, its vectors have no derivative, but `log_a` has one. The chain rule
divides by the gap, and the rest of the program makes the numerator vanish with it. So the
derivative is taken again with each such matrix moved a little, in a way that parts the repeated
values and changes no others (`ops/splitting.py`). The program stays on its branches, as in Note
[Limits]. The gaps must be wide enough to divide by, so the results of a few steps are extrapolated
to the step 0. Moving the inputs would not do: a symmetry often keeps the values equal for all.

The result counts only if the function is smooth by these tests, and otherwise the refusal stands:

- The function's own values extrapolate to those that it gave.
- Steps of the other sign, towards other vectors, lead to the same derivative.

The first run must get to its end for all this. So its refusals only set a flag. That is safe
unless the program acts on a derivative that it has taken inside (`inner_slopes`).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import CompileError
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, clone, statements, tuple_getitem
from anfir.ir.types import FLOAT, INT, Numeric, Type, is_inexact
from anfir.ops import gaps
from anfir.ops.attributes import MOVED
from anfir.ops.factorisations import ROUTINES
from anfir.ops.selected_eigenpairs import is_banded
from anfir.ops.splitting import aligned, can_split, split_apart
from anfir.ops.stacks import provided
from anfir.passes.autodiff.activity import Activity
from anfir.passes.editing import inserting_before, replace_nodes
from anfir.passes.retries.jobs import Backend, Job, unflattened
from anfir.passes.retries.limits import Sample
from anfir.passes.wrappers import applied, call, function_of, types

_DERIVATIVES = ops.j, ops.jvp
_STEPS = {1: 2.0**-11, 2: 2.0**-8}  # by the order. Each further one divides by the gap once more
_WIDEST_STEP = 2.0**-6
_RUNGS = (
    1,
    2.0**-4,
    8,
    2.0**-8,
    2.0**-12,
)  # for functions that vary on another scale than the values
_OTHER_SIDE = -0.75  # not -1, for which an even error would agree


def _is_decomposition(node: CNode) -> bool:
    if node.prim is not ops.factor:
        return False
    return can_split(node.operands[2].value) and not is_banded(node.operands[-1])


def _order(function: FuncGraph) -> int:
    """The deepest nesting of derivatives in it."""
    inner = (ops.Derivative(x).function for x in statements(function) if x.prim in _DERIVATIVES)
    return max((1 + _order(each) for each in inner), default=0)


def inner_slopes(function: FuncGraph) -> list[int] | None:
    """The positions of the results that depend on a derivative inside of a decomposition.

    None if there is no decomposition, or if such a derivative has a use that cannot be redone.
    """
    nodes = list(statements(function))
    if not any(map(_is_decomposition, nodes)) or any(x.prim is ops.shard for x in nodes):
        return None

    def gives_slopes(node: CNode) -> bool:
        if not isinstance(node.prim, ops.Applies):
            return False
        inside = [node, *(x for graph in node.subgraphs for x in statements(graph))]
        return any(x.prim in _DERIVATIVES for x in inside) and any(map(_is_decomposition, inside))

    calls = set(filter(gives_slopes, nodes))
    if not calls:
        return []
    items = [x for x in nodes if x.prim is tuple_getitem and ops.Item(x).call in calls]
    activity = Activity(function, [x for x in items if is_inexact(x.type)])

    def acts(node: CNode) -> bool:
        decides = isinstance(node.type, Numeric) and not is_inexact(node.type)
        leaves = node.prim in (ops.python, ops.print_) or isinstance(node.prim, ops.Applies)
        return (leaves or (decides and node.prim is not ops.dim)) and any(
            map(activity.is_active, node.operands)
        )

    found = [k for k, x in enumerate(function.results) if activity.is_active(x)]
    is_stored = any(map(activity.is_active, function.parameters))
    are_floats = all(is_inexact(function.results[k].type) for k in found)
    return found if are_floats and not is_stored and not any(map(acts, nodes)) else None


def _is_refusal(node: CNode) -> bool:
    return node.prim is provided and node.operands[1].is_apply(gaps.are_distinct)


def may_refuse(expansion: FuncGraph) -> bool:
    return any(map(_is_refusal, statements(expansion)))


def without_refusals(expansion: FuncGraph, flag: Node) -> FuncGraph:
    """A copy that sets the bool in `flag` where a gap is too narrow, and goes on."""
    function, dropped = clone(expansion), dict[Node, Node]()
    for node in list(statements(function)):
        if _is_refusal(node):
            with inserting_before(node), TraceGuard(TraceOpt(node.debug_info)):
                x, are_distinct, _ = node.operands
                _raise_flag(flag, ops.invert(are_distinct))
            dropped[node] = x
        elif node.prim is gaps.over_gaps and node.operands[-1].value:
            with inserting_before(node), TraceGuard(TraceOpt(node.debug_info)):
                x, *_ = operands = node.operands[:-1]
                dropped[node] = quotient = gaps.over_gaps(*operands, False)
                _raise_flag(flag, ops.bitwise_and(_holds_nan(quotient), ops.invert(_holds_nan(x))))
    replace_nodes(function, dropped)
    return function


def _holds_nan(x: Node) -> Node:
    return ops.may_hold_nan(ops.real(x) if x.numeric.dtype.kind == "c" else x)


def _raise_flag(flag: Node, condition: Node) -> None:
    ops.set_(flag, ops.bitwise_or(ops.read(flag), condition))


class Splits(Job):
    """The job of a gradient or a `jvp`. Its program takes the arguments, a seed, 0 and the step."""

    waits_with_refusals = True

    def __init__(
        self, node: CNode, backend: Backend, state: Sequence[int], inner: Sequence[int]
    ) -> None:
        derivative = ops.Derivative(node)
        count, self._order = len(derivative.function.results), 1 + _order(derivative.function)
        values = (0,) if node.prim is ops.j else ops.Jvp(node).outputs
        own = range(count, count + len(derivative.wrt if node.prim is ops.j else values))
        super().__init__(
            node, backend, state, [*own, *inner], [k for k in values if k not in inner]
        )

    def inputs(self, node: CNode) -> list[Type]:
        return [*super().inputs(node), INT, FLOAT, FLOAT]

    def apply(self, node: CNode, arguments: Sequence[Node]) -> list[Node]:
        assert isinstance(node.prim, ops.Primitive)
        transform = ops.Application(node)
        own = types(transform.function.parameters)
        wider = function_of(
            [*own, INT, FLOAT, FLOAT], lambda *given: call(transform.function, given[: len(own)])
        )
        return applied(node.prim, wider, *transform.options, *arguments)

    def prepare(self, transform: CNode) -> None:
        function = ops.Application(transform).function
        *others, seed, step, _ = function.parameters
        for node in list(filter(_is_decomposition, statements(function))):
            a, packed, name, which, *more = node.operands
            routine = ROUTINES[name.value]
            with inserting_before(node), TraceGuard(TraceOpt(node.debug_info)):
                basis = ops.decompose(a, routine.basis, *more)
                moved = split_apart(a, basis, routine.basis, self._order, seed, step, *more)
                results = ops.decompose(moved, name, *more)
                if routine.phases:
                    results = aligned(results, packed, name, a)
            node.inputs = node.inputs[0], moved, results, name, which, *more
        MOVED.set(transform, (len(others) + 1,))

    def __call__(self, results: Sequence[Any], arguments: Sequence[Any]) -> Sequence[Any]:
        *found, is_refused = results
        slopes, at = found[: len(self.slopes)], self.sample(found)
        program = self.program_unless_refused(is_refused)
        if program is None:
            return slopes

        def evaluate(seed: int, step: float) -> Sample:
            return self.sample(program(*arguments, np.int64(seed), np.float64(0), np.float64(step)))

        is_single = any(getattr(x, "dtype", None) in ("f", "F") for x in (*found, *arguments))
        limits = _limits(evaluate, at, self._order, np.dtype(np.float32 if is_single else float))
        if limits is not None:
            return list(unflattened(limits, slopes))
        if is_refused:
            evaluate(0, 0.0)  # which raises, unless nothing needs what was refused
        return slopes


def _limits(evaluate: Callable[[int, float], Sample], at: Sample, order: int, dtype: Any) -> Any:
    """The slopes at the step 0, or None if the function is not found to be smooth."""
    base, count = (_STEPS.get(order, _WIDEST_STEP), 5) if dtype.itemsize == 8 else (_WIDEST_STEP, 3)
    for seed, rung in enumerate(_RUNGS):
        lines = (2 * seed, base * rung), (2 * seed + 1, base * rung * _OTHER_SIDE)
        try:
            if (found := _common_limit(evaluate, lines, count, at, dtype)) is not None:
                return found
        except (CompileError, ArithmeticError, ValueError):  # a rule's, or a factorisation's
            continue
    return None


def _common_limit(
    evaluate: Callable[[int, float], Sample],
    lines: Sequence[tuple[int, float]],
    count: int,
    at: Sample,
    dtype: Any,
) -> Any:
    """Along two lines, each a seed and a step, by the polynomials through `count` samples."""
    known, rounding = np.isfinite(at.values), 256 * np.finfo(dtype).eps

    def sample(seed: int, step: float) -> Any:
        values, slopes = evaluate(seed, step)
        if not np.isfinite(row := np.concatenate((values[known] - at.values[known], slopes))).all():
            raise FloatingPointError
        return row

    def agree(limits: Any, rows: Any, tolerance: float, noise: float) -> bool:
        changes, slopes = np.split(limits, [known.sum()], axis=-1)
        spreads, sizes = np.split(abs(rows).reshape(-1, rows.shape[-1]).max(0), [known.sum()])
        allowed = tolerance * spreads + rounding * abs(at.values[known]).max(initial=0)
        apart = abs(slopes[0] - slopes[1]) > tolerance * sizes + noise * sizes.max(initial=0)
        return not (apart.any() or (abs(changes) > allowed).any())

    nearest = np.array([sample(*line) for line in lines])
    if agree(nearest, nearest, 0, rounding):  # the function does not look at the clusters
        return nearest[0, known.sum() :]
    further = [[sample(seed, k * step) for seed, step in lines] for k in range(2, count + 1)]
    rows = np.array([nearest, *further])
    weights = [(-1) ** (k + 1) * math.comb(count, k) for k in range(1, count + 1)]
    limits, tolerance = np.tensordot(weights, rows, 1), gaps.tolerance(dtype)
    is_smooth = agree(limits, rows, tolerance, tolerance / 30)
    return limits.mean(0)[known.sum() :] if is_smooth else None
