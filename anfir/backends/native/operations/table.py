"""The lowering table: which function writes the native code of each primitive.

An entry is for one primitive, or for a family such as `ops.Elementwise`. A conditional entry is
tried before the unconditional one, which every built-in primitive must have.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from anfir import ops
from anfir.ir import CNode
from anfir.ir.nodes import Operator

Emit = Callable[..., object]  # called with the function, the node and the node's operands
Key: TypeAlias = Operator | type[Operator] | None  # None is for the call of a graph


class Lowering(NamedTuple):
    emit: Emit | None  # None runs the primitive's NumPy implementation
    when: Callable[[CNode], bool] | None = None


LOWERINGS: defaultdict[Key, list[Lowering]] = defaultdict(list)


def native(*keys: Key, when: Callable[[CNode], bool] | None = None) -> Callable[[Emit], Emit]:
    def register(emit: Emit) -> Emit:
        for key in keys:
            LOWERINGS[key].append(Lowering(emit, when))
        return emit

    return register


def through_numpy(*keys: Key) -> None:
    for key in keys:
        LOWERINGS[key].append(Lowering(None))


def lowerings(prim: Operator | None) -> Iterator[Lowering]:
    """The primitive's own entries, then those of its families."""
    for key in (prim, *type(prim).__mro__):
        yield from LOWERINGS.get(key, ())


def general_lowering(prim: Operator | None) -> Lowering | None:
    return next((entry for entry in lowerings(prim) if entry.when is None), None)


def emitter(node: CNode) -> Emit | None:
    """None if native code calls NumPy for the node, as it does for a plugin's primitive."""
    for entry in lowerings(node.prim):
        if entry.when is not None and entry.when(node):
            return entry.emit
    if general := general_lowering(node.prim):
        return general.emit
    if isinstance(node.prim, ops.View):  # NumPy's result would be copied, and writes to it lost
        raise TypeError(f"the view `{node.prim}` has no native lowering")
    return None
