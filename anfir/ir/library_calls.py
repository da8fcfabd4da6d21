"""Calls of library functions, which plugins see as one node each until `inline`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from anfir.ir.attributes import LIBRARY, LIBRARY_ARGUMENTS
from anfir.ir.nodes import OPERATORS, CNode, Node, Operator, ValueNode, Var, tuple_getitem

# Each gives the last names of some of the library's functions. The library adds its own.
NAME_SOURCES: list[Callable[[], Iterable[str]]] = []
_OWNER = Var("graph")


def library_name(function: Any) -> str:
    """The public name, such as `scipy.special.logsumexp`. A ufunc has only its last name."""
    owner = getattr(function, "__self__", None)
    if hasattr(owner, "nin"):  # a ufunc's method
        return f"{library_name(owner)}.{function.__name__}"
    if function.__name__ == "matmul" or hasattr(function, "nin"):  # `@` too
        return str(function.__name__)
    parts = str(getattr(function, "__module__", "")).split(".")
    public = [part for part in parts[:2] if not part.startswith("_")]
    return ".".join([*public, function.__name__])


class LibraryCall:
    """A view of such a call. Its callee is a graph that does the function's work."""

    def __init__(self, node: Node) -> None:
        if not (isinstance(node, CNode) and LIBRARY.is_present(node)):
            raise TypeError(f"{node!r} is no call of a library function")
        self.node, self.name = node, str(LIBRARY.of(node))
        # In the attr, `...` stands for the next operand.
        self.args, self.kwargs = _filled(LIBRARY_ARGUMENTS.of(node), iter(node.operands))

    @classmethod
    def of(cls, node: Node) -> Self | None:
        return cls(node) if isinstance(node, CNode) and LIBRARY.is_present(node) else None


def _filled(given: Any, operands: Iterator[Node]) -> Any:
    if type(given) is dict:
        return {key: _filled(item, operands) for key, item in given.items()}
    if type(given) in (tuple, list):
        return type(given)(_filled(item, operands) for item in given)
    return next(operands) if given is ... else given


def _flattened(given: Iterable[Any]) -> Iterator[Node]:
    for item in given:
        if type(item) in (tuple, list):
            yield from _flattened(item)
        else:
            yield item if isinstance(item, Node) else ValueNode(item)


class ResultOf(Operator):
    """In a pattern, the first result of a library function that is called with these keywords."""

    def __init__(self, name: str, keywords: Sequence[str]) -> None:
        self.name, self.keywords, self.node = name, keywords, ValueNode(self)

    def arguments_in(self, node: CNode) -> list[Node] | None:
        is_first = node.prim is tuple_getitem and node.operands[1].value == 0
        call = LibraryCall.of(node.operands[0]) if is_first else None
        if call is None or call.name != self.name or set(call.kwargs) != set(self.keywords):
            return None
        return list(_flattened([*call.args, *map(call.kwargs.get, self.keywords)]))


def result_of(function: Callable[..., Any], /, *args: object, **kwargs: object) -> CNode:
    """A pattern for what `function(*args, **kwargs)` gives."""
    if getattr(function, "signature", "") is None and function.__name__ in OPERATORS:
        raise TypeError(f"`{function.__name__}` is a primitive; match `ops.{function.__name__}`")
    operator = ResultOf(library_name(function), tuple(kwargs))
    return CNode([operator.node, *_flattened([*args, *kwargs.values()])], _OWNER)
