"""A served state decides rows during a long change, and is sound if it is killed at any commit."""

from contextlib import ExitStack

import pytest

from demur import InputError, Keyed, Scored
from demur.commands.label import LabelFile, LabelOptions, give_file
from demur.models.catalog import model_around
from demur.runtime import opening, state
from demur.runtime.requests import NewLabel
from demur.runtime.runtime import Runtime
from demur.storage.locations import locate
from tests.runtime.streams import SWAP, day, future

ROWS, LABELS, IDS = day(900)
COLUMNS = {"id": "id", "label": "label", "key": None, "label_time": None}


def as_file(ids, labels, **options):
    new = [NewLabel(*pair, options.get("correct", False)) for pair in zip(ids, labels, strict=True)]
    return LabelFile(LabelOptions("labels.csv", **options), COLUMNS, new)


def opened_and_relearned(place):
    """A copy as the next writer would have it, and one that has learned its whole record anew."""
    copies = [opening.load_state(place, all_keys=True) for _ in range(2)]
    for copy in copies:
        with copy.transaction():
            if copy is copies[1]:
                copy._state.relearn_from = 0
    return [future(model_around(copy), 40) for copy in copies]


class Served:
    """A state to which a row comes at every chance, and which is opened after some commits."""

    def __init__(self, stack, place, new):
        self.state = opening.open_locked(stack, place, lambda: new, incremental=True)
        self.runtime, self.place, self.decided = Runtime(self.state, locate(place)), place, []
        self.model = model_around(self.runtime)
        self.model.replay(ROWS[:200], LABELS[:200], ids=IDS[:200])
        self.model.replay(ROWS[200:], ids=IDS[200:])
        self.runtime.finish()
        self.state.waiting_rows = self

    def are_due(self):
        return True

    def decide_waiting(self):
        number = len(self.decided)
        self.decided.append(self.runtime.decide(ROWS[number], f"meanwhile{number}"))
        return self.open_a_copy if number % 9 == 4 else tuple

    def open_a_copy(self):
        opened, relearned = opened_and_relearned(self.place)
        assert opened == relearned

    def rows_decided_during(self, change):
        before = len(self.decided)
        change()
        return len(self.decided) - before

    def check(self):
        self.state.waiting_rows = None
        assert list(self.runtime.reader().recall([x.id for x in self.decided])) == self.decided
        assert opened_and_relearned(self.place) == [future(self.model, 40)] * 2


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setattr(state, "_INTERVAL_IN_FILE", 600)
    with ExitStack() as stack:
        yield stack


@pytest.mark.slow
def test_a_file_and_its_undoing(stack, place):
    served = Served(stack, place, Scored("a", max_error=0.1))
    runtime, file = served.runtime, as_file(IDS[200:], LABELS[200:])
    assert served.rows_decided_during(lambda: give_file(runtime, file)) >= 14
    assert [x["count"] for x in served.model.log() if x["kind"] == "label"] == [700]
    runtime.finish()
    assert served.rows_decided_during(runtime.undo) >= 20
    assert served.model.export()["label"].null_count == 700 + len(served.decided)
    served.check()


@pytest.mark.slow
@pytest.mark.parametrize("keyed", [False, True], ids=["one", "keyed"])
def test_corrections_and_forgetting(stack, keyed):
    new = Scored("a", max_error=0.1)
    served = Served(stack, "s.demur", Keyed(new, "kind") if keyed else new)
    file = as_file(IDS[:200], [SWAP[x] for x in LABELS[:200]], correct=True, force=True)
    assert served.rows_decided_during(lambda: give_file(served.runtime, file)) >= 4
    assert (served.rows_decided_during(lambda: served.model.forget(IDS[:3])) > 5) != keyed
    served.check()


def test_a_file_that_is_refused_leaves_no_label(stack):
    served = Served(stack, "s.demur", Scored("a", max_error=0.1))
    for labels, cause in (
        ([SWAP[x] for x in LABELS[200:]], "probably swapped"),
        ([*LABELS[200:-1], "a third"], "a third"),
    ):
        with pytest.raises(InputError, match=cause):
            give_file(served.runtime, as_file(IDS[200:], labels))
        assert served.model.export()["label"].null_count == 700 + len(served.decided)
    served.check()


@pytest.mark.slow
def test_a_standby_follows_through_checkpoints_and_changes(stack, place, monkeypatch):
    monkeypatch.setattr(state, "_INTERVAL_IN_FILE", 150)
    monkeypatch.setattr(state, "_EVENTS_PER_SNAPSHOT", 1)
    monkeypatch.setattr(state, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(state, "_SLICE_SECONDS_PER_EVENT", 0)
    leader = Served(stack, place, Keyed(Scored("a", max_error=0.1), "kind"))
    leader.state.waiting_rows = None
    standby = opening.open_unlocked(stack, locate(place), None)
    connector, mid_checkpoint = standby.record.repository.connector, 0
    for step, first in enumerate(range(200, 900, 20)):
        leader.model.label_many(IDS[first : first + 20], LABELS[first : first + 20])
        leader.model.decide(ROWS[step], f"later{step}")
        if step == 20:
            leader.model.undo()
        if step % 3 == 0:
            connector.begin(write=False)
            standby.follow()
            assert standby.streams.summaries() == leader.runtime.summaries()
            connector.rollback()
            mid_checkpoint += leader.state.is_checkpointing
    assert mid_checkpoint >= 2
