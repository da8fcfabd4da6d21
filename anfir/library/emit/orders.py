"""The memory order that NumPy gives a result, which decides whether `ravel` of it is a view.

Note [Memory order]
-------------------
NumPy lays a result out by the strides of its operands, and each function has a rule of its own.
Axes of length 1 and broadcast axes are ignored. So with `a` in C order,

    a[:k] * a.T     is in C order, unless `k` is 1: then it is in Fortran order.

We copy none of those rules. `of_result` calls the function on *miniatures*: arrays whose extents
are cut to at most 2, and whose strides rank as the real ones do. What it needs to know of the
operands are *facts*: a stride code and the cut extents of each. Most facts are constants. For the
others it tries every value that they can have.

- If one order suits all the trials, the result's order is known. This is nearly always so.
- If not, the result is allocated by `new_in_order`, in the order that `result_order` looks up for
  the facts of each run. The `Array` then has the likely order, in which its loops are laid out.

Invariant: at run time, the strides of every array rank as NumPy's do. So `reshape` and `ravel`
need only test the strides, and an order never splits a value into the options of a union. Where
no program looks at the strides, the look-up and the buffer are dead code.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import CNode, Node
from anfir.ir.memory_order import (
    GAPS,
    MAX_RANKED_AXES,
    RANK_BITS,
    Order,
    code_of_order,
    fits_order,
    order_of,
)
from anfir.library.abstract.examples import example
from anfir.library.abstract.staging import current, refuse_unless
from anfir.library.abstract.values import Array, Certainty, Record, Value, lift
from anfir.library.emit.arrays import MemoryOrder, RunTimeOrder, all_of, c_order, permuted
from anfir.ops.builder import static_size
from anfir.ops.memory_order import Question, trial_result

MAX_TRIALS = 81  # with more combinations of facts, the order is decided at run time
MAX_ANSWERS = 6  # that native code compares with the facts before it asks NumPy
MAX_PERMUTATIONS = 24  # that a branch chooses among, to follow a run-time order with a view
_REUSED_BYTES = 256 << 10  # NumPy computes in place in a temporary of this size


class _Fact(NamedTuple):
    values: Sequence[int]  # the likely one first
    build: Callable[[], Node] | None = None  # for one that is not a constant
    is_listed: bool = True  # whether `values` are all that it can have


def _extent_fact(size: Node) -> _Fact:
    fixed = static_size(size)
    if fixed is None or (isinstance(fixed, str) and not fixed.isidentifier()):
        return _Fact((2, 1, 0), lambda: ops.minimum(size, 2))
    return _Fact([min(fixed, 2) if isinstance(fixed, int) else current.stage.cut_extent(fixed)])


def may_be_unit(size: Node) -> bool:
    """For an extent that its array's type does not show to be 1."""
    return static_size(size) != 1 and _may_be_stretched(size)


def may_be_short(size: Node) -> bool:
    return min(_extent_fact(size).values) < 2


def _code_fact(array: Array, gaps_matter: bool) -> _Fact:
    code, axes = code_of_order(array.order), range(array.ndim)
    build: Any = functools.partial(ops.stride_code, array.node)
    if array.ndim < 2:
        return _Fact([code])
    if array.certainty is Certainty.LIKELY:
        others = map(code_of_order, (c_order(array.ndim), c_order(array.ndim)[::-1]))
        return _Fact([*dict.fromkeys([code, *others])], build, is_listed=False)
    if array.certainty is Certainty.MAY_REPEAT:
        ranks = [(code & (1 << RANK_BITS) - 1 << RANK_BITS * axis, 0) for axis in axes]
        codes = map(sum, itertools.islice(itertools.product(*ranks), 1, MAX_TRIALS + 1))
        return _Fact([code, code | GAPS, *(x | GAPS for x in codes)], build)
    return _Fact([code, code | GAPS], build) if gaps_matter else _Fact([code])


