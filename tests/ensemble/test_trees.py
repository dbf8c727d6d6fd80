import builtins
import os
import subprocess
import sys
import time

import lightgbm
import numpy as np
import pytest

import demur
from demur.ensemble.trees import fitting, forest, sample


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
