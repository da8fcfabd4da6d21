"""Gives a solution the derivatives that follow from its equation. See Note [Solvers].

The Newton step from the solution shows how far off it is. If that is too far, as after a failure
or at a jump, the derivatives are NaN.
"""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.abstract.solving import aside, gradient_of, held, jacobian_of, sums_of_inputs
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
def _doubted(is_valid: Any, x: Any, function: Any, at: Any) -> Any:
    """With NaN for the slopes by all that `function(at)` reads, where it is not valid.

    A NaN in the Newton step is not enough: what only moves a jump has no part in the step.
    """
    unknown = 0.0
    if not np.all(is_valid):
        total = differentiated_as(0.0, sums_of_inputs(function, at)[0])
        unknown = differentiated_as(0.0, np.nan * total) * np.exp(total)
    return np.where(is_valid, x, x + unknown)[()]


@definition()
def _are_separate(function: Any, roots: Any, slopes: Any) -> Any:
    """Whether the Jacobian, whose columns sum to `slopes`, is diagonal."""
    weights = 1.5 + np.sin(np.arange(roots.size) ** 2).reshape(roots.shape)
    weighted = held(gradient_of(lambda y: np.sum(weights * function(y))), roots)
    return not np.any(np.abs(weighted - weights * slopes) > 1e-6 * np.abs(slopes))


@definition()
def separate_roots(function: Any, roots: Any, slack: Any) -> Any:
    """A root, or an array of them in which each element of the function depends on its own."""

    def linearised(x: Any) -> Any:
        return function(x), gradient_of(lambda y: np.sum(function(y)))(x)

    residuals, slopes = held(linearised, roots)
    is_valid = np.abs(residuals) <= slack * np.abs(slopes)
    if np.ndim(roots):
        is_valid = is_valid & _are_separate(function, roots, slopes)
    factor, x = nan_unless(is_valid, np.divide(1.0, slopes)), roots
    for _ in range(derivative_order()):
        x = like(roots, differentiated_as(roots, x - factor * aside(function, x)))
    return like(roots, differentiated_as(roots, _doubted(is_valid, x, function, roots)))


@definition()
def inverse_or_nan(matrix: Any) -> Any:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan)


@definition()
def _by_newton(function: Any, root: Any, inverse: Any, is_valid: Any) -> Any:
    inverse, x = nan_unless(is_valid, inverse), root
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
    inverse = inverse_or_nan(matrix)
    is_valid = np.all(np.abs(inverse @ residuals) <= slack)
    return _doubted(is_valid, _by_newton(function, root, inverse, is_valid), function, root.copy())


@definition()
def _inverse_of_curvature(matrix: Any) -> Any:
    """And whether it is regular. If not, the directions in which the cost is flat are damped."""
    inverse, scales = inverse_or_nan(matrix), np.abs(np.diag(matrix))
    is_regular = np.all(np.abs(np.diag(inverse)) * scales < 1e13)
    if not is_regular:
        damping = 1e-8 * np.where(scales > 0, scales, np.max(scales))
        inverse = inverse_or_nan(matrix + np.diag(damping))
    return inverse, is_regular


@definition()
def minimiser(cost: Any, best: Any, low: Any, high: Any, slack: Any) -> Any:
    """The solution twice: as a result, and as an argument for the cost.

    They differ where many points have the least cost, so that only the cost has derivatives.
    An element that the cost presses against a bound moves with that bound.
    """
    gradient = gradient_of(cost)
    slopes, curvature = _linearised(gradient, best)
    room = np.where(slopes > 0, best - low, high - best)
    is_free = ~(room * np.abs(np.diag(curvature)) < np.abs(slopes))
    matrix = np.where(is_free[:, None] & is_free, curvature, np.eye(len(best)))

    bounds = np.where(is_free, best, np.where(slopes > 0, low, high))

    def pinned(x: Any) -> Any:
        return np.where(is_free, x, differentiated_as(best, bounds))

    def free_slopes(x: Any) -> Any:
        return np.where(is_free, gradient(pinned(x)), x - best)

    inverse, is_regular = _inverse_of_curvature(matrix)
    step = inverse @ np.where(is_free, slopes, 0.0)
    length, noise = np.max(np.abs(step)), slack_of(best, False)
    is_valid = length <= slack and np.all(is_free | (room <= slack))
    if is_valid and length > noise:  # at a kink, the next step is no shorter
        further = inverse @ held(free_slopes, np.clip(best - step, low, high))
        is_valid = np.max(np.abs(further)) < 0.9 * length
    found = pinned(_by_newton(free_slopes, best, inverse, is_valid))
    x = differentiated_as(best, _doubted(is_valid, found, cost, best.copy()))
    return _doubted(is_regular, x, cost, best.copy()), x
