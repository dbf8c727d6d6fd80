import builtins
import copy
import os
import subprocess
import sys
import time

import lightgbm
import numpy as np
import pyarrow as pa
import pytest

import demur
from demur.ensemble.trees import boosted, fitting, forest, sample, selection
from tests.ensemble.streams import payments


def checkerboard(rows):
    """Cells that only trees tell apart, among columns of noise."""
    X = np.random.default_rng(0).random((rows, 12))
    return X, ((X[:, 3] > 0.3) ^ (X[:, 8] > 0.6) ^ (X[:, 5] > 0.9)).astype(int)


def test_trees_learn_what_the_other_experts_cannot():
    X, y = checkerboard(6000)
    errors = [
        (demur.Classifier(trees=on).replay(X, y, 100).guess != y)[4000:].mean()
        for on in (True, False)
    ]
    assert errors[0] < 0.05 < 0.1 < errors[1]


@pytest.mark.slow
def test_trees_learn_thresholds_past_ten_labels():
    X = np.random.default_rng(0).normal(size=(5000, 12))
    y = (X[:, [1, 4, 7, 10]] > [0.3, -0.2, 0.1, -0.4]) @ [1, 2, 4, 8]
    y = np.where(X[:, 0] > 0.6, 15 - y, y)
    errors = [
        (demur.Classifier(trees=on).replay(X, y, 100).guess != y)[4000:].mean()
        for on in (True, False)
    ]
    assert errors[0] < errors[1] / 2


@pytest.mark.slow
def test_trees_learn_when_a_word_matters_and_the_reasons_name_it():
    rng = np.random.default_rng(0)
    age, is_rude = rng.normal(size=5000), rng.integers(2, size=5000)
    words = np.array(["thanks", "idiot"])[is_rude]
    notes = [" ".join([*(f"w{n}" for n in rng.integers(60, size=6)), word]) for word in words]
    is_reversed = age > 0.8  # A fifth of the rows, which a sum of scores must get wrong.
    rows, y = pa.table({"note": notes, "age": age}), is_rude ^ is_reversed
    last = demur.Classifier().replay(rows, y, 100, explain=True)[4000:]
    assert (last.guess != y[4000:]).mean() < 0.05
    is_named = [
        any(reason.get("word") == word and reason["weight"] > 0 for reason in reasons)
        for reasons, word in zip(last.explanations, words[4000:], strict=True)
    ]
    assert np.mean(is_named, where=~is_reversed[4000:]) > 0.9


def test_a_fit_in_progress_is_unchanged_by_a_column_that_becomes_an_entity():
    rows, y = payments(700, spikes=0.1)
    model = demur.Classifier(time="when")
    model.replay(rows, y)
    trees = model.learner.engine.state.panel.trees
    later = copy.deepcopy(model.learner.engine.state.panel.history.columns)
    trees.columns["events"] = -1
    trees.counts["fit_rows"], trees.counts["fit_classes"] = 300, 2
    before = boosted._problem(trees).cells.tolist()
    boosted.link_columns(trees, later)
    assert boosted._problem(trees).cells.tolist() == before
    trees.counts["fit_rows"] = 0
    boosted.link_columns(trees, later)
    trees.counts["fit_rows"] = 300
    assert boosted._problem(trees).cells.tolist() != before


