"""The meaning of Python's and NumPy's operations, in terms of primitives.

Importing a module registers its rules and definitions, so a new one need only be put here.
"""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
