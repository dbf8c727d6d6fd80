import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from demur.adapters import river, sklearn

X = np.random.default_rng(0).normal(size=(400, 2))
Y = X[:, 0] > 0


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as threads:
        yield threads
    sys.setswitchinterval(interval)


def test_river_counts_every_decision_and_label_once(pool):
    model = river.Classifier()

    def work(index):
        row = dict(enumerate(X[index % 5].tolist()))
        model.predict_one(row)
        model.learn_one(row, bool(Y[index % 5]))
        if index % 100 == 0:
            copy = pickle.loads(pickle.dumps(model))
            assert copy.asked == copy.learner.rows

    list(pool.map(work, range(400)))
    assert (model.asked, model.learner.rows, model.learner.pending) == (400, 400, 0)


def test_sklearn_gives_each_row_its_own_id(pool):
    model = sklearn.Classifier().fit(X[:100], Y[:100])

    def work(start):
        ids = model.decide(X[start : start + 5]).ids
        model.partial_fit(X[start : start + 5], Y[start : start + 5])
        return ids

    ids = [id for some in pool.map(work, range(100, 400, 5)) for id in some]
    assert sorted(ids) == list(range(101, 401))
    assert (model.learner_.rows, model.learner_.pending) == (400, 0)
