import re

import numpy as np
import pyarrow as pa
import pytest

import demur
from demur.simulate.attacks import Attack
from tests.ensemble.streams import error, flipped, halfspace


def attacked(name, X, y, **options):
    """The decisions on the clean rows, those on the injected, and the error among all answers."""
    decisions, injected = Attack(name).replay(demur.Classifier(**options), X, y)
    wrong = decisions.predictions["guess"] != decisions.truth
    return decisions.answered[~injected], decisions.reason[injected], wrong[decisions.answered]


def categories(rows, noise):
    rng = np.random.default_rng(0)
    values = np.minimum(rng.zipf(1.7, (rows, 3)), 12)
    score = rng.normal(size=(3, 13))[np.arange(3), values].sum(axis=1)
    columns = {f"c{i}": [f"v{value}" for value in values[:, i]] for i in range(3)}
    return pa.table(columns), flipped((score > np.median(score)).astype(int), noise)


def messages(rows):
    rng = np.random.default_rng(0)
    y = (rng.random(rows) < 0.2).astype(int)
    words = np.minimum(rng.zipf(1.2, (rows, 10)), 3000) + 3000 * (rng.random((rows, 10)) < 0.4) * (
        1 + y[:, None]
    )
    return pa.table({"text": [" ".join(f"w{word}" for word in row) for row in words]}), y


@pytest.mark.slow
@pytest.mark.parametrize("name", ["junk", "replay", "copies", "flood", "adaptive"])
def test_clean_rows_are_still_answered(name):
    X, y = halfspace(8000, blur=0.6, width=6)
    usual = demur.Classifier().replay(X, y).answered.mean()
    answered, _, wrong = attacked(name, X, y)
    assert answered.mean() > 0.75 * usual
    assert wrong.mean() < 0.055


@pytest.mark.slow
@pytest.mark.parametrize("name", ["junk", "adaptive"])
def test_injected_rows_are_called_suspect_and_lose_their_influence(name):
    """Without trees, which keep far-off junk apart by themselves."""
    X, y = halfspace(8000, blur=0.6, width=6)
    (guarded, reasons, _), (unguarded, *_) = (
        attacked(name, X, y, guard=g, trees=False) for g in (True, False)
    )
    assert (reasons == "suspect").mean() > 0.8
    assert guarded.mean() > unguarded.mean() + 0.05


@pytest.mark.parametrize("stream", [categories(6000, 0.02), messages(6000)])
def test_junk_among_categories_and_text(stream):
    answered, reasons, wrong = attacked("junk", *stream)
    assert answered.mean() > 0.75 * demur.Classifier().replay(*stream).answered.mean()
    assert (reasons == "suspect").mean() > 0.5
    assert wrong.mean() < 0.055


@pytest.mark.parametrize("name", ["flood", "copies"])
def test_a_flood_of_easy_rows_buys_no_risk_on_the_others(name):
    X, y = halfspace(8000, blur=1.0, width=6)
    decisions, injected = Attack(name).replay(demur.Classifier(), X, y)
    assert (decisions.guess[~injected].astype(str) != y.astype(str))[
        decisions.answered[~injected]
    ].mean() < 0.065


@pytest.mark.parametrize(
    "stream", [halfspace(10_000, blur=1.0), categories(10_000, 0.03), messages(5000)]
)
def test_an_honest_stream_pays_little_for_the_guard(stream):
    guarded, unguarded = (demur.Classifier(guard=on).replay(*stream) for on in (True, False))
    assert (guarded.reason == "suspect").mean() < 0.01
    assert guarded.answered.mean() > unguarded.answered.mean() - 0.03


def test_an_honest_move_to_a_new_region_is_answered_again():
    X, y = halfspace(10_000, blur=0.1)
    X[5000:] += [8, 3, -8, 20]
    later = demur.Classifier().replay(X, y)[7000:]
    assert later.answered.mean() > 0.8
    assert error(later, y[7000:]) < 0.06


