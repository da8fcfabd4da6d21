"""Runs SciPy's solvers in Python, and stands for their result objects under a derivative."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from anfir.calling.replay.callbacks import natively
from anfir.calling.replay.profile import NDArray, Other, Parts, Private, Scalar, Seen
from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.asking import usually_gives
from anfir.library.abstract.registry import definition, library_class
from anfir.library.abstract.solving import has_effects, solver

_DERIVATIVES = ("jac", "fprime", "fprime2", "hess", "Dfun")  # they take the function's arguments


def floats(ndim: int) -> Seen:
    """A new array of float64 in C order."""
    return NDArray(np.dtype(float), tuple(range(ndim)), True, writeable=True, is_fresh=True)


class Outcome(Private):
    def __init__(self, result: Any) -> None:
        self.result = result


def called(routine: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`routine(*args, **options)`, where the first argument is the user's function."""
    compiled = {name: natively(options[name]) for name in options.keys() & _DERIVATIVES}
    return routine(natively(args[0]), *args[1:], **options | compiled)


@solver()
def solved(acts: bool, routine: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return called(routine, args, options)


def _taken_apart(result: Any) -> tuple[Outcome, Any, bool]:
    if isinstance(result, optimize.RootResults):
        x, has_converged = result.root, result.converged
    elif isinstance(result, optimize.OptimizeResult):
        x, has_converged = result.x, result.success
    elif isinstance(result, tuple):
        x, has_converged = result[0], getattr(result[1], "converged", True)
        has_converged = np.all(has_converged) and _flag_is_good(result)
    else:
        x, has_converged = result, True
    return Outcome(result), x.copy() if isinstance(x, np.ndarray) else x, bool(has_converged)


def _flag_is_good(result: tuple[Any, ...]) -> bool:
    """MINPACK's flag is last but one from `fsolve`, and last from `leastsq`."""
    if isinstance(result[-1], str):
        return bool(result[-2] == 1)
    return not isinstance(result[-1], int) or 1 <= result[-1] <= 4


def _solving_for(kind: Seen | None) -> Callable[..., Any]:
    @solver(kind and Parts(tuple, (Other(Outcome), kind, Scalar(bool))))
    def solution(acts: bool, routine: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """All of the result, then the solution alone, and whether the solver trusts it."""
        return _taken_apart(called(routine, args, options))

    return solution


float_solution = _solving_for(Scalar(float))
number_solution = _solving_for(Scalar(np.float64))
any_solution = _solving_for(None)
vector_solution = _solving_for(floats(1))


@definition()
def any_acts(function: Any, options: Any, *args: Any) -> bool:
    """Whether the function has effects, or any that the options hold."""
    acts = has_effects(function, *args)
    for name, option in options.items():
        if callable(option):
            acts = acts or name not in _DERIVATIVES or has_effects(option, *args)
    return acts or "constraints" in options


@usually_gives(None)
def part_of(outcome: Outcome, key: Any, solution: Any) -> Any:
    """An attribute or an item. Given the solution, it counts as depending on all that that does."""
    is_item = type(outcome.result) is dict or isinstance(key, int)
    found = outcome.result[key] if is_item else getattr(outcome.result, key)
    return found.copy() if isinstance(found, np.ndarray) else found


@usually_gives(Scalar(np.float64))
def number_in(outcome: Outcome, name: str) -> Any:
    return np.float64(np.asarray(getattr(outcome.result, name)).item())


@usually_gives(Other(Outcome))
def second_of(outcome: Outcome) -> Outcome:
    return Outcome(outcome.result[1])


@library_class(optimize.OptimizeResult)
class Result:
    """`own_` has the attributes with derivatives. A gradient through another float is refused."""

    def __init__(self, outcome: Outcome, solution: Any, own: dict[str, Any]) -> None:
        self.outcome_ = outcome
        self.solution_ = solution
        self.own_ = own

    def other_attribute(self, name: str) -> Any:
        return (
            self.own_[name] if name in self.own_ else part_of(self.outcome_, name, self.solution_)
        )

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @staticmethod
    def rebuild(outcome: Outcome, solution: Any, own: dict[str, Any]) -> Any:
        for name, value in own.items():
            if isinstance(value, np.ndarray):  # compiled code may have written to it
                setattr(outcome.result, name, value)
        return outcome.result


@library_class(optimize.RootResults)
class RootResult(Result):
    pass


@library_class(dict)
class Details(Result):
    """The dict that `full_output` gives."""

    def __getitem__(self, name: str) -> Any:
        return part_of(self.outcome_, name, self.solution_)


@definition()
def solution_of(solve: Any, acts: bool, routine: Any, args: Any, options: Any) -> Any:
    outcome, x, has_converged = solve(acts, routine, args, options)
    x = stop_gradient(x)
    return outcome, x.copy() if isinstance(x, np.ndarray) else x, has_converged
