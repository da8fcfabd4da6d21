"""`vjp`. A pullback keeps the function's inputs as they were, and runs it again with a tape."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.calling.transforms import Resumable, Vjp
from anfir.ir import Node
from anfir.library.abstract.control import branch
from anfir.library.abstract.kinds import leaves, number_node
from anfir.library.abstract.staging import Raises
from anfir.library.abstract.values import Dynamic, Known, Record, Value, tuple_of
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.passes import journal, wrappers
from anfir.passes.signals import ignore_signals
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.derivatives import (
    Differentiated,
    differentiating,
    require_floats,
    result_tree,
)
from anfir.passes.specialize.transforms.staged import Call, Staged
from anfir.passes.specialize.transforms.trees import Trees, items


class Pullback:
    """The `Record.form` of a pullback. The items are the inputs, then the outputs' extents."""


class Replay(journal.Journal):
    """The journal of a `Resumable`. `cotangents` is None during its first, forward, call."""

    cotangents: Sequence[Any] | None = None


def replayable(target: Call, found: Differentiated, log: Node | None = None) -> Differentiated:
    """Make the graph safe to run again on copies of its operands, without repeating effects."""
    staged = target.closed(found.staged)
    written = wrappers.written_parameters(staged.graph)
    wrappers.require_separate(staged.operands, written, target.specializer.path)
    ignore_signals(staged.graph)
    if journal.needs_journal(staged.graph):
        journal.add_journal(staged.graph)
        staged = Staged(
            staged.graph, [*staged.operands, log or journal.new_journal()], staged.result
        )
    return attrs.evolve(found, staged=staged)


def _require_any_float(found: Differentiated) -> None:
    if not found.wrt:
        require_floats(found, range(len(found.kinds)))


def vjp(target: Call, options: Vjp) -> Value:
    def record(found: Differentiated) -> Value:
        _require_any_float(found)
        found = replayable(target, found)
        saved = found.duplicates(found.staged.operands)
        tree, returned = found.finish(
            iter(wrappers.call(found.staged.graph, found.staged.operands))
        )
        shapes = (tuple_of(map(Dynamic, ops.shape(x.node))) for x in trees.floats_of(tree))
        pullback = Record(Pullback, (tuple_of(map(Dynamic, saved)), *shapes), found)
        if options.has_aux:
            return tuple_of([items(returned)[0], pullback, items(returned)[1]])
        return tuple_of([returned, pullback])

    positions = range(len(target.args))
    return differentiating(target, positions, result_tree(target, options.has_aux), record)


def _pulled(found: Differentiated, inputs: list[Node], cotangents: list[Node], new: Trees) -> Value:
    weights = dict(zip(found.outputs, map(trees.other_convention, cotangents), strict=True))
    nodes = wrappers.pull_back(found.staged.graph, found.wrt, inputs, weights)
    return tuple_of(found.gradients(iter(nodes), new))


def call_pullback(
    specializer: Specializer, pullback: Record, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if kwargs or len(args) != 1:
        raise Raises(TypeError("a pullback takes one argument, the cotangent"))
    found = pullback.detail_as(Differentiated)
    (saved, *shapes), role = pullback.items, "the cotangent"
    given = zip(trees.matched(found.tree, args[0], role), trees.floats_of(found.tree), strict=True)
    cotangents = [
        trees.conformed(leaf, output.dtype, leaves(shape), role)
        for (leaf, output), shape in zip(given, shapes, strict=True)
    ]
    new = Trees((Pullback, specializer.transforms))
    return _pulled(found, found.duplicates(leaves(saved)), cotangents, new)


def _is_replay(log: Replay) -> bool:
    return log.cotangents is not None


def resumable(outer: Call, options: Resumable) -> Value:
    """The first call gives `(returned, its floats, their paths)`, and later ones `(gradients,)`."""
    log, *primals = outer.args
    target = attrs.evolve(outer, args=primals)

    def either_half(staged: Differentiated) -> Value:
        _require_any_float(staged)
        found = replayable(target, staged, number_node(log))
        graph, operands = found.staged.graph, found.staged.operands

        def record() -> Value:
            tree, returned = found.finish(iter(wrappers.call(graph, operands)))
            paths = tuple(path for path, leaf in trees.with_paths(tree) if trees.has_floats(leaf))
            return tuple_of([returned, tuple_of(trees.floats_of(tree)), Known(paths)])

        def replay() -> Value:
            given = python_call(getattr, [log, "cotangents"], like=object())
            models = (np.zeros((1,) * x.type.ndim, x.dtype) for x in trees.floats_of(found.tree))
            each = (python_call(operator.getitem, [given, k], like=x) for k, x in enumerate(models))
            return tuple_of([_pulled(found, operands, [*map(arrays.contents, each)], target.trees)])

        return branch(number_node(python_call(_is_replay, [log], like=True)), replay, record)

    choose = result_tree(target, options.has_aux)
    return differentiating(target, range(len(primals)), choose, either_half)
