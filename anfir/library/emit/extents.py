"""What the inputs' named extents tell of an extent, so that a slice can have a known length."""

from anfir.ir import Node
from anfir.library.abstract.staging import current
from anfir.ops.builder import as_sum


def is_at_least(size: Node, least: int) -> bool:
    """Whether an extent is known to be. If the inputs' extents make it so, that is guarded."""
    if least <= 0:
        return True
    if (terms := as_sum(size)) is None:
        return False
    missing = least - terms.pop("", 0)
    if min(terms.values(), default=0) < 0:
        return False
    names = (name for name, coefficient in terms.items() if coefficient)
    return missing <= 0 or any(current.stage.extent_is_at_least(name, missing) for name in names)
