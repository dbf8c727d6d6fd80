"""The same story gives the same decisions, outcomes and summary by every route."""

import sqlite3
from contextlib import closing

import pytest

from demur.runtime.copying import copy_state
from tests.cli.harness import orders
from tests.runtime.streams import SWAP
from tests.scenarios.routes import ROUTES, CommandLine, Http, Library, write_lines

OPTIONS = {
    "plain": "",
    "reviewed": "--feedback reviewed --audit 0.2",
    "keyed": "--key kind",
    "fraud": "--time at --assume ham --after 10h --review-budget 20/day --weight size",
}


def payments(count, first):
    return [
        row | {"at": 1_767_225_600 + 180 * number, "size": 1 + number % 7, "secret": "hunter2"}
        for number, row in enumerate(orders(count, first, first), first)
    ]


def ids_and_labels(rows):
    return [row["id"] for row in rows], [row["label"] for row in rows]


def daily_loop(route):
    for first in (1001, 1201, 1401):
        rows = payments(200, first)
        yield route.decide(rows[:3]) + route.decide(rows[3:])
        yield route.label(*ids_and_labels(rows[:150]))
    yield route.decide(rows[:60])
    yield route.label(["r1401", "r1402", "r1599"], [rows[0]["label"], SWAP[rows[1]["label"]], None])


def mistakes(route):
    rows = payments(300, 1001)
    ids, labels = ids_and_labels(rows)
    yield route.decide(rows)
    refusal = route.label(ids, [SWAP[label] for label in labels])
    assert "probably swapped" in refusal
    yield refusal
    yield route.label(ids, [SWAP[label] for label in labels], force=True)
    yield route.label(ids, labels, correct=True)
    route.set_max_error(0.1)
    yield route.decide(payments(100, 1301))


def a_renamed_column(route):
    rows = payments(60, 1001)
    for row in rows[55:] + rows[:2]:
        row["beta"] = row.pop("b")
    yield route.decide(rows[:3]) + route.decide(rows[3:])  # A file with no such column is refused.


def comparable(summary):
    """Without what names the file, the page or a batch, since each route makes its own."""
    summary["state"].pop("path")
    summary["report"].pop("path")
    for target in (*summary["targets"], *summary["state"]["targets"]):
        target.pop("since_batch", None)
    return summary | {"source": None}


def lived(story, kind, place, demur, serve):
    """What a story gives by one route, on a copy of start.demur in this place."""
    copy_state("start.demur", place)
    route = kind(place, demur, serve)
    results = [*story(route), comparable(route.summary())]
    copy_state(place, "end.demur", replace=True)
    with closing(sqlite3.connect("end.demur")) as database:
        names = database.execute("SELECT DISTINCT cell.key FROM rows, json_each(cells) cell")
        assert {name for (name,) in names} <= {"a", "b", "kind", "at", "size"}
    return results


def start(name, demur):
    write_lines("past.jsonl", payments(1000, 1))
    flags = f"--label label --id id --ignore secret --seed 0 --no-trees {OPTIONS[name]}"
    demur(f"run past.jsonl --state start.demur {flags}")


@pytest.mark.parametrize("story", [daily_loop, mistakes])
@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x == "fraud" else pytest.mark.slow) for x in OPTIONS]
)
def test_every_route_agrees(name, story, demur, serve):
    start(name, demur)
    results = [lived(story, kind, f"{kind.__name__}.demur", demur, serve) for kind in ROUTES]
    for steps in zip(*results, strict=True):
        assert steps[0] == steps[1] == steps[2]


@pytest.mark.slow
def test_no_route_answers_a_row_that_lacks_a_column(demur, serve):
    start("plain", demur)
    results = [lived(a_renamed_column, x, f"{x.__name__}.demur", demur, serve) for x in ROUTES]
    for decisions, summary in results:
        assert decisions == results[0][0]
        lacking = [at for at, made in enumerate(decisions) if made[4] == "missing-column"]
        assert lacking == [0, 1, 55, 56, 57, 58, 59]
        assert any("'b' (7)" in note for note in summary["notes"])


# Each story and each route has its turn.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "story", "kind"),
    [
        ("plain", mistakes, CommandLine),
        ("keyed", mistakes, Http),
        ("fraud", daily_loop, Library),
    ],
)
def test_postgresql_agrees_with_sqlite(name, story, kind, demur, serve, postgres):
    start(name, demur)
    expected = lived(story, Library, "file.demur", demur, serve)
    assert lived(story, kind, postgres.address(), demur, serve) == expected
