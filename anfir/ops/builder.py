"""Builds typed nodes, folding constants and sharing equal calls as it goes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    Operator,
    Parameter,
    ValueNode,
    tuple_getitem,
)
from anfir.ir.attributes import NO_ATTRS, Attrs
from anfir.ir.extents import Sum, spelled, terms_of
from anfir.ir.traits import Trait
from anfir.ir.types import INT, Numeric, Size, Tuple, Type
from anfir.ir.visitor import insertion
from anfir.ops.attributes import FROZEN

# A node that holds an extent, or another array and the axis of it that has that extent.
SizeOrigin: TypeAlias = Node | tuple[Node, int]
_MAX_TERMS = 64  # of the arithmetic that is followed to name an extent


class Foldable(Operator):
    """What the builder needs of a primitive."""

    fresh: ClassVar[bool] = False  # the result has an identity, so equal calls are not shared

    def fold(self, *operands: Any, **_: Any) -> object | None:
        """An existing node or a constant that this call is known to equal."""
        return None

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin | None:
        """The origin of the result's extent along `axis`: a node, or `(array, its axis)`."""
        return None


class _Dim(Operator):
    traits = Trait.TRANSIENT | Trait.LAYOUT_BLIND

    def infer(self, array: Node, axis: Node) -> Type:
        if not 0 <= axis.value < array.numeric.ndim:
            raise ValueError(f"{array.type} has no axis {axis.value}")
        return INT


dim = _Dim("dim")


class _Active(threading.local):
    def __init__(self) -> None:
        self.builders: list[Builder] = []


_active = _Active()


def current_builder() -> Builder:
    if _active.builders:
        return _active.builders[-1]
    if insertion.graph is None:
        raise RuntimeError(
            "a primitive builds nodes only in a rule, a Rewriter or `with replacing(node)`"
        )
    builder: Builder = insertion.builder or Builder(insertion.graph)
    insertion.builder = builder
    return builder


def static_size(node: Node) -> Size:
    """What a type can say of the extent that `node` holds."""
    if isinstance(node, CNode) and node.prim is dim:
        return node.operands[0].numeric.shape[int(node.operands[1].value)]
    if isinstance(node, ValueNode):
        return int(node.value)
    return spelled(as_sum(node) or Sum())


def as_sum(size: Node) -> Sum | None:
    """An int in terms of the inputs' named extents, if it evidently is such a sum."""
    total, work = Sum(), [(size, 1)]
    for node, factor in work:
        name = node.prim.name if isinstance(node, CNode) and node.prim else ""
        if node.type != INT or len(work) > _MAX_TERMS or abs(factor) > _MAX_TERMS:
            return None
        if not isinstance(node, CNode) or node.prim is dim:
            if isinstance(node, Parameter) or (known := static_size(node)) is None:
                return None
            total.update({name: k * factor for name, k in terms_of(known).items()})
        elif name in ("add", "subtract"):
            work += zip(node.operands, (factor, factor if name == "add" else -factor), strict=True)
        elif name == "multiply" and any(x.func_graph is None for x in node.operands):
            scale, other = sorted(node.operands, key=lambda x: x.func_graph is not None)
            work.append((other, factor * int(scale.value)))
        else:
            return None
    return total


def _constant_key(value: object) -> Hashable:
    if type(value) is float:
        return value.hex()
    if type(value) is complex:
        return value.real.hex(), value.imag.hex()
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    plain = type(value) in (bool, int, str) or isinstance(value, np.dtype)
    if plain or (type(value) is tuple and all(type(item) is int for item in value)):
        return type(value), value
    return id(value)


