"""The meaning of Python's and NumPy's operations, in terms of primitives.

Importing a module registers its rules and definitions.
"""

from anfir.library import (
    builtins_,
    conversion,
    flat,
    joining,
    math_module,
    math_sums,
    matrices,
    operators,
    parts,
    ranges,
    reductions,
    reshaping,
    rounding,
    scans,
    shaping,
    sorting,
    statistics,
)

__all__ = [
    "builtins_",
    "conversion",
    "flat",
    "joining",
    "math_module",
    "math_sums",
    "matrices",
    "operators",
    "parts",
    "ranges",
    "reductions",
    "reshaping",
    "rounding",
    "scans",
    "shaping",
    "sorting",
    "statistics",
]
