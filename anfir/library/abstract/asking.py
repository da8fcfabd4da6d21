"""How library code that is written in Python leaves a step to Python. See Note [Fallback]."""

from collections.abc import Callable
from typing import Any, TypeVar

from anfir.calling.replay.profile import Seen
from anfir.library.abstract.control import branch
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import FALSE, NONE, Known, Value

F = TypeVar("F", bound=Callable[..., Any])
PRESUMED: dict[object, Seen | None] = {}


def rarely(condition: Any) -> bool:
    """The condition, compiled as false until a run finds it true.

    A branch that leaves its work to Python would otherwise cost every call its gradient.
    """
    return bool(condition)


@rule(rarely)
def _rarely(condition: Value) -> Value:
    stage, truth = current.stage, call(bool, condition)
    if isinstance(truth, Known) or stage.has_met_rare_case():
        return truth
    branch(number_node(truth), stage.await_rare_case, lambda: NONE)
    return FALSE


def usually_gives(seen: Seen | None) -> Callable[[F], F]:
    """Register a function that compiled code calls in Python. It must only compute.

    A gradient that needs a float from its result is refused if the call was given a differentiated
    one. So a call that reads such floats back from a `Private` must be given one too. `seen` spares
    a compilation if the result is of that kind.
    """

    def register(function: F) -> F:
        PRESUMED[function] = seen
        rule(function, takes_unions=True)(lambda *args: current.stage.ask_python(function, args))
        return function

    return register
