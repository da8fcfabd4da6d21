"""The test that an `except` clause makes. It is a call of `python`, which others recognise."""

from typing import Any

from anfir.ir import CNode
from anfir.ops import layouts
from anfir.ops.structured import PythonCall


def inherits(error: BaseException | type[BaseException], kinds: tuple[type, ...]) -> bool:
    """Unlike `isinstance`, `except` does not ask a metaclass. A class stands for an instance."""
    bases = (error if isinstance(error, type) else type(error)).__mro__
    return any(kind in bases for kind in kinds)


def tested_classes(node: CNode) -> tuple[Any, ...] | None:
    """If the node asks whether its one leaf `inherits` from them."""
    match (call := PythonCall.of(node)) and call.layout:
        case layouts.Invoke(
            _, layouts.Tuple([layouts.Constant(f), layouts.Tuple([layouts.Leaf(), kinds]), _])
        ) if f is inherits and isinstance(kinds, layouts.Tuple):
            return tuple(kind.value for kind in kinds.items)  # type: ignore[attr-defined]
    return None
