"""Matrix equations: those of Sylvester, Lyapunov and Riccati."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import derivative_order
from anfir.library.scipy.linalg.arguments import (
    SCALED,
    common_dtype,
    dagger,
    under_derivatives,
)
from anfir.library.scipy.linalg.twins import (
    array_from,
    by_scipy,
    solved,
    solved_sylvester,
    twinned,
)


@definition()
def _matrix(given: Any, dtype: Any) -> Any:
    return np.atleast_2d(np.asarray(given, dtype))


@definition()
def _lyapunov(a: Any, q: Any) -> Any:
    return solved_sylvester(a, dagger(a), q)


@definition()
def _stein(a: Any, q: Any) -> Any:
    """The `x` with `x - a @ x @ dagger(a) = q`. Cayley's transform makes it Lyapunov's equation."""
    identity = np.eye(len(a), dtype=a.dtype)
    inverse = solved(a + identity, identity)
    return _lyapunov(inverse @ (a - identity), -2 * inverse @ q @ dagger(inverse))


@under_derivatives(f"f({SCALED}, np.tri(2), np.eye(2))")
def solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    dtype = common_dtype(a, b, q)
    value = array_from(by_scipy("solve_sylvester", a, b, q), dtype, 2)
    return twinned(value, solved_sylvester(_matrix(a, dtype), _matrix(b, dtype), _matrix(q, dtype)))


@under_derivatives(f"f({SCALED}, np.eye(2))")
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    dtype = common_dtype(a, q)
    value = array_from(by_scipy("solve_continuous_lyapunov", a, q), dtype, 2)
    return twinned(value, _lyapunov(_matrix(a, dtype), _matrix(q, dtype)))


@under_derivatives(f"f({SCALED}, np.eye(2))")
def solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    dtype = common_dtype(a, q, 0.0)
    value = array_from(by_scipy("solve_discrete_lyapunov", a, q, method), dtype, 2)
    return twinned(value, _stein(_matrix(a, dtype), _matrix(q, dtype)))


@definition()
def _riccati(name: str, a: Any, b: Any, q: Any, r: Any, e: Any, s: Any, balanced: bool) -> Any:
    """Newton's step gives the cost of the feedback `gain` that is best for the present `x`."""
    dtype = common_dtype(a, b, q, r, 0.0 if e is None else e, 0.0 if s is None else s)
    x = array_from(by_scipy(name, a, b, q, r, e, s, balanced), dtype, 2)
    drift, control, effort = _matrix(a, dtype), _matrix(b, dtype), _matrix(r, dtype)
    cross = np.zeros_like(control) if s is None else _matrix(s, dtype)
    for _ in range(derivative_order()):
        pull = dagger(control) @ x
        if name == "solve_discrete_are":
            gain = solved(effort + pull @ control, pull @ drift + dagger(cross))
        else:
            gain = solved(effort, (pull if e is None else pull @ _matrix(e, dtype)) + dagger(cross))
        closed = dagger(drift - control @ gain)
        cost = _matrix(q, dtype) + (dagger(gain) @ effort - 2 * cross) @ gain
        if e is not None:
            mass = dagger(_matrix(e, dtype))
            closed, cost = solved(mass, closed), solved(mass, dagger(solved(mass, cost)))
        step = _stein(closed, cost) if name == "solve_discrete_are" else _lyapunov(closed, -cost)
        x = twinned(x, (step + dagger(step)) / 2)
    return x


_REGULATOR = f"f({SCALED}, np.eye(2), np.eye(2), np.eye(2))"


@under_derivatives(_REGULATOR)
def solve_continuous_are(
    a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: bool = True
) -> Any:
    return _riccati("solve_continuous_are", a, b, q, r, e, s, balanced)


@under_derivatives(_REGULATOR)
def solve_discrete_are(
    a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: bool = True
) -> Any:
    return _riccati("solve_discrete_are", a, b, q, r, e, s, balanced)
