"""The parts of complex values. See Note [Complex numbers] in `passes/split_complex.py`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import CNode, Node
from anfir.ir.traits import Trait
from anfir.ir.types import DType, Ref, Type, complex_dtype, is_complex, part_dtype, value_type
from anfir.ops.base import Term
from anfir.ops.builder import SizeOrigin, shape
from anfir.ops.elementwise import Elementwise, numpy_value
from anfir.ops.shapes import View, broadcast_to


class _Part(View):
    """`real(z)` or `imag(z)`, of a number, a value or a reference."""

    traits = View.traits | Trait.WHOLE | Trait.DISTINCT | Trait.TOTAL | Trait.LAYOUT_BLIND
    samples = ("(matrix + 1j).real", "(matrix * 1j).imag")

    def __init__(self, name: str, position: int) -> None:
        super().__init__(name)
        self.position = position

    def infer(self, z: Node) -> Type:
        if not is_complex(z.type):
            raise TypeError(f"{z.type} is not complex")
        make = Ref if type(z.type) is Ref else value_type
        return make(part_dtype(z.numeric.dtype), z.numeric.shape)

    def evaluate(self, z: Any) -> Any:
        return getattr(z, self.name)

    def fold(self, z: Node) -> object | None:
        if z.func_graph is None:
            return self.evaluate(numpy_value(z))  # type: ignore[no-any-return]
        if not (isinstance(z, CNode) and z.prim is make_complex):
            return None
        part = z.operands[self.position]
        return part if part.numeric.ndim == z.numeric.ndim else broadcast_to(part, *shape(z))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def can_speculate(self, node: CNode) -> bool:
        return True

    def batch_first(self, count: Node, z: Node) -> Node:
        return self(z)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return make_complex(0, -cotangent) if self.position else make_complex(cotangent, 0)


real, imag = _Part("real", 0), _Part("imag", 1)


def _from_parts(re: Any, im: Any) -> Any:
    z = np.empty(np.broadcast(re, im).shape, complex_dtype(re.dtype))
    z.real, z.imag = re, im
    return z[()]


class _MakeComplex(Elementwise):
    """`make_complex(re, im)`."""

    def result_dtype(self, operands: Sequence[Node]) -> DType:
        return complex_dtype(super().result_dtype(operands))

    def traits_of(self, node: CNode) -> Trait:
        return Trait.TOTAL | Trait.OWNS_RESULT | Trait.TRANSIENT

    def can_speculate(self, node: CNode) -> bool:
        return not node.numeric.ndim

    def fold(self, *operands: Node) -> object | None:
        re, im = operands
        if isinstance(re, CNode) and isinstance(im, CNode) and (re.prim, im.prim) == (real, imag):
            return re.operands[0] if re.operands == im.operands else None
        return super().fold(re, im)


make_complex: Elementwise = _MakeComplex(
    "make_complex",
    _from_parts,
    None,
    jvp=[lambda d, *_: make_complex(d, 0), lambda d, *_: make_complex(0, d)],
    transpose=[lambda g, *_: real(g), lambda g, *_: -imag(g)],
)


class _Conjugate(Elementwise):
    def fold(self, *operands: Node) -> object | None:
        return super().fold(*operands) if is_complex(operands[0].type) else operands[0]


conjugate: Elementwise = _Conjugate(
    "conjugate",
    np.conjugate,
    lambda b, x: x,
    jvp=[lambda d, out, x: conjugate(d)],
    transpose=[lambda g, x: conjugate(g)],
    takes_complex=True,
)
# NumPy's formula for it differs from that of a quotient.
reciprocal = Elementwise(
    "reciprocal",
    np.reciprocal,
    lambda b, x: 1 / x,
    jvp=[lambda d, out, x: -(d * (out * out))],
    costly=True,
    takes_complex=True,
)
