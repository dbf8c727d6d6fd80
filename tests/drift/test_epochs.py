from functools import partial
from math import log, sqrt

import numpy as np
import pytest

from demur.drift import epochs
from demur.drift.plans import plan
from demur.errors import InputError
from demur.simulate.drift.players import driven
from demur.simulate.drift.streams import Band
from tests.oracles.drift import drifted_massart, gradient, realizable_gradient

RATE, MARGIN = 0.004, 0.2
LONG, SHORT = int(RATE ** (-2 / 3) * log(1 / RATE)), int(RATE ** (-2 / 3) / 2)


def gradients(*noises):
    return [partial(gradient, noise=noise, margin=MARGIN) for noise in noises]


@pytest.mark.parametrize(
    ("preset", "noise", "iterates", "oracle"),
    [
        ("theorem", 0.2, None, (LONG, MARGIN / sqrt(LONG), gradients(0.2), LONG)),
        ("theorem", 0.2, 7, (LONG, MARGIN / sqrt(LONG), gradients(0.2), 7)),
        ("theorem", 0.2, 1, (LONG, MARGIN / sqrt(LONG), gradients(0.2), 1)),
        ("theorem", None, 9, (LONG, MARGIN / sqrt(LONG), gradients(0, 1 / 8, 2 / 8, 3 / 8), 9)),
        ("practical", 0.1, 5, (SHORT, MARGIN / sqrt(SHORT), gradients(0.1), 5, True)),
        ("practical", 0.1, 999, (SHORT, MARGIN / sqrt(SHORT), gradients(0.1), SHORT, True)),
        ("realizable", 0, None, (17, MARGIN / 2, [realizable_gradient], 17)),
    ],
)
def test_kernel_equals_the_oracle(preset, noise, iterates, oracle):
    sample = Band(drift_rate=1e-3, noise=0.2 if noise is None else noise, dimension=4).take(1400)
    state = epochs.init(plan(preset, RATE, MARGIN, noise, iterates), 4)
    positive = driven(state, 4)(sample)
    predictions, hypothesis = drifted_massart(sample.x, sample.label, *oracle)
    assert np.where(positive, 1, -1).tolist() == predictions
    np.testing.assert_allclose(state.output, hypothesis, atol=1e-9)


def test_zero_rows_leave_the_first_axis():
    sample, state = Band(dimension=3).take(100), epochs.init(plan("practical", 0.01, 0.1, None), 3)
    driven(state, 3)(sample._replace(x=0 * sample.x))
    assert state.output.tolist() == [1, 0, 0]


def test_epoch_lengths():
    assert plan("theorem", 1e-5, 0.1, 0.2).half == 24_803
    assert plan("practical", 1e-3, 0.1, 0.2).half == 50
    assert plan("theorem", 0.99, 1, 0).half == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({"noise": value}, "noise") for value in (-0.1, 0.5, np.nan)),
        *(({"margin": value}, "margin") for value in (0, 1.1, np.nan)),
        *(({"drift_rate": value}, "drift rate") for value in (0, 1, np.nan, 5e-324)),
        ({"preset": "best"}, "practical, theorem, realizable"),
        ({"preset": "realizable"}, "without noise"),
        ({"iterates": 0}, "iterates"),
        ({"drift_rate": 1e-10}, "keep fewer iterates"),
    ],
)
def test_bad_parameters_are_named(change, message):
    options = {"preset": "theorem", "drift_rate": 1e-3, "margin": 0.1, "noise": 0.2} | change
    with pytest.raises(InputError, match=message):
        epochs.init(plan(**options), 10)
