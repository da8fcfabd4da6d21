"""Turns a finished anfir graph into an ONNX model.

Note [Failed checks]

ONNX has no exceptions, so the model has a last output, `status`. It is `[0]`, or the number of the
first check that failed and then the details of its message. Code after a check relies on it, for
instance to index within bounds. So each run of nodes between two checks is put in an `If` on the
status, and a loop stops once the status is set. The runs follow one another and do not nest, since
protobuf limits the depth of a model.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from anfir import CompileError, ir, ops
from anfir.ir.types import Object, Ref, Rows, Scalar, Static, Tensor, Tuple
from anfir.ops import layouts
from anfir_onnx.aliases import nested
from anfir_onnx.arrays import ARRAYS
from anfir_onnx.builder import BOOL, INT, Builder, Kind, Value, element_type
from anfir_onnx.elementwise import ELEMENTWISE, computable
from anfir_onnx.errors import Failure, Unsupported, place, refusal
from anfir_onnx.memory import Memory

OPSET, IR_VERSION = 21, 10
STATUS = "status"
_STRUCTURE = (ir.update_state, ir.depend, ir.make_tuple)
_ORDERS = (ops.stride_code, ops.result_order)
Block = Callable[[], Sequence[Value]]


def _may_raise(nodes: list[ir.CNode]) -> bool:
    return any(node.prim in (ops.check, ops.raise_) for node in nested(nodes))


def _runs(graph: ir.FuncGraph) -> list[list[ir.CNode]]:
    """The nodes of a graph, cut after each one that may raise."""
    runs: list[list[ir.CNode]] = [[]]
    for node in graph.order:
        if node.prim not in _STRUCTURE:
            runs[-1].append(node)
            if _may_raise([node]):
                runs.append([])
    return [run for run in runs if run]


def _uses(nodes: list[ir.CNode]) -> Iterator[ir.Node]:
    for node in nested(nodes):
        yield from node.operands
        for graph in node.subgraphs:
            yield from graph.results


@contextmanager
def _blaming(node: ir.CNode) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        raise refusal(node, str(error)) from None


class Translator:
    def __init__(self, graph: ir.FuncGraph) -> None:
        self.graph, self.builder = graph, Builder()
        self.memory = Memory(self.builder, graph)
        self.values: dict[ir.Node, Sequence[Value]] = {}
        self.failures: list[Failure] = []
        self.inputs: dict[ir.Node, Value] = {}

    def model(self) -> onnx.ModelProto:
        graph = self.builder.graph([], self._entry)
        for argument, x in self.inputs.items():
            shape = argument.numeric.shape
            graph.input.append(helper.make_tensor_value_info(x.name, element_type(x.dtype), shape))
        names = [*(f"result.{i}" for i in range(len(self.graph.results))), STATUS]
        for name, output, node in zip(names, graph.output, graph.node[-len(names) :], strict=True):
            output.name = node.output[0] = name
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="anfir"
        )
        failures = [[x.error.__name__, [*map(str, x.args)], x.place] for x in self.failures]
        helper.set_model_props(model, {"failures": json.dumps(failures)})
        return model

    def _entry(self) -> list[Value]:
        memory, b = self.memory, self.builder
        memory.state[STATUS] = b.constant([0], INT)
        for heap, dtype in memory.aliases.heaps.items():
            memory.state[heap] = b.blank(Kind(dtype, 1))
        for node in nested(list(self.graph.order)):
            with _blaming(node):
                self._screen(node)
                for key, kind in memory.parts(node).items():
                    memory.state[key] = memory.state.get(key) or b.blank(kind)
        for argument in self.graph.arguments:
            self._add_input(argument)
        results = self.graph.results
        for result in results:
            if isinstance(result.type, Rows | Object):
                reason = "a model cannot return a list of run-time length or a Python object"
                if isinstance(result, ir.CNode):
                    raise refusal(result, reason)
                raise CompileError(f"cannot export to ONNX: {reason}\n  {place(result)}")
        outputs = [
            replace(memory.read(node, x), ndim=x.ndim)
            for node, x in zip(results, self._block(self.graph), strict=True)
        ]
        return [*outputs, memory.state[STATUS]]

    def _screen(self, node: ir.CNode) -> None:
        """Memory orders are not computed, so they may only choose the layout of a new buffer."""
        if node.prim not in (ops.result_order, ops.new_in_order):
            for x in node.operands:
                if isinstance(x, ir.CNode) and x.prim in _ORDERS:
                    raise refusal(x, "the result depends on a memory order")

    def _add_input(self, argument: ir.Node) -> None:
        """Python objects, lists and complex arrays are left out, and refused if a node uses one."""
        type_ = argument.type
        if not isinstance(type_, Scalar | Tensor | Ref) or type_.dtype.kind == "c":
            return
        name = re.sub(r"\W+", "_", argument.debug_info.label).strip("_") or "input"
        while name == STATUS or any(x.name == name for x in self.inputs.values()):
            name += "_"
        self.inputs[argument] = x = Value(self.builder, name, type_.dtype, type_.ndim)
        self.values[argument] = [replace(self.memory.allocate(argument, x), ndim=x.ndim)]

    def _operand(self, node: ir.Node) -> Any:
        if isinstance(node.type, Static):
            return node.value
        if isinstance(node, ir.ValueNode):
            kind = self.memory.kind(node.type, node)
            return self.builder.constant(node.value, kind.dtype)
        if node not in self.values:
            raise Unsupported(f"a model cannot take an argument of the type {node.type}")
        return self.values[node][0]

    def _kinds(self, node: ir.Node) -> list[Kind]:
        if isinstance(node.type, Tuple):
            return [self.memory.kind(x, (node, i)) for i, x in enumerate(node.type.items)]
        return [self.memory.kind(node.type, node)]

    def _block(self, graph: ir.FuncGraph) -> list[Value]:
        """Emit a graph whose arguments have values. See Note [Failed checks]."""
        runs = _runs(graph)
        for number, run in enumerate(runs):
            if number == 0:
                self._emit(run)
            else:
                later = [node for rest in runs[number + 1 :] for node in rest]
                self._emit_unless_failed(run, {*_uses(later), *graph.results})
        return [self._operand(x) for x in graph.results]

    def _emit(self, nodes: list[ir.CNode]) -> None:
        for node in nodes:
            with _blaming(node):
                values = self._translate(node)
                self.values[node] = [
                    replace(x.cast(kind.dtype), ndim=kind.ndim)
                    for x, kind in zip(values, self._kinds(node), strict=True)
                ]

    def _emit_unless_failed(self, run: list[ir.CNode], needed: set[ir.Node]) -> None:
        live = [node for node in run if node in needed]

        def proceed() -> list[Value]:
            self._emit(run)
            return [x for node in live for x in self.values[node]]

        def skip() -> list[Value]:
            return [self.builder.blank(kind) for node in live for kind in self._kinds(node)]

        outputs = iter(self._if(self._is_ok(), proceed, skip, run))
        for node in live:
            self.values[node] = [next(outputs) for _ in self._kinds(node)]

    def _translate(self, node: ir.CNode) -> Sequence[Value]:
        name, b = str(node.prim), self.builder
        if node.prim is ir.tuple_getitem:
            return [self.values[node.operands[0]][node.operands[1].value]]
        if loop := ops.Loop.of(node):
            return self._loop(node, loop)
        if cond := ops.Cond.of(node):
            sides = lambda: self._block(cond.if_true), lambda: self._block(cond.if_false)
            return self._if(self._operand(cond.test), *sides, [node])
        if node.prim in (ops.check, ops.raise_):
            self._fail(node)
            return []
        if node.prim in _ORDERS:
            return [b.constant(0, INT)]
        if node.prim is ops.undefined:
            return [self._undefined(node)]
        operands = [self._operand(x) for x in node.operands]
        if node.callee:
            self.values.update(zip(node.callee.arguments, ([x] for x in operands), strict=True))
            return self._block(node.callee)
        if name in ELEMENTWISE:
            return [ELEMENTWISE[name](*map(computable, operands))]
        if name in ARRAYS:
            return [ARRAYS[name](*operands)]
        if not operands:
            raise Unsupported("the back end has no rule for it")
        if name.startswith("rows_"):
            result = self.memory.list_operation(node, operands)
        else:
            result = self.memory.buffer_operation(node, operands)
        return [] if result is None else [result]

    def _undefined(self, node: ir.CNode) -> Value:
        """anfir may copy a stand-in, so it has the extents that its type promises."""
        (kind,) = self._kinds(node)
        shape = [n if isinstance(n, int) else 0 for n in getattr(node.type, "shape", ())]
        if isinstance(node.type, Ref):
            zeros = self.builder.constant(0, node.type.dtype).op("Expand", shape)
            return self.memory.allocate(node, zeros)
        return self.builder.constant(0, kind.dtype).op("Expand", shape)

    def _is_ok(self) -> Value:
        return self.memory.state[STATUS].op("Gather", 0).equals(0)

    def _fail(self, node: ir.CNode) -> None:
        b = self.builder
        number = b.constant(len(self.failures) + 1, INT)
        if node.prim is ops.check:
            ok, error, message, *details = map(self._operand, node.operands)
            text = message if details else message.format()
            self.failures.append(Failure(error, (text,), place(node)))
            status = b.vector([ok.where(0, number), *details])
            length = ok.where(b.constant([1], INT), [1 + len(details)])
            self.memory.update(STATUS, status.op("Slice", [0], length))
            return
        match node.operands[0].value:
            case layouts.Call(function=type() as error, items=items) if all(
                isinstance(x, layouts.Constant) for x in items
            ):
                args = tuple(x.value for x in items if isinstance(x, layouts.Constant))
                self.failures.append(Failure(error, args, place(node)))
                self.memory.update(STATUS, number.flat())
            case _:
                raise Unsupported("the arguments of an exception must be constants")

    def _changed_by(self, nodes: list[ir.CNode]) -> list[Hashable]:
        # The status is always included, since an If or a Loop needs at least one output.
        return [STATUS, *self.memory.changed_by(nodes)]

    def _region(
        self, build: Block, keys: list[Hashable], inputs: Sequence[Value] = ()
    ) -> tuple[onnx.GraphProto, list[Kind]]:
        """A subgraph that gives the results of `build`, and then these parts of the state."""
        outer, kinds = dict(self.memory.state), list[Kind]()

        def with_state() -> list[Value]:
            outputs = [*build(), *(self.memory.state[key] for key in keys)]
            kinds.extend(x.kind for x in outputs)
            return outputs

        graph = self.builder.graph(inputs, with_state)
        self.memory.state = outer
        return graph, kinds

    def _take_state(self, keys: list[Hashable], outputs: list[Value]) -> list[Value]:
        self.memory.state.update(zip(keys, outputs[-len(keys) :], strict=True))
        return outputs[: -len(keys)]

    def _if(self, test: Value, yes: Block, no: Block, nodes: list[ir.CNode]) -> list[Value]:
        keys = self._changed_by(nodes)
        (first, kinds), (second, _) = self._region(yes, keys), self._region(no, keys)
        outputs = self.builder.emit("If", [test], kinds, then_branch=first, else_branch=second)
        return self._take_state(keys, outputs)

    def _loop(self, node: ir.CNode, loop: ops.Loop) -> list[Value]:
        b, keys = self.builder, self._changed_by([node])
        initial = [*map(self._operand, loop.initial_values), *(self.memory.state[k] for k in keys)]
        counter, going, *carried = map(b.fresh, [Kind(INT), Kind(BOOL), *(x.kind for x in initial)])

        def trip() -> list[Value]:
            given = [counter, *self._take_state(keys, carried)]
            self.values.update(zip(loop.body.arguments, ([x] for x in given), strict=True))
            go_on, *results = self._block(loop.body)
            return [go_on & self._is_ok(), *results]

        body, kinds = self._region(trip, keys, [counter, going, *carried])
        inputs = [self._operand(loop.trip_count), b.constant(True, BOOL), *initial]
        return self._take_state(keys, b.emit("Loop", inputs, kinds[1:], body=body))
