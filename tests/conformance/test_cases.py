import pytest

from conformance import all_cases
from conformance.harness import check_gradients, check_values

CASES = all_cases()
pytestmark = pytest.mark.filterwarnings(  # NumPy's own, from the oracle
    "ignore::RuntimeWarning", "ignore:the matrix subclass"
)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_same_as_cpython(case, backend):
    check_values(case, backend)


@pytest.mark.parametrize("case", [case for case in CASES if case.wrt], ids=str)
def test_gradient(case, backend):
    check_gradients(case, backend)
