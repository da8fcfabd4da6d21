"""What the models of SciPy's solvers are made of.

Note [Solvers]
--------------
    x = brentq(lambda x: f(x, p), a, b)

SciPy's algorithm gives the value, and the derivative comes from the equation that was solved:

    x0 = held(solver, f, a, b)                  no derivative passes through the iterations
    slope = held(derivative of f, x0)
    x = differentiated_as(x0, x - f(x) / slope) once for each order, starting from x = x0

The last line is a Newton step whose value is thrown away. The step's derivative by `x` is zero at
the root, so each repetition makes one more order of derivatives exact. It is ordinary code: both
modes, `vmap` and whatever `f` captures need no rule. An integral or a step of an ODE is given its
derivative in the same way, by a *twin* that has the right derivatives.

The plain function never makes the twin's calls of `f`, so they are made `aside`, without effects.
A solver that runs in Python calls `f` through a compiled function of its own (`solver`).
"""

from collections.abc import Callable
from typing import Any, TypeVar

from anfir.calling.replay.profile import Seen
from anfir.calling.transforms import Checkpoint, Gradient, Jacobian, Transformed
from anfir.library.abstract.asking import PRESUMED
from anfir.library.abstract.registry import STAND_INS, rule
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import Record, Value

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")


SOLVERS: set[object] = set()  # the models that take any object, to pass it on to a function


def stand_in_for_solvers(module: str, *models: Callable[..., Any]) -> None:
    STAND_INS.update({(module, model.__name__): model for model in models})
    SOLVERS.update(models)


def aside(function: Callable[..., R], /, *args: Any) -> R:
    """A call that the program cannot see: it writes to copies, and shows nothing."""
    return function(*args)


def held(function: Callable[..., R], /, *args: Any) -> R:
    """`aside`, with all that the call depends on held constant."""
    return function(*args)


def has_effects(function: Callable[..., Any], /, *args: Any) -> bool:
    """Whether `aside` would change the call. It is known at compile time, and calls nothing."""
    return True


def parameter_count(function: Callable[..., Any]) -> int:
    """How many arguments it takes by position."""
    raise NotImplementedError("only compiled code calls this")


def sums_of_inputs(function: Callable[..., Any], /, *args: Any) -> tuple[float, float]:
    """Of all the floats that the call could read, and of those that can make its result jump.

    It calls nothing. Adding NaN times such a sum makes the slopes by those floats NaN.
    """
    raise NotImplementedError("only compiled code calls this")


def decisions(function: Callable[..., Any], /, *args: Any) -> Any:
    """A row for each comparison or rounding that depends on `args`, in a call `aside`.

    It has the outcome, and a level that passes some constant where the outcome changes. The result
    is None, at compile time, if the function has no such decision.
    """
    raise NotImplementedError("only compiled code calls this")


def solver(gives: Seen | None = None) -> Callable[[F], F]:
    """Register a function that runs one of SciPy's solvers in Python, as `usually_gives` does.

    Its first argument is `has_effects` of the user's functions, which it passes to `natively`.
    """

    def register(function: F) -> F:
        PRESUMED[function] = gives
        rule(function, takes_unions=True)(lambda *args: current.stage.run_solver(function, args))
        return function

    return register


def gradient_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """By its first argument."""
    raise NotImplementedError("only compiled code calls this")


def jacobian_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """By its first argument, in forward mode."""
    raise NotImplementedError("only compiled code calls this")


@rule(gradient_of)
def _gradient_of(function: Value) -> Value:
    return Record(Transformed, (function,), Gradient(0, with_value=False, has_aux=False))


@rule(jacobian_of)
def _jacobian_of(function: Value) -> Value:
    return Record(Transformed, (function,), Jacobian(0, has_aux=False, is_square=True))


def checkpointed(function: F) -> F:
    return function


@rule(checkpointed)
def _checkpointed(function: Value) -> Value:
    return Record(Transformed, (function,), Checkpoint())
