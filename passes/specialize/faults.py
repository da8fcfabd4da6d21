"""NumPy's RuntimeWarning, where a warnings filter makes it an error.

Native code has no floating-point warnings. So under such a filter, each NumPy operation of the
user's is followed by a cheap test of whether it may have met a fault: most often, whether its
result is not finite. If so, NumPy repeats the operation on copies of the operands, and the result
is dropped. NumPy then warns, or does not, just as in the plain function, and the exception reaches
the program's handlers like that of any call of Python.

Our own definitions of NumPy's functions compute values that they discard, so the operations
inside such a *routine* are not watched.
"""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np

from anfir.calling.transforms import callback
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import example
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.layouts import Internal
from anfir.library.abstract.registry import definition, without_inner_unions
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    TRUE,
    Array,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    dict_of,
    is_complex_value,
    is_list,
    is_numeric,
    python_type,
    tuple_of,
)
from anfir.library.emit.python_calls import python_call
from anfir.library.python.comparisons import ORDERING
from anfir.library.scipy import distributions
from anfir.passes.specialize.state import Keywords, Specializer

Build = Callable[[Sequence[Value], Keywords], Value]


def _operators(names: str) -> list[object]:
    return [getattr(operator, name) for name in names.split()]


_IN_PLACE = _operators("iadd isub imul itruediv ifloordiv imod ipow imatmul")
# integer scalars warn of overflow in these
_WRAPPING = [*_operators("add sub mul neg abs iadd isub imul"), abs]
_DIVIDING = [*_operators("floordiv mod ifloordiv imod"), divmod]
_DIVIDING += [np.floor_divide, np.remainder, np.fmod, np.divmod, np.reciprocal]
_OPERATIONS = [*_IN_PLACE, *_WRAPPING, *_DIVIDING, *_operators("truediv pow matmul setitem")]
_OPERATIONS += [pow, round, sum, math.prod]
_DATA_FORMS = (tuple, list, slice, range)


def _module(target: object) -> str:
    owner = getattr(target, "__objclass__", None) or getattr(target, "__self__", None)
    if isinstance(target, np.ufunc) or isinstance(owner, np.ufunc):
        return "numpy"
    return str(getattr(target, "__module__", None) or getattr(owner, "__module__", ""))


def _is_among(target: object, functions: Sequence[object]) -> bool:
    return any(target is function for function in functions)


def _parts(value: Value) -> Iterator[Value]:
    """A value and all that it holds. For a list that grows, the kind of its items."""
    yield value
    if isinstance(value, Growing):
        yield from _parts(current.stage.facts.item_kind(value.site))
    elif isinstance(value, Record | Union):
        for part in value.items if isinstance(value, Record) else value.options:
            yield from _parts(part)


def _is_data(part: Value) -> bool:
    """Whether NumPy can take this value without running any of the user's code."""
    if isinstance(part, Known):
        is_function = callable(part.value) and not isinstance(part.value, type)
        return not (is_function or isinstance(part.value, Internal))
    return not isinstance(part, Record) or part.form in _DATA_FORMS


def _is_numpys(value: Value) -> bool:
    return not isinstance(value, Union) and issubclass(python_type(value), np.ndarray | np.generic)


def _numbers(value: Value) -> list[Value]:
    if isinstance(value, Record):
        return [number for item in value.items for number in _numbers(item)]
    return [value] if is_numeric(value) else []


