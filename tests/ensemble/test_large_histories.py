"""Histories of many values are saved in sealed parts, which are stored only once."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

import demur


def rows_between(start, stop):
    """Most values are new, and a quarter recur from far back."""
    row = np.arange(start, stop)
    ids = np.where(row % 4, row, row // 2 + 1).astype(str)
    table = {"when": np.datetime64("2026-01-01", "s") + row}
    table |= {name: np.char.add(name, ids) for name in "abcde"}
    return pa.table(table), (row % 7 == 0).astype(int)


def new_model():
    roles = dict.fromkeys("abcde", "category")
    return demur.Classifier(time="when", roles=roles, trees=False, guard=False, seed=0)


def entries(model):
    history = model.learner.engine.state.panel.history
    used = history.known.counts[0]["used"]
    arrays = history.known.entries["key"], history.known.entries["epoch"], *history.contents
    return [array[:used].tobytes() for array in arrays]


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


@pytest.fixture
def saved(tmp_path):
    model, path = new_model(), tmp_path / "large.demur"
    model.replay(*rows_between(0, 30_000))
    model.save(path)
    return model, path


@pytest.mark.slow
def test_later_checkpoints_store_only_what_changed_and_open_whole(saved):
    unbroken, path = saved
    sealed = "SELECT part, event FROM snapshots WHERE part LIKE 'history#%' AND piece = 0"
    largest = min(query(path, sealed))
    for start in range(30_000, 39_000, 3000):
        model = demur.load(path)
        decisions = model.replay(*rows_between(start, start + 3000))
        assert list(decisions.risk) == list(
            unbroken.replay(*rows_between(start, start + 3000)).risk
        )
        model.save(path)
    assert entries(demur.load(path)) == entries(unbroken)
    stored = query(path, sealed)
    assert largest in stored
    assert len(stored) == len(dict(stored))
    manifests = query(path, "SELECT data FROM snapshots WHERE part = 'manifest'")
    listed = {name for (data,) in manifests for name in json.loads(data)["parts"] if "#" in name}
    assert listed == dict(stored).keys()


@pytest.mark.slow
def test_a_missing_sealed_part_is_reported_as_damage(saved):
    _, path = saved
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM snapshots WHERE part LIKE 'history#000000000%'")
    with pytest.raises(demur.InputError, match="damaged"):
        demur.load(path).replay(*rows_between(0, 1))
