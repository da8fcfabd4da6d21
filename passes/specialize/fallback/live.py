"""Turns the containers and iterators that Python must share into real objects.

The *maker* of a container is the node of the user's code at which it was born.
"""

import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, ClassVar

from anfir.errors import Unsupported
from anfir.frontend import syntax
from anfir.ir import CNode, FuncGraph, Node, make_tuple
from anfir.library.abstract.interception import Intercepted
from anfir.library.abstract.staging import Restart
from anfir.library.abstract.values import Heap, Record, Value, is_record, python_type
from anfir.passes.specialize.state import Specializer

_DISPLAYS = (syntax.make_list, syntax.make_dict, make_tuple)
_ADDING = (list.append, operator.setitem)


class Emulated:
    """Base of the forms that stand for a Series or a masked array. See Note [Emulated objects]."""

    has_views: ClassVar[bool] = False  # if so, one can be real only if all of its class are


def sites_of(value: Value) -> frozenset[Hashable]:
    if isinstance(value, Heap):
        return frozenset([value.site])
    return value.sites if isinstance(value, Record) else frozenset()


def maker_at(site: Hashable) -> CNode | None:
    """A site starts with `Specializer.site`, which starts with the node."""
    while type(site) is tuple and site:
        if len(site) == 2 and isinstance(site[1], FuncGraph) and not isinstance(site[0], CNode):
            return None  # the dict of a `**kwargs`, which is not the result of its call
        site = site[0]
    return site if isinstance(site, CNode) else None


def makers_of(value: Value) -> list[CNode]:
    found = list(filter(None, map(maker_at, sites_of(value))))
    maker = value.maker if isinstance(value, Record) else None
    return found or ([maker] if isinstance(maker, CNode) else [])


def is_call(node: CNode) -> bool:
    return node.prim in (None, syntax.call_with)


def make_live(
    specializer: Specializer, value: Value, can_be_copied: bool = True, can_wait: bool = True
) -> None:
    """Restart with the value as a real object. Returns only if that has been tried in vain."""
    facts, parsed = specializer.facts, specializer.parsed
    if specializer.is_tentative or facts.profile.is_strict:
        return
    if specializer.open_branches and can_wait:  # it would slow the runs that never come here
        specializer.wait_until_reached()
    known = facts.profile.version, len(parsed.in_python)
    for source in specializer.inputs.containers.sources_at(sites_of(value)):
        facts.profile.add(facts.profile.live, source)
    for maker in makers_of(value):
        if can_be_copied and parsed.place_of(maker) not in facts.profile.live:
            facts.profile.add(facts.profile.live, parsed.place_of(maker))
        elif is_call(maker):
            parsed.in_python.add(maker)
    if known != (facts.profile.version, len(parsed.in_python)):
        facts.is_open = True
        facts.items.clear()
        raise Restart


def is_always_real(specializer: Specializer, form: type) -> bool:
    return form in specializer.facts.profile.live


def require_real(specializer: Specializer, parts: Sequence[Value]) -> None:
    """Python may change or keep these values, so a copy of an emulated one will not do."""
    if emulated := [part for part in parts if is_record(part, Emulated)]:
        form: Any = python_type(emulated[-1])
        if form.has_views and not is_always_real(specializer, form):
            specializer.facts.profile.add(specializer.facts.profile.live, form)
            specializer.facts.items.clear()
            raise Restart
        make_live(specializer, emulated[-1])  # the innermost, as `s` is in `s.iloc`
        raise Unsupported("handing this Series or masked array to Python is not supported")
    for part in parts:
        if is_record(part, Intercepted):
            make_live(specializer, part, can_be_copied=False)
            raise Unsupported("handing this object to Python is not supported")


def temporaries(specializer: Specializer, operands: Sequence[Node]) -> Iterator[CNode]:
    """The displays and comprehensions among the operands, and in them: nothing else has those."""
    for operand in operands:
        if isinstance(operand, CNode) and operand.prim in _DISPLAYS and not operand.debug_info.name:
            yield operand
            added = (
                user.operands[-1]
                for user in specializer.parsed.users[operand]
                if user.operands[0] is operand is not user.operands[-1]
                if user.inputs[0].func_graph is None and user.inputs[0].value in _ADDING
            )
            yield from temporaries(specializer, [*operand.operands, *added])
