"""What the library's rules need from the specialiser that runs them."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from types import ModuleType
from typing import NoReturn, Protocol

import attrs

from anfir import ops
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.ir import Location, Node
from anfir.library.values import ABSENT, Known, Number, Record, Value, describe, lift


class Unreachable(Exception):
    """What follows in this branch never runs."""


class Raises(Exception):
    """The operation is certain to fail with `error`, so it compiles to a raise."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error


class Restart(Exception):
    """An assumption was too narrow. `Facts` has been widened, and specialisation starts again."""


@attrs.define
class Facts:
    """What earlier attempts at one compilation have learned."""

    growing: set[Hashable] = attrs.Factory(set)  # the sites of lists that change
    items: dict[Hashable, Value] = attrs.Factory(dict)  # the kind that each of them holds
    pinned: set[Hashable] = attrs.Factory(set)  # inputs that must be constants

    def item_kind(self, site: Hashable) -> Value:
        return self.items.get(site, ABSENT)

    def restart_with(self, known: set[Hashable], member: Hashable) -> NoReturn:
        known.add(member)
        self.items.clear()  # they may describe what is no longer so
        raise Restart


class Stage(Protocol):
    facts: Facts

    @property
    def site(self) -> Hashable:
        """Names the operation in hand, together with the calls that led to it."""

    @property
    def path(self) -> list[Location]: ...

    def call(
        self, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value: ...

    def module_attribute(self, module: ModuleType, name: str) -> Value: ...


class _Current(threading.local):
    stage: Stage


current = _Current()


def call(function: object, /, *args: object, **kwargs: object) -> Value:
    """Compile a call, just as if the user had written it."""
    keywords = {name: lift(value) for name, value in kwargs.items()}
    return current.stage.call(lift(function), [lift(arg) for arg in args], keywords)


def require(ok: Node, error: type[Exception], message: str, *details: Node | int) -> None:
    """Raise at run time unless `ok`. The details fill the message's `{}`."""
    ops.check(ok, error, message, *details)
    if ops.constant_or(ok) is False:
        raise Unreachable


def refuse_unless(ok: Node, cause: str, hint: str = "") -> None:
    """For what is unsupported only with certain data."""
    text = str(compile_error(cause, current.stage.path, hint))
    require(ok, CompileError, text.replace("{", "{{").replace("}", "}}"))


def known(value: Value, role: str) -> object:
    """A value that must be fixed at compile time. An input becomes a guarded constant."""
    if isinstance(value, Known):
        return value.value
    if isinstance(value, Record) and value.form in (tuple, list):
        return value.form(known(item, role) for item in value.items)
    if isinstance(value, Number):
        if (fixed := ops.constant_or(value.node)) is not None:
            return fixed
        if value.source is not None:
            facts = current.stage.facts
            facts.restart_with(facts.pinned, value.source)
    raise Unsupported(
        f"{role} must be known at compile time, but this {describe(value)} is computed"
    )
