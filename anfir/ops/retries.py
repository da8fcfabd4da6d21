"""What lets a transform run again when one of its results holds a NaN."""

from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.effects import effect
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, OBJECT, Type
from anfir.ops.base import Primitive


class _MayHoldNan(Primitive):
    """True if a value holds a NaN. It may also be true if it does not."""

    def infer(self, x: Node) -> Type:
        return BOOL

    def evaluate(self, x: Any) -> Any:
        return np.isnan(x).any()


class _Retry(Primitive):
    """`retry(job, count, *operands)`: a list of `count` better results for a transform.

    The operands are those results, one of which holds a NaN, and then the transform's arguments.
    """

    effect = effect(load=True)

    def infer(self, job: Node, count: Node, *operands: Node) -> Type:
        return OBJECT

    def evaluate(self, job: Any, count: int, *operands: Any) -> Any:
        results, arguments = operands[:count], operands[count:]
        found = job(results, arguments) if callable(job) else results  # IR text has only its name
        return [np.array(x, order="C") for x in found]


class _Retried(Primitive):
    """`retried(results, position, type)`: one of the results of `retry`."""

    traits = Trait.OWNS_RESULT

    def infer(self, results: Node, position: Node, type_: Node) -> Type:
        return type_.value  # type: ignore[no-any-return]

    def evaluate(self, results: Any, position: int, type_: Type) -> Any:
        return results[position][()]


may_hold_nan, retry, retried = _MayHoldNan("may_hold_nan"), _Retry("retry"), _Retried("retried")
