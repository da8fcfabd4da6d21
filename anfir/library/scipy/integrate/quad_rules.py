"""Makes the nodes and weights with which an integral is differentiated.

Note [Under the integral sign]
------------------------------
The twin of an integral (see Note [Solvers]) is the sum of `w * f(x)` over Gauss nodes on the
subintervals that QUADPACK has ended with. These come no nearer the ends than QUADPACK's own,
where `f` might overflow.

The limits and the user's break points are *anchors*. The nodes in the zone beside an anchor stretch
as it moves, which gives the derivative by it without a call of `f` at the anchor itself.

The derivative of `f` may be harder to integrate than `f`:

- At a singular end, the pieces shrink by halves, and their weights extrapolate to the rest.
- If `f` is a polynomial, as `p * g(x)` is at `p = 0`, its values say nothing of what its derivative
  needs. It gets a fine mesh.
- A kink is located and becomes an anchor. Its two sides stay equal, which says how it moves.
- Nothing says how a jump moves, unless it is among the user's break points.
"""

import enum
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import integrate

from anfir.library.scipy.integrate.quad_breaks import MAX_BREAKS, Break, breaks_in

Integrand = Callable[[float], float]
_DEFAULT_RATIOS = (0.5**0.5, 0.5, 0.5)  # of a square root's pole, a constant and a logarithm


class Doubt(enum.IntEnum):
    """Which slopes are unknown."""

    NONE = 0
    BY_LIMITS = 1
    BY_WHAT_DECIDES = 2  # by the inputs on which the integrand branches
    ALL = 3


class Rule(NamedTuple):
    """`anchors`, `motion` and `growth` have two entries for each node, one for each side.

    As that anchor moves by 1, the node moves by `motion` and its weight changes by `growth`.
    """

    nodes: Any = np.zeros(0)
    weights: Any = np.zeros(0)
    anchors: Any = np.zeros(0, np.intp)  # the two limits, the break points, and then the kinks
    motion: Any = np.zeros(0)
    growth: Any = np.zeros(0)
    kinks: Any = np.zeros(0)  # in threes: a point on each side, and the change of the slope
    tolerance: float = 0.0  # for the sum
    doubt: int = 0


class Unknown(Exception):
    """The integrand cannot be asked for this value."""


class _Kronrod(NamedTuple):
    nodes: Any  # on [0, 1]
    weights: Any
    to_legendre: Any
    to_ends: Any  # gives the two values and the two slopes


@functools.cache
def _kronrod(is_finite: bool) -> _Kronrod:
    """QUADPACK's rule, from the points at which it calls."""
    points: list[float] = []
    integrate.quad(lambda x: points.append(x) or 0.0, 0, 1 if is_finite else np.inf)  # type: ignore[func-returns-value]
    nodes = np.sort(points if is_finite else 1 / (1 + np.array(points)))
    fit = np.linalg.inv(legendre.legvander(2 * nodes - 1, len(nodes) - 1))
    values, slopes = (legendre.legval([-1, 1], x).T for x in (fit, 2 * legendre.legder(fit)))
    return _Kronrod(nodes, fit[0], fit, np.concatenate((values, slopes)))


@functools.cache
def _gauss(count: int) -> tuple[Any, Any, Any]:
    """Nodes and weights on [0, 1], and the matrix that gives the slopes at the nodes."""
    nodes, weights = legendre.leggauss(count)
    fit = np.linalg.inv(legendre.legvander(nodes, count - 1))
    return (nodes + 1) / 2, weights / 2, legendre.legval(nodes, 2 * legendre.legder(fit)).T


class _Range(NamedTuple):
    """An infinite one is taken, as by QUADPACK, in `u`, where `x = origin + u / (1 - abs(u))`."""

    low: float
    high: float
    is_finite: bool
    origin: float

    def x(self, u: Any) -> Any:
        return u if self.is_finite else self.origin + u / np.float64(1 - abs(u))

    def u(self, x: Any) -> Any:
        return x if self.is_finite else (x - self.origin) / (1 + abs(x - self.origin))

    def stretch(self, u: Any) -> Any:
        return 1.0 if self.is_finite else (1 - abs(u)) ** -2

    def edges(self, starts: Any) -> Any:
        """From the lower ends of QUADPACK's subintervals."""
        if self.is_finite:
            return np.append(np.sort(starts), self.high)
        edges = np.concatenate((np.sort(starts) - 1, [0.0], 1 - np.sort(starts)[::-1]))
        return edges[(self.low <= edges) & (edges <= self.high)]


