"""Finds the inputs of a function that can make its result jump."""

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.types import Rows, is_inexact
from anfir.passes.autodiff.activity import Activity

_WITH_STEPS = [
    "floor",
    "ceil",
    "rint",
    "trunc",
    "sign",
    "copysign",
    "remainder",
    "fmod",
    "floor_divide",
    "arctan2",
]
_TRUE_ALMOST_NOWHERE = ["equal", "not_equal", "isnan", "isinf", "isfinite", "dim"]


def _may_jump(node: CNode) -> bool:
    if not isinstance(node.prim, ops.Primitive) or node.subgraphs:
        return False
    if node.prim is ops.python:
        return True
    drops_floats = hasattr(node.type, "dtype") and not is_inexact(node.type)
    return node.prim.name in _WITH_STEPS or (
        drops_floats and node.prim.name not in _TRUE_ALMOST_NOWHERE
    )


def deciding_parameters(function: FuncGraph) -> list[int]:
    """The positions of those that reach a comparison or a rounding, other than in a check."""
    nodes = [node for node in statements(function) if node.prim is not ops.check]
    acting: list[Node] = [node for node in nodes if not isinstance(node.prim, ops.Elementwise)]
    used = reachable(acting, lambda node: node.operands if isinstance(node, CNode) else ())
    activity = Activity(function, [])
    deciding = {
        activity.key(x) for node in nodes if node in used and _may_jump(node) for x in node.operands
    }
    reads = [node for node in nodes if node.prim is ops.rows_get]

    def taken_from(parameter: Node) -> list[Node]:
        if type(parameter.type) is not Rows:
            return [parameter]
        lists = reachable(
            [activity.aliases[parameter]], lambda x: [y.root for y in x.fields.values()]
        )
        return [node for node in reads if activity.aliases[ops.accessed(node)] in lists]

    sources = map(taken_from, function.parameters)
    return [k for k, each in enumerate(sources) if deciding & activity.computed_from(each)]
