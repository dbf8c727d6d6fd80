"""A connection to PostgreSQL that has gone silent is given up, and a slow statement is not."""

from contextlib import closing

import pytest

from demur.errors import StorageError
from demur.storage.locations import locate
from tests.postgres import Relay
from tests.service.harness import until

pytestmark = pytest.mark.slow


@pytest.fixture
def relay(postgres):
    with closing(Relay(postgres.port)) as relay:
        yield relay


@pytest.fixture
def session(postgres, relay, monkeypatch):
    address = postgres.address(port=relay.port) + "&connect_timeout=2"
    with closing(locate(address).session()) as session:
        monkeypatch.setattr("demur.storage.watched_connection._POLLS_PER_CHECK", 10)
        yield session


def test_a_lost_session_is_ended_so_that_its_lock_is_free(relay, session):
    assert session.lock()
    relay.cut()
    relay.mend()
    with pytest.raises(StorageError, match="gone silent"):
        session.execute_many("SELECT ?", [[1], [2]])
    assert not session.holds_lock
    session.begin(write=False)
    until(session.lock)


def test_a_database_that_no_connection_reaches_is_given_up(relay, session):
    relay.cut()
    with pytest.raises(StorageError, match="gone silent"):
        session.value("SELECT 1")


def test_a_slow_statement_is_waited_for(session):
    assert session.value("SELECT 1 FROM pg_sleep(2.5)") == 1
