"""Running counts of how decisions fared. Memory does not grow with the number of rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Feedback, Reason, Records
from demur.core.decisions import REASONS

WINDOW = 1000

_ABSTAINED, _UNAUDITED, _AUDITED = range(3)
_Z = 1.959964
_NEARLY_ALL = 0.95  # With fewer labels than this, censored rows may be a biased sample.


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
        "count": int(count),
        "of": int(total),
    }


class Metrics:
    """Feed it decisions in order with `add`, and read `figures` at any time."""

    def __init__(self) -> None:
        self._counts = np.zeros((3, 1, 1), np.int64)  # Kind × (truth + 1) × (guess + 1).
        self._reasons = np.zeros(len(Reason), np.int64)
        self._latest = np.empty(0, np.bool_)  # Which of the last verified answers were wrong.
        self._worst: int | None = None

    def add(self, verdicts: Records, truth: NDArray[np.int16]) -> None:
        """Count rows as `Decisions` holds them: verdicts, and label codes negative for none."""
        guess, truth = verdicts["guess"], np.maximum(truth, -1)
        answered = verdicts["reason"] == Reason.ANSWERED.value
        self._grow(2 + max(guess.max(initial=-1), truth.max(initial=-1)))
        size = self._counts.shape[1]
        kind = answered.astype(np.intp) + (answered & verdicts["audit"])
        cells = (kind * size + truth + 1) * size + guess + 1
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(3, size, size)
        self._reasons += np.bincount(verdicts["reason"], minlength=len(Reason))

        wrong = np.append(self._latest, (guess != truth)[answered & (truth >= 0)])
        if len(wrong) >= WINDOW:
            totals = np.append(0, np.cumsum(wrong))
            self._worst = max(self._worst or 0, int((totals[WINDOW:] - totals[:-WINDOW]).max()))
        self._latest = wrong[1 - WINDOW :].copy()

    def figures(self, labels: Sequence[Any], feedback: Feedback = Feedback.ALL) -> dict[str, Any]:
        """JSON values, with None for whatever these rows cannot show."""
        self._grow(1 + len(labels))
        abstained, audited = self._counts[_ABSTAINED], self._counts[_AUDITED]
        answers = self._counts[_UNAUDITED] + audited
        rows, answered = int(self._counts.sum()), int(answers.sum())
        # Feedback modes censor labels, and the rows that kept theirs say little about the rest.
        on_audits = feedback == Feedback.REVIEWED and not _nearly_all_labelled(answers)
        blind = feedback == Feedback.ANSWERED and not _nearly_all_labelled(abstained)
        sample = audited if on_audits else answers
        weight = answered / max(1, audited[1:].sum()) if on_audits else 1

        def of_label(code: int) -> dict[str, Any]:
            right, of_class = sample[code, code], sample[code].sum()
            verified = sample[1:, code].sum()
            missed = proportion(of_class - right, of_class + abstained[code].sum() / weight)
            measurable = missed and not blind and (sample[1:].any() or not answered)
            return {
                "label": labels[code - 1],
                "rows": int(self._counts[:, code].sum()),
                "rows_answered": int(answers[code].sum()),
                "answers": int(answers[:, code].sum()),
                "error": proportion(verified - right, verified),
                "missed": missed if measurable else None,
            }

        worst = None if on_audits or self._worst is None else self._worst / WINDOW
        return {
            "rows": rows,
            "answered": answered,
            "answered_share": answered / rows if rows else None,
            "unverified": int(answers[0].sum()),
            "error": None if on_audits else _error(answers),
            "audited_error": _error(audited),
            "guess_error": None if on_audits or blind else _error(answers + abstained),
            "worst_window": worst,
            "abstentions": {
                reason: int(count)
                for reason, count in zip(REASONS, self._reasons, strict=True)
                if reason and count
            },
            "labels": [of_label(code) for code in range(1, len(labels) + 1)],
        }

    def _grow(self, size: int) -> None:
        if (more := size - self._counts.shape[1]) > 0:
            self._counts = np.pad(self._counts, [(0, 0), (0, more), (0, more)])


def _error(counts: NDArray[np.int64]) -> dict[str, Any] | None:
    verified = counts[1:].sum()
    return proportion(verified - np.trace(counts[1:, 1:]), verified)


def _nearly_all_labelled(counts: NDArray[np.int64]) -> bool:
    return bool(counts[1:].sum() >= _NEARLY_ALL * counts.sum())
