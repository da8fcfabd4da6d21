"""The observer that records a compilation for the page."""

from collections.abc import Sequence
from typing import Any

from anfir.cli.page.document import document
from anfir.cli.page.rows import Rows
from anfir.cli.page.sources import Sources
from anfir.ir import FuncGraph


class Page:
    """Observes the live graph, so that a node is the same node from one stage to the next."""

    def __init__(self, plugins: Sequence[str] = ()) -> None:
        """`plugins` are the names of the active plugins, which the page shows."""
        self._plugins = list(plugins)
        self._sources = Sources()
        self._rows = Rows(self._sources)
        self._stages: list[dict[str, Any]] = []
        self._running: str | None = None
        self._failure: dict[str, Any] | None = None

    def before(self, name: str, graph: FuncGraph) -> None:
        self._running = name

    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        rows = self._rows.of_stage(graph)
        self._stages.append({"name": name, "ms": 1000 * seconds, "rows": rows})
        self._running = None

    def fail(self, error: BaseException) -> None:
        """Record that the running pass raised, or, if none is running, what followed the last."""
        self._failure = {
            "pass": self._running,
            "text": f"{type(error).__name__}: {error}".removesuffix(": "),
            "place": self._sources.place_of_error(str(error)),
        }

    def html(self) -> str:
        return document(
            {
                "files": self._sources.files(),
                "infos": self._sources.infos,
                "stages": self._stages,
                "plugins": self._plugins,
                "failure": self._failure,
            }
        )
