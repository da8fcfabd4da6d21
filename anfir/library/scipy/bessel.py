"""Bessel functions of a real argument. The modified ones have derivatives by their order too."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import STAND_INS, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import FALSE, Value
from anfir.library.emit import arrays
from anfir.library.emit.slopes import of_terms
from anfir.library.scipy import tails
from anfir.library.scipy.gamma_terms import both
from anfir.library.scipy.ufuncs import (
    MODULE,
    by_scipy,
    scipy_special,
    with_slopes,
)
from anfir.ops.base import Term

_FAR, _TERMS = 30.0, 24  # from there on, so many terms of the asymptotic series are exact


def _second_kind_by_order(n: Any, v: Any, x: Any) -> Any:
    """The `n`th derivative of K by its order, over K: a moment of `exp(v * t - x * cosh(t))`."""
    mode = np.arcsinh(v / x)
    total = mass = 0.0
    for side in (1, -1):

        def fall(s: Any, side: int = side) -> Any:
            return side * v * s - 2 * x * np.sinh(side * mode + s / 2) * np.sinh(s / 2)

        width = tails.reach(fall)
        s = width * tails.NODES
        density = width * np.exp(fall(s))
        total = total + tails.integral(density * (mode + side * s) ** int(n[0, 0]))
        mass = mass + tails.integral(density)
    return total / mass


def _first_kind_by_order(n: Any, v: Any, x: Any) -> Any:
    """The same for I, up to the second, from the largest terms of its power series."""
    special = scipy_special()
    mode = (np.hypot(x, v) - v) / 2
    spread = np.sqrt(mode * (mode + v) / (2 * mode + v))
    # Many terms vary so smoothly that a sample of them has the same mean.
    stride = np.fmax(1, np.floor(spread / 3))
    k = np.maximum(0, np.floor(mode) - 64 * stride) + stride * np.arange(128)
    logs = 2 * k * np.log(x / 2) - special.gammaln(k + 1) - special.gammaln(k + v + 1)
    terms = np.exp(logs - logs.max(axis=1, keepdims=True)) * special.gammasgn(k + v + 1)
    score = np.log(x / 2) - special.psi(k + v + 1)
    factor = score if n[0, 0] == 1 else score * score - special.zeta(2, k + v + 1)
    near = np.sum(terms * factor, axis=1, keepdims=True) / np.sum(terms, axis=1, keepdims=True)
    # Far out those scores cancel, and the integral of `exp(x * cos(t)) * cos(v * t)` serves.
    t = 2 * np.arcsin(np.sqrt(_FAR / x)) * tails.NODES
    density = np.exp(-2 * x * np.sin(t / 2) ** 2)
    factor = t * np.sin(v * t) if n[0, 0] == 1 else t * t * np.cos(v * t)
    far = -tails.integral(density * factor) / tails.integral(density * np.cos(v * t))
    return np.where(n > 2, np.nan, np.where((x > _FAR) & (x > v * v / 4), far, near))


def _by_order(name: str, ratio: Callable[..., Any], sign: int) -> Callable[..., Term]:
    """The slope by the order. Each derivative by it obeys the function's own recurrence in `x`."""

    def evaluate(n: Any, v: Any, x: Any) -> Any:
        value = getattr(scipy_special(), name)(v, x)
        return np.where((x == 0) & (v > 0) & (value == 0), 0.0, value * ratio(n, v, x))

    def by_argument(out: Term, n: Term, v: Term, x: Term) -> Term:
        if sign > 0:  # a lower order may be a pole of the series
            lower = n * ops.select(ops.equal(n, 1), plain[name](v, x), prim(n - 1, v, x))
            slope = prim(n, v + 1, x) + (v * out + lower) / x
        else:
            slope = -0.5 * (prim(n, v - 1, x) + prim(n, v + 1, x))
        scaled: Term = slope - sign * out if name.endswith("e") else slope
        return scaled

    prim: Any = with_slopes(
        f"{name}_by_order",
        tails.in_blocks(evaluate),
        None,
        lambda out, n, v, x: prim(n + 1, v, x),
        by_argument,
    )
    return lambda out, v, x: prim(1, v, x)


def _scaled_slope(sign: int, out: Term, v: Any, x: Term) -> Term:
    """Of `ive`, or for the `sign` -1 of `kve`. Where `ive` is real below 0, it is even or odd."""
    size, scaled = ops.absolute(x), plain["ive" if sign > 0 else "kve"]
    is_far = both(ops.greater(size, _FAR), ops.greater(size, v * v))
    inverse = 1 / ops.select(is_far, size, math.inf)
    term: Any = 1.0
    value: Any = 1.0
    slope: Any = 0.5
    for k in range(1, _TERMS):
        term = inverse * ((2 * k - 1) ** 2 - 4 * v * v) * (sign / (8 * k)) * term
        value, slope = term + value, term * (k + 0.5) + slope
    near = sign * (0.5 * (scaled(v - 1, x) + scaled(v + 1, x)) - ops.sign(x) * out)
    return ops.select(is_far, -(out * ops.sign(x) * inverse) * (slope / value), near)


