"""Small complex matrices in registers, in float64, for `solvers.py`.

A complex system is solved as a real one of twice the size, with `[[re, -im], [im, re]]` in place
of each element of the matrix.
"""

import functools
import math
import operator

import numpy as np

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import F64
from anfir.backends.llvm.vectors import joined, shuffled
from anfir.backends.native.arrays import Array, gathered, shape_of
from anfir.backends.native.function import Function
from anfir.ir import Node
from anfir.ir.types import MAX_TINY, part_dtype, static_shape

Pair = tuple[Val, Val]


def fits(node: Node, lanes_each: int) -> bool:
    shape = static_shape(node.type)
    return shape is not None and 0 < lanes_each * math.prod(shape) <= MAX_TINY


def _parts(f: Function, z: Node) -> Val:
    """In C order, each real part followed by its imaginary one."""
    array = f.array(z)
    dtype = part_dtype(array.dtype)
    sizes = *array.sizes, f.code.const(2)
    strides = *array.strides, f.code.const(dtype.itemsize)
    pairs = Array(dtype, array.block, array.data, sizes, strides)
    return gathered(pairs, (*shape_of(z.type), 2)).to(F64)


def real_form(f: Function, matrix: Node) -> tuple[Val, np.ndarray]:
    """A vector, and the lane of it that holds each element of the real matrix."""
    parts, shape = _parts(f, matrix), shape_of(matrix.type)
    starts = np.kron(np.arange(0, parts.form.lanes, 2).reshape(shape), np.ones((2, 2), int))
    return joined([parts, -parts]), starts + np.tile([[0, parts.form.lanes + 1], [1, 0]], shape)


def split_rows(f: Function, sides: Node) -> list[Val]:
    """Each row becomes two, of its real and of its imaginary parts."""
    parts, (count, width) = _parts(f, sides), shape_of(sides.type)
    lanes = np.arange(parts.form.lanes).reshape(count, width, 2).swapaxes(1, 2)
    return [shuffled(parts, row) for row in lanes.reshape(-1, width)]


def paired(rows: Val, count: int) -> Val:
    """The inverse of `split_rows`, from the halves of `count` rows end to end."""
    return shuffled(rows, np.arange(rows.form.lanes).reshape(count, 2, -1).swapaxes(1, 2).ravel())


def _product(z: Pair, w: Pair) -> Pair:
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def determinant(f: Function, matrix: Node) -> tuple[Val, Val, Val]:
    """Its parts, the size of the least pivot, and the total size of the upper triangle.

    The real form would give only the modulus, so this eliminates in complex numbers.
    """
    parts, (n, _), code = _parts(f, matrix), shape_of(matrix.type), f.code
    elements = [(parts.lane(k), parts.lane(k + 1)) for k in range(0, parts.form.lanes, 2)]
    rows = [elements[start : start + n] for start in range(0, n * n, n)]

    def size(z: Pair) -> Val:
        return f.elements.math("fabs", z[0]) + f.elements.math("fabs", z[1])

    def chosen(test: Val, z: Pair, w: Pair) -> Pair:
        return code.select(test, z[0], w[0]), code.select(test, z[1], w[1])

    result = code.const(1, F64), code.const(0, F64)
    for k in range(n):
        for i in range(k + 1, n):
            is_swapped = size(rows[i][k]) > size(rows[k][k])
            result = chosen(is_swapped, (-result[0], -result[1]), result)
            for j in range(k, n):
                z, w = rows[k][j], rows[i][j]
                rows[k][j], rows[i][j] = chosen(is_swapped, w, z), chosen(is_swapped, z, w)
        re, im = rows[k][k]
        result, square = _product(result, (re, im)), re * re + im * im
        for i in range(k + 1, n):
            multiple = _product(rows[i][k], (re / square, -im / square))
            for j in range(k + 1, n):
                z, w = rows[i][j], _product(multiple, rows[k][j])
                rows[i][j] = z[0] - w[0], z[1] - w[1]
    least = functools.reduce(code.minimum, (size(rows[k][k]) for k in range(n)))
    upper = (size(z) for k, row in enumerate(rows) for z in row[k:])
    return joined(result), least, functools.reduce(operator.add, upper)
