"""Provenance: where each node and graph came from."""

from __future__ import annotations

import itertools
import linecache
import threading
from collections.abc import Iterator
from typing import ClassVar, Self

import attrs


@attrs.frozen
class Location:
    """A span of user source. Columns count UTF-8 bytes, as in Python's `ast`."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    function: str
    recorded_text: str | None = None  # from IR text, which never makes us open the file it names

    @property
    def text(self) -> str:
        """The first line of the span, whole."""
        if self.recorded_text is not None:
            return self.recorded_text
        return linecache.getline(self.file, self.line).rstrip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class TraceInfo:
    """One link of provenance: derived from `debug_info`, for the reason that the class names."""

    __slots__ = ("debug_info", "tag")
    name_format: ClassVar[str] = ""
    symbol_format: ClassVar[str] = ""
    # The result counts as a new entity, so its label does not include its origin's.
    ends_label: ClassVar[bool] = False
    # The result stands in for its origin, and the tag, if any, names the rule that made it.
    is_stand_in: ClassVar[bool] = False

    def __init__(self, debug_info: DebugInfo, tag: object = "") -> None:
        self.debug_info = debug_info
        self.tag = tag

    @property
    def name(self) -> str:
        return self.name_format.format(self.tag)

    @property
    def symbol(self) -> str:
        return self.symbol_format.format(self.tag)

    @property
    def full_name(self) -> str:
        return self.name if "{}" in self.name_format else f"{self.name}{self.tag}"

    @property
    def call_site(self) -> DebugInfo | None:
        """The call through which the origin was reached, if this link crosses one."""
        return None

    def clone(self) -> Self:
        return type(self)(self.debug_info, self.tag)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.debug_info.label!r}>"


class _Guards(threading.local):
    active: TraceInfo | None = None


_guards = _Guards()


class TraceGuard:
    """Nodes and graphs that this thread creates inside the block get `link` as provenance."""

    __slots__ = ("_link", "_outer")

    def __init__(self, link: TraceInfo) -> None:
        self._link = link

    def __enter__(self) -> None:
        self._outer, _guards.active = _guards.active, self._link

    def __exit__(self, *_: object) -> None:
        _guards.active = self._outer


class DebugInfo:
    __slots__ = ("location", "name", "trace_info")

    def __init__(
        self, name: str = "", location: Location | None = None, trace_info: TraceInfo | None = None
    ) -> None:
        self.name = name
        self.location = location
        if trace_info is None and location is None and _guards.active is not None:
            trace_info = _guards.active.clone()
        self.trace_info = trace_info

    def chain(self) -> Iterator[TraceInfo]:
        """The links that lead back to the source, newest first."""
        link = self.trace_info
        while link is not None:
            yield link
            link = link.debug_info.trace_info

    @property
    def source_location(self) -> Location | None:
        origins = (link.debug_info.location for link in self.chain())
        return self.location or next(filter(None, origins), None)

    @property
    def call_path(self) -> list[Location]:
        """The source location, then that of each inlined call that led here, innermost first."""
        sites = [link.call_site for link in self.chain() if link.call_site is not None]
        here = self.source_location
        callers = [location for site in reversed(sites) for location in site.call_path]
        return [here, *callers] if here else callers

    @property
    def root_name(self) -> str:
        """The first name along the chain: for most nodes, the user's variable."""
        return self.name or next(filter(None, (link.debug_info.name for link in self.chain())), "")

    @property
    def rules(self) -> list[str]:
        """The rewrite rules that made this node and what it replaced, newest first."""
        links = itertools.takewhile(lambda link: link.is_stand_in, self.chain())
        return [link.tag for link in links if isinstance(link.tag, str) and link.tag]

    @property
    def rule(self) -> str:
        return "".join(self.rules[:1])

    @property
    def label(self) -> str:
        symbols, root = [], self
        for link in self.chain():
            if link.ends_label:
                break
            symbols.append(link.symbol)
            root = link.debug_info
        runs = (
            (symbol, len(list(run))) for symbol, run in itertools.groupby(filter(None, symbols))
        )
        return "".join(f"{n}{symbol}" if n > 1 else symbol for symbol, n in runs) + root.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label!r} at {self.source_location}>"


class NodeDebugInfo(DebugInfo):
    __slots__ = ()


class GraphDebugInfo(DebugInfo):
    __slots__ = ()
