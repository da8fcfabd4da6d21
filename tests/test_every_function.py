"""Every function of NumPy in the registry, on each made-up call that NumPy itself accepts."""

import contextlib
import copy
import itertools

import numpy as np
import pytest
from checks import gradient_agrees, normal
from conformance.compare import assert_same

import anfir
from anfir.library.registry import DEFINITIONS, RULES

pytestmark = pytest.mark.filterwarnings("ignore")

FUNCTIONS = {
    f"{module.__name__}.{name}": function
    for module in (np, np.linalg, np.fft)
    for name, function in vars(module).items()
    if callable(function) and (function in RULES or function in DEFINITIONS)
}
# These take arguments of other kinds, or leave their elements unspecified.
OTHERS = """empty empty_like can_cast dtype errstate finfo flatiter fromfunction isdtype issubdtype
    promote_types reshape select vectorize unravel_index polyfit apply_along_axis dsplit
    put_along_axis clip einsum linspace logspace ndindex"""
SAMPLED = sorted(FUNCTIONS.keys() - {f"numpy.{name}" for name in OTHERS.split()})
NOT_SMOOTH = {np.float32, np.complex64}  # at the scale of a finite difference
SQUARE = normal(3, 3) @ normal(3, 3).T + np.eye(3) + 0.1 * normal(3, 3, seed=1)
VARIANTS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "int": lambda x: np.round(3 * x).astype(np.int32),
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::-2],
    "empty": lambda x: x[:0],
}


def calls(variant):
    """From the most to the least common form."""
    first = VARIANTS[variant]
    matrix, vector, other = first(SQUARE.copy()), first(normal(3)), first(normal(3, seed=2))
    yield from ([matrix], [vector], [matrix, vector], [vector, other], [matrix, 1], [vector, 2])
    yield from ([[vector, other]], [vector, np.sort(other), vector], [matrix, 0, 1], [3], [(2, 3)])
    yield from ([matrix, np.array([2, 0])], [matrix, np.array([[2], [0], [1]]), 1], [4, 2])


def accepted(function, variant, most):
    def attempts():
        for args in calls(variant):
            with contextlib.suppress(Exception):
                yield args, function(*(after := copy.deepcopy(args))), after

    return list(itertools.islice(attempts(), most))


def compiled_calls(name, variant, backend, most):
    """Each call that is not refused, after checking its result and what it did to its arguments."""
    function, agreed = FUNCTIONS[name], []
    compiled = anfir.compile(lambda *args: function(*args), backend=backend)
    for args, expected, after in accepted(function, variant, most):
        try:
            result = compiled(*(given := copy.deepcopy(args)))
        except anfir.CompileError as refusal:
            assert "fault of its own" not in str(refusal)
            continue
        assert_same((result, given), (expected, after), 1e-4 if variant == "float32" else 1e-9)
        agreed.append((args, expected))
    return agreed


@pytest.mark.parametrize("name", SAMPLED)
def test_same_as_numpy_over_dtypes_and_layouts(name):
    assert [call for variant in VARIANTS for call in compiled_calls(name, variant, "numpy", 3)]


@pytest.mark.parametrize("name", SAMPLED)
def test_native_value_and_two_derivatives(name):
    function = FUNCTIONS[name]
    for (x, *others), expected in compiled_calls(name, "float64", "native", 1):
        if not (is_float_array(x) and is_float_array(expected)) or function in NOT_SMOOTH:
            return
        weights, direction = normal(*np.shape(expected), seed=4), normal(*x.shape, seed=5)

        def score(x):
            return np.sum(np.sin(np.real(function(x.copy(), *others))) * weights)

        slope = anfir.compile(anfir.grad(score), backend="numpy")
        try:
            slope(x)
        except anfir.CompileError as refusal:
            assert "gradient" in str(refusal) or "derivative" in str(refusal)
            return
        gradient_agrees(score, x, backend="numpy")
        gradient_agrees(lambda x: np.sum(slope(x) * direction), x, backend="numpy")


def is_float_array(x):
    is_numpys = isinstance(x, np.ndarray | np.generic)
    return is_numpys and x.dtype.kind in "fc" and np.isfinite(x).all()
