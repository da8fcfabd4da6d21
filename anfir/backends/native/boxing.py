"""Calls of NumPy and Python from native code, and the machine values of their results."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, F64, I32, I64, PTR, WORD, form_of
from anfir.backends.native.arrays import Array, Held, dense_strides, forms
from anfir.backends.native.boxer import Boxer, Maker, is_plain
from anfir.backends.native.function import Function, Placement
from anfir.backends.native.runtime import special
from anfir.backends.native.runtime.gil import take_error
from anfir.backends.native.runtime.memory import OBJECT_WORD, Block, drop_object
from anfir.backends.native.runtime.ndarrays import NDArray, api, quietly
from anfir.calling.replay.sites import site_in
from anfir.ir import CNode
from anfir.ir.types import FLOAT, OBJECT, STATIC, Numeric, Scalar, is_tiny
from anfir.ops import layouts
from anfir.ops.boxing import assemble, failed_attempt
from anfir.ops.effects import conformed

_MAKE_TEXT = format, str.format, str, repr
_MOST_COPIED = 4096  # bytes; for so few, a copy costs less than holding NumPy's array


def unbox_array(type_: Numeric, array: Val, block: Val) -> Array:
    shape, strides = array.load(PTR, NDArray.SHAPE), array.load(PTR, NDArray.STRIDES)
    sizes, steps = (tuple(x.load(I64, k) for k in range(type_.ndim)) for x in (shape, strides))
    return Array(type_.dtype, block, array.load(PTR, NDArray.DATA), sizes, steps)


def _may_warn(layout: layouts.Layout) -> bool:
    """Whether NumPy's error state matters. The program's own calls keep the caller's."""
    match layout:
        case layouts.Invoke(_, layouts.Tuple([layouts.Constant(function), args, kwargs])):
            items = [*getattr(args, "items", [args]), *getattr(kwargs, "items", [kwargs])]
            is_on_numbers = all(x is layouts.PYTHON_NUMBER or _is_text(x) for x in items)
            return not (is_on_numbers and any(function is x for x in _MAKE_TEXT))
    return site_in(layout) is None


def _is_text(layout: layouts.Layout) -> bool:
    return isinstance(layout, layouts.Constant) and type(layout.value) is str


def _result(boxer: Boxer, node: CNode, values: Sequence[Held], is_direct: bool) -> Val:
    """What the primitive's implementation gives. A numeric result is an array of its dtype."""
    prim, type_ = node.prim, node.type
    assert isinstance(prim, ops.Primitive)
    types = [x.type for x in node.operands if x.type is not STATIC]

    def constant(value: object) -> Maker:
        return functools.partial(boxer.constant, value)

    def evaluated() -> Val:
        leaves = iter(boxer.leaves(types, values))
        operands = [constant(x.value) if x.type is STATIC else next(leaves) for x in node.operands]
        if not (call := ops.PythonCall.of(node)):
            return boxer.call(prim.evaluate, operands)
        if is_plain(call.layout):
            return boxer.plain(call.layout, zip(types, values, strict=True))
        return boxer.call(assemble, [operands[0], *operands[2:]])

    if is_direct or not isinstance(type_, Numeric):
        return evaluated()
    order = constant("C" if is_tiny(type_) else "K")
    if prim is ops.python:
        return boxer.call(conformed, [evaluated, constant(type_), order])
    return boxer.call(np.asarray, [evaluated, constant(type_.dtype), order])