def _from_neighbours(name: str, lower: float, higher: float) -> Callable[..., Term]:
    return lambda out, v, x: lower * plain[name](v - 1, x) + higher * plain[name](v + 1, x)


plain: dict[str, Any] = {}
for _name, _by_v, _by_x in (
    ("jv", None, _from_neighbours("jv", 0.5, -0.5)),
    ("yv", None, _from_neighbours("yv", 0.5, -0.5)),
    ("iv", _by_order("iv", _first_kind_by_order, 1), _from_neighbours("iv", 0.5, 0.5)),
    ("kv", _by_order("kv", _second_kind_by_order, -1), _from_neighbours("kv", -0.5, -0.5)),
    ("ive", _by_order("ive", _first_kind_by_order, 1), functools.partial(_scaled_slope, 1)),
    ("kve", _by_order("kve", _second_kind_by_order, -1), functools.partial(_scaled_slope, -1)),
):
    plain[_name] = by_scipy(_name, _by_v, _by_x, sample="f(1.5, vector)")

jv, yv, iv, kv = (plain[name] for name in ("jv", "yv", "iv", "kv"))
by_scipy("j0", lambda out, x: -jv(1, x))
by_scipy("j1", lambda out, x: 0.5 * (jv(0, x) - jv(2, x)))
by_scipy("y0", lambda out, x: -yv(1, x))
by_scipy("y1", lambda out, x: 0.5 * (yv(0, x) - yv(2, x)))
by_scipy("i0", lambda out, x: iv(1, x))
by_scipy("i1", lambda out, x: 0.5 * (iv(0, x) + iv(2, x)))
by_scipy("k0", lambda out, x: -kv(1, x))
by_scipy("k1", lambda out, x: -0.5 * (kv(0, x) + kv(2, x)))
by_scipy("i0e", lambda out, x: _scaled_slope(1, out, 0, x))
by_scipy("i1e", lambda out, x: _scaled_slope(1, out, 1, x))
by_scipy("k0e", lambda out, x: _scaled_slope(-1, out, 0, x))
by_scipy("k1e", lambda out, x: _scaled_slope(-1, out, 1, x))
by_scipy("yn", None, _from_neighbours("yv", 0.5, -0.5), sample="f(2, vector)", has_degree=True)
by_scipy("kn", None, _from_neighbours("kv", -0.5, -0.5), sample="f(2, vector)", has_degree=True)


def _spherical(name: str, lower: int, higher: int) -> None:
    """Its slope is a weighted sum of the two neighbouring orders, which holds at 0 too."""

    def function(is_primed: bool, is_complex: bool) -> Callable[..., Any]:
        def evaluate(n: Any, x: Any) -> Any:
            return getattr(scipy_special(), name)(n.real.astype(np.int64), x, is_primed)[()]

        def slope(out: Term, n: Term, x: Term) -> Term:
            below = (
                lower
                * n
                * prim(ops.select(ops.equal(ops.real(n) if is_complex else n, 0), n, n - 1), x)
            )
            return (below + higher * (n + 1) * prim(n + 1, x)) / (2 * n + 1)

        label = f"special_{'complex_' if is_complex else ''}{name}{'_primed' if is_primed else ''}"
        prim = with_slopes(label, evaluate, None, slope, is_complex=is_complex)
        return of_terms(prim)

    functions = {key: function(*key) for key in itertools.product((False, True), repeat=2)}

    def compile_it(n: Value, z: Value, derivative: Value = FALSE) -> Value:
        n, z = arrays.numeric(n), arrays.numeric(z)
        if np.result_type(example(n)).kind not in "iu":
            raise Unsupported(f"`{name}` is supported for a degree that is an int")
        dtype = ask(getattr(scipy_special(), name), example(n), example(z)).dtype
        wide = call(np.asarray, z, np.promote_types(dtype, np.float64))
        found = call(functions[bool(known(derivative, "`derivative`")), dtype.kind == "c"], n, wide)
        return call(call(getattr, found, "astype"), dtype)

    STAND_INS[MODULE, name] = rule(compile_it, samples=["f(2, vector)"])(compile_it)


_spherical("spherical_jn", 1, -1)
_spherical("spherical_yn", 1, -1)
_spherical("spherical_in", 1, 1)
_spherical("spherical_kn", -1, -1)
