"""Primitives that raise, print or call Python."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from anfir.errors import CompileError
from anfir.ir import CNode, EffectInfo, Node, ValueNode
from anfir.ir.effects import PURE, effect
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, NOTHING, Numeric, Type
from anfir.ops import attributes, layouts
from anfir.ops.base import Primitive, constant_or
from anfir.ops.boxing import assemble
from anfir.ops.elementwise import select
from anfir.ops.layouts import Layout
from anfir.ops.reductions import reduce_max, reduce_min


class _Check(Primitive):
    """`check(ok, error, message, *ints)` raises `error(message.format(*ints))` unless `ok`.

    A pure call may rely on the checks before it. Only one that can be speculated moves up.
    """

    effect = effect(raises=True)

    def infer(self, ok: Node, error: Node, message: Node, *details: Node) -> Type:
        if ok.type != BOOL:
            raise TypeError("the test must be a bool")
        return NOTHING

    def evaluate(self, ok: bool, error: type[Exception], message: str, *details: int) -> None:
        if not ok:
            raise error(message.format(*details))

    def fold(self, ok: Node, *rest: Node) -> Node | None:
        return ok if constant_or(ok) else None

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        ok, *rest = operands
        if not mapped[0] or sum(mapped) > 2:  # two details might come from different items
            return None
        given = (
            reduce_max(select(ok, -(2**63), x), (0,)) if is_mapped else x
            for x, is_mapped in zip(rest, mapped[1:], strict=True)
        )
        return self(reduce_min(ok, (0,)), *given)


class _Boxes(Primitive):
    """Base of primitives whose first operand is a layout, or the tuple that IR text has for one."""

    def coerce(self, operands: Sequence[object]) -> Sequence[object]:
        return [layouts.from_tuple(x) if type(x) is tuple else x for x in operands]

    def from_text(self, node: CNode) -> None:
        if node.operands:
            node.set_input(1, ValueNode(layouts.from_tuple(node.operands[0].value)))


class _Statement(_Boxes):
    def infer(self, layout: Node, *leaves: Node) -> Type:
        return NOTHING


class _Raise(_Statement):
    """`raise(layout, *leaves)` raises the object that they describe."""

    effect = effect(raises=True, load=True)

    def evaluate(self, layout: Layout, *leaves: Any) -> None:
        raise assemble(layout, *leaves)


class _Print(_Statement):
    """`print(layout, *leaves)`: they describe a tuple of arguments and a dict of options."""

    effect = effect(io=True, raises=True, load=True)

    def evaluate(self, layout: Layout, *leaves: Any) -> None:
        arguments, options = assemble(layout, *leaves)
        print(*arguments, **options)


check, raise_, print_ = _Check("check"), _Raise("raise"), _Print("print")


_SHARING = effect(io=True, raises=True, load=True, memory=True)


class _Python(_Boxes):
    """`python(layout, type, *leaves)` is what Python builds, calls included, from the leaves.

    With the attr `pure` it has no effect. With `opaque`, floats may come out of it, now or later,
    that depend on those that go in. With `holds`, its result keeps those for such a call.
    """

    traits = Trait.OWNS_RESULT
    effect = effect(io=True, raises=True, load=True)

    def effect_of(self, node: CNode) -> EffectInfo:
        if attributes.PURE.is_on(node):
            return PURE
        return _SHARING if attributes.SHARES.is_on(node) else self.effect

    def infer(self, layout: Node, type_: Node, *leaves: Node) -> Type:
        return type_.value  # type: ignore[no-any-return]

    def evaluate(self, layout: Layout, type_: Type, *leaves: Any) -> Any:
        result = assemble(layout, *leaves)
        if not isinstance(type_, Numeric):
            return result
        return np.array(conformed(result, type_))[()]  # Python may keep its own


def conformed(result: object, type_: Numeric, order: Any = "K") -> Any:
    """A result of Python's as an array, which must be of this type."""
    array = np.asarray(result, None if type_.shape else type_.dtype, order)
    if array.dtype != type_.dtype or array.ndim != len(type_.shape):
        raise CompileError(
            f"this call was compiled to give {type_}, but it gave {array.dtype}{array.shape}"
        )
    return array


class _SharedArray(Primitive):
    """`shared_array(object, type)`: a reference to the memory of an ndarray of that type."""

    fresh = True

    def infer(self, found: Node, type_: Node) -> Type:
        return type_.value  # type: ignore[no-any-return]

    def evaluate(self, found: Any, type_: Type) -> Any:
        return found


class _Publish(Primitive):
    """`publish(*leaves)` hands over what is written back to the caller, however the call ends."""

    effect = effect(io=True)

    def infer(self, *leaves: Node) -> Type:
        return NOTHING

    def evaluate(self, *leaves: Any) -> None:
        PUBLISHED.get().extend(leaves)


PUBLISHED: ContextVar[list[Any]] = ContextVar("published")
python, publish = _Python("python"), _Publish("publish")
shared_array = _SharedArray("shared_array")


CATCHABLE = (check, raise_, print_, python)  # a `try` looks for the failures of these alone


def as_python_call(node: CNode) -> tuple[Layout, list[Node]]:
    """The layout and the leaves of a call of `python`, or of one that prints as `node` does."""
    layout, *leaves = node.operands
    if node.prim is print_:
        parts = layouts.Tuple([layouts.Constant(print), *layout.value.items])
        return layouts.Invoke(object, parts), leaves
    return layout.value, leaves[1:]
