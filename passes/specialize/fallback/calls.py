"""The calls that the user's code makes, each of which is compiled or else left to Python."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NoReturn

from anfir import ops
from anfir.calling.replay import expectations
from anfir.calling.replay.watching import Variable
from anfir.calling.sources import Attribute, Entry, Item
from anfir.errors import CompileError, PassError, Unsupported
from anfir.ir import CNode, Node
from anfir.ir.types import OBJECT
from anfir.library.abstract.control import branch
from anfir.library.abstract.layouts import layout_of
from anfir.library.abstract.models import Model
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.staging import Raises, Restart, Unreachable, require
from anfir.library.abstract.values import (
    NONE,
    Cell,
    Held,
    Known,
    Method,
    Number,
    Record,
    Union,
    Value,
    is_record,
    python_type,
)
from anfir.library.emit import fields
from anfir.ops import layouts
from anfir.passes.specialize.fallback import asking, live, policy, protocols, unpacking
from anfir.passes.specialize.fallback.handing import within
from anfir.passes.specialize.fallback.operations import (
    as_real_object,
    outline,
)
from anfir.passes.specialize.state import Keywords, Specializer

Refusal = Unsupported | CompileError


class Fallback(Specializer):
    def user_call(
        self,
        function: Value,
        args: Sequence[Value],
        kwargs: Keywords,
        value_of: Callable[[Node], Value] | None,
    ) -> Value:
        """`value_of` is None where library code calls a function that it was given."""
        node, parsed = self.node, self.parsed
        self.callee = function
        if self.is_tentative or node is None:
            return self.call(function, args, kwargs)
        values = [*args, *kwargs.values()]
        is_forced = value_of is not None and node in parsed.in_python
        cause = "Python must share what this makes" if is_forced else None
        is_dropped = self.is_result_dropped = value_of is not None and parsed.is_unused(node)
        if cause is None and node in parsed.refused:
            cause = parsed.refused[node].get(self._situation(function, values))
        if cause is None:
            situation = None if self.facts.profile.is_strict else self._situation(function, values)
            try:
                with self._tentatively(policy.is_tentative(self, function, values)):
                    return self._compiled_call(function, args, kwargs)
            except (Unsupported, CompileError) as refusal:
                if not self._can_replace(refusal, function, args, kwargs):
                    raise
                if situation is None:
                    return self._noted(refusal, [function, *values])
                cause = policy.cause_of(refusal)
            parsed.refused.setdefault(node, {})[situation] = cause
            self.facts.must_repeat = True  # what the attempt has built must go
        if self.transforms and any(isinstance(value, Union) for value in values):

            def each(options: Sequence[Value]) -> Value:
                named = dict(zip(kwargs, options[len(args) :], strict=True))
                return self.user_call(function, options[: len(args)], named, value_of)

            return without_unions(values, each)  # the option that is refused may never occur
        function = policy.as_written(function, node, value_of) if value_of else function
        while isinstance(function, Record) and function.form is Method:
            function, *receiver = function.items
            args = [*receiver, *args]

        def whole(first: Sequence[Value]) -> Value:
            self.is_result_dropped = is_dropped
            return policy.whole_call(self, function, [*first, *args[2:]], kwargs, cause)

        # A method's owner may be a union too. Boxed as one, its floats would go unseen.
        return without_unions(args[:2], whole) if self.transforms else whole(args[:2])

    def _compiled_call(self, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        try:
            return self.call(function, args, kwargs)
        except Raises as failure:
            # A rule cannot be sure of an error where Python would ask the real object.
            parts = (part for value in (*args, *kwargs.values()) for part in within(value))
            if any(isinstance(part, Held) or is_record(part, Model) for part in parts):
                raise Unsupported(protocols.IS_HELD) from failure
            raise

    def _situation(self, function: Value, values: Sequence[Value]) -> Hashable:
        from_source = self.facts.profile.from_source
        is_wanted = bool(from_source and from_source.get(self.path[0]))
        return self.transforms > 0, is_wanted, *map(outline, (function, *values))

    @contextlib.contextmanager
    def _tentatively(self, is_tentative: bool) -> Iterator[None]:
        self.is_tentative = is_tentative
        try:
            yield
        finally:
            self.is_tentative = False

    def _is_final(self, refusal: Refusal) -> bool:
        """Whether no other attempt would get past it."""
        may_unroll = self.facts.rolled and "is computed" in str(refusal)
        return not (isinstance(refusal, PassError) or self.facts.is_stale or may_unroll)

    def _can_replace(
        self, refusal: Refusal, function: Value, args: Sequence[Value], kwargs: Keywords
    ) -> bool:
        return self._is_final(refusal) and policy.is_replaceable(self, function, args, kwargs)

    def _noted(self, refusal: Refusal, values: Sequence[Value]) -> Value:
        """With `strict`, go on with a blank result, to find the other lines that are refused."""
        if not policy.has_guess(values):
            error = self.located(refusal) if isinstance(refusal, Unsupported) else refusal
            self.refusals[str(error)] = None
        return Held(ops.filler(OBJECT), is_guess=True)

    def deferred(self, refusal: CompileError) -> NoReturn:
        """A refusal in a branch, or after a cut, waits until a run gets there."""
        profile = self.facts.profile
        if self.is_tentative or profile.is_strict or not self._is_final(refusal):
            raise refusal
        self.inputs.keep_to_this_process()
        if not (self.callers or self.is_cut):
            text = str(refusal).replace("{", "{{").replace("}", "}}")
            require(ops.constant(False), CompileError, text)
        # Otherwise a helper can run in Python as a whole, but that would cost it its gradient.
        if self.transforms or not self.callers:
            self.wait_until_reached()
        raise refusal

    def as_constant(self, number: Number, role: str) -> object:
        profile, key = self.facts.profile, (*self.path, role)
        may_fall_back = not (self.is_tentative or profile.is_strict or self.facts.rolled)
        if not (self.transforms and may_fall_back and number.dtype.kind in "biu"):
            return None
        if (constant := profile.constants.get(key)) is expectations.VARIES:
            return None

        def miss() -> Value:
            parts = [*map(layouts.Constant, (profile, key)), layout_of(number)]
            self.end_in_miss(layouts.Call(expectations.new_constant, parts), number)

        is_same = ops.constant(False) if constant is None else ops.equal(number.node, constant)
        branch(is_same, lambda: NONE, miss)
        return constant

    def poll(self, flag: Value) -> None:
        """A loop waits on this. If it is a bool of the caller's, another thread may set it."""
        profile, source = self.facts.profile, getattr(flag, "source", None)
        if self.transforms or self.is_tentative or profile.is_strict:
            return
        if python_type(flag) is not bool or not isinstance(source, Entry | Attribute | Item):
            return
        modelled, whole = self.inputs.modelled(), source.whole
        owner = whole.whole if isinstance(whole, Attribute) and whole.name == "__dict__" else whole
        holders = [owner] if isinstance(source, Item) else [Variable(source), owner]
        if (holder := next((x for x in holders if x in modelled), None)) is not None:
            profile.add(profile.live, holder)
            self.facts.is_open = True
            self.facts.items.clear()
            raise Restart

    def make_live(self, value: Value) -> None:
        live.make_live(self, value, not isinstance(value, Record), can_wait=False)

    def born(self, node: CNode, value: Value) -> Value:
        """The value of a node, as a real object if Python is to share what the node makes."""
        if isinstance(value, Record) and value.maker is None:
            value.maker = node
        profile = self.facts.profile
        if not (profile.live and live.sites_of(value) and live.makers_of(value) == [node]):
            return value
        if self.parsed.place_of(node) not in profile.live or self.is_tentative:
            return value
        if isinstance(value, Cell):
            return protocols.new_cell(self)
        return as_real_object(self, value)

    def ask_python(
        self, function: Callable[..., object], args: Sequence[Value], label: str = ""
    ) -> Value:
        return asking.ask_python(self, function, args, label)

    def run_solver(self, function: Callable[..., object], args: Sequence[Value]) -> Value:
        return asking.run_solver(self, function, args)

    def call_scipys_source(self, function: object, args: Sequence[Value]) -> Value | None:
        key = function, *(x if isinstance(x, Known) else outline(x) for x in args)
        if key in self.parsed.beyond_reach:
            return None
        before = self.is_tentative, self.is_in_scipys_source
        self.is_tentative = self.is_in_scipys_source = True
        try:
            return self.call(Known(function), args, {})
        except (Unsupported, CompileError, Raises, Unreachable) as refusal:
            if isinstance(refusal, PassError) or self.facts.is_stale:
                raise
            self.parsed.beyond_reach.add(key)
            self.facts.must_repeat = True  # what the attempt has built must go
            if isinstance(refusal, Unreachable):
                raise Restart from None
            return None
        finally:
            self.is_tentative, self.is_in_scipys_source = before

    def items_of_held(self, iterable: Value) -> Value:
        return protocols.items(self, iterable)

    def read_live(self, variable: Variable, error: Exception) -> Value:
        return protocols.read_variable(self, variable, error)

    def rebind(self, source: Entry | Attribute, name: str, value: Value) -> Value:
        if variable := self.live_variable(source):
            return protocols.write_variable(self, variable, value)
        if not isinstance(cell := self.read(source, name, guarded=True), Cell):
            self.facts.changing.add(self.inputs.storage(source))
            raise Restart
        return fields.write_cell(cell, value)

    def call_held(self, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        values = [function, *args, *kwargs.values()]
        if unpacking.has_model(function) and unpacking.is_wanted(self, values):
            return self.call(unpacking.as_model(function), args, kwargs)
        return policy.whole_call(self, function, args, kwargs, protocols.IS_HELD)
