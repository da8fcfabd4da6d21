"""What a library function may compile to, found by following the names in its bytecode."""

import dis
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from anfir.analysis.reachability import reachable
from anfir.library.abstract.registry import DEFINITIONS, METHODS, RULES
from anfir.ops.base import STANDS_FOR

_COMPARISONS = ("IS_OP", "COMPARE_OP")
# The library calls `where` with three operands and `astype` on numbers, and joins fixed lists.
# Only other forms call back.
_USED_IN_ONE_FORM = (np.where, METHODS[np.ndarray, "astype"], np.concatenate, np.stack)


def _named(code: CodeType, scope: Mapping[str, object], is_compiled: bool) -> Iterator[object]:
    """In code that anfir compiles, a method's name and `@` stand for NumPy's functions."""
    found: object = None
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        owner, found = found, None
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            found = scope.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(owner, ModuleType):
            found = getattr(owner, step.argval, None)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_compiled:
            found = METHODS.get((np.ndarray, step.argval))
        elif step.opname == "BINARY_OP" and step.argrepr.startswith("@") and is_compiled:
            found = np.matmul
        elif isinstance(step.argval, CodeType):
            yield from _named(step.argval, scope, is_compiled)
        if following.opname not in _COMPARISONS:
            yield found


def _meaning(function: Any) -> Any:
    """What is compiled, or builds the nodes, for a call of it."""
    if function in RULES:
        return RULES[function].build
    return DEFINITIONS.get(function) or STANDS_FOR.get(function, function)


def _module_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return function.__module__ if isinstance(function, FunctionType) else ""


@functools.cache
def _used_by(function: Any) -> list[Any]:
    used: list[Any] = []
    if isinstance(function, functools.partial):
        used = [function.func, *function.args, *function.keywords.values()]
    elif _module_of(function).startswith("anfir."):
        code, cells = function.__code__, [cell.cell_contents for cell in function.__closure__ or ()]
        scope = function.__globals__ | dict(zip(code.co_freevars, cells, strict=True))
        used = list(_named(code, scope, function in DEFINITIONS))
        used += [x for cell in cells if isinstance(cell, list) for x in cell]
    return [_meaning(x) for x in used if callable(x) and isinstance(x, Hashable)]


def _closure(start: Any, enters: Callable[[Any], bool]) -> set[Any]:
    return reachable([start], lambda x: _used_by(x) if x is start or enters(x) else ())


@functools.cache
def _common_ground() -> set[Any]:
    """The helpers behind indexing and arithmetic, which serve every kind of value."""
    roots = operator.getitem, operator.add, operator.not_
    return {helper for root in roots for helper in _closure(_meaning(root), lambda _: True)}


def reach(function: object) -> set[Any]:
    """The helpers and primitives that its code names, and theirs in turn, on any branch.

    Common helpers in other modules are not entered, or every function would reach everything.
    """
    start = _meaning(function)
    home, common = _module_of(start), _common_ground()
    skipped = set(map(_meaning, _USED_IN_ONE_FORM))
    return _closure(
        start, lambda f: f not in skipped and (f not in common or _module_of(f) == home)
    )
