"""Matrix products on our own threads. BLAS has others, which would fight these for the cores.

A panel of the right matrix is copied to where it stays in the nearest cache, and tiles of the
result are summed in registers. No element's sum is split, so the threads do not change it.
"""

from anfir.backends.llvm.code import Code, Module, Val, Variable
from anfir.backends.llvm.elements import splat
from anfir.backends.llvm.forms import BIT, I64, PTR, WORD, Form
from anfir.backends.llvm.jit import vector_bits
from anfir.backends.llvm.vector_math.floats import fma
from anfir.backends.llvm.vectors import first_lanes, load_lanes, shuffled, store_lanes

_DEPTH = 256  # rows of a panel
_PANELS_UNWATCHED = 256  # between two looks for Ctrl-C
_VECTORS = 2  # in the width of a tile


class Frame:
    """The words of one job. Then each axis of a stack, from the last: extent, two strides."""

    ROWS, COLUMNS, INNER, GROUP, ITEMS, CHUNKS, PACK, OUT = range(8)
    # For the routine `gemm_tables`, the strides of A are tables of offsets, one for each index.
    A, A_ROW, A_COLUMN, B, B_ROW, B_COLUMN, ADDEND, ADDEND_STRIDE = range(8, 16)
    IS_SYMMETRIC = 16  # so the tiles below the diagonal are left out
    STACK_AXES, STACK = 17, 18


