"""`np.einsum` of complex arrays."""

import itertools

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import FALSE, Value, python_type
from anfir.library.complex.arrays import complex_like
from anfir.library.emit.complex_values import is_complex, part_dtype, parts_in
from anfir.library.numpy.complex_calls import complex_rule


@complex_rule(np.einsum)
def _complex_einsum(subscripts: Value, /, *operands: Value, optimize: Value = FALSE) -> Value:
    """The sum of the real products of each choice of parts, each turned by its power of i."""
    if python_type(subscripts) is not str or len(operands) < 2:
        raise Unsupported("a complex `einsum` needs its subscripts in a string, and two operands")
    given = [call(np.asarray, operand) for operand in operands]
    dtype = part_dtype(ask(np.result_type, *map(example, given)))
    choices = [list(enumerate(parts_in(x, dtype)[: 1 + is_complex(x)])) for x in given]
    totals: dict[int, Value] = {}
    for choice in itertools.product(*choices):
        turns = sum(is_imaginary for is_imaginary, _ in choice)
        term = call(np.einsum, subscripts, *(part for _, part in choice), optimize=optimize)
        term = call(np.negative, term) if turns % 4 > 1 else term
        totals[turns % 2] = call(np.add, totals[turns % 2], term) if turns % 2 in totals else term
    return complex_like(totals[0], totals[1])
