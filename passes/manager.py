"""The pass manager."""

import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from types import UnionType
from typing import Protocol

import attrs

from anfir.blame import blaming, is_ours, owning
from anfir.errors import PassError
from anfir.ir import FuncGraph, VerifyError, graphs, name_nodes
from anfir.passes.repair import Promises, repair, take_tuples_apart, verify_in_substance

MAX_ROUNDS = 64


@attrs.frozen
class Pass:
    """`run(graph)` changes the graph in place, and says whether it did.

    needs, gives: facts about the graph, such as "typed", that order the pipeline.
    tidy: the pass itself leaves order, types, provenance and monads right. Otherwise the manager
        works them out after it, and verifies the graph.
    """

    run: Callable[[FuncGraph], bool]
    needs: Collection[str] = attrs.field(default=(), kw_only=True)
    gives: Collection[str] = attrs.field(default=(), kw_only=True)
    tidy: bool = attrs.field(default=False, kw_only=True)

    @property
    def name(self) -> str:
        return getattr(self.run, "__name__", type(self.run).__name__)


@attrs.define
class Repeat:
    """Runs the first pass. While that changes the graph, runs the others and the first again."""

    passes: list[Pass]

    def __attrs_post_init__(self) -> None:
        if not self.passes:
            raise ValueError("a Repeat needs at least one pass")
        for member in self.passes:
            _require_pass(member, Pass)


class Observer(Protocol):
    def before(self, name: str, graph: FuncGraph) -> None: ...
    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None: ...


def _members(step: Pass | Repeat) -> list[Pass]:
    return step.passes if isinstance(step, Repeat) else [step]


class Pipeline:
    def __init__(self, *steps: Pass | Repeat, goal: Iterable[str] = ()) -> None:
        """`goal` are the facts that must hold at the end."""
        self.steps, self.goal = list(steps), frozenset(goal)

    def __iter__(self) -> Iterator[Pass]:
        return (member for step in self.steps for member in _members(step))

    def __getitem__(self, name: str) -> Pass:
        return next(p for p in _members(self.steps[self._position(name)]) if p.name == name)

    def _position(self, name: str) -> int:
        for position, step in enumerate(self.steps):
            if any(member.name == name for member in _members(step)):
                return position
        names = ", ".join(dict.fromkeys(member.name for member in self))
        raise ValueError(f"there is no pass `{name}`; the passes are {names}")

    def insert(
        self, pass_: Pass | Repeat, *, after: str | None = None, before: str | None = None
    ) -> None:
        """Insert a pass beside the first of that name, outside any `Repeat`, to run once."""
        _require_pass(pass_, Pass | Repeat)
        if (after is None) == (before is None):
            raise TypeError("give one of `after` and `before`")
        self.steps.insert(self._position(after or before or "") + (after is not None), pass_)

    def replace(self, name: str, pass_: Pass) -> None:
        """Replace every run of the named pass. The new pass inherits its `needs` and `gives`."""
        _require_pass(pass_, Pass)
        self._edit(
            name,
            lambda old: [
                attrs.evolve(
                    pass_, needs={*old.needs, *pass_.needs}, gives={*old.gives, *pass_.gives}
                )
            ],
        )

    def remove(self, name: str) -> None:
        self._edit(name, lambda old: [])

    def _edit(self, name: str, change: Callable[[Pass], list[Pass]]) -> None:
        self._position(name)
        steps: list[Pass | Repeat] = []
        for step in self.steps:
            members = [
                new
                for old in _members(step)
                for new in (change(old) if old.name == name else [old])
            ]
            if isinstance(step, Pass):
                steps += members
            elif members and (step.passes[0].name != name or change(step.passes[0])):
                steps.append(Repeat(members))
        self.steps = steps

    def check(self, facts: Iterable[str] = ()) -> None:
        """Raise PassError unless each pass's needs, and the goal, are met by earlier passes."""
        known = set(facts)
        for member in self:
            if missing := set(member.needs) - known:
                raise PassError(
                    f"the pass `{member.name}` needs a graph that is {_listed(missing)}, "
                    "and no pass before it makes one"
                )
            known.update(member.gives)
        if missing := set(self.goal) - known:
            raise PassError(
                f"a back end needs a graph that is {_listed(missing)}, and no pass makes one"
            )

    def run(self, graph: FuncGraph, observers: Sequence[Observer] = ()) -> FuncGraph:
        """Run the passes. Observers see the second run of a pass as `name.2`, and so on."""
        runs = Counter[str]()
        take_tuples_apart(graph)  # a graph read from IR text may build tuples anywhere

        def apply(step: Pass) -> bool:
            runs[step.name] += 1
            name = step.name + (f".{runs[step.name]}" if runs[step.name] > 1 else "")
            for observer in observers:
                observer.before(name, graph)
            start = time.perf_counter()
            changed = (_run_tidy if step.tidy else _run_and_repair)(step, name, graph)
            seconds = time.perf_counter() - start
            if step.tidy and os.environ.get("ANFIR_VERIFY") == "1":
                _verify_after(step, name, graph)
            for observer in observers:
                observer.after(name, graph, changed, seconds)
            return changed

        for step in self.steps:
            first, *followers = _members(step)
            rounds = 0
            while apply(first) and isinstance(step, Repeat):
                if (rounds := rounds + 1) == MAX_ROUNDS:
                    raise PassError(
                        f"the pass `{first.name}` never reaches a fixed point: "
                        f"it still changes the graph after {MAX_ROUNDS} rounds"
                    )
                for follower in followers:
                    apply(follower)
        return graph


def _require_pass(given: object, kind: type | UnionType) -> None:
    if not isinstance(given, kind):
        raise TypeError(f"expected a Pass, not {type(given).__name__}; write Pass(function)")


def _listed(facts: Iterable[str]) -> str:
    return " and ".join(sorted(facts))


def _blame(name: str, check: Callable[[], None]) -> None:
    with blaming(f"the pass `{name}` broke the graph: checking it"):
        try:
            check()
        except VerifyError as error:
            raise PassError(f"the pass `{name}` broke the graph: {error}") from None


def _run_tidy(step: Pass, name: str, graph: FuncGraph) -> bool:
    with (owning if is_ours(step.run) else blaming)(f"the pass `{name}`"):
        return step.run(graph)


def _verify_after(step: Pass, name: str, graph: FuncGraph) -> None:
    if is_ours(step.run):
        with owning(f"verifying the graph after the pass `{name}`"):
            verify_in_substance(graph)
    else:
        _blame(name, lambda: verify_in_substance(graph))


def _run_and_repair(step: Pass, name: str, graph: FuncGraph) -> bool:
    name_nodes(graphs(graph))
    before = Promises.of(graph)
    with blaming(f"the pass `{name}`"):
        changed = bool(step.run(graph))
    # Also when it reports no change: a forgotten `return True` must not hide a broken graph.
    _blame(name, lambda: repair(graph, before))
    return changed
