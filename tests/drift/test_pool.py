import numpy as np

from demur.drift import pool
from demur.simulate.drift.base import Sample
from demur.simulate.drift.players import driven
from demur.simulate.drift.streams import Band
from tests.oracles.drift import pool_round


def unpacked(state):
    kind, learner = pool.leader(state)
    experts = state.vectors.transpose(0, 2, 1).reshape(32, -1).astype(float)
    return experts, state.trust.ravel().astype(float), 16 * kind + learner


def test_every_round_equals_the_oracle():
    # The oracle restarts from the kernel's state each round, or rounding would part them in time.
    sample, state = Band(drift_rate=2e-3, dimension=5).take(2100), pool.init(5)
    play, leaders, reseeded = driven(state, 5), set(), 0
    for index, (x, y) in enumerate(zip(sample.x, sample.label, strict=True)):
        experts, trust, leader = unpacked(state)
        [positive] = play(Sample._make(field[index : index + 1] for field in sample))
        assert positive == (experts[leader] @ x >= 0)
        expected, actual = pool_round(experts, trust, leader, index + 1, x, y), unpacked(state)
        np.testing.assert_allclose(actual[0], expected[0], atol=1e-5)
        np.testing.assert_allclose(actual[1], expected[1], rtol=1e-5)
        assert actual[2] == expected[2]
        leaders.add(actual[2])
        reseeded += (index + 1) % 1024 == 0 and np.abs(actual[0] - experts).max() > 0.5
    assert len(leaders) > 3 and reseeded


def test_zero_rows_change_no_weight_even_at_a_reseeding():
    sample, state = Band().take(1100), pool.init(10)
    driven(state, 10)(sample._replace(x=0 * sample.x))
    assert not state.vectors.any() and np.isfinite(state.trust).all()
