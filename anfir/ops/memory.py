"""Buffers and lists: the only mutable things in the IR."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import CNode, EffectInfo, Node
from anfir.ir.effects import PURE, effect
from anfir.ir.traits import Trait
from anfir.ir.types import (
    BOOL,
    INT,
    NOTHING,
    Numeric,
    Ref,
    Rows,
    Type,
    scalar_type,
    static_shape,
    value_type,
    without_sizes,
)
from anfir.ops.attributes import FROZEN
from anfir.ops.base import PRIMITIVES, Primitive, Term
from anfir.ops.builder import SizeOrigin, constant, static_size
from anfir.ops.shapes import for_each


class _SameShape(Primitive):
    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis


class _Unchanged(_SameShape):
    """Where a buffer is only ever read whole, differentiation treats it as its value."""

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        return None if position else tangent


class Holds(_Unchanged):
    """Base of primitives that make a buffer holding a given value."""

    traits = Trait.ALLOCATES
    fresh = can_freeze = True
    samples = ("matrix.copy()",)

    def infer(self, value: Node, *model: Node) -> Type:
        return Ref(value.numeric.dtype, value.numeric.shape)


class _New(Holds):
    """`new(value)`: a buffer in C order. With the attr `reuse` it takes the value's memory."""

    def evaluate(self, value: Any) -> Any:
        return np.array(value, order="C")

    def batch_first(self, count: Node, value: Node) -> Node:
        return self(value)


class _NewLike(Holds):
    """`new_like(value, ref)` is laid out as `zeros_like(ref)` is."""

    def evaluate(self, value: Any, model: Any) -> Any:
        buffer = zeros_like.evaluate(model)
        buffer[...] = value
        return buffer


class _AsRef(Holds):
    """`as_ref(value)`: a read-only reference to the value's own memory, in any layout."""

    traits = Trait.ALLOCATES | Trait.VIEW | Trait.BORROWS | Trait.KEEPS_DENSE

    def evaluate(self, value: Any) -> Any:
        return value

    def batch_first(self, count: Node, value: Node) -> Node:
        return self(value)


