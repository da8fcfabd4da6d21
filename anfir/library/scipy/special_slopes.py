"""Functions of `scipy.special` that SciPy computes, and whose derivatives have closed forms."""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any, NoReturn

from anfir import ops
from anfir.library.basics import ufuncs
from anfir.library.model.registry import rule
from anfir.library.model.values import Array, Value
from anfir.library.scipy.special import MODULE, stand_in_for_ufunc
from anfir.ops.base import NoDerivative, Term

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
FUNCTIONS: dict[str, Callable[..., Any]] = {}  # for library code, on arrays of one dtype


def _by_scipy(name: str, *slopes: Callable[..., Term] | None) -> ops.Elementwise:
    """For each operand, `(out, *operands) -> slope`, or None where it has no closed form."""

    def evaluate(*operands: Any) -> Any:
        return getattr(importlib.import_module(MODULE), name)(*operands)

    def unknown(*terms: Term) -> NoReturn:
        raise NoDerivative(name)

    def jvp(slope: Callable[..., Term], tangent: Term, *terms: Term) -> Term:
        return tangent * slope(*terms)

    def compile_it(*operands: Array) -> Value:
        return ufuncs.elementwise(prim, operands, [operand.dtype for operand in operands])

    rules = [functools.partial(jvp, slope or unknown) for slope in slopes]
    prim = ops.Elementwise(f"special_{name}", evaluate, None, jvp=rules, costly=True)
    FUNCTIONS[name] = rule(compile_it)(compile_it)
    stand_in_for_ufunc(name, compile_it, [] if all(slopes) else ["f(1.5, vector)"])
    return prim


def _gamma_density(a: Term, x: Term) -> Term:
    power = ops.select(ops.bitwise_and(ops.equal(a, 1), ops.equal(x, 0)), 0, (a - 1) * ops.log(x))
    return ops.exp(power - x - ops.lgamma(a))


erfcx = _by_scipy("erfcx", lambda out, x: 2 * x * out - 2 / _ROOT_PI)
_by_scipy("erfinv", lambda out, y: _ROOT_PI / 2 * ops.exp(out * out))
_by_scipy("erfcinv", lambda out, y: -_ROOT_PI / 2 * ops.exp(out * out))
_by_scipy("ndtri", lambda out, p: _ROOT_TWO * _ROOT_PI * ops.exp(0.5 * out * out))
_by_scipy("log_ndtr", lambda out, x: _ROOT_TWO / _ROOT_PI / erfcx(x * (-1 / _ROOT_TWO)))
_by_scipy("dawsn", lambda out, x: 1 - 2 * x * out)
_by_scipy("exp1", lambda out, x: -ops.exp(-x) / x)
_by_scipy("expi", lambda out, x: ops.exp(x) / x)
_by_scipy("gammainc", None, lambda out, a, x: _gamma_density(a, x))
_by_scipy("gammaincc", None, lambda out, a, x: -_gamma_density(a, x))
_by_scipy("entr", lambda out, x: -1 - ops.log(x))
_by_scipy("rel_entr", lambda out, x, y: ops.log(x / y) + 1, lambda out, x, y: -x / y)
_by_scipy("kl_div", lambda out, x, y: ops.log(x / y), lambda out, x, y: 1 - x / y)

jv: ops.Elementwise = _by_scipy("jv", None, lambda out, v, x: 0.5 * (jv(v - 1, x) - jv(v + 1, x)))
yv: ops.Elementwise = _by_scipy("yv", None, lambda out, v, x: 0.5 * (yv(v - 1, x) - yv(v + 1, x)))
iv: ops.Elementwise = _by_scipy("iv", None, lambda out, v, x: 0.5 * (iv(v - 1, x) + iv(v + 1, x)))
kv: ops.Elementwise = _by_scipy("kv", None, lambda out, v, x: -0.5 * (kv(v - 1, x) + kv(v + 1, x)))
ive: ops.Elementwise = _by_scipy(
    "ive", None, lambda out, v, x: 0.5 * (ive(v - 1, x) + ive(v + 1, x)) - ops.sign(x) * out
)
_by_scipy("j0", lambda out, x: -jv(1, x))
_by_scipy("j1", lambda out, x: 0.5 * (jv(0, x) - jv(2, x)))
_by_scipy("y0", lambda out, x: -yv(1, x))
_by_scipy("y1", lambda out, x: 0.5 * (yv(0, x) - yv(2, x)))
_by_scipy("i0", lambda out, x: iv(1, x))
_by_scipy("i1", lambda out, x: 0.5 * (iv(0, x) + iv(2, x)))
_by_scipy("k0", lambda out, x: -kv(1, x))
_by_scipy("k1", lambda out, x: -0.5 * (kv(0, x) + kv(2, x)))
_by_scipy("i0e", lambda out, x: ive(1, x) - ops.sign(x) * out)
_by_scipy("i1e", lambda out, x: 0.5 * (ive(0, x) + ive(2, x)) - ops.sign(x) * out)
