"""The pass `simplify`, and the analyses that only it needs."""

from anfir.passes.simplification.simplifier import simplifier

__all__ = ["simplifier"]
