"""A *plain draw*: a method of a NumPy generator, called with single numbers that it accepts.

It is a call of `python`, so passes order, journal and replay it as they do any other. Native code
recognises its layout, and calls the C routine behind the method.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from anfir.ir import CNode, Node
from anfir.ir.types import DType, value_type
from anfir.ops import layouts
from anfir.ops.attributes import NEVER_RAISES, OPAQUE
from anfir.ops.base import constant_or
from anfir.ops.builder import current_builder
from anfir.ops.effects import python
from anfir.ops.elementwise import Elementwise
from anfir.ops.structured import PythonCall

TAKE_EXTENTS = "rand", "randn"  # the methods whose arguments are the shape


def draw(
    family: str, name: str, holder: Any, shape: Sequence[int], given: Mapping[str, Any]
) -> Any:
    """`holder` is a generator of the class named `family`, or its bound method."""
    method = holder if callable(holder) else getattr(holder, name)
    return method(*shape) if name in TAKE_EXTENTS else method(**given, size=shape or None)


class PlainDraw(NamedTuple):
    family: str
    name: str
    holder: Any  # the node of the generator, or else the bound method itself
    sizes: Sequence[Node]
    parameters: Mapping[str, Node]

    def emit(self, dtype: DType) -> Node:
        is_leaf = isinstance(self.holder, Node)
        parts = [
            layouts.Constant(self.family),
            layouts.Constant(self.name),
            layouts.LEAF if is_leaf else layouts.Constant(self.holder),
            layouts.Tuple([layouts.PYTHON_NUMBER for _ in self.sizes]),
            layouts.Dict(tuple(self.parameters), [layouts.PYTHON_NUMBER for _ in self.parameters]),
        ]
        leaves = [*([self.holder] if is_leaf else []), *self.sizes, *self.parameters.values()]
        extents = (constant_or(size) for size in self.sizes)
        type_ = value_type(dtype, tuple(None if n is None or n < 0 else int(n) for n in extents))
        marks = OPAQUE.on() | NEVER_RAISES.on()
        return current_builder().emit(
            python, layouts.Call(draw, parts), type_, *leaves, attrs=marks
        )

    @classmethod
    def of(cls, node: CNode) -> "PlainDraw | None":
        call = PythonCall(node)
        layout: Any = call.layout
        if not isinstance(layout, layouts.Call) or layout.function is not draw:
            return None
        parts: Any = layout.items
        family, name, holder, shape, given = parts
        leaves = iter(call.leaves)
        held = holder.value if isinstance(holder, layouts.Constant) else next(leaves)
        sizes = [next(leaves) for _ in shape.items]
        return cls(
            family.value, name.value, held, sizes, dict(zip(given.keys, leaves, strict=True))
        )


def _rounded_once(a: float, b: float, c: float) -> float:
    plain = a * b + c
    if not math.isfinite(plain):
        return plain
    return float(Fraction(a) * Fraction(b) + Fraction(c)) or plain * 0


# `a * b + c` with one rounding, as a NumPy whose C compiler contracts it shifts and scales a draw.
multiply_add = Elementwise(
    "multiply_add",
    lambda a, b, c: np.vectorize(_rounded_once, [float])(a, b, c)[()],
    lambda builder, a, b, c: builder.math("fma", a, b, c),
    jvp=[lambda d, out, a, b, c: d * b, lambda d, out, a, b, c: d * a, lambda d, out, a, b, c: d],
    samples=[(0.3, -1.7, 2.5)],
)
