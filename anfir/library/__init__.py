"""The meaning of Python's and NumPy's operations, in terms of primitives.

Importing a module registers its rules and definitions. `anfir/loading.py` imports every module
here, so a new one need only be put in its folder.
"""
