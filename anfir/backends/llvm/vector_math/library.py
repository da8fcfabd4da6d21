"""Calls of C's math library: for single numbers, and for lanes that have no inlined form."""

from collections.abc import Sequence

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64, Form

_RESULTS = -1  # the number of their buffer; the operands count from 0


def call(name: str, operands: Sequence[Val]) -> Val:
    code, form = operands[0].code, operands[0].form
    if form.lanes > 1:
        results = _buffer(operands[0], _RESULTS)
        _call_for_lanes(
            name, operands, code.const(2**form.lanes - 1, Form("u", form.width)), results
        )
        return results.load(form)
    if form.kind != "f":
        return code.call(I64, f"anfir_int_{name}", *(x.to(I64) for x in operands)).to(form)
    return code.call(form, name + "f" * (form.bits == 32), *operands)


def unless(is_ordinary: Val, inlined: Val, name: str, *operands: Val) -> Val:
    """`inlined` in the ordinary lanes, and the library's result in the others."""
    code, form = inlined.code, inlined.form
    chosen = code.op(
        Form("u", form.width), f"bitcast {~is_ordinary.padded_with(True)} to i{form.width}"
    )
    result = code.variable(inlined)
    with code.when(chosen != 0, rare=True):
        results = _spilled(inlined, _RESULTS)
        _call_for_lanes(name, operands, chosen, results)
        result.set(results.load(form))
    return result.get()


def _buffer(like: Val, number: int) -> Val:
    return like.code.scratch(f"[{like.form.lanes} x {like.form.in_memory.element}]", number)


def _spilled(x: Val, number: int) -> Val:
    buffer = _buffer(x, number)
    buffer.store(x)
    return buffer


def _call_for_lanes(name: str, operands: Sequence[Val], chosen: Val, results: Val) -> None:
    """`chosen` has a bit for each lane, and is not zero. A loop keeps the code short."""
    code = chosen.code
    buffers = [(_spilled(x, k), x.form.times(1)) for k, x in enumerate(operands)]
    pending = code.variable(chosen)
    with code.forever() as done:
        lanes = pending.get()
        lowest = code.call(lanes.form, f"llvm.cttz.{lanes.form.suffix}", lanes, code.const(1, BIT))
        position = lowest.to(I64)
        arguments = [_cell(buffer, position, form).load(form) for buffer, form in buffers]
        result = call(name, arguments)
        _cell(results, position, result.form).store(result)
        remaining = lanes & (lanes - 1)
        pending.set(remaining)
        code.jump_if(remaining == 0, done)


def _cell(buffer: Val, position: Val, form: Form) -> Val:
    return buffer + position * (form.in_memory.bits // 8)
