"""The default classifier's evidence for a decision, in words that a reviewer can read."""

import calendar
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from demur.core.contract import Floats32
from demur.ensemble import evidence
from demur.ensemble.evidence import EVENT, KINDS, NAMES
from demur.ensemble.history import events
from demur.features.cells import as_text, name_key, parse
from demur.features.dicts import flattened
from demur.features.timestamps import Time
from demur.features.tokens import token
from demur.features.zones import Zone

_UNUSUAL = 2.0  # Standard deviations.
_LONGEST_CELL = 40
_CATEGORY_WORDS = 3
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def reasons(
    noted: Floats32,
    cells: Mapping[str, Any],
    terms: Mapping[int, tuple[str, str]],
    clock: str | None,
    zone: Zone,
) -> list[dict[str, Any]]:
    """The reasons for one decision, weightiest first, each with a `column`, `text` and `weight`.

    `noted` is the evidence that the classifier wrote, `terms` gives the column and the word of each
    of the row's tokens, `clock` names the time column, and `zone` is that of time features.
    """
    row = {str(name).strip(): cell for name, cell in flattened(cells).items()}
    slots = {evidence.name_of(name_key(slot)): (slot, name) for slot, name in _slots(row)}
    words = {hashed % NAMES: found for hashed, found in terms.items()}
    hours: dict[int, tuple[str, int]] = {}
    for name, cell in row.items():
        parsed = parse(cell)
        if isinstance(parsed, Time) and (hour := parsed.in_zone(zone).hour) is not None:
            hours[token(name_key(name), f"{hour}:00") % NAMES] = name, hour
    found: dict[str, dict[str, Any]] = {}
    for first, code, value, weight in noted.reshape(-1, 4).tolist():
        hashed, (amount, kind) = int(first), divmod(int(code), KINDS)
        more: dict[str, str] = {}
        if kind == evidence.TOKEN and hashed in words:
            column, word = words[hashed]
            text = _cell(column, row[column])
            if (count := len(str(row[column]).split())) > _CATEGORY_WORDS:
                text = f'{column} has the word "{word}"'
            if count > 1 and " " not in word:
                more["word"] = word
        elif kind == evidence.TOKEN and hashed in hours:
            column, hour = hours[hashed]
            text = _moment(column, True, hour)
        elif kind in (evidence.HOUR, evidence.WEEKDAY) and clock:
            column, text = clock, _moment(clock, kind == evidence.HOUR, value)
        elif kind == evidence.CELL and hashed in slots:
            slot, column = slots[hashed]
            text = (
                _cell(column, row[column], value)
                if slot == column
                else _part(slot, column, row, zone)
            )
        elif kind >= evidence.RATE and hashed in slots:
            column = slots[hashed][1]
            amounts = [
                slot for name, (slot, _) in slots.items() if name % (NAMES // KINDS) == amount
            ]
            text = _history(kind, column, value, next(iter(amounts), "a number"), bool(clock))
        else:
            continue
        # A category is both a cell and a token, and an amount's ratio comes in two forms.
        reason = found.setdefault(text, {"column": column, "text": text, "weight": 0.0} | more)
        reason["weight"] = round(reason["weight"] + weight, 3)
    return sorted(found.values(), key=lambda reason: -abs(reason["weight"]))


def _slots(row: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The name of each slot that the row's cells could fill, with its column."""
    for name, cell in row.items():
        parsed = parse(cell)
        places = range(len(parsed)) if isinstance(parsed, np.ndarray) else ()
        for suffix in ("", " (hour)", " (weekday)", *(f"[{place}]" for place in places)):
            yield name + suffix, name


def _cell(column: str, cell: Any, deviations: float = 0.0) -> str:
    parsed = parse(cell)
    if parsed is None:
        return f"{column} is missing"
    text = (
        f"{parsed:.6g}" if isinstance(parsed, float) and parsed % 1 else str(as_text(cell)).strip()
    )
    text = text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
    if abs(deviations) > _UNUSUAL:
        text += f", which is unusually {'high' if deviations > 0 else 'low'}"
    return f"{column} is {text}"


def _part(slot: str, column: str, row: Mapping[str, Any], zone: Zone) -> str:
    parsed: Any = parse(row[column])
    if slot.endswith("]"):
        return f"{slot} is {parsed[int(slot[len(column) + 1 : -1])]:.6g}"
    is_hour = slot.endswith("(hour)")
    parsed = parsed.in_zone(zone) if isinstance(parsed, Time) else None
    value = getattr(parsed, "hour" if is_hour else "weekday", None)
    return _cell(column, row[column]) if value is None else _moment(column, is_hour, value)


def _moment(column: str, is_hour: bool, value: float) -> str:
    if is_hour:
        return f"{column} is in the hour from {int(value)}:00"
    return f"{column} is a {calendar.day_name[int(value)]}"


def _history(kind: int, column: str, value: float, amount: str, has_clock: bool) -> str:
    this, span = f"this {column}", _span(value, has_clock)
    if kind == EVENT + events.SINCE_RARE and value >= events.NEVER / 2:
        return f"{this} has never had the rarer label"
    if (not value and kind != EVENT + events.RECENT_RATE) or value >= events.NEVER / 2:
        return f"{this} has little or no history"
    which = "rarer" if value > 0 else "usual"
    return {
        evidence.RATE: f"{this} has had the {which} label more often than others have",
        evidence.LEADER: f"{this} has had mostly one label",
        evidence.FREQUENCY: f"{this} comes in about 1 row of {1 / (value or 1):,.0f}",
        EVENT + events.GAP: f"{this} last came {span} earlier",
        EVENT + events.PACE: f"{this} has lately come every {span}",
        EVENT
        + events.RECENT_RATE: f"{value:.0%} of the latest labels of {this} were the rarer one",
        EVENT
        + events.RUN: f"{this} has had the {which} label {_count(abs(value), 'time')} running",
        EVENT + events.SINCE_ONSET: f"{this} has had the same label for {span}",
        EVENT + events.SINCE_RARE: f"{this} last had the rarer label {span} earlier",
        EVENT + events.FIRST_AMOUNT + events.RATIO: f"{amount} is {_times(value)} {this}'s usual",
        EVENT + events.FIRST_AMOUNT + events.TREND: (
            f"{amount} has lately been {_times(value)} {this}'s usual"
        ),
    }[kind]


def _times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if ratio >= 10 else f"{ratio:.2g} times"


def _span(value: float, has_clock: bool) -> str:
    if not has_clock:
        return _count(value, "row")
    unit, seconds = next((pair for pair in _UNITS if value >= 2 * pair[1]), _UNITS[-1])
    return _count(value / seconds, unit)


def _count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if f'{number:.0f}' == '1' else 's'}"