def _described(value: Value, found: list[Array]) -> tuple[Any, ...]:
    if isinstance(value, Array):
        found.append(value)
        return "array", value.dtype, value.ndim
    if isinstance(value, Record) and value.form in (tuple, list):
        return "tuple", *(_described(item, found) for item in value.items)
    return "constant", example(value)


class _Call:
    """The facts about one call's arrays. An extent that two axes share is one fact."""

    def __init__(self, question: Question, operands: Sequence[Array], gaps_matter: bool) -> None:
        self.question, self._operands = question, operands
        self._keys: list[tuple[Any, ...]] = [
            (k, *ops.shape(array.node)) for k, array in enumerate(operands)
        ]
        self.facts: dict[object, _Fact] = {}
        for array, (position, *sizes) in zip(operands, self._keys, strict=True):
            self.facts[position] = _code_fact(array, gaps_matter)
            self.facts |= {size: _extent_fact(size) for size in sizes}

    def trials(self) -> Iterator[tuple[tuple[int, ...], Any]]:
        """The facts of each combination whose extents fit together, and NumPy's result."""
        combinations = itertools.product(*(fact.values for fact in self.facts.values()))
        for combination in itertools.islice(combinations, MAX_TRIALS):
            value_of = dict(zip(self.facts, combination, strict=True))
            for given in dict.fromkeys(self._given(value_of, x) for x in (False, True)):
                if (result := trial_result(self.question, given)) is not None:
                    yield given, result

    def _given(self, value_of: dict[object, int], may_be_new: bool) -> tuple[int, ...]:
        """may_be_new: take an empty array of unknown origin for a new one, not for a view."""
        given: list[int] = []
        for array, keys in zip(self._operands, self._keys, strict=True):
            code, *extents = (value_of[key] for key in keys)
            has_no_strides = 0 in extents and array.ndim > 1 and (may_be_new or _is_new(array))
            given += [0 if has_no_strides else code, *extents]
        return tuple(given)

    @property
    def is_exhausted_by_trials(self) -> bool:
        count = math.prod(len(fact.values) for fact in self.facts.values())
        return count <= MAX_TRIALS and all(fact.is_listed for fact in self.facts.values())

    def nodes(self) -> Iterator[Node]:
        built = {
            k: x.build() if x.build else ops.constant(*x.values) for k, x in self.facts.items()
        }
        for array, keys in zip(self._operands, self._keys, strict=True):
            code, *extents = (built[key] for key in keys)
            if array.ndim > 1 and any(0 in self.facts[size].values for size in keys[1:]):
                is_empty = ops.equal(functools.reduce(ops.minimum, extents), 0)
                if_empty = 0 if _is_new(array) else ops.stride_code(array.node)
                code = ops.select(is_empty, if_empty, code)
            yield from (code, *extents)


def _is_new(array: Array) -> bool:
    """NumPy gives a new empty array strides of 0, where an empty view keeps those of its base."""
    node = array.node
    while isinstance(node, CNode) and node.prim is ops.transpose:
        node = node.operands[0]
    return any(map(node.is_apply, (ops.new, ops.new_in_order, ops.empty)))


def is_in_c_order(array: Array) -> bool:
    is_known = array.certainty is Certainty.KNOWN
    return array.ndim < 2 or (is_known and array.order == c_order(array.ndim))


