"""What `raise`, `except` and `with` mean, and what leaves a generator in place of StopIteration."""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from types import ModuleType
from typing import Any

from anfir import ops
from anfir.analysis.structure import with_regions
from anfir.errors import CompileError, Unsupported
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.tracebacks import call_back
from anfir.ir.types import OBJECT
from anfir.library.abstract import control
from anfir.library.abstract.kinds import leaves, number_node
from anfir.library.abstract.layouts import layout_of
from anfir.library.abstract.staging import Raises, Unreachable, call, known, refuse_unless
from anfir.library.abstract.values import (
    TRUE,
    Heap,
    Known,
    Opaque,
    Record,
    Union,
    Value,
    is_record,
    python_type,
)
from anfir.library.emit.python_calls import python_call
from anfir.library.python.classes import real_type
from anfir.library.python.objects import special_method
from anfir.ops import layouts
from anfir.ops.attributes import HEARS_SIGNALS
from anfir.ops.effects import CATCHABLE
from anfir.ops.matching import inherits
from anfir.passes.specialize.instances import holds_rows

_EDITS = (ops.rows_append, ops.rows_set, ops.rows_pop)


def guarded(
    graphs: Sequence[FuncGraph],
    body: control.Thunk,
    handle: Callable[[Opaque], Value],
    hears_signals: Callable[[], bool] = lambda: False,
) -> Value:
    def run() -> Node:
        return ops.current_builder().emit(
            ops.try_, *graphs, attrs=HEARS_SIGNALS.on(hears_signals())
        )

    error = Opaque(graphs[1].add_parameter(OBJECT), BaseException)
    return control.either(graphs, (body, lambda: handle(error)), run)


def raise_value(error: Value) -> Value:
    error = _made_with_care(error)
    ops.raise_(layout_of(error, as_copy=True), *leaves(error))
    raise Unreachable


def _with_cause(error: Any, cause: Any) -> BaseException:
    try:
        raise error from cause
    except BaseException as raised:
        return raised.with_traceback(None)


def _with_context(error: Any, context: BaseException) -> BaseException:
    try:
        raise error
    except BaseException as raised:
        if raised is not context:
            raised.__context__ = context
        return raised if raised is error else raised.with_traceback(None)


def with_cause(error: Value, cause: Value) -> Value:
    return python_call(_with_cause, [_made_with_care(error), cause], like=object())


def with_context(error: Value, context: Value) -> Value:
    return python_call(_with_context, [_made_with_care(error), context], like=object())


def caught_classes(classes: Value) -> tuple[type[BaseException], ...]:
    """The exception classes that an `except` clause names."""
    given: Any = known(classes, "the class of an exception")
    kinds = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        message = "catching classes that do not inherit from BaseException is not allowed"
        raise Raises(TypeError(message))
    return kinds


def is_caught_by(error: Value, kinds: tuple[type[BaseException], ...]) -> Value:
    return TRUE if BaseException in kinds else python_call(inherits, [error, kinds], like=True)


def context_method(manager: Value, name: str) -> Value:
    """`with` looks its methods up on the class."""
    if (method := special_method(manager, name)) is not None:
        return method
    if not hasattr(kind := real_type(manager), name):
        message = f"'{kind.__name__}' object does not support the context manager protocol"
        raise Raises(TypeError(message))
    return call(getattr, manager, name)


def runs_python_when_made(value: Value) -> bool:
    """Whether the value is an exception, not yet constructed, whose constructor is Python code."""
    if not is_record(value, BaseException):
        return False
    constructors = (getattr(python_type(value), name) for name in ("__new__", "__init__"))
    return any(hasattr(constructor, "__code__") for constructor in constructors)


def made_now(error: Value) -> Value:
    """Construct an exception now. By default that waits for `raise`, which may be much later."""
    assert isinstance(error, Record)
    if holds_rows(error):
        raise Unsupported(
            "keeping an exception that holds a container which changes is not supported",
            "make it in the `raise` statement",
        )
    return _made(error)


def _made_with_care(error: Value) -> Value:
    """Construct an exception at once if its Python constructor might change a container."""
    if not (isinstance(error, Record) and runs_python_when_made(error)):
        return error
    return _made(error) if any(isinstance(x, Record | Heap | Union) for x in error.items) else error


