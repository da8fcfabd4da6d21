"""Writes the two paths of each array operation, and the tests between them. See Note [GPU]."""

import functools
import operator
import os
from collections.abc import Callable, Sequence

from anfir import ops
from anfir.backends.cuda.jobs import JOBS, Job, element_count
from anfir.backends.cuda.kinds import Kind, kind_of
from anfir.backends.cuda.mirrors import Use
from anfir.backends.cuda.session import Operation, Work
from anfir.backends.cuda.transfers import (
    begin,
    bring,
    bring_operands,
    call_python,
    is_ahead,
    state_of,
    written_by,
)
from anfir.backends.cuda.work import moves
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, form_of
from anfir.backends.native.arrays import Array, Held, flatten
from anfir.backends.native.control import Slots
from anfir.backends.native.function import Function, Placement
from anfir.ir import CNode
from anfir.ir.types import NOTHING, Numeric, Ref, Scalar, Tuple, Type


def least_elements() -> int:
    """Of an operation that is worth starting a kernel for."""
    given = os.environ.get("ANFIR_CUDA_MIN_ELEMENTS", "65536")
    if not given.isdecimal():
        raise ValueError(f"ANFIR_CUDA_MIN_ELEMENTS must be a whole number, not {given!r}")
    return max(int(given), 1)


class DevicePlacement(Placement):
    def __init__(self) -> None:
        self._least = least_elements()
        self._is_on_host = False  # the statement in hand has its arrays there, and must keep them
        self._node: CNode

    def begin(self, f: Function, at: CNode, inputs: Sequence[Array]) -> None:
        begin(f, at, inputs)

    def are_on_host(self, f: Function, arrays: Sequence[Array]) -> Val:
        return functools.reduce(
            operator.and_, (state_of(x) == 0 for x in arrays), f.code.const(True, BIT)
        )

    def statement(self, f: Function, node: CNode, on_host: Callable[[], object]) -> object:
        self._node, kind = node, kind_of(node)
        if self._is_on_host or kind is Kind.DESCRIBES:
            result = on_host()
            if node.prim is ops.empty and isinstance(result, Array):
                self._transfer(f, moves.reserve, [result], lambda: None)
            return result
        if kind is Kind.HOST:
            return self._on_host(f, node, on_host)
        job = JOBS[kind](f, node)
        types = (
            node.type.items
            if isinstance(node.type, Tuple)
            else [node.type] * (node.type != NOTHING)
        )
        slots, done = Slots(f, types), f.code.label()
        held = [x for x in map(f.held, job.operands) if isinstance(x, Array)]
        with f.code.when(self._is_worth_it(job.elements, held)):
            _offload(f, node, job, slots, done)
        result = self._on_host(f, node, on_host)
        if isinstance(result, Array | Val):
            result = [result]
        slots.set(result if isinstance(result, list) else [])
        f.code.begin(done)
        return slots.get() if isinstance(node.type, Tuple) else next(iter(slots.get()), None)

    def _is_worth_it(self, elements: Val, arrays: Sequence[Array]) -> Val:
        is_there = functools.reduce(operator.or_, map(is_ahead, arrays), elements >= self._least)
        return (elements > 0) & is_there

    def _on_host(self, f: Function, node: CNode, on_host: Callable[[], object]) -> object:
        bring_operands(f, node)
        self._is_on_host = True
        result = on_host()
        self._is_on_host = False
        return result

    def before_reading(self, f: Function, at: CNode, array: Array) -> None:
        bring(f, at, array, Use.READ)

    def copy(self, f: Function, target: Array, source: Array, on_host: Callable[[], None]) -> None:
        self._transfer(f, moves.Copy(source.dtype), [source, target], on_host)

    def fill(self, f: Function, target: Array, zero: float, on_host: Callable[[], None]) -> None:
        self._transfer(f, moves.Fill(target.dtype, zero), [target], on_host)

    def _transfer(
        self, f: Function, work: Work, arrays: Sequence[Array], on_host: Callable[[], None]
    ) -> None:
        """The last array is a new buffer, which the work fills from the others."""
        if self._is_on_host:
            return on_host()
        code, (*sources, target), done = f.code, arrays, f.code.label()
        with code.when(self._is_worth_it(element_count(code, target.sizes), sources)):
            uses = [*(Use.READ for _ in sources), Use.OVERWRITE]
            code.jump_if(_run(f, self._node, work, arrays, uses), done)
        for source in sources:
            bring(f, self._node, source, Use.READ)
        on_host()
        code.begin(done)


def _run(
    f: Function,
    at: CNode,
    work: Work,
    arrays: Sequence[Array],
    uses: Sequence[Use],
    numbers: Sequence[Val] = (),
) -> Val:
    described = [(x.dtype, len(x.sizes), use) for x, use in zip(arrays, uses, strict=True)]
    words = [*(word for x in arrays for word in flatten(x)), *numbers]
    return call_python(f, at, Operation(work, described), words)


def _offload(f: Function, node: CNode, job: Job, slots: Slots, done: str) -> None:
    """Jumps to `done` with the results in `slots`, unless the device leaves the work to us."""
    dtypes = (x.dtype for x in slots.types if isinstance(x, Numeric))
    results = [f.allocate(node, *pair) for pair in zip(dtypes, job.results, strict=True)]
    written = written_by(node)
    uses = [Use.UPDATE if x in written else Use.READ for x in job.operands]
    uses += [Use.OVERWRITE] * len(results)
    with f.code.when(
        _run(f, node, job.work, [*map(f.array, job.operands), *results], uses, job.numbers)
    ):
        slots.set([_as_value(f, node, *pair) for pair in zip(results, slots.types, strict=True)])
        f.code.jump(done)
    for result in results:
        f.code.do("anfir_release", result.block)


def _as_value(f: Function, node: CNode, array: Array, type_: Type) -> Held:
    if type(type_) is not Scalar:
        return f.converted(node, array, Ref(array.dtype), type_)
    bring(f, node, array, Use.READ)
    number = array.data.load(form_of(array.dtype))
    f.code.do("anfir_release", array.block)
    return number