def watched_call(
    specializer: Specializer, target: Any, args: Sequence[Value], kwargs: Keywords, build: Build
) -> Value:
    """Compile a call with `build`, and add the test for a floating-point fault if it needs one."""
    if target is distributions.call_method and not isinstance(args[1], Union):
        return _watched_method(specializer, args, kwargs, build)
    module, parts = _module(target), list(_parts(tuple_of([*args, *kwargs.values()])))
    is_data = all(map(_is_data, parts))
    is_library = module.startswith(("numpy", "scipy", "anfir", "math", "cmath"))
    is_plumbing = module.startswith(("anfir.library.python", "anfir.library.stdlib"))
    if is_plumbing or (not is_data and (not is_library or target is math.prod)):
        return build(args, kwargs)  # it may run the user's code, as `sum` of a generator does
    if target is callback and args:
        bound = tuple_of([Known(specializer.faults), args[0]])
        args = Record(functools.partial, (Known(_warning_of), bound, dict_of({}))), *args[1:]
    if _is_among(target, _OPERATIONS):
        changes_list = bool(args) and is_list(args[0]) and target not in (sum, math.prod)
        can_repeat = any(map(_is_numpys, parts)) and not changes_list
    elif _is_among(target, ORDERING):  # of these, only a complex NaN warns
        can_repeat = any(map(_is_numpys, parts)) and any(map(is_complex_value, parts))
    else:
        can_repeat = module.startswith(("numpy", "scipy")) and "random" not in module
    with specializer.in_routine(True):
        if not (is_data and can_repeat):
            return build(args, kwargs)

        def watched(given: Value) -> Value:
            assert isinstance(given, Record)
            named = dict(zip(kwargs, given.items[len(args) :], strict=True))
            return _watched(specializer, target, given.items[: len(args)], named, build)

        return without_inner_unions(tuple_of([*args, *kwargs.values()]), watched)


def _watched_method(
    specializer: Specializer, args: Sequence[Value], kwargs: Keywords, build: Build
) -> Value:
    """Watch a method of a SciPy distribution. The repeated call must be SciPy's own method."""
    name, owner, *given = args
    family, args, kwargs = distributions.thawed(owner, given, kwargs)

    def on_family(args: Sequence[Value], kwargs: Keywords) -> Value:
        return build([name, Known(family), *args], kwargs)

    return watched_call(specializer, getattr(family, example(name)), args, kwargs, on_family)


def _watched(
    specializer: Specializer, target: Any, args: Sequence[Value], kwargs: Keywords, build: Build
) -> Value:
    is_at = getattr(target, "__name__", "") == "at"
    has_out = "out" in kwargs or len(args) > getattr(target, "nin", len(args))
    overwrites = is_at or has_out or _is_among(target, _IN_PLACE)
    operands = [
        call(np.copy, x) if overwrites and python_type(x) is np.ndarray else x for x in args
    ]
    result = build(args, kwargs)

    def repeat() -> Value:
        at = specializer.path[0]
        place = Known((at.file, at.line, specializer.parsed.module_of(at.file)))
        given = place, Known(target), tuple_of(operands), dict_of(kwargs)
        return python_call(_warning_of, [Known(specializer.faults), _repeat, *given], like=None)

    def check(made: Value) -> Value:
        test: Value = FALSE
        for sign in _signs(specializer, target, [*operands, *kwargs.values()], made):
            test = call(operator.or_, test, call(bool, sign))
        return branch(number_node(test), repeat, lambda: NONE)

    is_stored = is_at or target is operator.setitem or target is np.copyto
    if overwrites or is_stored or not (isinstance(result, Array) and result.is_view):
        without_inner_unions(args[0] if is_stored and args else result, check)
    return result