def _made(error: Record) -> Value:
    made = python_call(_construct, [error.form, *error.items], like=object(), acts=True)
    assert isinstance(made, Opaque)
    return Opaque(made.node, BaseException)


def _construct(kind: type[BaseException], *args: Any) -> BaseException:
    before = _contents(args, set())
    error = call_back(kind, *args)
    after = _contents(args, set())
    if len(before) != len(after) or not all(map(operator.is_, before, after)):
        cause = "changed an argument, of which compiled code gives it a copy"
        raise CompileError(f"the constructor of `{kind.__name__}` {cause}")
    return error  # type: ignore[no-any-return]


def _contents(value: Any, seen: set[int]) -> list[Any]:
    """The object and all that it holds, in containers and attributes."""
    if id(value) in seen or callable(value) or isinstance(value, ModuleType):
        return [value]
    seen.add(id(value))
    held = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    items = value if isinstance(value, tuple | list | set | deque) else ()
    return [value, *(x for part in (*items, *held, *held.values()) for x in _contents(part, seen))]


def heaps_in(value: Value) -> Iterator[Heap]:
    if isinstance(value, Heap):
        yield value
    elif isinstance(value, Record):
        for item in value.items:
            yield from heaps_in(item)


def _edits(node: CNode, rows: Set[Node]) -> bool:
    inside = statements(node.callee) if node.callee else [node]
    return not rows.isdisjoint(node.operands) and any(x.prim in _EDITS for x in inside)


def _stale_copy() -> Unsupported:
    return Unsupported(
        "this changes a container that the exception holds, which is not supported",
        "give the exception a copy",
    )


def escapes(handler: FuncGraph, error: Node, outcome: Value | None) -> bool:
    """Whether the exception may be used after its handler has ended with this outcome."""
    is_given = outcome is not None and error in leaves(outcome)
    users = (node for node in with_regions(handler.order) if error in node.operands)
    return is_given or any(node.prim not in CATCHABLE for node in users)


def require_unchanged(nodes: Iterable[CNode], copied: Set[Node]) -> None:
    """Refuse if `nodes` edit the `copied` rows, of which a live exception holds copies."""
    if any(_edits(node, copied) for node in with_regions(nodes)):
        raise _stale_copy()


def require_current_copies(handler: FuncGraph, copied: Set[Node]) -> None:
    """Refuse if the handler uses its exception after editing rows that the exception copied."""

    def is_stale_after(graph: FuncGraph, is_stale: bool) -> bool:
        for node in graph.order:
            is_use = node.prim in (None, *CATCHABLE) and handler.parameters[0] in node.operands
            if is_stale and is_use:
                raise _stale_copy()
            regions = [is_stale_after(inner, is_stale) for inner in node.subgraphs if node.prim]
            is_stale = is_stale or any(regions) or _edits(node, copied)
        return is_stale

    is_stale_after(handler, False)


def names_stop_iteration(value: Value) -> bool:
    """Whether the value may be StopIteration, a subclass, or an instance of either."""
    if isinstance(value, Union):
        return any(map(names_stop_iteration, value.options))
    is_class = isinstance(value, Known) and isinstance(value.value, type)
    return issubclass(value.value if is_class else python_type(value), StopIteration)  # type: ignore[attr-defined]


def _leaving_generator(error: BaseException) -> BaseException:
    if not isinstance(error, StopIteration):
        return error
    replacement = RuntimeError("generator raised StopIteration")
    replacement.__cause__ = replacement.__context__ = error
    return replacement


def leave_generator(error: Opaque, is_user: bool) -> Value:
    """Re-raise an exception that leaves a generator, with StopIteration replaced.

    A library generator models an iterator such as `map`, which would end quietly, so there
    StopIteration is refused.
    """
    if not is_user:
        stopped = number_node(is_caught_by(error, (StopIteration,)))
        cause = "StopIteration from the function of `map`, `filter` or the like is not supported"
        refuse_unless(ops.invert(stopped), cause, "give `next` a default")
    ops.raise_(layouts.Call(_leaving_generator, [layout_of(error)]), error.node)
    raise Unreachable
