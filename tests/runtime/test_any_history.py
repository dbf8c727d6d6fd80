"""After any history a state opens, its ledger agrees with its record, and no label is lost."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import demur as library
from demur import InputError, Keyed, Scored
from demur.models.catalog import model_around
from demur.runtime.copying import copy_state
from demur.runtime.opening import load_state
from tests.runtime.streams import SWAP, day

ROWS, LABELS, IDS = day(3000)
HOUR = 3600
ages = st.lists(st.integers(0, 150), min_size=1, max_size=12)


class History(RuleBasedStateMachine):
    """A state in a file, beside a dict of the label that each of its rows should have."""

    def __init__(self, timed, keyed):
        super().__init__()
        clock = {"time": "at", "assume": "ham", "after": "2d"} if timed else {}
        new = Scored("a", max_error=0.2, max_miss=None, **clock)
        self.folder, self.timed = Path(mkdtemp()), timed
        self.model = library.open(self.folder / "0.demur", Keyed(new, "kind") if keyed else new)
        self.path, self.decided, self.labels, self.undoable = self.folder / "0.demur", 0, {}, []
        self.reviewed = set()
        self.run(150, True, 0)
        self.is_whole = True  # Whether the ledger should count exactly the rows of the record.

    def teardown(self):
        self.model.close()
        shutil.rmtree(self.folder)

    def rows(self, count):
        part = slice(self.decided, self.decided + count)
        self.decided += count
        times = range(1_700_000_000 + HOUR * part.start, 2**40, HOUR)
        rows = [row | {"at": at} for row, at in zip(ROWS[part], times, strict=False)]
        return rows, LABELS[part], IDS[part]

    def remember(self):
        """Note what the latest batch replaced."""
        batch = self.model.log()[-1]["batch"]
        if not self.undoable or self.undoable[-1][0] != batch:
            self.undoable.append((batch, self.before))

    def known(self, ages):
        ids = list(self.labels)
        return list({ids[-1 - age % len(ids)]: None for age in ages}) if ids else []

    @rule(count=st.integers(1, 60), labelled=st.booleans(), delay=st.sampled_from([0, 7]))
    def run(self, count, labelled, delay):
        rows, labels, ids = self.rows(count)
        self.model.replay(rows, labels if labelled else None, delay, ids)
        self.labels |= dict(zip(ids, labels if labelled else [None] * count, strict=True))
        self.undoable = []

    @rule(ages=ages, correct=st.booleans())
    def label(self, ages, correct):
        ids = [id for id in self.known(ages) if correct or id not in self.reviewed]
        self.before = dict(self.labels)
        given = [SWAP.get(self.labels[id]) or LABELS[IDS.index(id)] for id in ids]
        if correct:  # So that it makes one batch, as new labels do.
            given = [
                label if self.labels[id] else None for id, label in zip(ids, given, strict=True)
            ]
        self.model.label_many(ids, given, correct=correct, force=True)
        for id, label in zip(ids, given, strict=True):
            self.labels[id] = label if correct else self.labels[id] or label
        if self.labels != self.before:
            self.remember()

    @rule(ages=ages, agrees=st.booleans())
    def review_and_learn_the_outcome(self, ages, agrees):
        ids = [id for id in self.known(ages) if self.labels[id] is None]
        truth = [LABELS[IDS.index(id)] for id in ids]
        opinions = truth if agrees else [SWAP[label] for label in truth]
        self.model.label_many(ids, opinions, force=True, source="reviewer")
        self.before = self.labels | dict(zip(ids, opinions, strict=True))
        self.model.label_many(ids, truth, force=True)
        self.labels |= dict(zip(ids, truth, strict=True))
        if ids:
            self.undoable = [(self.model.log()[-1]["batch"], self.before)]
            self.reviewed.update(ids)

    @rule(ages=ages, action=st.sampled_from(["ham", "spam", "review"]))
    def act(self, ages, action):
        for id in self.known(ages[:3]):
            assert self.model.record_action(id, action) in ("recorded", "repeated")

    @precondition(lambda self: self.undoable)
    @rule()
    def undo(self):
        batch, before = self.undoable.pop()
        try:
            self.model.undo(batch)
        except InputError as error:
            assert "past the retention limit" in str(error)
            self.undoable = []
        else:
            self.labels = before

    @rule(keep=st.sampled_from([5, 40, 1000]))
    def set_keep(self, keep):
        self.model.set(keep=keep)

    @rule(limit=st.sampled_from([8, 30, None]))
    def set_max_pending(self, limit):
        self.model.set(max_pending=limit)
        self.is_whole &= limit is None

    @rule(ages=ages)
    def forget(self, ages):
        ids = self.known(ages[:3])
        done = self.model.forget(ids)
        assert done["rows"] == len(ids)
        self.is_whole &= not done["notes"]
        self.labels = {id: label for id, label in self.labels.items() if id not in ids}
        self.undoable = []

    @rule(killed=st.booleans())
    def reopen(self, killed):
        left, self.path = self.path, self.folder / f"{len(list(self.folder.iterdir()))}.demur"
        if not killed:
            self.model.close()
        for suffix in ("", "-wal"):
            if Path(f"{left}{suffix}").exists():
                shutil.copy(f"{left}{suffix}", f"{self.path}{suffix}")
        self.model.close()
        self.model = library.open(self.path)

    @rule()
    def settle(self):
        """Once every label is due, the ledgers count the answers of the record, and no others."""
        copy = model_around(load_state(self.path, all_keys=True))
        decided = self.decided
        rows, _, _ = self.rows(120)
        self.decided = decided
        copy.replay(rows, ids=[f"later{at}" for at in range(len(rows))])
        ledgers = [own["accounts"]["overall"] for own in copy._runtime.summaries().values()]
        assert all(0 <= own["mistakes"] <= own["cases"] for own in ledgers)
        if self.is_whole and not self.timed:
            table = self.model.export().to_pylist()
            checked = [
                row["answer"] != row["label"] for row in table if row["answer"] and row["label"]
            ]
            assert sum(own["cases"] for own in ledgers) == len(checked)
            assert sum(own["mistakes"] for own in ledgers) == sum(checked)

    @invariant()
    def opens_with_every_label(self):
        copy = model_around(load_state(self.path, all_keys=True))
        table = copy.export()
        assert (
            dict(zip(*table.select(["id", "label"]).to_pydict().values(), strict=True))
            == self.labels
        )
        assert copy._runtime.summaries() == self.model._runtime.summaries()


class HistoryInPostgres(History):
    """The same, in a schema of its own each time that it is opened."""

    def __init__(self, timed, keyed, postgres):
        super().__init__(timed, keyed)
        self.postgres = postgres
        self.move(killed=False)

    def move(self, killed):
        left, self.path = self.path, self.postgres.address()
        if not killed:
            self.model.close()
        copy_state(left, self.path)
        self.model.close()
        self.model = library.open(self.path)

    @rule(killed=st.booleans())
    def reopen(self, killed):
        self.move(killed)


@pytest.mark.slow
@pytest.mark.parametrize("keyed", [False, True], ids=["one", "keyed"])
@pytest.mark.parametrize("timed", [False, True], ids=["no clock", "clock"])
def test_any_history(timed, keyed):
    explore(lambda: History(timed, keyed), examples=5)


@pytest.mark.slow
def test_any_history_in_postgresql(postgres):
    explore(lambda: HistoryInPostgres(timed=True, keyed=True, postgres=postgres), examples=2)


def explore(machine, examples):
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=examples,
            stateful_step_count=20,
            deadline=None,
            derandomize=True,
            phases=[Phase.generate],  # Shrinking takes many minutes.
            suppress_health_check=list(HealthCheck),
        ),
    )
