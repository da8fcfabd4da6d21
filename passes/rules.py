"""The built-in rewrite rules. None may change a bit of any result that the user computes."""

import math
from collections.abc import Callable
from typing import Any

from anfir import ops
from anfir.ir import CNode, CondVar, Node, SeqVar, ValueNode, Var, is_constant
from anfir.ir.types import BOOL, Ref, Scalar, Tensor, is_tiny
from anfir.ops.attributes import FROZEN
from anfir.passes.rewriting import Rule, rewrite
from anfir.passes.wrappers import holds_nan


def _constant_where(test: Callable[[Any], bool], name: str) -> Var:
    return CondVar(lambda node: type(node) is ValueNode and test(node.value), name)


def _is_fill(node: Node) -> bool:
    is_broadcast = isinstance(node, CNode) and node.prim is ops.broadcast_to
    return is_broadcast and type(node.operands[0].type) is Scalar  # type: ignore[attr-defined]


def _is_value_view(node: Node) -> bool:
    is_view = isinstance(node, CNode) and isinstance(node.prim, ops.View)
    return is_view and type(node.type) is not Ref


def _is_new(node: Node) -> bool:
    return isinstance(node, CNode) and (
        node.prim in (ops.new, ops.empty)
        or (node.prim is ops.regroup and _is_new(node.operands[0]))
    )


X, Y, TEST, SIZES, REST = Var("x"), Var("y"), Var("test"), SeqVar("sizes"), SeqVar("rest")
A, B, K = (CondVar(is_constant, name) for name in "abk")
WHOLE = CondVar(lambda node: node.numeric.dtype.kind in "biu", "x")
SCALAR = CondVar(lambda node: type(node.type) is Scalar, "x")
FLAG = CondVar(lambda node: node.type == BOOL, "x")
ORDINARY = _constant_where(lambda value: value != 0 and math.isfinite(value), "k")
POSITIVE = _constant_where(lambda value: 0 < value < math.inf, "k")
ZERO = _constant_where(lambda value: value == 0, "zero")
_VALUE_VIEWS: dict[Any, ops.Primitive] = {
    ops.transpose: ops.transpose,
    ops.expand_dims: ops.expand_dims,
    ops.regroup: ops.reshape,
    ops.real: ops.real,
    ops.imag: ops.imag,
}
VALUE_VIEW = CondVar(_is_value_view, "view")
FILL, NEW = CondVar(_is_fill, "fill"), CondVar(_is_new, "ref")


@rewrite(
    *(ops.add(WHOLE, 0), ops.add(0, WHOLE), ops.subtract(WHOLE, 0)),
    *(ops.multiply(X, 1), ops.multiply(1, X), ops.divide(X, 1)),
    *(ops.negative(ops.negative(X)), ops.invert(ops.invert(X))),
    *(ops.bitwise_and(FLAG, True), ops.bitwise_and(True, FLAG), ops.bitwise_and(X, X)),
    *(ops.bitwise_or(X, 0), ops.bitwise_or(0, X), ops.bitwise_or(X, X)),
)
def drop_identity(x: Node) -> Node:
    """x + 0 -> x, but only for ints: -0.0 + 0.0 is 0.0."""
    return x


@rewrite(ops.bitwise_and(FLAG, False), ops.bitwise_and(False, FLAG))
def and_with_false(x: Node) -> bool:
    return False


@rewrite(ops.bitwise_or(FLAG, True), ops.bitwise_or(True, FLAG))
def or_with_true(x: Node) -> bool:
    return True


@rewrite(ops.select(TEST, A, B))
def select_between_bools(test: Node, a: Node, b: Node) -> Node | None:
    """select(t, True, False) -> t. Between equal bools, the test gives only the shape."""
    if a.type != BOOL:
        return None
    if a.value == b.value:
        return ops.broadcast_to(a, *ops.shape(test))
    return test if a.value else ops.invert(test)


@rewrite(*(compare(ops.select(TEST, A, B), K) for compare in (ops.equal, ops.less)))
def compare_chosen_constant(node: CNode, test: Node, a: Node, b: Node, k: Node) -> Node:
    """Turns the test of an exit code or a union's tag back into the test that set it."""
    assert isinstance(node.prim, ops.Primitive)
    return ops.select(test, node.prim(a, k), node.prim(b, k))


