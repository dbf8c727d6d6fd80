"""Small generated streams for the default classifier."""

import numpy as np
import pyarrow as pa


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


def payments(count, spikes=0.0, breaches=0):
    """400 a day. A fraud is 6 times its card's usual, or at a shop during its breach of 5 days."""
    rng = np.random.default_rng(0)
    card, shop = rng.integers(200, size=count), rng.integers(100, size=count)
    amount = np.exp(rng.normal(3, 1, 200))[card] * rng.uniform(0.7, 1.3, count)
    is_spike, row = rng.random(count) < spikes, np.arange(count)
    y = is_spike.copy()
    for start in rng.integers(count, size=breaches):
        y |= (shop == rng.integers(100)) & (start <= row) & (row < start + 2000)
    rows = {
        "when": np.datetime64("2026-01-01", "s") + 216 * row,
        "card": card,
        "shop": [f"s{number}" for number in shop],
        "amount": (amount * np.where(is_spike, 6, 1)).round(2),
    }
    return pa.table(rows), y.astype(int)
