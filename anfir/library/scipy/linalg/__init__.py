"""`scipy.linalg`, for single matrices.

The arguments are checked here, and SciPy's routines compute, as primitives that have derivatives.
Any other call of these functions is a call of Python, and so has no gradient.
"""
