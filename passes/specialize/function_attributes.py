"""The attributes that a program gives its functions, as in `event.terminal = True`.

Those of an outer function are variables in its `__dict__`, like globals. A nested function that is
given any has a namespace for them, as its last item.
"""

from collections.abc import Sequence
from types import FunctionType, SimpleNamespace

from anfir.calling.sources import Attribute, Entry
from anfir.errors import Unsupported
from anfir.ir import CNode, FuncGraph
from anfir.library.abstract.staging import Raises, Restart, call
from anfir.library.abstract.values import (
    FALSE,
    TRUE,
    Body,
    Cell,
    Known,
    Record,
    Value,
    python_number,
)
from anfir.library.emit import fields
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.state import Specializer


def namespace_for(specializer: Specializer, node: CNode, graph: FuncGraph) -> list[Value]:
    """The extra item of a new closure, if it needs one."""
    if graph not in specializer.facts.with_attributes:
        return []
    return [
        specializer.born(node, fields.make_record(SimpleNamespace, {}, (specializer.site, graph)))
    ]


def access(specializer: Specializer, how: object, args: Sequence[Value]) -> Value | None:
    """`getattr`, `hasattr` or `setattr`, if it is of such an attribute."""
    if not (how is getattr or how is hasattr or how is setattr) or len(args) < 2:
        return None
    function, attribute, *rest = args
    name = attribute.value if isinstance(attribute, Known) else None
    if not isinstance(name, str) or name.startswith("__"):
        return None
    if isinstance(function, Record) and isinstance(function.detail, Body):
        return _of_nested(specializer, how, function, attribute, rest)
    found = function.value if isinstance(function, Known) else None
    if not (isinstance(found, UserFunction) and type(found.function) is FunctionType):
        return None
    source = Entry(Attribute(found.source, "__dict__"), name)
    if how is setattr:
        return specializer.rebind(source, name, *rest)
    missing = AttributeError(f"'function' object has no attribute '{name}'")
    if specializer.live_variable(source):
        raise Unsupported("Python may change this attribute")

    def otherwise() -> Value:
        if how is getattr and not rest:
            raise Raises(missing)
        return rest[0] if rest else FALSE

    value = specializer.read(source, name, guarded=True)
    if isinstance(value, Cell):
        is_asked = how is hasattr
        return (
            python_number(fields.is_set(value)) if is_asked else fields.read_cell(value, otherwise)
        )
    return otherwise() if value is None else TRUE if how is hasattr else value


def _of_nested(
    specializer: Specializer, how: object, closure: Record, attribute: Value, rest: Sequence[Value]
) -> Value | None:
    body, facts = closure.detail_as(Body), specializer.facts
    # A function that names itself is made anew there, with another namespace.
    is_made_once = specializer.parsed.makers[body.graph] == 1
    if not (body.is_user and is_made_once) or body.graph in facts.wrappers:
        return None
    if body.graph in facts.with_attributes:
        return call(how, closure.items[-1], attribute, *rest)
    if how is setattr:
        facts.with_attributes.add(body.graph)
        facts.items.clear()
        raise Restart
    return call(how, call(SimpleNamespace), attribute, *rest)
