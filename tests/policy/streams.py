"""Scores with known probabilities, so that the gate can be tested apart from any model."""

import numpy as np

DAY = 86400


def scores(rows, seed=0, centre=0.0, spread=3.0):
    """A column `p` that holds the true probability of label 1, and the labels."""
    rng = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(-rng.normal(centre, spread, rows)))
    return {"p": chance}, (rng.random(rows) < chance).astype(int)


def payments(rows_by_day, seed=0):
    """About 2% fraud, with an amount and a time. Most rows come around noon."""
    rng = np.random.default_rng(seed)
    X, y = scores(sum(rows_by_day), seed + 1, centre=-6.0, spread=2.2)
    days = np.repeat(np.arange(len(rows_by_day)), rows_by_day)
    seconds = np.sort(DAY * (days + rng.beta(3, 3, len(y)))).astype("timedelta64[s]")
    X |= {"amount": rng.lognormal(3, 1, len(y)), "at": np.datetime64("2026-03-02") + seconds}
    return X, y, days


def part(X, start, stop=None):
    return {name: column[start:stop] for name, column in X.items()}


def reviewed(decisions):
    return ~decisions.answered | decisions.audit


def ledger(model, label=None):
    return next(each for each in model.facts()["ledgers"] if each["label"] == label)