def _range(low: float, high: float) -> _Range:
    ends = [x for x in (low, high) if math.isfinite(x)]
    if len(ends) == 2:
        return _Range(low, high, True, 0.0)
    return _Range(-float(math.isinf(low)), float(math.isinf(high)), False, [*ends, 0.0][0])


def _extrapolation(ratios: Sequence[float]) -> Any:
    """Factors for the last terms of a series, so that it includes tails with these ratios."""
    polynomial = np.poly(ratios)
    return (np.cumsum(polynomial) / polynomial.sum())[:-1][::-1]


class _Mesh:
    """What the values at QUADPACK's nodes show of the integrand, and the rule that follows."""

    def __init__(self, f: Integrand, span: _Range, edges: Any, seen: dict[float, float]) -> None:
        self.f, self.span, self.edges, self.kronrod = f, span, edges, _kronrod(span.is_finite)
        self.length, self.widths = span.high - span.low, np.diff(edges)
        self.points = edges[:-1, None] + self.widths[:, None] * self.kronrod.nodes
        called, values = np.array(sorted(seen.items())).T
        nearest = np.searchsorted((called[1:] + called[:-1]) / 2, span.x(self.points))
        self.values = values[nearest] * span.stretch(self.points)
        self.mass = float(self.widths @ np.abs(self.values) @ self.kronrod.weights)
        terms = np.abs(self.values @ self.kronrod.to_legendre.T)
        self.is_trivial = bool(terms[:, 7:].max() <= 1e-13 * terms.max())
        self.last_terms = terms[:, -3:].max(1)
        self.is_rough = (self.last_terms > 1e-6 * terms[:, 1:].max(1)) & (
            self.last_terms > np.maximum(1e-12 * terms[:, 0], 1e-6 * self.slope * self.widths)
        )
        self.doubt = Doubt.NONE

    @property
    def slope(self) -> float:
        return self.mass / self.length**2

    def value_at(self, u: float) -> float:
        try:
            return float(self.f(float(self.span.x(u))) * self.span.stretch(u))
        except (Unknown, ArithmeticError, ValueError):
            return math.nan

    def breaks(self, fixed: Sequence[float]) -> list[Break]:
        """Those inside a subinterval, and those where the fits of two do not meet."""
        ends, is_free = self.values @ self.kronrod.to_ends.T, ~np.isin(self.edges, fixed)
        noise = 10 * self.last_terms + 1e-11 * np.abs(self.values).max(1)
        slopes, slope_noise = ends[:, 2:] / self.widths[:, None], 1e2 * noise / self.widths
        is_torn = is_free[1:-1] & (
            (
                abs(ends[1:, 0] - ends[:-1, 1])
                > noise[1:] + noise[:-1] + 1e-8 * self.slope * self.length
            )
            | (
                abs(slopes[1:, 0] - slopes[:-1, 1])
                > slope_noise[1:] + slope_noise[:-1] + 1e-4 * self.slope
            )
        )
        if not self.span.is_finite:  # the change of variable has a kink, which may hide another
            is_torn |= self.edges[1:-1] == 0
        before = np.append(
            self.points[0, 0], np.where(is_free[1:-1], self.points[:-1, -3], self.points[1:, 0])
        )
        after = np.append(
            np.where(is_free[1:-1], self.points[1:, 2], self.points[:-1, -1]), self.points[-1, -1]
        )
        brackets = [
            *zip(self.points[:-1, -2][is_torn], self.points[1:, 2][is_torn], strict=True),
            *zip(before[self.is_rough], after[self.is_rough], strict=True),
        ]
        in_x = [(self.span.x(low), self.span.x(high)) for low, high in brackets]
        try:
            size = np.abs(self.values / self.span.stretch(self.points)) @ self.kronrod.weights
            return breaks_in(self.f, in_x, float(size @ self.widths) / self.length, self.length)
        except (Unknown, ArithmeticError, ValueError):
            self.doubt = Doubt.ALL
            return []

    def ratios_beside(self, end: float, side: int, depth: float) -> Sequence[float]:
        """The ratios of the series in which the integral ends here. None if the end is regular."""
        own = int(np.searchsorted(self.edges, end)) - (side < 0)
        is_infinite = not self.span.is_finite and abs(end) == 1
        is_singular = self.is_rough[own] and self.widths[own] <= self.length / 8
        if is_infinite:
            is_singular &= self.last_terms[own] * self.widths[own] > 1e-11 * self.mass
        if not (is_singular or (self.is_trivial and not is_infinite)):
            return ()
        near, far = (self.value_at(end + side * k * depth) for k in (1, 2))
        if not math.isfinite(near + far) or (is_infinite and near == 0):
            return ()
        ratio = near / far / 2 if near * far > 0 and is_singular else 0.5
        if ratio > 0.995:
            self.doubt = Doubt.ALL
        if not 0.01 < ratio <= 0.995 or not is_singular:
            return _DEFAULT_RATIOS
        # A derivative by the power brings a logarithm, and one by the place a lower power.
        return (*[ratio] * 3, 0.5, ratio / 2, *[2 * ratio] * int(ratio < 0.45))