@rewrite(ops.scale(X, ORDINARY), ops.scale(ORDINARY, X), ops.scale_cotangent(X, POSITIVE, Y))
def scale_by_constant(node: CNode, x: Node, k: Node) -> Node | None:
    """scale(x, k) -> x * k, for a constant that is not zero, inf or NaN."""
    return ops.multiply(x, k) if x.numeric.ndim == node.numeric.ndim else None


@rewrite(ops.scale(SCALAR, ZERO), ops.scale(ZERO, SCALAR))
def scale_by_zero(zero: Node) -> Node:
    return zero


@rewrite(CondVar(lambda node: type(node.type) is Tensor, "array"))
def use_scalar_of_fill(node: CNode) -> Node | None:
    """op(broadcast(s), x) -> op(s, x). Scalars apply to every element as they are."""
    fills = [x for x in node.operands if isinstance(x, CNode) and _is_fill(x)]
    if not fills or not isinstance(node.prim, ops.Elementwise) or node.prim is ops.copy:
        return None
    result = node.prim(*(x.operands[0] if x in fills else x for x in node.operands))
    return result if result.numeric.ndim else ops.broadcast_to(result, *fills[0].operands[1:])


@rewrite(*(view(FILL, REST) for view in (ops.broadcast_to, ops.reshape)))
def resize_fill(fill: CNode, rest: list[Node]) -> Node:
    return ops.broadcast_to(fill.operands[0], *rest)


@rewrite(*(view(FILL, K) for view in (ops.transpose, ops.expand_dims, ops.squeeze)))
def view_of_fill(node: CNode, fill: CNode) -> Node:
    return ops.broadcast_to(fill.operands[0], *ops.shape(node))


@rewrite(*(view(X, SIZES) for view in (ops.broadcast_to, ops.sum_to, ops.reshape, ops.regroup)))
def keep_shape(x: Node, sizes: list[Node]) -> Node | None:
    is_same = x.numeric.ndim == len(sizes) and ops.shape(x) == sizes
    return x if is_same else None


@rewrite(ops.sum_to(X, SIZES))
def sum_known_axes(x: Node, sizes: list[Node]) -> Node | None:
    """An axis that is known to end at length 1 is an ordinary reduction, which can be fused."""
    axes = tuple(k for k, n in enumerate(sizes) if ops.constant_or(n) == 1 != x.numeric.shape[k])
    if not axes:
        return None
    total = ops.reduce_sum(x, axes)
    for axis in axes:
        total = ops.expand_dims(total, axis)
    return ops.sum_to(total, *sizes)


@rewrite(ops.transpose(ops.transpose(X, A), B))
def merge_transposes(x: Node, a: Node, b: Node) -> Node:
    # Sound under writes: both sides view one buffer with the same strides.
    return ops.transpose(x, tuple(a.value[axis] for axis in b.value))


@rewrite(ops.squeeze(ops.expand_dims(X, K), K), ops.expand_dims(ops.squeeze(X, K), K))
def cancel_unit_axis(x: Node) -> Node:
    return x


@rewrite(
    *(ops.load(hold(X)) for hold in (ops.new, ops.as_ref)),
    *(ops.load(hold(X, Y)) for hold in (ops.new_like, ops.new_in_order)),
    ops.load(ops.new_strided(X, REST)),
)
def forward_unwritten(node: CNode, x: Node) -> Node | None:
    """A buffer that is never written is the value that it was made from."""
    return x if FROZEN.is_on(node) else None


@rewrite(*(ops.load(view(X, REST)) for view in _VALUE_VIEWS))
def view_the_value(node: CNode, x: Node, rest: list[Node]) -> Node | None:
    """load(view(new(v))) -> view(v), so that the buffer need not exist."""
    view, source = node.operands[0], x
    while isinstance(source, CNode) and source.prim in _VALUE_VIEWS:
        source = source.operands[0]
    is_new = any(map(source.is_apply, (ops.new, ops.new_in_order, ops.new_strided)))
    if not FROZEN.is_on(node) or not is_new:
        return None
    assert isinstance(view, CNode)
    return _VALUE_VIEWS[view.prim](
        ops.current_builder().emit(ops.load, x, attrs=FROZEN.on()), *rest
    )


