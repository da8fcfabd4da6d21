"""The family of element-wise primitives, and the three members that are not NumPy ufuncs."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from anfir.errors import PassError, Unsupported
from anfir.ir import CNode, Node, ValueNode
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, STATIC, DType, Scalar, Size, Tensor, Type, is_complex, value_type
from anfir.ops.base import PRIMITIVES, NoDerivative, Primitive, Term, constant_or
from anfir.ops.builder import SizeOrigin, shape
from anfir.ops.shapes import broadcast_to, for_each


class Element(Protocol):
    """One machine number, or a vector of them. Its operators have the machine's meaning."""

    @property
    def kind(self) -> str: ...  # as a dtype has
    @property
    def bits(self) -> int: ...
    def like(self, value: float) -> Self: ...
    def __neg__(self) -> Self: ...
    def __invert__(self) -> Self: ...
    def __add__(self, other: Self | float, /) -> Self: ...
    def __radd__(self, other: Self | float, /) -> Self: ...
    def __sub__(self, other: Self | float, /) -> Self: ...
    def __rsub__(self, other: Self | float, /) -> Self: ...
    def __mul__(self, other: Self | float, /) -> Self: ...
    def __rmul__(self, other: Self | float, /) -> Self: ...
    def __truediv__(self, other: Self | float, /) -> Self: ...
    def __rtruediv__(self, other: Self | float, /) -> Self: ...
    def __mod__(self, other: Self | float, /) -> Self: ...
    def __and__(self, other: Self | float, /) -> Self: ...
    def __or__(self, other: Self | float, /) -> Self: ...
    def __xor__(self, other: Self | float, /) -> Self: ...
    def __lshift__(self, other: Self | float, /) -> Self: ...
    def __rshift__(self, other: Self | float, /) -> Self: ...
    def __lt__(self, other: Self | float, /) -> Self: ...
    def __le__(self, other: Self | float, /) -> Self: ...
    def __gt__(self, other: Self | float, /) -> Self: ...
    def __ge__(self, other: Self | float, /) -> Self: ...
    def __eq__(self, other: object, /) -> Self: ...  # type: ignore[override]
    def __ne__(self, other: object, /) -> Self: ...  # type: ignore[override]


E = TypeVar("E")


class BuilderOf(Protocol[E]):
    """What a back end offers for computing one element. The back end owns the loops."""

    def select(self, condition: E, a: E | float, b: E | float) -> E: ...
    def convert(self, x: E, dtype: DType) -> E: ...
    def math(self, name: str, *operands: E) -> E: ...
    def overflows(self, operation: str, x: E, y: E) -> E: ...
    def quotient(self, x: E, y: E) -> E: ...
    def rarely(self, condition: E, a: Callable[[], E], b: E) -> E: ...


ScalarBuilder: TypeAlias = BuilderOf[Element]


_ON_ARRAYS = SimpleNamespace(
    select=np.where,
    math=lambda name, *operands: getattr(np, name)(*operands),
    rarely=lambda condition, rare, usual: rare(),
)


def evaluator(scalar: Callable[..., Element]) -> Callable[..., Any]:
    """The NumPy implementation of a scalar form that needs no `convert` or `overflows`."""
    return lambda *operands: np.asarray(scalar(_ON_ARRAYS, *operands))[()]


def numpy_value(node: Node) -> Any:
    """The constant of a ValueNode as NumPy's implementations expect it."""
    return node.type.dtype.type(node.value) if isinstance(node.type, Scalar) else node.value


