"""Functions that the library has no rule for."""

import pytest
import scipy.special
from exact import agrees

import anfir


def test_a_ufunc_of_another_package_has_a_value_and_no_gradient(backend):
    def kelvin(x):
        return x + scipy.special.ber(x)

    agrees(kelvin, backend, 0.7)
    with pytest.raises(anfir.CompileError):
        anfir.compile(anfir.grad(kelvin), backend=backend)(0.7)
