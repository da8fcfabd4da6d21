"""The meaning of Python's and NumPy's operations, in terms of primitives.

Importing a module registers its rules and definitions.
"""

from anfir.library import (
    builtins_,
    conversion,
    math_module,
    operators,
    ranges,
    reductions,
    reshaping,
    shaping,
)

__all__ = [
    "builtins_",
    "conversion",
    "math_module",
    "operators",
    "ranges",
    "reductions",
    "reshaping",
    "shaping",
]
