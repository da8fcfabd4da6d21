"""The B-splines on a grid by which `scipy.ndimage` resamples, with their derivatives."""

import functools
import importlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir.ir import Node
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size

_CHUNK = 1 << 16  # terms that are gathered at once
_SHORT = 48  # on shorter axes, SciPy's prefilter is not quite the inverse of a symmetric matrix
_MIRRORED = ("mirror", "constant", "wrap")


class Plan(NamedTuple):
    """The IR holds it as a plain tuple."""

    order: int
    mode: str
    derivatives: tuple[int, ...]  # how many along each axis

    def along(self, axis: int) -> tuple[Any, ...]:
        return self.order, self.mode, tuple(n + (k == axis) for k, n in enumerate(self.derivatives))


@functools.cache
def _pieces(order: int, derivatives: int) -> Any:
    """For each knot, the powers of the position in a cell that make up its weight."""
    table = np.zeros((order + 1, order + 1))
    for knot, power in np.ndindex(table.shape):
        last = order - knot
        terms = (
            (-1) ** k * math.comb(order + 1, k) * (last - k) ** (order - power)
            for k in range(last + 1)
        )
        table[knot, power] = sum(terms) * math.comb(order, power) / math.factorial(order)
    return np.polynomial.polynomial.polyder(table, derivatives, axis=1)


def _folded(knots: Any, extent: int, mode: str) -> Any:
    if mode in ("nearest", "grid-constant"):
        return knots.clip(0, extent - 1)
    if mode == "grid-wrap":
        return knots % extent
    shared = mode not in _MIRRORED
    period = max(2 * (extent - 1 + shared), 1)
    phase = knots % period
    return np.where(phase < extent, phase, period - shared - phase)


def _stencil(x: Any, extent: int, order: int, mode: str, derivatives: int) -> tuple[Any, Any]:
    """The knots around each position on one axis, and their weights."""
    last, is_inside = extent - 1, (x >= 0) & (x <= extent - 1)
    if mode == "wrap" and last:
        x = np.where(is_inside, x, np.where(x < 0, last - -x % last, x % last))
    if order == 0 and mode in ("mirror", "reflect", "grid-mirror"):  # a tie goes up, once folded
        margin = 0.0 if mode == "mirror" else 0.5
        span = max(last + 2 * margin, 1)
        is_left = is_inside | ((mode == "mirror") & (x > 0) & (x % (2 * span) < extent))
        x = np.where(is_left, x, span - abs((x + margin) % (2 * span) - span) - margin)
    moved = x if order % 2 else x + 0.5
    cells = np.floor(moved)
    if order == 1 and mode in ("constant", "wrap"):  # the last point has a slope only from the left
        cells = np.minimum(cells, last - 1)
    pieces, within = _pieces(order, derivatives), moved - cells
    weights = pieces[:, -1:] + 0 * within
    for column in pieces.T[-2::-1]:
        weights *= within
        weights += column[:, None]
    knots = cells.astype(np.intp) + (np.arange(order + 1) - order // 2)[:, None]
    is_beyond = (knots < 0) | (knots > last)
    if mode in ("constant", "grid-constant"):
        weights = np.where(is_inside if mode == "constant" else ~is_beyond, weights, 0.0)
    knots[is_beyond] = _folded(knots[is_beyond], extent, mode)
    return knots, weights


def _terms(plan: Plan, shape: Sequence[int], at: Sequence[Any]) -> Iterator[tuple[slice, Any, Any]]:
    """For each chunk of the points, the flat positions and the weights of their terms."""
    if max(plan.derivatives) > plan.order or 0 in shape:
        return
    flat, step = [x.ravel() for x in at], max(_CHUNK // (plan.order + 1) ** len(shape), 256)
    for start in range(0, len(flat[0]), step):
        chunk, places, shares = slice(start, start + step), np.zeros((1, 1), int), np.ones((1, 1))
        for x, extent, count in zip(flat, shape, plan.derivatives, strict=True):
            knots, weights = _stencil(x[chunk], extent, plan.order, plan.mode, count)
            places = (places[:, None] * extent + knots).reshape(-1, knots.shape[1])
            shares = (shares[:, None] * weights).reshape(places.shape)
        yield chunk, places, shares


class _SplineAt(Primitive):
    """`spline_at(coefficients, plan, *coordinates)`, in float64. The coordinates have one shape."""

    def infer(self, coefficients: Node, plan: Node, *at: Node) -> Type:
        return Tensor(coefficients.numeric.dtype, at[0].numeric.shape)

    def evaluate(self, coefficients: Any, plan: Any, *at: Any) -> Any:
        values, flat = np.zeros(at[0].size), coefficients.ravel()
        with np.errstate(invalid="ignore"):
            for chunk, places, weights in _terms(Plan(*plan), coefficients.shape, at):
                values[chunk] = np.einsum("kn,kn->n", flat.take(places), weights)
        return values.reshape(at[0].shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[2], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        coefficients, plan, *at = operands
        if not position:
            return self(tangent, plan, *at)
        return tangent * self(coefficients, Plan(*plan.value).along(position - 2), *at)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return spline_spread(cotangent, *operands[1:], *operands[0].shape)


class _SplineSpread(Primitive):
    """`spline_spread(values, plan, *coordinates, *sizes)`, the transpose of `spline_at`."""

    def infer(self, values: Node, plan: Node, *more: Node) -> Type:
        return Tensor(values.numeric.dtype, tuple(map(static_size, more[len(more) // 2 :])))

    def evaluate(self, values: Any, plan: Any, *more: Any) -> Any:
        at, shape = more[: len(more) // 2], [*map(int, more[len(more) // 2 :])]
        sums, flat = np.zeros(math.prod(shape)), values.ravel()
        with np.errstate(invalid="ignore"):
            for chunk, places, weights in _terms(Plan(*plan), shape, at):
                np.add.at(sums, places.ravel(), (weights * flat[chunk]).ravel())
        return sums.reshape(shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[axis + len(operands) // 2 + 1]

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        values, plan, *more = operands
        if not position:
            return self(tangent, plan, *more)
        return self(tangent * values, Plan(*plan.value).along(position - 2), *more)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return spline_at(cotangent, *operands[1 : len(operands) // 2 + 1])


class _SplineFilter(Primitive):
    """`spline_filter(x, axis, order, mode, is_transposed)`: the coefficients that interpolate."""

    linear = True

    def infer(self, x: Node, *options: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def evaluate(self, x: Any, axis: int, order: int, mode: str, is_transposed: bool) -> Any:
        run = importlib.import_module("scipy.ndimage").spline_filter1d
        if not (is_transposed and x.size):
            return run(x, int(order), int(axis), mode=mode)
        lines, extent = x.swapaxes(axis, -1), x.shape[axis]
        if extent < _SHORT:
            found = lines @ run(np.eye(extent), int(order), 0, mode=mode)
        else:
            counts = np.ones(extent)
            counts[[0, -1]] = 0.5 if mode in (*_MIRRORED, "grid-constant") else 1.0
            found = run(lines / counts, int(order), -1, mode=mode) * counts
        return np.ascontiguousarray(found.swapaxes(axis, -1))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, *operands[1:-1], not operands[-1].value)


spline_at, spline_spread = _SplineAt("spline_at"), _SplineSpread("spline_spread")
spline_filter = _SplineFilter("spline_filter")
