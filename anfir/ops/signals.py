"""Primitives that let a `try` catch what a signal handler raises. See Note [Signals]."""

import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import attrs

from anfir.ir import Node
from anfir.ir.effects import effect
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, NOTHING, OBJECT, Type
from anfir.ops.base import Primitive
from anfir.ops.boxing import is_attempt

_SIGNALS = signal.valid_signals()


class _Deferral(threading.local):
    """The state of the NumPy back end. Native code keeps its own in the call's context."""

    depth = 0
    error: BaseException | None = None

    def move_to(self, depth: int) -> None:
        is_entering, self.depth = depth > self.depth, depth
        if (is_entering or not depth) and threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                _wrap_handler(number, is_entering)

    def abandon(self, depth: int) -> None:
        """After a failure that left `try` blocks without ending them."""
        if self.depth != depth:
            self.error = None
            self.move_to(depth)


DEFERRAL = _Deferral()


@attrs.frozen
class _Deferring:
    """A signal handler whose exception waits, unless it interrupts the user's own Python."""

    handler: Callable[[int, FrameType | None], Any]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            callers = traceback.walk_stack(frame.f_back) if frame and frame.f_back else ()
            if not DEFERRAL.depth or DEFERRAL.error or any(is_attempt(x) for x, _ in callers):
                raise
            DEFERRAL.error = error


def _wrap_handler(number: int, should_wrap: bool) -> None:
    handler = signal.getsignal(number)
    if isinstance(handler, _Deferring):
        if not should_wrap:
            signal.signal(number, handler.handler)
    elif should_wrap and callable(handler):
        signal.signal(number, _Deferring(handler))


class _SignalPoint(Primitive):
    """`signal_point()`: here a `try` may see a signal handler's exception. See `lower_try`."""

    effect = effect(raises=True)

    def infer(self) -> Type:
        return NOTHING


class _DeferSignals(Primitive):
    """`defer_signals(step)` adds 1 or -1 to a count. Above 0, a handler's exception waits."""

    effect = effect(io=True)

    def infer(self, step: Node) -> Type:
        return NOTHING

    def evaluate(self, step: int) -> None:
        DEFERRAL.move_to(DEFERRAL.depth + int(step))


class _HasSignal(Primitive):
    """`has_signal()`: whether an exception waits."""

    effect = effect(io=True)

    def infer(self) -> Type:
        return BOOL

    def evaluate(self) -> bool:
        return DEFERRAL.error is not None


class _TakeSignal(Primitive):
    """`take_signal()` gives the exception that waits, and forgets it."""

    traits = Trait.OWNS_RESULT
    effect = effect(io=True)

    def infer(self) -> Type:
        return OBJECT

    def evaluate(self) -> BaseException | None:
        error, DEFERRAL.error = DEFERRAL.error, None
        return error


signal_point, defer_signals = _SignalPoint("signal_point"), _DeferSignals("defer_signals")
has_signal, take_signal = _HasSignal("has_signal"), _TakeSignal("take_signal")
