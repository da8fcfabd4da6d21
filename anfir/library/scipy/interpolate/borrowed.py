"""Values that SciPy computes under a derivative, to which the caller then gives their slopes."""

from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Value
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import only_for_a_derivative
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.scipy.optimize.implicit import separate_roots

_SLACK = 1e-9  # of the range of the knots: how far a root may be from where the spline is zero


@intrinsic
def from_scipy(function: Value, ndim: Known, *args: Value) -> Value:
    """An array of floats, which is a constant to the derivative."""
    call(only_for_a_derivative)
    constants = [call(stop_gradient, x) for x in args]
    return python_call(function, constants, like=np.zeros((1,) * ndim.as_a(int)))


@definition()
def as_roots(function: Any, found: Any, knots: Any) -> Any:
    """A jump across zero is no root of the function, so its derivatives are NaN."""
    return separate_roots(function, found, _SLACK * abs(knots[-1] - knots[0]))
