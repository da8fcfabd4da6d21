"""The pass `split_complex`: arithmetic on complex values becomes arithmetic on their parts.

Note [Complex numbers]
----------------------
Complex is a dtype like any other while the library's rules run, so each is written once. This
pass then replaces each element-wise call, sum, matrix product and store by real ones:

    w = multiply(a, b)      ->      w = make_complex(real(a) * real(b) - imag(a) * imag(b), ...)

`real(make_complex(x, y))` folds to `x`, so a chain of operations becomes two real chains, which
fuse, fill vectors and have derivatives as any others do. A complex value remains only where it is
stored, passed to or from a graph, or handed to NumPy, as for LAPACK, an FFT or `tanh`. There the
back ends merely move it, and `real` and `imag` are views with the same strides.
`simplification/complex_parts.py` then takes apart the numbers and tiny arrays that remain.

The cotangent of a complex value `x + iy` is kept as `dx + i dy`, in memory too. So the shadow of
`imag(ref)` is `imag(shadow)`. The derivative code of what remains complex comes through this
pass in its turn.

Invariant: after the pass, no call that fusion or a kernel handles has a complex operand.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from anfir import ops
from anfir.analysis.structure import functions, regions
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, statements
from anfir.ir.traces import TraceOpt
from anfir.ir.types import is_complex, part_dtype
from anfir.ops import complex_formulas as formulas
from anfir.ops.formula_values import on_nodes
from anfir.ops.matrix_products import matmul_stacks
from anfir.ops.slopes import differentiated_as
from anfir.passes.auto_monad import on_statements
from anfir.passes.editing import substitute

Pair = tuple[Node, Node]
Split = Callable[..., Pair | Node | None]  # of the node and its operands; a pair is made complex


def has_complex_arithmetic(root: FuncGraph) -> bool:
    return any(map(_split_for, statements(root)))


def split_complex(root: FuncGraph) -> bool:
    """Compute on the real and imaginary parts of complex values."""
    return has_complex_arithmetic(root) and _split_all(root)


@on_statements
def _split_all(root: FuncGraph) -> bool:
    for function in functions(root):
        replaced: dict[Node, Node] = {}
        for graph in regions(function):
            _split_graph(graph, replaced)
        substitute(function, replaced)
    return True


def _split_graph(graph: FuncGraph, replaced: dict[Node, Node]) -> None:
    """Split one graph. Enclosing graphs go first, so `replaced` covers its free variables."""
    order, graph.order = graph.order, []
    with ops.Builder(graph) as builder:
        for node in order:
            if not (split := _split_for(node)):
                graph.order.append(node)
                continue
            builder.notes = node
            with TraceGuard(TraceOpt(node.debug_info)):
                result = split(node, *(replaced.get(x, x) for x in node.operands))
                if isinstance(result, tuple):
                    result = ops.make_complex(*result)
                if result is not None:
                    replaced[node] = _shaped(result, node, replaced)


def _shaped(result: Node, node: CNode, replaced: dict[Node, Node]) -> Node:
    """Broadcast `result` to the shape of `node`, since a formula may give a scalar."""
    if result.numeric.ndim == node.numeric.ndim:
        return result
    array = next(replaced.get(x, x) for x in node.operands if getattr(x.type, "shape", ()))
    return ops.broadcast_to(result, *ops.shape(array))


def _split_for(node: CNode) -> Split | None:
    if node.prim not in _SPLITS:
        return None
    takes_complex = is_complex(node.type) or any(is_complex(x.type) for x in node.operands)
    return _SPLITS[node.prim] if takes_complex else None


def _parts(z: Node) -> Pair:
    return ops.real(z), ops.imag(z)


def _by_formula(formula: Callable[..., Any], node: CNode, *operands: Node) -> Any:
    return on_nodes(formula, *(_parts(x) if is_complex(x.type) else x for x in operands))


def _on_each_part(node: CNode, *operands: Node) -> Pair:
    """Split a call that is linear, with real coefficients, by applying it to each part."""
    assert isinstance(node.prim, ops.Primitive)
    re, im = (
        node.prim(*(part(x) if is_complex(x.type) else x for x in operands))
        for part in (ops.real, ops.imag)
    )
    return re, im


def _bilinear(product: ops.Primitive, node: CNode, z: Node, w: Node) -> Pair:
    (a, b), (c, d) = _parts(z), _parts(w)
    return ops.subtract(product(a, c), product(b, d)), ops.add(product(a, d), product(b, c))


def _cast(node: CNode, x: Node, dtype: Node) -> Pair | Node:
    if not is_complex(node.type):  # to bool
        return ops.bitwise_or(*(ops.not_equal(part, 0) for part in _parts(x)))
    wanted = part_dtype(dtype.value)
    re, im = _parts(x) if is_complex(x.type) else (x, ops.constant(0.0))
    return ops.cast(re, wanted), ops.cast(im, wanted)


def _power(node: CNode, z: Node, w: Node) -> Any:
    exponent = ops.constant_or(w)
    is_small = (
        exponent is not None and not exponent.imag and abs(exponent) < formulas.MOST_MULTIPLIED
    )
    if is_small and exponent.real == int(exponent.real):
        return on_nodes(formulas.whole_power, _parts(z), int(exponent.real))
    return _by_formula(formulas.power, node, z, w)


def _store(node: CNode, ref: Node, value: Node, *mask: Node) -> None:
    assert isinstance(node.prim, ops.Primitive)
    for part in (ops.real, ops.imag):
        node.prim(part(ref), part(value), *mask)


def _each(prims: Sequence[ops.Primitive], split: Split) -> dict[object, Split]:
    return dict.fromkeys(prims, split)


_FORMULAS = "multiply divide reciprocal conjugate sign exp log sqrt sin cos"
_FORMULAS += " equal not_equal isfinite isinf isnan"
_SPLITS: dict[object, Split] = {
    **_each([ops.add, ops.subtract, ops.negative, ops.select, ops.copy], _on_each_part),
    **_each([ops.reduce_sum, ops.sum_cotangents, ops.scan_sum, differentiated_as], _on_each_part),
    **_each([ops.roll, ops.compress, ops.expand], _on_each_part),
    **{x: functools.partial(_bilinear, x) for x in (ops.matmul, matmul_stacks)},
    **{
        ops.PRIMITIVES[name]: functools.partial(_by_formula, getattr(formulas, name))
        for name in _FORMULAS.split()
    },
    ops.scale: functools.partial(_bilinear, ops.multiply),  # zero times inf is then a visible NaN
    ops.cast: _cast,
    ops.power: _power,
    **_each([ops.store, ops.store_where], _store),
}
