"""The discrete Fourier transform."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.types import Tensor, Type, complex_dtype
from anfir.ops.base import Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.shapes import OverLeadingAxes


class _Fft(OverLeadingAxes):
    """`fft(z, inverse)`, of complex values along the last axis. Neither direction is scaled."""

    linear = True
    samples = ("np.fft.fft(matrix)",)

    def infer(self, z: Node, inverse: Node) -> Type:
        return Tensor(z.numeric.dtype, z.numeric.shape)

    def evaluate(self, z: Any, inverse: bool) -> Any:
        return np.ascontiguousarray(np.fft.ifft(z, norm="forward") if inverse else np.fft.fft(z))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, operands[1])  # its matrix is symmetric


class _FftOfPairs(_Fft):
    """The same on a real array whose last axis holds the two parts. IR files of 0.1.0 have it."""

    samples = ()

    def evaluate(self, z: Any, inverse: bool) -> Any:
        whole = np.ascontiguousarray(z).view(complex_dtype(z.dtype))[..., 0]
        return super().evaluate(whole, inverse)[..., None].view(z.dtype)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, not operands[1].value)


fft, fourier = _Fft("fft"), _FftOfPairs("fourier")
