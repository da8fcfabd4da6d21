"""Moving the lanes of vectors about, and between vectors and memory."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.elements import splat
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, Form, listed

MAX_PERIOD, _MAX_ROW = (
    4,
    16,
)  # elements from lane to lane: for each column that is wanted, and in all


def shuffled(vector: Val, positions: Iterable[int], second: Val | None = None) -> Val:
    """The lanes of `second` are numbered on from those of `vector`."""
    chosen, lanes = [int(k) for k in positions], vector.form.lanes
    if chosen == list(range(lanes)):
        return vector
    if lanes == 1 and second is None:
        return splat(vector, len(chosen))
    if len(chosen) == 1:
        return vector.lane(chosen[0])
    padding = vector.form.width - lanes
    return vector.shuffle([k if k < lanes else k + padding for k in chosen], len(chosen), second)


def joined(parts: Sequence[Val]) -> Val:
    """Numbers, or vectors of one length, end to end."""
    code, width = parts[0].code, parts[0].form.lanes
    if len(parts) == 1:
        return parts[0]
    if width == 1:
        whole = Val(code, parts[0].form.times(len(parts)), "poison")
        for k, part in enumerate(parts):
            whole = whole.with_lane(k, part)
        return whole
    even = [*parts, *parts[: len(parts) % 2]]
    pairs = [shuffled(a, range(2 * width), b) for a, b in zip(even[::2], even[1::2], strict=True)]
    return shuffled(joined(pairs), range(width * len(parts)))


def folded(
    vector: Val, columns: Sequence[Sequence[int]], combine: Callable[[Val, Val], Val]
) -> Val:
    """Combines the sets of lanes, of one size, that `columns` lists: half with half, in turn."""
    table, rests = np.array(columns), []
    while len(table) > 1:
        half = len(table) // 2
        rests += [shuffled(vector, table[-1])] if len(table) % 2 else []
        vector = combine(*(shuffled(vector, table[k : k + half].flat) for k in (0, half)))
        table = np.arange(table[:half].size).reshape(half, -1)
    vector = shuffled(vector, table[0])
    for rest in rests:
        vector = combine(vector, rest)
    return vector


def lane_numbers(code: Code, form: Form) -> Val:
    return Val(code, form, listed(range(form.lanes), form))


def first_lanes(count: Val, lanes: int) -> Val:
    """The mask of so many, which may be more than there are, or fewer than none."""
    code = count.code
    clamped = code.maximum(code.minimum(count, lanes), 0)
    if clamped.constant is not None:
        form = BIT.times(lanes)
        return Val(code, form, listed([int(k < clamped.constant) for k in range(lanes)], form))
    return lane_numbers(code, I32.times(lanes)) < splat(clamped.to(I32), lanes)


def _addresses(start: Val, offsets: Val) -> Val:
    return start.code.op(PTR.times(offsets.form.lanes), f"getelementptr i8, {start}, {offsets}")


def _spread(stride: Val, lanes: int) -> Val:
    return lane_numbers(stride.code, I64.times(lanes)) * splat(stride, lanes)


def _masked_read(name: str, address: Val, form: Form, mask: Val | None) -> Val:
    code, stored = address.code, form.in_memory
    assert form.lanes == form.width, "a mask would cover the padding"
    chosen = code.const(True, BIT.times(form.lanes)) if mask is None else mask
    alignment, zeros = code.const(stored.bits // 8, I32), code.const(0, stored)
    read = code.call(stored, name, address, alignment, chosen, zeros)
    # Or else LLVM 22 folds a select on the same mask into the load, and moves that past stores.
    return code.op(stored, f"freeze {read}").to(form)


def gather_lanes(start: Val, offsets: Val, element: Form, mask: Val | None) -> Val:
    """The offsets are in bytes."""
    form = element.times(offsets.form.lanes)
    name = f"llvm.masked.gather.{form.in_memory.suffix}.v{form.lanes}p0"
    return _masked_read(name, _addresses(start, offsets), form, mask)


def load_lanes(address: Val, form: Form, mask: Val | None, stride: Val | None = None) -> Val:
    """Without a stride, the elements lie side by side."""
    if stride is not None and (period := period_of(stride, form)):
        return load_columns(address, form, mask, period, 1)[0]
    if stride is not None:
        return gather_lanes(address, _spread(stride, form.lanes), form, mask)
    if mask is None:
        return address.load(form)
    return _masked_read(f"llvm.masked.load.{form.in_memory.suffix}.p0", address, form, mask)


def _masked_write(name: str, address: Val, value: Val, mask: Val | None) -> None:
    code, stored = address.code, value.form.in_memory
    assert stored.lanes == stored.width, "a mask would cover the padding"
    chosen = code.const(True, BIT.times(stored.lanes)) if mask is None else mask
    code.do(name, value.to(stored), address, code.const(stored.bits // 8, I32), chosen)


def scatter_lanes(start: Val, offsets: Val, value: Val, mask: Val | None) -> None:
    name = f"llvm.masked.scatter.{value.form.in_memory.suffix}.v{value.form.lanes}p0"
    _masked_write(name, _addresses(start, offsets), value, mask)


def store_lanes(address: Val, value: Val, mask: Val | None, stride: Val | None = None) -> None:
    if stride is not None and (period := period_of(stride, value.form)):
        store_columns(address, [value], mask, period)
    elif stride is not None:
        scatter_lanes(address, _spread(stride, value.form.lanes), value, mask)
    elif mask is None:
        address.store(value)
    else:
        _masked_write(f"llvm.masked.store.{value.form.in_memory.suffix}.p0", address, value, mask)


def period_of(stride: Val, form: Form, columns: int = 1) -> int | None:
    """The stride in elements, if it is so short that shuffles beat a gather for each column."""
    period, rest = divmod(int(stride.constant or 0), form.in_memory.bits // 8)
    is_short = max(columns, 2) <= period <= min(MAX_PERIOD * columns, _MAX_ROW)
    return period if is_short and not rest and form.bits >= 32 else None


def _rows_mask(code: Code, mask: Val | None, lanes: int, period: int, columns: int) -> Val:
    """For rows that lie end to end, one for each lane. It has a power of two of lanes."""
    places = [divmod(k, period) for k in range(1 << (lanes * period - 1).bit_length())]
    chosen = [row if row < lanes and column < columns else lanes for row, column in places]
    if mask is None:
        form = BIT.times(len(chosen))
        return Val(code, form, listed([int(row < lanes) for row in chosen], form))
    return shuffled(mask, chosen, code.const(False, mask.form))


def load_columns(address: Val, form: Form, mask: Val | None, period: int, count: int) -> list[Val]:
    """The first columns of a table with a row of `period` elements for each lane."""
    wanted = _rows_mask(address.code, mask, form.lanes, period, count)
    rows = load_lanes(address, form.times(wanted.form.lanes), wanted)
    return [shuffled(rows, range(k, form.lanes * period, period)) for k in range(count)]


def store_columns(address: Val, columns: Sequence[Val], mask: Val | None, period: int) -> None:
    lanes, count = columns[0].form.lanes, len(columns)
    wanted = _rows_mask(address.code, mask, lanes, period, count)
    places = (divmod(k, period) for k in range(wanted.form.lanes))
    order = [column % count * lanes + row % lanes for row, column in places]
    store_lanes(address, shuffled(joined(columns), order), wanted)


def each_vector(
    count: Val, lanes: int, body: Callable[[Val, Val | None], None], is_long: bool = False
) -> None:
    """`body(first element, mask)`. A long body is written once, and always runs under a mask."""
    code = count.code
    if is_long and (count.constant is None or (count.constant % lanes and count.constant > lanes)):
        with code.count(0, count, lanes) as j:
            body(j, first_lanes(count - j, lanes))
        return
    rest = count & (lanes - 1)
    if (end := count - rest).constant != 0:
        with code.count(0, end, lanes) as j:
            body(j, None)
    if rest.constant != 0:
        with code.when(rest != 0):
            body(end, first_lanes(rest, lanes))
