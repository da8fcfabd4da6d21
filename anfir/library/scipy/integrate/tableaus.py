"""The coefficients of the Runge-Kutta methods. Those of the explicit ones are read from SciPy.

An explicit method is `(nodes, stages, errors, dense)`. With the slopes `K`, stage `s` is at time
`t + nodes[s] * h` and state `y + h * stages[s] @ K`. The stage `errors.shape[1] - 1` is the end of
the step, and any later ones are only for `dense @ K`, the coefficients of the interpolant.
"""

from typing import Any

import numpy as np
from scipy import integrate


def _explicit(method: Any, errors: Any, dense: Any, later: Any = (), times: Any = ()) -> Any:
    rows = [*method.A, method.B, *later]
    stages = np.array([np.pad(row, (0, len(rows) - len(row))) for row in rows])
    return np.array([*method.C, 1.0, *times]), stages, np.array(errors), np.array(dense, order="C")


def _of_order_eight(method: Any) -> Any:
    first, last = np.eye(method.D.shape[1])[[0, method.n_stages]]
    mean = np.pad(method.B, (0, len(first) - len(method.B)))
    dense = [mean, first - mean, 2 * mean - first - last, *method.D]
    return _explicit(method, [method.E5, method.E3], dense, method.A_EXTRA, method.C_EXTRA)


def _collocation(nodes: Any) -> Any:
    """`(nodes, stages, dense)`. `dense` takes the stages' distances from the start, over `h`."""
    exponents = np.arange(1, len(nodes) + 1)
    powers = nodes[:, None] ** exponents
    return nodes, powers @ np.linalg.inv(exponents * powers / nodes[:, None]), np.linalg.inv(powers)


RK23 = _explicit(integrate.RK23, [integrate.RK23.E], integrate.RK23.P.T)
RK45 = _explicit(integrate.RK45, [integrate.RK45.E], integrate.RK45.P.T)
DOP853 = _of_order_eight(integrate.DOP853)
RADAU = _collocation(np.array([4 - 6**0.5, 4 + 6**0.5, 10]) / 10)  # Radau IIA, of order 5