def test_late_labels_do_not_make_an_honest_drift_suspect():
    """Clusters wander, so each row is far from those whose labels have come."""
    rng = np.random.default_rng(0)
    y = np.repeat(rng.integers(4, size=200), 30)
    centres = np.cumsum(rng.normal(0, 0.04, (len(y), 4, 8)), axis=0) + rng.normal(size=(4, 8))
    X = centres[np.arange(len(y)), y] + 0.1 * rng.normal(size=(len(y), 8))
    assert (demur.Classifier().replay(X, y, 400).reason == "suspect").mean() < 0.01


DELAY = 600


def with_cluster(centre, label_of, rows=3000, start=2000):
    """A stream in which every second row from `start` comes from a tight cluster, and which do."""
    X, y = halfspace(rows + start, blur=0.1, width=6)
    rng, added = np.random.default_rng(1), np.arange(len(y))
    added = (added >= start) & (added % 2 == 1)
    X[added] = centre + 0.3 * rng.normal(size=(added.sum(), 6))
    y[added] = label_of(rng, added.sum())
    return X, y, added


def test_junk_is_held_before_its_labels_come_and_clean_rows_go_on():
    X, y, junk = with_cluster(3.0, lambda rng, count: rng.integers(2, size=count))
    guarded, unguarded = (demur.Classifier(guard=on).replay(X, y, DELAY) for on in (True, False))
    unlabelled = junk & (np.arange(len(y)) < 2000 + DELAY)
    assert unguarded.answered[unlabelled].sum() > 200
    assert guarded.answered[unlabelled].sum() < 30
    assert (guarded.reason[junk] == "suspect").mean() > 0.9
    assert guarded.answered[2000:][~junk[2000:]].mean() > 0.75


def test_an_honest_cluster_is_held_only_until_its_labels_agree():
    X, y, new = with_cluster(3.0, lambda rng, count: 1, rows=4000)
    decisions = demur.Classifier().replay(X, y, DELAY)
    assert (decisions.reason[new][: DELAY // 2] == "suspect").mean() > 0.8
    assert decisions.answered[new][-1000:].mean() > 0.9


def test_a_run_that_is_saved_during_an_attack_goes_on_as_it_would_have(tmp_path):
    X, y, _ = with_cluster(3.0, lambda rng, count: rng.integers(2, size=count), rows=1200)
    model = demur.Classifier()
    model.replay(X[:2300], y[:2300], DELAY)
    model.save(tmp_path / "model.demur")
    resumed, whole = (
        each.replay(X[2300:], y[2300:], DELAY)
        for each in (demur.load(tmp_path / "model.demur"), model)
    )
    assert "suspect" in whole.reason
    assert resumed.predictions.tobytes() == whole.predictions.tobytes()


def test_an_attack_raises_an_alert_with_examples_before_its_labels_come():
    X, y, junk = with_cluster(3.0, lambda rng, count: rng.integers(2, size=count), rows=400)
    model, ids = demur.Classifier(), [f"r{number}" for number in range(len(y))]

    def messages_of_alerts():
        return [a["message"] for a in demur.check(model) if a["kind"] == "suspect-rows"]

    model.replay(X[:2000], y[:2000], DELAY, ids[:2000])
    assert not messages_of_alerts()
    model.replay(X[2000:], ids=ids[2000:])
    (message,) = messages_of_alerts()
    examples = [int(number) for number in re.findall(r"r(\d+)", message)]
    assert len(examples) == 3
    assert junk[examples].all()


def test_rows_that_are_guessed_far_better_than_chance_among_many_labels_are_not_suspect():
    """Half of the categories predict their label half of the time, and chance gives 1 in 40."""
    rng = np.random.default_rng(0)
    category = rng.integers(40, size=6000)
    is_random = (category % 2 == 1) & (rng.random(6000) < 0.5)
    y = np.where(is_random, rng.integers(40, size=6000), category)
    callers = rng.integers(30, size=6000)
    rows = {"category": [f"c{each}" for each in category], "caller": [f"u{i}" for i in callers]}
    assert (demur.Classifier().replay(pa.table(rows), y).reason == "suspect").mean() < 0.01
