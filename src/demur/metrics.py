"""Running counts of how decisions fared. Memory does not grow with the number of rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Feedback, Floats, Reason, Records
from demur.core.decisions import REASONS

WINDOW = 1000

NO_GUESS, ABSTAINED, UNAUDITED, AUDITED = range(4)
"""Kinds of row. The first two went to review."""

_Z = 1.959964
_NEARLY_ALL = 0.95  # With fewer labels than this, censored rows may be a biased sample.

Codes = NDArray[np.int16]


def proportion(count: float, total: float) -> dict[str, Any] | None:
    """A rate with Wilson's 95% interval, or None if there is nothing to measure it on."""
    if not total:
        return None
    centre = count + _Z**2 / 2
    spread = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    return {
        "rate": float(count / total),
        "low": max(0.0, float((centre - spread) / (total + _Z**2))) if count else 0.0,
        "high": min(1.0, float((centre + spread) / (total + _Z**2))),
        "count": round(count),
        "of": round(total),
    }


class Confusion:
    """The margins and the diagonal of a confusion matrix, for each kind of row.

    Each table has a column for each label code, and a last one for no label or no guess.
    """

    def __init__(self) -> None:
        self._tables = np.zeros((4, 4, 1))

    def add(self, predictions: Records, truth: Codes, weights: Any = None) -> None:
        guess, truth = predictions["guess"].astype(np.intp), np.maximum(truth, -1).astype(np.intp)
        self.grow(1 + max(guess.max(initial=-1), truth.max(initial=-1)))
        size, labelled = self._tables.shape[2], truth >= 0
        start = size * kinds_of(predictions)
        checked, right = np.where(labelled, guess, -1), np.where(guess == truth, truth, -1)
        columns: list[Any] = [truth, guess, checked, right]
        for table, column in zip(self._tables, columns, strict=True):
            cells = start + np.where(column < 0, size - 1, column)
            table += np.bincount(cells, weights, table.size).reshape(table.shape)

    def grow(self, labels: int) -> None:
        if (more := labels + 1 - self._tables.shape[2]) > 0:
            self._tables = np.insert(self._tables, [-1] * more, 0, axis=2)

    @property
    def rows(self) -> Floats:
        """By kind."""
        return self._tables[0].sum(axis=1)

    @property
    def labelled(self) -> Floats:
        """This and the next three are by kind and label. Here the label is the true one."""
        return self._tables[0, :, :-1]

    @property
    def guessed(self) -> Floats:
        return self._tables[1, :, :-1]

    @property
    def checked(self) -> Floats:
        """Guesses of the label, on rows that have one."""
        return self._tables[2, :, :-1]

    @property
    def right(self) -> Floats:
        return self._tables[3, :, :-1]

    def error(self, *kinds: int) -> dict[str, Any] | None:
        checked = self.checked[list(kinds)].sum()
        return proportion(checked - self.right[list(kinds)].sum(), checked)

    def labelled_share(self, *kinds: int) -> float:
        rows = self.rows[list(kinds)].sum()
        return float(self.labelled[list(kinds)].sum() / rows) if rows else 1.0


def kinds_of(predictions: Records) -> NDArray[np.intp]:
    answered = predictions["reason"] == Reason.ANSWERED.value
    return np.where(answered, UNAUDITED + predictions["audit"], predictions["guess"] >= 0).astype(
        np.intp
    )


