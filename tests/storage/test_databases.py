"""A state behaves alike in SQLite and in PostgreSQL, and moves whole between them."""

import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import demur as library
from demur import InputError, Scored, report
from demur.runtime.copying import copy_state
from demur.storage.addresses import concealed, revealed, split_secrets
from demur.storage.connector import MAX_PARAMETERS
from demur.storage.tables import tables
from tests.cli.harness import orders, write
from tests.postgres import PASSWORD, free_port
from tests.runtime.streams import day, future


def taught(place, count=300):
    model = library.open(place, Scored("a", max_error=0.2, max_miss=None))
    rows, labels, ids = day(count)
    model.replay(rows, ids=ids)
    model.label_many(ids[: count // 2], labels[: count // 2])
    return model


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        return {
            name: database.execute(
                f"SELECT {', '.join(x for x in table.types if x != 'line')} FROM {name} "
                f"ORDER BY {', '.join(table.key)}"
            ).fetchall()
            for name, table in tables().items()
        }


def test_a_copy_there_and_back_has_every_line(demur, postgres):
    taught("a.demur", 2100).close()
    address = postgres.address()
    assert demur(f"copy a.demur {address}")["rows"] == 2100
    demur(f"copy {address} b.demur")
    assert contents("a.demur") == contents("b.demur")
    assert future(library.load(address)) == future(library.load("a.demur"))
    assert Path("b.demur").stat().st_mode & 0o777 == 0o600


def test_a_state_in_use_can_be_backed_up_but_not_replaced(demur, place):
    with taught(place) as model:
        demur(f"copy {place} backup.demur")
        assert "in use" in demur.refusal(f"copy backup.demur {place} --replace")
        with pytest.raises(InputError, match="in use"):
            library.open(place)
        assert future(pickle.loads(pickle.dumps(model))) == future(model)
    assert "--replace" in demur.refusal(f"copy backup.demur {place}")
    demur(f"copy backup.demur {place} --replace")
    assert library.load(place).rows == 300


def test_a_damaged_state_replaces_no_backup(demur, postgres):
    taught(address := postgres.address("damaged")).close()
    copy_state(address, "backup.demur")
    postgres.query("UPDATE damaged.inputs SET cells = '{}' WHERE number = 7")
    assert "is damaged" in demur.refusal(f"copy {address} backup.demur --replace")
    assert library.load("backup.demur").rows == 300
    Path("notes.txt").write_text("mine")
    assert "not a demur state" in demur.refusal("copy backup.demur notes.txt --replace")


def test_saving_does_not_undo_what_others_did(place):
    taught(place).close()
    loaded = library.load(place)
    loaded.save(place)
    with library.open(place) as model:
        model.decide({"a": 0.5})
    with pytest.raises(InputError, match="has changed since"):
        loaded.save(place)


def test_any_text_comes_back(place):
    texts = ["a\0b", "a\uffff0b", "\uffff", "?", "$1", "'\\", "é😀"]
    with library.open(place, Scored("a")) as model:
        for text in texts:
            model.decide({"a": 0.5, "note": text}, id=text)
        assert {*model.label_many(texts, ["x\0"] * len(texts), force=True)} == {"learned"}
    table = library.load(place).export()
    assert table["id"].to_pylist() == table["note"].to_pylist() == texts
    assert {*table["label"].to_pylist()} == {"x\0"}


def test_a_long_list_finds_and_deletes_just_its_lines(place):
    with taught(place) as model, model.transaction(), model.reading() as reader:
        rows, labels = reader.record.repository.rows, reader.record.repository.labels
        events = [*range(0, 3 * MAX_PARAMETERS, 3)]
        own = [row.event for page in rows.pages(0) for row in page]
        assert [row.event for row in rows.at(events)] == [x for x in own if x % 3 == 0] != []
        rows.delete(events)
        assert [row.event for row in rows.at(own)] == [x for x in own if x % 3]
        assert sorted(x.row for x in labels.of_rows(own)) == [x for x in own[:150] if x % 3]


def test_an_id_too_long_to_index_is_refused_and_nothing_is_lost(postgres):
    with taught(postgres.address()) as model:
        with pytest.raises(InputError, match="2,600 bytes"):
            model.decide({"a": 0.5}, id=str(7**4000) + str(11**4000))
        assert model.decide({"a": 0.5}).id == 301


@pytest.mark.slow
def test_every_command_takes_an_address_and_keeps_its_password(demur, postgres):
    rows, address = orders(200), postgres.address("commands")
    write("a.csv", rows[:100])
    write("b.csv", [row | {"label": ""} for row in rows[100:]])
    write("labels.csv", [{"id": row["id"], "label": row["label"]} for row in rows[100:]])
    printed = [
        demur.text(line.format(address))
        for line in (
            "run a.csv --label label --id id --no-trees --state={}",
            "run b.csv --state {} --json",
            "label labels.csv --state {} --dry-run",
            "label labels.csv --state {}",
            "undo {}",
            "set {} --max-error 0.1 --json",
            "forget {} --where id=r7",
            "inspect {}",
            "explain {} r8",
            "log {} --json",
            "export {} --out rows.csv",
            "report {} --out page.html --json",
            "copy {} copy.demur --json",
        )
    ]
    assert "write-ahead log" in " ".join(printed[6].split())
    printed += [
        str(report.write(address, "other.html")),
        demur.refusal(f"undo {address} 99"),
    ]
    printed += [Path(name).read_text() for name in ("page.html", "other.html")]
    assert PASSWORD not in "".join(printed)
    assert PASSWORD.encode() not in Path("copy.demur").read_bytes()
    assert postgres.query("SELECT count(*) FROM commands.decisions") == [(199,)]


def test_a_bad_address_gets_a_clear_error(demur, postgres):
    for address, cause in (
        (postgres.address().replace(PASSWORD, PASSWORD + "@/%x"), "authentication failed"),
        (postgres.address(port=free_port()), "cannot reach"),
        (postgres.address("Bad;name"), "small letters"),
        (postgres.address() + "&colour=red", "not a PostgreSQL address"),
        (postgres.address(), "there is no state"),
    ):
        message = demur.refusal(f"log {address}")
        assert cause in message and PASSWORD not in message


def test_other_tables_in_a_schema_are_left_alone(demur, postgres):
    postgres.query("CREATE SCHEMA theirs; CREATE TABLE theirs.labels AS SELECT 1 AS one")
    with pytest.raises(InputError, match='"labels" already exists'):
        taught(postgres.address("theirs"))
    assert postgres.query("SELECT * FROM theirs.labels") == [(1,)]


def test_a_first_run_that_fails_leaves_no_state(demur, postgres):
    Path("a.csv").write_text("id,a,label\nr1,1,x\nr1,2,y\n")
    demur.refusal(f"run a.csv --label label --id id --state {(address := postgres.address())}")
    assert "there is no state" in demur.refusal(f"log {address}")


@pytest.mark.parametrize(
    ("address", "shown", "password"),
    [
        ("postgresql://u:p%40ss@h:5432/d?schema=s", "postgresql://u@h:5432/d?schema=s", "p@ss"),
        ("postgres://u:a@b/c?d@h/d", "postgres://u@h/d", "a@b/c?d"),
        ("postgresql://h/d?password=x&schema=s", "postgresql://h/d?schema=s", "x"),
        ("postgresql://h:5432/d?user=a@b", "postgresql://h:5432/d?user=a@b", None),
        ("postgresql://[::1]:5432/d", "postgresql://[::1]:5432/d", None),
    ],
)
def test_a_password_is_found_wherever_it_is(address, shown, password):
    assert concealed(address) == shown
    assert split_secrets(revealed(shown)) == (shown, {"password": password} if password else {})
