"""Buffers and lists, as state that passes from node to node.

Note [Memory without mutation]

ONNX values are immutable, but anfir's code writes through views:

    y = np.zeros((2, 3))        heap = [0, 0, 0, 0, 0, 0]    y = [[0, 1, 2], [3, 4, 5]]
    column = y[:, 1]            column = [1, 4]
    column[...] = 7             heap = ScatterElements(heap, column, [7, 7])

Each alias class that is written has a flat tensor, its heap, and a reference is the array of its
elements' addresses in that heap. A view is the same operation on the addresses, a read is a gather,
and a write is a scatter that gives the next heap. A reference in any other class is just its value.

A list is a number. The lists of one signature share a vector of their lengths, a sequence for each
field, and a vector of keys that says which list and row each position of the sequences holds.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from anfir import ir
from anfir.ir.types import Ref, Rows, Scalar, Tensor, Type
from anfir_onnx import arrays
from anfir_onnx.aliases import WRITES, Aliases, nested, signature
from anfir_onnx.builder import BOOL, INT, Builder, Kind, Value
from anfir_onnx.errors import Unsupported

# The model's buffers are all in C order. The buffers of these primitives may not be in anfir.
_REORDERED = {"zeros_like", "new_like", "new_in_order", "new_strided"}
_ALLOCATIONS = {"new", "as_ref", "duplicate", "empty", "undefined", *_REORDERED}
_LIST_WRITES = {"rows_new", "rows_append", "rows_set", "rows_pop"}


def _is_reordered(node: ir.Node) -> bool:
    return isinstance(node, ir.CNode) and str(node.prim) in _REORDERED


class Memory:
    def __init__(self, builder: Builder, graph: ir.FuncGraph) -> None:
        self.builder, self.graph, self.aliases = builder, graph, Aliases(graph)
        self.state: dict[Hashable, Value] = {}
        # The arguments whose strides a node asks for. The model takes them to be in C order.
        self.assumed_contiguous: dict[ir.Node, ir.CNode] = {}

    def kind(self, type_: Type, place: Hashable) -> Kind:
        """How the model holds a value of this type at a place that `Aliases` knows."""
        if isinstance(type_, Rows):
            return Kind(INT)
        if not isinstance(type_, Scalar | Tensor | Ref) or type_.dtype.kind == "c":
            raise Unsupported(f"ONNX has no values of the type {type_}")
        has_addresses = isinstance(type_, Ref) and self.aliases.heap(place) is not None
        return Kind(INT if has_addresses else type_.dtype, type_.ndim)

    def parts(self, node: ir.CNode) -> dict[Hashable, Kind]:
        """The parts of the state that a node uses, apart from its subgraphs."""
        name = str(node.prim)
        if name.startswith("rows_"):
            rows = node.type if name == "rows_new" else node.operands[0].type
            assert isinstance(rows, Rows)
            key = signature(rows)
            parts: dict[Hashable, Kind] = {(key, x): Kind(INT, 1) for x in ("lengths", "keys")}
            for i, field in enumerate(rows.fields):
                parts[key, i] = Kind(self.kind(field, (key, i)).dtype, is_sequence=True)
            return parts
        heap = self.aliases.heap(node.operands[0] if name in WRITES else node)
        return {} if heap is None else {heap: Kind(self.aliases.heaps[heap], 1)}

    def changed_by(self, nodes: list[ir.CNode]) -> list[Hashable]:
        changers = WRITES | _ALLOCATIONS | _LIST_WRITES
        keys = (key for x in nested(nodes) if str(x.prim) in changers for key in self.parts(x))
        return list(dict.fromkeys(keys))

    def update(self, key: Hashable, value: Value) -> None:
        old = self.state[key]
        self.state[key] = replace(value, ndim=old.ndim, is_sequence=old.is_sequence)

    def allocate(self, ref: ir.Node, value: Value) -> Value:
        heap = self.aliases.heap(ref)
        if heap is None:
            return value
        addresses, contents = value.size().iota().reshape(value.shape()), value.flat()
        if heap in self.aliases.escaping:  # earlier buffers of the class may still be in use
            addresses += self.state[heap].size()
            contents = self.state[heap].op("Concat", contents, axis=0)
        self.update(heap, contents)
        return addresses

    def read(self, ref: ir.Node, x: Value) -> Value:
        heap = self.aliases.heap(ref)
        return x if heap is None else self.state[heap].op("Gather", x)

    def _write(self, ref: ir.Node, addresses: Value, value: Value, reduction: str = "none") -> None:
        written = [*self.graph.flags.get("written", ()), *self.graph.flags.get("collecting", ())]
        if self.aliases.origins(ref) & {self.graph.arguments[i] for i in written}:
            raise Unsupported("it writes to an argument or a global array")
        heap = self.aliases.heap(ref)
        values = value.op("Expand", addresses.shape()).flat()
        scattered = self.state[heap].op(
            "ScatterElements", addresses.flat(), values, reduction=reduction
        )
        self.update(heap, scattered)

    def _need_layout(self, node: ir.CNode) -> None:
        for origin in self.aliases.origins(node.operands[0]):
            if isinstance(origin, ir.Parameter):
                self.assumed_contiguous[origin] = node
            elif _is_reordered(origin) and origin.numeric.ndim > 1:
                raise Unsupported("it depends on a memory order that is only known at run time")

    def _are_apart(self, a: ir.Node, b: ir.Node) -> bool:
        if not isinstance(a.type, Ref):
            return False
        first, second = self.aliases.origins(a), self.aliases.origins(b)
        arguments = set(self.graph.arguments)
        are_given = first & arguments and second & arguments
        return not (first & second or (are_given and self.graph.flags.get("overlapping")))

    def buffer_operation(self, node: ir.CNode, operands: list[Any]) -> Value | None:
        b, ref = self.builder, node.operands[0]
        call: list[Any] = [str(node.prim), *operands]
        match call:
            case "new" | "as_ref" | "new_like" | "new_in_order" | "new_strided", value, *_:
                return self.allocate(node, value)
            case "duplicate", x if isinstance(ref.type, Ref):
                return self.allocate(node, self.read(ref, x))
            case "empty", dtype, *sizes:
                return self.allocate(node, b.constant(0, dtype).op("Expand", b.vector(sizes)))
            case "zeros_like", x, *given:
                zero = (
                    given[0].cast(node.numeric.dtype)
                    if given
                    else b.constant(0, node.numeric.dtype)
                )
                return self.allocate(node, zero.op("Expand", x.shape()))
            case "Load" | "get" | "gather", x, *indices:
                return self.read(ref, arrays.pick(x, *indices))
            case "store" | "set", x, value, *indices:
                self._write(ref, arrays.pick(x, *indices), value)
            case "accumulate" | "scatter_add", x, value, *indices:
                self._write(ref, arrays.pick(x, *indices), value, "add")
            case "store_where", x, value, mask:
                self._write(ref, x, mask.where(value, self.read(ref, x)))
            case "can_reshape", x, *sizes:
                self._need_layout(node)
                return arrays.is_strided(x.reshape(b.vector(sizes)), len(sizes))
            case "is_contiguous", x:
                self._need_layout(node)
                return arrays.is_contiguous(x)
            case "overlaps" | "rereads", _, _ if self._are_apart(*node.operands):
                return b.constant(False, BOOL)
            case _:
                raise Unsupported("the back end has no rule for it")
        return None

    def list_operation(self, node: ir.CNode, operands: list[Any]) -> Value | None:
        lengths, keys, *fields = self.parts(node)
        state = self.state

        def position(rows: Value, row: Value) -> Value:
            is_it = state[keys].equals(rows * 2**32 + row).cast(INT)
            return is_it.op("ArgMax", keepdims=0, select_last_index=1)  # earlier ones were popped

        def grow(rows: Value, step: int) -> None:
            grown = state[lengths].op("ScatterElements", rows.flat(), [step], reduction="add")
            self.update(lengths, grown)

        call: list[Any] = [str(node.prim), *operands]
        match call:
            case "rows_new", _:
                self.update(lengths, state[lengths].op("Concat", [0], axis=0))
                return state[lengths].size() - 1
            case "rows_length", rows:
                return state[lengths].op("Gather", rows)
            case "rows_get", rows, row, field:
                return state[fields[field.constant]].op("SequenceAt", position(rows, row))
            case "rows_set", rows, row, field, value:
                key, at = fields[field.constant], position(rows, row)
                self.update(key, state[key].op("SequenceErase", at).op("SequenceInsert", value, at))
            case "rows_append", rows, *values:
                added = rows * 2**32 + state[lengths].op("Gather", rows)
                self.update(keys, state[keys].op("Concat", added.flat(), axis=0))
                for key, value in zip(fields, values, strict=True):
                    self.update(key, state[key].op("SequenceInsert", value))
                grow(rows, 1)
            case "rows_pop", rows:
                grow(rows, -1)
            case _:
                raise Unsupported("the back end has no rule for it")
        return None
