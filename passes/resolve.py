"""Turns each name that a parsed function does not bind into the path at which it is found."""

from types import FunctionType
from typing import Any, cast

from anfir.calling.sources import Attribute, Entry, Fixed, Item, Source
from anfir.frontend import syntax
from anfir.ir import FuncGraph, NodeDebugInfo, TraceResolve, ValueNode, statements

# (name, *sources): the object at the first source that has one. It is read again at each call.
captured = syntax.Syntax("captured")


def globals_of(function: FunctionType) -> Source:
    return Fixed(function.__globals__, function.__module__ or "globals")


def resolve_names(graph: FuncGraph, function: FunctionType, origin: Source) -> bool:
    """Replace free names with their sources. Closure cells are found from `function`'s `origin`."""
    names = [node for node in statements(graph) if node.prim in (syntax.resolve, syntax.rebind)]
    if not names:
        return False
    module = globals_of(function)
    builtins = Fixed(cast("Any", function).__builtins__, "builtins")
    for node in names:
        symbol: syntax.Symbol = node.operands[0].value
        sources: list[Source] = [Entry(module, symbol.name), Entry(builtins, symbol.name)]
        if symbol.is_cell:
            position = function.__code__.co_freevars.index(symbol.name)
            sources = [Attribute(Item(Attribute(origin, "__closure__"), position), "cell_contents")]
        if node.prim is syntax.rebind:
            node.set_input(1, ValueNode(sources[0]))
        else:
            node.inputs = [captured.node, ValueNode(symbol.name), *map(ValueNode, sources)]
        node.debug_info = NodeDebugInfo(symbol.name, trace_info=TraceResolve(node.debug_info))
    return True
