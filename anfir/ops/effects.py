"""Primitives that raise or print."""

from typing import Any

from anfir.ir import Node
from anfir.ir.effects import effect
from anfir.ir.types import BOOL, NOTHING, Type
from anfir.ops.base import Primitive, constant_or
from anfir.ops.boxing import Layout, assemble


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


class _Statement(Primitive):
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
