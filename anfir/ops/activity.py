"""Lets a program ask whether a value has a derivative, which is only known after it is typed."""

from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, Type
from anfir.ops.base import Primitive


class Activity(Primitive):
    """A bool that ignores the elements of its operand."""

    traits = Trait.TRANSIENT | Trait.LAYOUT_BLIND

    def __init__(self, name: str, answer: bool) -> None:
        super().__init__(name)
        self.answer = answer

    def infer(self, x: Node) -> Type:
        return BOOL

    def evaluate(self, x: Any) -> Any:
        return np.bool_(self.answer)


# A derivative replaces the first by the second where the operand depends on its inputs.
is_differentiated = Activity("is_differentiated", False)
was_differentiated = Activity("was_differentiated", True)
