import pytest

from tests.cascade.harness import Endpoint
from tests.service.conftest import demur, serve

__all__ = ["demur", "serve"]


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Endpoint() as running:
        yield running
