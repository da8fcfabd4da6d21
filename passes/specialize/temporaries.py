"""Finds the arrays that only the interpreter's stack refers to, as `a.T * 2` in `a.T * 2 + b`.

NumPy computes an operator's result in a large one, and the result then has its memory order.
"""

import operator
from collections.abc import Sequence, Set

import attrs

from anfir import ops
from anfir.analysis.structure import item_sources, with_regions
from anfir.ir import CNode, Node
from anfir.ir.traits import Trait
from anfir.library.abstract.values import Array, Known, Value

_COMMUTATIVE = operator.add, operator.mul, operator.and_, operator.or_, operator.xor
_OTHERS = operator.sub, operator.truediv, operator.floordiv, operator.lshift, operator.rshift


def _is_new(ref: Node, made: Sequence[Node]) -> bool:
    while isinstance(ref, CNode) and ref.prim is ops.transpose:
        ref = ref.operands[0]
    if item := ops.Item.of(ref):
        callee = item.call.callee
        is_finished = callee is not None and item.position < len(callee.results)
        if callee is None or not is_finished or item.call not in made:
            return False
        return _is_new(callee.results[item.position], callee.order)
    return ref.has(Trait.ALLOCATES) and ref in made


def is_made_by(step: CNode, value: Value, made: Sequence[Node]) -> bool:
    """Whether a step of the user's code, which emitted `made`, gives a temporary array."""
    if not isinstance(value, Array) or value.ndim < 2 or value.is_view or step.debug_info.name:
        return False
    return _is_new(value.node, made)


def _is_new_object(ref: Node, made: Set[Node]) -> bool:
    if ref in made and (item := ops.Item.of(ref)) and item.call.prim is ops.cond:
        return all(_is_new_object(x, made) for x in item_sources(*item.key))
    return ref in made and ref.has(Trait.ALLOCATES)


def is_unshared(value: Value, made: Sequence[CNode]) -> bool:
    """Whether a step that emitted `made` gives a new array object, and has stored it nowhere."""
    if not isinstance(value, Array):
        return False
    nodes = set(with_regions(made))
    if any(node.prim in (None, ops.rows_append, ops.rows_set) for node in nodes):
        return False
    is_new_view = value.is_view and value.node in nodes and value.node.has(Trait.VIEW)
    return is_new_view or _is_new_object(value.node, nodes)


def marked(
    function: Value, args: list[Value], steps: Sequence[Node], temporaries: Set[Node]
) -> list[Value]:
    """The arguments of a call, with `is_temporary` on those that it may overwrite."""
    target = function.value if isinstance(function, Known) else None
    is_commutative = any(target is x for x in _COMMUTATIVE)
    if not (is_commutative or any(target is x for x in _OTHERS)):
        return args
    if not all(isinstance(arg, Array) for arg in args):
        return args
    result = list(args)
    for k, (arg, step) in enumerate(zip(args, steps, strict=True)):
        if isinstance(arg, Array) and step in temporaries and (is_commutative or k == 0):
            keeps_dtype = target is not operator.truediv or arg.dtype.kind in "fc"
            result[k] = attrs.evolve(arg, is_temporary=keeps_dtype)
    return result
