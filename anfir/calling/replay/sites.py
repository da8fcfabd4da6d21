"""One call of Python in an open program. See Note [Replay]."""

from __future__ import annotations

import enum
import functools
import io
import operator
import sys
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, ClassVar

import attrs
import numpy as np

from anfir.calling.origins import is_users_own
from anfir.calling.replay.arrays import Contents, fresh_ids
from anfir.calling.replay.frames import stand_in
from anfir.calling.replay.log import LANES, NOT_LOGGED, Log, Outcome, Transient, current_log
from anfir.calling.replay.operands import ATOMS, contents, glance, is_array
from anfir.calling.replay.profile import Other, Profile, Seen
from anfir.calling.replay.watching import State
from anfir.errors import CompileError, compile_error
from anfir.ir import Location
from anfir.ir.tracebacks import call_back
from anfir.ops import layouts
from anfir.ops.layouts import Layout

CAREFUL_RUNS = 4  # how often a site is watched for writes to arrays that it was not handed
HANDLING = ".handling"  # among a site's variables, the last: the exception that is being handled
CONTAINERS = (list, dict, set, deque, CellType)  # whose methods run no code of the user's
_NAMED = (FunctionType, ModuleType, enum.Enum)
_METHODS = (MethodType, BuiltinMethodType)


class Effect(enum.IntEnum):
    """What a call may do to the objects that compiled code uses."""

    NONE = 0
    STORES = 1  # it may keep its arguments in its receiver
    ANY = 2


def _is_droppable(cls: type) -> bool:
    """Whether a replay can do without such an object, once the calls that took it are logged."""
    if not cls.__weakrefoffset__ or issubclass(cls, (*CONTAINERS, *_NAMED, np.ndarray, type)):
        return False
    return not is_users_own(cls)


_may_be_dropped: Callable[[type], bool] = functools.lru_cache(1024)(_is_droppable)


def is_compiled_otherwise(seen: Seen) -> bool:
    """Whether knowing this kind would change how operations on an object are compiled."""
    if not isinstance(seen, Other):
        return True
    cls = seen.cls
    return cls is not None and (
        cls in CONTAINERS or is_users_own(cls) or cls.__module__.startswith("numpy.random")
    )


def _is_light(box: Sequence[Any]) -> bool:
    """Whether the log can keep the box's one item as it is, at no cost."""
    if type(box[0]) is tuple:
        return len(box[0]) < 8 and all(_is_light_item(box[0], k) for k in range(len(box[0])))
    return _is_light_item(box, 0)


def _is_light_item(holder: Sequence[Any], position: int) -> bool:
    if type(holder[position]) in ATOMS:
        return True
    is_held_elsewhere = sys.getrefcount(holder[position]) > 2
    return is_held_elsewhere and not isinstance(holder[position], np.ndarray | tuple | io.IOBase)


def _gives_output(keywords: Sequence[str], given: Sequence[Any]) -> bool:
    named = zip(reversed(keywords), reversed(given), strict=False)
    return any(key in ("out", "output") and is_array(value) for key, value in named)


def _while_handling(error: BaseException, function: Callable[..., Any], *args: object) -> Any:
    traceback = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__ = traceback
        return function(*args)


def _call_back(function: Any, args: Sequence[Any], kwargs: dict[str, Any], *_: object) -> Any:
    return call_back(function, *args, **kwargs)


