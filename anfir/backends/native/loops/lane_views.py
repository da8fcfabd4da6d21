"""References in a loop that runs in lanes: where each lane's elements lie."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.elements import splat
from anfir.backends.llvm.forms import BIT, I64, form_of
from anfir.backends.llvm.vectors import (
    folded,
    gather_lanes,
    lane_numbers,
    load_columns,
    load_lanes,
    period_of,
    scatter_lanes,
    shuffled,
    store_columns,
    store_lanes,
)
from anfir.backends.native.arrays import Array, dense_strides, shape_of
from anfir.ir.types import DType, Type, is_complex, part_dtype


def real_shape(type_: Type) -> tuple[int, ...]:
    """In lanes, the two parts of a complex number lie along one more axis."""
    return shape_of(type_) + (2,) * is_complex(type_)


def real_dtype(dtype: DType) -> DType:
    return part_dtype(dtype) if dtype.kind == "c" else dtype


class Linear(NamedTuple):
    """An int that is `first` in lane 0, and goes up by `step` from lane to lane."""

    first: Val
    step: int


@attrs.frozen(eq=False)
class View:
    """Lane k starts at `data + k * step + offsets[k]`. All of these are in bytes."""

    dtype: DType
    data: Val
    step: Val
    offsets: Val | None
    sizes: Sequence[Val]
    strides: Sequence[Val]
    lanes: int
    is_private: bool = False  # the idle lanes' elements can be read and written back

    @staticmethod
    def shared(array: Array, lanes: int) -> View:
        const, dtype = array.data.code.const, real_dtype(array.dtype)
        view = View(dtype, array.data, const(0), None, array.sizes, array.strides, lanes)
        if dtype == array.dtype:
            return view
        return view.with_axis(len(view.sizes), 0, [const(2)], [const(dtype.itemsize)])

    @staticmethod
    def private(code: Code, dtype: DType, shape: Sequence[int], lanes: int) -> View:
        length = math.prod(shape) * lanes * dtype.itemsize
        with code.at_entry():  # see `Function.on_stack`
            data = code.stack(f"[{length} x i8], align 64")
            code.clear(data, code.const(length))
        sizes = [*map(code.const, shape)]
        *strides, step = dense_strides(code, dtype, [*sizes, code.const(lanes)])[0]
        return View(dtype, data, step, None, sizes, strides, lanes, is_private=True)

    def _moved(self, index: Val | Linear, stride: Val) -> View:
        if isinstance(index, Linear):
            step = stride * index.step
            step = step if self.step.constant == 0 else self.step + step
            return attrs.evolve(self, data=self.data + index.first * stride, step=step)
        if index.form.lanes == 1:
            return attrs.evolve(self, data=self.data + index * stride)
        offsets = index * splat(stride, self.lanes)
        return attrs.evolve(
            self, offsets=offsets if self.offsets is None else self.offsets + offsets
        )

    def with_axis(self, axis: int, gone: int, sizes: Sequence[Val], strides: Sequence[Val]) -> View:
        return attrs.evolve(
            self,
            sizes=[*self.sizes[:axis], *sizes, *self.sizes[axis + gone :]],
            strides=[*self.strides[:axis], *strides, *self.strides[axis + gone :]],
        )

    def at(self, axis: int, index: Val | Linear) -> View:
        return self._moved(index, self.strides[axis]).with_axis(axis, 1, [], [])

    def sliced(self, axis: int, start: Val | Linear, count: Val, step: int) -> View:
        stride = self.strides[axis]
        return self._moved(start, stride).with_axis(axis, 1, [count], [stride * step])

    def expanded(self, axis: int) -> View:
        return self.with_axis(axis, 0, [self.step.like(1)], [self.step.like(0)])

    def transposed(self, axes: Sequence[int]) -> View:
        sizes, strides = ([parts[k] for k in axes] for parts in (self.sizes, self.strides))
        return self.with_axis(0, len(axes), sizes, strides)

    def diagonal(self, axis: int) -> View:
        return self.with_axis(
            axis, 2, [self.sizes[axis]], [sum(self.strides[axis : axis + 2], self.step.like(0))]
        )

    def _addresses(self, shape: Sequence[int]) -> Iterator[Val]:
        for position in np.ndindex(*shape):
            steps = (stride * k for stride, k in zip(self.strides, position, strict=True))
            yield sum(steps, self.data)

    def _spread(self) -> Val:
        steps = lane_numbers(self.step.code, I64.times(self.lanes)) * splat(self.step, self.lanes)
        return steps if self.offsets is None else steps + self.offsets

    def _is_dense(self) -> Val:
        code = self.data.code
        return self.step == self.dtype.itemsize if self.offsets is None else code.const(False, BIT)

    @property
    def _is_backwards(self) -> bool:
        return self.offsets is None and self.step.constant == -self.dtype.itemsize

    def _period(self, shape: Sequence[int]) -> int | None:
        """If each lane has one short row of a table."""
        dense = dense_strides(self.step.code, self.dtype, [*map(self.step.like, shape)])[0]
        pairs = zip(shape, self.strides, dense, strict=True)
        if self.offsets is not None or any(n > 1 and a.constant != b.constant for n, a, b in pairs):
            return None
        return period_of(self.step, form_of(self.dtype), math.prod(shape))

    def read(self, shape: Sequence[int], mask: Val | None) -> list[Val]:
        if self.step.constant == 0 and self.offsets is None:
            return [x.load(form_of(self.dtype)) for x in self._addresses(shape)]
        if period := self._period(shape):
            form = form_of(self.dtype).times(self.lanes)
            return load_columns(self.data, form, mask, period, math.prod(shape))
        return [self._load(address, mask) for address in self._addresses(shape)]

    def _load(self, address: Val, mask: Val | None) -> Val:
        code, form, is_dense = address.code, form_of(self.dtype).times(self.lanes), self._is_dense()
        if is_dense.constant == 1:
            return load_lanes(address, form, None if self.is_private else mask)
        if self._is_backwards:
            backwards, last = range(self.lanes)[::-1], address + self.step * (self.lanes - 1)
            return shuffled(
                load_lanes(last, form, None if mask is None else shuffled(mask, backwards)),
                backwards,
            )
        if is_dense.constant == 0:
            return gather_lanes(address, self._spread(), form, mask)
        found, done = code.variable(code.const(0, form)), code.label()
        with code.when(is_dense):
            found.set(load_lanes(address, form, mask))
            code.jump(done)
        found.set(gather_lanes(address, self._spread(), form, mask))
        code.begin(done)
        return found.get()

    def _widened(self, numbers: Sequence[Val]) -> list[Val]:
        return [x if x.form.lanes > 1 else splat(x, self.lanes) for x in numbers]

    def write(self, shape: Sequence[int], numbers: Sequence[Val], mask: Val | None) -> None:
        code, values = self.data.code, self._widened(numbers)
        if period := self._period(shape):
            store_columns(self.data, values, mask, period)
            return
        for address, value in zip(self._addresses(shape), values, strict=True):
            if (is_dense := self._is_dense()).constant == 1 and self.is_private:
                kept = value if mask is None else code.select(mask, value, address.load(value.form))
                address.store(kept)
                continue
            if self._is_backwards:
                backwards, last = range(self.lanes)[::-1], address + self.step * (self.lanes - 1)
                turned = None if mask is None else shuffled(mask, backwards)
                store_lanes(last, shuffled(value, backwards), turned)
                continue
            if is_dense.constant != 0:
                with code.when(is_dense):
                    store_lanes(address, value, mask)
            if is_dense.constant != 1:
                with code.when(~is_dense):
                    scatter_lanes(address, self._spread(), value, mask)

    def add(self, shape: Sequence[int], numbers: Sequence[Val], mask: Val | None) -> None:
        """Lanes may add to the same element. An idle one adds -0.0, which changes nothing."""
        code, form = self.data.code, form_of(self.dtype)
        terms = self._widened(numbers)
        if self.offsets is None and self.step.constant == 0:
            for address, term in zip(self._addresses(shape), terms, strict=True):
                term = term if mask is None else code.select(mask, term, -0.0)
                total = folded(term, [[k] for k in range(self.lanes)], operator.add)
                address.store(address.load(form) + total)
        elif self._is_dense().constant == 1 or self._is_backwards or self._period(shape):
            self.write(shape, list(map(operator.add, self.read(shape, mask), terms)), mask)
        else:
            self._add_in_turn(shape, terms, mask)

    def _add_in_turn(self, shape: Sequence[int], terms: Sequence[Val], mask: Val | None) -> None:
        code, form = self.data.code, form_of(self.dtype)
        active = code.const(True, BIT.times(self.lanes)) if mask is None else mask
        flags, offsets, *each = (code.packed([x]) for x in (active, self._spread(), *terms))
        with code.count(0, self.lanes) as k, code.when((flags + k).load(BIT)):
            offset = offsets.load(I64, k)
            for address, vector in zip(self._addresses(shape), each, strict=True):
                term = (vector + k * self.dtype.itemsize).load(form)
                (address + offset).store((address + offset).load(form) + term)