class Metrics:
    """Feed it decisions in order with `add`, and read `figures` at any time."""

    def __init__(self) -> None:
        self.counts = Confusion()
        self._reasons = np.zeros(len(Reason))
        self._risks = np.zeros((4, 2))  # Summed by kind, without a label and with one.
        self._latest = np.empty(0, np.bool_)  # Which of the last verified answers were wrong.
        self._worst: int | None = None

    def add(self, predictions: Records, truth: Codes, repeats: Any = None) -> None:
        """Count rows as `Decisions` holds them: predictions, and label codes negative for none.

        With `repeats`, each stands for so many rows, in no order.
        """
        self.counts.add(predictions, truth, repeats)
        self._reasons += np.bincount(predictions["reason"], repeats, len(Reason))
        kinds, risks = (
            kinds_of(predictions),
            predictions["risk"] * (1 if repeats is None else repeats),
        )
        self._risks += np.bincount(2 * kinds + (truth >= 0), risks, 8).reshape(4, 2)
        if repeats is None:
            checked = (kinds >= UNAUDITED) & (truth >= 0)
            self._slide((predictions["guess"] != truth)[checked])

    def figures(self, labels: Sequence[Any], feedback: Feedback = Feedback.ALL) -> dict[str, Any]:
        """JSON values, with None for whatever these rows cannot show."""
        counts = self.counts
        counts.grow(len(labels))
        rows, answered = round(counts.rows.sum()), round(counts.rows[UNAUDITED:].sum())
        on_audits, blind = self.censored(feedback)
        sample = [AUDITED] if on_audits else [UNAUDITED, AUDITED]
        of_label, checked, right = (
            table[sample].sum(axis=0) for table in (counts.labelled, counts.checked, counts.right)
        )
        # Each label's rows, on the scale of the sample.
        sampled = max(1, of_label.sum()) / max(1, answered) if on_audits else 1
        cases = of_label + counts.labelled[:UNAUDITED].sum(axis=0) * sampled
        measurable = not blind and (checked.any() or not answered)
        totals = np.round(
            [
                counts.labelled.sum(axis=0),
                counts.labelled[UNAUDITED:].sum(axis=0),
                counts.guessed[UNAUDITED:].sum(axis=0),
            ]
        ).astype(int)

        def described(code: int) -> dict[str, Any]:
            missed = proportion(of_label[code] - right[code], cases[code])
            own = zip(("rows", "rows_answered", "answers"), totals[:, code].tolist(), strict=True)
            return {
                "label": labels[code],
                **dict(own),
                "error": proportion(checked[code] - right[code], checked[code]),
                "missed": missed if measurable else None,
            }

        commonest = None
        if measurable and np.count_nonzero(cases) > 1:
            error = float(1 - cases.max() / cases.sum())
            commonest = {"label": labels[cases.argmax()], "error": error}
        unchecked = answered - round(counts.labelled[UNAUDITED:].sum())
        unasked = counts.error(UNAUDITED if on_audits else ABSTAINED)
        return {
            "rows": rows,
            "answered": answered,
            "answered_share": answered / rows if rows else None,
            "unverified": unchecked,
            "unchecked": {"answers": unchecked, "expected_error": self._expect(unchecked, sample)},
            "checked_share": counts.labelled_share(*sample) if answered else None,
            "unasked": {"labels": unasked["of"], "mistakes": unasked["count"] * on_audits}
            if unasked and (on_audits or blind)
            else None,
            "error": None if on_audits else counts.error(UNAUDITED, AUDITED),
            "audited_error": counts.error(AUDITED),
            "guess_error": None if on_audits or blind else counts.error(ABSTAINED, *sample),
            "no_guess": round(counts.rows[NO_GUESS]),
            "worst_window": None if on_audits or self._worst is None else self._worst / WINDOW,
            "abstentions": {
                reason: round(count)
                for reason, count in zip(REASONS, self._reasons, strict=True)
                if reason and count
            },
            "labels": list(map(described, range(len(labels)))),
            "commonest": commonest,
        }

    def censored(self, feedback: Feedback) -> tuple[bool, bool]:
        """Whether only the audits stand for the answers, and whether nothing does for the rest.

        Feedback modes censor labels, and the rows that kept theirs say little about the others.
        """
        share = self.counts.labelled_share
        return (
            feedback == Feedback.REVIEWED and share(UNAUDITED, AUDITED) < _NEARLY_ALL,
            feedback == Feedback.ANSWERED and share(NO_GUESS, ABSTAINED) < _NEARLY_ALL,
        )

    def _expect(self, unchecked: int, sample: list[int]) -> float | None:
        """Their mean risk, plus whatever the checked answers' error exceeded theirs by."""
        stated = self._risks[UNAUDITED:, 0].sum() / unchecked if unchecked else math.nan
        if math.isnan(stated):
            return None
        error = self.counts.error(*sample)
        excess = error["rate"] - self._risks[sample, 1].sum() / error["of"] if error else 0.0
        return float(min(stated + max(0.0, excess), 1.0))

    def _slide(self, wrong: NDArray[np.bool_]) -> None:
        wrong = np.append(self._latest, wrong)
        if len(wrong) >= WINDOW:
            totals = np.append(0, np.cumsum(wrong))
            self._worst = max(self._worst or 0, int((totals[WINDOW:] - totals[:-WINDOW]).max()))
        self._latest = wrong[1 - WINDOW :].copy()