def of_result(
    function: Callable[..., Any], /, *args: object, gaps_matter: bool = False, **kwargs: object
) -> MemoryOrder:
    """The order of `function(*args, **kwargs)`. Arguments are values or constants.

    gaps_matter: the function asks whether an operand is contiguous, as for the order "A".
    """
    operands: list[Array] = []
    positional = tuple(_described(lift(x), operands) for x in args)
    named = tuple((name, _described(lift(x), operands)) for name, x in kwargs.items())
    question = function, positional, named
    if any(array.ndim > MAX_RANKED_AXES for array in operands):
        return _of_many_axes(operands)
    if all(map(is_in_c_order, operands)):
        likely = [x for a in operands for x in (code_of_order(a.order), *[2] * a.ndim)]
        model = trial_result(question, likely)
        if model is not None and order_of(model) == c_order(model.ndim):
            return c_order(model.ndim)
    call = _Call(question, operands, gaps_matter)
    if not (trials := list(call.trials())):  # it will raise before it has a result
        return ()
    order = order_of(trials[0][1])
    trials = [(given, x) for given, x in trials if x.ndim == len(order)]  # an empty one may differ
    is_settled = call.is_exhausted_by_trials and all(fits_order(x, order) for _, x in trials)
    if is_settled or len(order) < 2:
        return order
    answers = tuple((given, code_of_order(order_of(x))) for given, x in trials if 0 not in x.shape)
    answers = answers[:MAX_ANSWERS] or ((trials[0][0], code_of_order(order)),)
    return RunTimeOrder(order, ops.result_order(question, answers, *call.nodes()))


def facts_of(array: Array) -> list[Node]:
    """What `trial_result` takes for it."""
    return list(_Call((None, (), ()), [array], gaps_matter=False).nodes())


def _of_many_axes(operands: Sequence[Array]) -> Order:
    if not all(map(is_in_c_order, operands)):
        raise Unsupported(f"an array of more than {MAX_RANKED_AXES} axes must be in C order")
    return ()


def _broadcast(*operands: Any) -> Any:
    flags: Any = [["readonly"]] * len(operands) + [["writeonly", "allocate"]]
    return np.nditer(
        [*operands, None], ["zerosize_ok"], flags, [None] * len(operands) + [bool]
    ).operands[-1]


def _may_be_stretched(size: Node) -> bool:
    return 1 in _extent_fact(size).values


def of_ufunc(operands: Sequence[Array]) -> MemoryOrder:
    deciding = [array for array in operands if array.ndim > 1]
    ndim = max((array.ndim for array in deciding), default=0)
    is_known = all(array.certainty is not Certainty.LIKELY for array in deciding)
    if is_known and all(array.order == c_order(array.ndim) for array in deciding):
        return c_order(ndim)
    lines = [array for array in operands if array.ndim == 1]
    if lines and any(_may_be_stretched(ops.shape(array.node)[-1]) for array in deciding):
        deciding += lines
    if len(deciding) == 1 and deciding[0].certainty is Certainty.KNOWN:
        return deciding[0].order
    return of_result(_broadcast, *deciding)


def of_copy(array: Array) -> MemoryOrder:
    """NumPy's order "K"."""
    return array.order if array.certainty is Certainty.KNOWN else of_result(np.empty_like, array)


def fortran_or_c(array: Array) -> MemoryOrder:
    """NumPy's order "A": Fortran order if `array` is contiguous in that order alone."""
    shape = (2,) * array.ndim  # every axis gets its place, as the order may serve a larger array
    return of_result(np.empty_like, array, order="A", shape=shape, gaps_matter=True)


def is_only_fortran(array: Array) -> Node:
    """Whether it is contiguous in Fortran order and not in C order."""
    if is_in_c_order(array):
        return ops.constant(False)
    mirrored = ops.transpose(array.node, c_order(array.ndim)[::-1])
    return ops.bitwise_and(ops.is_contiguous(mirrored), ops.invert(ops.is_contiguous(array.node)))


def of_resized(array: Array, sizes: Sequence[Node]) -> MemoryOrder:
    """The order of `np.empty_like(array, shape=sizes)`.

    This is the one rule in which the stride of an axis of length 1 counts, as the axis may grow.
    Facts leave such strides out, so here the strides are ranked at run time.
    """
    if len(sizes) != array.ndim or array.ndim < 2:
        return ()
    usual = of_result(np.empty_like, array, shape=(2,) * array.ndim, gaps_matter=True)
    pairs = zip(ops.shape(array.node), sizes, strict=True)
    may_grow = any(old is not new and may_be_short(old) for old, new in pairs)
    if not may_grow or array.ndim > MAX_RANKED_AXES:
        return usual
    code = ops.bitwise_and(ops.stride_code(array.node, True), GAPS - 1)
    is_certain = _keeps_its_units(array, sizes)
    for order in (c_order(array.ndim)[::-1], c_order(array.ndim)):
        is_dense = ops.is_contiguous(ops.transpose(array.node, order))
        code = ops.select(is_dense, code_of_order(order), code)
        is_certain = ops.bitwise_or(is_certain, is_dense)
    cause = "NumPy orders this result by the stride of an axis of length 1, which is not known"
    refuse_unless(is_certain, cause, "give it a contiguous copy")
    return RunTimeOrder(_likely(usual), code)