def call_numpy(function: Function, node: CNode, is_direct: bool = False) -> Held | None:
    """Run a primitive that has no native form by its NumPy implementation.

    is_direct: that emits no warning, and gives a C-ordered array.
    """
    code, prim, type_ = function.code, node.prim, node.type
    assert isinstance(prim, ops.Primitive)
    dynamic = [x for x in node.operands if x.type is not STATIC]
    may_enter = code.call(BIT, "anfir_enter_python", function.context)
    function.fail_if(~may_enter, node)
    if type_ == FLOAT and special.address(prim.name):
        numbers = function.scalars(dynamic)
        value = code.call(F64, api(code, prim.name), *numbers, code.const(0, I32))
        function.fail_if(code.call(PTR, "PyErr_Occurred") != 0, node)  # under `special.errstate`
        return value
    boxer, types = Boxer(code), [x.type for x in dynamic]
    values = [function.array(x) if is_tiny(x.type) else function.held(x) for x in dynamic]
    may_warn = _may_warn(node.operands[0].value) if prim is ops.python else not is_direct

    def run() -> Val:
        boxer.prepare(types)
        with quietly(code) if may_warn else contextlib.nullcontext():
            result = _result(boxer, node, values, is_direct)
        boxer.finish()
        return result

    result = despite_signals(function, node, run) if function.unit.hears_signals else run()
    function.fail_if(result == 0, node)
    held = unboxed(function, node, result, is_ours=True)
    code.do("Py_DecRef", result)
    return held


def despite_signals(function: Function, node: CNode, run: Callable[[], Val]) -> Val:
    """Python runs a signal's handler in whatever code it is in, which may be our own.

    An attempt has then failed with that exception. Work without effects is done again, while the
    exception waits. If the exception was the work's own, it comes again. See Note [Signals].
    """
    code, call = function.code, ops.PythonCall.of(node)
    result = code.variable(run())
    if call and isinstance(call.layout, layouts.Attempt):
        with code.when(result.get() == 0, rare=True):
            error = take_error(code)
            result.set(Boxer(code).call(failed_attempt, [lambda: error]))
    elif _may_run_again(node):
        with code.when(result.get() == 0, rare=True):
            with code.when(code.call(BIT, "anfir_defer_error", function.context)):
                result.set(run())
    return result.get()


def _may_run_again(node: CNode) -> bool:
    assert node.prim is not None
    if (call := ops.PythonCall.of(node)) and layouts.reads_attempt(call.layout):
        return True
    effect = node.prim.effect_of(node)
    return not (effect.memory or effect.io or node.prim is ops.raise_)


def holding(function: Function, node: CNode, found: Val) -> Val:
    """A block with a reference of its own to a Python object."""
    block = function.allocate_block(node, WORD)
    block.store(Boxer(function.code).shared(found), OBJECT_WORD)
    block.store(drop_object(function.code), Block.DESTRUCTOR)
    return block


def unboxed(function: Function, node: CNode, result: Val, is_ours: bool = False) -> Held | None:
    """The value of `node`, from an object that is an array of its dtype if it is numeric.

    is_ours: the reference is the caller's own, and is about to be dropped.
    """
    type_ = node.type
    if type_ == OBJECT:
        return holding(function, node, result)
    if not isinstance(type_, Numeric):
        return None
    if isinstance(type_, Scalar) or is_tiny(type_):
        form = forms(type_)[0] if type_.ndim else form_of(type_.dtype)
        return result.load(PTR, NDArray.DATA).load(form)
    array = unbox_array(type_, result, result)
    if is_ours and type(function.unit.placement) is Placement:  # a GPU mirrors whole blocks
        return _taken_over(function, node, array)
    return function.dense_copy(node, array)


def _taken_over(function: Function, node: CNode, array: Array) -> Array:
    """The memory of an ndarray that nothing else can reach, or else a copy of it."""
    code, result = function.code, array.block
    strides, length = dense_strides(code, array.dtype, array.sizes)
    donor = code.call(PTR, "anfir_sole_owner", result)

    def in_place() -> Array:
        block = holding(function, node, donor)
        block.store(length, Block.LENGTH)
        return array._replace(block=block, strides=strides)

    is_taken = (length > _MOST_COPIED) & (donor != 0)
    taken = function.either(node.type, is_taken, in_place, lambda: function.dense_copy(node, array))
    assert isinstance(taken, Array)
    return taken
