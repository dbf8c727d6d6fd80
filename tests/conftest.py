import random
import secrets

import pytest


@pytest.fixture(autouse=True)
def repeatable_audits(monkeypatch):
    """Each new state still draws its own secret seed, but the same one in every run of a test."""
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    from tests.postgres import programs, running

    if not programs():
        pytest.skip("PostgreSQL was not tested: install its server, or put initdb on the PATH")
    with running() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """Where a state can be made, in each database."""
    if request.param == "sqlite":
        return str(tmp_path / "s.demur")
    return request.getfixturevalue("postgres").address()
