import pytest


@pytest.fixture
def unverified(monkeypatch):
    """Compile as users do, without checking the graph after each pass."""
    monkeypatch.delenv("ANFIR_VERIFY", raising=False)
