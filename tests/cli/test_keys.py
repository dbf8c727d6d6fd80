from pathlib import Path

import pytest

from demur import InputError, load
from demur.runtime import memory_budget, streams
from tests.cli.harness import files, orders, read, spawned, without, write

KEYS = ["north", "../south", "007", "7", ""]
RUN = "--label label --id id --key shop"


def shops(count=1500, **options):
    """Every other shop has its labels the other way round, and one has labels of its own."""
    rows = orders(count, **options)
    for row in rows:
        shop = int(abs(row["b"]) * 1000) % len(KEYS)
        names = {0: ("low", "high"), 1: ("spam", "ham"), 3: ("spam", "ham")}.get(shop)
        label = names[row["label"] == "spam"] if names else row["label"]
        row |= {"label": label, "shop": KEYS[shop]}
    return rows


@pytest.fixture
def rows(demur):
    write("in.csv", made := shops())
    return made


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--delay 9", "--feedback reviewed --max-miss spam=0.1"])
def test_each_key_is_decided_as_if_alone(demur, rows, options):
    summary = demur(f"run in.csv {RUN} {options} --out out.csv --report page.html")
    lines, by_key = read("out.csv"), {entry["key"]: entry for entry in summary["keys"]}
    assert [(line["id"], line["key"]) for line in lines] == [(r["id"], r["shop"]) for r in rows]
    for key in KEYS:
        write("one.csv", without([row for row in rows if row["shop"] == key], "shop"))
        alone = demur(f"run one.csv --label label --id id {options} --out alone.csv")
        assert without([line for line in lines if line["key"] == key], "key") == read("alone.csv")
        assert by_key[key] == {"key": key} | {f: alone[f] for f in ("rows", "answered", "error")}
    assert summary["error"]["count"] == sum(entry["error"]["count"] for entry in by_key.values())
    assert "1,500" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_two_jobs_give_the_same_output_and_state(demur, rows):
    demur(f"run in.csv {RUN} --delay 9 --out 1.csv --state 1.demur")
    spawned(f"run in.csv {RUN} --delay 9 --out 2.csv --state 2.demur --jobs 2")
    assert read("1.csv") == read("2.csv")
    assert demur("inspect 1.demur")["keys"] == demur("inspect 2.demur")["keys"]
    probes = without(rows[:20], "id", "label", "shop")
    for key in KEYS:
        one, two = (load(f"{jobs}.demur", key).preview(probes) for jobs in (1, 2))
        assert list(one) == list(two)


@pytest.mark.slow
@pytest.mark.parametrize("naming", ["--id id", "--ignore id"])
def test_split_resumed_and_repeated_runs_equal_one_run(demur, rows, monkeypatch, naming):
    options = f"--label label --key shop --delay 9 {naming}"
    demur(f"run in.csv {options} --out whole.csv")
    monkeypatch.setattr(memory_budget, "MAX_OPEN", 2)
    for number, part in enumerate([rows[:3], rows[3:700], rows[3:700], rows[700:]]):
        write("part.csv", part)
        summary = demur(
            f"run part.csv {options * (number == 0)} --state m.demur --out {number}.csv"
        )
    assert read("1.csv") == read("2.csv")
    assert read("0.csv") + read("1.csv") + read("3.csv") == read("whole.csv")
    assert [summary["state"][count] for count in ("rows", "pending", "keys")] == [1500, 45, 5]


@pytest.mark.parametrize("column", ["shop", "key", None])
def test_labels_find_their_key(demur, rows, column):
    demur(f"run in.csv {RUN} --state m.demur")
    day = shops(100, seed=1, first=2000)
    write("today.csv", without(day, "label"))
    demur("run today.csv --state m.demur --out out.csv")
    stray = {"id": "r0", "label": "ham", "shop": "west"}
    labels = [{"id": r["id"], "label": r["label"], column: r["shop"]} for r in [*day, stray]]
    write("labels.csv", without(labels, None))
    summary = demur("label labels.csv --state m.demur")
    wrong = sum(
        line["guess"] != row["label"] for line, row in zip(read("out.csv"), day, strict=True)
    )
    assert (summary["guess_error"]["count"], summary["guess_error"]["of"]) == (wrong, 100)
    assert summary["examples"] == {"held": ["r0"]} and summary["state"]["pending"] == 0
    assert demur("inspect m.demur")["outcomes"] == {"learned": 100, "held": 1}


def test_an_id_that_two_keys_share_needs_its_key(demur):
    Path("in.csv").write_text("id,shop,a\n1,north,5\n1,south,6\n")
    demur("run in.csv --id id --key shop --state m.demur")
    Path("labels.csv").write_text("id,branch,label\n1,south,ham\n")
    assert "both have a row with the id '1'" in demur.refusal("label labels.csv --state m.demur")
    demur("label labels.csv --state m.demur --key branch")
    assert [load("m.demur", key).pending for key in ("north", "south")] == [1, 0]


def test_inspect_lists_the_keys_and_shows_one(demur, rows):
    demur(f"run in.csv {RUN} --state m.demur")
    assert set(files()) == {"in.csv", "m.demur"}
    text = demur.text("inspect m.demur")
    assert "../south" in text and "(empty)" in text
    north = demur("inspect m.demur --key north")
    assert north["state"]["rows"] == sum(row["shop"] == "north" for row in rows)
    assert sorted(north["labels"]) == ["high", "low"]
    assert "none is 'west'" in demur.refusal("inspect m.demur --key west")
    with pytest.raises(InputError, match="a model for each of the keys"):
        load("m.demur")


def test_refusals_name_the_key_or_its_column(demur, rows, monkeypatch):
    demur(f"run in.csv {RUN} --state m.demur")
    write("keyless.csv", without(rows, "shop"))
    write("reused.csv", [rows[0] | {"a": 99}])
    before = files()
    assert "needs the column 'shop'" in demur.refusal("run keyless.csv --state m.demur")
    assert "--key contradicts" in demur.refusal("run in.csv --state m.demur --key kind")
    assert f"key {rows[0]['shop']!r}: id 'r1'" in demur.refusal("run reused.csv --state m.demur")
    monkeypatch.setattr(streams, "MAX_KEYS", 100)
    assert "more than 100 keys" in demur.refusal("run in.csv --label label --key id --out out.csv")
    assert files() == before
