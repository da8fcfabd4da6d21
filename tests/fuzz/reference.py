"""What CPython gives for one call, and how closely another outcome must match it."""

import contextlib
import io
import math
import re
import signal
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from conformance.compare import Mismatch, assert_same, children
from scipy import special

import anfir
from fuzz.program import Program, Sizes
from fuzz.rounding import Noise, instrumented

# Each result, argument, memory order, printed text and exception type, by a name for it.
Outcome = dict[str, Any]

_TOLERANCES = (1e-13, 1e-11, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)
_MARGIN = 10
_FIRST_TRIALS, _ALL_TRIALS = 2, 24
_CPU_SECONDS = 3


class _PlainTransforms:
    """Stands for `anfir` in a program that CPython runs."""

    stop_gradient = staticmethod(anfir.stop_gradient)
    grad_into = staticmethod(anfir.grad_into)

    @staticmethod
    def custom_vjp(function: Any) -> Callable[..., Any]:
        function.defvjp = lambda forward, backward: None
        return function

    @staticmethod
    def checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    @staticmethod
    def shard(function: Callable[..., Any], parts: int) -> Callable[..., Any]:
        return function

    @staticmethod
    def vmap(function: Callable[..., Any]) -> Callable[..., Any]:
        def mapped(rows: np.ndarray) -> np.ndarray:
            if not len(rows):
                raise Invalid("a loop over no rows does not tell the shape of the result")
            return np.stack([function(row) for row in rows])

        return mapped


class Invalid(BaseException):
    """The program proves nothing. No `except Exception` in it may catch this."""


def _leaves(value: Any, where: str) -> Iterator[tuple[str, Any]]:
    if (parts := children(value)) is None:
        yield where, value
        return
    yield f"type of {where}", type(value).__name__
    for key, part in parts.items():
        yield from _leaves(part, f"{where}[{key!r}]")


def outcome(function: Callable[..., Any], program: Program, sizes: Sizes) -> Outcome:
    args, result, raised = program.arguments(sizes), None, None
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        try:
            result = function(*args)
        except (anfir.CompileError, anfir.InternalError):
            raise
        except Exception as error:
            raised = type(error).__name__
    results = dict(_leaves(result, "result"))
    arguments = {f"argument {p.name}": x for p, x in zip(program.parameters, args, strict=True)}
    found = {"exception": raised, **results, **arguments, "printed": printed.getvalue()}
    arrays = {name: x for name, x in results.items() if isinstance(x, np.ndarray) and x.size}
    for name, array in arrays.items():
        found[f"order of {name}"] = f"C: {array.flags.c_contiguous}, F: {array.flags.f_contiguous}"
        sharing = (k for k, x in (arrays | arguments).items() if np.may_share_memory(array, x))
        found[f"aliases of {name}"] = ", ".join(sharing)
    return found


@contextlib.contextmanager
def _limited() -> Iterator[None]:
    """Shrinking can take the counter out of a loop."""

    def give_up(*_: Any) -> None:
        raise Invalid("CPython does not finish")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _defined(code: Any, **names: Any) -> Callable[..., Any]:
    namespace = {"np": np, "math": math, "special": special, "anfir": _PlainTransforms, **names}
    exec(code, namespace)
    return namespace["f"]


def _difference(got: Any, want: Any, rtol: float, where: str) -> str | None:
    try:
        with np.errstate(all="ignore"):
            assert_same(got, want, rtol, where)
    except Mismatch as mismatch:
        return str(mismatch)
    if not rtol and np.asarray(want).dtype.kind == "f":
        if np.any((np.signbit(got) != np.signbit(want)) & (want == 0)):
            return f"{where}: a zero has the other sign"
    return None


class Reference:
    def __init__(self, program: Program, sizes: Sizes) -> None:
        self.program, self.sizes = program, sizes
        self.function = _defined(program.source)
        with _limited():
            self.outcome = outcome(self.function, program, sizes)
        if self.outcome["exception"] in ("NameError", "UnboundLocalError", "RecursionError"):
            raise Invalid(self.outcome["exception"])
        self._trials: list[tuple[Noise, Outcome]] = []
        self.is_excused = False

    def difference(self, found: Outcome) -> tuple[str, str] | None:
        """The name of the first part that rounding does not explain, and how it differs."""
        for where, want in self.outcome.items():
            if where in found and not _difference(found[where], want, 0, where):
                continue
            for count in (_FIRST_TRIALS, _ALL_TRIALS):
                self._run_trials(count)
                if self._has_other_course(found):
                    self.is_excused = True
                    return None
                if (rtol := self._tolerance(where)) is None:
                    self.is_excused = True
                    break
                if not (text := _difference(found.get(where), want, rtol, where)):
                    break
            else:
                return where, text
        return None

    def is_well_conditioned(self) -> bool:
        """For a program with one result: rounding leaves at least eight of its digits."""
        self._run_trials(_FIRST_TRIALS)
        rtol = self._tolerance("result")
        return rtol is not None and rtol < 1e-7

    def _run_trials(self, count: int) -> None:
        while len(self._trials) < count:
            noise = Noise(len(self._trials))
            function = _defined(instrumented(self.program.source), noise=noise)
            self._trials.append((noise, outcome(function, self.program, self.sizes)))

    def _has_other_course(self, found: Outcome) -> bool:
        """Compiled code may raise OverflowError for an int beyond 64 bits, and catch it."""
        can_catch = re.search(r"\b(try|with)\b", self.program.source)
        may_have_overflowed = can_catch or found["exception"] == "OverflowError"
        return any(
            (noise.has_wide_int and may_have_overflowed)
            or t["exception"] != self.outcome["exception"]
            for noise, t in self._trials
        )

    def _tolerance(self, where: str) -> float | None:
        want = self.outcome[where]
        is_float32 = getattr(want, "dtype", None) == np.float32
        tolerances = [rtol for rtol in _TOLERANCES if rtol > 1e-7 or not is_float32]
        is_exact = not any(noise.has_rounded for noise, _ in self._trials)
        for rtol in [0.0] * is_exact + tolerances:
            if not any(_difference(t.get(where), want, rtol, where) for _, t in self._trials):
                return rtol * _MARGIN
        return None
