"""Typed keys for `CNode.attrs` and `FuncGraph.flags`, which the verifier checks.

Both stay plain dicts, since IR text shows them and plugins may put notes of their own there.
The keys that the IR itself reads are declared here, and all others in `anfir.ops.attributes`.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Attrs: TypeAlias = Mapping[str, object]
NO_ATTRS: Attrs = MappingProxyType({})
ATTRIBUTES: dict[str, "Attribute[Any]"] = {}
GRAPH_FLAGS: dict[str, "GraphFlag[Any]"] = {}


# `nodes.py` reads keys, so this module cannot import its classes.
class _Call(Protocol):
    attrs: dict[str, Any]


class _Graph(Protocol):
    flags: dict[str, Any]


class Attribute(Generic[T]):
    """A fact that passes note on a call. `fits(node)` tells which calls may have it."""

    def __init__(self, name: str, type_: type[T], fits: Callable[[Any], bool]) -> None:
        self.name, self.type, self.fits = name, type_, fits
        ATTRIBUTES[name] = self

    def is_present(self, node: _Call) -> bool:
        return self.name in node.attrs

    def of(self, node: _Call) -> T | None:
        return node.attrs.get(self.name)

    def set(self, node: _Call, value: T) -> None:
        node.attrs[self.name] = value

    def pop(self, node: _Call) -> T | None:
        value: T | None = node.attrs.pop(self.name, None)
        return value

    def given(self, value: T) -> dict[str, object]:
        """An attrs dict with this value, for a call that is about to be built."""
        return {self.name: value}


class Flag(Attribute[bool]):
    """An attribute that is either True or absent."""

    def __init__(self, name: str, fits: Callable[[Any], bool]) -> None:
        super().__init__(name, bool, fits)

    is_on = Attribute.is_present

    def mark(self, node: _Call) -> None:
        node.attrs[self.name] = True

    def on(self, when: bool = True) -> dict[str, object]:
        """An attrs dict with this flag, for a call about to be built. Join several with `|`."""
        return self.given(True) if when else {}


class GraphFlag(Generic[T]):
    """A fact about a graph. Its values have the type of its default."""

    def __init__(self, name: str, default: T) -> None:
        self.name, self.default = name, default
        GRAPH_FLAGS[name] = self

    def of(self, graph: _Graph) -> T:
        value: T = graph.flags.get(self.name, self.default)
        return value

    def set(self, graph: _Graph, value: T) -> None:
        graph.flags[self.name] = value

    def pop(self, graph: _Graph) -> T:
        value: T = graph.flags.pop(self.name, self.default)
        return value


# The user did not write this call, so tracebacks leave it out.
FRAMELESS = Flag("frameless", lambda node: node.prim is None)
# A back end may make this call for several trips of its loop at once.
PARALLEL = Flag("parallel", lambda node: True)
# The library function that the callee stands for, and its positional and named arguments.
LIBRARY = Attribute("library", str, lambda node: node.prim is None)
LIBRARY_ARGUMENTS = Attribute[tuple[Any, ...]]("arguments", tuple, lambda node: node.prim is None)

# On the entry: every node that it reaches has a type.
TYPED = GraphFlag("typed", False)
# The graph's effects are ordered by tokens.
MONADS = GraphFlag("monads", False)


def misuse(node: _Call) -> str:
    """What is wrong with the declared attrs of a node, if anything."""
    for name, value in node.attrs.items():
        if (declared := ATTRIBUTES.get(name)) is None:
            continue
        if not isinstance(value, declared.type):
            return f"has the attr `{name}` with {value!r}, which is no {declared.type.__name__}"
        if isinstance(declared, Flag) and not value:
            return f"has the attr `{name}` with False; leave it out instead"
        if not declared.fits(node):
            return f"has the attr `{name}`, which this call cannot have"
    return ""


def flag_misuse(graph: _Graph) -> str:
    """What is wrong with the declared flags of a graph, if anything."""
    for name, value in graph.flags.items():
        if name in GRAPH_FLAGS and not isinstance(value, type_ := type(GRAPH_FLAGS[name].default)):
            return f"has the flag `{name}` with {value!r}, which is no {type_.__name__}"
    return ""
