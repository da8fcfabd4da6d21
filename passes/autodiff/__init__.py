"""Forward and reverse mode, on typed and structured graphs."""

from anfir.passes.autodiff.reverse import differentiate
from anfir.passes.autodiff.sealing import sealed
from anfir.passes.autodiff.tangents import push_forward

__all__ = ["differentiate", "push_forward", "sealed"]
