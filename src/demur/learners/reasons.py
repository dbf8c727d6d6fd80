"""The default classifier's evidence for a decision, in words that a reviewer can read."""

import calendar
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from demur.core.contract import Floats32
from demur.ensemble import evidence
from demur.ensemble.evidence import NAMES, Fact, Kind
from demur.features.cells import as_text, name_key, parse
from demur.features.dicts import flattened
from demur.features.timestamps import Time
from demur.features.tokens import token
from demur.features.zones import Zone
from demur.learners.clock import Clock
from demur.learners.history_reasons import HistoryWording, figure

_UNUSUAL = 2.0  # Standard deviations.
_NOTABLE = 0.5  # Standard deviations. Nearer its mean, a number is shown without the mean.
_LEAST_SHARE = 0.1  # Of the heaviest reason's weight. Lighter reasons are mostly noise.
_LONGEST_CELL = 40
_CATEGORY_WORDS = 3


def reasons(
    saved: Floats32,
    cells: Mapping[str, Any],
    terms: Mapping[int, tuple[str, str]],
    labels: Sequence[Any],
    time_column: str | None,
    clock: Clock,
) -> list[dict[str, Any]]:
    """Return the reasons for a decision, heaviest first.

    Each has a `column`, a `text`, a `weight`, and the `label` that it points to. One about a word
    has that `word`, and one about an entity's history has `entity`. `terms` gives the column and
    the word of each of the row's tokens, and `labels` the name of each label code.
    """
    row = {str(name).strip(): cell for name, cell in flattened(cells).items()}
    slots = {evidence.name_of(name_key(slot)): (slot, name) for slot, name in _slots(row)}
    words = {hashed % NAMES: found for hashed, found in terms.items()}
    wording = HistoryWording(
        {name: slot for name, (slot, _) in slots.items()}, labels, bool(time_column), clock.assumes
    )
    facts, zone = evidence.read(saved), clock.feature_zone
    found: dict[str, dict[str, Any]] = {}
    for fact in facts:
        reason: dict[str, Any] | None = None
        if fact.kind == Kind.TOKEN:
            reason = _word(*words[fact.name], row) if fact.name in words else _hour(fact, row, zone)
        elif fact.kind in (Kind.HOUR, Kind.WEEKDAY):
            text = _moment(time_column or "", fact.kind == Kind.HOUR, fact.details[0])
            reason = {"column": time_column, "text": text} if time_column else None
        elif fact.name in slots:
            slot, column = slots[fact.name]
            if fact.kind != Kind.CELL:
                reason = {"column": column, "text": wording.sentence(fact), "entity": True}
            elif slot == column:
                reason = {"column": column, "text": _cell(column, row[column], *fact.details[:2])}
            else:
                reason = {"column": column, "text": _part(slot, column, row, zone)}
        if reason:  # A category is both a cell and a token, so their weights are added.
            reason = found.setdefault(reason["text"], reason | {"weight": 0.0})
            reason["weight"] = round(reason["weight"] + fact.weight, 3)
    named = {fact.weight > 0: labels[fact.label] for fact in facts if 0 <= fact.label < len(labels)}
    ranked = sorted(found.values(), key=lambda reason: -abs(reason["weight"]))
    return [
        reason | {"label": named.get(reason["weight"] > 0)}
        for reason in ranked
        if abs(reason["weight"]) > _LEAST_SHARE * abs(ranked[0]["weight"])
    ]


def _slots(row: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The name of each slot that the row's cells could fill, with its column."""
    for name, cell in row.items():
        parsed = parse(cell)
        places = range(len(parsed)) if isinstance(parsed, np.ndarray) else ()
        for suffix in ("", " (hour)", " (weekday)", *(f"[{place}]" for place in places)):
            yield name + suffix, name


def _word(column: str, word: str, row: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the reason for a category or a word, unless it is a fragment like the m of "I'm"."""
    text = str(row[column])
    count = len(text.split())
    reason = {"column": column, "text": _cell(column, row[column])}
    if count > 1 and " " not in word:
        is_ending = re.search(rf"\w['’]{re.escape(word)}\b", text, re.IGNORECASE)
        if word.isascii() and word.isalpha() and (len(word) == 1 or is_ending):
            return reason if count <= _CATEGORY_WORDS else None
        reason["word"] = word
    if count > _CATEGORY_WORDS:
        reason["text"] = f'{column} has the word "{word}"'
    return reason


def _hour(fact: Fact, row: Mapping[str, Any], zone: Zone) -> dict[str, Any] | None:
    """Return the reason for a token that stands for the hour of one of the row's times."""
    for column, cell in row.items():
        parsed = parse(cell)
        hour = parsed.in_zone(zone).hour if isinstance(parsed, Time) else None
        if hour is not None and token(name_key(column), f"{hour}:00") % NAMES == fact.name:
            return {"column": column, "text": _moment(column, True, hour)}
    return None


def _cell(column: str, cell: Any, deviations: float = 0.0, usual: float = math.nan) -> str:
    parsed = parse(cell)
    if parsed is None:
        return f"{column} is missing"
    is_fraction = isinstance(parsed, float) and parsed % 1
    text = f"{parsed:.6g}" if is_fraction else str(as_text(cell)).strip()
    text = text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
    if abs(deviations) > _UNUSUAL:
        text += f", which is unusually {'high' if deviations > 0 else 'low'}"
    if abs(deviations) > _NOTABLE and math.isfinite(usual):
        text += f", against an average of {figure(usual)}"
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