@pytest.mark.parametrize(
    ("distribution", "is_id", "is_entity"),
    [("uniform", False, True), ("exponential", False, False), ("exponential", True, True)],
)
def test_a_skewed_number_has_its_history_fitted_only_if_it_is_known_for_an_id(
    distribution, is_id, is_entity
):
    rng = np.random.default_rng(0)
    numbers = np.floor(500 * getattr(rng, distribution)(size=(2000, 1))).astype(np.float32)
    numbers[::7] = boosted.MISSING
    features, truths = rng.random((2000, 24), np.float32), rng.integers(2, size=2000)
    chosen = np.array([(0, 0, 2, 14, is_id)], selection.COLUMN)
    _, used, has_entities = selection.select(
        chosen, np.array([0]), np.array([1]), numbers, features, truths, np.ones(2000)
    )
    assert (has_entities, len(used)) == (is_entity, 24 if is_entity else 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_compiled_prediction_gives_lightgbms_own_scores(classes, monkeypatch):
    X, y = checkerboard(600)
    X, y = X.astype(np.float32), y + (classes - 2) * (X[:, 0] > 0.5)
    boosters, build = [], lightgbm.Booster
    monkeypatch.setattr(lightgbm, "Booster", lambda *a: boosters.append(build(*a)) or boosters[0])
    cells = np.arange(12)[::-1]
    fitted = fitting.fit(fitting.Problem(X, cells, y, np.ones(600), 600, 0.1, False, classes, 0))
    found = np.zeros((2, classes))
    for row in X[:5]:
        forest.predict(fitted, row[::-1], *found)
        for logs, first in zip(found, (0, boosters[0].current_iteration() // 4), strict=True):
            [expected] = boosters[0].predict([row], first, raw_score=True)
            assert logs == pytest.approx([0, expected] if classes == 2 else expected, abs=1e-5)
    expected = boosters[0].predict(X).reshape(600, -1)
    probabilities = forest.probabilities(fitted, X[:, ::-1], classes)
    assert probabilities[:, -expected.shape[1] :] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_decisions_depend_on_neither_the_fits_duration_nor_a_save_during_it(tmp_path, monkeypatch):
    X, y = checkerboard(1200)
    unbroken = list(demur.Classifier().replay(X, y, 20))
    fit = fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda problem: time.sleep(0.02) or fit(problem))
    model, decisions, saves = demur.Classifier(), [], 0
    for row in range(len(y)):
        decisions += model.replay(X[row : row + 1], y[row : row + 1], 20)
        if model.learner.engine.state.panel.trees.counts[0]["wait"] == 2:
            model.save(tmp_path / f"{row}.demur")
            model, saves = demur.load(tmp_path / f"{row}.demur"), saves + 1
    assert saves > 2
    assert decisions == unbroken


def test_the_samples_weights_undo_its_favour_to_hard_rows():
    kept, rng = sample.init(1, 0), np.random.default_rng(0)
    kept = sample.grown(sample.grown(sample.grown(kept, 1000), 1000), 1000)
    for is_rare in rng.random(20_000) < 0.05:
        sample.offer(kept, np.zeros(2, np.float32), int(is_rare), 1.0 if is_rare else 0.05)
        if sample.is_full(kept):
            sample.thin(kept, 1000)
    count = kept.counts[0]["rows"]
    truths = kept.rows["truth"][:count]
    assert len(kept.rows) == 1000 and truths.mean() > 0.3
    assert np.average(truths, weights=sample.weights(kept, count)) == pytest.approx(0.05, abs=0.01)


def test_a_fit_takes_few_of_the_easy_rows_and_weighs_them_for_all():
    kept, rng = sample.init(1, 0), np.random.default_rng(0)
    for _ in range(5):
        kept = sample.grown(kept, 20_000)
    for is_rare in rng.random(20_000) < 0.05:
        sample.offer(kept, np.zeros(2, np.float32), int(is_rare), 1.0 if is_rare else 0.02)
    chosen, weights = sample.for_fit(kept, 20_000)
    truths = kept.rows["truth"][chosen]
    assert len(chosen) < 5000 and truths.sum() == kept.rows["truth"].sum()
    assert weights.sum() == pytest.approx(20_000, rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_label_brings_more_fits_while_it_is_still_being_learned(seed):
    X = np.random.default_rng(seed).normal(size=(4000, 4))
    model = demur.Classifier()
    model.replay(X[:1000], X[:1000, 0] > 2.3, 50)
    early = model.learner.engine.state.panel.trees.counts[0]["fits"]
    model.replay(X[1000:], X[1000:, 0] > 2.3, 50)
    assert model.learner.engine.state.panel.trees.counts[0]["fits"] > early > 0


FORK = """
import os, signal, sys, threading, time
import numpy as np
import demur
from demur.ensemble.trees import fitting

X = np.random.default_rng(0).random((900, 6))
y = (X[:, 0] > 0.3) ^ (X[:, 1] > 0.6)
expected = list(demur.Classifier(seed=0).replay(X, y))
if sys.argv[1] == "after OpenMP":
    import lightgbm
    lightgbm.train({"num_threads": 2, "verbosity": -1}, lightgbm.Dataset(X, y), 2)

fit, has_begun = fitting.fit, threading.Event()
def slow_fit(problem):
    if threading.current_thread() is not threading.main_thread():
        has_begun.set()
        time.sleep(0.5)
    return fit(problem)
fitting.fit = slow_fit

model, row = demur.Classifier(seed=0), 0
while not model.learner.engine.jobs:
    model.replay(X[row : row + 1], y[row : row + 1])
    row += 1
assert sys.argv[1] == "before the fit" or has_begun.wait(60)
child = os.fork()
signal.alarm(120)
is_same = list(model.replay(X[row:], y[row:])) == expected[row:]
if not child:
    os._exit(0 if is_same else 1)
print(is_same, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("moment", ["before the fit", "during the fit", "after OpenMP"])
def test_a_child_forked_with_a_fit_pending_decides_as_its_parent_does(moment):
    assert subprocess.check_output([sys.executable, "-c", FORK, moment], text=True) == "True 0\n"


def test_without_openmp_the_error_names_the_package(monkeypatch):
    real = builtins.__import__

    def failing(name, *arguments):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(name, *arguments)

    monkeypatch.setattr(builtins, "__import__", failing)
    with pytest.raises(demur.InputError, match=r"libgomp1.*--no-trees"):
        demur.Classifier().replay(*checkerboard(400))


def test_lightgbm_is_not_imported_before_a_fit():
    script = (
        "import sys, demur; demur.Classifier().decide({'x': 1}); print('lightgbm' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
