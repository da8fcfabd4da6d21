"""The one place where a call with a complex operand leaves the rules for real ones."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.registry import check_arguments, rule, without_unions
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    COMPLEX_SCALARS,
    Array,
    Growing,
    Known,
    Record,
    Union,
    Value,
    is_list,
    is_record,
)
from anfir.library.emit.complex_values import is_complex
from anfir.library.emit.primitives import rule_for
from anfir.library.python import objects, summation

F = TypeVar("F", bound=Callable[..., Any])
COMPLEX_RULES: dict[object, Callable[..., Value | None]] = {}
_DTYPE_NAMES = ("complex", "complex64", "complex128", "c8", "c16")
# Their ordinary rules only hand a value on, or look at its type.
_CARRIERS = {
    *(print, str, repr, ascii, format, str.format, type, isinstance, hasattr, callable),
    *(list, tuple, zip, enumerate, reversed, list.append, functools.partial),
    *(np.result_type, np.dtype, np.issubdtype, np.finfo, np.can_cast, np.promote_types),
    *(operator.not_, operator.is_, operator.is_not, math.prod),
    *(summation.require_no_text, summation.add_term, summation.corrected),
    *(object.__setattr__, objects.initialise, dataclasses.replace),
}


def complex_rule(*callables: object, always: bool = False) -> Callable[[F], F]:
    """Register a rule for complex operands. By giving None it leaves a call to the ordinary one.

    always: it is the rule for real operands too.
    """

    def register(build: F) -> F:
        COMPLEX_RULES.update(dict.fromkeys(callables, build))
        return rule(*callables)(build) if always else build

    return register


def holds_complex(value: Value, in_sequences: bool = True) -> bool:
    if isinstance(value, Union):
        return any(holds_complex(option, in_sequences) for option in value.options)
    if in_sequences and isinstance(value, Growing):
        return holds_complex(current.stage.facts.item_kind(value.site))
    if in_sequences and isinstance(value, Record) and is_record(value, tuple, list):
        return any(map(holds_complex, value.items))
    return is_complex(value)


def _is_complex_dtype(value: Value) -> bool:
    found = value.value if isinstance(value, Known) else None
    if isinstance(found, np.dtype):
        return found.kind == "c"
    return isinstance(found, type | str) and found in (*COMPLEX_SCALARS, *_DTYPE_NAMES)


def _is_numerical(target: Any) -> bool:
    """Whether it computes on the numbers in a sequence, where other functions move them."""
    module = getattr(getattr(target, "__objclass__", target), "__module__", None) or ""
    return isinstance(target, np.ufunc) or module.partition(".")[0] in ("numpy", "scipy", "math")


def complex_call(
    target: Any, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """The result of a call that involves complex values. None if it is for the ordinary rules."""
    values, is_numerical = [*args, *kwargs.values()], _is_numerical(target)
    if target in _CARRIERS or not (is_numerical or target in COMPLEX_RULES or rule_for(target)):
        return None  # a definition or a class makes its own calls, which come here in turn
    if target is operator.setitem and args and (is_list(args[0]) or is_record(args[0], dict)):
        return None
    has_array = any(isinstance(x, Array) for v in values for x in getattr(v, "options", [v]))
    is_found = any(holds_complex(value, is_numerical or has_array) for value in values)
    is_wanted = is_numerical and any(map(_is_complex_dtype, values))
    if not (is_found or is_wanted):
        return None
    if any(isinstance(value, Union) for value in values):

        def again(chosen: Sequence[Value]) -> Value:
            named = dict(zip(kwargs, chosen[len(args) :], strict=True))
            return current.stage.call(Known(target), chosen[: len(args)], named)

        return without_unions(values, again)
    if target not in COMPLEX_RULES:
        raise Unsupported(f"`{name}` of complex values is not supported")
    check_arguments(COMPLEX_RULES[target], name, args, kwargs)
    return COMPLEX_RULES[target](*args, **kwargs)