def _kink(f: Integrand, found: Break, length: float) -> list[float]:
    gap = max(4 * found.doubt, 1e-12 * abs(found.at))
    step = max(100 * gap, 1e-7 * length)
    left, right = found.at - gap, found.at + gap
    change = (f(right + step) - f(right) - f(left) + f(left - step)) / step
    return [left, right, change or math.inf]


def _empty(f: Integrand, at: float) -> Rule:
    try:
        is_defined = math.isinf(at) or math.isfinite(f(at))
    except (Unknown, ArithmeticError, ValueError):
        is_defined = False
    if math.isinf(at) or not is_defined:
        return Rule(doubt=int(Doubt.NONE if is_defined else Doubt.BY_LIMITS))
    nodes, weights, _ = _gauss(2)
    motion, growth = np.column_stack((1 - nodes, nodes)), np.column_stack((-weights, weights))
    return Rule(np.full(2, at), np.zeros(2), np.arange(4) % 2, motion.flatten(), growth.flatten())


def _gauss_on(span: _Range, edges: Any, count: int) -> tuple[Any, Any]:
    """The weights make up for the rounding of the nodes, which matters beside a singular end."""
    (nodes, weights, slopes), starts, widths = (
        _gauss(count),
        edges[:-1, None],
        np.diff(edges)[:, None],
    )
    u = span.u(span.x(starts + widths * nodes))
    return u.ravel(), (widths * weights - (u - starts - widths * nodes) * weights @ slopes).ravel()


def _pieces(mesh: _Mesh, cuts: Sequence[float]) -> tuple[Any, Any]:
    """Gauss nodes and weights in `u`, on QUADPACK's subintervals, divided and then cut."""
    parts, most = (32, 8) if mesh.is_trivial else (4, 12) if mesh.span.is_finite else (6, 8)
    edges = mesh.edges[:-1, None] + mesh.widths[:, None] * np.arange(parts) / parts
    edges = np.unique(np.concatenate((edges.ravel(), cuts)))
    found = [_gauss_on(mesh.span, edges[1:-1], most)]
    for ends, width in (edges[:2], mesh.widths[0]), (edges[-2:], mesh.widths[-1]):
        margin = width * mesh.kronrod.nodes[0] / (ends[1] - ends[0])
        counts = (n for n in range(most, 1, -1) if _gauss(n)[0][0] >= margin)
        found.append(_gauss_on(mesh.span, ends, next(counts, most)))
    return np.concatenate([u for u, _ in found]), np.concatenate([w for _, w in found])


class _Zone(NamedTuple):
    """The part of the range on one side of an anchor."""

    anchor: int | None  # None if it stays where it is
    start: float
    reach: float  # with a sign
    halvings: int = 0
    ratios: Sequence[float] = ()


def _zones(
    mesh: _Mesh, stops: dict[float, int | None], cusps: Sequence[float], order: int
) -> list[_Zone]:
    zones = []
    for low, high in itertools.pairwise(sorted(stops)):
        for end, side in (low, 1), (high, -1):
            reach = 2.0 ** math.floor(math.log2((high - low) / 4))  # so that its halves are exact
            ratios: Sequence[float] = _DEFAULT_RATIOS if end in cusps else ()
            is_listed = end in mesh.edges and end not in cusps
            depth = 1e-7 if mesh.is_trivial or ratios else 1e-10 if order == 1 else 1e-6
            depth = max(depth * (high - low), 1e-13 * abs(end))
            place = int(np.searchsorted(mesh.edges, end)) - (side < 0)
            own = mesh.widths[max(place, 0) % len(mesh.widths)]
            if is_listed:
                depth = max(min(depth, own / 16), 1e-13 * abs(end))
                ratios = mesh.ratios_beside(end, side, depth)
            halvings = max(math.ceil(math.log2(reach / depth)), len(ratios)) if ratios else 0
            if is_listed and not ratios:
                reach = min(reach, own / 4)
            zones.append(_Zone(stops[end], end, side * reach, halvings, ratios))
    return zones


