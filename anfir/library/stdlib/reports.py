"""`logging` and `warnings.warn`. Like `print`, they call Python and are nothing to a gradient."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from anfir.library.abstract.registry import rule
from anfir.library.abstract.values import Known, Method, Opaque, Record, Value
from anfir.library.emit.python_calls import python_call

_LEVELS = ("debug", "info", "warning", "error", "critical", "log")


def is_logger(kind: type) -> bool:
    logging = sys.modules.get("logging")  # which anfir itself does not load
    return logging is not None and issubclass(kind, logging.Logger)


def is_report(function: object) -> bool:
    logging = sys.modules.get("logging")
    names = (*_LEVELS, "getLogger") if logging else ()
    return function is warnings.warn or any(function is getattr(logging, name) for name in names)


def report(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    like = sys.modules["logging"].Logger("") if function.__name__ == "getLogger" else None
    return python_call(function, args, kwargs, like=like, acts=True)


def _log(name: str, logger: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(logger, name)(*args, **kwargs)


@rule(_log, takes_unions=True)
def _call_logger(name: Known, /, *args: Value, **kwargs: Value) -> Value:
    return python_call(_log, [name, *args], kwargs, like=None if name.value in _LEVELS else True)


def method(owner: Value, name: str) -> Value | None:
    """A logger's method, bound."""
    if isinstance(owner, Opaque) and is_logger(owner.kind) and name in (*_LEVELS, "isEnabledFor"):
        return Record(Method, (Record(Method, (Known(_log), Known(name))), owner))
    return None
