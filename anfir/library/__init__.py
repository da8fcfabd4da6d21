"""The meaning of Python's and NumPy's operations, in terms of primitives.

Importing a module registers its rules and definitions.
"""

from anfir.library import (
    attributes,
    builtins_,
    contexts,
    conversion,
    math_module,
    operators,
    reductions,
    sets,
    shaping,
)

__all__ = [
    "attributes",
    "builtins_",
    "contexts",
    "conversion",
    "math_module",
    "operators",
    "reductions",
    "sets",
    "shaping",
]
