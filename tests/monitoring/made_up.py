"""Decisions without a model."""

import numpy as np

from demur.core.contract import PREDICTION, Reason
from demur.features.labels import Labels
from demur.monitoring.aggregate import Aggregate, SinglePass
from demur.monitoring.rows import RowPage, decided_rows

DAY = 86400.0
OK, FRAUD, NONE = 0, 1, -1
OPTIONS = {
    "max_error": 0.05,
    "max_miss": None,
    "label_noise": 0.0,
    "feedback": "all",
    **dict.fromkeys(["review_budget", "weight", "cost", "assume", "after"]),
}


def rows(count, guess=OK, truth=OK, answered=True, audit=False, risk=0.01, priority=0, **fields):
    predictions = np.zeros(count, PREDICTION)
    predictions["audit_probability"] = np.nan
    predictions["guess"], predictions["risk"], predictions["priority"] = guess, risk, priority
    predictions["reason"] = np.where(answered, Reason.ANSWERED, Reason.UNCERTAIN)
    predictions["audit"] = audit
    return decided_rows(predictions, truth, **fields)


def labels(names=("ok", "fraud")):
    found = Labels(len(names))
    for name in names:
        found.code(name)
    return found


def summary(*parts, names=("ok", "fraud"), histograms=None, **options):
    counter = SinglePass(Aggregate(OPTIONS | options, labels(names), histograms=histograms))
    for part in parts:
        counter.add(RowPage(part.copy()))
    return counter.finish()
