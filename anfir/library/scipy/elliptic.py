"""Elliptic integrals and Jacobi's elliptic functions."""

import math
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.scipy import tails
from anfir.library.scipy.gamma_terms import between
from anfir.library.scipy.hypergeometric import hyp2f1
from anfir.library.scipy.ufuncs import by_scipy, parts_by_scipy, with_slopes
from anfir.ops.base import Term


def _complete_slope(first: float, m: Term, closed_form: Term) -> Term:
    """Near 0 the closed forms cancel. `first` tells the two kinds apart."""
    is_near = between(-0.25, m, 0.25)
    series = hyp2f1(first, 1.5, 2, ops.select(is_near, m, 0)) * (math.pi / 4 * (first - 1))
    return ops.select(is_near, series, closed_form)


def _first_kind_slope(out: Term, m: Term, rest: Term) -> Term:
    return _complete_slope(1.5, m, (ellipe(m) - rest * out) / (2 * m * rest))


ellipk: Any = by_scipy(
    "ellipk", lambda out, m: _first_kind_slope(out, m, 1 - m), sample="f(vector)"
)
ellipe: Any = by_scipy(
    "ellipe",
    lambda out, m: _complete_slope(0.5, m, (out - ellipk(m)) / (2 * m)),
    sample="f(vector)",
)
by_scipy("ellipkm1", lambda out, p: -_first_kind_slope(out, 1 - p, p), sample="f(vector)")


def _sine_moment(n: Any, p: Any, phi: Any, m: Any) -> Any:
    def up_to(end: Any) -> Any:
        angle = end * tails.NODES
        square = np.sin(angle) ** 2
        return end * tails.integral(square**n * (np.cos(angle) ** 2 + (1 - m) * square) ** -p)

    turns = np.rint(phi / math.pi)
    whole = 2 * turns * up_to(math.pi / 2) if turns.any() else 0.0
    return up_to(phi - turns * math.pi) + np.where(turns == 0, 0.0, whole)


def _delta_squared(phi: Term, m: Term) -> Term:
    return ops.cos(phi) * ops.cos(phi) + (1 - m) * ops.sin(phi) * ops.sin(phi)


# The integral of `sin(t) ** (2 * n) * (1 - m * sin(t) ** 2) ** -p` from 0 to `phi`.
_moment: Any = with_slopes(
    "elliptic_moment",
    tails.in_blocks(_sine_moment),
    None,
    None,
    lambda out, n, p, phi, m: ops.sin(phi) ** (2 * n) * _delta_squared(phi, m) ** -p,
    lambda out, n, p, phi, m: p * _moment(n + 1, p + 1, phi, m),
)
by_scipy(
    "ellipkinc",
    lambda out, phi, m: 1 / ops.sqrt(_delta_squared(phi, m)),
    lambda out, phi, m: 0.5 * _moment(1, 1.5, phi, m),
    sample="f(3 * vector, other)",
)
by_scipy(
    "ellipeinc",
    lambda out, phi, m: ops.sqrt(_delta_squared(phi, m)),
    lambda out, phi, m: -0.5 * _moment(1, 0.5, phi, m),
    sample="f(3 * vector, other)",
)


def _amplitude_by_m(u: Term, m: Term) -> Term:
    """The amplitude is the inverse of `ellipkinc`."""
    slope: Term = -0.5 * _dn(u, m) * _moment(1, 1.5, _amplitude(u, m), m)
    return slope


def _dn_by_m(out: Term, u: Term, m: Term) -> Term:
    sn: Term = _sn(u, m)
    cn: Term = _cn(u, m)
    return -sn * (0.5 * sn + m * _amplitude_by_m(u, m) * cn) / out


_sn: Any
_cn: Any
_dn: Any
_sn, _cn, _dn, _amplitude = parts_by_scipy(
    "ellipj",
    [lambda out, *x: _cn(*x) * _dn(*x), lambda out, *x: _cn(*x) * _amplitude_by_m(*x)],
    [lambda out, *x: -_sn(*x) * _dn(*x), lambda out, *x: -_sn(*x) * _amplitude_by_m(*x)],
    [lambda out, u, m: -m * _sn(u, m) * _cn(u, m), _dn_by_m],
    [lambda out, *x: _dn(*x), lambda out, *x: _amplitude_by_m(*x)],
    sample="f(3 * vector, other)",
)
