"""Translates functions: statements in order, branches, loops and calls."""

import functools
import itertools
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.structure import callee_of, functions, regions
from anfir.backends.llvm.code import Module, Val, Variable
from anfir.backends.llvm.forms import BIT, I64, PTR
from anfir.backends.marks import LANES
from anfir.backends.native import arrays, pieces
from anfir.backends.native.arrays import Array, Held, gathered
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.entry.vectorcall import MAIN
from anfir.backends.native.function import Function, Placement, Unit
from anfir.backends.native.lifetimes import borrows, releases
from anfir.backends.native.loops.lanes import run_in_lanes
from anfir.backends.native.loops.matmul import multiply
from anfir.backends.native.loops.segments import run_segment
from anfir.backends.native.operations import emitter, native, rows, tiny
from anfir.backends.native.parallel import parallel_call, try_in_parallel
from anfir.backends.native.runtime.memory import Context, is_stack_full
from anfir.backends.native.storage import Storage
from anfir.calling.budget import default_budget
from anfir.ir import CNode, FuncGraph, Node, free_variables, statements, tuple_getitem, update_state
from anfir.ir.types import (
    BOOL,
    STATIC,
    Ref,
    Scalar,
    Tensor,
    Tuple,
    Type,
    has_few_elements,
    is_float,
    is_tiny,
)
from anfir.ops.attributes import DENSE, PAST_BUDGET, REPLAY, RESTART, SEGMENT, TAPE
from anfir.ops.elementwise import has_scalar_form
from anfir.ops.matrix_products import matmul_stacks
from anfir.passes.fusion.axes import is_loopless


def translate(root: FuncGraph, placement: Placement) -> Unit:
    called = [function for function in functions(root) if not SEGMENT.of(function)]
    names = {function: f"function{k}" if k else MAIN for k, function in enumerate(called)}
    unit = Unit(Module("program"), free_variables(root), names, Storage(root), placement)
    unit.hears_signals = any(node.prim is ops.defer_signals for node in statements(root))
    if PAST_BUDGET.of(root) in (RESTART, REPLAY) and any(map(TAPE.is_on, statements(root))):
        unit.tape_limit = default_budget()
    for graph, name in names.items():
        types = [parameter.type for parameter in graph.arguments]
        if graph is root:  # its arguments come in memory, however many they are
            code = unit.module.function(name, BIT, [PTR, I64, PTR, PTR])
            given = arrays.load_all(types, code.parameters[3])
        else:
            forms = [form for type_ in types for form in arrays.forms(type_)]
            code = unit.module.function(name, BIT, [PTR, I64, PTR, *forms], private=True)
            parts = iter(code.parameters[3:])
            given = [arrays.unflatten(type_, parts) for type_ in types]
        function = Function(unit, code)
        for k, (parameter, held) in enumerate(zip(graph.arguments, given, strict=True)):
            permutation = DENSE.of(graph).get(k)
            function.bind(parameter, held)
            if permutation and isinstance(array := function.held(parameter), Array):
                function.values[parameter] = arrays.laid_out(array, permutation)
        if graph is root:
            assert isinstance(graph.result, CNode)
            placement.begin(function, graph.result, [x for x in given if isinstance(x, Array)])
        results = _body(function, graph, [result.type for result in graph.results])
        arrays.store_all(results, code.parameters[2])
        function.finish()
        if function.frame is not None:
            function.frame.allocate()
    return unit


def _body(
    f: Function, graph: FuncGraph, types: Sequence[Type], owned: Sequence[Node] = ()
) -> list[Held]:
    """Gives the results as values of these types, with a count on each."""
    schedule = releases(graph, f.unit.free, list(owned), f.unit.storage.on_stack)

    def release_after(user: Node | None, f: Function = f) -> None:
        for node, position in schedule.get(user, ()):
            held = f.values[node] if position is None else f.values[node][position]
            block = arrays.block_of(held)
            assert block is not None
            (own,) = arrays.flatten(f.own(block))
            if node in f.unit.storage.local_lists:
                rows.release_from_stack(own)
            else:
                f.code.do("anfir_release", own)

    release_after(None)
    steps = list(itertools.takewhile(lambda node: node is not graph.result, graph.order))
    for piece, nodes in pieces.runs(f, graph, steps):
        for node in nodes:
            if node.prim is not update_state:
                on_host = functools.partial(_statement, piece, node)
                piece.bind(node, f.unit.placement.statement(piece, node, on_host))
                release_after(node, piece)
    assert isinstance(graph.result, CNode)
    results = [f.passed(graph.result, *pair) for pair in zip(graph.results, types, strict=True)]
    release_after(graph.result)
    return results


def numpy_reason(node: CNode) -> str:
    """Why native code calls back into NumPy for this node, if it does."""
    if node.prim is ops.sum_to and not is_tiny(node.operands[0].type):
        return "only when an axis turns out to have been broadcast at run time"
    if emitter(node) or not isinstance(node.prim, ops.Primitive):
        return ""
    return (
        "it works on Python's own objects"
        if node.prim in (ops.python, ops.print_, ops.raise_)
        else "it has no native form"
    )


