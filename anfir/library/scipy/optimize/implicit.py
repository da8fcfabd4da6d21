"""Gives a solution the derivatives that follow from its equation. See Note [Solvers].

The Newton step from the solution shows how far off it is. If that is too far, as after a failure
or at a jump, the derivatives are NaN.
"""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import aside, gradient_of, held, jacobian_of
from anfir.library.emit.slopes import derivative_order, differentiated_as, nan_unless


@definition()
def slack_of(x: Any, has_converged: Any) -> Any:
    """How far off a solution may be. Solvers also report failures where rounding stops them."""
    size = np.max(np.abs(x), initial=0.0)
    return 1e-2 * size + 1e-4 if has_converged else 1e-6 * size + 1e-9


@definition()
def like(model: Any, value: Any) -> Any:
    return np.asarray(value) if isinstance(model, np.ndarray) else type(model)(value)


@definition()
def separate_roots(function: Any, roots: Any, slack: Any) -> Any:
    """A root, or an array of them in which each element of the function depends on its own."""

    def linearised(x: Any) -> Any:
        return function(x), gradient_of(lambda y: np.sum(function(y)))(x)

    residuals, slopes = held(linearised, roots)
    factor = nan_unless(np.abs(residuals) <= slack * np.abs(slopes), np.divide(1.0, slopes))
    x = roots
    for _ in range(derivative_order()):
        x = like(roots, differentiated_as(roots, x - factor * aside(function, x)))
    return x


@definition()
def inverse_or_nan(matrix: Any) -> Any:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan)


@definition()
def _by_newton(function: Any, root: Any, residuals: Any, matrix: Any, slack: Any) -> Any:
    inverse = inverse_or_nan(matrix)
    inverse = nan_unless(np.all(np.abs(inverse @ residuals) <= slack), inverse)
    x = root
    for _ in range(derivative_order()):
        x = differentiated_as(root, x - inverse @ aside(function, x))
    return x


@definition()
def _linearised(function: Any, x: Any) -> Any:
    def on_copy(y: Any) -> Any:
        return function(y.copy())

    return held(lambda y: (on_copy(y), jacobian_of(on_copy)(y)), x)


@definition()
def joint_root(function: Any, root: Any, slack: Any) -> Any:
    """Of a function from vectors to vectors."""
    residuals, matrix = _linearised(function, root)
    return _by_newton(function, root, residuals, matrix, slack)


@definition()
def minimiser(cost: Any, best: Any, low: Any, high: Any, slack: Any) -> Any:
    """An element that the cost presses against a bound stays there."""
    gradient = gradient_of(cost)
    slopes, curvature = _linearised(gradient, best)
    room = np.where(slopes > 0, best - low, high - best)
    is_free = ~(room * np.abs(np.diag(curvature)) < np.abs(slopes))
    matrix = np.where(is_free[:, None] & is_free, curvature, np.eye(len(best)))

    def free_slopes(x: Any) -> Any:
        return np.where(is_free, gradient(x), x - best)

    found = _by_newton(free_slopes, best, np.where(is_free, slopes, 0.0), matrix, slack)
    return differentiated_as(best, np.where(is_free, found, np.where(slopes > 0, low, high)))
