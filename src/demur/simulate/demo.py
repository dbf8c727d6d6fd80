"""The demo's table: generated card payments, with rare fraud that is reported late."""

from typing import Any

import numpy as np
import pyarrow as pa

ROWS, DAYS = 48_000, 80
SHADOW_DAY, SWITCH_DAY = 28, 40
DRIFT_DAY = 45
ATTACK_DAYS = (68, 73)
BOT_SHARE = 0.2  # Of the rows during the attack.
REPORT_DAYS = (2, 12)
BASIC = ("id", "amount", "account_days", "attempts", "country", "note", "label")

_START = np.datetime64("2026-01-05T00:00:00")
_CARDS, _MERCHANTS = 2000, 300
_STOLEN_SHARE = 0.016  # Of the rows.
_WAVE_DAYS, _WAVE_SHARE = 5, 0.003  # The change begins with a wave of this many more thefts.
_BREACHES, _BREACH_DAYS = 10, 16
_UNREPORTED = 0.03  # The share of frauds that nobody disputes.
_FALSE_CLAIMS = 0.0003  # The share of honest payments that are disputed.
_COUNTRIES = np.array(["FR", "DE", "ES", "GB", "US", "BR"])
_GOODS = np.array(
    ["weekly groceries", "train ticket", "coffee and cake", "running shoes", "hotel deposit"]
)
_RESALE_GOODS = np.array(["gift card", "new laptop", "phone top up", "game credits"])
_DELIVERY = np.array(["in store", "home delivery", "express delivery", "sent by email"])


def payments(rows: int = ROWS, seed: int = 0, all_columns: bool = False) -> pa.Table:
    """The demo's generated card payments, in time order.

    Parameters
    ----------
    rows
        How many payments there are.
    seed
        Fixes them.
    all_columns
        Whether to add each payment's time, card and merchant, and two more columns. `reported` is
        when it was charged back, if it was, so it must not become a feature. `action` is what the
        incumbent's rules did with it, and is empty from day 40 on.
    """
    random = np.random.default_rng(seed)
    day = np.sort(random.integers(DAYS, size=rows) + random.beta(4, 3, rows))
    usual, opened = random.normal(3.6, 0.5, _CARDS), np.exp(random.normal(5.8, 0.9, _CARDS))
    home = random.choice(len(_COUNTRIES), _CARDS, p=[0.45, 0.2, 0.1, 0.1, 0.1, 0.05])
    card, merchant = random.integers(_CARDS, size=rows), random.integers(_MERCHANTS, size=rows)

    # A stolen card makes a few payments within hours. After the drift, thieves use new accounts.
    stolen, newest = np.zeros(rows, bool), np.argsort(opened)[: _CARDS // 6]
    wave = np.searchsorted(day, [DRIFT_DAY, DRIFT_DAY + _WAVE_DAYS])
    thefts = [
        *random.integers(rows, size=round(rows * _STOLEN_SHARE / 4)),
        *random.uniform(wave[0], wave[1], round(rows * _WAVE_SHARE / 4)).astype(int),
    ]
    for first in thefts:
        burst = np.minimum(first + random.integers(1 + rows // DAYS // 2, size=4), rows - 1)
        card[burst] = random.choice(newest) if day[first] >= DRIFT_DAY else card[first]
        stolen[burst] = True
    early, late = stolen & (day < DRIFT_DAY), stolen & (day >= DRIFT_DAY)
    size = usual[card] + random.normal(0, 0.35, rows) + 1.5 * early + 0.5 * late
    attempts = 1 + random.poisson(0.3 + 0.5 * early + 2.5 * late)
    abroad = random.random(rows) < np.where(early, 0.7, 0.04)
    country = np.where(abroad, random.integers(3, len(_COUNTRIES), size=rows), home[card])
    resale = np.where(
        stolen, 2 * late + random.integers(2, size=rows), random.integers(4, size=rows)
    )
    resold = random.random(rows) < np.where(stolen, 0.85, 0.12)
    goods = np.where(resold, _RESALE_GOODS[resale], random.choice(_GOODS, rows))

    # Payments at a breached merchant look honest. Only its own chargebacks give it away.
    fraud = stolen.copy()
    for breached, start in enumerate(np.linspace(0, DAYS - _BREACH_DAYS / 2, _BREACHES)):
        during = (merchant == breached) & (start <= day) & (day < start + _BREACH_DAYS)
        fraud |= during & (random.random(rows) < 0.8)

    # The bot repeats one payment that looks harmless, and disputes a fifth of them at random.
    bot = (ATTACK_DAYS[0] <= day) & (day < ATTACK_DAYS[1]) & (random.random(rows) < BOT_SHARE)
    size[bot], card[bot], merchant[bot] = random.normal(2.3, 0.02, bot.sum()), 0, _MERCHANTS - 1
    attempts[bot], country[bot], goods[bot] = 1, home[0], _GOODS[2]
    fraud[bot] = random.random(bot.sum()) < 0.2

    disputed = random.random(rows) < np.where(fraud, 1 - _UNREPORTED, _FALSE_CLAIMS)
    delivery = np.where(bot, _DELIVERY[0], random.choice(_DELIVERY, rows))
    amount = np.round(np.exp(size), 2)
    rules = [(country != home[card]) & (amount > 250), (amount > 175) | (attempts > 4)]
    action = np.select(rules, ["fraud", "review"], "ok")
    table = pa.table(
        {
            "id": _named("p", np.arange(1, rows + 1), 6),
            "time": _moments(day),
            "card": _named("c", card, 4),
            "merchant": _named("m", merchant, 3),
            "amount": amount,
            "account_days": (opened[card] + day).astype(np.int64),
            "attempts": attempts,
            "country": _COUNTRIES[country],
            "note": np.char.add(np.char.add(goods, " "), delivery),
            "label": np.where(disputed, "fraud", "ok"),
            "reported": pa.array(
                _moments(day + random.uniform(*REPORT_DAYS, rows)), mask=~disputed
            ),
            "action": pa.array(action, mask=day >= SWITCH_DAY),
        }
    )
    return table if all_columns else table.select(BASIC)


def first_row_of(table: pa.Table, day: int) -> int:
    """The position of a day's first payment, in a table with all columns."""
    return int(np.searchsorted(table["time"].to_numpy(), _moments(np.array([day]))[0]))


def _named(prefix: str, numbers: Any, digits: int) -> Any:
    return np.char.add(prefix, np.char.zfill(numbers.astype(str), digits))


def _moments(days: Any) -> Any:
    return np.char.replace((_START + (86400 * days).astype("m8[s]")).astype(str), "T", " ")
