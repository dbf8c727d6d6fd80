"""A served state decides rows during a long change, and is sound if it is killed at any commit."""

from contextlib import ExitStack
from itertools import count

import pytest

from demur import Classifier, InputError, Keyed, Scored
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
        self.copy_every = 23 if isinstance(new, Keyed) else 9  # Each key makes a copy slower.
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
        self.decided.append(self.runtime.decide(ROWS[number % len(ROWS)], f"meanwhile{number}"))
        return self.open_a_copy if number % self.copy_every == 4 else tuple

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
    monkeypatch.setattr(state, "_EVENTS_PER_TURN", 100)
    with ExitStack() as stack:
        yield stack


@pytest.fixture(params=["one", "keyed"])
def new(request):
    model = Scored("a", max_error=0.1)
    return Keyed(model, "kind") if request.param == "keyed" else model


@pytest.mark.slow
def test_a_file_and_its_undoing(stack, place, new):
    served = Served(stack, place, new)
    runtime, file = served.runtime, as_file(IDS[200:], LABELS[200:])
    assert served.rows_decided_during(lambda: give_file(runtime, file)) >= 14
    assert [x["count"] for x in served.model.log() if x["kind"] == "label"] == [700]
    runtime.finish()
    assert served.rows_decided_during(runtime.undo) >= 20
    assert served.model.export()["label"].null_count == 700 + len(served.decided)
    served.check()


@pytest.mark.slow
def test_corrections_and_forgetting(stack, new):
    served = Served(stack, "s.demur", new)
    file = as_file(IDS[:200], [SWAP[x] for x in LABELS[:200]], correct=True, force=True)
    assert served.rows_decided_during(lambda: give_file(served.runtime, file)) >= 4
    assert served.rows_decided_during(lambda: served.model.forget(IDS[3:250])) > 12
    assert served.rows_decided_during(lambda: served.model.forget(where=ROWS[800])) > 12
    assert served.model.export().num_rows == 900 - 248 + len(served.decided)
    served.check()


@pytest.mark.slow
def test_settings_and_a_shorter_retention(stack, new):
    served = Served(stack, "s.demur", new)
    assert served.rows_decided_during(lambda: served.model.set(max_error=0.2)) >= 2
    assert served.runtime.learner.options["max_error"] == 0.2
    rows = served.runtime.header.rows
    assert served.rows_decided_during(lambda: served.model.set(keep=300)) > 12
    assert 600 <= rows - 300 <= served.runtime.header.rows - served.runtime.header.retained
    served.check()


@pytest.mark.slow
def test_forgetting_rows_from_before_the_oldest_checkpoint(stack, new):
    served = Served(stack, "s.demur", new)
    served.copy_every *= 3
    served.model.set(keep=300)
    served.runtime.finish()
    gone, before = IDS[250:260] + IDS[-200:], len(served.decided)
    notes = served.runtime.forget(gone, None).notes
    assert "older than the oldest snapshot" in notes[0] and len(served.decided) > before + 12
    assert not {*gone} & {*served.model.export()["id"].to_pylist()}
    assert served.model.pending == 700 - len(gone) + len(served.decided)
    served.check()


@pytest.mark.slow
def test_a_key_whose_later_rows_are_undone_survives_a_kill(stack):
    served = Served(stack, "s.demur", Keyed(Scored("a", max_error=0.1), "kind"))
    with served.state.uninterrupted():
        for source in ("kept", "undone"):
            with served.runtime.batch(source):
                served.model.decide({"a": 1, "kind": "rare"}, source)
            served.runtime.finish()

    def check_a_copy():
        assert opening.load_state("s.demur", all_keys=True).summaries()["rare"]["rows"] >= 1

    served.open_a_copy, served.copy_every = check_a_copy, 9
    assert served.rows_decided_during(lambda: served.model.undo(served.model.log()[-1]["batch"]))
    assert served.runtime.summaries()["rare"]["rows"] == 1
    served.check()


@pytest.mark.slow
def test_a_name_that_a_row_brings_meanwhile_is_not_forgotten(stack):
    served = Served(stack, "s.demur", Classifier(trees=False))
    served.model.decide(ROWS[0] | {"tags": {"private": 1, "shared": 2}}, "gone")
    served.runtime.finish()
    ids = map(str, count())

    def decide_waiting():
        if len(served.decided) > 15:  # The search for the names has begun.
            served.runtime.decide(ROWS[1] | {"tags": {"shared": 3}}, next(ids))
        else:
            served.decided.append(served.runtime.decide(ROWS[1], f"m{len(served.decided)}"))
        return tuple

    served.decided.clear()
    served.decide_waiting = decide_waiting
    served.model.forget(["gone"])
    names = {column.name for column in served.runtime.learner.columns()}
    assert "tags.shared" in names and "tags.private" not in names
    assert '"tags.shared":3' in served.runtime.reader().find("0", None).cells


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
    monkeypatch.setattr(state, "_MOST_SECONDS_PER_EVENT", 0)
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
