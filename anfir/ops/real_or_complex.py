"""What lets one derivative rule serve real and complex matrices. For real ones it all folds away.

Only a leaf knows its dtype for certain, so these take the matrix `a` that the rule is about.
"""

from anfir.ops.arithmetic import absolute
from anfir.ops.base import Term
from anfir.ops.complex_numbers import conjugate, imag, make_complex, real
from anfir.ops.matrix_products import flipped


def is_complex_matrix(a: Term) -> bool:
    return a.dtype.kind == "c"


def dagger(x: Term) -> Term:
    """The conjugate transpose of each matrix."""
    return conjugate(flipped(x))


def promoted(a: Term, x: Term) -> Term:
    """A real `x`, in the dtype of `a`."""
    return make_complex(x, 0) if is_complex_matrix(a) else x


def real_part(a: Term, x: Term) -> Term:
    """The real part of an `x` that has the dtype of `a`."""
    return real(x) if is_complex_matrix(a) else x


def magnitude(a: Term, x: Term) -> Term:
    """A cheap bound on `abs(x)` for error estimates. It may be too large by a factor of 1.4."""
    return absolute(real(x)) + absolute(imag(x)) if is_complex_matrix(a) else absolute(x)
