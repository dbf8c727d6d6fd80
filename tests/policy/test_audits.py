"""The random draw of audits."""

import numpy as np
import pytest

from demur.core.contract import NO_LABEL, Feedback
from demur.policy import reviews, sampling, setup
from demur.policy.ledger import ERROR, Target

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")


def test_siphash_gives_the_reference_vector_for_sixteen_bytes():
    words = np.frombuffer(bytes(range(16)), "<u8")
    assert sampling.siphash(*words, *words) == 0x3F2ACC7F57C29BDB


def draws(risk=0.1, **seeds):
    options = setup.Options([Target(ERROR, NO_LABEL, 0.05)], feedback=Feedback.REVIEWED, **seeds)
    blank, found = setup.init(options, 2), []
    for row in range(500):
        blank.counts["rows"] = row
        found.append(reviews.draw(blank, risk))
    return np.array(found)


def test_a_secret_seed_alone_decides_the_audits_and_all_its_bits_count():
    first = draws(audit_seed=7)
    assert (first == draws(audit_seed=7, seed=1)).all()
    assert first.mean() == pytest.approx(0.5, abs=0.05)
    others = [draws(audit_seed=7 + 2**bit) for bit in (30, 63, 127)]
    for other in (draws(seed=7), draws(0.2, audit_seed=7), *others):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.15
