"""The demo's table: generated card payments, some of them fraud."""

import numpy as np
import pyarrow as pa

ROWS = 20_000
LABEL_NOISE = 0.03

_COUNTRIES = np.array(["FR", "DE", "ES", "GB", "US", "BR"])
_GOODS = np.array(
    ["weekly groceries", "train ticket", "coffee and cake", "running shoes", "hotel deposit"]
)
_RESALE_GOODS = np.array(["gift card", "phone top up", "game credits", "new laptop"])
_DELIVERY = np.array(["in store", "home delivery", "express delivery", "sent by email"])


def payments(rows: int = ROWS, seed: int = 0) -> pa.Table:
    random = np.random.default_rng(seed)
    size, age = random.normal(size=(2, rows))
    attempts = 1 + random.poisson(0.6, rows)
    country = random.choice(len(_COUNTRIES), rows, p=[0.45, 0.2, 0.1, 0.1, 0.1, 0.05])
    resale = random.random(rows) < 0.25
    goods = np.where(resale, random.choice(_RESALE_GOODS, rows), random.choice(_GOODS, rows))

    late = 1 / (1 + np.exp(6 - 12 * np.arange(rows) / rows))  # From 0 to 1 over the stream.
    early_signs = 1.5 * size + 2.0 * (country >= 4)
    late_signs = -1.0 * size - 1.4 * age + 0.3
    signs = (1 - late) * early_signs + late * late_signs + 1.5 * resale + 0.6 * attempts
    fraud = signs + random.normal(0, 0.3, rows) > 3
    labelled_fraud = fraud ^ (random.random(rows) < LABEL_NOISE)
    return pa.table(
        {
            "id": np.char.add("p", np.char.zfill(np.arange(1, rows + 1).astype(str), 6)),
            "amount": np.round(np.exp(3.8 + 0.6 * size), 2),
            "account_days": np.exp(5.5 + 0.6 * age).astype(np.int64),
            "attempts": attempts,
            "country": _COUNTRIES[country],
            "note": np.char.add(np.char.add(goods, " "), random.choice(_DELIVERY, rows)),
            "label": np.where(labelled_fraud, "fraud", "ok"),
        }
    )
