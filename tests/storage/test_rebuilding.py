"""Scrubbing a SQLite file that goes on being written."""

from contextlib import closing
from itertools import count
from pathlib import Path
from random import Random

import pytest

from demur.storage.records import StoredRow
from demur.storage.sqlite import SqliteConnector
from demur.storage.tables import tables

PRIVATE = "private"


def put(db, event, id, cells):
    db.put([StoredRow(event, "", event, id, 1, cells, None, None, None, 0, None)])


def contents(db):
    return {name: db.execute(f"SELECT rowid, * FROM {name} ORDER BY 1") for name in tables()}


def schema(db):
    found = db.execute("SELECT type, name, tbl_name FROM sqlite_master")
    return sorted((kind, name.removesuffix("_rebuilt"), table) for kind, name, table in found)


def has_private_bytes(name):
    return any(PRIVATE.encode() in path.read_bytes() for path in Path().glob(f"{name}*"))


@pytest.fixture
def db():
    """A file whose private lines are deleted, but have left copies in its pages' unused space."""
    with closing(SqliteConnector.new()) as new:
        new.save("s.demur", False, tuple)
    with closing(SqliteConnector.open("s.demur", write=True)) as db:
        db.execute("PRAGMA synchronous = OFF")
        random = Random(0)
        db.begin(write=True)
        for event in random.sample(range(1, 3001), 3000):
            word = PRIVATE if event % 10 == 0 else "public"
            put(db, event, f"{random.random()}{word}", word * random.randrange(1, 30))
        db.execute("DELETE FROM inputs WHERE event % 10 = 0")
        db.commit()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert has_private_bytes("s.demur")
        yield db


def test_no_deleted_byte_stays_and_every_write_meanwhile_does(db):
    random, untouched = Random(1), SqliteConnector.copy_of(db)

    def write():
        event, id, kind = random.randrange(1, 4000), str(random.randrange(20)), random.randrange(3)
        for each in db, untouched:
            if kind == 0:
                put(each, event, id, "new")  # It may replace a line by its event, or by its id.
            elif kind == 1:
                each.execute("UPDATE inputs SET cells = NULL WHERE event = ?", event)
            else:
                each.execute("DELETE FROM inputs WHERE event = ?", event)

    for _ in range(2):  # The second time, the indexes get their own names back.
        before = contents(db)
        assert db.scrub(lambda: [write() for _ in range(5)]) is None
        assert contents(db) == contents(untouched) != before
        assert schema(db) == schema(untouched)
        assert db.value("PRAGMA integrity_check") == "ok"
        assert not has_private_bytes("s.demur")
    assert db.execute("SELECT * FROM rows") == untouched.execute("SELECT * FROM rows") != []


@pytest.mark.parametrize("steps", [1, 8, 16])
def test_the_next_writer_finishes_a_scrub_that_was_cut_short(db, steps):
    before, taken = (contents(db), schema(db)), count(1)

    def interrupt():
        if next(taken) == steps:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        db.scrub(interrupt)
    assert contents(db) == before[0] and schema(db) != before[1]
    db.close()
    with closing(SqliteConnector.open("s.demur", write=True)) as reopened:
        assert (contents(reopened), schema(reopened)) == before
        assert not has_private_bytes("s.demur")
