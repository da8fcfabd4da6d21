"""Which function writes the code of each primitive."""

from collections.abc import Callable
from typing import Any

Emit = Callable[..., object]
OPERATIONS: dict[Any, Emit] = {}  # called with the function, the node and its operands


def native(*prims: object) -> Callable[[Emit], Emit]:
    def register(emit: Emit) -> Emit:
        OPERATIONS.update(dict.fromkeys(prims, emit))
        return emit

    return register
