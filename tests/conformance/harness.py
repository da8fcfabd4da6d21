"""Runs one case on one back end, and holds it against CPython."""

import contextlib
import functools
import inspect
import io
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import pytest

import anfir
from conformance.compare import Mismatch, assert_same, assert_slope, directional_slopes
from conformance.spec import Args, Case


def fresh(call: Args) -> tuple[Any, ...]:
    return call(np.random.default_rng(0))


@functools.cache
def codes_of(filename: str) -> set[CodeType]:
    """Every function written in a file. Generated code that only borrows its name is not one."""
    found, pending = set(), [compile(Path(filename).read_bytes(), filename, "exec")]
    while pending:
        found.add(code := pending.pop())
        pending += [c for c in code.co_consts if isinstance(c, CodeType)]
    return found


class Watched:
    """A compiled function that fails if it runs the user's Python instead of compiled code.

    While compiling it may evaluate callees, never the function itself; once `warm`, neither.
    """

    def __init__(self, compiled: Callable[..., Any], fn: Callable[..., Any]) -> None:
        self.compiled, self.code, self.warm = compiled, getattr(fn, "__code__", None), False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        entered: list[CodeType] = []
        outer = sys.gettrace()
        sys.settrace(lambda frame, *_: entered.append(frame.f_code))
        try:
            result = self.compiled(*args, **kwargs)
        finally:
            sys.settrace(outer)
        for code in entered:
            if code is self.code or (self.warm and code in codes_of(self.code.co_filename)):
                raise Mismatch(f"`{code.co_name}` was run by Python, not compiled")
        return result


def observe(fn: Callable[..., Any], call: Args, case: Case) -> dict[str, Any]:
    """All that a caller can see of one call."""
    args, printed = fresh(call), io.StringIO()
    seen: dict[str, Any] = {"raised": None, "result": None}
    with contextlib.redirect_stdout(printed):
        try:
            seen["result"] = fn(*args)
        except (Mismatch, anfir.CompileError):
            raise
        except Exception as error:
            if not case.raises:
                raise
            builtin = next(t for t in type(error).__mro__ if not t.__module__.startswith("anfir"))
            seen["raised"] = builtin.__name__
    return seen | {"arguments": args, "printed": printed.getvalue()}


@contextlib.contextmanager
def _listed_refusal(case: Case, words: str) -> Iterator[None]:
    if not words:
        yield
        return
    place = rf"{Path(inspect.getfile(case.fn)).name}:\d+"
    with pytest.raises(anfir.CompileError, match=f"(?s){re.escape(words)}.*{place}"):
        yield


def check_values(case: Case, backend: str, strict: bool) -> None:
    jit = functools.partial(anfir.compile, backend=backend, strict=strict)
    with _listed_refusal(case, case.refusal or (case.strict_refusal if strict else "")):
        if case.is_scenario:
            assert_same(case.fn(jit), case.fn(lambda fn: fn), case.rtol)
            return
        compiled = Watched(jit(case.fn), case.fn)
        for warm in (False, True):
            compiled.warm = warm
            for index, call in enumerate(case.calls):
                want = observe(case.fn, call, case)
                assert_same(observe(compiled, call, case), want, case.rtol, f"call {index}")


def check_gradients(case: Case, backend: str, strict: bool) -> None:
    compiled = anfir.compile(anfir.grad(case.fn, case.wrt), backend=backend, strict=strict)
    gradient = Watched(compiled, case.fn)
    with _listed_refusal(case, case.gradient_refusal), contextlib.redirect_stdout(io.StringIO()):
        for call in case.calls:
            if not observe(case.fn, call, case)["raised"]:
                _check_gradient(case, call, gradient(*fresh(call)))


def _check_gradient(case: Case, call: Args, got: tuple[Any, ...]) -> None:
    if case.gradient:
        assert_same(got, tuple(case.gradient(*fresh(call))), case.rtol, "gradient")
        return
    for position, part in zip(case.wrt, got, strict=True):
        for direction, slope in directional_slopes(case.fn, lambda: fresh(call), position):
            assert_slope(part, direction, slope, f"gradient by argument {position}")
