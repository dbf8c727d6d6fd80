import numpy as np
import pytest

from demur.drift.massart import slope
from tests.oracles.drift import loss


@pytest.mark.parametrize("seed", range(20))
def test_gradient_is_the_weighted_derivative_of_the_corrected_loss(seed):
    rng = np.random.default_rng(seed)
    w, x = rng.normal(size=(2, 4)) / 2
    y, noise, margin = rng.choice([-1, 1]), rng.uniform(0, 0.5), rng.uniform(0, 1)
    derivative = [
        (loss(w + nudge, x, y, noise) - loss(w - nudge, x, y, noise)) / 2e-6
        for nudge in 1e-6 * np.eye(4)
    ]
    expected = np.array(derivative) / max(abs(w @ x), margin)
    assert slope(w @ x, y, 1 - 2 * noise, margin) * x == pytest.approx(expected, abs=1e-7)


def test_a_score_of_zero_counts_as_positive():
    assert slope(0.0, 1.0, 1.0, 0.5) == 0
    assert slope(0.0, -1.0, 1.0, 0.5) == 4