def _form(size: int) -> Form:
    return Form("f", 8 * size, vector_bits() // (8 * size))


def tile(size: int) -> tuple[int, int]:
    """Its rows and columns, which take about half of the registers."""
    return 8 if vector_bits() == 512 else 6, _VECTORS * _form(size).lanes


def routine(code: Code, kind: str, size: int) -> Val:
    name = f"anfir_{kind}_{size}"
    code.module.declarations.setdefault(name, f"declare void @{name}()")
    return code.pointer(f"@{name}")


def define(module: Module, name: str) -> None:
    kind, _, size = name.removeprefix("anfir_").rpartition("_")
    if kind.startswith("gemm"):
        code = module.function(name, None, [PTR, I64, I64])
        _Product(code, int(size), has_tables=kind == "gemm_tables").write()
    else:
        write = _pack_rows if kind == "pack_rows" else _pack_columns
        write(module.function(name, None, [PTR, PTR, I64, I64, I64, I64]), _form(int(size)))


def _bytes(form: Form) -> int:
    return form.lanes * form.bits // 8


def _pack_rows(code: Code, form: Form) -> None:
    """`pack(panel, source, depth, columns, row stride, column stride)`. Spare columns get zeros."""
    panel, source, depth, columns, stride, _ = code.parameters
    masks = [first_lanes(columns - v * form.lanes, form.lanes) for v in range(_VECTORS)]
    with code.count(0, depth) as k:
        for v, mask in enumerate(masks):
            vector = load_lanes(source + k * stride + v * _bytes(form), form, mask)
            (panel + (k * _VECTORS + v) * _bytes(form)).store(vector)


def _pack_columns(code: Code, form: Form) -> None:
    """Of a transposed matrix, a square at a time. Spare columns repeat the last."""
    (panel, source, depth, columns, _, stride), lanes = code.parameters, form.lanes
    with code.count(0, _VECTORS) as v, code.count(0, depth, lanes) as k:
        mask, start = first_lanes(depth - k, lanes), source + k * (form.bits // 8)
        each = (code.minimum(v * lanes + i, columns - 1) for i in range(lanes))
        rows = [load_lanes(start + column * stride, form, mask) for column in each]
        half = lanes // 2
        for _ in range(lanes.bit_length() - 1):  # interleaving this often transposes
            rows = [
                shuffled(
                    rows[i], (n // 2 + at + n % 2 * lanes for n in range(lanes)), rows[i + half]
                )
                for i in range(half)
                for at in (0, half)
            ]
        for i, row in enumerate(rows):
            (panel + ((k + i) * _VECTORS + v) * _bytes(form)).store(row)


class _Product:
    def __init__(self, code: Code, size: int, has_tables: bool) -> None:
        self.code, self.size, self.form, self.has_tables = code, size, _form(size), has_tables
        self.height, self.width = tile(size)
        self.frame, self.chunk, _ = code.parameters
        self.panel = code.stack(f"[{_DEPTH * self.width * size} x i8], align 64")
        self.packed = code.variable(code.const(0))

    def _word(self, word: int, form: Form = I64) -> Val:
        return self.frame.load(form, word)

    def _offset(self, word: int, index: Val) -> Val:
        """Along one axis of A."""
        return (
            self._word(word, PTR).load(I64, index) if self.has_tables else self._word(word) * index
        )

    def write(self) -> None:
        code, word = self.code, self._word
        rows, columns, group = word(Frame.ROWS), word(Frame.COLUMNS), word(Frame.GROUP)
        panels, groups = code.units(columns, self.width), code.units(rows, group)
        first, last = (
            word(Frame.ITEMS) * k / word(Frame.CHUNKS) for k in (self.chunk, self.chunk + 1)
        )
        with code.count(first, last) as item:
            left, top = item % panels * self.width, item / panels % groups * group
            matrix = item / panels / groups
            a, b = self._matrices(matrix)
            out = word(Frame.OUT, PTR) + (matrix * rows * columns + left) * self.size
            end = code.select(word(Frame.IS_SYMMETRIC) != 0, left + self.width, rows)
            bottom = code.minimum(code.minimum(top + group, rows), end)
            with code.when(top < bottom):
                self._item(a, b + left * word(Frame.B_COLUMN), out, left, top, bottom)

    def _matrices(self, number: Val) -> tuple[Val, Val]:
        code = self.code
        rest, a, b = map(
            code.variable, (number, self._word(Frame.A, PTR), self._word(Frame.B, PTR))
        )
        with code.count(0, self._word(Frame.STACK_AXES)) as axis:
            extent, *strides = (self.frame.load(I64, axis * 3 + Frame.STACK + k) for k in range(3))
            for start, stride in zip((a, b), strides, strict=True):
                start.set(start.get() + rest.get() % extent * stride)
            rest.set(rest.get() / extent)
        return a.get(), b.get()

    def _item(self, a: Val, b: Val, out: Val, left: Val, top: Val, bottom: Val) -> None:
        code, word, form = self.code, self._word, self.form
        inner, wide = word(Frame.INNER), code.minimum(word(Frame.COLUMNS) - left, self.width)
        out_stride, addend = word(Frame.COLUMNS) * self.size, word(Frame.ADDEND, PTR)
        masks = [first_lanes(wide - v * form.lanes, form.lanes) for v in range(_VECTORS)]
        with code.count(0, code.maximum(inner, 1), _DEPTH) as start:
            self.packed.set(packed := self.packed.get() + 1)
            with code.when((packed & (_PANELS_UNWATCHED - 1)) == 0, rare=True):
                with code.when(~code.call(BIT, "anfir_may_go_on")):
                    code.return_()
            depth, strides = (
                code.minimum(inner - start, _DEPTH),
                [word(Frame.B_ROW), word(Frame.B_COLUMN)],
            )
            code.do(
                word(Frame.PACK, PTR), self.panel, b + start * strides[0], depth, wide, *strides
            )
            so_far = code.select(start == 0, addend + left * self.size, out)
            so_far_stride = code.select(start == 0, word(Frame.ADDEND_STRIDE), out_stride)
            has_sum = (start != 0) | (addend != 0)
            with code.count(top, bottom, self.height) as row:
                sums = self._tile(a, row, bottom, start, depth)
                done = code.label()
                for i, totals in enumerate(sums):
                    code.jump_if(row + i >= bottom, done)
                    # A branch, since even an empty masked load is slow at an unmapped address.
                    with code.when(has_sum):
                        old = so_far + (row + i) * so_far_stride
                        for v, (total, mask) in enumerate(zip(totals, masks, strict=True)):
                            total.set(total.get() + load_lanes(old + v * _bytes(form), form, mask))
                    new = out + (row + i) * out_stride
                    for v, (total, mask) in enumerate(zip(totals, masks, strict=True)):
                        store_lanes(new + v * _bytes(form), total.get(), mask)
                code.begin(done)

    def _tile(self, a: Val, top: Val, bottom: Val, first: Val, depth: Val) -> list[list[Variable]]:
        """Rows past the last repeat it."""
        code, form = self.code, self.form
        step = self._word(Frame.A_COLUMN, PTR if self.has_tables else I64)
        a, step = (a, step + first * WORD) if self.has_tables else (a + first * step, step)
        each = (code.minimum(top + i, bottom - 1) for i in range(self.height))
        starts = [a + self._offset(Frame.A_ROW, row) for row in each]
        sums = [[code.variable(code.const(0, form)) for _ in range(_VECTORS)] for _ in starts]
        with code.count(0, depth) as k:
            right = [
                (self.panel + (k * _VECTORS + v) * _bytes(form)).load(form) for v in range(_VECTORS)
            ]
            offset = step.load(I64, k) if self.has_tables else k * step
            for start, totals in zip(starts, sums, strict=True):
                left = splat((start + offset).load(form.times(1)), form.lanes)
                for vector, total in zip(right, totals, strict=True):
                    total.set(fma(left, vector, total.get()))
        return sums
