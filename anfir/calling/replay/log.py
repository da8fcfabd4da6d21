"""The outcomes of one call's outward calls, for the runs after a miss. See Note [Replay]."""

from __future__ import annotations

import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import numpy as np

from anfir.calling.replay.arrays import Contents, SharedArrays
from anfir.calling.replay.profile import Miss, Profile, Seen, describe
from anfir.calling.replay.reach import Slot
from anfir.calling.replay.watching import Boundary, State, states_of
from anfir.calling.sources import Arguments, Source
from anfir.errors import CompileError

MAX_BYTES = 512 << 20  # a longer log is dropped, and a later miss in that call is refused
MAX_ENTRIES = 4 * 8_000_000  # items of `Log.entries`
NOT_LOGGED = object()


class Placed(Protocol):
    @property
    def place(self) -> Hashable: ...

    def receiver(self, function: object, first: object) -> object: ...


class Outcome(NamedTuple):
    """Of a call that did more than give a result."""

    result: Any
    error: BaseException | None = None
    kept: Sequence[tuple[int, Any]] = ()  # the arrays that it kept or wrote, by position
    written: list[Contents | State] = []  # noqa: RUF012


class Transient:
    """A result within an expression. Once that is done, dropping it may close or free something."""

    __slots__ = ("found", "reference", "seen")

    def __init__(self, found: object) -> None:
        self.seen, self.reference, self.found = describe(found), weakref.ref(found), found


