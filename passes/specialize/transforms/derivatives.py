"""`grad` and `jvp`, and the step that all modes share: staging the function to differentiate."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs

from anfir import ops
from anfir.calling.transforms import Gradient, Jvp
from anfir.errors import Unsupported
from anfir.ir import CNode, Node, TraceGradOperation
from anfir.ir.types import FLOAT, Ref
from anfir.library.abstract.kinds import as_leaves, from_leaves, generalised, kind_of, leaf_types
from anfir.library.abstract.registry import LIBRARY_CLASSES, without_inner_unions
from anfir.library.abstract.staging import Raises, call
from anfir.library.abstract.values import (
    NONE,
    Array,
    Heap,
    Known,
    Number,
    Record,
    Union,
    Value,
    a_or_an,
    describe,
    is_complex_value,
    is_numeric,
    is_record,
    python_type,
    tuple_of,
)
from anfir.library.distributed import DaskArray
from anfir.library.emit import lists
from anfir.library.emit.arrays import c_order
from anfir.ops.attributes import BUDGET, SHALLOW
from anfir.passes import wrappers
from anfir.passes.specialize.fallback.emulated.outputs import differentiable
from anfir.passes.specialize.fallback.operations import await_result
from anfir.passes.specialize.fallback.policy import has_guess
from anfir.passes.specialize.fallback.protocols import spelled_out, unchanged
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.routes import Routes
from anfir.passes.specialize.transforms.snapshots import Snapshot, is_bookkeeping
from anfir.passes.specialize.transforms.staged import Call, Staged
from anfir.passes.specialize.transforms.trees import Trees, is_branch, items
from anfir.passes.wrappers import applied


class Float(NamedTuple):
    """One float or float array in a differentiated argument."""

    leaf: int
    kind: Number | Array


@attrs.frozen(eq=False)
class Differentiated:
    """A graph that gives the tree to differentiate, then all that the function returns."""

    staged: Staged
    kinds: Sequence[Value]  # of the chosen arguments
    floats: Sequence[list[Float]]  # the floats in each chosen argument
    snapshot: Snapshot

    @property
    def wrt(self) -> tuple[int, ...]:
        return tuple(one.leaf for floats in self.floats for one in floats)

    @property
    def tree(self) -> Value:
        return items(self.staged.result)[0]

    @property
    def outputs(self) -> tuple[int, ...]:
        return tuple(one.leaf for one in _floats(self.tree, 0))

    def duplicates(self, operands: Sequence[Node]) -> list[Node]:
        """Copies of the graph's operands, or of earlier copies, so that the graph can run again."""
        copies = wrappers.duplicates(operands)
        unread = wrappers.unread_lists(self.staged.graph)
        for k, (copy, operand) in enumerate(zip(copies, self.staged.operands, strict=True)):
            is_unread = k in unread or self.snapshot.lists_unfinished(operand)
            if is_unread and isinstance(copy, CNode):
                SHALLOW.mark(copy)
        return copies

    def finish(self, results: Iterator[Node]) -> tuple[Value, Value]:
        """Write back assigned fields. Gives the differentiated tree and the function's result."""
        tree, returned, assigned, error = items(from_leaves(self.staged.result, results))
        self.snapshot.copy_back(assigned, error)
        return tree, returned

    def gradient_leaves(self, nodes: Iterator[Node]) -> Iterator[Value]:
        """From a number or a reference for each float."""
        for one in itertools.chain.from_iterable(self.floats):
            yield as_gradient(trees.other_convention(next(nodes)), one.kind)

    def gradients(self, nodes: Iterator[Node], new: Trees) -> list[Value]:
        """One tree for each argument."""
        leaves = self.gradient_leaves(nodes)
        return [new.of_floats(kind, leaves) for kind in self.kinds]


def differentiating(
    target: Call,
    positions: Sequence[int],
    choose: Callable[[Value], Value],
    use: Callable[[Differentiated], Value],
) -> Value:
    """Stage `target` for differentiation by the arguments at `positions`, and pass it to `use`.

    `choose` picks the tree to differentiate from what the function returns.
    """
    specializer, given = target.specializer, [target.args[k] for k in positions]
    with unchanged(specializer, given):
        fixed = [spelled_out(specializer, x, True, str(k)) for k, x in enumerate(given)]
        return _differentiating(_with_arguments(target, positions, fixed), positions, choose, use)


