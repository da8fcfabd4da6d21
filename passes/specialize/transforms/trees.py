"""Values as trees: tuples, lists, dicts and objects are the branches, and all else is a leaf."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from anfir import ops
from anfir.calling.transforms import (
    ByName,
)
from anfir.errors import Unsupported
from anfir.ir import (
    Node,
)
from anfir.ir.types import DType, Ref, is_complex, is_inexact
from anfir.library.abstract.control import split
from anfir.library.abstract.examples import example
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.staging import Raises, call, current, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Cell,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    describe,
    is_numeric,
    is_python_number,
    is_record,
)
from anfir.library.emit import arrays
from anfir.library.emit.fields import make_record
from anfir.library.emit.lists import changed_while_differentiated, make_list, require_fixed_length
from anfir.passes import wrappers
from anfir.passes.specialize.transforms.snapshots import Snapshot

Path: TypeAlias = tuple[tuple[type, Any, int], ...]  # each container, the key, and its length


def is_branch(value: Value) -> bool:
    if not isinstance(value, Record) or value.form in LIBRARY_CLASSES:
        return False
    return is_record(value, tuple) or bool(value.sites)


def has_floats(leaf: Value) -> bool:
    """Real or complex ones."""
    return isinstance(leaf, Number | Array) and is_inexact(leaf.type)


def items(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, Record)
    return value.items


def _children(branch: Value) -> dict[Any, Value]:
    """The children by position or name, leaving out attributes that may be missing."""
    assert isinstance(branch, Record)
    keys = range(len(branch.items)) if is_record(branch, tuple, list) else branch.keys
    pairs = zip(keys, branch.items, strict=True)
    return {key: item for key, item in pairs if not (isinstance(item, Cell) and item.may_be_empty)}


def with_paths(tree: Value, path: Path = ()) -> Iterator[tuple[Path, Value]]:
    if isinstance(tree, Record) and is_branch(tree):
        children = _children(tree)
        for key, child in children.items():
            yield from with_paths(child, (*path, (tree.form, key, len(children))))
    else:
        yield path, tree


def leaves_of(tree: Value) -> list[Value]:
    return [leaf for _, leaf in with_paths(tree)]


def floats_of(tree: Value) -> list[Number | Array]:
    return [x for x in leaves_of(tree) if isinstance(x, Number | Array) and has_floats(x)]


def other_convention(node: Node) -> Node:
    """A user's cotangent of `x + iy` is `dx - i dy`, and ours is its conjugate."""
    if not is_complex(node.type):
        return node
    flipped = ops.conjugate(wrappers.as_value(node))
    return wrappers.as_reference(flipped, writeable=True) if type(node.type) is Ref else flipped


class Trees:
    """Makes new containers, each with a site of its own."""

    def __init__(self, tag: Hashable) -> None:
        self._parts = zip(itertools.repeat(tag), itertools.count())

    def like(self, tree: Value, leaf: Callable[[Value], Value]) -> Value:
        if not (isinstance(tree, Record) and is_branch(tree)):
            return leaf(tree)
        children = {key: self.like(child, leaf) for key, child in _children(tree).items()}
        if is_record(tree, tuple):
            return Record(tree.form, tuple(children.values()))
        if tree.form is list:
            return make_list(list(children.values()), next(self._parts))
        return make_record(tree.form, children, (current.stage.site, next(self._parts)))

    def of_floats(self, tree: Value, values: Iterator[Value]) -> Value:
        """A copy of `tree` with `values` in place of its floats, and None for its other leaves."""
        return self.like(tree, lambda leaf: next(values) if has_floats(leaf) else NONE)

    def of_result(self, result: Value) -> Value:
        """A snapshot of a function's result, with one type at each leaf."""
        return self.like(Snapshot().take(result), _settled)


