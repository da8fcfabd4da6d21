"""`grad_into`, which hands the cotangent of a value to a buffer."""

from anfir import ops
from anfir.analysis.aliases import Aliases
from anfir.errors import compile_error
from anfir.ir import CNode, FuncGraph, Node, TraceGradFprop, TraceGuard, statements
from anfir.ir.types import Ref
from anfir.passes.editing import inserting_before, replace_nodes
from anfir.passes.wrappers import as_reference, as_value


def move_grad_into_to_values(root: FuncGraph) -> list[Node]:
    """Move each `grad_into` from an array to its loaded value, to keep other uses out of it."""
    on_arrays = [x for x in statements(root) if x.prim is ops.grad_into and type(x.type) is Ref]
    aliases = Aliases(root) if on_arrays else None
    replacements: dict[Node, Node] = {}
    for node in on_arrays:
        if aliases is None or _is_written_later(root, node, aliases):
            cause = "an array that is written after `grad_into` has no one gradient"
            raise compile_error(cause, node.debug_info.call_path, "pass a copy, and only read it")
        array, buffer = node.operands
        with inserting_before(node), TraceGuard(TraceGradFprop(node.debug_info)):
            value = ops.grad_into(as_value(array), buffer)
            replacements[node] = (
                ops.new_like(value, array) if value.numeric.ndim else as_reference(value)
            )
    replace_nodes(root, replacements)
    return [node for node in statements(root) if node.prim is ops.grad_into]


def _is_written_later(root: FuncGraph, marker: CNode, aliases: Aliases) -> bool:
    has_passed = False
    for statement in root.order:
        nodes = [statement, *(x for graph in statement.subgraphs for x in statements(graph))]
        has_passed |= marker in nodes
        writes = (node for node in nodes if has_passed and isinstance(node.prim, ops.Write))
        if any(aliases[ops.accessed(node)] is aliases[marker] for node in writes):
            return True
    return False


def drop_grad_into(root: FuncGraph) -> None:
    markers = [
        node for node in statements(root) if node.prim is ops.grad_into and node.in_forward_flag
    ]
    replace_nodes(root, {node: ops.GradInto(node).value for node in markers})