class _Empty(Primitive):
    traits = Trait.ALLOCATES
    fresh = True
    samples = ("np.stack((vector, other))",)

    def infer(self, dtype: Node, *sizes: Node) -> Type:
        return Ref(dtype.value, tuple(map(static_size, sizes)))

    def evaluate(self, dtype: Any, *sizes: int) -> Any:
        return np.empty(sizes, dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[1 + axis]


class _ZerosLike(_SameShape):
    """A dense buffer of zeros whose axes lie in memory in the order and direction of another's.

    An optional second operand is the zero to fill it with, which may be -0.0.
    """

    traits = Trait.ALLOCATES | Trait.TRANSIENT | Trait.KEEPS_DENSE
    fresh = True
    samples = ("vector[indices]",)

    def infer(self, ref: Node, *zero: Node) -> Type:
        return ref.type

    def batch_first(self, count: Node, ref: Node, *zero: Node) -> Node:
        return self(ref, *zero)

    def evaluate(self, ref: Any, zero: float = 0) -> Any:
        forwards = tuple(slice(None, None, -1 if step < 0 else 1) for step in ref.strides)
        return np.full_like(ref, complex(zero, zero) if ref.dtype.kind == "c" else zero)[
            (*forwards, ...)
        ]


class Read(Primitive):
    """Reads a buffer. With the attr `frozen`, one that is never written, so that it is pure."""

    can_freeze = True
    effect = effect(load=True)

    def effect_of(self, node: CNode) -> EffectInfo:
        return PURE if FROZEN.is_on(node) else self.effect


class _Load(Read, _Unchanged):
    """`Load(ref)`: a copy of all elements. With the attr `borrow`, the copy is skipped."""

    traits = Trait.WHOLE | Trait.LAYOUT_BLIND
    samples = ("-matrix",)

    def infer(self, ref: Node) -> Type:
        return value_type(_ref(ref).dtype, _ref(ref).shape)

    def evaluate(self, ref: Any) -> Any:
        return ref.copy()

    def batch_first(self, count: Node, ref: Node) -> Node:
        return self(ref)


class _Get(Read):
    """`get(ref, *indices)`. The indices are within bounds."""

    traits = Trait.TRANSIENT | Trait.LAYOUT_BLIND
    samples = ("matrix[1, 2]",)

    def infer(self, ref: Node, *indices: Node) -> Type:
        if len(indices) != _ref(ref).ndim:
            raise TypeError("get needs one index for each axis")
        return scalar_type(_ref(ref).dtype)

    def evaluate(self, ref: Any, *indices: int) -> Any:
        return ref[indices]

    def batch_first(self, count: Node, ref: Node, *indices: Node) -> Node:
        for i in indices:
            ref = PRIMITIVES["index"](ref, 1, i)
        return load(ref)


class Write(Primitive):
    effect = effect(memory=True)

    def infer(self, *operands: Node) -> Type:
        return NOTHING


class _Store(Write):
    """`store(ref, value)`, of one shape and dtype."""

    traits = Trait.TRANSIENT
    samples = ("np.multiply(vector, other, out=other)",)

    def infer(self, *operands: Node) -> Type:
        ref, value = operands
        if without_sizes(load.infer(ref)) != without_sizes(value.type):
            raise TypeError(f"cannot store {value.type} in {ref.type}")
        return NOTHING

    def evaluate(self, ref: Any, value: Any) -> None:
        ref[...] = value

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        ref, value = operands
        return self(ref, for_each(count, value, mapped[1])) if mapped[0] else None


class _Set(Write):
    """`set(ref, value, *indices)`. The indices are within bounds."""

    traits = Trait.TRANSIENT
    samples = ("np.put(vector, 1, number)",)

    def infer(self, *operands: Node) -> Type:
        ref, value, *indices = operands
        if get.infer(ref, *indices) != value.type:
            raise TypeError(f"cannot store {value.type} in {ref.type}")
        return NOTHING

    def evaluate(self, ref: Any, value: Any, *indices: int) -> None:
        ref[indices] = value


class _Accumulate(Write):
    """`accumulate(ref, value, *indices)` adds a number to one element, or a value to them all.

    It makes up a derivative, so the calls on one buffer may be made in any order.
    """

    traits = Trait.TRANSIENT
    samples = ("np.array([np.sin(x * vector[0]) for x in matrix.ravel()])",)

    def infer(self, *operands: Node) -> Type:
        return (store if operands[1].numeric.ndim else set_).infer(*operands)

    def evaluate(self, ref: Any, value: Any, *indices: int) -> None:
        ref[indices] += value


def _ref(node: Node) -> Ref:
    if not isinstance(node.type, Ref):
        raise TypeError(f"expected a reference, not {node.type}")
    return node.type


class _Overlaps(Primitive):
    """Whether two references share an element, or two lists are the same one."""

    samples = ("np.fill_diagonal(square, vector)",)

    def infer(self, a: Node, b: Node) -> Type:
        return BOOL

    def evaluate(self, a: Any, b: Any) -> Any:
        return np.bool_(a is b if isinstance(a, list) else np.shares_memory(a, b))


class _Undefined(Primitive):
    """A stand-in of a given type for an array or list on a path that never reads it."""

    fresh = True
    samples = ("np.exp(np.exp(vector)) if number > 0 else vector",)

    def infer(self, type_: Node) -> Type:
        return type_.value  # type: ignore[no-any-return]

    def evaluate(self, type_: Type) -> Any:
        if not isinstance(type_, Numeric):
            return []
        # A tiny array may be copied on such a path, so it gets the extents that its type promises.
        return np.zeros(static_shape(type_) or (0,) * type_.ndim, type_.dtype)


new, empty, zeros_like = _New("new"), _Empty("empty"), _ZerosLike("zeros_like")
new_like, as_ref = _NewLike("new_like"), _AsRef("as_ref")
load, store, get, set_ = _Load("Load"), _Store("store"), _Get("get"), _Set("set")
overlaps, undefined = _Overlaps("overlaps"), _Undefined("undefined")
accumulate = _Accumulate("accumulate")


def filler(type_: Type) -> Node:
    """Some node of this type, for a path that never reads it."""
    if isinstance(type_, Numeric) and not isinstance(type_, Ref) and type_.ndim == 0:
        return constant(type_.dtype.type(0))
    return undefined(type_)


class RowList(list[Any]):
    """A list of rows that keeps popped ones reachable, as native code does, for shadows."""

    def __init__(self) -> None:
        self.popped: list[Any] = []

    def row(self, position: int) -> Any:
        return self[position] if position < len(self) else self.popped[len(self) - position - 1]


class _RowsNew(Primitive):
    traits = Trait.ALLOCATES
    fresh = True
    samples = ("[x * x for x in vector]",)

    def infer(self, type_: Node) -> Type:
        return type_.value  # type: ignore[no-any-return]

    def evaluate(self, type_: Rows) -> RowList:
        return RowList()


class _RowsLength(Primitive):
    effect = effect(load=True)
    samples = ("len([x for x in line if x > 0.5])",)

    def infer(self, rows: Node) -> Type:
        return INT

    def evaluate(self, rows: list[Any]) -> Any:
        return np.int64(len(rows))


class _RowsGet(Read):
    """`rows_get(rows, row, field)`. The row exists."""

    samples = ("[x * x for x in matrix][1]",)

    def infer(self, rows: Node, row: Node, field: Node) -> Type:
        if not isinstance(rows.type, Rows):
            raise TypeError(f"expected rows, not {rows.type}")
        return rows.type.fields[field.value]  # type: ignore[no-any-return]

    def evaluate(self, rows: RowList, row: int, field: int) -> Any:
        return rows.row(row)[field]


class _RowsSet(Write):
    """`rows_set(rows, row, field, value)`. The row exists."""

    samples = ("sorted([(x * x, x) for x in vector if x])[0]",)

    def evaluate(self, rows: RowList, row: int, field: int, value: Any) -> None:
        rows.row(row)[field] = value


class _RowsAppend(Write):
    samples = ("[row * row for row in matrix]",)

    def evaluate(self, rows: RowList, *fields: Any) -> None:
        del rows.popped[-1:]
        rows.append(list(fields))


class _RowsPop(Write):
    """Drops the last row, which exists."""

    samples = ("[x * x for x in line].pop()",)

    def evaluate(self, rows: RowList) -> None:
        rows.popped.append(rows.pop())


class _RowsMove(Write):
    """`rows_move(rows, source, target)` takes a row out and puts it in again. Both rows exist.

    It has no derivative.
    """

    def evaluate(self, rows: RowList, source: int, target: int) -> None:
        rows.insert(target, rows.pop(source))


rows_move = _RowsMove("rows_move")
rows_new, rows_length = _RowsNew("rows_new"), _RowsLength("rows_length")
rows_get, rows_set = _RowsGet("rows_get"), _RowsSet("rows_set")
rows_append, rows_pop = _RowsAppend("rows_append"), _RowsPop("rows_pop")


def read(ref: Node) -> Node:
    """Read the whole of a reference, whatever its rank."""
    return load(ref) if ref.numeric.ndim else get(ref)


def write(ref: Node, value: Node) -> None:
    (store if ref.numeric.ndim else set_)(ref, value)