def _differentiating(
    target: Call,
    positions: Sequence[int],
    choose: Callable[[Value], Value],
    use: Callable[[Differentiated], Value],
) -> Value:
    originals, snapshot = [target.args[position] for position in positions], Snapshot()
    caller = ops.current_builder().graph

    def chosen(returned: Value) -> Value:
        if has_guess([returned]):
            await_result(target.specializer)
        try:
            return choose(returned)
        except Unsupported as refusal:
            if target.specializer.is_cut:
                target.specializer.deferred(target.specializer.located(refusal))
            raise

    def objective(outer: Call, everything: Record) -> Value:
        inner = target.unpacked(everything)
        own = snapshot.with_own_cells(originals, [inner.args[k] for k in positions])
        routes = Routes(target.specializer, snapshot.originals, caller)
        redirected = routes.redirected(outer, _with_arguments(inner, positions, own), positions)

        def run() -> tuple[Value, Value]:
            with target.specializer.redirecting(routes):
                returned = redirected.run()
            return chosen(returned), returned

        return snapshot.run(run)

    def stage(arguments: Value) -> Value:
        outer = _with_arguments(target, positions, items(arguments))
        everything = outer.packed()
        each = enumerate(items(kind_of(everything)))
        kinds = [_variable(kind) if k in positions else kind for k, kind in each]
        starts = list(itertools.accumulate((len(leaf_types(kind)) for kind in kinds), initial=0))
        floats = [_floats(kinds[k], starts[k]) for k in positions]
        body = functools.partial(objective, outer)
        target.specializer.differentiated_sites |= snapshot.sites
        target.specializer.has_derivatives = True
        with target.unchanging(snapshot.sites):
            staged = target.stage(everything, body, TraceGradOperation, 1, tuple_of(kinds))
        return use(Differentiated(staged, [kinds[k] for k in positions], floats, snapshot))

    return without_inner_unions(tuple_of(map(snapshot.take, originals)), stage)


def _with_arguments(target: Call, positions: Sequence[int], values: Sequence[Value]) -> Call:
    given = dict(zip(positions, values, strict=True))
    return attrs.evolve(target, args=[given.get(k, arg) for k, arg in enumerate(target.args)])


def chosen_positions(target: Call, argnums: int | tuple[int, ...]) -> list[int]:
    wanted, count = argnums if isinstance(argnums, tuple) else (argnums,), len(target.args)
    if not all(-count <= position < count for position in wanted):
        raise Raises(TypeError(f"argnums={argnums}, but there are {count} positional arguments"))
    return [position % count for position in wanted]


def require_floats(found: Differentiated, positions: Sequence[int]) -> None:
    for k, kind, floats in zip(positions, found.kinds, found.floats, strict=True):
        if not floats and is_record(kind, DaskArray):
            cause = f"argument {k} is a Dask array, by which there is no gradient"
            raise Unsupported(cause, "pass `x.compute()`, or choose another `argnums`")
        if not floats:
            raise Unsupported(
                f"argument {k} has no gradient: it is {a_or_an(describe(kind))} with no float",
                "pass 2.0 rather than 2, or choose another `argnums`",
            )


def without_aux(returned: Value, has_aux: bool) -> Value:
    if has_aux and not (is_record(returned, tuple, list) and len(items(returned)) == 2):
        cause = f"with `has_aux` the function must return a pair, not {describe(returned)}"
        raise Unsupported(cause)
    return items(returned)[0] if has_aux else returned


def result_tree(target: Call, has_aux: bool) -> Callable[[Value], Value]:
    def choose(returned: Value) -> Value:
        tree = target.trees.of_result(without_aux(returned, has_aux))
        return target.trees.like(tree, differentiable)

    return choose


