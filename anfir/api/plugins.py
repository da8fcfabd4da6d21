"""The hooks through which plugins see and change a compilation."""

import functools
import importlib
import traceback
from collections.abc import Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

import pluggy

from anfir.api import standalone
from anfir.api.entry_points import declared
from anfir.api.standalone import Build
from anfir.blame import blaming, raised
from anfir.errors import CompileError, PassError
from anfir.ir import FuncGraph, graphs, name_nodes
from anfir.passes import Pass, Pipeline, Rule
from anfir.passes.extents import OBSERVED
from anfir.passes.manager import Observer
from anfir.passes.pipeline import standard_pipeline
from anfir.passes.retries import Backend
from anfir.passes.specialize import Request

hookimpl = pluggy.HookimplMarker("anfir")
_hookspec = pluggy.HookspecMarker("anfir")


class Hooks:
    @_hookspec
    def anfir_pipeline(self, pipeline: Pipeline, backend: str) -> None:
        """Edit this compilation's pipeline."""

    @_hookspec
    def anfir_backends(self) -> Mapping[str, Build] | None:
        """Give back ends by name. Each makes a callable of a finished graph."""

    @_hookspec
    def anfir_rewrite_rules(self) -> Iterable[Rule] | None:
        """Give rules to run with the built-in ones, and ahead of them."""

    @_hookspec
    def anfir_before_pass(self, name: str, graph: FuncGraph) -> None:
        """Observe."""

    @_hookspec
    def anfir_after_pass(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        """Observe."""


class _BuiltIn:
    @hookimpl
    def anfir_backends(self) -> Mapping[str, Build]:
        return {"native": standalone.build_native, "numpy": standalone.build_numpy}


# What takes the limits of derivatives at poles. On a plugin's back end they stay NaN.
_RETRYING: dict[str, Backend] = {
    "native": standalone.to_native,
    "numpy": standalone.to_numpy,
    "cuda": standalone.to_native,
}


def _name(plugin: object) -> str:
    return getattr(plugin, "__name__", type(plugin).__name__)


def _culprits(hooks: Sequence[pluggy.HookImpl], error: Exception) -> str:
    """The plugin whose hook was running, or all of them if the traceback does not tell."""
    ran = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
    running = [hook for hook in hooks if getattr(hook.function, "__code__", None) in ran]
    return " or ".join(f"`{_name(hook.plugin)}`" for hook in running or hooks)


@functools.cache
def installed() -> list[object]:
    """The plugins that packages declare in the entry point group `anfir`."""
    found = []
    for name, target in declared():
        entry = importlib.import_module("importlib.metadata").EntryPoint(name, target, "anfir")
        with blaming(f"loading the installed plugin `{name}` ({target})"):
            found.append(entry.load())
    return found


class Plugins:
    """The installed plugins and the given ones. It observes a pipeline on their behalf."""

    def __init__(self, given: Sequence[object] = ()) -> None:
        self._manager = manager = pluggy.PluginManager("anfir")
        manager.add_hookspecs(Hooks)
        manager.register(_BuiltIn())
        self.names: list[str] = []
        for position, plugin in enumerate([*installed(), *given]):
            if isinstance(plugin, type | str | FunctionType | Pass | Rule | None):
                raise PassError(f"a plugin is a module or an instance with hooks, not {plugin!r}")
            if not manager.is_registered(plugin):
                with blaming(f"registering the plugin `{_name(plugin)}`"):
                    manager.register(plugin, f"{_name(plugin)}#{position}")
                    manager.check_pending()
                self._require_marks(plugin)
                self.names.append(_name(plugin))

    def _require_marks(self, plugin: object) -> None:
        """A hook without its decorator would silently do nothing."""
        marked = {caller.name for caller in self._manager.get_hookcallers(plugin) or ()}
        for name in vars(Hooks):
            if name.startswith("anfir_") and hasattr(plugin, name) and name not in marked:
                raise PassError(f"`{_name(plugin)}.{name}` lacks the decorator @anfir.hookimpl")

    def _call(self, hook: str, **arguments: Any) -> list[Any]:
        """All that the hooks give, in one flat list."""
        caller = getattr(self._manager.hook, hook)
        if not (hooks := caller.get_hookimpls()):
            return []
        if "graph" in arguments:
            name_nodes(graphs(arguments["graph"]))
        try:
            given = (x.items() if isinstance(x, Mapping) else x for x in caller(**arguments))
            parts = (x if isinstance(x, Iterable) else [x] for x in given)
            return [item for part in parts for item in part]
        except CompileError:
            raise
        except Exception as error:
            who = _culprits(hooks, error)
            raise PassError(f"the hook `{hook}` of {who} {raised(error)}") from error

    def backend(self, name: str) -> Build:
        builds: dict[str, Build] = {}
        for given in self._call("anfir_backends"):
            if not (type(given) is tuple and len(given) == 2 and callable(given[1])):
                raise PassError("`anfir_backends` must give a dict from names to functions")
            if given[0] in (*builds, "cuda"):
                raise PassError(f"two back ends are named {given[0]!r}")
            builds[given[0]] = given[1]
        if name not in builds:
            names = ", ".join(map(repr, dict.fromkeys([*_RETRYING, *builds])))
            raise ValueError(f"backend must be one of {names}, not {name!r}")
        return builds[name]

    def pipeline(self, request: Request, backend: str = "native") -> Pipeline:
        rules = self._call("anfir_rewrite_rules")
        for rule in rules:
            if not isinstance(rule, Rule):
                raise PassError(f"`anfir_rewrite_rules` gave {rule!r}, which @rewrite did not make")
        pipeline = standard_pipeline(request, rules, _RETRYING.get(backend))
        self._call("anfir_pipeline", pipeline=pipeline, backend=backend)
        pipeline.check()
        return pipeline

    def compile(self, request: Request, observers: Sequence[Observer], backend: str) -> FuncGraph:
        request.shows_library_calls = bool(self.names or observers)
        token = OBSERVED.set(lambda: request.extents)
        try:
            return self.pipeline(request, backend).run(FuncGraph(), [self, *observers])
        finally:
            OBSERVED.reset(token)

    def before(self, name: str, graph: FuncGraph) -> None:
        self._call("anfir_before_pass", name=name, graph=graph)

    def after(self, name: str, graph: FuncGraph, changed: bool, seconds: float) -> None:
        self._call("anfir_after_pass", name=name, graph=graph, changed=changed, seconds=seconds)
