"""Functions of `scipy.special` in the complex plane. SciPy computes them; the slopes are ours."""

import importlib
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import STAND_INS, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Value
from anfir.library.emit import arrays
from anfir.library.emit.slopes import of_terms
from anfir.library.numpy.long_tail import call_pure
from anfir.library.scipy.special_slopes import FAR_ERROR_FUNCTION, error_function_tail
from anfir.library.scipy.ufuncs import MODULE, OF_COMPLEX, special_primitive, stand_in_for_ufunc
from anfir.ops.base import Term

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
_I: Any = 1j


def _holomorphic(name: str, *slopes: Callable[..., Term] | None) -> ops.Elementwise:
    prim = special_primitive(name, *slopes, is_complex=True)
    OF_COMPLEX[name] = of_terms(prim)
    return prim


def _wofz_slope(out: Term, z: Term) -> Term:
    """Far out, the closed form is a difference of terms that agree in most digits."""
    is_far = ops.greater(ops.hypot(ops.real(z), ops.imag(z)), FAR_ERROR_FUNCTION)
    below = ops.select(ops.bitwise_and(is_far, ops.less(ops.imag(z), 0)), z, 0)
    far = error_function_tail(is_far, z, 1) * (-2 * _I / _ROOT_PI) - 4 * below * _bell(below)
    return ops.select(is_far, far, 2 * _I / _ROOT_PI - 2 * z * out)


def _bell(z: Term) -> Term:
    return ops.exp(-(z * z))


def _dawsn_slope(out: Term, z: Term) -> Term:
    slope: Term = (2 * z * _bell(z) + _wofz_slope(wofz(z), z)) * (-_I * _ROOT_PI / 2)
    return slope


def _log_ndtr_slope(out: Term, z: Term) -> Term:
    is_left = ops.less(ops.real(z), 0)
    left = _ROOT_TWO / _ROOT_PI / _erfcx(ops.select(is_left, z, 0) * (-1 / _ROOT_TWO))
    return ops.select(is_left, left, ops.exp(-0.5 * z * z - out) * (1 / _ROOT_TWO / _ROOT_PI))


def _bessel(name: str, lower: float, higher: float) -> None:
    """Its slope is a weighted sum of the two neighbouring orders."""
    prim: ops.Elementwise = _holomorphic(
        name, None, lambda out, v, z: lower * prim(v - 1, z) + higher * prim(v + 1, z)
    )


wofz = _holomorphic("wofz", _wofz_slope)
_erfcx = _holomorphic("erfcx", lambda out, z: _wofz_slope(out, z * _I) * _I)
_psi = _holomorphic("psi", None)
_holomorphic("dawsn", _dawsn_slope)
_holomorphic("erf", lambda out, z: 2 / _ROOT_PI * _bell(z))
_holomorphic("erfc", lambda out, z: -2 / _ROOT_PI * _bell(z))
_holomorphic("erfi", lambda out, z: 2 / _ROOT_PI * ops.exp(z * z))
_holomorphic("log1p", lambda out, z: 1 / (1 + z))
_holomorphic("expm1", lambda out, z: ops.exp(z))
_holomorphic("wrightomega", lambda out, z: out / (1 + out))
_holomorphic("ndtr", lambda out, z: ops.exp(-0.5 * z * z) * (1 / _ROOT_TWO / _ROOT_PI))
_holomorphic("log_ndtr", _log_ndtr_slope)
_holomorphic("exp1", lambda out, z: -ops.exp(-z) / z)
_holomorphic("expi", lambda out, z: ops.exp(z) / z)
_holomorphic("gamma", lambda out, z: out * _psi(z))
_holomorphic("loggamma", lambda out, z: _psi(z))
_holomorphic("xlogy", lambda out, x, y: ops.log(y), lambda out, x, y: x / y)
_holomorphic("xlog1py", lambda out, x, y: ops.log1p(y), lambda out, x, y: x / (1 + y))
_holomorphic("ive", None, None)  # its scale, `exp(-abs(z.real))`, is not holomorphic
for _name in ("jv", "yv", "hankel1", "hankel2"):
    _bessel(_name, 0.5, -0.5)
_bessel("iv", 0.5, 0.5)
_bessel("kv", -0.5, -0.5)

stand_in_for_ufunc("wofz", OF_COMPLEX["wofz"], ["f(9 * matrix + 0.5j)", "f(vector)"])
for _name in ("hankel1", "hankel2"):
    stand_in_for_ufunc(_name, OF_COMPLEX[_name], ["f(1.5, vector)"])


def _on_branch(z: Any, k: Any) -> Any:
    return importlib.import_module(MODULE).lambertw(z, k.real.astype(int))


_lambertw_of = of_terms(
    ops.Elementwise(
        "special_complex_lambertw",
        _on_branch,
        None,
        jvp=[lambda d, out, z, k: d / (z + ops.exp(out)), None],
        costly=True,
        takes_complex=True,
    )
)


def _lambertw(z: Value, k: Value = Known(0), tol: Value | None = None) -> Value:
    function, operands = sys.modules[MODULE].lambertw, [arrays.numeric(z), arrays.numeric(k)]
    dtype = ask(function, *map(example, operands)).dtype
    if (
        tol is not None
        or dtype != np.complex128
        or np.result_type(example(operands[1])).kind != "i"
    ):
        return call_pure(function, [z, k, *filter(None, [tol])], {})
    return call(_lambertw_of, operands[0], call(np.complex128, operands[1]))


STAND_INS[MODULE, "lambertw"] = rule(_lambertw, samples=["f(matrix + 0.1j)", "f(vector, -1)"])(
    _lambertw
)
