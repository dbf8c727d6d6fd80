"""The demo's table: generated card payments, some of them fraud, and some of them a bot's."""

import numpy as np
import pyarrow as pa

ROWS = 20_000
LABEL_NOISE = 0.02
DRIFT_AT = 0.35  # This and the next are shares of the stream.
ATTACK_SPAN = (0.65, 0.8)
BOT_SHARE = 0.3  # Of the rows during the attack.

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

    time = np.arange(rows) / rows
    late = np.clip((time - DRIFT_AT) / 0.01, 0, 1)
    early_signs = 1.5 * size + 2.0 * (country >= 4)
    late_signs = -1.0 * size - 1.4 * age + 0.3
    signs = (1 - late) * early_signs + late * late_signs + 1.5 * resale + 0.6 * attempts
    fraud = (signs + random.normal(0, 0.4, rows) > 3) ^ (random.random(rows) < LABEL_NOISE)

    # The bot repeats one payment that looks harmless, and disputes half of them at random.
    bot = (ATTACK_SPAN[0] <= time) & (time < ATTACK_SPAN[1]) & (random.random(rows) < BOT_SHARE)
    size[bot], age[bot] = random.normal((2.0, 2.5), 0.05, (bot.sum(), 2)).T
    attempts[bot], country[bot], goods[bot] = 1, 3, _GOODS[-1]
    fraud[bot] = random.random(bot.sum()) < 0.5
    return pa.table(
        {
            "id": np.char.add("p", np.char.zfill(np.arange(1, rows + 1).astype(str), 6)),
            "amount": np.round(np.exp(3.8 + 0.6 * size), 2),
            "account_days": np.exp(5.5 + 0.6 * age).astype(np.int64),
            "attempts": attempts,
            "country": _COUNTRIES[country],
            "note": np.char.add(np.char.add(goods, " "), random.choice(_DELIVERY, rows)),
            "label": np.where(fraud, "fraud", "ok"),
        }
    )
