"""Writes a loop whose trips run in vector lanes, under masks. See Note [Trips].

A number is one vector, with a lane for each trip, or else a single number if the trips agree on it.
A tiny array is a list of such numbers. A small buffer is on the stack, its lanes side by side.
Complex numbers are only moved here, as their two parts. See Note [Complex numbers].
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from anfir import ops
from anfir.analysis.structure import raises, with_regions
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.elements import Elements, splat
from anfir.backends.llvm.forms import BIT, I64, form_of
from anfir.backends.llvm.jit import vector_bits
from anfir.backends.llvm.vector_math import INLINED
from anfir.backends.llvm.vector_math.floats import fma
from anfir.backends.llvm.vectors import each_vector, lane_numbers
from anfir.backends.loops.varying import varying_nodes
from anfir.backends.marks import AS_LIBRARY, LANES, SKEW
from anfir.backends.native.arrays import Array, shape_of
from anfir.backends.native.function import Function
from anfir.backends.native.loops.lane_tapes import Tape
from anfir.backends.native.loops.lane_views import Linear, View, real_dtype, real_shape
from anfir.backends.native.operations import rows, tiny
from anfir.ir import CNode, FuncGraph, Node, tuple_getitem
from anfir.ir.types import (
    INT,
    STATIC,
    Numeric,
    Ref,
    Rows,
    Scalar,
    Tensor,
    Tuple,
    Type,
    has_few_elements,
    is_complex,
    is_tiny,
)
from anfir.ops.attributes import TAPE
from anfir.ops.elementwise import has_scalar_form
from anfir.passes.fusion.axes import is_loopless

Numbers = list[Val]  # in C order
Emit = Callable[..., Any]
_MAX_DUPLICATED = 24  # statements; a longer body is written once, and always runs under a mask
_MOVE_COMPLEX = (
    *(ops.get, ops.load, ops.set_, ops.index, ops.slice_, ops.dim, ops.rows_append, ops.rows_get),
    *(ops.real, ops.imag, ops.make_complex, ops.empty, ops.zeros_like, ops.new, ops.as_ref),
)
_RULES: dict[object, tuple[Emit, Callable[[CNode], bool]]] = {}


def _is_numbers(type_: Type) -> bool:
    return is_tiny(type_) or (type(type_) is Scalar and not is_complex(type_))


def _is_few(type_: Type) -> bool:
    """Numbers, which may be complex."""
    return type(type_) is Scalar or (type(type_) is Tensor and has_few_elements(type_))


def _gives_numbers(node: CNode) -> bool:
    return all(map(_is_numbers, node.type.items if isinstance(node.type, Tuple) else [node.type]))


def _is_on_numbers(node: CNode) -> bool:
    given = (x.type for x in node.operands if x.type is not STATIC)
    return _gives_numbers(node) and all(map(_is_numbers, given)) and not tiny.extents_clash(node)


def _lowers(
    *keys: object, when: Callable[[CNode], bool] = lambda node: True
) -> Callable[[Emit], Emit]:
    def register(emit: Emit) -> Emit:
        _RULES.update(dict.fromkeys(keys, (emit, when)))
        return emit

    return register


def _rule(node: CNode) -> tuple[Emit, Callable[[CNode], bool]] | None:
    return next((_RULES[x] for x in (node.prim, *type(node.prim).__mro__) if x in _RULES), None)


def runs_in_lanes(node: CNode) -> bool:
    if node.func_graph is not None and node is node.func_graph.output:
        return True
    rule, is_real = _rule(node), not any(is_complex(x.type) for x in (node, *node.operands))
    return rule is not None and (is_real or node.prim in _MOVE_COMPLEX) and rule[1](node)


def has_vector_form(node: CNode) -> bool:
    name = "pow" if node.prim is ops.power else str(node.prim).replace("arc", "a")
    return name in INLINED and node.numeric.dtype.kind == "f" and name not in ("log2", "log10")


def lane_count() -> int:
    return vector_bits() // 64


class _MaskedElements(Elements):
    def __init__(self, lanes: Lanes, as_library: bool) -> None:
        super().__init__(lanes.code)
        self._mask, self._as_library = lanes.mask, as_library

    def math(self, name: str, *operands: Val) -> Val:
        if name not in INLINED or operands[0].form.lanes == 1:
            return super().math(name, *operands)
        if self._mask is not None:  # an odd value in an idle lane would take the slow path
            operands = tuple(self.select(self._mask, x, 1) for x in operands)
        return (self.from_library if self._as_library else super().math)(name, *operands)


class Lanes:
    """The state of writing one vector of trips."""

    def __init__(
        self, f: Function, loop: ops.Loop, count: int, give_up: str, tapes: dict[Node, Tape]
    ) -> None:
        self.tapes = tapes
        self.f, self.code, self.count, self.give_up = f, f.code, count, give_up
        inner = (ops.Loop(x) for x in loop.body.order if SKEW.is_present(x))
        self.varying = varying_nodes(
            loop.body, [loop.counter, *(y for x in inner for y in (x.node, x.counter))]
        )
        self.mask: Val | None = None  # the lanes that are at work; there is always one
        self.values: dict[Node, Any] = {}
        self.linear: dict[Node, Linear] = {}

    def run(self, graph: FuncGraph) -> None:
        for node in graph.order[:-1]:
            rule = _rule(node)
            assert rule is not None
            self.values[node] = rule[0](self, node, *node.operands)

    def set_linear(self, node: Node, linear: Linear) -> None:
        numbers = lane_numbers(self.code, I64.times(self.count)) * linear.step
        self.linear[node], self.values[node] = linear, [self.wide(linear.first) + numbers]

    def numbers(self, node: Node) -> Numbers:
        found = self.values[node] if node in self.values else self.f.held(node)
        if isinstance(found, list):
            return found
        if isinstance(found, Val):
            return (
                [found.lane(k) for k in range(found.form.lanes)]
                if found.form.lanes > 1
                else [found]
            )
        return self.view(node).read(real_shape(node.type), self.mask)

    def number(self, node: Node) -> Val:
        return self.numbers(node)[0]

    def index(self, node: Node) -> Val | Linear:
        return self.linear.get(node) or self.number(node)

    def wide(self, x: Val) -> Val:
        return x if x.form.lanes > 1 else splat(x, self.count)

    def alike(self, numbers: Sequence[Val]) -> Numbers:
        return list(map(self.wide, numbers) if any(x.form.lanes > 1 for x in numbers) else numbers)

    def view(self, node: Node) -> View:
        found = self.values[node] if node in self.values else self.f.array(node)
        if isinstance(found, list):
            return self.filled(node.type, found)
        return View.shared(found, self.count) if isinstance(found, Array) else found

    def filled(self, type_: Type, numbers: Numbers | None) -> View:
        assert isinstance(type_, Numeric)
        view = View.private(self.code, real_dtype(type_.dtype), real_shape(type_), self.count)
        if numbers is not None:
            view.write(real_shape(type_), numbers, None)
        return view

    def among_active(self, test: Val) -> Val:
        return self.wide(test) if self.mask is None else self.mask & self.wide(test)

    def under(self, mask: Val | None, graph: FuncGraph) -> list[Numbers] | None:
        """Gives its results, unless it raises."""
        if raises(graph):
            self.code.jump(self.give_up)
            return None
        outer, self.mask = self.mask, mask
        self.run(graph)
        results = list(map(self.numbers, graph.results))
        self.mask = outer
        return results


class _Cells:
    """Variables for the numbers that several paths supply."""

    def __init__(self, lanes: Lanes, type_: Type, is_varying: bool) -> None:
        assert isinstance(type_, Numeric)
        self._lanes, form = lanes, form_of(type_.dtype).times(lanes.count if is_varying else 1)
        zero = lanes.code.const(0, form)
        self._cells = [lanes.code.variable(zero) for _ in range(math.prod(shape_of(type_)))]

    def get(self) -> Numbers:
        return [cell.get() for cell in self._cells]

    def set(self, numbers: Numbers, mask: Val | None = None) -> None:
        for cell, x in zip(self._cells, numbers, strict=True):
            x = self._lanes.wide(x) if cell.form.lanes > 1 else x
            cell.set(x if mask is None else x.code.select(mask, x, cell.get()))


def run_in_lanes(f: Function, node: CNode) -> list[Val]:
    loop, code, count = ops.Loop(node), f.code, LANES.of(node)
    assert count is not None
    trips, end = f.scalar(loop.trip_count), code.label()
    completed = code.variable(code.const(0))
    made = (x for x in with_regions(loop.body.order) if x.prim is ops.rows_new)
    tapes: dict[Node, Tape] = {x: Tape(f, x, count) for x in made if _is_tape(x)}

    def vector(first: Val, mask: Val | None) -> None:
        completed.set(first)
        lanes = Lanes(f, loop, count, end, tapes)
        lanes.set_linear(loop.counter, Linear(first, 1))
        lanes.under(mask, loop.body)
        f.look_for_signals(node, first, count, has_loops)

    has_loops = any(x.prim in (ops.loop, ops.cond) for x in loop.body.order)
    is_long = (
        has_loops
        or len(loop.body.order) > _MAX_DUPLICATED
        or any(x.is_costly for x in loop.body.order)
    )
    each_vector(trips, count, vector, is_long)
    completed.set(trips)
    code.begin(end)
    for tape in tapes.values():
        tape.release()
    return [completed.get()]


# Control


@_lowers(ops.check)
def _check(lanes: Lanes, node: CNode, ok: Node, *_: Node) -> None:
    fails = ~lanes.number(ok)
    fails = lanes.among_active(fails).any_lane() if fails.form.lanes > 1 else fails
    lanes.code.jump_if(fails, lanes.give_up, rare=True)


@_lowers(tuple_getitem)
def _item(lanes: Lanes, node: CNode, whole: Node, position: Node) -> Any:
    return lanes.values[whole][position.value]


@_lowers(ops.fused, when=is_loopless)
def _fused(lanes: Lanes, node: CNode, segment: Node, *given: Node) -> list[Numbers] | None:
    for parameter, x in zip(segment.value.arguments, given, strict=True):
        lanes.values[parameter] = lanes.numbers(x) if _is_numbers(x.type) else lanes.view(x)
    return lanes.under(lanes.mask, segment.value)


@_lowers(ops.cond, when=_gives_numbers)
def _cond(lanes: Lanes, node: CNode, test: Node, *_: Node) -> list[Numbers]:
    code, sides, holds = lanes.code, ops.Cond(node).sides, lanes.number(test)
    assert isinstance(node.type, Tuple)
    cells = [
        _Cells(lanes, type_, not lanes.varying.isdisjoint([node, *(x.results[k] for x in sides)]))
        for k, type_ in enumerate(node.type.items)
    ]
    for side, is_taken in zip(sides, (holds, ~holds), strict=True):
        own = lanes.among_active(is_taken) if holds.form.lanes > 1 else None
        with code.when(is_taken if own is None else own.any_lane(), rare=raises(side)):
            results = lanes.under(lanes.mask if own is None else own, side)
            for cell, numbers in zip(cells, results or (), strict=False):
                cell.set(numbers, own)
    return [cell.get() for cell in cells]


def _passes_numbers(node: CNode) -> bool:
    loop = ops.Loop(node)
    passed = *loop.initial_values, *loop.next_values
    return _gives_numbers(node) and all(_is_numbers(x.type) for x in passed)


@_lowers(ops.loop, when=_passes_numbers)
def _loop(lanes: Lanes, node: CNode, *_: Node) -> list[Numbers]:
    code, loop, lag = lanes.code, ops.Loop(node), SKEW.of(node) or 0
    cells = [_Cells(lanes, x.type, x in lanes.varying) for x in loop.carried]
    for cell, initial in zip(cells, loop.initial_values, strict=True):
        cell.set(lanes.numbers(initial))
    trips, parts_ways = lanes.number(loop.trip_count), node in lanes.varying
    alive = code.variable(lanes.among_active(code.const(True, BIT)))
    counter = code.variable(code.const(0))
    with code.forever() as done:
        k, mask = counter.get(), lanes.mask
        lanes.values[loop.counter] = [k]
        if lag:
            lanes.set_linear(loop.counter, Linear(k, -lag))
        if parts_ways:
            own = lanes.wide(lanes.number(loop.counter))
            mask = alive.get() & (own < lanes.wide(trips)) if _is_bounded(loop) else alive.get()
            code.jump_if(~mask.any_lane(), done)
            mask &= own >= 0 if lag else mask
        else:
            code.jump_if(k >= trips, done)
        counter.set(k + 1)
        with code.when(mask.any_lane() if lag and mask is not None else code.const(True, BIT)):
            lanes.values.update(zip(loop.carried, [cell.get() for cell in cells], strict=True))
            (go_on,), *following = lanes.under(mask, loop.body) or [[code.const(False, BIT)]]
            for cell, numbers in zip(cells, following, strict=False):
                cell.set(numbers, mask if parts_ways else None)
            if not parts_ways:
                code.jump_if(~go_on, done)
            elif not loop.runs_to_its_end:
                assert mask is not None
                alive.set(alive.get() & (lanes.wide(go_on) | ~mask))
        lanes.f.look_for_signals(node, k, 1, any(x.prim is ops.loop for x in loop.body.order))
    return [cell.get() for cell in cells]


def _is_bounded(loop: ops.Loop) -> bool:
    return bool(ops.constant_or(loop.trip_count, 0) < 2**62)


# Arithmetic


@_lowers(ops.Elementwise, when=lambda node: has_scalar_form(node) and _is_on_numbers(node))
def _each(lanes: Lanes, node: CNode, *operands: Node) -> Numbers:
    assert isinstance(node.prim, ops.Elementwise)
    if linear := _linear(lanes, node):
        lanes.set_linear(node, linear)
        return lanes.values[node]  # type: ignore[no-any-return]
    given = {x: lanes.numbers(x) for x in operands if x.type is not STATIC}
    elements, found = _MaskedElements(lanes, AS_LIBRARY.is_on(node)), []
    for k in range(math.prod(shape_of(node.type))):
        numbers = lanes.alike([each[k % len(each)] for each in given.values()])
        chosen = dict(zip(given, numbers, strict=True))
        found.append(
            node.prim.scalar(
                elements, *(x.value if x.type is STATIC else chosen[x] for x in operands)
            )
        )
    return found


def _linear(lanes: Lanes, node: CNode) -> Linear | None:
    """Of an int that changes by a constant from lane to lane."""
    if node.type != INT or node.prim not in (ops.add, ops.subtract, ops.multiply):
        return None
    parts = list(map(lanes.index, node.operands))
    if all(isinstance(x, Val) for x in parts) or any(
        isinstance(x, Val) and x.form.lanes > 1 for x in parts
    ):
        return None
    a, b = (Linear(x, 0) if isinstance(x, Val) else x for x in parts)
    if node.prim is ops.add:
        return Linear(a.first + b.first, a.step + b.step)
    if node.prim is ops.subtract:
        return Linear(a.first - b.first, a.step - b.step)
    a, b = (b, a) if b.step else (a, b)
    if b.step or b.first.constant is None or abs(a.step * b.first.constant) > 2**31:
        return None
    return Linear(a.first * b.first, a.step * int(b.first.constant))


@_lowers(ops.iota, when=_gives_numbers)
def _iota(lanes: Lanes, node: CNode, _: Node) -> Numbers:
    return list(map(lanes.code.const, range(*shape_of(node.type))))


@_lowers(ops.undefined, when=lambda node: has_few_elements(node.type))
def _undefined(lanes: Lanes, node: CNode, _: Node) -> Numbers:
    return [lanes.code.const(0, form_of(node.numeric.dtype))] * math.prod(shape_of(node.type))


@_lowers(
    ops.Reduction,
    ops.sum_to,
    when=lambda node: _gives_numbers(node) and is_tiny(node.operands[0].type),
)
def _reduce(lanes: Lanes, node: CNode, x: Node, *_: Node) -> Numbers:
    """In the order of `folded`, so that it rounds as it does outside the lanes."""
    (prim, columns), numbers = tiny.columns_to_fold(node), lanes.alike(lanes.numbers(x))
    combine = functools.partial(prim.combine.scalar, lanes.f.elements)
    found = []
    for column in columns.T:
        terms, rests = [numbers[k] for k in column], []
        while (half := len(terms) // 2) > 0:
            rests += terms[2 * half :]
            terms = list(map(combine, terms[:half], terms[half : 2 * half]))
        total = functools.reduce(combine, rests, terms[0])
        found.append(total + 0 if node.prim is ops.reduce_sum and total.kind == "f" else total)
    return found


@_lowers(ops.matmul, when=tiny.is_product)
def _product(lanes: Lanes, node: CNode, a: Node, b: Node) -> Numbers:
    left, right, totals = lanes.numbers(a), lanes.numbers(b), list[Val]()
    for column, row in tiny.factors_of(node):
        pairs = [lanes.alike([left[i], right[j]]) for i, j in zip(column, row, strict=True)]
        if not totals:
            totals = [x * y for x, y in pairs]
            continue
        triples = (lanes.alike([*pair, total]) for pair, total in zip(pairs, totals, strict=True))
        totals = [fma(x, y, z) if x.kind == "f" else z + x * y for x, y, z in triples]
    return totals


# Memory


def _has_few(node: CNode) -> bool:
    return has_few_elements(node.type)


@_lowers(
    ops.empty,
    ops.zeros_like,
    ops.new,
    ops.as_ref,
    when=lambda node: (
        _has_few(node)
        and (node.prim not in (ops.new, ops.as_ref) or _is_few(node.operands[0].type))
    ),
)
def _new(lanes: Lanes, node: CNode, x: Node, *rest: Node) -> View:
    if node.prim is ops.zeros_like:
        form = form_of(real_dtype(node.numeric.dtype))
        zero = lanes.code.const(rest[0].value if rest else 0, form)
        return lanes.filled(node.type, [zero] * math.prod(real_shape(node.type)))
    return lanes.filled(node.type, None if node.prim is ops.empty else lanes.numbers(x))


def _element(lanes: Lanes, ref: Node, indices: Sequence[Node]) -> View:
    view = lanes.view(ref)
    for index in indices:
        view = view.at(0, lanes.index(index))
    return view


@_lowers(ops.get, ops.load, when=lambda node: _is_few(node.type))
def _read(lanes: Lanes, node: CNode, ref: Node, *indices: Node) -> Numbers:
    return _element(lanes, ref, indices).read(real_shape(node.type), lanes.mask)


@_lowers(ops.set_, ops.store, when=lambda node: _is_few(node.operands[1].type))
def _write(lanes: Lanes, node: CNode, ref: Node, value: Node, *indices: Node) -> None:
    _element(lanes, ref, indices).write(real_shape(value.type), lanes.numbers(value), lanes.mask)


@_lowers(ops.accumulate, when=lambda node: _is_numbers(node.operands[1].type))
def _accumulate(lanes: Lanes, node: CNode, ref: Node, value: Node, *indices: Node) -> None:
    _element(lanes, ref, indices).add(shape_of(value.type), lanes.numbers(value), lanes.mask)


@_lowers(ops.dim)
def _dim(lanes: Lanes, node: CNode, x: Node, axis: Node) -> Numbers:
    size = x.numeric.shape[axis.value]
    return [lanes.code.const(size) if isinstance(size, int) else lanes.view(x).sizes[axis.value]]


def _viewed(lanes: Lanes, node: CNode, view: View) -> View | Numbers:
    return view.read(real_shape(node.type), lanes.mask) if _is_few(node.type) else view


@_lowers(ops.index)
def _index(lanes: Lanes, node: CNode, x: Node, axis: Node, i: Node) -> View | Numbers:
    return _viewed(lanes, node, lanes.view(x).at(axis.value, lanes.index(i)))


@_lowers(ops.slice_, when=lambda node: node.operands[-1].func_graph is None)
def _slice(lanes: Lanes, node: CNode, x: Node, axis: Node, *span: Node) -> View | Numbers:
    start, count, step = lanes.index(span[0]), lanes.number(span[1]), span[2].value
    return _viewed(lanes, node, lanes.view(x).sliced(axis.value, start, count, step))


@_lowers(ops.real, ops.imag)
def _part(lanes: Lanes, node: CNode, z: Node) -> View | Numbers:
    position = int(node.prim is ops.imag)
    if _is_few(z.type):
        return lanes.numbers(z)[position::2]
    return _viewed(lanes, node, lanes.view(z).at(z.numeric.ndim, lanes.code.const(position)))


@_lowers(
    ops.make_complex,
    when=lambda node: (
        all(_is_few(x.type) for x in (node, *node.operands)) and not tiny.extents_clash(node)
    ),
)
def _make_complex(lanes: Lanes, node: CNode, *parts: Node) -> Numbers:
    given = list(map(lanes.numbers, parts))
    return [each[k % len(each)] for k in range(math.prod(shape_of(node.type))) for each in given]


@_lowers(ops.diagonal, when=lambda node: type(node.type) is Ref)
def _diagonal(lanes: Lanes, node: CNode, x: Node) -> View:
    return lanes.view(x).diagonal(node.numeric.ndim - 1)


def _can_move(node: CNode) -> bool:
    if _is_numbers(node.operands[0].type):
        return _gives_numbers(node) and not tiny.extents_clash(node)
    return node.prim in (ops.transpose, ops.expand_dims)


@_lowers(*tiny.MOVES, when=_can_move)
def _move(lanes: Lanes, node: CNode, x: Node, *options: Node) -> View | Numbers:
    if _is_numbers(x.type):
        numbers = lanes.numbers(x)
        return [numbers[k] for k in tiny.moved_positions(node)]
    view = lanes.view(x)
    moved = view.transposed if node.prim is ops.transpose else view.expanded
    return _viewed(lanes, node, moved(options[0].value))


# Lists


def _is_tape(rows: Node) -> bool:
    """The lanes can keep in step on one, since a row is only ever found from its loop's first."""
    is_made_here = isinstance(rows, CNode) and TAPE.is_on(rows) and isinstance(rows.type, Rows)
    return is_made_here and all(map(_is_few, rows.type.fields))  # type: ignore[attr-defined]


@_lowers(ops.rows_new, when=_is_tape)
def _new_tape(lanes: Lanes, node: CNode, _: Node) -> Tape:
    return lanes.tapes[node].cleared()


@_lowers(
    ops.rows_append,
    when=lambda node: (
        _is_tape(node.operands[0]) and all(_is_few(x.type) for x in node.operands[1:])
    ),
)
def _push(lanes: Lanes, node: CNode, tape: Node, *values: Node) -> None:
    lanes.tapes[tape].push(node, list(map(lanes.numbers, values)))


@_lowers(ops.rows_length)
def _rows_length(lanes: Lanes, node: CNode, given: Node) -> Numbers:
    return [lanes.tapes[given].length if given in lanes.tapes else rows.length(lanes.f, given)]


@_lowers(ops.rows_get, when=lambda node: type(node.type) is Scalar or _is_tape(node.operands[0]))
def _rows_get(lanes: Lanes, node: CNode, given: Node, row: Node, field: Node) -> Numbers:
    if given in lanes.tapes:
        column = lanes.tapes[given].column(field.value)
    else:
        column = View.shared(rows.column(lanes.f, given, field.value), lanes.count)
    return column.at(0, lanes.index(row)).read(real_shape(node.type), lanes.mask)
