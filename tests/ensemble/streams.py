"""Small generated streams for the default classifier."""

import numpy as np


def halfspace(rows, seed=0, blur=0.3, width=4):
    """Gaussian rows, labelled by the side of a blurred hyperplane."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, (X[:, 0] + X[:, 1] + blur * rng.normal(size=rows) > 0).astype(int)


def flipped(y, rate, seed=1):
    return y ^ (np.random.default_rng(seed).random(len(y)) < rate)


def error(decisions, y):
    """Among the answers."""
    return (decisions.guess != y)[decisions.answered].mean()
