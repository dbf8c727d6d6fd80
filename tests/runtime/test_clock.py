"""Labels that come by the clock: late, for one label only, or from reviewers."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demur as library
from demur import Classifier, InputError, Scored
from demur.core import pending
from demur.core.batch import batch_of, plan_of
from demur.core.contract import NO_LABEL, Feedback, Prediction, numeric_rows
from demur.core.engine import Engine
from tests.cli.harness import orders, read, without, write

START = datetime(2026, 3, 1)


def timed(count=1200):
    """Fifty rows a day. Spam is reported one to four days later, and ham never."""
    rows = orders(count)
    for number, row in enumerate(rows):
        row["at"] = str(moment := START + timedelta(days=number / 50))
        late = timedelta(days=1 + number % 4, minutes=7)
        row["reported"] = str(moment + late) if row["label"] == "spam" else ""
    return rows


def one_sided(rows):
    return [row | {"label": row["label"] if row["reported"] else ""} for row in rows]


class Diary:
    """Sends every third row to review, and notes after how many rows it hears of each label."""

    def __init__(self):
        self.rows, self.events = 0, []

    def predict(self, row, memo):
        return Prediction(0, 0.1, 2 * (row.numbers[0] % 3 == 0), False)

    def record(self, row, ticket):
        self.rows += 1

    def update(self, row, ticket, label):
        self.events.append((int(row.numbers[0]), self.rows, "update", label))

    def notice(self, row, ticket, label):
        self.events.append((int(row.numbers[0]), self.rows, "notice", label))

    def revise(self, row, ticket, assumed, label):
        self.events.append((int(row.numbers[0]), self.rows, "revise", label))

    def forget(self, ticket):
        pass


def heard(times, assume=NO_LABEL, after=pending.NEVER, **fields):
    log = pending.init(10**6, Feedback.ALL.value, True, assume, after)
    engine, rows = Engine(Diary(), log, 1, 0), numeric_rows(np.arange(len(times))[:, None])
    engine.run(batch_of(rows, plan_of(len(times), time=times, **fields)))
    return sorted(engine.state.events, key=lambda event: event[:2])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.none() | st.integers(1, 20)), max_size=40),
    st.booleans(),
)
def test_reports_are_noticed_when_they_come_and_learned_when_their_rows_mature(rows, reviews):
    times = np.cumsum([float(gap) for gap, _ in rows])
    expected = []

    def expect(row, due, *what):
        if due <= times[-1]:
            expected.append((row, int(np.searchsorted(times, due)), *what))

    for row, (_, late) in enumerate(rows):
        if reviews and row % 3 == 0:
            for verb in ("notice", "update"):
                expect(row, times[row] + 0.5, verb, int(late is not None))
        elif late is not None and late <= 10:
            expect(row, times[row] + late, "notice", 1)
            expect(row, times[row] + 10, "update", 1)
        else:
            expect(row, times[row] + 10, "update", 0)
            for verb in ("notice", "revise") if late else ():
                expect(row, times[row] + late, verb, 1)
    schedule = {
        "label": [1 if late else NO_LABEL for _, late in rows],
        "due_time": times + [late or np.inf for _, late in rows],
        "review_time": times + (0.5 if reviews else np.inf),
    }
    assert heard(times, 0, 10, **schedule) == expected


def test_a_long_delay_holds_up_no_later_label():
    model, rows = Scored("a"), orders()
    model.replay(without(rows[:1], "label"), ["ham"], delay=1000)
    decisions = model.replay(without(rows[1:], "label"), [row["label"] for row in rows[1:]])
    assert model.pending == 1 and decisions.answered[-100:].mean() > 0.5


@pytest.mark.parametrize("learner", [Classifier, lambda **options: Scored("a", **options)])
@pytest.mark.parametrize("cut", [300, 700])
def test_no_decision_depends_on_a_label_before_its_time(learner, cut):
    rows = timed(cut)
    known = [row["reported"] and row["reported"] <= rows[-1]["at"] for row in rows]

    def decisions(labels, times):
        model = learner(time="at", assume="ham", after="5d")
        return list(
            model.replay(without(rows, "id", "label", "reported"), labels, label_time=times)
        )

    times = [row["reported"] for row in rows]
    everything = decisions(["spam" if time else None for time in times], times)
    assert everything == decisions(["spam" if is_in else None for is_in in known], times)
    assert everything != decisions([None] * cut, times)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--review-budget 5/day --weight b2 --key kind"])
def test_a_backtest_the_daily_loop_and_python_decide_alike(demur, options):
    rows = one_sided([row | {"b2": abs(row["b"])} for row in timed()])
    options += " --id id --time at --assume ham --after 3d --seed 0 --blocking none"
    write("all.csv", rows)
    demur(f"run all.csv --label label --label-time reported {options} --out whole.csv")
    lines = []
    for start in range(0, len(rows), 200):
        write("day.csv", without(day := rows[start : start + 200], "label", "reported"))
        demur(f"run day.csv {options * (not start)} --state m.demur --out out.csv")
        lines += read("out.csv")
        # A report dated after the state's clock waits for its time.
        write("reports.csv", [row for row in day if row["reported"] > day[-1]["at"]])
        demur("label reports.csv --state m.demur --label-time reported")
        rows[start : start + 200] = [
            r if r["reported"] > day[-1]["at"] else r | {"label": ""} for r in day
        ]
    write("all.csv", rows)
    demur(f"run all.csv --label label --label-time reported {options} --out same.csv")
    assert lines == read("same.csv") != read("whole.csv")
    if "--key" not in options:
        model = Classifier(time="at", assume="ham", after="3d", blocking=None)
        for row, line in zip(rows, lines, strict=True):
            decision = model.decide(*without([row], "id", "label", "reported"), row["id"])
            model.label(row["id"], row["label"], time=row["reported"] or None)
            assert (decision.guess or "", decision.reason or "") == (line["guess"], line["reason"])


def test_a_late_report_corrects_an_assumed_label():
    rows = timed()
    with library.open("m.demur", Scored("a", time="at", assume="ham", after="2d")) as model:
        labels = [row["label"] if row["reported"] else None for row in rows]
        decisions = model.replay(without(rows, "label"), labels, ids=[row["id"] for row in rows])
        before = model.facts()["ledgers"][0]
    silent = next(
        d for d, x in list(zip(decisions, labels, strict=True))[600:] if d.answer == "ham" and not x
    )
    with library.open("m.demur") as model:
        assert model.label(silent.id, "spam") == "learned"
        after = model.facts()["ledgers"][0]
    assert (after["cases"], after["mistakes"]) == (before["cases"], before["mistakes"] + 1)


def test_durations_bound_retention_and_reports(demur):
    write("in.csv", without(timed(), "reported"))
    demur("run in.csv --label label --id id --time at --delay 48h --state m.demur")
    assert demur("run in.csv --state m.demur --delay 2d")["state"]["pending"] == 100
    assert demur("report m.demur --out r.html --since 3d")["rows"] == 151
    demur("set m.demur --keep 10d")
    assert demur("inspect m.demur")["retained"] == 501


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, "--delay 7d", "needs a clock"),
        ({}, "--assume ham --after 30d", "needs a clock"),
        ({}, "--label-time reported", "need a clock"),
        ({}, "--review-budget 5/day", "needs a clock"),
        ({}, "--time at --assume ham", "go together"),
        ({}, "--time at --delay soon", "such as 7d"),
        ({}, "--time at --review-budget 0/day", "at least one"),
        ({"at": "noon"}, "--time at", "row 8, column 'at': 'noon' is not a time"),
        ({"at": ""}, "--time at", "row 8, column 'at': the time is missing"),
        ({"at": "02/04/2026"}, "--time at", "--time-format dmy"),
        (
            {"reported": "2025-01-01"},
            "--time at --label-time reported",
            "row 8: its label is dated",
        ),
        ({}, "--time at --label-time reported", "has a label but not its time"),
    ],
)
def test_bad_input_is_named_with_its_place(demur, change, options, message):
    rows = timed(20)
    rows[7] |= change
    write("in.csv", rows)
    assert message in demur.refusal(f"run in.csv --label label {options}")


def test_a_live_row_without_a_time_gets_the_wall_clock():
    model, before = Scored("a", time="at"), datetime.now(UTC).replace(tzinfo=None)
    model.decide({"a": 1.0})
    assert before <= model.export()["decided_at"][0].as_py() < before + timedelta(minutes=9)
    with pytest.raises(InputError, match="dated 2001-01-01, before the row"):
        model.label(1, "ham", time="2001-01-01")
