"""The state of translating one function of the IR: its values, its failures, its memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from anfir.backends.native.arrays import Array, Held, dense_strides
from anfir.backends.native.code import Code, Module, Variable
from anfir.backends.native.elements import Elements
from anfir.backends.native.runtime.memory import HEADER
from anfir.backends.native.values import I64, PTR, Form, Val, form_of
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import DType


@attrs.define
class Unit:
    """What the functions of one program share."""

    module: Module
    free: dict[FuncGraph, list[Node]]
    names: dict[FuncGraph, str]
    sites: list[CNode] = attrs.Factory(list)  # the nodes at which it can fail
    helpers: dict[str, str] = attrs.Factory(dict)  # the name of each shared function, by its text

    def shared(self, code: Code) -> str:
        """The symbol of a finished helper, or of an equal one that came before it."""
        name = self.helpers.setdefault(code.body(), code.name)
        if name != code.name:
            self.module.functions.remove(code)
        return f"@{name}"

    def helper(self, kind: str, parameters: Sequence[Form]) -> Code:
        name = f"{kind}{len(self.module.functions)}"
        return self.module.function(name, None, parameters, private=True)


class Function:
    """`ok = function(context, depth, results, *arguments)`. It returns counts on its results."""

    def __init__(self, unit: Unit, code: Code) -> None:
        self.unit, self.code, self.elements = unit, code, Elements(code)
        self.context, self.depth = code.parameters[:2]
        self.values: dict[Node, Any] = {}
        self._site, self._failure = Variable(code, I64), code.label()

    def held(self, node: Node) -> Held:
        if node.func_graph is None:
            return self.code.const(node.value, form_of(node.numeric.dtype))
        return self.values[node]  # type: ignore[no-any-return]

    def scalar(self, node: Node) -> Val:
        value = self.held(node)
        assert isinstance(value, Val)
        return value

    def scalars(self, nodes: Sequence[Node]) -> tuple[Val, ...]:
        return tuple(map(self.scalar, nodes))

    def array(self, node: Node) -> Array:
        value = self.held(node)
        assert isinstance(value, Array)
        return value

    def fail(self, node: CNode) -> None:
        """Leave the function. Unless Python's exception is set, `node` tells what went wrong."""
        self._site.set(len(self.unit.sites))
        self.unit.sites.append(node)
        self.code.jump(self._failure)

    def fail_if(self, condition: Val, node: CNode) -> None:
        with self.code.when(condition, rare=True):
            self.fail(node)

    def finish(self) -> None:
        self.code.return_(True)
        self.code.begin(self._failure)
        self.code.do("anfir_note_site", self.context, self._site.get())
        self.code.return_(False)

    def allocate_block(self, node: CNode, length: Val | int) -> Val:
        block = self.code.call(PTR, "anfir_allocate", self.context, length)
        self.fail_if(block == 0, node)
        return block

    def allocate(self, node: CNode, dtype: DType, sizes: Sequence[Val]) -> Array:
        strides, length = dense_strides(self.code, dtype, sizes)
        block = self.allocate_block(node, length)
        return Array(dtype, block, block + HEADER, tuple(sizes), strides)

    def dense_copy(self, node: CNode, source: Array) -> Array:
        return self.copy_into(self.allocate(node, source.dtype, source.sizes), source)

    def copy_into(self, target: Array, source: Array) -> Array:
        ndim, sizes, strides = source.layout()
        to = target.data, self.code.packed(target.strides)
        self.code.do("anfir_copy", ndim, sizes, source.dtype.itemsize, *to, source.data, strides)
        return target
