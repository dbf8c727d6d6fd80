"""A failure here means that states of format 2 no longer open whole. Never remake their files."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import demur as library
from demur.runtime import migrations
from tests.checkpoints import locked
from tests.checkpoints.format2 import CASES, check_continues

FOLDER = Path(__file__).with_name("v2")


@pytest.mark.parametrize("relearned", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_state_goes_on_from_where_it_was(name, relearned):
    check_continues(FOLDER, name, relearned)


def test_a_state_that_a_correction_had_locked_opens_with_a_right_ledger():
    shutil.copy(FOLDER / "locked.demur", "m.demur")
    with library.open("m.demur") as model:
        frauds = [id for id in range(1500, 1900) if id % 10 == 9]
        model.label_many(frauds, ["fraud"] * len(frauds))
        model.replay(
            locked.rows(1900, 2620),
            ["fraud" if at % 10 == 9 else None for at in range(720)],
            ids=range(1900, 2620),
        )
        (ledger,) = model.facts()["ledgers"]
    assert ledger["mistakes"] == 0 and ledger["cases"] > 100


@pytest.mark.parametrize("name", CASES)
def test_reading_leaves_the_file_alone_and_migrating_keeps_every_line(name):
    def contents():
        with closing(sqlite3.connect("m.demur")) as database:
            return {
                table: database.execute(f"SELECT {columns} FROM {table}").fetchall()
                for table, columns in documented.items()
            }

    shutil.copy(FOLDER / f"{name}.demur", "m.demur")
    with closing(sqlite3.connect("m.demur")) as database:
        documented = {
            table: ", ".join(
                x[1] for x in database.execute(f"PRAGMA table_info({table})") if x[1] != "checksum"
            )
            for table in (
                "decisions",
                "rows",
                "labels",
                "retractions",
                "batches",
                "checkpoints",
                "snapshots",
                "pending",
            )
        }
    before, whole = contents(), Path("m.demur").read_bytes()
    assert library.check("m.demur") == [] and Path("m.demur").read_bytes() == whole
    migrations.open_for_writing("m.demur").connector.close()
    assert contents() == before and Path("m.demur").read_bytes() != whole
