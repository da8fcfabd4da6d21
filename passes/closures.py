"""Lambda lifting: the entry's inputs that a function uses become its extra parameters.

Python's own closures are gone by now. The specialiser passes what they capture as arguments.
"""

from anfir.analysis.structure import called_function, functions
from anfir.ir import FuncGraph, Node, NodeDebugInfo, TraceTransform, free_variables, statements
from anfir.passes.auto_monad import on_statements
from anfir.passes.editing import substitute


@on_statements
def lift_closures(root: FuncGraph) -> bool:
    """Turn what a function captures into parameters."""
    return close_functions(root)


def close_functions(root: FuncGraph) -> bool:
    """`lift_closures`, for graphs without monads."""
    free = free_variables(root)
    open_functions = [function for function in functions(root) if free[function]]
    for node in statements(root):
        if (function := called_function(node)) and free[function]:
            node.inputs = (*node.inputs, *free[function])
    for function in open_functions:
        lifted: dict[Node, Node] = {}
        for variable in free[function]:
            info = NodeDebugInfo(trace_info=TraceTransform(variable.debug_info, "lift"))
            lifted[variable] = function.add_parameter(variable.type, info)
        substitute(function, lifted)
    return bool(open_functions)
