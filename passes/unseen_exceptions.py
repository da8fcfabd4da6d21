"""Finds the exceptions that a handler catches without looking at them.

Making an exception and its traceback costs a hundred times as much as the test that failed. Where
only `except` clauses see it, its class stands in for it.
"""

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ops import layouts
from anfir.ops.limits import is_our_limit
from anfir.ops.matching import inherits, tested_classes

# Their constructors take any arguments, and have no effect.
_SIMPLE = {ValueError, TypeError, IndexError, KeyError, ZeroDivisionError, OverflowError}
_SIMPLE |= {StopIteration, RuntimeError, AssertionError}


def simple_class(node: CNode) -> type[BaseException] | None:
    """Of what a `check` or a `raise` raises, if nothing is lost by not making it."""
    if check := ops.Check.of(node):
        return check.error
    match (raised := ops.Raise.of(node)) and raised.layout:
        case layouts.Call(type() as cls, items) if cls in _SIMPLE:
            constants = [x.value for x in items if isinstance(x, layouts.Constant)]
            others = (x for x in items if not isinstance(x, layouts.Constant))
            are_values = all(isinstance(x, layouts.Leaf | layouts.PythonNumber) for x in others)
            return cls if are_values and not is_our_limit(cls, *constants) else None
    return None


def unseen_classes(body: FuncGraph, handler: FuncGraph) -> frozenset[type[BaseException]]:
    raised = {cls for node in statements(body) if (cls := simple_class(node))}
    return frozenset(cls for cls in raised if _ignores(handler, handler.parameters[0], cls, {}))


def _ignores(
    graph: FuncGraph, error: Node, cls: type[BaseException], answers: dict[Node, bool]
) -> bool:
    for node in graph.order:
        if error in node.operands:
            if (kinds := tested_classes(node)) is None:
                return False
            answers[node] = inherits(cls, kinds)
        elif (cond := ops.Cond.of(node)) and cond.test in answers:
            if not _ignores(cond.sides[not answers[cond.test]], error, cls, answers):
                return False
        elif any(error in x.operands for inner in node.subgraphs for x in statements(inner)):
            return False
    return True
