"""Functions that the library has no rule for."""

import numpy as np
import pytest
import scipy.special
from checks import needs_python
from exact import agrees

import anfir


@pytest.mark.usefixtures("fallback")
def test_a_ufunc_of_another_package_has_a_value_and_no_gradient(backend):
    def kelvin(x):
        return x + scipy.special.ber(x)

    agrees(kelvin, backend, 0.7)
    with pytest.raises(anfir.CompileError):
        anfir.compile(anfir.grad(kelvin), backend=backend)(0.7)


def test_a_callable_without_a_hash_needs_python():
    line = type("Line", (np.poly1d,), {"__module__": "numpy"})([1, 2])
    words = "calling a Line is not supported"
    needs_python(lambda x: line(x), 1.0, backend="native", match=words)