def _keeps_its_units(array: Array, sizes: Sequence[Node]) -> Node:
    """Whether no axis grows whose stride may differ from NumPy's.

    A slice keeps the stride of its base. An axis that was added has an arbitrary one, except as
    the last of two, where any that NumPy gives it leads to C order.
    """
    tests = []
    for axis, size in enumerate(sizes):
        node = array.node
        while isinstance(node, CNode) and node.prim is ops.slice_:
            node = node.operands[0]
        if node.numeric.shape[axis] == 1 and (axis, array.ndim) != (1, 2):
            tests.append(ops.less_equal(size, 1))
    return all_of(tests)


def in_order_of_memory(array: Array) -> Array:
    """A view whose axes are in the order in which NumPy's order "K" walks those of `array`."""
    order, axes = of_ufunc([array]), c_order(array.ndim)
    if not isinstance(order, RunTimeOrder):
        return permuted(array, order or axes)
    others = itertools.islice(itertools.permutations(axes), MAX_PERMUTATIONS)
    choices = [*dict.fromkeys([order.likely, axes[::-1], *others])]
    tests = [ops.equal(order.code, code_of_order(choice)) for choice in choices]
    if len(choices) < math.factorial(array.ndim):
        cause = "the order 'K' of an array with so many axes must be known at compile time"
        refuse_unless(functools.reduce(ops.bitwise_or, tests), cause, "give the order 'C' or 'F'")

    def view(k: int) -> Sequence[Node]:
        def chosen() -> Sequence[Node]:
            return [ops.transpose(array.node, choices[k])]

        return ops.branch(tests[k], chosen, lambda: view(k + 1)) if choices[k + 1 :] else chosen()

    return Array(view(0)[0], axes, array.writeable, True, Certainty.MAY_REPEAT)


@functools.cache
def _reuses_temporaries() -> bool:
    """It depends on how NumPy and CPython were built."""
    side = 1 + math.isqrt(_REUSED_BYTES // 8)
    return bool((np.ones((side, side), order="F") + np.ones((side, side))).flags.f_contiguous)


def in_temporary(usual: MemoryOrder, temporary: Array, other: Array) -> MemoryOrder:
    """The order of an operator's result, which is that of a large temporary that it overwrites."""
    fits = other.ndim == temporary.ndim > 1 and np.can_cast(other.dtype, temporary.dtype)
    is_same = temporary.certainty is Certainty.KNOWN and usual == temporary.order
    if not fits or is_same or not _reuses_temporaries():
        return usual
    sizes = ops.shape(temporary.node)
    length = functools.reduce(ops.multiply, sizes, ops.constant(temporary.dtype.itemsize))
    pairs = zip(sizes, ops.shape(other.node), strict=True)
    tests = [ops.equal(mine, theirs) for mine, theirs in pairs if mine is not theirs]
    is_reused = functools.reduce(ops.bitwise_and, tests, ops.greater_equal(length, _REUSED_BYTES))
    own = of_copy(temporary)
    if (always := ops.constant_or(is_reused)) is not None:
        return own if always else usual
    likely = _likely(own)  # where the size matters
    return RunTimeOrder(likely, ops.select(is_reused, _code(own), _code(usual)))


def _likely(order: MemoryOrder) -> Order:
    return order.likely if isinstance(order, RunTimeOrder) else order


def _code(order: MemoryOrder) -> Node:
    return order.code if isinstance(order, RunTimeOrder) else ops.constant(code_of_order(order))
