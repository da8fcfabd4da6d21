"""Derivatives by the leading zeros that `polymul` drops.

Under a derivative, a polynomial function also computes its result with those zeros kept: the *long
form*. The next polynomial function starts from that, unless the program may have changed the
short one. So `polyval(polymul(p, q), x)` has its gradient at `p = 0`. Other uses of the short form
have no derivative by what was dropped.
"""

from collections.abc import Callable, Iterator
from typing import Any

from anfir import ops
from anfir.ir import CNode, Node, statements
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import TRUE, Array, Known, Value
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import intrinsic
from anfir.ops.dropped import dropped


@intrinsic
def is_differentiated(value: Value) -> Value:
    is_floats = isinstance(value, Array) and value.dtype.kind in "fc"
    return Known(is_floats and current.stage.derivative_order > 0)


@intrinsic
def zero_for_dropped(zeros: Value) -> Value:
    return arrays.result(dropped(arrays.contents(zeros)))


def _users(buffer: Node) -> Iterator[CNode]:
    order = ops.current_builder().graph.order
    for later in order[order.index(buffer) :]:  # type: ignore[arg-type]
        inner = (node for graph in later.subgraphs for node in statements(graph))
        yield from (node for node in (later, *inner) if buffer in node.operands)


def long_form(value: Value) -> Value:
    if not (isinstance(value, Array) and value.node in current.stage.long_forms):
        return value
    is_here = value.node.func_graph is ops.current_builder().graph
    is_untouched = is_here and all(node.prim in (ops.load, ops.dim) for node in _users(value.node))
    return current.stage.long_forms[value.node] if is_untouched else value


def with_long_form(
    function: Callable[..., Any], *args: Value, for_long: Callable[..., Any] | None = None
) -> Value:
    """Calls a function that gives a new polynomial, and notes the long form of the result.

    for_long: computes that form, if the function itself drops zeros.
    """
    longer = list(map(long_form, args))
    has_long_form = [a is not b for a, b in zip(args, longer, strict=True)]
    # A view of an argument would count as a change to it.
    short = call(
        function, *(_copy(x) if k else x for x, k in zip(args, has_long_form, strict=True))
    )
    if not ((for_long or any(has_long_form)) and is_differentiated(short) == TRUE):
        return short
    whole, result = call(for_long or function, *longer), _copy(short)
    current.stage.long_forms[result.node] = whole
    return result


def _copy(value: Value) -> Array:
    return arrays.allocate(arrays.contents(value))