def _statement(f: Function, node: CNode) -> object:
    emit = emitter(node)
    result = emit(f, node, *node.operands) if emit else call_numpy(f, node)
    if isinstance(result, Array) and is_tiny(node.type):  # its operand's type did not show that
        array, result = result, gathered(result, arrays.shape_of(node.type))
        if not borrows(node):
            f.code.do("anfir_release", array.block)
    return result


@native(
    ops.Elementwise,
    when=lambda node: type(node.type) is Scalar and has_scalar_form(node),
)
def _element(f: Function, node: CNode, *operands: Node) -> object:
    assert isinstance(node.prim, ops.Elementwise)
    return node.prim.scalar(
        f.elements, *(x.value if x.type is STATIC else f.scalar(x) for x in operands)
    )


@native(tuple_getitem)
def _item(f: Function, node: CNode, whole: Node, position: Node) -> object:
    return f.item(whole, position.value)


class Slots:
    """Variables for values that several paths supply."""

    def __init__(self, f: Function, types: Sequence[Type]) -> None:
        self.types = types
        self._variables = [Variable(f.code, form) for t in self.types for form in arrays.forms(t)]

    def set(self, values: Sequence[Held]) -> None:
        parts = (part for held in values for part in arrays.flatten(held))
        for variable, part in zip(self._variables, parts, strict=True):
            variable.set(part)

    def get(self) -> list[Held]:
        parts = iter([variable.get() for variable in self._variables])
        return [arrays.unflatten(type_, parts) for type_ in self.types]


def _result_types(node: CNode) -> Sequence[Type]:
    assert isinstance(node.type, Tuple)
    return node.type.items


@native(ops.cond)
def _cond(f: Function, node: CNode, *_: Node) -> list[Held]:
    if rows.append_if(f, node):
        return []
    code, slots, cond = f.code, Slots(f, _result_types(node)), ops.Cond(node)
    done = code.label()
    with code.when(f.scalar(cond.test)):
        slots.set(_body(f, cond.if_true, slots.types))
        code.jump(done)
    slots.set(_body(f, cond.if_false, slots.types))
    code.begin(done)
    return slots.get()


def _is_heavy(node: CNode) -> bool:
    is_large = type(node.type) in (Tensor, Ref) and not has_few_elements(node.type)
    is_view = node.is_view or node.prim in (tuple_getitem, ops.rows_get)
    is_kernel = node.prim is ops.fused and not is_loopless(node)
    return node.prim in (None, ops.loop) or is_kernel or (is_large and not is_view)


@native(ops.loop)
def _loop(f: Function, node: CNode, *_: Node) -> list[Held]:
    code, slots, loop = f.code, Slots(f, _result_types(node)), ops.Loop(node)
    body, carried = loop.body, loop.carried
    is_quick = not any(_is_heavy(inner) for graph in regions(body) for inner in graph.order)
    slots.set(
        [f.passed(node, *pair) for pair in zip(loop.initial_values, slots.types, strict=True)]
    )
    done = code.label()
    if call := parallel_call(loop):
        try_in_parallel(f, loop, call, done)
    with code.count(0, f.scalar(loop.trip_count)) as i:
        f.values[loop.counter] = i
        for parameter, held, type_ in zip(carried, slots.get(), slots.types, strict=True):
            f.bind(parameter, f.converted(node, held, type_, parameter.type))
        go_on, *following = _body(f, body, [BOOL, *slots.types], carried)
        assert isinstance(go_on, Val)
        slots.set(following)
        code.jump_if(~go_on, done)
        f.look_for_signals(node, i, 1, not is_quick)
    code.begin(done)
    return slots.get()


@native(ops.loop, when=LANES.is_present)
def _loop_in_lanes(f: Function, node: CNode, *_: Node) -> list[Val]:
    return run_in_lanes(f, node)


@native(None)
def _call(f: Function, node: CNode, *_: Node) -> list[Held]:
    code, callee = f.code, callee_of(node)
    assert isinstance(node.type, Tuple)
    returned = [result.type for result in callee.results]
    results = code.words(arrays.word_count(returned))
    too_deep = f.depth >= f.context.load(I64, Context.MAX_DEPTH)
    f.fail_if(too_deep | is_stack_full(f.context), node)
    f.poll(node)
    given, temporaries = f.arguments(node, callee)
    arguments = (part for held in given for part in arrays.flatten(held))
    ok = code.call(BIT, f.unit.names[callee], f.context, f.depth + 1, results, *arguments)
    f.fail_if(~ok, node)
    for array in temporaries:
        code.do("anfir_release", array.block)
    each = zip(arrays.load_all(returned, results), returned, node.type.items, strict=True)
    return [f.converted(node, *triple) for triple in each]


@native(ops.fused)
def _fused(f: Function, node: CNode, segment: Node, *given: Node) -> list[Held]:
    if not is_loopless(node):
        return run_segment(f, node)
    f.values.update(zip(segment.value.arguments, map(f.held, given), strict=True))
    return _body(f, segment.value, [result.type for result in segment.value.results])


def is_for_gemm(node: CNode) -> bool:
    return is_float(node.type) and not tiny.is_product(node)


native(ops.matmul, ops.matmul_add, matmul_stacks, when=is_for_gemm)(multiply)
