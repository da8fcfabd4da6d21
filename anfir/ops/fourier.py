"""The discrete Fourier transform, on complex numbers held as pairs of reals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.shapes import OverLeadingAxes


class _Fourier(OverLeadingAxes):
    """`fourier(pairs, inverse)`: along the axis before the pairs. Neither direction is scaled."""

    samples = ("np.fft.fft(matrix)",)

    def infer(self, pairs: Node, inverse: Node) -> Type:
        return Tensor(pairs.numeric.dtype, pairs.numeric.shape)

    def evaluate(self, pairs: Any, inverse: bool) -> Any:
        z = np.ascontiguousarray(pairs).view(np.result_type(pairs, np.complex64))[..., 0]
        result = np.fft.ifft(z, norm="forward") if inverse else np.fft.fft(z)
        return np.ascontiguousarray(result)[..., None].view(pairs.dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(tangent, operands[1])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, not operands[1].value)


fourier = _Fourier("fourier")
