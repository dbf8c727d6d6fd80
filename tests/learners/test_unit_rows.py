"""The drift learners on the paper's own terms."""

from functools import partial
from math import sqrt

import numpy as np
import pytest

import demur
from demur import DriftEpochs, DriftERM, DriftPool, InputError
from demur.drift import pool
from demur.simulate.drift.players import driven
from demur.simulate.drift.streams import Band
from tests.oracles.drift import drifted_massart, gradient

BAND = Band(drift_rate=1e-3, dimension=2).take(900)
LABELS = BAND.label * BAND.label[0]  # The first label is the positive one.
MODELS = [DriftPool, partial(DriftEpochs, 0.01), partial(DriftERM, "halfplanes", 0.01)]


def test_the_epoch_learner_is_then_the_papers():
    model = DriftEpochs(0.004, 0.2, 0.2, "theorem", unit_rows=True)
    half, step = model.learner.plan.half, partial(gradient, noise=0.2, margin=0.2)
    guesses, normal = drifted_massart(BAND.x, LABELS, half, 0.2 / sqrt(half), [step], half)
    assert model.replay(BAND.x, LABELS).guess[1:].tolist() == guesses[1:]
    weights, intercept, *names = model.halfspace()
    assert [*weights.values(), intercept, *names] == pytest.approx([*normal, 0, 1, -1])


def test_the_pool_then_gets_the_rows_untouched():
    bare = driven(pool.init(2), 2)(BAND._replace(label=LABELS))
    both_seen = LABELS.argmin() + 1
    guesses = DriftPool(unit_rows=True).replay(BAND.x, LABELS).guess
    assert ((guesses == 1) == bare)[both_seen:].all()


@pytest.mark.parametrize("build", MODELS)
def test_a_long_row_is_refused_and_changes_nothing(build, tmp_path):
    model = build(unit_rows=True)
    first = list(model.replay(BAND.x[:300].round(2), LABELS[:300]))
    with pytest.raises(InputError, match="row 302 has norm 5"):
        model.replay(np.array([[1, 0], [3, 4]]), [1, 1])
    with pytest.raises(InputError, match="row 301 has norm 5"):
        model.decide({"x0": 3, "x1": 4})
    with pytest.raises(InputError, match=r"row 301, .* no missing values"):
        model.decide({"x0": None, "x1": 1})
    model.save(tmp_path / "m.demur")
    rest = list(demur.load(tmp_path / "m.demur").replay(BAND.x[300:].round(2), LABELS[300:]))
    assert first + rest == list(build(unit_rows=True).replay(BAND.x.round(2), LABELS))