@rewrite(*(ops.load(ops.index(hold(X), K, ZERO)) for hold in (ops.new, ops.as_ref)))
def squeeze_the_value(node: CNode, x: Node, k: Node) -> Node | None:
    """Indexing an axis of length 1 is a squeeze, as in `top[..., 0]` after `keepdims`."""
    return ops.squeeze(x, k) if FROZEN.is_on(node) and x.numeric.shape[k.value] == 1 else None


@rewrite(ops.get(Y, REST))
def take_the_only_element(node: CNode, y: Node) -> Node | None:
    buffer = y
    while isinstance(buffer, CNode) and isinstance(buffer.prim, ops.View):
        buffer = buffer.operands[0]
    if not FROZEN.is_on(node) or not isinstance(buffer, CNode) or buffer.prim is not ops.new:
        return None
    return ops.reshape(buffer.operands[0]) if set(buffer.numeric.shape) == {1} else None


@rewrite(ops.add(X, ZERO), ops.add(ZERO, X))
def start_a_cotangent(node: CNode, x: Node) -> Node | None:
    """0 + x -> x in backward code, where the sign of a zero is not promised."""
    return x if node.primal_debug_infos and x.type == node.type else None


@rewrite(CondVar(lambda node: type(node.type) is Tensor, "array"))
def compute_before_broadcasting(node: CNode) -> Node | None:
    """op(broadcast(x), s) -> broadcast(op(x, s)), which has fewer elements to compute."""
    arrays = [x for x in node.operands if type(x.type) is Tensor]
    if not isinstance(node.prim, ops.Elementwise) or node.prim is ops.copy:
        return None
    views = [x for x in arrays if isinstance(x, CNode) and x.prim is ops.broadcast_to]
    sources = [view.operands[0] for view in views]
    if len(views) < len(arrays) or any(ops.shape(x) != ops.shape(sources[0]) for x in sources[1:]):
        return None
    result = node.prim(*(sources[views.index(x)] if x in views else x for x in node.operands))
    return ops.broadcast_to(result, *views[0].operands[1:])


@rewrite(ops.as_ref(ops.load(X)))
def refer_to_the_source(node: CNode, x: Node) -> Node | None:
    loaded = node.operands[0]
    return x if isinstance(loaded, CNode) and FROZEN.is_on(loaded) else None


@rewrite(ops.can_reshape(NEW, SIZES), ops.is_contiguous(NEW))
def new_buffers_are_contiguous(ref: Node) -> bool:
    return True


@rewrite(ops.stride_code(ops.new_in_order(X, Y)))
def order_of_a_new_buffer(y: Node) -> Node:
    """stride_code(new_in_order(x, code)) -> code, so that a temporary need not be stored."""
    return y


@rewrite(*(part(VALUE_VIEW) for part in (ops.real, ops.imag)))
def part_of_a_view(node: CNode, view: CNode) -> Node:
    """real(view(z)) -> view(real(z)), so that `z` need not be made."""
    assert isinstance(node.prim, ops.Primitive) and isinstance(view.prim, ops.Primitive)
    return view.prim(node.prim(view.operands[0]), *view.operands[1:])


@rewrite(ops.reshape(ops.reshape(X, REST), SIZES))
def merge_reshapes(x: Node, sizes: list[Node]) -> Node:
    return ops.reshape(x, *sizes)


@rewrite(ops.may_hold_nan(X))
def look_for_nan_in_a_sum(x: Node) -> Node | None:
    """Where the elements pass through registers anyway, their sum costs no pass over memory."""
    is_computed = isinstance(x, CNode) and isinstance(x.prim, ops.Elementwise)
    return holds_nan(x) if is_computed or is_tiny(x.type) or not x.numeric.ndim else None


@rewrite(ops.absolute(ops.absolute(X)))
def merge_absolutes(x: Node) -> Node:
    """abs(abs(x)) -> abs(x). The least int is its own absolute value, on both sides."""
    return ops.absolute(x)


RULES = [rule for rule in list(globals().values()) if isinstance(rule, Rule)]
