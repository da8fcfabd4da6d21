"""Abstract interpretation: from parsed graphs and the objects of one call to a typed program."""

from anfir.passes.specialize.entry import Request
from anfir.passes.specialize.sizes import SizeHistory

__all__ = ["Request", "SizeHistory"]
