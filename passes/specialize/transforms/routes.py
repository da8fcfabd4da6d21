"""Makes a differentiated object one object, by whatever route the function reaches it.

Note [Routes]
-------------
    class Decay:
        def __init__(self, k):
            self.k = k
            self.rhs = lambda u: -self.k * u

A derivative is taken by the parameters of a graph, and `model.k` is one. But `rhs` finds the same
model in a closure, whose `k` would be another node, and so a constant. Therefore each value that
enters the function by another route is *redirected*: a container in it that is part of a
differentiated argument is replaced by the function's own record of that part.

The routes are the function itself, its other arguments, the functions that a differentiated
argument holds, globals, closure variables, defaults, class attributes, and cells and rows in these.

Only an object whose fields can be assigned has an identity on all routes, and so has what it holds.
Other dicts, lists and arrays are values: `grad(lambda p: f(p, start))(start)` holds `start` fixed.
They are recognised only by the functions that the argument itself holds.

Each place in a differentiated argument stays a parameter of its own. What is redirected counts for
the first place of the object.
"""

import functools
import operator
from collections.abc import Hashable, Iterator, Sequence
from types import FunctionType
from typing import NamedTuple

import attrs

from anfir import ops
from anfir.calling.replay.reach import global_names
from anfir.calling.sources import Entry, Source
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, Node
from anfir.library.abstract.control import branch, split
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.staging import refuse_unless
from anfir.library.abstract.values import (
    Array,
    Growing,
    Heap,
    Known,
    Opaque,
    Record,
    Union,
    Value,
    is_numeric,
    python_type,
)
from anfir.library.emit import arrays
from anfir.library.python.identity import same_object
from anfir.library.python.objects import is_frozen
from anfir.passes.resolve import globals_of
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms.staged import Call
from anfir.passes.specialize.transforms.trees import has_floats, is_branch, items, leaves_of

_UNKNOWN = (
    "cannot tell whether this container is the one that is being differentiated",
    "reach it only through the differentiated argument, or pass it as an argument of its own",
)


class _Part(NamedTuple):
    """A container or an array in a differentiated argument."""

    original: Value  # as the caller has it, with its cells
    outer: Value  # as it is passed
    own: Value  # as the function has it
    has_identity: bool