class Log:
    def __init__(self, profile: Profile | None, arguments: Arguments) -> None:
        self.profile, self.arguments = profile, arguments
        self.arrays = SharedArrays()
        self.fresh: set[int] = set()  # the ids of the results that nothing else refers to
        self.watched: list[tuple[Source, State]] = []
        self.borrowed: list[tuple[Contents, str]] = []  # what must not change, and the refusal
        self.boundary: Boundary | None = None  # of the program that is running
        self.written: Callable[[], Sequence[Any]] = tuple  # gives the inputs that it may write
        self.constants: set[Hashable] = set()  # the keys of those that this call has set
        self.files: list[Any] = []  # those that Python has opened for writing
        self.has_dropped = False  # whether a replay has given a `Transient` for a result
        self.has_missed = False
        self.is_complete = True  # whether it holds all that has happened
        self.irreversible = ""  # what has happened that a replay could not undo
        self.has_looked = True  # whether each call of Python was watched for writes to arrays
        self.pending: dict[Hashable, deque[tuple[Any, Any]]] = {}  # still to be replayed, by place
        self.callers: dict[Hashable, Sequence[Hashable]] = {}  # of the places that act
        # Four items for each call: its site, its function, its first argument and its outcome.
        self.entries: list[Any] = []
        # Native code makes the calls of these sites itself, and adds to the list that they map to.
        self.lanes: dict[object, list[Any]] = {}
        self.errors: dict[str, Any] | None = None  # NumPy's settings, if the back end changes them
        self._last: Hashable = None  # the place of the last call that is to be replayed
        self._transients: dict[int, Transient] = {}  # by the id of what they still hold
        self._watched_ids: set[int] = set()
        self._changed: list[State] = []  # watched objects as they were before Python changed them
        self._at_miss: list[Contents | State] = []
        self._bytes = 0

    def begin(self, boundary: Boundary) -> None:
        """At the start of each run, once its guards have passed."""
        self.boundary, self.watched = boundary, []
        if exposed := boundary.newly_exposed(self.arguments):
            for source in exposed:
                boundary.profile.add(boundary.profile.exposed, source)
            raise self.miss()
        for array in self.written():
            if not self.arrays.is_saved(array):
                self.arrays.save(Contents.of(array))
        for source in boundary.exposed:
            if isinstance(found := source.fetch(self.arguments), np.ndarray):
                self.share(found)
            else:
                self.watched += [(source, state) for state in states_of(found)]
                self._watched_ids.add(id(found.holder if type(found) is Slot else found))

    def miss(self) -> Miss:
        self.has_missed = True
        return Miss()

    def miss_at(self, place: Hashable) -> Miss:
        """For a guess. If none of the results so far is new, the guess here was of another path."""
        if self.boundary and self.boundary.version == self.boundary.profile.version:
            self.boundary.profile.add(self.boundary.profile.reached, place)
        return self.miss()

    def describe(self, found: object) -> Seen:
        return found.seen if type(found) is Transient else describe(found, self.fresh)

    def spend(self, size: int) -> bool:
        """Count bytes against the limit, and say whether the log is still kept."""
        self._bytes += size
        is_full = self._bytes > MAX_BYTES or len(self.entries) >= MAX_ENTRIES
        if is_full and not self.pending:
            self.is_complete = False
            for store in (self.entries, self._transients, self.fresh):
                store.clear()
            self.arrays.forget()
        return self.is_complete

    def save(self, array: Any) -> None:
        if not self.arrays.is_saved(array) and self.spend(array.nbytes):
            self.arrays.save(Contents.of(array))

    def share(self, array: Any) -> None:
        self.save(array)
        if self.is_complete:
            self.arrays.share(array)
            self.lanes.clear()

    def transient(self, found: object) -> Transient:
        transient = Transient(found)
        if self.is_complete:
            self._transients[id(found)] = transient
        return transient

    def flush_files(self, in_use: object) -> None:
        """CPython closes a file with its last name, but the log may keep it open for longer."""
        self.files = [file for file in self.files if not file.closed]
        for file in self.files:
            if file is not in_use:
                file.flush()

    def holds(self, found: object) -> bool:
        return id(found) in self._transients

    def let_go(self, found: object) -> None:
        if (transient := self._transients.pop(id(found), None)) is not None:
            transient.found = None

    def record(self, site: Placed, function: object, given: Sequence[Any], outcome: object) -> None:
        if self.spend(0):
            receiver = site.receiver(function, given[0] if given else None)
            self.entries += site, receiver, receiver, outcome

    def take(self, site: Placed, receiver: object) -> Any:
        """The outcome of the next call from this place, or NOT_LOGGED.

        An earlier program may have done natively what this one asks of a live container. So a call
        is also told by its receiver.
        """
        queue = self.pending.get(site.place)
        if not queue:
            return NOT_LOGGED
        is_told = not (queue[0][0] is None or receiver is None or type(receiver) is Transient)
        if is_told and queue[0][0] is not receiver:
            return NOT_LOGGED
        receiver, outcome = queue.popleft()
        self.entries += site, receiver, receiver, outcome
        if not queue and site.place == self._last:
            self.pending, self._at_miss = {}, []
        return outcome

    def may_change(self, only_stores: bool, receiver: object) -> bool:
        """Whether a call can change a watched object. One that only stores changes its receiver."""
        return bool(self.watched) and (not only_stores or id(receiver) in self._watched_ids)

    def changes(self) -> list[State]:
        """The watched objects that Python has changed. They are live from now on."""
        changed = [(source, state) for source, state in self.watched if not state.is_current()]
        for source, state in changed:
            assert self.boundary is not None
            self.boundary.profile.add(self.boundary.profile.live, source)
            self._changed.append(state)
        return [State.of(state.holder) for _, state in changed]

    def rewind(self) -> list[Contents]:
        """Undo a run that has missed. Gives what the shared arrays held."""
        arrays = self.arrays.now()
        calls = [x for x in zip(*[iter(self.entries)] * 4, strict=True) if not x[0].is_aside]
        if not self.pending:
            self._last = calls[-1][0].place if calls else None
            self._at_miss = [*arrays, *(State.of(state.holder) for state in self._changed)]
        self.arrays.rewind()
        while self._changed:  # the next program has them live, and logs what it does to them
            self._changed.pop().restore()
        done: defaultdict[Hashable, deque[tuple[Any, Any]]] = defaultdict(deque)
        for site, function, first, outcome in calls:
            if site.acts:
                self.callers[site.place] = site.path[1:]
            done[site.place].append((site.receiver(function, first), outcome))
        for place, rest in self.pending.items():
            done[place] += rest
        self.pending = dict(done)
        self.entries.clear()
        self.lanes.clear()
        self.borrowed.clear()
        self.has_missed = False
        return arrays

    def abandon(self) -> None:
        """The call fails. Leave Python's objects as the furthest run has left them."""
        self.arrays.update_kept()
        for state in self._at_miss if self.pending else ():
            state.restore()

    def finish(self, result: Any) -> Any:
        self.arrays.update_kept()
        for contents, refusal in self.borrowed:
            if not contents.is_current():
                raise CompileError(refusal)
        for source in self.boundary.inputs if self.boundary and self.arrays.has_twins else ():
            if not isinstance(found := source.fetch(self.arguments), np.ndarray):
                for state in states_of(found):  # what has just been written back
                    State(state.holder, list(map(self.arrays.lasting, state.parts))).restore()
        return self.arrays.lasting(result)


CURRENT: ContextVar[Log | None] = ContextVar("log", default=None)


LANES: ContextVar[dict[object, list[Any]]] = ContextVar("lanes", default={})  # noqa: B039


def current_log() -> Log:
    """Outside its function's call, as on a worker, a program logs to nowhere."""
    return CURRENT.get() or Log(None, ())


def begin(boundary: Boundary, *exposed_arrays: object) -> None:
    if (log := current_log()).profile is boundary.profile:
        log.begin(boundary)


def last_boundary(profile: Profile) -> Boundary | None:
    """Of the program that has missed, if a call of this profile's function waits for the next."""
    return log.boundary if (log := current_log()).profile is profile else None


class UnlessMissed:
    """The cursor of a `Journalled` layout that writes back to the caller's objects."""

    @staticmethod
    def outcome_of(write_back: Callable[[], Any]) -> Any:
        return None if current_log().has_missed else write_back()
