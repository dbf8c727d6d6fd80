"""Sentences for the facts of an entity's history, such as a card's burst of payments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from demur.ensemble.evidence import Fact, Kind
from demur.ensemble.history.events import NEVER

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


@dataclass(frozen=True)
class HistoryWording:
    """Words the facts of one row. `evidence.Kind` lists the details of each."""

    columns: Mapping[int, str]  # By hashed name.
    labels: Sequence[Any]  # By code.
    has_clock: bool  # Without one, times are counted in rows.
    assumes: bool  # Whether a row without a report has the assumed label.

    def sentence(self, fact: Fact) -> str:
        """Return what the fact says, with the usual value beside it where there is one."""
        this = f"this {self.columns[fact.name]}"
        match fact.kind, fact.details:
            case Kind.LABELS, [code, count, total, share, since]:
                return self._labels(this, self._label(code), count, total, share, since)
            case Kind.COMMONEST, [code, count, total, *_]:
                some = "" if count == total else "at least "
                latest = f"{this}'s last {_count(total, 'label')}"
                return f"{some}{count:,.0f} of {latest} {_were(count)} {self._label(code)}"
            case Kind.BURST, [rows, span, usual, *_]:
                within = self._span(span, at_least=True)
                return (
                    f"{this} had {rows:,.0f} rows within {within}, counting this one, "
                    f"against its usual 1 every {self._span(usual)}"
                )
            case Kind.PAUSE, [gap, usual, *_]:
                return (
                    f"{this}'s previous row was {self._span(gap)} earlier, "
                    f"against its usual 1 every {self._span(usual)}"
                )
            case Kind.TENURE, [rows, span, *_]:
                within = self._span(span, at_least=True)
                return f"{this} had {_count(rows, 'earlier row')} within the last {within}"
            case Kind.AMOUNT, [name, amount, usual, *_]:
                return (
                    f"{self._column(name)} is {figure(amount)}, "
                    f"{figure(amount / usual, 2)} times {this}'s usual {figure(usual)}"
                )
            case Kind.TREND, [name, amount, usual, *_]:
                return (
                    f"{this}'s {self._column(name)} has lately averaged {figure(amount)}, "
                    f"against its usual {figure(usual)}"
                )
            case Kind.PARTNERS, [name, distinct, rows, *_]:
                some = "" if distinct == rows else "at least "
                values = f"{some}{distinct:.0f} different values of {self._column(name)}"
                return f"{this}'s last {rows:.0f} rows had {values}"
            case Kind.NEW_PARTNER, [name, rows, *_]:
                return f"none of {this}'s last {rows:.0f} rows had this {self._column(name)}"
            case Kind.SHARED, [name, rows, gap, code, count]:
                return self._shared(this, self._column(name), rows, gap, self._label(code), count)
        return f"{this} has no history yet"

    def _labels(
        self, this: str, label: Any, count: float, total: float, share: float, since: float
    ) -> str:
        noun, verb = ("row", " reported as") if self.assumes else ("label", "")
        some = f"{count:,.0f}" if count else "none"
        text = f"{some} of {this}'s last {_count(total, noun)} {_were(count)}{verb} {label}"
        text += f", against {figure(100 * share, 2)}% overall"
        return text if math.isnan(since) else f"{text}; the latest was {self._span(since)} earlier"

    def _shared(
        self, this: str, other: str, rows: float, gap: float, label: Any, count: float
    ) -> str:
        if not rows:
            return f"{this} has no history as {other}"
        text = f"{this} was the {other} in {_count(rows, 'earlier row')}"
        if gap < NEVER / 2:
            text += f", the latest {self._span(gap)} earlier"
        return f"{text}, and had the label {label} there {_count(count, 'time')}" if count else text

    def _column(self, name: float) -> str:
        return self.columns.get(int(name), "another column")

    def _label(self, code: float) -> Any:
        return self.labels[int(code)] if 0 <= code < len(self.labels) else "another label"

    def _span(self, value: float, at_least: bool = False) -> str:
        """Return a duration in a unit that suits it, rounded up if it must cover `value`."""
        unit, size = "row", 1
        if self.has_clock:
            unit, size = next((pair for pair in _UNITS if value >= 2 * pair[1]), _UNITS[-1])
        return _count(max(math.ceil(value / size), 1) if at_least else value / size, unit)


def figure(number: float, digits: int = 3) -> str:
    """Return a number to a few significant digits, but with all of its whole part."""
    return f"{number:,.0f}" if abs(number) >= 10 ** (digits - 1) else f"{number:.{digits}g}"


def _count(number: float, noun: str) -> str:
    text = f"{number:,.0f}"
    return f"{text} {noun}" if text == "1" else f"{text} {noun}s"


def _were(count: float) -> str:
    return "was" if count <= 1 else "were"
