"""Arrays of coordinates, and the triangles and diagonals that they mark out."""

import operator
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import METHODS, definition, rule
from anfir.library.abstract.releases import TRI_CONVERTS_FIRST
from anfir.library.abstract.staging import Raises, call, known, require
from anfir.library.abstract.values import FALSE, TRUE, Array, Known, Value, python_number, tuple_of
from anfir.library.emit import arrays
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.creation import given_sizes
from anfir.library.numpy.intrinsics import intrinsic, is_known_to_be
from anfir.library.numpy.matrices import diagonal_view


def on_axis(line: Value, axis: int, ndim: int) -> Array:
    """A view of a 1-d array, whose other axes have length 1."""
    return arrays.as_array(call(np.expand_dims, line, tuple(k for k in range(ndim) if k != axis)))


@rule(np.meshgrid, samples=["f(vector, line)", "f(vector, line, indexing='ij', sparse=True)"])
def _meshgrid(
    *xi: Value, copy: Value = TRUE, sparse: Value = FALSE, indexing: Value = Known("xy")
) -> Value:
    style: Any = known(indexing, "`indexing`")
    ask(np.meshgrid, indexing=style)
    if not known(copy, "`copy`"):
        raise Unsupported("`np.meshgrid` with `copy=False` is not supported")
    axes = list(range(len(xi)))
    if style == "xy":
        axes[:2] = axes[:2][::-1]
    lines = (call(np.ndarray.flatten, arrays.as_array(x)) for x in xi)
    grids = [on_axis(line, axis, len(xi)) for line, axis in zip(lines, axes, strict=True)]
    if known(sparse, "`sparse`"):
        return tuple_of(grids)
    return tuple_of(map(arrays.allocate, arrays.broadcast(list(map(arrays.contents, grids)))))


@rule(np.ix_)
def _ix(*args: Value) -> Value:
    def line(value: Value) -> Value:
        array = arrays.as_array(value)
        if array.ndim != 1:
            raise Raises(ValueError("Cross index must be 1 dimensional"))
        if array.type.shape == (0,) and not isinstance(value, Array):
            return call(np.array, array, int)
        return call(np.flatnonzero, array) if array.dtype.kind == "b" else array

    return tuple_of(on_axis(line(value), k, len(args)) for k, value in enumerate(args))


@rule(np.indices)
def _indices(dimensions: Value, dtype: Value = Known(int), sparse: Value = FALSE) -> Value:
    sizes = list(map(python_number, given_sizes(call(tuple, dimensions))))
    lines = (call(np.array, call(np.arange, size), dtype) for size in sizes)
    grids = [on_axis(line, k, len(sizes)) for k, line in enumerate(lines)]
    if known(sparse, "`sparse`"):
        return tuple_of(grids)
    out = call(np.empty, (len(sizes), *sizes), dtype)
    for k, grid in enumerate(grids):
        call(operator.setitem, out, k, grid)
    return out


@definition(np.fromfunction, samples=["f(lambda i, j: i * number + j, (2, 3))"])
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return function(*np.indices(shape, dtype))


@definition(np.logspace, samples=["f(number, 2, 3, base=2)", "f(0, number, 3, endpoint=False)"])
def _logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    refuse_if(np.ndim(base) > 0, "`np.logspace` with several bases is not supported")
    return np.asarray(np.power(base, np.linspace(start, stop, num, endpoint, axis=axis)), dtype)


@definition()
def _whole(count: Any) -> int:
    refuse_if(np.result_type(count).kind in "fc", "the size and offset of a triangle must be ints")
    return operator.index(count)


