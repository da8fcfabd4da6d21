"""Finds the Python function that a compiled callable stands for."""

import functools
from types import FunctionType, MethodType
from typing import Any, cast

from anfir.calling.recordings import Recording
from anfir.calling.sources import Argument, Arguments, Attribute, Fixed, Inherited, Source
from anfir.calling.transforms import Compiled, PythonPullback, Transformed
from anfir.errors import CompileError

_WRAPPERS = {
    Compiled: "function",
    Transformed: "function",
    functools.partial: "func",
    MethodType: "__func__",
}


def _library_call() -> None:
    """Stands for the source of a NumPy function that is transformed directly."""


def innermost(target: Any, arguments: Arguments = ()) -> tuple[FunctionType, Source]:
    """The Python function inside any transforms, and the path to it."""
    source: Source = Fixed(target, "self")
    is_transformed = False
    while type(target) not in (FunctionType, Recording):
        is_transformed |= isinstance(target, Transformed)
        inner = next((name for kind, name in _WRAPPERS.items() if isinstance(target, kind)), None)
        source = Attribute(source, inner) if inner else Inherited(type(target), "__call__")
        if isinstance(target, Transformed) and target.function is None:
            source = Argument(0, "fn")
        is_pullback = isinstance(target, PythonPullback)
        if is_pullback or (not inner and type(source.fetch(arguments)) is not FunctionType):
            if is_transformed or is_pullback:
                return cast("FunctionType", _library_call), Fixed(_library_call, "library")
            raise CompileError(
                f"{target!r} is not written in Python, so there is nothing to compile\n"
                "hint: compile a function or a lambda that calls it"
            )
        target = source.fetch(arguments)
    return target, source