@attrs.define(eq=False, slots=False)
class Site:
    """Called with the function, its positional arguments and the values of its keywords."""

    lanes: ClassVar = LANES  # where native code finds it

    profile: Profile
    path: Sequence[Location]
    label: str  # tells apart the calls that one expression makes
    keywords: tuple[str, ...] = ()
    effect: Effect = Effect.NONE
    cause: str = ""  # why it is not compiled, if it is the program's own operation
    namespace: dict[str, Any] | None = None  # the globals of the function that makes the call
    variables: tuple[str, ...] = ()  # its locals that a string names; their values come last
    notes_left: int = 0  # how many results to tell the profile, if the program only passes them on
    has_receiver: bool = False  # the first operand is an object of Python's own
    receiver_is_guess: bool = False
    is_call: bool = False  # the function is the receiver, and not the first argument
    with_arrays: tuple[int, ...] = ()  # the operands that may hold arrays; the function is first
    copies: tuple[int, ...] = ()  # the arguments that hold copies of compiled code's containers
    is_transformed: bool = False  # a transform encloses it, which cannot follow a write
    kind: Hashable = None  # the same for like operands at this place, whoever the caller is
    runs_users_code: bool = False
    is_temporary: bool = False  # no name is given to its result
    consumed: tuple[int, ...] = ()  # the operands that are such results; the function is the first
    is_aside: bool = False  # only a derivative makes it, so a replay makes it again
    runs: int = 0
    size: int = 0  # the bytes that the log keeps alive for a result

    def __repr__(self) -> str:
        return f"site({self.label})"

    @functools.cached_property
    def key(self) -> Hashable:
        return *self.path, self.label

    @functools.cached_property
    def place(self) -> Hashable:
        """Unlike `key`, it does not depend on which caller a function was compiled for."""
        return sys.intern(f"{self.path[:1]} {self.label}")

    @property
    def acts(self) -> bool:
        """Whether making the call twice could be noticed."""
        return self.effect is not Effect.NONE or not self.cause

    def refusal(self, cause: str, hint: str = "") -> CompileError:
        return compile_error(cause, self.path, hint)

    def __call__(self, function: Any, /, *given: Any) -> Any:
        log, first = current_log(), given[0] if given else None
        if self.receiver_is_guess:
            found = function if self.is_call else first
            if is_compiled_otherwise(log.describe(found)):
                raise log.miss_at(self.key)
        if log.pending and not self.is_aside:
            if (outcome := log.take(self, self.receiver(function, first))) is not NOT_LOGGED:
                return self._replayed(log, outcome, function, given)
            self._require_not_begun(log)
        if log.has_dropped and any(type(x) is Transient for x in (function, *given)):
            raise self.refusal("this call cannot be replayed", "give its operands names")
        self.runs += 1
        if log.files and self.effect is Effect.ANY:
            log.flush_files(getattr(function, "__self__", first))
        if log.arrays.has_twins and type(first) not in CONTAINERS and not is_users_own(type(first)):
            log.arrays.update_kept()
        is_watched = self.effect and (
            self.with_arrays or self.copies or log.may_change(self.effect is Effect.STORES, first)
        )
        make = self._watched if is_watched or self._looks(log) else self._unwatched
        result = make(log, function, given)
        for position in self.consumed:
            log.let_go(given[position - 1] if position else function)
        return result

    def _unwatched(self, log: Log, function: Any, given: Sequence[Any]) -> Any:
        try:
            box = [self._run(log, function, given)]
        except BaseException as error:
            log.record(self, function, given, Outcome(None, error))
            raise
        is_light = _is_light(box) or (isinstance(box[0], _METHODS) and not self.consumed)
        log.record(self, function, given, box[0] if is_light else self._as_logged(log, box))
        drops = any(log.holds((function, *given)[k]) for k in self.consumed)
        if self.notes_left:
            self._note(log, box[0], given)
        elif is_light and not (
            log.pending or self.keywords or self.variables or self.with_arrays or drops
        ):
            is_simple = not (self.receiver_is_guess or log.arrays.has_twins or log.files)
            is_simple &= not (self.effect and log.watched)
            log.lanes.update({self: log.entries} if is_simple else {})
        return box[0]

    def _run(self, log: Log, function: Any, given: Sequence[Any]) -> Any:
        end = len(given) - len(self.variables)
        count = end - len(self.keywords)
        named = dict(zip(self.keywords, given[count:end], strict=True)) if self.keywords else {}
        operands = function, given[:count], named, *given[end:]
        caller = self._caller
        if self.variables[-1:] == (HANDLING,):
            caller = functools.partial(_while_handling, given[-1], caller)
        if log.errors is None:
            return caller(*operands)
        with np.errstate(**log.errors):
            return caller(*operands)

    @functools.cached_property
    def _caller(self) -> Callable[..., Any]:
        if self.namespace is None:
            return _call_back
        return stand_in(self.path[0], self.namespace, self.variables)

    def __getstate__(self) -> dict[str, Any]:
        """For another process, which has no use for this one's globals."""
        fields = {field.name: getattr(self, field.name) for field in attrs.fields(Site)}
        return fields | {"namespace": None}

    def receiver(self, function: object, first: object) -> object:
        """What tells this call from one at the same place on another container."""
        found = (function if self.is_call else first) if self.has_receiver else None
        if type(found) is Transient:
            return found
        found = found.__self__ if self.is_call and isinstance(found, _METHODS) else found
        is_lasting = not (
            _may_be_dropped(type(found)) or isinstance(found, np.ndarray | np.generic)
        )
        return found if is_lasting else None

    def _note(self, log: Log, result: Any, given: Sequence[Any]) -> None:
        self.notes_left -= 1
        self.profile.note_result(self.key, self.kind, log.describe(result))
        self.profile.note_fields(result)
        self.profile.note_fields(given[0] if self.has_receiver and given else None)

    def _as_logged(self, log: Log, box: list[Any]) -> Any:
        """`box` holds the only reference that this frame has to the result."""
        if not log.is_complete:
            log.fresh.clear()
        log.fresh.update(fresh_ids(box))
        is_new = sys.getrefcount(box[0]) == 2
        (result,) = box
        if isinstance(result, io.IOBase) and not result.closed and result.writable():
            log.files.append(result)
            log.lanes.clear()
        if isinstance(result, np.ndarray | tuple):
            parts = result if isinstance(result, tuple) else box
            log.spend(sum(x.nbytes for x in parts if isinstance(x, np.ndarray)))
        is_transient = self.is_temporary and _may_be_dropped(type(result))
        if not (is_transient or isinstance(result, np.ndarray)):
            if self.runs <= CAREFUL_RUNS:  # asking a table for its size takes long
                self.size = max(self.size, sys.getsizeof(result, 0) if is_new else 0)
            log.spend(self.size)
        return log.transient(result) if is_transient else result

    def _require_not_begun(self, log: Log) -> None:
        """An earlier program may have compiled the start of what this call would run."""
        if self.runs_users_code and any(
            queue and self.path[0] in log.callers.get(place, ())
            for place, queue in log.pending.items()
        ):
            raise self.refusal(
                f"this call must run in Python, but has begun natively: {self.cause}",
                "call the function again, and it will run in Python from its start",
            )

    def _looks(self, log: Log) -> bool:
        """Whether to compare all shared arrays around this call, which costs their size."""
        if self.effect is not Effect.ANY:
            return False
        if self.runs <= CAREFUL_RUNS or log.arrays.kept:
            return True
        if not log.arrays.reachable:
            return False
        is_writing = (
            log.arrays.are_few or self.profile.watches_all or self.key in self.profile.writing
        )
        log.has_looked &= is_writing
        return is_writing

    def _parts(self, function: object, given: Sequence[Any]) -> list[Any]:
        """The arrays among the operands, and what holds them."""
        operands = [(function, *given)[k] for k in self.with_arrays]
        if all(map(is_array, operands)):
            return operands
        seen = set[int]()
        parts = (x for operand in operands for x in contents(operand, seen))
        return [x for x in parts if is_array(x) or type(x) not in (*ATOMS, np.ndarray)]

    def _watched(self, log: Log, function: Any, given: Sequence[Any]) -> Any:
        parts, others = self._parts(function, given), []
        if self._looks(log):
            log.arrays.update_kept()
            others = list(map(Contents.of, [*log.arrays.kept, *log.arrays.reachable.values()]))
        copies = self._copied(given)
        before, error = glance(parts, self.effect is Effect.ANY), None
        try:
            box = [self._run(log, function, given)]
        except BaseException as raised:
            box, error = [None], raised
        after = glance(parts, self.effect is Effect.ANY)
        changed = [old for old in others if not old.is_current()]
        kept: list[tuple[int, Any]] = []
        if before != after:
            kept = self._kept(log, parts, list(map(operator.ne, before, after)))
            each = zip(parts, before, after, strict=True)
            changed += [Contents(x, old[2]) for x, old, new in each if old[2] != new[2]]
        states = log.changes() if log.watched else []
        outcome = box[0] if _is_light(box) else self._as_logged(log, box)
        if error is not None or kept or changed or states:
            outcome = Outcome(outcome, error, kept, [*self._note_writes(log, changed), *states])
        log.record(self, function, given, outcome)
        if self.notes_left and error is None:
            self._note(log, box[0], given)
        # A write of the same bytes would still lose a derivative.
        has_output = self.is_transformed and _gives_output(
            self.keywords, given[: len(given) - len(self.variables)]
        )
        if copies or changed or has_output or before != after:
            is_reshaped = any(old[1] != new[1] for old, new in zip(before, after, strict=True))
            self._require_unchanged(given, copies, is_reshaped, bool(changed) or has_output)
        if states:
            raise log.miss()
        if error is not None:
            raise error
        return box[0]

    @staticmethod
    def _kept(log: Log, parts: Sequence[Any], is_touched: Sequence[bool]) -> list[tuple[int, Any]]:
        """The arrays that Python has kept or written, each with its position among the arrays."""
        pairs = list(zip(parts, is_touched, strict=True))
        keeps_all = any(touched and not is_array(x) for x, touched in pairs)  # it has their holder
        arrays = enumerate(pair for pair in pairs if is_array(pair[0]))
        kept = [(k, array) for k, (array, touched) in arrays if touched or keeps_all]
        for _, array in kept:
            if log.spend(array.nbytes):
                log.arrays.share(array)
                log.lanes.clear()
        return kept

    def _copied(self, given: Sequence[Any]) -> list[Any]:
        parts = [x for k in self.copies for x in contents(given[k], set())]
        # Compiled code has models of SciPy's splines and the like, whose copies must not change.
        models = (x for x in parts if type(x).__module__.startswith(("scipy.", "numpy.poly")))
        fields = (pair for x in models for pair in getattr(x, "__dict__", {}).items())
        return [*parts, *(value for name, value in fields if not name.startswith("_"))]

    def _note_writes(self, log: Log, changed: Sequence[Contents]) -> list[Contents]:
        written = [Contents.of(old.array) for old in changed]
        for old, new in zip(changed, written, strict=True):
            self.profile.writing.add(self.key)
            if log.spend(2 * len(new.data)):
                log.arrays.save(old)
            log.arrays.apply(new)
        return written

    def _require_unchanged(
        self, given: Sequence[Any], copies: list[Any], is_reshaped: bool, has_written: bool
    ) -> None:
        now = self._copied(given)
        if len(now) != len(copies) or not all(map(operator.is_, now, copies)):
            raise self.refusal(
                "this call changed an argument, of which compiled code gives it a copy",
                "let it return the new value",
            )
        if is_reshaped:
            raise self.refusal("this call changed the shape or the dtype of an array in place")
        if has_written and self.is_transformed:
            raise self.refusal(
                "Python wrote to an array here, which a transform cannot follow",
                "let it return a new array",
            )

    def _replayed(self, log: Log, outcome: Any, function: object, given: Sequence[Any]) -> Any:
        if type(outcome) is Outcome:
            handed = list(filter(is_array, self._parts(function, given)))
            for position, array in outcome.kept:
                if position < len(handed):
                    log.arrays.pair(array, handed[position])
            for written in outcome.written:
                written.restore() if isinstance(written, State) else log.arrays.apply(written)
            if outcome.written and log.changes():
                raise log.miss()
            # The objects are live now, so that later changes to them are in the log.
            outcome.written[:] = [x for x in outcome.written if not isinstance(x, State)]
            if outcome.error is not None:
                raise outcome.error
            outcome = outcome.result
        if type(outcome) is Transient and (found := outcome.reference()) is not None:
            outcome = found
        log.has_dropped |= type(outcome) is Transient
        if self.notes_left:
            self._note(log, outcome, given)
        return outcome


def site_in(layout: Layout) -> Site | None:
    """The site through which a `python` node makes its call, if it does."""
    while isinstance(layout, layouts.Attempt | layouts.Journalled):
        layout = layout.inner
    found = layout.function if isinstance(layout, layouts.Call) else None
    return found if isinstance(found, Site) else None