class Routes:
    """Redirects the values that enter one differentiated function. See Note [Routes]."""

    def __init__(
        self, specializer: Specializer, originals: dict[int, Value], caller: FuncGraph
    ) -> None:
        """`originals` maps the id of each snapshot to the caller's value that it copies."""
        self._specializer, self._originals, self._caller = specializer, originals, caller
        self._parts: list[_Part] = []
        self._held_functions: set[Source] = set()
        self._heaps: dict[Hashable, bool] = {}  # on the routes, and whether an argument holds them
        self._completed: dict[int, Value | None] = {}

    def redirected(self, outer: Call, inner: Call, positions: Sequence[int]) -> Call:
        """Redirect the values in `inner`, the call as the function sees it.

        `outer` is the call as the caller made it, and `positions` are the differentiated arguments.
        """
        for k in positions:
            self._collect(outer.args[k], inner.args[k])
        roots = frozenset().union(*(_sites(outer.args[k]) for k in positions))

        def other(value: Value, given: Value) -> Value:
            # `f(a, a)` has a partial derivative for each argument, whatever `a` is.
            return value if _sites(given) & roots else self._redirect(value, given)

        args = [
            self._complete(given, value) if k in positions else other(value, given)
            for k, (value, given) in enumerate(zip(inner.args, outer.args, strict=True))
        ]
        kwargs = {key: other(value, outer.kwargs[key]) for key, value in inner.kwargs.items()}
        function = self._redirect(inner.function, outer.function)
        return attrs.evolve(inner, function=function, args=args, kwargs=kwargs)

    @property
    def has_parts(self) -> bool:
        """Whether the arguments hold anything that another route could lead to."""
        return any(self._held_functions or part.has_identity for part in self._parts)

    def from_source(self, value: Value, source: Source) -> Value:
        path: Source | None = source
        while path is not None and path not in self._held_functions:
            path = getattr(path, "whole", None)
        return self._redirect(value, value, is_held=path is not None)

    def from_heap(self, value: Value, heap: Heap) -> Value:
        if heap.site not in self._heaps:
            return value

        def otherwise() -> Value:
            return self._redirect(value, value, self._heaps[heap.site])

        # An argument that was read from this cell just before the call is still there.
        for part in self._candidates(value, self._heaps[heap.site]):
            read = self._specializer.cells_read.get(id(part.original))
            if read is not None and read.site == heap.site and read.is_current(self._caller):
                same = functools.partial(self._complete, part.outer, part.own)
                return branch(_differ(value, part.own), otherwise, same)
        return otherwise()

    def _collect(self, outer: Value, own: Value, has_identity: bool = False) -> None:
        has_identity |= isinstance(outer, Record) and is_branch(outer) and is_object(outer.form)
        if (_sites(outer) or isinstance(outer, Array)) and any(map(_is_float, leaves_of(outer))):
            self._parts.append(
                _Part(self._originals.get(id(outer), outer), outer, own, has_identity)
            )
        if is_branch(outer) and is_branch(own):
            for pair in zip(items(outer), items(own), strict=True):
                self._collect(*pair, has_identity)
        else:
            self._held_functions.update(_functions_in(outer))

    def _complete(self, outer: Value, own: Value) -> Value:
        """A part of an argument, with the functions in it redirected."""
        if not (isinstance(outer, Record) and isinstance(own, Record)):
            return own
        if not is_branch(own):
            return self._redirect(own, outer, is_held=True)
        if id(own) not in self._completed:
            self._completed[id(own)] = None
            self._completed[id(own)] = _with_items(own, map(self._complete, outer.items, own.items))
        return self._completed[id(own)] or own

    def _redirect(self, value: Value, outer: Value, is_held: bool = False) -> Value:
        """Redirect `value`. `outer` is the caller's form of it, which may identify it better."""
        if isinstance(value, Union):
            if not any(self._may_change(option, is_held) for option in value.options):
                return value
            return split(value, lambda one: self._redirect(one, one, is_held))
        if isinstance(value, Array):
            return self._captured_array(value, outer) if is_held else value
        if isinstance(value, Known):
            self._held_functions.update(_functions_in(value) if is_held else ())
        if isinstance(value, Heap):
            self._heaps[value.site] = self._heaps.get(value.site, False) or is_held
        return self._among(self._candidates(value, is_held), value, outer, is_held)

    def _may_change(self, kind: Value, is_held: bool) -> bool:
        if (
            isinstance(kind, Heap)
            or (is_held and isinstance(kind, Array))
            or self._candidates(kind, is_held)
        ):
            return True
        parts = kind.items if isinstance(kind, Record) else getattr(kind, "options", ())
        return any(self._may_change(part, is_held) for part in parts)

    def _candidates(self, value: Value, is_held: bool) -> list[_Part]:
        """The parts of the differentiated arguments that `value` may be identical to."""
        if not (sites := _sites(value)):
            return []
        form = value.form if isinstance(value, Record) else list
        known = (part for part in self._parts if is_held or part.has_identity)
        alike = [x for x in known if isinstance(x.own, Record) and x.own.form is form]
        for part in alike:
            self._specializer.inputs.containers.keep_apart(sites | _sites(part.outer))
        return [
            part
            for part in alike
            if sites & _sites(part.outer) and self._completed.get(id(part.own), part) is not None
        ]

    def _among(self, parts: Sequence[_Part], value: Value, outer: Value, is_held: bool) -> Value:
        if parts:
            return branch(
                self._is_same(parts[0], value, outer),
                lambda: self._complete(parts[0].outer, parts[0].own),
                lambda: self._among(parts[1:], value, outer, is_held),
            )
        if not isinstance(value, Record):
            return value
        pairs = zip(
            value.items, items(outer) if isinstance(outer, Record) else value.items, strict=True
        )
        return _with_items(value, (self._redirect(*pair, is_held) for pair in pairs))

    def _is_same(self, part: _Part, value: Value, outer: Value) -> Node:
        original, inputs = part.original, self._specializer.inputs
        if outer is original or inputs.containers.is_one_object(_sites(outer) | _sites(original)):
            return ops.constant(True)
        if isinstance(outer, Growing) or isinstance(original, Growing):
            if outer != original:
                raise Unsupported(*_UNKNOWN)
            return ops.constant(True)
        assert isinstance(outer, Record) and isinstance(original, Record)
        if isinstance(outer.handle, Opaque) and isinstance(original.handle, Opaque):
            handles = outer.handle.node, original.handle.node
            if handles[0] is handles[1] or all(map(inputs.source_of, handles)):
                return ops.constant(handles[0] is handles[1])
        if (answer := same_object(value, part.own)) is not None:
            return number_node(answer)
        # A container made by compiled code has no identity, so only different contents prove that
        # the two are distinct.
        refuse_unless(_differ(value, part.own), *_UNKNOWN)
        return ops.constant(False)

    def _captured_array(self, value: Array, outer: Value) -> Value:
        """A function in an argument may hold one of the argument's arrays, but no view of one."""
        inputs, others = self._specializer.inputs, []
        assert isinstance(outer, Array)
        for _, given, own, _ in self._parts:
            if isinstance(given, Array) and isinstance(own, Array) and own.dtype == value.dtype:
                if given.node is outer.node or inputs.is_same_array(given.node, outer.node):
                    return own
                others.append(own)
        for own in others:
            refuse_unless(
                ops.invert(ops.overlaps(value.node, own.node)),
                "a function in a differentiated argument holds a view of one of its arrays",
                "let it reach the array through the object",
            )
        return value


