"""What a primitive is, and the expressions in which its derivative is written."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, overload

from anfir.ir import CNode, Node, ValueNode, Var
from anfir.ir.nodes import OPERATORS
from anfir.ir.patterns import is_pattern
from anfir.ir.tokens import DTYPES
from anfir.ir.types import DType
from anfir.loading import is_importing_anfir, load_everything
from anfir.ops.builder import Foldable, current_builder

PRIMITIVES: dict[str, Primitive] = {}
STANDS_FOR: dict[object, Primitive] = {}  # maps a function to the primitive that it compiles to
# The words of IR text.
RESERVED_NAMES = {*DTYPES, "Return", "True", "False", "None", "Ellipsis", "inf", "nan"}
RESERVED_NAMES |= {"bits", "complex", "dtype", "object", "type"}
_OWNER = Var("graph")


def _is_ours(name: str) -> bool:
    if not is_importing_anfir():
        load_everything()
    return name in OPERATORS and OPERATORS[name].is_built_in


class NoDerivative(Exception):
    """A gradient reached a primitive that has no derivative rule."""


class Primitive(Foldable):
    """One operation of the typed IR, with every rule that the compiler needs about it.

    Calling it builds a call: a pattern on `Var`s, a `Term` on terms, or else a node in the
    active builder. Axes, dtypes and the like are constant operands.
    """

    linear: ClassVar[bool] = False  # in its first operand, and constant in the others
    samples: Sequence[Any] = ()  # test expressions that compile to this primitive

    def __init__(self, name: str, implementation: Callable[..., Any] | None = None) -> None:
        """`implementation` computes the primitive, and user code's calls of it compile to this."""
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or name in RESERVED_NAMES or _is_ours(name):
            raise ValueError(f"{name!r} cannot name a primitive: it is taken, or is no identifier")
        super().__init__(name)
        PRIMITIVES[name], self.implementation = self, implementation
        if implementation is not None:
            STANDS_FOR[implementation] = self

    def evaluate(self, *operands: Any, **_: Any) -> Any:
        """The reference implementation, in NumPy. Both back ends may call it."""
        if self.implementation is None:
            raise NotImplementedError(f"the primitive `{self.name}` has no implementation")
        return self.implementation(*operands)

    def expand(self, *operands: Any, **_: Any) -> Node | None:
        """Build the call from other primitives, once no transform needs its own rules."""
        return None

    def can_speculate(self, node: CNode) -> bool:
        """Whether the call is cheap, and harmless even where the program would not make it."""
        return False

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        """The term that one operand's tangent adds to the result's tangent, or None for zero."""
        if not self.linear:
            raise NoDerivative(self.name)
        return self(tangent, *operands[1:])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        """For a call that is linear in one operand, that operand's cotangent."""
        raise NoDerivative(self.name)

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        """The rule for `vmap`: one call for `count` items. `mapped` operands have a batch axis.

        That axis comes first, in the result too. With None, `vmap` runs its function in a loop.
        """
        return None if any(mapped[1:]) else self.batch_first(count, *operands)

    def batch_first(self, count: Node, *operands: Any, **_: Any) -> Node | None:
        """`batch`, where only the first operand is mapped."""
        return None

    @overload
    def __call__(self, first: Term, /, *rest: object) -> Term: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, first: float, second: Term, /) -> Term: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *operands: object) -> Node: ...
    def __call__(self, *operands: object) -> Node | Term:
        for operand in operands:
            if isinstance(operand, Term):
                return Term(self, operands)
            if is_pattern(operand):
                nodes = (item if isinstance(item, Node) else ValueNode(item) for item in operands)
                return CNode([self.node, *nodes], _OWNER)
        return current_builder().emit(self, *operands)


class Term:
    """An expression that no graph holds yet.

    A derivative rule returns one. Reverse mode transposes its linear part and builds only the
    rest, so a forward value that a rule does not mention is never saved.
    """

    def __init__(self, prim: Primitive | None, operands: Sequence[Any]) -> None:
        self.prim, self.operands = prim, operands
        self.is_linear: bool = any(isinstance(x, Term) and x.is_linear for x in operands)

    @property
    def like(self) -> Node:
        """A forward node of this term's shape. Only leaves and element-wise terms have one."""
        nodes = [operand.like for operand in self.operands if isinstance(operand, Term)]
        return max(nodes, key=lambda node: len(getattr(node.type, "shape", ())))

    @property
    def dtype(self) -> DType:
        return self.like.numeric.dtype

    @property
    def ndim(self) -> int:
        return self.like.numeric.ndim

    @property
    def shape(self) -> list[Term]:
        return [Extent(self.like, axis) for axis in range(self.ndim)]

    @property
    def value(self) -> Any:
        """The value of a constant operand."""
        return self.like.value

    def __add__(self, other: Term | float) -> Term:
        return Term(PRIMITIVES["add"], (self, other))

    def __sub__(self, other: Term | float) -> Term:
        return Term(PRIMITIVES["subtract"], (self, other))

    def __rsub__(self, other: float) -> Term:
        return Term(PRIMITIVES["subtract"], (other, self))

    def __neg__(self) -> Term:
        return Term(PRIMITIVES["negative"], (self,))

    def __mul__(self, other: Term | float) -> Term:
        if isinstance(other, Term) and other.is_linear and not self.is_linear:
            return other * self
        return Term(PRIMITIVES["scale" if self.is_linear else "multiply"], (self, other))

    def __truediv__(self, other: Term) -> Term:
        return self * (1 / other) if self.is_linear else Term(PRIMITIVES["divide"], (self, other))

    def __rtruediv__(self, other: float) -> Term:
        return Term(PRIMITIVES["divide"], (other, self))

    def __pow__(self, other: Term | float) -> Term:
        return Term(PRIMITIVES["power"], (self, other))

    __radd__, __rmul__ = __add__, __mul__


class Leaf(Term):
    """The value of a node."""

    def __init__(self, node: Node) -> None:
        super().__init__(None, ())
        self.node = node

    @property
    def like(self) -> Node:
        return self.node


class Tangent(Leaf):
    """The tangent of a forward node."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.is_linear = True


class Extent(Leaf):
    """The extent of a forward array, which can be had without its elements."""

    def __init__(self, node: Node, axis: int) -> None:
        super().__init__(node)
        self.axis = axis


def evaluated(term: Term, leaf: Callable[[Leaf], Node]) -> Node:
    """Build a term, each shared part of it once."""
    built: dict[Term, Node] = {}

    def build(part: Any) -> Any:
        if isinstance(part, Term) and part not in built:
            is_leaf = isinstance(part, Leaf)
            built[part] = leaf(part) if is_leaf else part.prim(*map(build, part.operands))  # type: ignore[arg-type, misc]
        return built[part] if isinstance(part, Term) else part

    return build(term)  # type: ignore[no-any-return]


def constant_or(value: object, default: object = None) -> Any:
    """The constant that a node holds, or `default` if the node is not a constant."""
    return value.value if type(value) is ValueNode else default
