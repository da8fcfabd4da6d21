import pytest


@pytest.fixture(autouse=True)
def _always(fallback):
    pass
