"""SciPy's functions.

The modules here never import SciPy, so they may define primitives. A folder is named for a
subpackage of SciPy, which it may import: it is loaded only once the program has imported that.
"""
