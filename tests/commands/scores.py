"""A stream for the score learner, which compiles quickly."""

import numpy as np
import pyarrow as pa


def payments(count, seed=0, first=0):
    """With a fifth of them fraud, 500 a day, and amounts that follow the time of day."""
    random, numbers = np.random.default_rng([seed, first]), first + np.arange(count)
    fraud = random.random(count) < 0.2
    return pa.table(
        {
            "id": numbers,
            "time": np.datetime64("2026-01-01") + numbers * np.timedelta64(172_800, "ms"),
            "score": random.normal(size=count) + 4 * fraud - 2,
            "amount": np.exp(random.normal(3, 1, count) + np.sin(numbers * np.pi / 250)).round(2),
            "country": random.choice(["FR", "DE", "BR"], count),
            "label": np.where(fraud, "fraud", "ok"),
        }
    )
