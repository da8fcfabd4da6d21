"""Views and changes of shape. None moves an element, except `reshape` and `sum_to`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.errors import CompileError
from anfir.ir import CNode, Node
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, INT, Numeric, Ref, Size, Tensor, Type, value_type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, shape, static_size


def _reshaped(x: Node, sizes: Sequence[Size]) -> Numeric:
    make = Ref if isinstance(x.type, Ref) else value_type
    return make(x.numeric.dtype, tuple(sizes))


def _without(items: Sequence[Size], axis: int) -> list[Size]:
    return [*items[:axis], *items[axis + 1 :]]


class View(Primitive):
    """A view of a reference is another reference to its buffer. A view of a value is a value.

    To add a view:

    1. Define `infer`, `evaluate`, `size` and `samples` in a subclass. Export an instance from
       `anfir.ops`, and list it in `docs/ir.md`. Without `batch_first`, `vmap` uses a loop.
    2. Lower it in `backends/native/operations/views.py`.
    3. Call it from a `@rule` of the library, and wrap the result with `Array.viewed`.

    The shadow of a view is the same view of the shadow, so a view of references needs no derivative
    rule. A view that takes values, or that has `Trait.WHOLE`, needs `transpose`.
    """

    traits = Trait.VIEW | Trait.BORROWS
    linear = True

    def source_axis(self, operands: Sequence[Node], axis: int) -> int | None:
        """For a view with `MOVES_AXES`: the operand's axis that the result's `axis` runs along."""
        raise NotImplementedError


_PART = View.traits | Trait.DISTINCT | Trait.TOTAL
_AXES = _PART | Trait.WHOLE | Trait.MOVES_AXES


class _OfOneAxis(View):
    """A view whose second operand is an axis."""

    def batch_first(self, count: Node, x: Node, axis: Node, *rest: Node) -> Node:
        return self(x, axis.value + 1, *rest)


class _Index(_OfOneAxis):
    """`index(ref, axis, i)` fixes one axis. `i` is within bounds."""

    traits = View.traits | Trait.DISTINCT | Trait.LAYOUT_BLIND
    samples = ("matrix[1]",)

    def infer(self, x: Node, axis: Node, i: Node) -> Type:
        return Ref(x.numeric.dtype, tuple(_without(x.numeric.shape, axis.value)))

    def traits_of(self, node: CNode) -> Trait:
        return self.traits if node.operands[1].value else self.traits | Trait.KEEPS_DENSE

    def evaluate(self, x: Any, axis: int, i: int) -> Any:
        return x[(slice(None),) * axis + (i, ...)]

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis + (axis >= operands[1].value)


class _Slice(_OfOneAxis):
    """`slice(ref, axis, start, count, step)`. All `count` positions are within bounds."""

    traits = _PART | Trait.LAYOUT_BLIND
    samples = ("matrix[::-1, 1:]",)

    def infer(self, x: Node, axis: Node, start: Node, count: Node, step: Node) -> Type:
        shape = list(x.numeric.shape)
        shape[axis.value] = static_size(count)
        return Ref(x.numeric.dtype, tuple(shape))

    def evaluate(self, x: Any, axis: int, start: int, count: int, step: int) -> Any:
        stop = int(start) + int(count) * int(step)
        part = slice(start, stop if stop >= 0 else None, step) if count else slice(0, 0)
        return x[(slice(None),) * axis + (part,)]

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[3] if axis == operands[1].value else (operands[0], axis)

    def can_speculate(self, node: CNode) -> bool:
        return True


class _Windows(_OfOneAxis):
    """`windows(ref, axis, count, width)`: `count` overlapping runs, along a new last axis."""

    traits = View.traits | Trait.TOTAL
    samples = ("np.lib.stride_tricks.sliding_window_view(matrix, 2, 1)",)

    def infer(self, x: Node, axis: Node, count: Node, width: Node) -> Type:
        shape = [*x.numeric.shape, static_size(width)]
        shape[axis.value] = static_size(count)
        return Ref(x.numeric.dtype, tuple(shape))

    def evaluate(self, x: Any, axis: int, count: int, width: int) -> Any:
        shape = *x.shape[:axis], count, *x.shape[axis + 1 :], width
        return np.lib.stride_tricks.as_strided(x, shape, (*x.strides, x.strides[axis]))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        x, along, count, width = operands
        return width if axis == x.numeric.ndim else count if axis == along.value else (x, axis)


class _Diagonal(View):
    """`diagonal(ref)`: the diagonal of the last two axes, which have the same length."""

    traits = _PART | Trait.LAYOUT_BLIND
    samples = ("np.diagonal(matrix[1:, ::2])",)

    def infer(self, x: Node) -> Type:
        return Ref(x.numeric.dtype, x.numeric.shape[:-1])

    def evaluate(self, x: Any) -> Any:
        *outer, down, across = x.strides
        return np.lib.stride_tricks.as_strided(x, x.shape[:-1], (*outer, down + across))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def batch_first(self, count: Node, x: Node) -> Node:
        return self(x)


class _Transpose(View):
    traits = _AXES | Trait.LAYOUT_BLIND
    samples = ("stack.transpose(1, 2, 0)",)

    def infer(self, x: Node, order: Node) -> Type:
        return _reshaped(x, [x.numeric.shape[axis] for axis in order.value])

    def evaluate(self, x: Any, order: tuple[int, ...]) -> Any:
        return x.transpose(order)

    def fold(self, x: Node, order: Node) -> Node | None:
        return x if list(order.value) == sorted(order.value) else None

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], operands[1].value[axis]

    def source_axis(self, operands: Sequence[Node], axis: int) -> int | None:
        return int(operands[1].value[axis])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, inverse_order(operands[1].value))

    def batch_first(self, count: Node, x: Node, order: Node) -> Node:
        return self(x, (0, *(axis + 1 for axis in order.value)))

    def can_speculate(self, node: CNode) -> bool:
        return True


def inverse_order(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


class _ExpandDims(_OfOneAxis):
    traits = _AXES | Trait.LAYOUT_BLIND
    samples = ("matrix[:, None]",)

    def infer(self, x: Node, axis: Node) -> Type:
        shape = x.numeric.shape
        return _reshaped(x, [*shape[: axis.value], 1, *shape[axis.value :]])

    def evaluate(self, x: Any, axis: int) -> Any:
        return np.asarray(x)[(*[slice(None)] * axis, None)]  # with a stride of 0, as in native code

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis - (axis > operands[1].value)

    def source_axis(self, operands: Sequence[Node], axis: int) -> int | None:
        added: int = operands[1].value
        return None if axis == added else axis - (axis > added)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return squeeze(cotangent, operands[1])


class _Squeeze(_OfOneAxis):
    """Drops an axis of length 1 from a value."""

    traits = _AXES | Trait.LAYOUT_BLIND
    samples = ("np.linalg.solve(square, vector)",)

    def infer(self, x: Node, axis: Node) -> Type:
        return value_type(x.numeric.dtype, tuple(_without(x.numeric.shape, axis.value)))

    def evaluate(self, x: Any, axis: int) -> Any:
        return x.squeeze(int(axis))[()]

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis + (axis >= operands[1].value)

    def source_axis(self, operands: Sequence[Node], axis: int) -> int | None:
        return axis + int(axis >= operands[1].value)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return expand_dims(cotangent, operands[1])


class _ToSizes(View):
    """The operands after the first are the extents of the result."""

    def infer(self, x: Node, *sizes: Node) -> Type:
        return _reshaped(x, [static_size(size) for size in sizes])

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[1 + axis]

    def batch_first(self, count: Node, x: Node, *sizes: Node) -> Node:
        return self(x, count, *sizes)


class _Reshape(_ToSizes):
    """Regroups the elements of a value in C order, moving them if it must."""

    traits = Trait.VIEW | Trait.WHOLE | Trait.DISTINCT | Trait.KEEPS_DENSE | Trait.TOTAL
    samples = ("matrix.flatten()",)

    def evaluate(self, x: Any, *sizes: int) -> Any:
        return x.reshape(sizes)[()]

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, *operands[0].shape)


class _Regroup(_Reshape):
    """`reshape` as a view, of a reference that passes `can_reshape`."""

    traits = View.traits | Trait.WHOLE | Trait.DISTINCT | Trait.KEEPS_DENSE
    samples = ("matrix.reshape(2, -1)",)

    def evaluate(self, x: Any, *sizes: int) -> Any:
        if not can_reshape.evaluate(x, *sizes):  # a shadow is dense where its primal need not be
            raise CompileError("no gradient through a reshape of this view; copy it first")
        return x.reshape(sizes)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return reshape(tangent, *operands[1:])


class _BroadcastTo(_ToSizes):
    """Stretches the axes of length 1 of a value of the same rank, or repeats a scalar."""

    traits = (_AXES | Trait.LAYOUT_BLIND) & ~Trait.DISTINCT
    samples = ("matrix + line",)

    def evaluate(self, x: Any, *sizes: int) -> Any:
        view = np.broadcast_to(x, sizes)
        view.flags.writeable = isinstance(x, np.ndarray) and x.flags.writeable  # as a shadow is
        return view

    def fold(self, x: Node, *sizes: Node) -> Node | None:
        return None if sizes else x

    def source_axis(self, operands: Sequence[Node], axis: int) -> int | None:
        shape = operands[0].numeric.shape
        return axis if shape and shape[axis] != 1 else None

    def batch_first(self, count: Node, x: Node, *sizes: Node) -> Node:
        while x.numeric.ndim <= len(sizes):
            x = expand_dims(x, 1)
        return self(x, count, *sizes)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        # The cotangent of a scalar is summed where it arrives.
        return sum_to(cotangent, *operands[0].shape) if operands[0].ndim else cotangent


class _SumTo(_ToSizes):
    """The transpose of `broadcast_to`: sums over each axis whose new extent is 1."""

    traits = Trait.VIEW | Trait.WHOLE | Trait.DISTINCT | Trait.TOTAL
    samples = ("stack[:, :1] * matrix",)

    def evaluate(self, x: Any, *sizes: int) -> Any:
        axes = tuple(axis for axis, size in enumerate(sizes) if size != x.shape[axis])
        return x.sum(axes, keepdims=True) if axes else x

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return broadcast_to(cotangent, *operands[0].shape)


class _CanReshape(Primitive):
    """Whether the strides of a reference allow a view of these extents."""

    samples = ("matrix[:, 1:].reshape(-1)",)

    def infer(self, x: Node, *sizes: Node) -> Type:
        return BOOL

    def fold(self, x: Node, *sizes: Node) -> bool | None:
        """A reference with one axis can be reshaped in any way."""
        return True if x.numeric.ndim <= 1 else None

    def evaluate(self, x: Any, *sizes: int) -> Any:
        return np.bool_(x.size == 0 or np.may_share_memory(x, x.reshape(sizes)))


class _IsContiguous(Primitive):
    """Whether the elements of a reference lie side by side in C order."""

    samples = ("matrix[:, 1:].ravel()",)

    def infer(self, x: Node) -> Type:
        return BOOL

    def evaluate(self, x: Any) -> Any:
        return np.bool_(x.flags.c_contiguous)


class _BroadcastSize(Primitive):
    """The extent to which two extents broadcast, if they do."""

    samples = ("vector[mask] * other[vector > 0.5]",)

    def infer(self, a: Node, b: Node) -> Type:
        return INT

    def evaluate(self, a: int, b: int) -> int:
        return b if a == 1 else a

    def fold(self, a: Node, b: Node) -> Node | None:
        for x, y in ((a, b), (b, a)):
            absorbed = isinstance(x, CNode) and x.prim is self and y in x.operands
            if x is y or static_size(y) == 1 or absorbed:
                return x
        return next((x for x in (a, b) if isinstance(static_size(x), int)), None)

    def can_speculate(self, node: CNode) -> bool:
        return True


class _Iota(Primitive):
    """0, 1, ..., n - 1."""

    samples = ("np.arange(len(vector)) * vector",)

    def infer(self, n: Node) -> Type:
        return Tensor(INT.dtype, (static_size(n),))

    def evaluate(self, n: int) -> Any:
        return np.arange(n, dtype=np.int64)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0]


index, slice_, transpose = _Index("index"), _Slice("slice"), _Transpose("transpose")
expand_dims, squeeze, reshape = _ExpandDims("expand_dims"), _Squeeze("squeeze"), _Reshape("reshape")
broadcast_to, sum_to = _BroadcastTo("broadcast_to"), _SumTo("sum_to")
can_reshape, broadcast_size = _CanReshape("can_reshape"), _BroadcastSize("broadcast_size")
regroup, diagonal, windows = _Regroup("regroup"), _Diagonal("diagonal"), _Windows("windows")
iota, is_contiguous = _Iota("iota"), _IsContiguous("is_contiguous")


def for_each(count: Node, x: Node, is_mapped: bool) -> Node:
    """`x` with a batch axis of length `count`. An unmapped `x` is broadcast along it."""
    return x if is_mapped else broadcast_to(expand_dims(x, 0), count, *shape(x))


class OverLeadingAxes(Primitive):
    """A primitive that works on the last axes of its arrays, and maps over their leading axes."""

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        pairs = list(zip(operands, mapped, strict=True))
        return self(*(for_each(count, x, k) if type(x.type) is Tensor else x for x, k in pairs))
