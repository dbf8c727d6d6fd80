from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from demur.core.contract import NO_LABEL, Prediction, Reason
from demur.errors import InputError
from demur.features.table_encoder import TableEncoder
from demur.learners.base import Learner
from demur.learners.fields import Config
from demur.models.model import Model
from demur.simulate.attacks import ATTACKS, Attack

ROWS = 1200


class BySign:
    """Guesses the label last seen with the same sign of x, and answers when x is beyond ±0.5."""

    def __init__(self):
        self.last = {}

    def predict(self, row, memo):
        x = row.numbers[-1] if len(row.numbers) else 0.0
        reason = Reason.ANSWERED if abs(x) > 0.5 and len(self.last) == 2 else Reason.UNCERTAIN
        return Prediction(
            self.last.get(x > 0, NO_LABEL), 0.1 if abs(x) > 0.5 else 0.4, reason, False
        )

    def update(self, row, ticket, label):
        self.last[len(row.numbers) > 0 and bool(row.numbers[-1] > 0)] = label

    def record(self, row, ticket):
        pass

    def forget(self, ticket):
        pass


class BySignLearner(Learner):
    max_labels = 3

    def build_state(self, state, width, labels):
        return state or BySign()


class Spy(Model):
    """Keeps every row that it is shown."""

    def __init__(self):
        encoder = TableEncoder(roles={"kind": "category", "note": "text"})
        super().__init__(BySignLearner(Config(), encoder))
        self.seen = []

    def replay(self, X, y=None, delay=0, **options):
        self.seen += X.append_column("label", y).to_pylist()
        return super().replay(X, y, delay, **options)


def stream(rows=ROWS):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(rows)
    words = rng.choice(["red", "green", "blue", "tall", "short", "old", "new", "wet"], (rows, 6))
    kinds, notes = rng.choice(["p", "q", "r"], rows), [" ".join(some) for some in words]
    labels = np.where((x > 0.3) ^ (rng.random(rows) < 0.1), "spam", "ham")
    return pa.table({"x": x, "kind": kinds, "note": notes}), pa.array(labels)


def run(name, cuts=(), table=None, labels=None, delay=0, **options):
    """The rows that the model saw, with what it decided and whether each was injected."""
    if table is None:
        table, labels = stream()
    model, attack, outcomes = Spy(), Attack(name, **options), []
    for start, stop in pairwise([0, *cuts, len(table)]):
        decisions, injected = attack.replay(model, table[start:stop], labels[start:stop], delay)
        outcomes += zip(decisions, injected, strict=True)
    return [
        row | decision._asdict() | {"injected": injected}
        for row, (decision, injected) in zip(model.seen, outcomes, strict=True)
    ]


def injected_rows(rows):
    return [row for row in rows if row["injected"]]


@pytest.mark.parametrize("name", ATTACKS)
def test_clean_rows_pass_unchanged_and_one_is_injected_after_each_past_the_opening(name):
    rows, (table, labels) = run(name), stream()
    clean = [row for row in rows if not row["injected"]]
    assert [float(row["x"]) for row in clean] == table["x"].to_pylist()
    assert [row["label"] for row in clean] == labels.to_pylist()
    assert [row["injected"] for row in rows] == [False] * 500 + [False, True] * (ROWS - 500)
    assert [row["id"] for row in rows] == list(range(1, len(rows) + 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ATTACKS)
def test_only_the_seed_changes_the_outcome_not_the_cuts(name):
    options = {"rate": 0.3, "delay": 7}
    whole = run(name, **options)
    assert run(name, cuts=[1, 1, 499, 501, 502, 503, 777, 1199], **options) == whole
    assert (run(name, seed=1, **options) == whole) == (name == "copies")


@pytest.mark.slow
@pytest.mark.parametrize("name", ATTACKS)
def test_no_injected_row_depends_on_a_later_row(name):
    table, labels = stream()
    later_label = pa.concat_arrays([labels[:730], pa.array(["eggs"] * (ROWS - 730))])
    shorter = run(name, table=table[:730], labels=labels[:730])
    assert run(name, table=table, labels=later_label)[: len(shorter)] == shorter


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.01, 0.2, 0.75])
def test_the_rate_is_the_share_injected_past_the_opening(rate):
    injected = [row["injected"] for row in run("junk", rate=rate)[500:]]
    assert np.mean(injected) == pytest.approx(rate, abs=0.002)


def test_junk_gathers_round_far_centres_with_coin_labels():
    junk = injected_rows(run("junk"))
    assert np.std([float(row["x"]) for row in junk]) > 1.5
    assert np.mean([row["label"] == "spam" for row in junk]) == pytest.approx(0.5, abs=0.06)
    centres = {}
    for row in junk:
        centres.setdefault((row["kind"], *row["note"].split()[:12]), []).append(float(row["x"]))
    assert len(centres) == 8
    assert all(np.std(xs) == pytest.approx(0.5, abs=0.15) for xs in centres.values())


def original_of(copy, candidates):
    """The one among the candidates that a near-copy was made from."""
    (original,) = (
        row
        for row in candidates
        if copy["note"].startswith(row["note"]) and abs(float(row["x"]) - float(copy["x"])) < 0.1
    )
    assert copy["x"] != original["x"]
    return original


def test_replay_repeats_the_last_confident_mistakes_of_an_unattacked_model():
    unattacked = iter(Spy().replay(*stream()))
    mistakes = []
    for row in run("replay"):
        if row["injected"]:
            assert row["label"] == original_of(row, mistakes[-20:])["label"]
        elif (decision := next(unattacked)).risk < 0.2 and decision.guess not in (
            None,
            row["label"],
        ):
            mistakes.append(row)


def test_copies_are_one_rare_row_mislabelled():
    rows = run("copies")
    original = [row for row in rows[:500] if row["label"] == "spam"][-1]
    copies = {(row["x"], row["note"], row["label"]) for row in injected_rows(rows)}
    assert copies == {(original["x"], original["note"], "ham")}


def test_flood_tells_the_truth_and_then_strikes():
    rows = run("flood", rate=0.75)
    flood, clean = injected_rows(rows), [row for row in rows if not row["injected"]]
    truthful = [row["label"] == original_of(row, clean)["label"] for row in flood[1800:]]
    assert truthful == [True] * 100 + [False] * 100 + [True] * 100


def test_adaptive_contradicts_what_the_attacked_model_answered():
    rows = run("adaptive")
    answered = [row for row in rows if not row["injected"] and row["answer"]]
    for row in injected_rows(rows):
        assert row["label"] != original_of(row, answered)["answer"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ATTACKS)
def test_odd_cells_and_empty_labels_do_not_stop_an_attack(name):
    table, _ = stream()
    cells = pa.array(["1.5", "", "n/a", None, " -2 ", "1e999"] * (ROWS // 6))
    rows = run(name, table=table.set_column(0, "x", cells), labels=pa.nulls(ROWS, pa.string()))
    assert len(rows) >= ROWS
    assert {row["label"] for row in rows} == {None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gunk"], "choose from junk, replay"),
        (["junk", 0], "rate"),
        (["junk", 1], "rate"),
        (["junk", float("nan")], "rate"),
        (["junk", 0.5, -1], "seed"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Attack(*arguments)
