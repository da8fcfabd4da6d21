"""Makes real functions of the nested functions that compiled code hands to Python."""

import dis
from collections.abc import Callable, Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from anfir.errors import Unsupported
from anfir.frontend import syntax
from anfir.frontend.source import all_codes, nested_code
from anfir.frontend.syntax import Missing
from anfir.ir import FuncGraph, statements
from anfir.library.abstract.values import Body, Closure, Known, Record, Value
from anfir.passes.specialize.binding import defaults_of
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.state import Specializer


class Nested(NamedTuple):
    """A nested function with the functions beside it that it calls."""

    outer: UserFunction
    codes: dict[str, CodeType]  # by name; the first is the function itself
    defaults: dict[str, dict[str, Value]]
    variables: dict[str, Value]
    cells: set[str]  # the variables that are given as cells, and not as their contents

    def assigns(self, name: str) -> bool:
        codes = (inner for code in self.codes.values() for inner in all_codes(code))
        steps = (step for code in codes for step in dis.get_instructions(code))
        return any(x.opname in ("STORE_DEREF", "DELETE_DEREF") and x.argval == name for x in steps)


def _code_of(specializer: Specializer, graph: FuncGraph) -> tuple[UserFunction, CodeType]:
    at = graph.debug_info.source_location
    found = []
    for outer in specializer.parsed.functions.values():
        code = getattr(outer.function, "__code__", None)
        if at and code and (inner := nested_code(code, at)):
            found += [(outer, inner)] if specializer.parsed.is_inside(graph, outer) else []
    if not found:
        raise Unsupported("this function cannot be handed to Python")
    return found[0]


def nested(specializer: Specializer, closure: Record) -> Nested:
    graph, free = closure.detail_as(Body).graph, specializer.parsed.free
    outer, _ = _code_of(specializer, graph)
    values = dict(zip(free[graph], closure.items, strict=False))
    whole = Nested(outer, {}, {}, {}, set())
    work = [(graph, defaults_of(closure, len(free[graph])))]
    for graph, defaults in work:
        code, name = _code_of(specializer, graph)[1], graph.debug_info.name
        whole.codes[name], whole.defaults[name] = code, defaults
        for variable, place in graph.flags.get("captures", {}).items():
            node = free[graph][place] if isinstance(place, int) else None
            whole.variables[variable] = Known(place[0]) if node is None else values[node]
            if node is not None and node.is_apply(syntax.make_cell):
                whole.cells.add(variable)
        for made in (x for x in statements(graph) if x.prim is syntax.closure):
            sibling, *given = made.operands
            is_beside = sibling.value.debug_info.name in code.co_freevars
            if is_beside and all(sibling.value is not other for other, _ in work):
                items = (values.get(x) or Known(x.value) for x in (*free[sibling.value], *given))
                record = Record(Closure, tuple(items), Body(sibling.value, True))
                work.append((sibling.value, defaults_of(record, len(free[sibling.value]))))
    return whole


def real_function(
    outer: FunctionType,
    codes: Mapping[str, CodeType],
    shared: Sequence[str],
    defaults: Mapping[str, dict[str, Any]],
    variables: Mapping[str, Any],
) -> Callable[..., Any]:
    """`shared` names the variables that come as cells."""
    cells = dict(zip(outer.__code__.co_freevars, outer.__closure__ or (), strict=True))
    for name, value in variables.items():
        is_set = value is not Missing.UNBOUND
        cells[name] = value if name in shared else CellType(value) if is_set else CellType()
    beside = {name: CellType() for name in codes if name not in variables}
    functions = []
    for name, code in codes.items():
        closure = tuple(beside.get(x) or cells.get(x) or CellType() for x in code.co_freevars)
        named = dict(defaults[name])
        positional = [named.pop(x) for x in code.co_varnames[: code.co_argcount] if x in named]
        function = FunctionType(code, outer.__globals__, None, tuple(positional) or None, closure)
        function.__kwdefaults__ = named or None
        functions.append(function)
        if name in beside:
            beside[name].cell_contents = function
    if functions[0].__code__.co_name == "<genexpr>":  # its code takes an iterator on trust
        return lambda items: functions[0](iter(items))
    return functions[0]
