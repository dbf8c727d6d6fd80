"""One table gives the same decisions by every route that its rows can take."""

import csv
import json
import random
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import demur as library
from demur.features.dicts import flattened
from tests.cli.conftest import demur
from tests.service.conftest import serve

__all__ = ["demur", "serve"]

LEARNED, ALL = 240, 300


def make_rows():
    rng = random.Random(0)
    rows, labels = [], []
    for _ in range(ALL):
        tier, account = rng.choice("ab"), rng.randrange(6)
        user = {
            "age": rng.randrange(18, 80),
            "tier": tier,
            "home": {"zip": rng.choice(["007", "7"])},
        }
        rows.append(
            {
                "amount": round(rng.uniform(1, 99), 2),
                "account": 6_200_000_000_000_000_000 + account,
                "fee": f"R$ {rng.randrange(50)},50",
                "user": user if rng.random() < 0.9 else None,
                "sizes": rng.choices([38, 40, 42], k=rng.randrange(1, 4)),
                "point": [rng.random(), 1.0],
                "items": [{"sku": rng.choice("xyz"), "price": rng.choice([1.0, 2.5])}],
            }
        )
        labels.append("fraud" if account % 2 else "ok")
    return rows, labels


ROWS, LABELS = make_rows()
WITHOUT_USER = [{name: cell for name, cell in row.items() if name != "user"} for row in ROWS]
IDS = [f"r{index}" for index in range(ALL)]


def outcomes(decisions):
    return [(d.answer, d.guess, round(d.risk, 5)) for d in decisions]


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def replayed(container, rows=ROWS):
    model = library.Classifier(seed=0)
    model.replay(container(rows[:LEARNED]), LABELS[:LEARNED], ids=IDS[:LEARNED])
    return outcomes(model.replay(container(rows[LEARNED:]), ids=IDS[LEARNED:]))


@pytest.fixture(scope="module")
def expected():
    found = replayed(list)
    right = sum(
        guess == label for (_, guess, _), label in zip(found, LABELS[LEARNED:], strict=True)
    )
    assert right >= 0.9 * (ALL - LEARNED)  # Which takes the last digit of the account.
    return found


def with_map(rows):
    """The innermost object as an Arrow map, not a struct."""
    home = pa.map_(pa.string(), pa.string())
    schema = pa.Table.from_pylist(rows).schema
    user = pa.struct({"age": pa.int64(), "tier": pa.string(), "home": home})
    return pa.Table.from_pylist(rows, schema.set(3, pa.field("user", user)))


CONTAINERS = {
    "dict of columns": columns_of,
    "flat dicts": lambda rows: [*map(flattened, rows)],
    "pandas": pd.DataFrame,
    "pandas from Arrow": lambda rows: pa.Table.from_pylist(rows).to_pandas(),
    "Polars": pl.DataFrame,
    "Arrow": pa.Table.from_pylist,
    "Arrow with a map": with_map,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(expected, container):
    assert replayed(CONTAINERS[container]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("reopens", [False, True])
def test_a_row_at_a_time(expected, reopens):
    model = library.Classifier(seed=0)
    model.save("s.demur")
    if reopens:
        model = library.open("s.demur")
    for id, row, label in zip(IDS[:LEARNED], ROWS, LABELS, strict=False):
        model.decide(row, id=id)
        model.label(id, label)
    if reopens:
        model.close()
        model = library.load("s.demur")
    assert outcomes(map(model.decide, ROWS[LEARNED:], IDS[LEARNED:])) == expected


def test_rows_as_the_record_holds_them(expected):
    model = library.Classifier(seed=0)
    model.replay(pa.Table.from_pylist(ROWS), ids=IDS)
    assert replayed(list, [model.explain(id)["cells"] for id in IDS]) == expected


def write(path, start, stop):
    rows = [{"id": IDS[at], **ROWS[at]} for at in range(start, stop)]
    if stop <= LEARNED:
        rows = [row | {"label": label} for row, label in zip(rows, LABELS[start:], strict=False)]
    if path.endswith(".jsonl"):
        Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.endswith(".json"):
        Path(path).write_text(json.dumps(rows))
    elif path.endswith(".csv"):
        rows = [{n: c for n, c in flattened(row).items() if c is not None} for row in rows]
        for row in rows:
            (item,) = row["items"]
            row["items"] = f"price {item['price']:g} sku {item['sku']}"
        with open(path, "w", newline="") as file:
            writer = csv.DictWriter(file, sorted({name for row in rows for name in row}))
            writer.writeheader()
            writer.writerows(rows)
    else:
        save = pq.write_table if path.endswith(".parquet") else pyarrow.feather.write_feather
        save(pa.Table.from_pylist(rows), path)
    return path


def begin(demur, kind, options=""):
    path = write(f"old.{kind}", 0, LEARNED)
    return demur(f"run {path} --label label --id id --seed 0 --state s.demur {options}")


def go_on(demur, kind):
    demur(f"run {write(f'new.{kind}', LEARNED, ALL)} --state s.demur --out out.jsonl")
    return as_outcomes(map(json.loads, Path("out.jsonl").read_text().splitlines()))


def as_outcomes(decisions):
    return [(d["answer"], d["guess"], pytest.approx(d["risk"], abs=1e-4)) for d in decisions]


KINDS = ["jsonl", "parquet", "csv", "feather", "json"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"), [*zip(KINDS, [*KINDS[1:], KINDS[0]], strict=True), ("parquet", "jsonl")]
)
def test_a_state_begun_on_one_format_goes_on_with_another(demur, expected, first, second):
    begin(demur, first)
    assert go_on(demur, second) == expected


def test_http(demur, serve, expected):
    begin(demur, "parquet")
    assert as_outcomes(serve().decide(ROWS[LEARNED:], IDS[LEARNED:])) == expected


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
@pytest.mark.parametrize("option", ["--ignore user", "--role user=ignore"])
def test_an_ignored_object_is_neither_learned_nor_stored(demur, kind, option):
    begin(demur, kind, option)
    assert go_on(demur, "feather") == replayed(list, WITHOUT_USER)
    assert stored_names(library.load("s.demur")) == {*WITHOUT_USER[0]}


@pytest.mark.slow
@pytest.mark.parametrize("container", [None, list, pd.DataFrame, pa.Table.from_pylist])
def test_nor_is_an_object_with_the_role_ignore(container):
    model = library.Classifier(seed=0, roles={"User": "ignore"})
    if container:
        model.replay(container(ROWS[:LEARNED]), LABELS[:LEARNED], ids=IDS[:LEARNED])
    else:
        for id, row, label in zip(IDS[:LEARNED], ROWS, LABELS, strict=False):
            model.decide(row, id=id)
            model.label(id, label)
    found = outcomes(map(model.decide, ROWS[LEARNED:], IDS[LEARNED:]))
    assert found == replayed(list, WITHOUT_USER)
    assert stored_names(model) == {*WITHOUT_USER[0]}


def stored_names(model):
    return {name for id in IDS[::10] for name in model.explain(id)["cells"]}
