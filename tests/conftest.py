import gc
import random
import secrets

import pytest

# Folders whose tests seldom need the default classifier, which takes a minute to compile.
_RUN_FIRST = ("tests/abstention/", "tests/core/", "tests/drift/", "tests/policy/")


def pytest_collection_modifyitems(items):
    """Order the tests so that two workers do not both compile the default classifier.

    The first worker starts with these folders, while the second starts halfway and compiles it.
    """
    items.sort(key=lambda item: not item.nodeid.startswith(_RUN_FIRST))


def pytest_collection_finish():
    """Keep the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()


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
