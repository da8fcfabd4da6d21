"""Translates functions: statements in order, branches, loops and calls."""

from collections.abc import Callable, Sequence

from anfir import ops
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Held
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.code import Module, Variable
from anfir.backends.native.function import Function, Unit
from anfir.backends.native.lifetimes import releases
from anfir.backends.native.operations import OPERATIONS, native, retained
from anfir.backends.native.parallel import parallel_call, try_in_parallel
from anfir.backends.native.runtime import blas
from anfir.backends.native.runtime.memory import Context
from anfir.backends.native.segments import run_segment
from anfir.backends.native.values import BIT, I64, PTR, Val
from anfir.ir import CNode, FuncGraph, Node, free_variables, tuple_getitem, update_state
from anfir.ir.types import STATIC, Scalar, Tuple, Type, is_float
from anfir.passes.structure import functions, regions

MAIN = "anfir_main"
# How often a loop looks for Ctrl-C: one of scalars alone, and any other.
_QUICK_TRIPS, _SLOW_TRIPS = 1 << 16, 256


def translate(root: FuncGraph) -> Unit:
    called = [function for function in functions(root) if not function.flags.get("segment")]
    names = {function: f"function{k}" if k else MAIN for k, function in enumerate(called)}
    unit = Unit(Module("program"), free_variables(root), names)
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
        function.values.update(zip(graph.arguments, given, strict=True))
        arrays.store_all(_body(function, graph), code.parameters[2])
        function.finish()
    return unit


def _body(f: Function, graph: FuncGraph, owned: Sequence[Node] = ()) -> list[Held]:
    """Gives the results, with a count on each."""
    schedule = releases(graph, f.unit.free, list(owned))

    def release_after(user: Node | None) -> None:
        for node, position in schedule.get(user, ()):
            block = arrays.block_of(
                f.values[node] if position is None else f.values[node][position]
            )
            assert block is not None
            f.code.do("anfir_release", block)

    release_after(None)
    for node in graph.order:
        if node is graph.result:
            break
        if node.prim is not update_state:
            f.values[node] = _statement(f, node)
            release_after(node)
    results = [retained(f.held(result)) for result in graph.results]
    release_after(graph.result)
    return results


def _emitter(node: CNode) -> Callable[..., object] | None:
    prim = node.prim
    if isinstance(prim, ops.Elementwise):
        return _element if prim.has_scalar_form and type(node.type) is Scalar else None
    if prim is ops.matmul and not (is_float(node.type) and blas.routines()):
        return None
    return OPERATIONS.get(prim)


def numpy_reason(node: CNode) -> str:
    """Why native code calls back into NumPy for this node, if it does."""
    if node.prim is ops.sum_to:
        return "only when an axis turns out to have been broadcast at run time"
    if _emitter(node) or not isinstance(node.prim, ops.Primitive):
        return ""
    if node.prim is ops.matmul:
        return "BLAS multiplies only floats" if blas.routines() else "NumPy's BLAS was not found"
    return (
        "it works on Python's own objects"
        if node.prim in (ops.python, ops.print_, ops.raise_)
        else "it has no native form"
    )


def _statement(f: Function, node: CNode) -> object:
    emit = _emitter(node)
    return emit(f, node, *node.operands) if emit else call_numpy(f, node)


def _element(f: Function, node: CNode, *operands: Node) -> object:
    assert isinstance(node.prim, ops.Elementwise)
    return node.prim.scalar(
        f.elements, *(x.value if x.type is STATIC else f.scalar(x) for x in operands)
    )


@native(tuple_getitem)
def _item(f: Function, node: CNode, whole: Node, position: Node) -> object:
    return f.values[whole][position.value]


class _Slots:
    """Variables for values that several paths supply."""

    def __init__(self, f: Function, node: CNode) -> None:
        assert isinstance(node.type, Tuple)
        self._types: Sequence[Type] = node.type.items
        self._variables = [Variable(f.code, form) for t in self._types for form in arrays.forms(t)]

    def set(self, values: Sequence[Held]) -> None:
        parts = (part for held in values for part in arrays.flatten(held))
        for variable, part in zip(self._variables, parts, strict=True):
            variable.set(part)

    def get(self) -> list[Held]:
        parts = iter([variable.get() for variable in self._variables])
        return [arrays.unflatten(type_, parts) for type_ in self._types]


@native(ops.cond)
def _cond(f: Function, node: CNode, *_: Node) -> list[Held]:
    code, slots, (if_true, if_false) = f.code, _Slots(f, node), node.subgraphs
    done = code.label()
    with code.when(f.scalar(node.operands[0])):
        slots.set(_body(f, if_true))
        code.jump(done)
    slots.set(_body(f, if_false))
    code.begin(done)
    return slots.get()


def _check_signals(f: Function, node: CNode) -> None:
    f.fail_if(~f.code.call(BIT, "anfir_poll", f.context), node)


def _poll(f: Function, node: CNode) -> None:
    left = f.context.load(I64, Context.POLL) - 1
    f.context.store(left, Context.POLL)
    with f.code.when((left & (_SLOW_TRIPS - 1)) == 0, rare=True):
        _check_signals(f, node)


@native(ops.loop)
def _loop(f: Function, node: CNode, *_: Node) -> list[Held]:
    code, slots, body = f.code, _Slots(f, node), node.subgraphs[0]
    counter, *carried = body.arguments
    heavy = (None, ops.loop, ops.fused, ops.matmul)
    is_quick = not any(inner.prim in heavy for graph in regions(body) for inner in graph.order)
    slots.set([retained(f.held(x)) for x in node.operands[2:]])
    done = code.label()
    if call := parallel_call(node):
        try_in_parallel(f, node, call, done)
    with code.count(0, f.scalar(node.operands[1])) as i:
        f.values[counter] = i
        f.values.update(zip(carried, slots.get(), strict=True))
        go_on, *following = _body(f, body, carried)
        assert isinstance(go_on, Val)
        slots.set(following)
        code.jump_if(~go_on, done)
        if is_quick:
            with code.when(((i + 1) & (_QUICK_TRIPS - 1)) == 0, rare=True):
                _check_signals(f, node)
        else:
            _poll(f, node)
    code.begin(done)
    return slots.get()


@native(None)
def _call(f: Function, node: CNode, *_: Node) -> list[Held]:
    code, callee = f.code, node.subgraphs[0]
    assert isinstance(node.type, Tuple)
    results = code.words(arrays.word_count(node.type.items))
    too_deep = f.depth >= f.context.load(I64, Context.MAX_DEPTH)
    f.fail_if(too_deep | (results < f.context.load(PTR, Context.STACK_LIMIT)), node)
    _poll(f, node)
    arguments = (part for x in node.operands for part in arrays.flatten(f.held(x)))
    ok = code.call(BIT, f.unit.names[callee], f.context, f.depth + 1, results, *arguments)
    f.fail_if(~ok, node)
    return arrays.load_all(node.type.items, results)


native(ops.fused)(run_segment)
