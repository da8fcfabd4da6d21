"""How a conformance case is declared. The oracle is the same function, run by CPython."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Args = Callable[[np.random.Generator], tuple[Any, ...]]


@dataclass(frozen=True)
class Case:
    name: str
    fn: Callable[..., Any]
    calls: Sequence[Args] = ()
    wrt: tuple[int, ...] = ()
    gradient: Callable[..., tuple[Any, ...]] | None = None
    rtol: float | None = None
    refusal: str = ""
    strict_refusal: str = ""
    gradient_refusal: str = ""
    raises: bool = False

    @property
    def is_scenario(self) -> bool:
        return not self.calls

    def __str__(self) -> str:
        return self.name


CASES: list[Case] = []


def _register(fn: Callable[..., Any], **fields: Any) -> Callable[..., Any]:
    file = fn.__module__.rpartition(".")[2]
    CASES.append(Case(f"{file}.{fn.__name__}", fn, **fields))
    return fn


def case(*calls: Args, **fields: Any) -> Callable[..., Any]:
    """Compile the function once, then call it on each of `calls` (generator -> argument tuple).

    The result, the arguments after the call and what it printed must equal CPython's.

    wrt: positions to differentiate by. The result must then be one float, and the gradient
        must agree with central differences.
    gradient: arguments -> one exact gradient per `wrt`, where differences cannot serve.
    rtol: replaces the tolerance of the dtype, for ill-conditioned programs.
    refusal: the case must end in a CompileError that has these words, and names a line of its file.
    strict_refusal: the same with `strict`. Without it, the case needs Python and must agree.
    gradient_refusal: the same for its gradient alone.
    raises: CPython raises on at least one call; the same exception type must come out.
    """
    return lambda fn: _register(fn, calls=calls, **fields)


def scenario(**fields: Any) -> Callable[..., Any]:
    """`fn(jit)` must return the same with `anfir.compile` as with the identity for `jit`."""
    return lambda fn: _register(fn, **fields)