def _assembled(mesh: _Mesh, zones: Sequence[_Zone], u: Any, weights: Any) -> Rule:
    span = mesh.span
    x, weights = span.x(u), weights * span.stretch(u)
    anchors, motion, growth = (np.zeros((len(u), 2), kind) for kind in (np.intp, float, float))
    is_kept = np.ones(len(u), bool)
    for zone in zones:
        share = (u - zone.start) / zone.reach
        inside = np.flatnonzero((share >= 0) & (share < 1))
        if zone.ratios:
            factors = np.ones(zone.halvings + 1)
            factors[-1 - len(zone.ratios) : -1] = _extrapolation(zone.ratios)
            shell = np.minimum(-np.log2(share[inside]), zone.halvings).astype(int)
            weights[inside] *= factors[shell]
            is_kept[inside] = shell < zone.halvings
        if zone.anchor is not None:
            near, far = span.x(zone.start), span.x(zone.start + zone.reach)
            own = inside, int(zone.reach < 0)
            anchors[own], motion[own] = zone.anchor, 1 - (x[inside] - near) / (far - near)
            growth[own] = weights[inside] / (near - far)
    kept: list[Any] = [each[is_kept].flatten() for each in (x, weights, anchors, motion, growth)]
    return Rule(*kept)


def rule_for(
    f: Integrand,
    ends: Sequence[float],
    order: int,
    accuracy: Sequence[Any] = (0.0, 1e-9, 500),
    may_refine: bool = True,
) -> tuple[float, Rule]:
    """The integral from `ends[0]` to `ends[1]`, with break points at the rest, and its rule.

    accuracy: `epsabs`, `epsrel` and `limit`.
    may_refine: whether a smooth integrand may get more nodes than QUADPACK gave it.
    """
    a, b, *points = map(float, ends)
    if a == b:
        return 0.0, _empty(f, a)
    seen: dict[float, float] = {}

    def recorded(x: float) -> float:
        seen[x] = value = f(x)
        return value

    low, high = sorted((a, b))
    found = integrate.quad(recorded, low, high, (), 1, *accuracy, points=points or None)
    integral, error, details = found[:3]
    if not math.isfinite(integral + error):
        return integral, Rule(doubt=int(Doubt.ALL))
    span, sign = _range(low, high), 1 if a < b else -1
    with np.errstate(all="ignore"):
        mesh = _Mesh(f, span, span.edges(details["alist"][: details["last"]]), seen)
        stops: dict[float, int | None] = {span.low: None, span.high: None}
        for k, end in reversed(list(enumerate((a, b, *points)))):
            if low <= end <= high and math.isfinite(end):
                stops[span.u(end)] = k
        rule = _rule_on(mesh, stops, len(ends), order, error, len(found) > 3, may_refine)
    return sign * integral, rule._replace(weights=sign * rule.weights, growth=sign * rule.growth)


def _rule_on(
    mesh: _Mesh,
    stops: dict[float, int | None],
    count: int,
    order: int,
    error: float,
    has_failed: bool,
    may_refine: bool,
) -> Rule:
    """`count` anchors are the user's."""
    breaks, cusps = mesh.breaks(list(stops)), []
    kinks: list[float] = []
    for found in breaks:
        at = float(mesh.span.u(found.at))
        stops[at] = None
        if found.power < 0.25:
            mesh.doubt = max(
                mesh.doubt, Doubt.BY_WHAT_DECIDES if found.power > -0.02 else Doubt.ALL
            )
        elif abs(found.power - 1) < 0.2 and order > 1:
            stops[at] = count + len(kinks) // 3
            kinks += _kink(mesh.f, found, mesh.length)
        elif abs(found.power + 0.5 - order) < 0.1:
            cusps.append(at)
        elif found.power < order - 0.2:
            mesh.doubt = Doubt.ALL
    mesh.is_trivial &= may_refine
    zones = _zones(mesh, stops, cusps, order)
    # If the tolerance is loose for so small an integral, the slope is that of the sum it gave.
    is_coarse = error > 1e-5 * mesh.mass or not may_refine
    if is_coarse and not (has_failed or breaks or any(x.ratios for x in zones)):
        spans = itertools.pairwise(sorted(stops))
        zones = [_Zone(stops[x], x, y - x) for pair in spans for x, y in (pair, pair[::-1])]
        u, weights = mesh.points.ravel(), np.outer(mesh.widths, mesh.kronrod.weights).ravel()
    else:
        cuts = [x.start + x.reach * 0.5**k for x in zones for k in range(x.halvings + 1)]
        u, weights = _pieces(mesh, [*cuts, *stops])
    if (has_failed and error > 1e-3 * mesh.mass) or (len(breaks) >= MAX_BREAKS and order > 1):
        mesh.doubt = Doubt.ALL
    return _assembled(mesh, zones, u, weights)._replace(
        kinks=np.array(kinks, float), tolerance=10 * error + 1e-6 * mesh.mass, doubt=int(mesh.doubt)
    )
