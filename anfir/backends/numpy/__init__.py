"""The reference back end: generates straight Python over NumPy."""

from anfir.backends.numpy.program import NumPyProgram

__all__ = ["NumPyProgram"]