def _settled(leaf: Value) -> Value:
    if isinstance(leaf, Growing):
        return call(np.array, leaf)
    if not isinstance(leaf, Union):
        return Number(number_node(leaf), python=True) if is_python_number(leaf) else leaf
    ranks = {np.ndim(example(option)) if is_numeric(option) else -1 for option in leaf.options}
    if len(ranks) > 1 or -1 in ranks:
        raise Unsupported(f"a transform needs a result of one structure, not {describe(leaf)}")
    dtype = np.result_type(*map(example, leaf.options))
    return split(leaf, lambda one: arrays.result(arrays.contents(one, dtype)))


def with_leaves(tree: Value, axes: Any, leaf: Callable[[Value, Any], Value]) -> Value:
    """Map `leaf(old, its axis)` over a tree. `axes` mirrors the top levels of the tree."""
    if isinstance(axes, tuple):
        wanted = dict(axes) if isinstance(axes, ByName) else dict(enumerate(axes))
        if not is_branch(tree) or wanted.keys() != _children(tree).keys():
            raise misfit(tree, ValueError(f"the axes {axes} do not fit this {describe(tree)}"))
    if not (isinstance(tree, Record) and is_branch(tree)):
        return leaf(tree, axes)
    keys = range(len(tree.items)) if is_record(tree, tuple, list) else tree.keys
    each = [wanted.get(key) if isinstance(axes, tuple) else axes for key in keys]
    new = (with_leaves(item, own, leaf) for item, own in zip(tree.items, each, strict=True))
    return attrs.evolve(tree, items=tuple(new), home=None)


def matched(tree: Value, given: Value, role: str) -> list[Value]:
    """The leaves of `given` at the places where `tree` has floats. None stands for zeros."""
    if given == NONE or not floats_of(tree):
        return [NONE] * len(floats_of(tree))
    if not is_branch(tree):
        return [_settled(given)]
    require_fixed_length(given)
    given, children = Snapshot().take(given), _children(tree)
    if not is_branch(given) or _children(given).keys() != children.keys():
        found = f"{describe(given)}, which does not have the parts of the {describe(tree)}"
        raise Raises(TypeError(f"{role} is {found}"))
    others = _children(given)
    return [x for key, child in children.items() for x in matched(child, others[key], role)]


def conformed(leaf: Value, dtype: DType, sizes: Sequence[Node], role: str) -> Node:
    """The value of a tangent or cotangent, which must have this shape."""
    if leaf == NONE:
        return ops.broadcast_to(ops.constant(dtype.type(0)), *sizes)
    node = arrays.contents(arrays.numeric(leaf), dtype)
    own = ops.shape(node)
    fits = arrays.all_of(list(map(arrays.same_size, own, sizes)))
    shapes = arrays.shape_text(len(own)), arrays.shape_text(len(sizes))
    message = "{} has the shape {}, not {}".format(role, *shapes)
    require(
        fits if len(own) == len(sizes) else ops.constant(False), ValueError, message, *own, *sizes
    )
    return node


def holding(node: Node, like: Value) -> Value:
    """Wrap a node as an array or a number, whichever `like` is."""
    if node.numeric.ndim or isinstance(like, Array):
        return arrays.allocate(node)
    return Number(node, isinstance(like, Number) and like.python)


def with_floats(tree: Value, change: Callable[[Number | Array], Value]) -> Value:
    """Map `change` over the floats of a tree, constant ones included."""

    def leaf(value: Value, _: None) -> Value:
        if isinstance(value, Known) and type(value.value) in (float, complex):
            value = Number(number_node(value), python=True)
        return change(value) if isinstance(value, Number | Array) and has_floats(value) else value

    return with_leaves(tree, None, leaf)


def misfit(value: Value, error: Exception) -> Exception:
    """What to raise for a value of the wrong kind. Some options of a union may be right."""
    if isinstance(value, Union):
        return Unsupported(f"a value of several types, {describe(value)}, is not supported here")
    return changed_while_differentiated() if isinstance(value, Growing) else Raises(error)
