"""The sizes that arrays have in the call that is being compiled."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar

from anfir.ir import Node
from anfir.ir.extents import terms_of
from anfir.ir.types import Size

# Gives the size of each named extent, once `specialize` has run.
OBSERVED: ContextVar[Callable[[], Mapping[str, int]]] = ContextVar("observed", default=dict)


def observed_shape(node: Node) -> tuple[int | None, ...]:
    """An array's shape in this call, with None for an extent that only the run can tell.

    Later calls may have other sizes. So let it choose between equal programs, and no more.
    """
    sizes = {"": 1, **OBSERVED.get()()}

    def observed(extent: Size) -> int | None:
        if extent is None or not (terms := terms_of(extent)).keys() <= sizes.keys():
            return None
        return sum(sizes[name] * factor for name, factor in terms.items())

    return tuple(map(observed, node.numeric.shape))
