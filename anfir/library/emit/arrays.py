"""Between ndarrays and the IR: reading them, making them, broadcasting and storing."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.memory_order import Order
from anfir.ir.types import DType
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.staging import Raises, call, require
from anfir.library.abstract.values import (
    Array,
    Certainty,
    Number,
    Value,
    is_complex_value,
    is_numeric,
    is_python_number,
    python_number,
    python_type,
)
from anfir.library.emit.numbers import converted, index_node, truncated


class RunTimeOrder(NamedTuple):
    likely: Order
    code: Node


MemoryOrder: TypeAlias = Order | RunTimeOrder  # an empty one is C order at any rank


def c_order(ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim))


def numeric(value: Value) -> Value:
    """A number or an array; a sequence is converted as NumPy would."""
    return value if is_numeric(value) else call(np.array, value)


def as_array(value: Value) -> Array:
    array = value if isinstance(value, Array) else call(np.array, value)
    assert isinstance(array, Array)
    return array


def contents(value: Value, dtype: DType | None = None) -> Node:
    """The elements of an array as they are now, or a number."""
    if not isinstance(value, Array):
        return number_node(value) if dtype is None else converted(value, dtype)
    node = ops.read(value.node)
    return node if dtype is None else ops.cast(node, dtype)


def allocate(node: Node, order: MemoryOrder = ()) -> Array:
    """A new array that holds a value."""
    if node.numeric.ndim == 0:
        ref = ops.empty(node.numeric.dtype)
        ops.set_(ref, node)
        return Array(ref, ())
    if isinstance(order, RunTimeOrder):
        return Array(ops.new_in_order(node, order.code), order.likely, certainty=Certainty.LIKELY)
    order = order or c_order(node.numeric.ndim)
    return in_order(ops.new(ops.transpose(node, order)), order)


def in_order(stored: Node, order: tuple[int, ...]) -> Array:
    """The array whose axes, taken in `order`, are those of a C-ordered buffer."""
    return Array(ops.transpose(stored, ops.inverse_order(order)), order)


def uninitialised(dtype: DType, sizes: Sequence[Node], order: MemoryOrder) -> Array:
    if isinstance(order, RunTimeOrder):
        return allocate(ops.broadcast_to(dtype.type(0), *sizes), order)
    order = order or c_order(len(sizes))
    return in_order(ops.empty(dtype, *(sizes[axis] for axis in order)), order)


def permuted(array: Array, axes: Sequence[int]) -> Array:
    order = tuple(axes.index(axis) for axis in array.order)
    return array.viewed(ops.transpose(array.node, tuple(axes)), order)


def result(node: Node, order: MemoryOrder = ()) -> Value:
    """What NumPy returns from a computation: a scalar in place of a 0-d array."""
    return allocate(node, order) if node.numeric.ndim else Number(node, python=False)


def is_numpy_scalar(value: Value) -> bool:
    return isinstance(value, Number) and not value.python


def product(sizes: Sequence[Node]) -> Node:
    return functools.reduce(ops.multiply, sizes) if sizes else ops.constant(1)


def flattened(node: Node) -> Node:
    return ops.reshape(node, product(ops.shape(node)))


def all_of(tests: Sequence[Node]) -> Node:
    open_tests = [test for test in tests if ops.constant_or(test) is not True]
    return functools.reduce(ops.bitwise_and, open_tests) if open_tests else ops.constant(True)


def same_size(a: Node, b: Node) -> Node:
    return ops.constant(True) if a is b else ops.equal(a, b)


def shape_text(ndim: int) -> str:
    """A shape in a message, with a `{}` for each extent."""
    return "(" + ",".join(["{}"] * ndim) + ("," if ndim == 1 else "") + ")"


def _stretches(size: Node, target: Node) -> Node:
    if size is target or ops.constant_or(size) == 1:
        return ops.constant(True)
    return ops.bitwise_or(ops.equal(size, target), ops.equal(size, 1))


def fits(sizes: Sequence[Node], target: Sequence[Node]) -> Node:
    return all_of([_stretches(a, b) for a, b in zip(sizes[::-1], target[::-1], strict=False)])


def stretched(node: Node, target: Sequence[Node]) -> Node:
    """A value, broadcast to a shape that it is known to fit."""
    if node.numeric.ndim:
        while node.numeric.ndim < len(target):
            node = ops.expand_dims(node, 0)
        if all(a is b for a, b in zip(ops.shape(node), target, strict=True)):
            return node
    return ops.broadcast_to(node, *target)


def common_shape(
    nodes: Sequence[Node],
    error: type[Exception] = ValueError,
    message: str = "operands could not be broadcast together with shapes",
) -> list[Node]:
    shapes = [ops.shape(node) for node in nodes if node.numeric.ndim]
    target = [
        functools.reduce(ops.broadcast_size, (sizes[-k] for sizes in shapes if len(sizes) >= k))
        for k in range(max(map(len, shapes), default=0), 0, -1)
    ]
    if len(shapes) > 1:
        text = " ".join([message, *(shape_text(len(sizes)) for sizes in shapes)])
        details = [size for sizes in shapes for size in sizes]
        require(all_of([fits(sizes, target) for sizes in shapes]), error, text, *details)
    return target


def require_addressable(sizes: Sequence[Node], dtype: DType) -> None:
    if len(sizes) == 1 and sizes[0].is_apply(ops.dim):
        return
    length, fits = ops.constant(dtype.itemsize), []
    for size in sizes:
        factor = ops.maximum(size, 1)  # an empty axis does not excuse the others
        fits.append(ops.invert(ops.multiply_overflows(length, factor)))
        length = ops.multiply(length, factor)
    require(all_of(fits), ValueError, "array is too big")


def broadcast(nodes: Sequence[Node]) -> list[Node]:
    """Bring the arrays among these values to one shape. Scalars stay scalars."""
    target, given = common_shape(nodes), [node.numeric for node in nodes if node.numeric.ndim]
    if (
        len(target) > 1
        and len(given) > 1
        and all(x.ndim < len(target) or 1 in x.shape for x in given)
    ):
        require_addressable(target, given[0].dtype)  # a fused result is never allocated
    return [stretched(node, target) if node.numeric.ndim else node for node in nodes]


def fitted(node: Node, target: Sequence[Node]) -> Node:
    """A value, broadcast for assignment to an array of this shape."""
    sizes = ops.shape(node)
    spare = sizes[: max(len(sizes) - len(target), 0)]
    ok = all_of([fits(sizes, target), *(ops.equal(size, 1) for size in spare)])
    shapes = shape_text(len(sizes)), shape_text(len(target))
    message = "could not broadcast input array from shape {} into shape {}".format(*shapes)
    require(ok, ValueError, message, *sizes, *target)
    for _ in spare:
        node = ops.squeeze(node, 0)
    return stretched(node, target)


def _float_as_uint64(x: Node) -> Node:
    """The upper half of the range is beyond our Python ints."""
    dtype = np.dtype(np.uint64)
    is_high = ops.bitwise_and(ops.greater_equal(x, 2.0**63), ops.less(x, 2.0**64))
    low = converted(python_number(truncated(ops.select(is_high, 0, x))), dtype)
    return ops.select(is_high, ops.cast(x, dtype), low)


def assignable(value: Value, dtype: DType) -> Node:
    """What `array[...] = value` stores, before broadcasting."""
    if not is_numeric(value):
        value = call(np.array, value, dtype)
    if python_type(value) is complex and dtype.kind not in "cb":
        raise Raises(TypeError(f"a complex number cannot be converted to {dtype}"))
    if not (isinstance(value, Array) or is_complex_value(value)) and dtype.kind in "iu":
        node = number_node(value) if isinstance(value, Number) else None
        if dtype.kind == "u" and not is_python_number(value):
            return contents(value, dtype)  # NumPy checks its own scalars only for signed ints
        if node is not None and node.numeric.dtype.kind == "f":
            if dtype == np.uint64:
                return _float_as_uint64(node)
            value = python_number(truncated(node))
        elif node is not None and dtype.kind == "i" and not np.can_cast(node.numeric.dtype, dtype):
            value = python_number(index_node(value))
    return contents(value, dtype)


def require_writeable(array: Array, role: str = "assignment destination") -> None:
    if array.writeable is None:
        cause = "writing to a stretched result of `np.broadcast_arrays` is not supported"
        raise Unsupported(cause, "write to a copy")
    if not array.writeable:
        raise Raises(ValueError(f"{role} is read-only"))


def overwrite(ref: Node, node: Node) -> None:
    """Store a value of the reference's dtype, broadcasting it."""
    ops.write(ref, fitted(node, ops.shape(ref)))
