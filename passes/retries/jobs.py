"""Jobs: a transform's saved copy of itself, and the reruns of that copy that find a limit."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import CompileError
from anfir.ir import CNode, FuncGraph, Node, ValueNode, Var, graphs, statements
from anfir.ir.packing import pack, unpack
from anfir.ir.types import INT, OBJECT, Numeric, Ref, Rows, Tensor, Type, value_type
from anfir.ops import layouts
from anfir.ops.attributes import BUDGET, JOURNALLED, MOVED, PURE, SILENCED
from anfir.ops.limits import DataRefusal
from anfir.passes.autodiff.poles import is_used
from anfir.passes.journal import starts_replay
from anfir.passes.retries import limits
from anfir.passes.rewriting import Rule, rewrite
from anfir.passes.wrappers import applied, as_reference, as_value, call, function_of, types

RETRIED = ops.j, ops.jvp, ops.vmap, ops.shard  # the transforms that can have a job
Program = Callable[..., Sequence[Any]]
Backend = Callable[[FuncGraph, Sequence[Rule]], Program]  # compiles a typed graph
_AT_POLE = ops.scale_at_pole(Var("cotangent"), Var("y"), Var("divisor"))


def _with_result_at_poles(result: int) -> Rule:
    """A rule that replaces the cotangent passing each pole with `result`, which is 0 or 1."""

    @rewrite(_AT_POLE)
    def replace_poles(cotangent: Node, y: Node, divisor: Node) -> Node | None:
        if y.is_apply(ops.replace_at_pole) or type(divisor) is ValueNode:
            return None
        usual = ops.scale_at_pole(cotangent, ops.replace_at_pole(y, y, divisor, 0), divisor)
        used = ops.cast(is_used(cotangent), y.numeric.dtype)
        return ops.replace_at_pole(usual, y, divisor, used) if result else usual

    return replace_poles


_AT_POLES = {None: (), 0: (_with_result_at_poles(0),), 1: (_with_result_at_poles(1),)}


class Job:
    """A transform as it was before expansion. It pickles, for the disk cache.

    state: the arguments that must be saved before the first run, counted from the end.
    slopes: the results that may be replaced.
    values: the results that help to judge that.
    """

    # Whether the first run only flags its refusals of repeated values. The flag is then the last of
    # the results that the job is given. See Note [Repeated values].
    waits_with_refusals = False
    earlier: "Job | None" = None  # a job whose results this one gets

    def __init__(
        self,
        node: CNode,
        backend: Backend,
        state: Sequence[int],
        slopes: Sequence[int],
        values: Sequence[int],
    ) -> None:
        self.backend, self.state, self.slopes, self.values = backend, state, slopes, values
        given = self.inputs(node)

        def build(*boxed: Node) -> list[Node]:
            results = self.apply(node, list(map(_unboxed, boxed, given)))
            wanted = [as_value(results[k]) for k in (*slopes, *values)]
            return [ops.new(x) if x.numeric.ndim else x for x in wanted]

        self._packed = pack(function_of(list(map(_boxed_type, given)), build), at=node.debug_info)
        self._programs: dict[tuple[Rule, ...], Program | None] = {}

    def inputs(self, node: CNode) -> list[Type]:
        return types(ops.Application(node).passed)

    def apply(self, node: CNode, arguments: Sequence[Node]) -> list[Node]:
        assert isinstance(node.prim, ops.Primitive)
        transform = ops.Application(node)
        return applied(node.prim, transform.function, *transform.options, *arguments)

    def prepare(self, transform: CNode) -> None:
        """Edit the copy before it is compiled."""

    def program(self, *rules: Rule) -> Program | None:
        """The compiled copy, or None if it needs a call of Python, which must not run twice."""
        if rules not in self._programs:
            graph = unpack(self._packed)
            _silence(graph)
            self.prepare(next(node for node in graph.order if node.prim in RETRIED))
            program = self.backend(graph, rules)
            has_effects = any(SILENCED.is_on(node) for node in statements(graph))
            self._programs[rules] = None if has_effects else program
        return self._programs[rules]

    def program_unless_refused(self, is_refused: bool) -> Program | None:
        program = self.program()
        if program is None and is_refused:
            raise DataRefusal(
                "no gradient through repeated, or nearly repeated, eigenvalues or singular values "
                "in a function that calls Python"
            )
        return program

    def sample(self, results: Sequence[Any]) -> limits.Sample:
        count = len(self.slopes)
        return limits.Sample(_flattened(results[count:]), _flattened(results[:count]))

    def __repr__(self) -> str:
        return "job"


def _silence(root: FuncGraph) -> None:
    """Drop the prints, and mark calls of Python so that unused ones are removed."""
    is_replayed = any(map(starts_replay, statements(root)))
    for graph in graphs(root):
        graph.order = [node for node in graph.order if node.prim is not ops.print_]
        for node in graph.order:
            is_harmless = PURE.is_on(node) or (is_replayed and JOURNALLED.is_on(node))
            if node.prim is ops.python and not is_harmless:
                node.attrs |= PURE.on() | SILENCED.on()


class Limits(Job):
    """The job of a gradient or a `jvp`. Its programs take the arguments, then the moved inputs."""

    def __init__(self, node: CNode, backend: Backend, state: Sequence[int]) -> None:
        derivative = ops.Derivative(node)
        count, self._wrt = len(derivative.function.results), derivative.wrt
        self._is_gradient = node.prim is ops.j
        self._tangents = 0 if self._is_gradient else len(self._wrt)
        values = (0,) if self._is_gradient else ops.Jvp(node).outputs
        slopes = range(count, count + len(self._wrt if self._is_gradient else values))
        super().__init__(node, backend, state, slopes, values)

    def inputs(self, node: CNode) -> list[Type]:
        own = super().inputs(node)
        return [*own, *(own[self._tangents + k] for k in self._wrt)]

    def apply(self, node: CNode, arguments: Sequence[Node]) -> list[Node]:
        assert isinstance(node.prim, ops.Primitive)
        function = ops.Derivative(node).function
        count = len(function.parameters)
        taken = [*function.parameters, *(function.parameters[k] for k in self._wrt)]
        wider = function_of(types(taken), lambda *given: call(function, given[:count]))
        if budget := BUDGET.of(function):
            BUDGET.set(wider, budget)
        outputs = [] if self._is_gradient else [ops.Jvp(node).outputs]
        return applied(node.prim, wider, tuple(range(count, len(taken))), *outputs, *arguments)

    def prepare(self, transform: CNode) -> None:
        MOVED.set(transform, self._wrt)

    def __call__(self, results: Sequence[Any], arguments: Sequence[Any]) -> Sequence[Any]:
        slopes, at = results[: len(self.slopes)], self.sample(results)
        inputs = [arguments[self._tangents + k] for k in self._wrt]
        is_defined = np.isfinite(at.values)
        if not (np.isnan(at.slopes) & is_defined).any() or not self.program():
            return slopes

        def evaluate(point: Any, at_poles: int | None) -> limits.Sample:
            program = self.program(*_AT_POLES[at_poles])
            assert program is not None
            try:
                return self.sample(program(*arguments, *unflattened(point, inputs)))
            except (CompileError, ArithmeticError, ValueError):  # a rule's, or a factorisation's
                return limits.Sample(*(np.full_like(x, np.nan) for x in at))

        itemsize = min(x.real.itemsize for x in (*inputs, *results))
        found = limits.resolved(evaluate, _flattened(inputs), at, self._is_gradient, itemsize)
        return list(unflattened(np.where(is_defined & ~np.isnan(found), found, at.slopes), slopes))


def _flattened(arrays: Sequence[Any]) -> Any:
    """A complex element gives two numbers."""
    parts = (np.ravel(x).view(np.real(x).dtype) for x in arrays)
    return np.concatenate([np.zeros(0), *parts], dtype=np.float64)


def unflattened(flat: Any, models: Sequence[Any]) -> Iterator[Any]:
    parts = np.split(flat, np.cumsum([x.nbytes // x.real.itemsize for x in models])[:-1])
    for part, model in zip(parts, models, strict=True):
        yield part.astype(model.real.dtype).view(model.dtype).reshape(model.shape)[()]


def _item(sequence: Node, position: Node, type_: Type) -> Node:
    layout = layouts.Call(operator.getitem, [layouts.LEAF] * 2)
    return ops.current_builder().emit(
        ops.python, layout, type_, sequence, position, attrs=PURE.on()
    )


def _boxed_type(type_: Type) -> Type:
    """The parameter type with which a job's graph receives an argument of `retry`."""
    if isinstance(type_, Numeric):
        return Ref(type_.dtype, type_.shape) if type_.ndim else value_type(type_.dtype, ())
    return OBJECT


def _unboxed(node: Node, type_: Type) -> Node:
    """Convert a boxed argument back. Each run gets its own buffers and lists."""
    if isinstance(type_, Rows):
        return _rows_from(node, type_)
    if type(type_) is Ref:
        return as_reference(as_value(node), writeable=True)
    return ops.load(node) if type(type_) is Tensor else node


def _rows_from(boxed: Node, type_: Rows) -> Node:
    def field(row: Node, position: int, wanted: Type) -> Node:
        if not isinstance(wanted, Numeric):
            return _unboxed(_item(row, ops.constant(position), OBJECT), wanted)
        loose = value_type(wanted.dtype, (None,) * wanted.ndim)
        value = _item(row, ops.constant(position), loose)
        return as_reference(value, writeable=True) if type(wanted) is Ref else value

    def add_row(i: Node) -> list[Node]:
        row = _item(boxed, i, OBJECT)
        ops.rows_append(rows, *(field(row, k, x) for k, x in enumerate(type_.fields)))
        return []

    rows, builder = ops.rows_new(type_), ops.current_builder()
    ops.repeat(
        builder.emit(ops.python, layouts.Call(len, [layouts.LEAF]), INT, boxed, attrs=PURE.on()),
        add_row,
    )
    return rows
