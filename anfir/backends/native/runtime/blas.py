"""Matrix products by the BLAS that NumPy has loaded. A second one would fight it for the cores."""

import ctypes
import functools
import importlib

from anfir.backends.native.code import Code, Module
from anfir.backends.native.runtime.memory import HEADER
from anfir.backends.native.values import BIT, I32, I64, PTR, Form, Val

_NAMES = "scipy_cblas_{}gemm64_", "cblas_{}gemm64_", "cblas_{}gemm$NEWLAPACK$ILP64"  # 64-bit ints
_ROW_MAJOR, _AS_IS, _TRANSPOSED = 101, 111, 112


@functools.cache
def routines() -> dict[int, int]:
    """The address of gemm for each item size. Without any, products call NumPy."""
    library = ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
    for name in _NAMES:
        found = {
            4: getattr(library, name.format("s"), None),
            8: getattr(library, name.format("d"), None),
        }
        if all(found.values()):
            return {
                size: ctypes.cast(f, ctypes.c_void_p).value or 0 for size, f in found.items() if f
            }
    return {}


def define(module: Module) -> None:
    if routines():
        operand = [PTR, I64, I64]  # the data and two strides
        _matmul(module.function("anfir_matmul", BIT, [PTR, I64, I64, I64, I64, *operand * 2, PTR]))


def _operand(context: Val, itemsize: Val, rows: Val, columns: Val, *given: Val) -> tuple[Val, ...]:
    """The data, the transposition, the leading dimension, and a block to release."""
    code, (data, row_step, column_step) = context.code, given

    def fits(outer: Val, inner: Val, outer_step: Val, inner_step: Val) -> tuple[Val, Val]:
        leading = code.select(outer == 1, inner, outer_step / itemsize)
        return ((inner == 1) | (inner_step == itemsize)) & (leading >= inner), leading

    as_is, leading = fits(rows, columns, row_step, column_step)
    transposed, other_leading = fits(columns, rows, column_step, row_step)
    mode = code.select(~as_is & transposed, code.const(_TRANSPOSED, I32), _AS_IS)
    start, block = code.variable(data), code.variable(code.const(0, PTR))
    with code.when(~as_is & ~transposed):
        block.set(code.call(PTR, "anfir_allocate", context, rows * columns * itemsize))
        with code.when(block.get() == 0):
            code.return_(False)
        start.set(block.get() + HEADER)
        target = start.get(), code.packed([columns * itemsize, itemsize])
        source = data, code.packed([row_step, column_step])
        code.do("anfir_copy", 2, code.packed([rows, columns]), itemsize, *target, *source)
    leading = code.select(as_is, leading, code.select(transposed, other_leading, columns))
    return start.get(), mode, leading, block.get()


def _matmul(code: Code) -> None:
    context, itemsize, m, n, k, *operands, out = code.parameters
    with code.when((m == 0) | (n == 0) | (k == 0)):
        code.call(PTR, "memset", out, code.const(0, I32), m * n * itemsize)
        code.return_(True)
    a, a_mode, a_leading, a_block = _operand(context, itemsize, m, k, *operands[:3])
    b, b_mode, b_leading, b_block = _operand(context, itemsize, k, n, *operands[3:])
    for size, address in routines().items():
        gemm = code.pointer(code.module.external(f"gemm{size}", address))
        one, zero = (code.const(x, Form("f", 8 * size)) for x in (1, 0))
        with code.when(itemsize == size):
            layout = code.const(_ROW_MAJOR, I32), a_mode, b_mode
            code.do(gemm, *layout, m, n, k, one, a, a_leading, b, b_leading, zero, out, n)
    for block in (a_block, b_block):
        with code.when(block != 0):
            code.do("anfir_release", block)
    code.return_(True)