def gradient(target: Call, options: Gradient) -> Value:
    positions = chosen_positions(target, options.argnums)

    def apply_j(found: Differentiated) -> Value:
        require_floats(found, positions)
        if options.memory:
            BUDGET.set(found.staged.graph, options.memory)
        results = iter(applied(ops.j, found.staged.graph, found.wrt, *found.staged.operands))
        _, value = found.finish(results)
        gradients = found.gradients(results, target.trees)
        slopes = tuple_of(gradients) if isinstance(options.argnums, tuple) else gradients[0]
        if options.with_value:
            return tuple_of([value, slopes])
        return tuple_of([slopes, items(value)[1]]) if options.has_aux else slopes

    def choose(returned: Value) -> Value:
        return _one_float(differentiable(without_aux(returned, options.has_aux)))

    return differentiating(target, positions, choose, apply_j)


def jvp(outer: Call, options: Jvp) -> Value:
    for sequence in outer.args:
        lists.require_fixed_length(sequence)
    primals, tangents = outer.args
    if not (is_record(primals, tuple, list) and is_record(tangents, tuple, list)):
        raise Raises(TypeError("the primals and the tangents must be tuples or lists"))
    if len(items(primals)) != len(items(tangents)):
        counts = len(items(primals)), len(items(tangents))
        raise Raises(TypeError("there are {} primals, but {} tangents".format(*counts)))
    target = attrs.evolve(outer, args=items(primals))
    moving = {k: tangent for k, tangent in enumerate(items(tangents)) if tangent != NONE}

    def apply_jvp(found: Differentiated) -> Value:
        if not found.wrt:
            require_floats(found, list(moving))
        operands, nodes, role = found.staged.operands, [], "a tangent"
        for kind, floats, given in zip(found.kinds, found.floats, moving.values(), strict=True):
            for (leaf, primal), tangent in zip(
                floats, trees.matched(kind, given, role), strict=True
            ):
                nodes.append(
                    trees.conformed(tangent, primal.dtype, ops.shape(operands[leaf]), role)
                )
        graph = found.staged.graph
        results = iter(applied(ops.jvp, graph, found.wrt, found.outputs, *nodes, *operands))
        tree, returned = found.finish(results)
        pushed = target.trees.of_floats(tree, map(trees.holding, results, trees.floats_of(tree)))
        if options.has_aux:
            return tuple_of([items(returned)[0], pushed, items(returned)[1]])
        return tuple_of([returned, pushed])

    choose = result_tree(target, options.has_aux)
    return differentiating(target, list(moving), choose, apply_jvp)


def _variable(kind: Value) -> Value:
    """The kind of a differentiated argument, with its constant floats made parameters."""
    lists.require_fixed_length(kind)
    if is_bookkeeping(kind):
        return kind
    is_table = isinstance(kind, Record) and kind.form in LIBRARY_CLASSES
    if is_table or isinstance(kind, Heap | Union):
        raise lists.changed_while_differentiated()
    if isinstance(kind, Record) and is_branch(kind):
        return attrs.evolve(kind, items=tuple(map(_variable, kind.items)))
    is_constant = isinstance(kind, Known) and type(kind.value) in (float, complex)
    return generalised(kind) if is_constant else kind


def _floats(kind: Value, start: int) -> list[Float]:
    """The floats in a kind whose first leaf is at position `start`."""
    if isinstance(kind, Number | Array) and trees.has_floats(kind):
        return [Float(start, kind)]
    found = []
    for part in items(kind) if is_branch(kind) else ():
        found += _floats(part, start)
        start += len(leaf_types(part))
    return found


def as_gradient(node: Node, like: Value) -> Value:
    if type(node.type) is Ref:
        return Array(node, c_order(node.numeric.ndim))
    return Number(node, isinstance(like, Number) and like.python)


def _one_float(value: Value) -> Value:
    choices = value.options if isinstance(value, Union) else [value]
    is_real = any(map(_is_float, choices)) and not any(map(is_complex_value, choices))
    if not (is_real and all(map(_is_scalar, choices))):
        raise Unsupported(
            f"a gradient needs a function that returns one float, not {describe(value)}",
            "reduce the result, for example with `np.sum`, or use `anfir.jacobian`",
        )
    (node,) = as_leaves(call(float, value), Number(FLOAT, python=True))
    return Number(node, python=True)


def _is_scalar(value: Value) -> bool:
    return value.ndim == 0 if isinstance(value, Array) else is_numeric(value)


def _is_float(value: Value) -> bool:
    return trees.has_floats(value) or python_type(value) is float
