import pytest

from conformance import all_cases
from conformance.harness import check_gradients, check_values

CASES = all_cases()
pytestmark = [
    # NumPy's own, from the oracle
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:the matrix subclass"),
    pytest.mark.usefixtures("users_path", "fallback"),
]


def is_strict_on(backend):
    """Native code has the options of users. The NumPy back end shows that no Python is needed."""
    return backend == "numpy"


@pytest.mark.parametrize("case", CASES, ids=str)
def test_same_as_cpython(case, backend):
    for strict in (True, False) if case.strict_refusal else [is_strict_on(backend)]:
        check_values(case, backend, strict)


@pytest.mark.parametrize("case", [case for case in CASES if case.wrt], ids=str)
def test_gradient(case, backend):
    check_gradients(case, backend, is_strict_on(backend))