class Elementwise(Primitive):
    """Operands have one dtype. Arrays among them have one shape; scalars apply everywhere.

    scalar: `(builder, *elements) -> element`. Without it, native code calls NumPy.
    jvp: for each operand, `(tangent, out, *operands) -> term`, or None if it has no influence.
    transpose: for each operand in which the call is linear, `(cotangent, *operands) -> term`.
    costly: the backward pass saves the result instead of computing it again.
    takes_complex: the jvp holds for complex operands too.
    samples: operand tuples on which the tests compare the back ends and check the derivative.
    """

    condition_operands = 0  # leading operands that are bool whatever the dtype of the others

    def __init__(
        self,
        name: str,
        evaluate: Callable[..., Any],
        scalar: Callable[..., Element] | None,
        *,
        jvp: Sequence[Callable[..., Term] | None] = (),
        transpose: Sequence[Callable[..., Term] | None] = (),
        predicate: bool = False,
        costly: bool = False,
        takes_complex: bool = False,
        samples: Sequence[Any] = (0.3, -1.7, 2.5),
        implementation: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(name, implementation)
        self._evaluate, self._scalar = evaluate, scalar
        self._jvps, self._transposes = jvp, transpose
        self._of_complex = Trait.COMPLEX_JVP if takes_complex else Trait.NONE
        self.predicate, self.costly, self.samples = predicate, costly, samples

    def evaluate(self, *operands: Any) -> Any:
        result = self._evaluate(*operands)
        return np.asarray(result)[()] if type(result) in (bool, int, float) else result

    @property
    def has_scalar_form(self) -> bool:
        return self._scalar is not None

    def traits_of(self, node: CNode) -> Trait:
        """A call without a scalar form is not `TOTAL`: it runs library code, which may raise."""
        return Trait.TOTAL if has_scalar_form(node) else self._of_complex

    def scalar(self, builder: BuilderOf[E], *elements: E) -> E:
        assert self._scalar is not None
        try:
            return self._scalar(builder, *elements)  # type: ignore[return-value]
        except (AttributeError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise PassError(
                f"the scalar form of the primitive `{self.name}` raised {cause}"
            ) from error

    @property
    def is_differentiable(self) -> bool:
        return bool(self._jvps) or self.predicate

    def is_linear_in(self, position: int) -> bool:
        return position < len(self._transposes) and self._transposes[position] is not None

    def result_dtype(self, operands: Sequence[Node]) -> DType:
        dtypes = {x.numeric.dtype for x in operands[self.condition_operands :]}
        if len(dtypes) != 1:
            raise TypeError(f"{self.name} needs operands of one dtype")
        return BOOL.dtype if self.predicate else dtypes.pop()

    def infer(self, *operands: Node) -> Type:
        if len(operands) != (count := getattr(self._evaluate, "nin", len(operands))):
            raise TypeError(f"{self.name} takes {count} operands, not {len(operands)}")
        sizes: tuple[Size, ...] = ()
        for operand in operands:
            if type(operand.type) is Tensor:
                other = operand.type.shape
                sizes = tuple(map(_more_exact, sizes, other)) if sizes else other
                if len(sizes) != len(other):
                    raise TypeError(f"{self.name} needs arrays of one rank")
            elif type(operand.type) is not Scalar and operand.type is not STATIC:
                raise TypeError(f"{self.name} cannot take {operand.type}")
        return value_type(self.result_dtype(operands), sizes)

    def coerce(self, operands: Sequence[object]) -> Sequence[object]:
        skipped = self.condition_operands
        peer = next((x for x in operands[skipped:] if isinstance(x, Node)), None)
        if peer is None:
            return operands
        convert = peer.numeric.dtype.type
        typed = (
            convert(x) if isinstance(x, int | float | complex) else x for x in operands[skipped:]
        )
        return [*operands[:skipped], *typed]

    def fold(self, *operands: Node) -> object | None:
        if any(type(operand) is not ValueNode for operand in operands):
            return None
        with np.errstate(all="ignore"):
            return self.evaluate(*map(numpy_value, operands))  # type: ignore[no-any-return]

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return next(x for x in operands if type(x.type) is Tensor), axis

    def can_speculate(self, node: CNode) -> bool:
        return type(node.type) is Scalar and has_scalar_form(node)

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        pairs = list(zip(operands, mapped, strict=True))
        arrays = [shape(x)[k:] for x, k in pairs if type(x.type) is Tensor and x.numeric.ndim > k]
        stacked = []
        for x, is_mapped in pairs:
            if type(x.type) is Tensor:
                x = for_each(count, x, is_mapped)
                if arrays and x.numeric.ndim == 1:  # a number for each item
                    x = broadcast_to.batch_first(count, x, *arrays[0])
            stacked.append(x)
        return self(*stacked)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        if not self._jvps:
            raise NoDerivative(self.name)
        rule = self._jvps[position]
        return rule(tangent, out, *operands) if rule else None

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        rule = self._transposes[position] if position < len(self._transposes) else None
        if rule is None:
            raise NoDerivative(self.name)
        return rule(cotangent, *operands)


def primitive(
    function: Callable[..., Any], scalar: Callable[..., Element] | None = None, **rules: Any
) -> Elementwise:
    """Make an element-wise function a primitive, to which users' calls of it then compile.

    `name` defaults to the function's. The other keywords are those of `Elementwise`.
    """
    name = rules.pop("name", function.__name__)
    return Elementwise(name, function, scalar, implementation=function, **rules)


def _more_exact(a: Size, b: Size) -> Size:
    return b if a is None or isinstance(b, int) else a


class _Select(Elementwise):
    condition_operands = 1

    def fold(self, *operands: Node) -> object | None:
        condition, a, b = operands
        choice = constant_or(condition, True if a is b else None)
        if choice is None:
            return None
        chosen = a if choice else b
        is_array = any(type(operand.type) is Tensor for operand in operands)
        return chosen if is_array == (type(chosen.type) is Tensor) else None


class _Cast(Elementwise):
    def result_dtype(self, operands: Sequence[Node]) -> DType:
        dtype: DType = np.dtype(operands[1].value)
        if is_complex(operands[0].type) and dtype.kind not in "cb":
            cause = f"converting complex values to {dtype} is not supported"
            raise Unsupported(cause, "take `.real` first")
        return dtype

    def fold(self, *operands: Node) -> object | None:
        x, dtype = operands
        self.result_dtype(operands)  # a constant is refused as any other value is
        return x if x.numeric.dtype == dtype.value else super().fold(x, dtype)


def _cast_back(cotangent: Term, x: Term, dtype: Any) -> Term:
    wanted = dtype.value if isinstance(dtype, Term) else dtype
    if wanted.kind == "c" and x.dtype.kind != "c":
        cotangent = PRIMITIVES["real"](cotangent)
    return cast(cotangent, x.dtype)


def _where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)[()]


select: Elementwise = _Select(
    "select",
    _where,
    lambda b, condition, x, y: b.select(condition, x, y),
    jvp=[None, lambda d, out, c, x, y: select(c, d, 0), lambda d, out, c, x, y: select(c, 0, d)],
    transpose=[None, lambda g, c, x, y: select(c, g, 0), lambda g, c, x, y: select(c, 0, g)],
)
cast: Elementwise = _Cast(
    "cast",
    lambda x, dtype: x.astype(dtype),
    lambda b, x, dtype: b.convert(x, dtype),
    jvp=[lambda d, out, x, dtype: cast(d, dtype)],
    transpose=[_cast_back],
)
# Gives a value memory of its own, in C order.
copy = Elementwise(
    "copy", lambda x: np.array(x, order="C"), lambda b, x: x, jvp=[lambda d, out, x: d]
)


def has_scalar_form(node: CNode) -> bool:
    """Whether a back end can compute the call one element at a time."""
    if not (isinstance(node.prim, Elementwise) and node.prim.has_scalar_form):
        return False
    return "c" not in (node.numeric.dtype.kind, node.operands[0].numeric.dtype.kind)
