"""One model called from many threads."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.test_contract import LEARNERS, Case, takes_delay


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: learner.name)
def test_previews_and_copies_disturb_no_decision(learner):
    case = Case(learner, None, 0)
    model, (rows, _) = case.new(), case.stream()
    ways = [copy.copy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m.facts()]
    with ThreadPoolExecutor(4) as threads:
        deciding = threads.submit(
            lambda: [d for at in range(0, 600, 20) for d in case.replay(model, at, at + 20)]
        )
        others = [threads.submit(way, model) for way in ways * 3]
        others += [threads.submit(model.preview, rows[:40]) for _ in range(20)]
    assert deciding.result() == case.unbroken()
    assert not any(other.exception() for other in others)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [x for x in LEARNERS if takes_delay(x)], ids=lambda x: x.name)
def test_every_row_is_decided_and_learned_once(learner):
    case = Case(learner, None, 0)
    model, pairs = case.new(), [pair for pair in zip(*case.stream(), strict=True) if pair[1]]

    def work(pair):
        decision = model.decide(pair[0])
        return decision.id, model.label(decision.id, pair[1])

    with ThreadPoolExecutor(4) as threads:
        done = sorted(threads.map(work, pairs))
    assert done == [(number, "learned") for number in range(1, len(pairs) + 1)]
    assert model.pending == 0