class Builder:
    """Appends nodes to a function and its regions. Inside `with`, calling a primitive uses it."""

    def __init__(self, function: FuncGraph) -> None:
        self.graph = function
        self.nodes_made = 0
        self.notes: CNode | None = None  # each new node copies this node's attributes and marks
        self._constants: dict[Hashable, ValueNode] = {}
        self._available: dict[Hashable, CNode] = {}
        self._scopes: dict[FuncGraph, list[Hashable]] = {function: []}
        self._depths = {function: 0}
        self._size_origins: dict[tuple[Node, int], SizeOrigin] = {}
        self._named_sizes: dict[str, tuple[Node, int]] = {}
        for parameter in reversed(function.parameters):
            shape = parameter.type.shape if isinstance(parameter.type, Numeric) else ()
            for axis in reversed(range(len(shape))):
                if isinstance(name := shape[axis], str):
                    self._named_sizes[name] = parameter, axis

    def __enter__(self) -> Self:
        _active.builders.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active.builders.pop()

    @contextlib.contextmanager
    def region(self, graph: FuncGraph) -> Iterator[None]:
        """Append to a branch or loop body. What is built there is not seen outside it."""
        outer, self.graph = self.graph, graph
        self._scopes[graph], self._depths[graph] = [], self._depths[outer] + 1
        try:
            yield
        finally:
            for key in self._scopes.pop(graph):
                self._available.pop(key, None)
            self.graph = outer

    @contextlib.contextmanager
    def at(self, enclosing: FuncGraph) -> Iterator[None]:
        """Append to a graph that encloses the current one and is still being built."""
        inner, self.graph = self.graph, enclosing
        try:
            yield
        finally:
            self.graph = inner

    def constant(self, value: object) -> ValueNode:
        if isinstance(value, np.float64 | np.int64 | np.bool_ | np.complex128):
            value = value.item()
        key = _constant_key(value)
        if key not in self._constants:
            self._constants[key] = ValueNode(value)
        return self._constants[key]

    def node(self, value: object) -> Node:
        if type(value) is ValueNode:
            return self.constant(value.value)
        return value if isinstance(value, Node) else self.constant(value)

    def emit(self, prim: Foldable, *operands: object, attrs: Attrs = NO_ATTRS) -> Node:
        nodes = tuple(map(self.node, prim.coerce(operands)))
        folded = prim.fold(*nodes)
        if folded is not None:
            return self.node(folded)
        shareable = not (prim.fresh or prim.effect.memory or prim.effect.load or prim.effect.io)
        return self._append(
            prim, nodes, shareable or (FROZEN.name in attrs and not prim.fresh), attrs
        )

    def _append(
        self, op: Operator, operands: tuple[Node, ...], shareable: bool, attrs: Attrs
    ) -> CNode:
        if shareable and (known := self.lookup((op, operands))):
            return known
        type_ = op.infer(*operands)
        node = self._create([op.node, *operands], type_)
        node.attrs.update(attrs)
        if shareable:
            self.remember((op, operands), node)
        return node

    def _create(self, inputs: Sequence[Node], type_: Type) -> CNode:
        self.nodes_made += 1
        node = CNode(inputs, self.graph, NodeDebugInfo())
        node.type = type_
        if self.notes is not None:
            node.copy_notes(self.notes)
            node.attrs.clear()
        return node

    def lookup(self, key: Hashable) -> CNode | None:
        known = self._available.get(key)
        if known is None or known.func_graph is None:
            return None
        return known if self._depths[known.func_graph] <= self._depths[self.graph] else None

    def remember(self, key: Hashable, node: CNode) -> None:
        """Offer `node` for reuse until its graph is left."""
        assert node.func_graph is not None
        self._available[key] = node
        self._scopes[node.func_graph].append(key)

    def call(self, function: FuncGraph, arguments: Sequence[Node], type_: Type) -> CNode:
        """Emit a call. `type_` is explicit, as a recursive callee may not be complete yet."""
        return self._create([ValueNode(function), *arguments], type_)

    def item(self, whole: Node, index: int) -> Node:
        return self._append(tuple_getitem, (whole, self.constant(index)), True, NO_ATTRS)

    def items(self, whole: Node) -> list[Node]:
        assert isinstance(whole.type, Tuple)
        return [self.item(whole, index) for index in range(len(whole.type.items))]

    def size_origin(self, array: Node, axis: int) -> SizeOrigin:
        """The earliest source of an array's extent, so that equal extents share one node."""
        origin: SizeOrigin = array, axis
        visited = []
        while isinstance(origin, tuple) and origin not in self._size_origins:
            visited.append(origin)
            array, axis = origin
            size = array.numeric.shape[axis]
            prim = array.prim if isinstance(array, CNode) else None
            rule = prim.size if isinstance(prim, Foldable) else None
            if isinstance(size, int):
                origin = self.constant(size)
            elif size in self._named_sizes:
                origin = self._named_sizes[size]
                break
            elif isinstance(array, CNode) and rule and (older := rule(array.operands, axis)):
                origin = older
            else:
                break
        found = self._size_origins.get(origin, origin) if isinstance(origin, tuple) else origin
        self._size_origins.update(dict.fromkeys(visited, found))
        return found

    def size(self, array: Node, axis: int) -> Node:
        name = array.numeric.shape[axis]
        if isinstance(name, str) and (known := self.lookup(name)):
            return known
        origin = self.size_origin(array, axis)
        if isinstance(origin, Node):
            size = self.node(origin)
        else:
            size = self._append(dim, (origin[0], self.constant(origin[1])), True, NO_ATTRS)
        if isinstance(name, str) and isinstance(size, CNode) and size.func_graph in self._scopes:
            self.remember(name, size)
        return size


def constant(value: object) -> Node:
    return current_builder().constant(value)


def size(array: Node, axis: int) -> Node:
    return current_builder().size(array, axis)


def shape(array: Node) -> list[Node]:
    return [size(array, axis) for axis in range(array.numeric.ndim)]