def _signs(
    specializer: Specializer, target: Any, args: Sequence[Value], result: Value
) -> Iterator[Value]:
    """Run-time tests, at least one of which is true if NumPy may have warned."""
    if "under" in (specializer.faults or ()) or _module(target).startswith("scipy.linalg"):
        yield TRUE  # the result shows neither an underflow nor a poorly conditioned matrix
        return
    is_store = target is operator.setitem or target is np.copyto
    operands = _numbers(tuple_of(args[1:] if is_store else args))
    if any(map(is_complex_value, [*operands, *_numbers(result)])):
        # A step of a complex formula may meet a fault that neither part of the result shows.
        given = operands if is_store else [*operands, *_numbers(result)]
        yield from (call(_is_extreme_or_large, x) for x in given)
        return
    for made in _numbers(result):
        if not isinstance(made, Number | Array) or made.dtype.kind == "b":
            continue
        if made.dtype.kind == "f" and not is_store:
            are_scalars = all(not isinstance(x, Array | Growing) for x in _parts(tuple_of(args)))
            is_simple = are_scalars and isinstance(result, Number) and len(operands) in (1, 2)
            is_simple &= _is_among(target, _OPERATIONS)
            yield call(_is_new_extreme, made, *operands) if is_simple else call(_has_extreme, made)
        if _module(target).startswith("scipy.stats"):
            yield call(_has_saturated, made)
        if isinstance(made, Array) or not made.python:
            yield from _conversion_signs(operands, made.dtype)
        if made.dtype.kind in "iu" and _is_among(target, _DIVIDING):
            yield from (call(_is_bad_divisor, x) for x in _numbers(tuple_of(args[1:] or args)))
        if made.dtype.kind in "iu" and isinstance(result, Number):
            if _is_among(target, _WRAPPING):
                exact = call(target, *(call(float, x) for x in operands))
                yield call(_has_wrapped, made, exact, 2.0 ** (8 * made.dtype.itemsize - 1))
            elif target in (sum, math.prod):
                yield TRUE


def _conversion_signs(operands: Sequence[Value], dtype: Any) -> Iterator[Value]:
    """Run-time tests for float operands that do not fit in the result's dtype."""
    for operand in operands:
        given = (
            operand.dtype if isinstance(operand, Number | Array) else np.dtype(python_type(operand))
        )
        if given.kind == "f" and not (dtype.kind == "f" and np.can_cast(given, dtype)):
            limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
            yield call(_leaves_range, operand, float(limits.min), float(limits.max))


@definition()
def _has_extreme(x: Any) -> Any:
    return not np.all(np.isfinite(x))


@definition()
def _is_extreme_or_large(x: Any) -> Any:
    """Whether `x` is not finite, or so large that its square may overflow a complex64."""
    return not np.all(np.abs(np.complex128(x)) < 1e19)


@definition()
def _has_saturated(probability: Any) -> Any:
    """Whether any probability is 0 or 1, which is how an intermediate overflow shows."""
    return np.any((probability == 0) | (probability == 1))


@definition()
def _is_new_extreme(result: Any, a: Any, b: Any = 0.0) -> Any:
    """A NaN or an infinity that only passes through is no fault."""
    a, b = float(a), float(b)
    if np.isnan(result):
        return not (np.isnan(a) or np.isnan(b))
    return bool(np.isinf(result)) and not (np.isinf(a) or np.isinf(b))


@definition()
def _is_bad_divisor(x: Any) -> Any:
    return np.any((x == 0) | (x == -1))


@definition()
def _has_wrapped(result: Any, exact: float, half_range: float) -> bool:
    return abs(float(result) - exact) >= half_range


@definition()
def _leaves_range(x: Any, least: float, greatest: float) -> Any:
    x = np.float64(x)
    return not np.all((x >= least) & (x < greatest))


def _warning_of(faults: frozenset[str], function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` with these warnings on. Compiled code otherwise turns them all off."""
    settings: dict[str, Any] = dict.fromkeys(faults, "warn")
    with np.errstate(**settings):
        return function(*args)


@functools.lru_cache(maxsize=1024)
def _call_at(file: str, line: int) -> CodeType:
    return compile("\n" * (line - 1) + "function(*args, **kwargs)", file, "eval")


def _repeat(place: tuple[str, int, str], function: Any, args: Any, kwargs: Any) -> None:
    """Repeat a call on copies, as if from the user's module and line, which filters may name."""
    file, line, module = place
    args, kwargs = copy.deepcopy((args, kwargs))
    names = {"__name__": module, "function": function, "args": args, "kwargs": kwargs}
    eval(_call_at(file, line), names)
