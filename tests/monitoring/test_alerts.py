import subprocess
import sys
from copy import deepcopy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import demur
from demur.storage.sqlite import SqliteConnector
from tests.commands.scores import payments

DAY = 500


def decide(model, change=lambda rows: rows, count=DAY):
    rows = change(payments(count, first=model.rows))
    model.replay(rows.drop_columns(["id", "label"]), ids=rows["id"].to_pylist())
    return rows


def teach(model, rows):
    model.label_many(rows["id"].to_pylist(), rows["label"].to_pylist(), force=True)


def started(days=4, model=None, change=lambda rows: rows):
    model, rows = model or demur.Scored("score"), change(payments(6 * DAY))
    model.replay(rows.drop_columns(["id", "label"]), rows["label"], ids=rows["id"].to_pylist())
    for _ in range(days):
        teach(model, decide(model, change))
    return model


@pytest.fixture(scope="module")
def running():
    return started()


@pytest.fixture
def model(running):
    return deepcopy(running)


def changed(name, cells):
    return lambda rows: rows.set_column(rows.column_names.index(name), name, cells(rows[name]))


def kinds(model):
    return [(alert["kind"], alert["columns"]) for alert in demur.check(model)]


@pytest.mark.slow
def test_a_steady_stream_is_quiet(model):
    noisy = 0
    for _ in range(20):
        rows = decide(model)
        noisy += bool(demur.check(model))
        teach(model, rows)
    assert noisy <= 1


@pytest.mark.parametrize(
    ("name", "cells", "kind", "said"),
    [
        ("amount", lambda c: pa.nulls(len(c)), "blank", "amount is blank in 100%"),
        ("country", lambda c: pa.array(["N/A"] * len(c)), "blank", "country is blank in 100%"),
        ("amount", lambda c: pc.multiply(c, 100), "changed", "times larger"),
        ("amount", lambda c: pc.divide(c, 100), "changed", "times smaller"),
        ("amount", lambda c: pc.multiply(c, 0), "changed", "one value in 100%"),
        ("score", lambda c: pc.add(c, 5), "changed", "median"),
        ("country", lambda c: pc.utf8_reverse(c), "changed", "unfamiliar values in 100%"),
    ],
)
@pytest.mark.parametrize("count", [60, DAY])
def test_a_broken_column_is_named_on_its_first_day(model, name, cells, kind, said, count):
    decide(model, changed(name, cells), count)
    assert kinds(model) == [(f"columns-{kind}", [name])]
    assert said in demur.check(model)[0]["message"]


def test_an_old_fault_is_over_and_hides_no_new_one(model):
    in_cents = changed("amount", lambda cells: pc.multiply(cells, 100))
    teach(model, decide(model, in_cents, 100))
    teach(model, decide(model))
    assert kinds(model) == []
    decide(model, in_cents)
    assert kinds(model) == [("columns-changed", ["amount"])]


def test_labels_have_stopped_after_more_than_twice_their_usual_pause(model):
    found = [(decide(model), kinds(model))[1] for _ in range(3)]
    assert found == [[], [], [("labels-stopped", [])]]


@pytest.mark.slow
def test_labels_that_are_always_a_week_late_have_not_stopped():
    model, waiting = started(days=0), []
    for day in range(16):
        waiting.append(decide(model, count=DAY // 2))
        assert kinds(model) == []
        if day >= 6:
            teach(model, waiting.pop(0))


def test_labels_that_never_start_have_stopped():
    model = started(days=0)
    found = [(decide(model), kinds(model))[1] for _ in range(7)]
    assert found == [[]] * 6 + [[("labels-stopped", [])]]


def test_with_a_clock_the_first_labels_may_take_a_week_and_a_half():
    model = started(0, demur.Scored("score", time="time"))
    decide(model, count=10 * DAY)
    assert kinds(model) == []
    decide(model)
    decide(model)
    assert kinds(model) == [("labels-stopped", [])]


def reviewed_day(model, audits=False):
    """Decide a day's rows, and label its abstentions and perhaps its audits."""
    rows = payments(DAY, first=model.rows)
    made = model.replay(rows.drop_columns(["id", "label"]), ids=rows["id"].to_pylist())
    teach(model, rows.filter(~made.answered | (made.audit & audits)))
    return kinds(model)


def test_answers_go_unchecked_if_only_abstentions_get_labels(model):
    found = [reviewed_day(model) for _ in range(4)]
    assert (found[0], found[-1]) == ([], [("answers-unchecked", [])])
    teach(model, decide(model))
    assert kinds(model) == []


@pytest.mark.parametrize("audits", [False, True])
def test_audits_check_the_answers_only_if_they_get_labels(audits):
    model = started(0, demur.Scored("score", 0.01, feedback="reviewed", audit=0.3, seed=0))
    found = [reviewed_day(model, audits) for _ in range(3)]
    # On a day without abstentions no label comes at all, which is the other alert.
    unchecked = [("answers-unchecked", [])], [("labels-stopped", [])]
    assert found == [[]] * 3 if audits else all(alerts in unchecked for alerts in found)


def test_a_bad_day_shows_through_a_long_good_record(model):
    teach(model, decide(model, count=20_000))
    flipped = changed("label", lambda cells: pa.array(np.roll(cells.to_numpy(), 1)))
    teach(model, decide(model, flipped))
    ledger = model.facts()["ledgers"][0]
    assert ledger["mistakes"] < 0.05 * ledger["cases"]
    assert any(alert["message"].startswith("Error among answers") for alert in demur.check(model))


def test_keys_are_pooled():
    def keyed(rows):
        return rows.append_column("shop", pc.bit_wise_and(rows["id"], 3))

    model = started(2, demur.Keyed(demur.Scored("score"), "shop"), keyed)
    assert kinds(model) == []
    decide(model, lambda rows: keyed(rows.drop_columns("amount")))
    assert kinds(model) == [("columns-blank", ["amount"])]


@pytest.mark.slow
def test_it_reads_no_more_of_a_long_record(model, monkeypatch):
    def lines_read():
        read, execute = [], SqliteConnector.execute
        with monkeypatch.context() as patch:
            patch.setattr(SqliteConnector, "execute", lambda *a: read.extend(x := execute(*a)) or x)
            demur.check(model)
        return len(read)

    counts = []
    for count in (12_000, 40_000):
        teach(model, decide(model, count=count))
        counts.append(lines_read())
    assert counts[1] <= 1.05 * counts[0]


def test_it_only_reads_and_sees_what_a_running_writer_has_committed(model, tmp_path):
    model.save(path := tmp_path / "m.demur")
    before = path.read_bytes()
    assert demur.check(path) == [] and path.read_bytes() == before
    with demur.open(path) as writer:
        decide(writer, lambda rows: rows.drop_columns("country"))
        assert demur.check(path)[0]["columns"] == ["country"]


SPY = """
import sys
from demur.cli import main
try:
    main()
finally:
    print("Numba" * ("numba" in sys.modules), file=sys.stderr)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("check --json", 3),
        ("inspect", 0),
        ("log", 0),
        ("export --out rows.csv", 0),
        ("report --out page.html", 0),
    ],
)
def test_commands_that_only_read_do_not_import_numba(model, tmp_path, line, status):
    decide(model, lambda rows: rows.drop_columns("country"))
    model.save(tmp_path / "m.demur")
    command = [sys.executable, "-c", SPY, *line.split(), "m.demur"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (status, "")