def is_object(cls: type) -> bool:
    """Whether a container's class is one whose instances have fields that can be assigned."""
    return not (issubclass(cls, tuple | list | dict) or is_frozen(cls))


def _is_float(leaf: Value) -> bool:
    return has_floats(leaf) or python_type(leaf) in (float, complex)


def _sites(value: Value) -> frozenset[Hashable]:
    if isinstance(value, Growing):
        return frozenset([value.site])
    return value.sites if isinstance(value, Record) and is_branch(value) else frozenset()


def _with_items(record: Record, new: Iterator[Value]) -> Record:
    parts = tuple(new)
    is_same = all(map(operator.is_, parts, record.items))
    return record if is_same else attrs.evolve(record, items=parts, home=None)


def _functions_in(value: Value) -> Iterator[Source]:
    """The sources of the functions in a value, and of the globals that those functions name."""
    if isinstance(value, Known) and isinstance(value.value, UserFunction):
        yield value.value.source
        if type(function := value.value.function) is FunctionType:
            module = globals_of(function)
            yield from (Entry(module, name) for name in global_names(function.__code__))
    for item in value.items if isinstance(value, Record) else ():
        yield from _functions_in(item)


def _differ(a: Value, b: Value) -> Node:
    """A run-time test that is true only if two values hold different floats or arrays."""
    if isinstance(a, Record) and isinstance(b, Record):
        if (a.detail, len(a.items)) != (b.detail, len(b.items)):
            return ops.constant(is_branch(a))
        return functools.reduce(ops.bitwise_or, map(_differ, a.items, b.items), ops.constant(False))
    if isinstance(a, Array) and isinstance(b, Array):
        has_elements = ops.greater(arrays.product(ops.shape(a.node)), 0)
        return ops.bitwise_and(has_elements, ops.invert(ops.overlaps(a.node, b.node)))
    if is_numeric(a) and is_numeric(b) and python_type(a) is python_type(b) is not int:
        x, y = number_node(a), number_node(b)
        return ops.bitwise_or(ops.less(x, y), ops.greater(x, y))  # unlike `!=`, false for NaN
    return ops.constant(False)
