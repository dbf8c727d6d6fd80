import asyncio
import random
import threading

import pytest

import demur
from demur import Cascade, InputError
from tests.cascade.harness import WORDS, model, tickets, truth

ROWS = tickets(400)


def counted(calls, reply=truth):
    return lambda row: calls.append(row) or reply(row)


def test_it_asks_about_abstentions_and_audits_and_takes_over_the_rest():
    cascade = Cascade(model(), counted(calls := []))
    assert [cascade.classify(row) for row in ROWS] == list(map(truth, ROWS))
    table, summary = cascade.model.export().to_pylist(), cascade.summary()
    assert calls == [row for row, x in zip(ROWS, table, strict=True) if x["reason"] or x["audit"]]
    assert {x["label_source"] for x in table if x["label"]} == {"model"}
    assert summary["calls"] == len(calls) == 400 - summary["saved"] < 200
    assert "agreement" in summary["notes"][0]


def test_an_opened_state_keeps_every_reply_and_asks_nothing_twice(tmp_path):
    def failing(row):
        if row is ROWS[11]:
            raise ConnectionError
        calls.append(row)
        return None if row is ROWS[3] else truth(row)

    calls = []
    model().save(path := tmp_path / "s.demur")
    with demur.open(path) as opened, pytest.raises(ConnectionError):
        Cascade(opened, failing).classify_many(ROWS[:20], range(20))
    with demur.open(path) as opened:
        labels = Cascade(opened, counted(calls)).classify_many(ROWS[:20], range(20))
    assert labels == [None if row is ROWS[3] else truth(row) for row in ROWS[:20]]
    assert sorted(map(id, calls)) == sorted(map(id, ROWS[:20]))


def test_calls_run_together_up_to_the_limit():
    barrier, running, most = threading.Barrier(3, timeout=60), [], []

    def ask(row):
        running.append(row)
        most.append(len(running))
        barrier.wait()
        running.pop()
        return truth(row)

    Cascade(model(), ask, concurrency=3).classify_many(ROWS[:9])
    assert max(most) == 3


def test_async_calls_are_bounded_and_shared_between_callers():
    running, most = [], []

    async def ask(row):
        running.append(row)
        most.append(len(running))
        await asyncio.sleep(0.02)
        running.pop()
        return truth(row)

    async def classify_twice():
        return await asyncio.gather(*(cascade.aclassify(ROWS[x % 8], x % 8) for x in range(16)))

    cascade = Cascade(model(), ask, concurrency=2)
    assert asyncio.run(classify_twice()) == 2 * list(map(truth, ROWS[:8]))
    assert len(most) == 8 and max(most) <= 2
    with pytest.raises(InputError, match="use aclassify"):
        cascade.classify(ROWS[9], 9)


def test_a_reply_that_is_no_label_is_left_for_a_person():
    cascade = Cascade(model(), lambda row: "biling")
    assert cascade.classify(ROWS[0]) is None
    assert cascade.settle()["left"] == cascade.summary()["calls"] == 1
    assert list(cascade.model.labels.names) == list(WORDS)


def test_a_backlog_is_settled_with_few_calls():
    (own := model()).replay(ROWS, ids=range(400))
    summary = Cascade(own, counted(calls := [])).settle()
    assert len(calls) == summary["calls"] == 400 - summary["saved"] < 250
    assert own.reconsider()["waiting"] == []


def test_an_async_reviewer_settles_a_backlog():
    async def ask(row):
        calls.append(row)
        await asyncio.sleep(0)
        return truth(row)

    calls = []
    (own := model()).replay(ROWS, ids=range(400))
    cascade = Cascade(own, ask)
    summary = asyncio.run(cascade.asettle())
    assert len(calls) == summary["calls"] == 400 - summary["saved"] < 250
    assert own.reconsider()["waiting"] == []
    assert cascade.classify_many(ROWS, range(400)) == list(map(truth, ROWS))


def test_people_check_a_share_of_its_labels():
    cascade = Cascade(model(), lambda row: "login", check=1.0)
    cascade.classify_many(ROWS[:12])
    for each in cascade.to_check():
        cascade.check(each["id"], truth(each["row"]))
    summary, labels = cascade.summary(), list(map(truth, ROWS[:12]))
    assert (summary["checked"], summary["wrong"]) == (12, 12 - labels.count("login"))
    assert cascade.to_check() == []
    assert cascade.classify_many(ROWS[:12], range(1, 13)) == labels


@pytest.mark.slow
def test_a_noisy_reviewer_is_named_and_label_noise_makes_up_for_it():
    def summary(**options):
        rng = random.Random(0)

        def ask(row):
            others = [label for label in WORDS if label != truth(row)]
            return rng.choice(others) if rng.random() < 0.25 else truth(row)

        cascade = Cascade(model(**options), ask, concurrency=1)
        cascade.classify_many(tickets(800))
        return cascade.summary()

    plain, told = summary(), summary(label_noise=0.25)
    assert plain["saved"] < 100 < told["saved"]
    assert "--label-noise" in plain["notes"][-1]


def test_it_needs_a_model_that_audits():
    with pytest.raises(InputError, match="feedback 'reviewed'"):
        Cascade(demur.Classifier(), truth)
