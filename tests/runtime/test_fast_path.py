"""The fast path for single rows gives the same results and the same record as the general one."""

import copy
import math
import random
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pytest

from demur import Classifier, InputError
from demur.runtime import state
from demur.runtime.fast_path import FastPath
from tests.runtime.streams import SWAP, day, future

TABLES = ("rows", "labels", "held_labels", "actions", "verdicts", "batches", "checkpoints")
WALL_TIMES = {"at", "given_at", "checksum"}


def live(model, seed, has_ids):
    """Mostly plain calls, with every kind of exception now and then. Gives their results."""
    draw, (rows, labels, ids) = random.Random(seed), day(700, seed)
    ids = ids if has_ids else range(1, len(rows) + 1)
    exceptions = [
        lambda at: model.label(ids[at], SWAP[labels[at]]),
        lambda at: model.label(ids[at], SWAP[labels[at]], correct=True),
        lambda at: model.label(ids[at], f" {labels[at].upper()}"),
        lambda at: model.label(ids[at], labels[at], reviewer="a reviewer", note="a note"),
        lambda at: model.label(ids[at], labels[at], source="model"),
        lambda at: model.label(ids[at], labels[at], source="rumour"),
        lambda at: model.label(ids[at], labels[at], key="shop"),
        lambda at: model.label(ids[at], [labels[at]]),
        lambda at: model.label(ids[at], ""),
        lambda at: model.label(ids[at + 1], labels[at + 1]),
        lambda at: model.decide(rows[at], ids[at]),
        lambda at: model.decide({"a": 1, "A": 2}, "twice" if has_ids else None),
        lambda at: (model.rows, model.remembered, model.outcomes),
        lambda at: model.explain(ids[at])["reasons"],
        lambda at: copy.deepcopy(model).outcomes,
    ]
    results = []
    for at, row in enumerate(rows[:-1]):
        more = {"late column": 1.0} if at > 300 else {}
        action = "review" if draw.random() < 0.02 else None
        made = model.decide(row | more, ids[at] if has_ids else None, action=action)
        results.append(made._asdict())
        if draw.random() < 0.15:
            try:
                results.append(draw.choice(exceptions)(at))
            except InputError as error:
                results.append(str(error))
        earlier = max(at - draw.choice([0, 0, 0, 1, 40]), 0)
        results.append(model.label(ids[earlier], "other" if at == 650 else labels[earlier]))
    return results, model.outcomes, model.remembered


def saved(model, path):
    model.save(path)
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        return [
            {name: cell for name, cell in dict(line).items() if name not in WALL_TIMES}
            for table in TABLES
            for line in database.execute(f"SELECT * FROM {table} ORDER BY 1")
        ]


@pytest.mark.parametrize(
    ("seed", "has_ids", "options"),
    [(0, False, {}), (1, True, {"feedback": "reviewed", "audit": 0.3, "max_pending": 20})],
)
def test_both_paths_agree(seed, has_ids, options, monkeypatch, tmp_path):
    monkeypatch.setattr(state, "_INTERVAL", 500)  # So that checkpoints fall due on the way.
    fast, general = (Classifier(0.2, trees=False, seed=0, **options) for _ in range(2))
    taken, decide = [], FastPath.decide
    monkeypatch.setattr(FastPath, "decide", lambda *given: taken.append(1) or decide(*given))
    results = live(fast, seed, has_ids)
    assert len(taken) > 400

    monkeypatch.setattr(FastPath, "of", lambda state: None)
    assert live(general, seed, has_ids) == results
    assert saved(fast, tmp_path / "fast") == saved(general, tmp_path / "general")
    assert future(fast) == future(general)


@pytest.mark.parametrize("width", [1, 3])
def test_both_paths_agree_on_rows_of_numbers(width, monkeypatch, tmp_path):
    draw = random.Random(width)
    odd_cells = [7, True, np.float32(0.1), Decimal("0.5"), math.nan, 1e40, 2**60, None]
    rows = [{f"x{at}": draw.random() for at in range(width)} for _ in range(200)]
    for row, cell in zip(rows[50::10], [*odd_cells, "0.5", [0.5], {"inner": 0.5}], strict=False):
        row["x0"] = cell

    def run(name):
        model = Classifier(0.2, trees=False, seed=0)
        made = []
        for number, row in enumerate(rows):
            made.append(model.decide(row))
            model.label(made[-1].id, number % 2)
        return made, model.columns(), saved(model, tmp_path / name)

    fast = run("fast")
    monkeypatch.setattr(FastPath, "of", lambda state: None)
    assert run("general") == fast