@definition(np.tri)
def _tri(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    width = N if M is None else M
    count = _whole(width)
    if TRI_CONVERTS_FIRST or (isinstance(width, int) and isinstance(k, int)):
        first = -_whole(k)
    else:  # NumPy numbers the columns in the type of these scalars, which may wrap
        first = _whole(-k)
        refuse_if(int(width - k) - first != count, "this offset overflows the type that it has")
    return np.asarray(np.arange(_whole(N))[:, None] >= np.arange(count) + first, dtype)


@definition()
def _lower_mask(m: Any, k: int) -> Any:
    if m.ndim == 0:
        raise TypeError("a 0-d array has no triangles")
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@definition(np.tril)
def _tril(m: Any, k: int = 0) -> Any:
    array = np.asarray(m)
    return np.where(_lower_mask(array, k), array, np.zeros(1, array.dtype))


@definition(np.triu)
def _triu(m: Any, k: int = 0) -> Any:
    array = np.asarray(m)
    return np.where(_lower_mask(array, k - 1), np.zeros(1, array.dtype), array)


@definition()
def _marked(mask: Any) -> Any:
    rows, columns = np.nonzero(mask)
    return rows.copy(), columns.copy()


@definition(np.tril_indices)
def _tril_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return _marked(np.tri(n, m, k, bool))


@definition(np.triu_indices)
def _triu_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return _marked(~np.tri(n, m, (_whole(k) if TRI_CONVERTS_FIRST else k) - 1, bool))


@definition()
def _matrix_shape(arr: Any) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@definition(np.tril_indices_from)
def _tril_indices_from(arr: Any, k: int = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.tril_indices(rows, k, columns)


@definition(np.triu_indices_from)
def _triu_indices_from(arr: Any, k: int = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.triu_indices(rows, k, columns)


@definition(np.diag_indices)
def _diag_indices(n: int, ndim: int = 2) -> Any:
    return (np.arange(n),) * fixed(ndim, "`ndim`")


@rule(np.diag_indices_from)
def _diag_indices_from(arr: Value) -> Value:
    if not isinstance(arr, Array):
        raise Unsupported("`np.diag_indices_from` takes an array", "pass `np.asarray` of it")
    ask(np.diag_indices_from, np.ones((1,) * arr.ndim))
    first, *others = ops.shape(arr.node)
    is_cube = arrays.all_of([arrays.same_size(first, size) for size in others])
    require(is_cube, ValueError, "All dimensions of input must be of equal length")
    return call(np.diag_indices, python_number(first), 1 + len(others))


@intrinsic
def _set_diagonal(a: Array, val: Value) -> Value:
    arrays.require_writeable(a, "underlying array")
    value = arrays.contents(call(np.asarray, val, a.dtype))
    if a.node.is_apply(ops.new) and a.node.func_graph is ops.current_builder().graph:
        # All its elements have just been computed, so that loop can as well do this.
        rows, columns = sizes = ops.shape(a.node)
        i, k = ops.expand_dims(ops.iota(rows), 1), ops.expand_dims(ops.iota(columns), 0)
        is_on = ops.equal(*(arrays.stretched(x, sizes) for x in (i, k)))
        ops.store(a.node, ops.select(is_on, value, ops.load(a.node)))
    else:
        arrays.overwrite(diagonal_view(a, ops.constant(0)).node, value)
    return Known(None)


@definition(np.fill_diagonal, samples=["f(matrix, number)", "f(square, vector)"])
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim == 2 and np.ndim(val) == 0 and is_known_to_be(wrap, False):
        _set_diagonal(a, val)
    elif a.ndim == 2:
        columns = a.shape[1]
        a.flat[: a.size if wrap else columns * columns : columns + 1] = val
    else:
        n = len(np.diag_indices_from(a)[0])
        a.flat[:: max((a.size - 1) // max(n - 1, 1), 1)] = val


@definition(np.diagflat)
def _diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(np.asarray(v).flatten(), k)


def _planes_last(a: Value, axis1: Value, axis2: Value) -> Array:
    array = arrays.as_array(a)
    ask(np.diagonal, example(array), 0, known(axis1, "an axis"), known(axis2, "an axis"))
    return arrays.as_array(call(np.moveaxis, array, (axis1, axis2), (-2, -1)))


@rule(np.diagonal, samples=["f(stack, 1, 1, 2)", "f(waves, -1)"])
def _diagonal(
    a: Value, offset: Value = Known(0), axis1: Value = Known(0), axis2: Value = Known(1)
) -> Value:
    return diagonal_view(_planes_last(a, axis1, axis2), index_node(offset))


METHODS[np.ndarray, "diagonal"] = np.diagonal
