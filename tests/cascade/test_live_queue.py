"""Waiting rows are decided again as the model learns."""

import pytest

import demur as library
from demur import Classifier, InputError, Keyed
from tests.cascade.harness import model, tickets, truth
from tests.service.harness import until

ROWS = [row | {"shop": at % 2} for at, row in enumerate(tickets(400))]
LABELS = list(map(truth, ROWS))


def mostly_labelled(own):
    own.replay(ROWS, ids=range(400))
    own.label_many(range(300), LABELS[:300])
    return own


def future(own):
    rows = [row | {"shop": 0} for row in tickets(60, seed=1)]
    return [made[1:] for made in own.replay(rows, list(map(truth, rows)))]


def test_answers_are_booked_audited_and_recalled():
    done = (own := mostly_labelled(model(audit=0.2))).reconsider()
    answered = done["answered"]
    assert sorted(map(int, [*answered.ids, *done["waiting"]])) == list(range(300, 400))
    assert len(answered) > 50 and 0 < answered.audit.sum() < len(answered)
    assert list(answered.answer) == [LABELS[int(id)] for id in answered.ids]
    assert own.facts()["unchecked"]["answers"] == len(answered)
    assert own.decide(ROWS[int(answered.ids[0])], answered.ids[0]) == answered[0]
    audit = next(made for made in answered if made.audit)
    assert own.label(audit.id, audit.answer) == "learned"
    assert own.facts()["ledgers"][0]["cases"] == 5
    assert (own.rows, own.decide(ROWS[0]).id) == (400, 401)


@pytest.mark.parametrize("keyed", [False, True])
def test_replaying_the_record_gives_the_same_model(keyed, tmp_path):
    def story(with_slip):
        own = Keyed(model(), "shop") if keyed else model()
        own.replay(ROWS, ids=range(400))
        for start in range(0, 300, 60):
            own.label_many(range(start, start + 60), LABELS[start : start + 60])
            own.reconsider()
            own.replay(ROWS[:20], ids=range(1000 + start, 1020 + start))
        if with_slip:  # Undoing it relearns everything.
            own.label_many([1000], ["login"])
            own.undo()
        return own

    relearned = story(with_slip=True)
    relearned.save(tmp_path / "s.demur")
    with library.open(tmp_path / "s.demur") as opened:
        assert future(opened) == future(story(with_slip=False))


def test_a_forgotten_row_leaves_no_earlier_decision():
    answered = (own := mostly_labelled(model())).reconsider()["answered"]
    own.forget(answered.ids)
    with own.reading() as reader:
        lines = reader.record.repository.replaced_decisions.between(0)
        assert len(reader.rows_at([line.row for line in lines])) == len(lines) < len(answered)


def test_a_row_that_the_caller_sent_to_review_is_not_answered():
    (own := mostly_labelled(model())).decide(ROWS[0], "held", action="review")
    own.set(max_error=0.2)
    done = own.reconsider()
    assert "held" not in [*done["answered"].ids, *done["waiting"]]


def test_it_is_refused_where_it_does_not_apply():
    with pytest.raises(InputError, match="only under feedback 'reviewed'"):
        Classifier().reconsider()


def test_the_command_line(demur, tmp_path):
    mostly_labelled(model()).save("s.demur")
    counts = demur("reconsider s.demur --out out.csv")
    assert counts["answered"] > 50 and counts["answered"] + counts["waiting"] == 100
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 101
    assert demur("report s.demur")["answered"] == counts["answered"]


@pytest.mark.slow
def test_the_service_answers_by_itself_but_not_what_is_claimed(serve):
    server = serve(model=model())
    server.decide(ROWS, range(400))
    assert server.get("/summary").json()["answered"] == 0
    first, second = (server.post("/claim?limit=3").json() for _ in range(2))
    claimed = [row["id"] for row in first + second]
    assert claimed == list("012345")
    server.label(range(100, 400), LABELS[100:])

    verdicts = server.get("/verdicts?limit=1000").json()
    found = {x["id"]: x["action"] for x in verdicts if x["kind"] == "answer"}
    assert server.get("/summary").json()["answered"] == len(found) > 50
    assert all(label == LABELS[int(id)] for id, label in found.items())
    waiting = {x["id"] for x in server.get("/queue").json() if not x["audit"]}
    assert {*claimed} <= waiting and not waiting & found.keys()


@pytest.mark.slow
def test_a_claim_runs_out(serve):
    server = serve(model=model())
    server.decide(ROWS[:1], ["only"])
    assert len(server.post("/claim?seconds=0.05").json()) == 1
    until(lambda: server.post("/claim").json(), 60)
    assert server.post("/claim").json() == []


def test_the_service_decides_as_the_library_does_with_a_sweep_after_each_list_of_labels(serve):
    server, own = serve(model=model()), model()
    for start in range(0, 400, 100):
        ids = range(start, start + 100)
        made = own.replay(ROWS[start : ids.stop], ids=ids)
        served = server.decide(ROWS[start : ids.stop], ids)
        assert [(x["answer"], x["risk"], x["audit"]) for x in served] == [
            (x.answer, x.risk, x.audit) for x in made
        ]
        server.label(ids[:80], LABELS[start : start + 80])
        own.label_many(ids[:80], LABELS[start : start + 80])
        own.reconsider()
    assert server.stop() == 0
    assert own.recall(range(80, 100)).answered.any()
    assert future(library.load("s.demur")) == future(own)


def test_the_service_can_be_told_to_leave_waiting_rows_alone(serve):
    server = serve("--no-reconsider", model=model())
    server.decide(ROWS, range(400))
    server.label(range(300), LABELS[:300])
    assert len(server.get("/queue?limit=1000").json()) == 100


def test_a_sweep_that_answers_nothing_changes_nothing():
    swept, left_alone = model(), model()
    for own in (swept, left_alone):
        own.replay(ROWS, ids=range(400))
        own.label_many(range(15), LABELS[:15])
    assert len(swept.reconsider()["waiting"]) == 385
    assert future(swept) == future(left_alone)


def test_a_backlog_needs_labels_for_only_a_small_part_of_it():
    rows = tickets(1000)
    (own := model()).replay(rows, ids=range(1000))
    assert library.Cascade(own, truth).settle()["calls"] < 300
    made = own.recall(range(1000))
    assert (made.guess != list(map(truth, rows)))[made.answered].mean() <= 0.1


def test_waiting_rows_are_not_answered_if_their_labels_cannot_be_guessed():
    (own := model()).replay(ROWS, ids=range(400))
    own.label_many(range(300), LABELS[100:], force=True)
    assert not len(own.reconsider()["answered"])


def test_the_service_sweeps_the_keys_that_had_labels(serve):
    server = serve(model=Keyed(model(), "shop"))
    server.decide(ROWS, range(400))
    server.label(range(0, 340, 2), LABELS[:340:2])
    answers = [x for x in server.get("/verdicts?limit=1000").json() if x["kind"] == "answer"]
    assert answers and all(int(x["id"]) % 2 == 0 for x in answers)
