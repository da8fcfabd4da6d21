"""Moves a matrix so that its repeated eigenvalues or singular values part.

Only the copies that `passes/retries/splits.py` makes have these primitives. See Note [Repeated
values] there. A *cluster* is a run of values whose gaps are too narrow for the derivative.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.factorisations import ROUTINES
from anfir.ops.gaps import least_gap


def can_split(routine: str) -> bool:
    """Whether it finds the eigenvalues of a Hermitian matrix, or singular values."""
    return ROUTINES[ROUTINES[routine].basis].phases is not None


def _results(packed: Any, routine: str, a: Any) -> list[Any]:
    """As views."""
    shapes = ROUTINES[routine].shapes_for(a, length=len(packed))
    parts = np.split(packed, np.cumsum([np.prod(x, dtype=int) for x in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _clusters(values: Any, size: float, order: int) -> Iterator[tuple[slice, float]]:
    """Each cluster of sorted values, with the room that it has before it meets another value."""
    gaps = abs(np.diff(values))
    ends = [0, *(np.flatnonzero(gaps > size * least_gap(values.dtype, order)) + 1), len(values)]
    for start, stop in itertools.pairwise(ends):
        if stop - start > 1:
            around = [*gaps[max(start - 1, 0) : start], *gaps[stop - 1 : stop]]
            yield slice(start, stop), min(around, default=size or 1.0)


def _orthonormal(x: Any) -> Any:
    """The nearest orthonormal columns, which vary smoothly with `x`."""
    left, _, right = np.linalg.svd(x, full_matrices=False)
    return left @ right


def _draw(shape: tuple[int, ...], seed: int, dtype: Any) -> Any:
    re, im = np.random.default_rng(seed).normal(size=(2, *shape))
    return re + 1j * im if dtype.kind == "c" else re


def _turn(vectors: Any, seed: int) -> Any:
    """It turns the vectors of a cluster to a basis that does not depend on LAPACK's choice."""
    return _orthonormal(vectors.T.conj() @ _draw(vectors.shape, seed, vectors.dtype))


def _offsets(count: int) -> Any:
    return np.arange(1, count + 1) / count


def _eigenvalue_shift(a: Any, w: Any, v: Any, metric: Any, order: int, seed: int) -> Any:
    size = max(abs(w).max(), abs(a.diagonal()).max() if metric is None else 0)
    shift = np.zeros_like(a)
    for cluster, room in _clusters(w, size, order):
        basis = v[:, cluster] @ _turn(v[:, cluster], seed)
        if metric is not None:
            basis = (np.tril(metric) + np.tril(metric, -1).T.conj()) @ basis
        shift += basis * (room * _offsets(basis.shape[1])) @ basis.T.conj()
    return shift


def _singular_shift(a: Any, u: Any, s: Any, vh: Any, order: int, seed: int) -> Any:
    """Zero counts as one more value. The vectors of its cluster may go anywhere that is free."""
    shift, v = np.zeros_like(a), vh.T.conj()
    for cluster, room in _clusters(np.append(s, s.dtype.type(0)), s[0], order):
        count = len(s[cluster])
        middle = np.diag(_offsets(count))
        if cluster.stop <= len(s):
            turn = _turn(v[:, cluster], seed)
            left, right = u[:, cluster] @ turn, v[:, cluster] @ turn
            middle += (np.tri(count) - np.tri(count).T) / (4 * count)
        elif count == 1 and len(u) == len(v):  # the sign of the step is all that can vary
            left, right = u[:, cluster], v[:, cluster]
        else:
            left, right = (
                _free_columns(x[:, : cluster.start], count, 2 * seed + k)
                for k, x in enumerate((u, v))
            )
        shift += left @ (room * middle) @ right.T.conj()
    return shift


def _free_columns(taken: Any, count: int, seed: int) -> Any:
    drawn = _draw((len(taken), count), seed, taken.dtype)
    return _orthonormal(drawn - taken @ (taken.T.conj() @ drawn))


def _signs(vectors: Any, models: Any) -> Any:
    return np.copysign(1, (vectors.conj() * models).real.sum(-2, keepdims=True))


class _LikeFirst(Primitive):
    traits = Trait.COMPLEX_JVP

    def infer(self, x: Node, *others: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis


class _SplitApart(_LikeFirst):
    """`split_apart(a, packed, routine, order, seed, step, *more)`: `a`, with its clusters spread.

    `packed` is `decompose(a, routine, *more)`. The seed chooses the new vectors. The values move
    by up to `step` times their room, and nothing outside a cluster changes.
    """

    def evaluate(
        self, a: Any, packed: Any, routine: str, order: int, seed: int, step: float, *more: Any
    ) -> Any:
        moved = a.copy()
        if not (step and packed.size and np.isfinite(packed).all()):
            return moved
        first, second, *third = _results(packed, routine, a)
        metric = more[0] if more and np.ndim(more[0]) else None
        for k in np.ndindex(a.shape[:-2]):
            if third:
                shift = _singular_shift(a[k], first[k], second[k].real, third[0][k], order, seed)
            else:
                shift = _eigenvalue_shift(a[k], first[k].real, second[k], metric, order, seed)
            moved[k] += step * shift
        return moved

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        return None if position else tangent


class _Aligned(_LikeFirst):
    """`aligned(packed, model, routine, a)`: a routine's results, with the signs of `model`."""

    def evaluate(self, packed: Any, model: Any, routine: str, a: Any) -> Any:
        result = packed.copy()
        if len(packed) == len(model):
            ours, theirs = _results(result, routine, a), _results(model, routine, a)
            if len(ours) == 2:
                ours[1] *= _signs(ours[1], theirs[1])
            else:
                left, right = _signs(ours[0], theirs[0]), _signs(ours[2].mT, theirs[2].mT)
                right[..., : min(a.shape[-2:])] = left[..., : min(a.shape[-2:])]
                ours[0] *= left
                ours[2] *= right.mT
        return result

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> None:
        return None


split_apart, aligned = _SplitApart("split_apart"), _Aligned("aligned")
