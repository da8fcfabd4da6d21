"""The objects that `compile` and `grad` return, as the specialiser sees them."""

from typing import Any

import attrs


class Compiled:
    """A compiled function. Compiled code that calls it compiles its `function` instead."""

    __slots__ = ()
    function: Any


@attrs.frozen
class GradientOptions:
    argnums: int | tuple[int, ...]
    with_value: bool
    has_aux: bool


@attrs.frozen
class Gradient:
    """The gradient of a function, not yet compiled."""

    function: Any
    options: GradientOptions
